import asyncio
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import cudaview
from cudaview.model.arrays import ArrayRequest
from cudaview.model.target import Program
from cudaview.session.commands import references
from cudaview.session.debugger.log_points import LogPoints
from cudaview.session.session import Motion
from scripts.benches.divergence import piped
from scripts.benches.measure import CUDAVIEW, GDB, RUNS, bare_gdb, medians, report, session_on, timed
from tests.conftest import cuda_program, dump
from tests.values.conftest import OPTIMISED

COUNT, WARPS = 1 << 24, 800


def stopped_at_the_store(ask, program: Program) -> None:
    ask(f"-exec-arguments {program.args[0]}")
    ask("-break-insert -f large.cu:8")
    ask("-exec-run", "*stopped")


async def comparing(folder: Path) -> None:
    program = Program(cuda_program("large", *OPTIMISED), [str(COUNT)])
    right = (np.arange(COUNT) % 1000).astype(np.float32)
    np.save(folder / "equal.npy", right)
    np.save(folder / "rounded.npy", right * np.float32(1 + 2**-22))
    async with session_on(program, views=()) as session:
        await session.breakpoints.add("large.cu:8")
        await session.move(Motion.RUN)
        array = await session.memory.locate(ArrayRequest("x", shape="4096x4096"))

        async def compare(name: str) -> None:
            flat = await session.memory.locate(ArrayRequest("x", shape=str(COUNT)))
            await references.compare(session, flat, await references.reference(session, flat, str(folder / name)))

        with bare_gdb(program.path) as ask:
            stopped_at_the_store(ask, program)
            ask("-gdb-set max-value-size unlimited")
            value = f"*(@global float *){array.address:#x}@"
            as_text = (
                ask(f'-interpreter-exec console "with print elements unlimited -- output {value}{COUNT >> 6}"') * 64
            )
            for name in ("equal", "rounded"):
                rounds = [
                    (await timed(compare(f"{name}.npy")), ask(f"dump binary value {folder}/raw {value}{COUNT}"))
                    for _ in range(RUNS)
                ]
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                report(f"comparing 16 million, {name}, against `dump binary value`", ours / theirs, "times", 1.5)
            report("that takes", ours, "s")
            report("against printing them, from a 64th", ours / as_text, "times")


async def logging() -> None:
    program, sent = Program(cuda_program("large"), ["8192"]), []
    async with session_on(program, views=()) as session:
        await session.breakpoints.add("large.cu:8")
        await session.move(Motion.RUN)
        await session.breakpoints.add_log_point("large.cu:8", "{i} {v}")
        connection = session._connection
        send, hits = connection.mi.send, session._channel.hits
        connection.mi.send = lambda command, *more, **options: sent.append(command) or send(command, *more, **options)

        async def log() -> None:
            standing = await hits.of(session.latest.stop, [point for point in session.latest.breakpoints if point.logs])
            await LogPoints(connection.mi, hits, session.log, session.console).write(standing)

        ours = await timed(log())
        assert len(session.log.rows) == 8192
    with bare_gdb(program.path) as ask:
        stopped_at_the_store(ask, program)
        theirs = await asyncio.to_thread(
            lambda: sum(piped(ask, sent[at : at + 500]) for at in range(0, len(sent), 500))
        )
    report("a log point over 8,192 threads, against its commands piped", ours / theirs, "times", 3)
    report("that takes", ours, "s")


def over_warps(folder: Path) -> None:
    path = dump("fault-full")[0]
    with cudaview.open_dump(path) as opened:
        seats = opened.warps[:WARPS]
        whole = opened.registers()
        raw, offsets = np.memmap(path, np.uint32, "r"), np.arange(whole.shape[0] * 32) * whole.shape[2]

        def timing(work):
            began = time.perf_counter()
            work()
            return time.perf_counter() - began

        columns = np.arange(whole.shape[2])
        ours, theirs = medians(
            lambda: timing(opened.registers), lambda: timing(lambda: raw[offsets[:, None] + columns])
        )
        report("the registers of a full GPU, against a NumPy gather", ours / theirs, "times", 3)

    def loop() -> float:
        steps = f"[{{print: index}}, {{for_each: {{of: warp, limit: {WARPS}, steps: [{{print: index}}]}}}}]"
        (folder / "r.yaml").write_text(f"target: {{core: {path}}}\nsteps: {steps}")
        said = subprocess.run([*CUDAVIEW, "run", "--json", "--gdb", GDB, folder / "r.yaml"], capture_output=True)
        return sum(step["seconds"] for step in json.loads(said.stdout)["steps"][2:])  # the first turn lists the warps

    def bare() -> float:
        switches = (f"-cuda-focus-switch sm {seat['sm']} warp {seat['warp']} lane 0" for seat in seats)
        with bare_gdb() as ask:
            ask(f"-target-select cudacore {path}")
            return piped(ask, [line for switch in switches for line in (switch, "-data-evaluate-expression index")])

    ours, theirs = medians(loop, bare, runs=3)
    report("for_each over 800 listed warps, against its commands piped", ours / theirs, "times", 3)
    report("that takes", ours, "s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(comparing(Path(folder)))
        asyncio.run(logging())
        over_warps(Path(folder))
