import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.target import Program
from cudaview.session.saving.saved_file import SavedFile
from cudaview.session.session import Motion, Session
from scripts.benches.measure import GDB, RUNS, bare_gdb, medians, report, session_on, timed
from tests.conftest import host_program
from tests.rig import toolchain

LINES = range(2, 102)


async def opening_a_vector(length: int) -> float:
    async with session_on(Program(host_program("values.cpp"), [str(length)])) as session:
        await session.breakpoints.add("inspect")
        await session.move(Motion.RUN)
        await session.focus.to_frame(1)
        many = next(variable for variable in (await session.settled()).variables if variable.name == "many")

        async def toggle(on: bool) -> None:
            await session.values.expand(many, on)
            await session.settled()

        times = []
        for _ in range(RUNS):
            times.append(await timed(toggle(True)))
            await toggle(False)
        return statistics.median(times)


async def start(program: Path, name: str, lines=()) -> float:
    session, began = Session(LocalMachine(), Debugger((GDB,)), Program(str(program))), time.perf_counter()
    session.saved.use(SavedFile([name]))
    await session.start()
    await session.loaded()
    elapsed = time.perf_counter() - began
    for line in lines:
        await session.breakpoints.add(f"long.c:{line}")
    await session.close()
    return elapsed


def restoring(folder: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(folder)
    (folder / "long.c").write_text("int main(int n) {\n" + "".join(f"    n += {line};\n" for line in LINES) + "}\n")
    program = toolchain.host_program(folder / "long.c", "-g", "-w")
    asyncio.run(start(program, "many", LINES))

    def bare() -> float:
        with bare_gdb(str(program)) as ask:
            ask("-gdb-version")
            return ask("\n".join(f"{line}-break-insert -f long.c:{line}" for line in LINES), f"{LINES[-1]}^")

    none, many, theirs = medians(
        lambda: asyncio.run(start(program, "none")), lambda: asyncio.run(start(program, "many")), bare
    )
    report("restoring 100 breakpoints, beyond cuda-gdb's own time", many - none - theirs, "s", 0.3)


def main() -> None:
    few, some, many = (asyncio.run(opening_a_vector(length)) for length in (10, 1000, 10_000_000))
    report("opening a vector of ten million, against one of ten", many / few, "times")
    report("against one of 1,000, of which as many rows are shown", many / some, "times")
    with tempfile.TemporaryDirectory() as folder:
        restoring(Path(folder))
