import asyncio
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from cudaview.machine.link import Link
from cudaview.machine.remote import RemoteMachine
from cudaview.model.target import Program
from cudaview.session.session import Motion
from scripts.benches.measure import CUDAVIEW, ENV, GDB, medians, report, seconds, session_on, timed
from tests.conftest import cuda_program, dump
from tests.rig.sshd import Server

ROUND_TRIP, STEPS = 0.05, 200


async def step_and_watch() -> list[float]:
    async def step() -> None:
        await session.move(Motion.INSTRUCTION)
        await session.settled()

    async with session_on(Program(cuda_program("gather"), ["2"]), RemoteMachine(Link("far"))) as session:
        await session.breakpoints.add("gather.cu:9")
        await session.move(Motion.RUN)
        await session.settled()
        works = (lambda: session.values.evaluate("1"), step, lambda: session.values.in_lanes("threadIdx.x"))
        rounds = [[await timed(work()) for work in works] for _ in range(31)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def through_ssh(folder: Path, delay: float) -> list[float]:
    with mock.patch.dict(os.environ, PATH=Server(folder, GDB, delay).path):
        return asyncio.run(step_and_watch())


def explaining(folder: Path) -> None:
    """The whole command, from ssh's greeting to its end."""
    servers = [Server(folder / name, GDB, delay) for name, delay in (("quick", 0), ("slow", ROUND_TRIP / 2))]

    def explain(server: Server, scenario: str) -> float:
        with mock.patch.dict(ENV, PATH=server.path):
            return seconds(*CUDAVIEW, "explain", "--ssh", "far", dump(scenario)[0])

    near, far = medians(*(lambda server=server: explain(server, "fault") for server in servers))
    report("explain --ssh on `fault`, with no delay", near, "s")
    report("its round trips, ssh's own among them", round((far - near) / ROUND_TRIP), "trips", 25)
    report("explain --ssh on `fault-full`, over the slow link", explain(servers[1], "fault-full"), "s")


def recipe(folder: Path) -> None:
    program, path = cuda_program("gather"), folder / "recipe.yaml"
    turn = {
        "gdb: stepi": "stepi",
        "print: threadIdx.x": "print threadIdx.x",
        "backtrace": "bt",
        "print: $pc": "print $pc",
    }
    chosen = (list(turn) * STEPS)[: STEPS - 2]
    steps = "".join(f"  - {step}\n" for step in ("break: gather.cu:9", "run", *chosen))
    path.write_text(f"target: {{program: {program}, args: ['1']}}\nsteps:\n{steps}")
    commands = ["set breakpoint pending on", "break gather.cu:9", "run", *map(turn.get, chosen)]
    batch = [GDB, "-nx", "-batch", *(word for one in commands for word in ("-ex", one)), "--args", program, "1"]
    ours = [*CUDAVIEW, "run", "--gdb", GDB, path]
    subprocess.run(ours, env=ENV, check=True, capture_output=True)
    theirs, taken = medians(lambda: seconds(*batch), lambda: seconds(*ours))
    report(f"{STEPS} commands in cuda-gdb -batch", theirs, "s")
    report("the same as a recipe", taken, "s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        near, far = through_ssh(Path(folder, "near"), 0), through_ssh(Path(folder, "far"), ROUND_TRIP / 2)
        trip, *added = (slow - quick for quick, slow in zip(near, far, strict=True))
        report("the delay adds to one round trip", 1000 * trip, "ms")
        for what, limit, quick, more in zip(
            ("a step and every pane", "32 lanes"), (3, 2), near[1:], added, strict=True
        ):
            report(f"{what}, through ssh with no delay", 1000 * quick, "ms")
            report(f"{what}: round trips", round(more / trip), "trips", limit)
        explaining(Path(folder))
        recipe(Path(folder))
