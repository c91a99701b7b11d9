import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scripts.benches.measure import CUDAVIEW, ENV, GDB, RUNS, cost, medians, report
from tests.conftest import dump
from tests.rig import libraries, scenarios, waits
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Block, Dump, Lane, Warp
from tests.rig.interpreter.capture import captured
from tests.rig.warps import GPUS, LANES, NO_MEMORY

RANKS = 64
RING, LOAD_IN_RING = "_Z42ncclDevFunc_AllReduce_Sum_bf16_RING_SIMPLEv", 0x195E0  # in the pinned release


def forget_listings() -> None:
    shutil.rmtree(Path(ENV["XDG_CACHE_HOME"]) / "cudaview", ignore_errors=True)


def first_look(*argv: object) -> tuple[float, float]:
    forget_listings()
    return cost(*argv)


def explain(path: object) -> float:
    return first_look(*CUDAVIEW, "explain", path)[0]


def at_each_look(name: str, path: object, asked: Sequence[str], first: float, second: float) -> None:
    theirs = [
        GDB,
        "-nx",
        "-batch",
        *(word for command in (f"target cudacore {path}", *asked) for word in ("-ex", command)),
    ]
    gdb, cold, warm = medians(
        lambda: cost(*theirs)[0], lambda: explain(path), lambda: cost(*CUDAVIEW, "explain", path)[0]
    )
    report(f"cuda-gdb's {' and '.join(asked)} on {name}", gdb, "s")
    report("explain is faster by", gdb / cold, "times", first, at_least=True)
    report("and at a second look by", gdb / warm, "times", second, at_least=True)


def long_loops(folder: Path) -> None:
    small = explain(dump("fault")[0])
    for stages, target in ((1000, 3), (5000, 10)):
        scenarios.long_loop(stages).write(path := folder / f"long{stages}")
        (time,) = medians(lambda path=path: explain(path), runs=3)
        report(f"a loop of {14 * stages:,} instructions, against a small dump", time / small, "times", target)


def faults_in_nccl(folder: Path) -> None:
    """Each rank has faulted at a load in the middle of the ring function. Its registers are made up."""
    for rank in range(4):
        ring = in_all_reduce(rank)
        pc = ring.cubin.entry(RING) + LOAD_IN_RING
        registers = {number: 0x7F21 if number % 2 else 0x1000 * number for number in range(96)}
        returns = ring.blocks[0].warps[0].lanes[0].returns
        lanes = {n: Lane(pc + 16, registers, returns, exception=14) for n in LANES}
        replace(ring, blocks=[Block(0, 0, {**ring.blocks[0].warps, 0: Warp(lanes, error_pc=pc)})]).write(
            folder / f"cuda.rank{rank}"
        )
    for rank in range(4, RANKS):
        os.link(folder / f"cuda.rank{rank % 4}", folder / f"cuda.rank{rank}")
    at_each_look("a fault in NCCL's ring", folder / "cuda.rank0", ["bt", "x/i $pc"], 1 / 1.5, 1 / 1.5)
    one, job = medians(lambda: explain(folder / "cuda.rank0"), lambda: explain(folder), runs=3)
    report(f"{RANKS} such ranks against one", job / one, "times", 6)


def beside_cuda_gdb(path: str) -> None:
    commands = ([GDB, "-nx", "-batch", "-ex", f"target cudacore {path}", "-ex", "bt"], [*CUDAVIEW, "explain", path])
    rounds = [[figure for argv in commands for figure in first_look(*argv)] for _ in range(RUNS)]
    _, their_memory, _, memory = map(statistics.median, zip(*rounds, strict=True))
    report("cuda-gdb's peak memory for bt on fault-full", their_memory, "MB")
    report("explain's share of that memory", memory / their_memory, "", 0.5)


def scaling(folder: Path) -> None:
    large, many = scenarios.fault(1)[0], scenarios.fault(1)[0]
    large.memory[0x7000_0000_0000] = 74 * 10**9  # a sparse file
    many.idle_modules = [Cubin(many.cubin.plain, 0x7E00_0000_0000 + (n << 20)) for n in range(300)]
    large.write(folder / "large")
    many.write(folder / "many")
    paths = (dump("fault")[0], folder / "large", folder / "many", dump("fault-tenth")[0], dump("fault-full")[0])
    small, with_memory, with_modules, tenth, full = medians(
        *(lambda path=path: explain(path) for path in paths), runs=11
    )
    report("explain on a dump of 1,024 threads", small, "s")
    report("with 74 GB of global memory", with_memory / small, "times", 1.1)
    report("with 300 more modules", with_modules / small, "times", 1.2)
    report("221,184 threads against 22,016", full / tenth, "times", 10)


def in_all_reduce(rank: int) -> Dump:
    """In each block one lane polls a peer's flag, and the rest stand at a barrier. Each rank loads NCCL elsewhere."""
    code = Cubin(libraries.nccl_file().read_bytes(), 0x7F00_0000_0000 + (rank << 30))
    kernel, ring = "Kernel_AllReduce_bf16_RING", code.entry(RING)
    returns, poll, barrier = (code.entry(kernel) + 0x1F50,), ring + 0x2490, ring + 0x41A0  # in the pinned release
    warps = {w: Warp({n: Lane(barrier, returns=returns) for n in LANES}) for w in range(17)}
    warps[0].lanes[0], warps[0].active = Lane(poll, returns=returns), 1
    blocks = [Block(n, n, warps) for n in range(4)]
    return Dump(code, kernel, 4, 544, blocks, bytes(4096), gpu=GPUS["sm_90"], registers=96, flags=NO_MEMORY)


def inside_nccl(folder: Path) -> None:
    """The ranks link to four files, to spare the disk."""
    for rank in range(RANKS):
        if rank < 4:
            in_all_reduce(rank).write(folder / f"cuda.rank{rank}")
        else:
            os.link(folder / f"cuda.rank{rank % 4}", folder / f"cuda.rank{rank}")
    first = folder / "cuda.rank0"
    commands = (
        [GDB, "-nx", "-batch", "-ex", f"target cudacore {first}", "-ex", "bt", "-ex", "x/i $pc"],
        [*CUDAVIEW, "explain", first],
        [*CUDAVIEW, "explain", folder],
    )
    rounds = [[figure for argv in commands for figure in first_look(*argv)] for _ in range(RUNS)]
    their_time, their_memory, time, memory, job_time, job_memory = map(statistics.median, zip(*rounds, strict=True))
    report("cuda-gdb's bt and x/i $pc, in NCCL's 108 MB module", their_time, "s")
    report("its peak memory", their_memory, "MB")
    report("explain is faster by", their_time / time, "times", 2, at_least=True)
    report("explain's share of that memory", memory / their_memory, "", 0.5)
    report(f"{RANKS} such ranks against one", job_time / time, "times")
    report("their peak memory", job_memory, "MB", 400)


def deadlock(path: Path) -> None:
    """Every SM of an H100 has a block of the real CUTLASS GEMM, which hangs."""
    one = captured(waits.HANGS["cutlass_gemm-sm_90"].stuck(waits.Habits()), NO_MEMORY)
    blocks = [replace(one.blocks[0], index=sm, sm=sm) for sm in range(132)]
    replace(one, grid=132, blocks=blocks, gpu=GPUS["sm_90"]).write(path)
    fault, hang = medians(lambda: explain(dump("fault-full")[0]), lambda: explain(path))
    report("a full H100 of the CUTLASS deadlock, against fault-full", hang / fault, "times")


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        ENV["XDG_CACHE_HOME"] = cache
        measure_all()


def measure_all() -> None:
    with tempfile.TemporaryDirectory() as folder:
        at_each_look("a small dump", dump("fault")[0], ["bt", "x/i $pc"], 1, 2)
        at_each_look("fault-full", dump("fault-full")[0], ["bt"], 5, 7)
        beside_cuda_gdb(dump("fault-full")[0])
        long_loops(Path(folder))
        scaling(Path(folder))
        deadlock(Path(folder) / "gemm")
    with tempfile.TemporaryDirectory() as folder:
        inside_nccl(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        faults_in_nccl(Path(folder))
