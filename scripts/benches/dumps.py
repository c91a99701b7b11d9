import statistics
import tempfile
from pathlib import Path

from scripts.benches.measure import CUDAVIEW, GDB, RUNS, cost, medians, report
from tests.conftest import dump
from tests.rig import scenarios
from tests.rig.cubin import Cubin


def explain(path: object) -> float:
    return cost(*CUDAVIEW, "explain", path)[0]


def beside_cuda_gdb(path: str) -> None:
    commands = ([GDB, "-nx", "-batch", "-ex", f"target cudacore {path}", "-ex", "bt"], [*CUDAVIEW, "explain", path])
    rounds = [[figure for argv in commands for figure in cost(*argv)] for _ in range(RUNS)]
    their_time, their_memory, time, memory = map(statistics.median, zip(*rounds, strict=True))
    report("cuda-gdb -batch opens fault-full and prints bt", their_time, "s")
    report("its peak memory", their_memory, "MB")
    report("explain is faster by", their_time / time, "times", 4, at_least=True)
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


def main() -> None:
    beside_cuda_gdb(dump("fault-full")[0])
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder))
