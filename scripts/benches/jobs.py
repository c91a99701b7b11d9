import asyncio
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cudaview
from cudaview.guard import trial
from cudaview.machine import ranks
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.target import Attach, Program
from cudaview.session.job.job import Job
from cudaview.session.job.origins import Launched
from cudaview.session.session import Motion, View
from scripts.benches.measure import (
    CUDAVIEW,
    GDB,
    after_key,
    cost,
    medians,
    peak_megabytes,
    report,
    seconds,
    session_on,
    timed,
)
from tests.rig import flight, kills, launchers, stalls, toolchain
from tests.terminal import Terminal


def catching(folder: str) -> None:
    catch = [*CUDAVIEW, "catch", "--dir", folder]
    alone, caught = medians(lambda: seconds("true"), lambda: seconds(*catch, "true"), runs=11)
    report("catch adds to a start", caught - alone, "s", 0.15)


def cpu_of(work) -> float:
    """Gives the seconds of CPU that the programs which it runs have used."""
    before = sum(os.times()[2:4])
    work()
    return sum(os.times()[2:4]) - before


def watching() -> None:
    py_spy = Path(sys.executable).with_name("py-spy")
    with stalls.running(stalls.Case("torchrun", "ddp", "none", 0, size=8)) as (job, _):
        pids = [rank.pid for rank in ranks.find(LocalMachine(), [job.pid])]
        taken, ours, theirs = medians(
            lambda: seconds(*CUDAVIEW, "snap", job.pid),
            lambda: cpu_of(lambda: seconds(*CUDAVIEW, "snap", job.pid)),
            lambda: cpu_of(lambda: [seconds(py_spy, "dump", "--native", "--pid", pid) for pid in pids * 2]),
            runs=3,
        )
    report("snap on a healthy job of 8 ranks", taken, "s", 3)
    report("its CPU, against two native stacks of each rank", ours / theirs, "times", 0.5)


def noting() -> None:
    """Steps vary by more than the target, so this gives the most that they can lose: the CPU that `catch` takes."""

    def used() -> float:
        fields = Path(f"/proc/{job.pid}/stat").read_text().rpartition(") ")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    with stalls.running(stalls.Case("torchrun", "ddp", "none", 0, size=2), *CUDAVIEW, "catch") as (job, _):
        time.sleep(45)  # past the first look, with its imports
        before = used()
        time.sleep(120)
        report("catch's share of one core for each rank", 100 * (used() - before) / 120 / 2, "%", 0.1)
        report("its peak memory", peak_megabytes(job.pid), "MB", 50)


def trying(folder: Path) -> None:
    def tried() -> float:
        machine, began = LocalMachine(), time.perf_counter()
        assert not list(trial.findings(machine, job.pid, machine.environ, Debugger((GDB,))))
        return time.perf_counter() - began

    async def attach() -> None:
        async with session_on(Attach(job.pid), views=()):
            pass

    def bare() -> float:
        return seconds(GDB, "-nx", "-batch", "-ex", f"attach {job.pid}", "-ex", "detach")

    with kills.answering(folder) as job:
        theirs, attached, ours = medians(bare, lambda: asyncio.run(timed(attach())), tried)
    report("the trial before an attach, against that attach", ours / attached, "times", 1)
    report("against bare cuda-gdb's", ours / theirs, "times")


def merging(folder: Path) -> None:
    figures = {}
    for size in (1024, 4096):
        done = [flight.call(number) for number in range(1, 100)]
        calls = [done if rank == 77 else [*done, flight.call(100, done=False)] for rank in range(size)]
        records, reports = flight.write(folder / f"records{size}", calls), folder / f"reports{size}"
        assert cudaview.explain(records).findings[0].ranks == (77,)
        whole = cudaview.explain(records).to_dict()
        reports.mkdir()
        for process in whole["processes"]:
            (reports / f"{process['rank']}.json").write_text(
                json.dumps(whole | {"findings": [], "processes": [process]})
            )
        figures[size] = [cost(*CUDAVIEW, "explain", inputs) for inputs in (records, reports)]
    for kind, (small, _), (large, memory) in zip(("records of 100 calls", "reports"), *figures.values(), strict=True):
        report(f"merging 4,096 {kind}", large, "s", 10)
        report("its peak memory", memory, "MB", 500)
        report("against 1,024", large / small, "times", 4.4)


async def stepping(program: str) -> None:
    """The debuggers' own time is that of the same steps, sent to the same cuda-gdbs with nothing else asked."""
    with ExitStack() as stack:
        machine = LocalMachine()
        stack.callback(machine.close)
        job = Job(Launched(machine, launchers.mpiexec(8), (), Program(program), Debugger((GDB,))))
        await job.open()
        sessions = job.sessions.values()
        for session in sessions:
            await session.start()
            await session.loaded()
            await session.breakpoints.add("mpi_scatter.cu:8")
        await job.resume(Motion.RUN)
        await asyncio.gather(*(session.next_stop() for session in sessions))

        async def step() -> None:
            await job.resume(Motion.INSTRUCTION)
            await asyncio.gather(*(session.answered() for session in sessions))

        times = {}
        for views in ({View.SOURCE}, set()):
            for session in sessions:
                await session.show(views | {View.GPU, View.VARIABLES} if views and session is job.session else views)
            times[bool(views)] = statistics.median([await timed(step()) for _ in range(5)])
        await job.close()
    report("a step of 8 ranks in cuda-gdb alone, on the mock driver", 1000 * times[False], "ms")
    report("with every pane and every rank's place", times[True] / times[False], "times")


def screen(program: str) -> None:
    memory = {}
    for size in (2, 8):
        with Terminal("--fresh", "--gdb", GDB, "--launch", shlex.join(launchers.mpiexec(size)), program) as terminal:
            terminal.see("ready").send("Bmpi_scatter.cu:9\rr").see(f"0-{size - 1} ■ stopped GPU")
            after_key(terminal, "9", quiet=3)
            repaints = [after_key(terminal, "J", quiet=1)[0] for _ in range(size)]
            memory[size] = peak_megabytes(terminal.child.pid)
    report("a change among 8 ranks repaints, at worst", max(repaints), "ms", 100)
    report("cudaview grows for each rank by", (memory[8] - memory[2]) / 6, "MB", 15)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        catching(folder)
        watching()
        noting()
        trying(Path(folder))
        merging(Path(folder))
    program = launchers.cuda_mpi_program(toolchain.KERNELS / "mpi_scatter.cu")
    asyncio.run(stepping(program))
    screen(program)
