import asyncio
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from cudaview.analysis.census import take_census
from cudaview.analysis.groups import grouped
from cudaview.model.target import Dump
from cudaview.session.session import View
from scripts.benches.measure import (
    CUDAVIEW,
    GDB,
    RUNS,
    after_key,
    bare_gdb,
    medians,
    percentile_95,
    report,
    seconds,
    seconds_until,
    session_on,
    timed,
)
from tests.conftest import cuda_program, dump, state_of
from tests.rig.toolchain import ROOT
from tests.terminal import Terminal

STEPS = 10_000


def piped(ask, commands: list[str]) -> float:
    return ask("\n".join([*commands[:-1], f"7{commands[-1]}"]), "7^")


async def beside_bare_cuda_gdb(path: str) -> list[float]:
    """The commands that cudaview sends are noted, and piped to a second cuda-gdb. Neither has read a table before."""
    sent = []

    async def both(work) -> tuple[float, float]:
        sent.clear()
        return await timed(work), piped(ask, sent)

    with bare_gdb() as ask:
        ask(f"-target-select cudacore {path}")
        async with session_on(Dump(path), views=()) as session:
            mi = session._connection.mi
            send = mi.send
            mi.send = lambda command, *more, **options: sent.append(command) or send(command, *more, **options)
            first = await both(session.diagnose())
            session._tracker.moves += 1  # as after a step
            again = await both(session.diagnose())
            await session.show({View.GPU})
            await session.settled()
            watches = [await both(session.values.in_lanes("index")) for _ in range(21)]
    return [*map(statistics.median, zip(*watches, strict=True)), *first, *again]


def over_all_warps(folder: Path) -> None:
    """A recipe's check in every warp, beyond one that only stops, against the same questions piped to cuda-gdb."""
    program, blocks = cuda_program("many_warps"), 64
    start = f"target: {{program: {program}, args: {blocks}}}\nsteps: [break: 'many_warps.cu:8', run"
    (folder / "stop.yaml").write_text(f"{start}]")
    (folder / "all.yaml").write_text(
        f"{start}, for_each: {{of: hit, limit: 1, steps: [expect: {{all_lanes: i >= 0}}]}}]"
    )
    questions = [
        command
        for block in range(blocks)
        for thread in range(64)
        for command in (f"-cuda-focus-switch block {block} thread {thread}", '-data-evaluate-expression "i >= 0"')
    ]

    def bare() -> float:
        with bare_gdb("--args", program, str(blocks)) as ask:
            ask("-break-insert many_warps.cu:8\n-exec-run", "*stopped")
            return sum(piped(ask, questions[first : first + 256]) for first in range(0, len(questions), 256))

    def ours(name: str) -> float:
        return seconds(*CUDAVIEW, "run", "--gdb", GDB, folder / name)

    theirs, stop, whole = medians(bare, lambda: ours("stop.yaml"), lambda: ours("all.yaml"), runs=3)
    report(f"a check in all lanes of {2 * blocks} warps: cuda-gdb's replies", theirs, "s")
    report("that check in a recipe", (whole - stop) / theirs, "times", 3)


def from_the_reader(path: str) -> float:
    began = time.perf_counter()
    assert sum(group.threads for group in grouped(take_census(state_of(path)))) == 221_184
    return time.perf_counter() - began


def replay(path: Path) -> None:
    header, *records = (ROOT / "tests/data/version-1/session.trace").read_text().splitlines(keepends=True)
    steps = [record for record in records if '"type":"step"' in record]
    path.write_text("".join([header, *records, *islice(cycle(steps), STEPS - len(steps))]))

    def opening() -> float:
        return seconds_until(("replay", path), ("step 1 of",), least=3)[0]

    report(f"a trace of {STEPS:,} steps is on screen after", medians(opening)[0], "s", 1)
    with Terminal("replay", path) as terminal:
        terminal.see("step 1 of")
        after_key(terminal, "G")
        repaints = [after_key(terminal, "h", quiet=0.1)[1] for _ in range(40)]
    report("a step of it repaints, 95th percentile", percentile_95(repaints), "ms", 50)


def main() -> None:
    path, _ = dump("fault-full")
    rounds = [asyncio.run(beside_bare_cuda_gdb(path)) for _ in range(RUNS)]
    figures = map(statistics.median, zip(*rounds, strict=True))
    for what in ("a watch over 32 lanes", "grouping fault-full over MI", "grouping it a second time"):
        ours, theirs = next(figures), next(figures)
        report(f"{what}: cuda-gdb's replies", 1000 * theirs, "ms")
        report(f"{what}: cudaview", ours / theirs, "times", None if "grouping" in what else 1.5)
    report("grouping fault-full from the reader, nvdisasm aside", medians(lambda: from_the_reader(path))[0], "s", 0.3)
    with tempfile.TemporaryDirectory() as folder:
        replay(Path(folder, "trace"))
        over_all_warps(Path(folder))
