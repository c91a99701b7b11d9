import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from scripts.benches.measure import CUDAVIEW, GDB, RUNS, cost, medians, report
from tests.conftest import dump
from tests.rig import libraries, scenarios, waits
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Block, Dump, Lane, Warp
from tests.rig.interpreter.capture import captured
from tests.rig.warps import GPUS, LANES, NO_MEMORY

RANKS = 64


def explain(path: object) -> float:
    return cost(*CUDAVIEW, "explain", path)[0]


def beside_cuda_gdb(path: str) -> None:
    commands = ([GDB, "-nx", "-batch", "-ex", f"target cudacore {path}", "-ex", "bt"], [*CUDAVIEW, "explain", path])
    rounds = [[figure for argv in commands for figure in cost(*argv)] for _ in range(RUNS)]
    their_time, their_memory, time, memory = map(statistics.median, zip(*rounds, strict=True))
    report("cuda-gdb -batch opens fault-full and prints bt", their_time, "s")
    report("its peak memory", their_memory, "MB")
    report("explain is faster by", their_time / time, "times", 5, at_least=True)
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
    kernel, ring = "Kernel_AllReduce_bf16_RING", code.entry("_Z42ncclDevFunc_AllReduce_Sum_bf16_RING_SIMPLEv")
    returns, poll, barrier = (code.entry(kernel) + 0x1F50,), ring + 0x2490, ring + 0x41A0  # in the pinned release
    warps = {w: Warp({n: Lane(barrier, returns=returns) for n in LANES}) for w in range(17)}
    warps[0].lanes[0], warps[0].active = Lane(poll, returns=returns), 1
    blocks = [Block(n, n, warps) for n in range(4)]
    return Dump(code, kernel, 4, 544, blocks, bytes(4096), gpu=GPUS["sm_90"], registers=96, flags=NO_MEMORY)


def inside_nccl(folder: Path) -> None:
    """cudaview keeps no cache, so each run starts with none. The ranks link to four files, to spare the disk."""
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
    rounds = [[figure for argv in commands for figure in cost(*argv)] for _ in range(RUNS)]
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
    beside_cuda_gdb(dump("fault-full")[0])
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder))
        deadlock(Path(folder) / "gemm")
    with tempfile.TemporaryDirectory() as folder:
        inside_nccl(Path(folder))
