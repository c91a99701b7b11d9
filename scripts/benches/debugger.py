import asyncio
import statistics
import time

from cudaview.mi.control import ARGUMENTS
from cudaview.mi.controller import Controller
from scripts.benches.measure import (
    CUDAVIEW,
    GDB,
    RUNS,
    after_key,
    bare_gdb,
    medians,
    peak_megabytes,
    percentile_95,
    report,
    seconds,
    seconds_until,
)
from tests.conftest import cuda_program, dump, host_program
from tests.terminal import DOWN, RIGHT, Terminal

GPU = ("Warp Illegal Address", "xxxxxxxx", r"108 of 108", r"▸0 fetch", "◂ fault")
PANES = (*GPU, r"index +\d", "WWWWWWWW", "busy ✖ 1", "past the end")


async def round_trip() -> float:
    mi = await Controller.start([GDB, *ARGUMENTS], None, lambda event: None)
    await mi.call("-data-evaluate-expression 1")
    began = time.perf_counter()
    for _ in range(1000):
        await mi.call("-data-evaluate-expression 1")
    elapsed = time.perf_counter() - began
    await mi.close()
    return elapsed


def opening(path: str) -> None:
    def bare() -> float:
        began = time.perf_counter()
        with bare_gdb() as ask:
            ask(f"-target-select cudacore {path}")
            return time.perf_counter() - began

    rounds = [(bare(), *seconds_until(("--gdb", GDB, path), GPU, PANES, least=8)) for _ in range(RUNS)]
    theirs, gpu, whole = map(statistics.median, zip(*rounds, strict=True))
    report("bare cuda-gdb opens fault-full", theirs, "s")
    report("the GPU's panes and the source come sooner by", theirs / gpu, "times")
    report("the complete screen, with variables, takes", whole / theirs, "times", 1.25)


def keys(path: str) -> None:
    with Terminal("--gdb", GDB, path) as terminal:
        terminal.see(*PANES)
        moves = []
        for pane, key in (("2", RIGHT), ("3", DOWN), ("4", DOWN), ("5", DOWN)):
            after_key(terminal, pane)
            moves += [after_key(terminal, key) for _ in range(15)]
        report("key to repaint, 95th percentile", percentile_95([first for first, _ in moves]), "ms", 50)
        report("key until every pane has followed, 95th percentile", percentile_95([last for _, last in moves]), "ms")
        report("cudaview's peak memory", peak_megabytes(terminal.child.pid), "MB", 250)


def stepping() -> None:
    program, steps = cuda_program("gather"), 25
    with bare_gdb("--args", program, "2") as ask:
        ask("-break-insert -f gather.cu:9\n-exec-run", "*stopped")
        theirs = statistics.median(1000 * ask("-exec-step-instruction", "*stopped") for _ in range(steps))
    report("bare cuda-gdb steps, on the mock driver", theirs, "ms")
    for name, limit, args in (
        ("2 blocks", 100, ("--gdb", GDB, program, "2")),
        ("the demo, mock included", None, ["demo"]),
    ):
        with Terminal("--fresh", *args) as terminal:
            terminal.see("int main").send("B9\rr").see("Breakpoint 1 at")
            after_key(terminal, "a", quiet=1.5)  # SASS, so that each step shows
            ours = statistics.median(after_key(terminal, "i")[1] for _ in range(steps))
        report(f"a step repaints, beyond that: {name}", ours - theirs, "ms", limit)


def to_the_guilty_lane() -> None:
    """`e` is typed as the fault shows. The mock driver's time to answer for a full GPU is part of the figure."""

    def once(*args: str) -> float:
        with Terminal("--fresh", *args, size=(80, 24)) as terminal:  # emulating a large screen takes time too
            terminal.see("int main").send("r").see("Warp Illegal")
            began = time.perf_counter()
            terminal.send("e").see("warp 3 lane 5")
            return time.perf_counter() - began

    live, demo = medians(lambda: once("--gdb", GDB, cuda_program("gather"), "864"), lambda: once("demo"), runs=3)
    report("e reaches the guilty lane of a full GPU, from the stop", live, "s")
    report("the same in the demo", demo, "s")


def flood() -> None:
    with Terminal("--gdb", GDB, host_program("talker.c"), "flood") as terminal:
        terminal.see("int main").send("r").see(r"Running  2 s")
        early = peak_megabytes(terminal.child.pid)
        terminal.see(r"Running  8 s")
        report("memory gained in 6 s of an output flood", peak_megabytes(terminal.child.pid) - early, "MB")


def main() -> None:
    report("cudaview --help", medians(lambda: seconds(*CUDAVIEW, "--help"))[0], "s", 0.15)
    report("MI round trip", asyncio.run(round_trip()), "ms", 1)
    path, _ = dump("fault-full")
    opening(path)
    keys(path)
    stepping()
    to_the_guilty_lane()
    flood()
