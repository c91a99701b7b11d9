import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cudaview
from cudaview.capture import sampling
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
from tests.rig import flight, kills, launchers, toolchain
from tests.terminal import Terminal

# Each notes the longest time for which it did not run.
RANK = """
import select, sys, time
print(flush=True)
last = time.monotonic(); longest = 0
while not select.select([0], [], [], 0.005)[0]:
    longest, last = max(longest, time.monotonic() - last), time.monotonic()
print(longest)
"""


def catching(folder: str) -> None:
    catch = [*CUDAVIEW, "catch", "--dir", folder]
    alone, caught = medians(lambda: seconds("true"), lambda: seconds(*catch, "true"), runs=11)
    report("catch adds to a start", caught - alone, "s", 0.15)


def host_stacks() -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = [subprocess.Popen([sys.executable, "-c", RANK], env=os.environ | {"RANK": str(n)}, **pipes) for n in range(8)]
    for rank in job:
        rank.stdout.readline()
    machine, py_spy = LocalMachine(), Path(sys.executable).with_name("py-spy")
    found = ranks.find(machine, [rank.pid for rank in job])

    def ours() -> float:
        began = time.perf_counter()
        assert all(process.threads for process in sampling.one_sample(machine, found))
        return time.perf_counter() - began

    theirs, whole = medians(lambda: sum(seconds(py_spy, "dump", "--native", "--pid", rank.pid) for rank in job), ours)
    report("the stacks of 8 ranks, against one py-spy run for each", whole / theirs, "times", 2)
    report("the longest pause of a rank", max(float(rank.communicate()[0]) for rank in job), "s", 0.2)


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
        host_stacks()
        trying(Path(folder))
        merging(Path(folder))
    program = launchers.cuda_mpi_program(toolchain.KERNELS / "mpi_scatter.cu")
    asyncio.run(stepping(program))
    screen(program)
