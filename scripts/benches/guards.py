import contextlib
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from cudaview.guard import preflight
from cudaview.machine.local import LocalMachine
from cudaview.model.target import Dump, Program
from scripts.benches.measure import CUDAVIEW, ENV, GDB, medians, report
from tests.conftest import GDBS, cuda_program, dump, version_of
from tests.rig.damage import corrupted, damaged

CUTS = CORRUPTIONS = 20
PATIENCE = 20  # seconds, after which a run has hung


def checks(target) -> float:
    with contextlib.closing(LocalMachine()) as machine:
        began = time.perf_counter()
        preflight.check(machine, target, GDB)
        return time.perf_counter() - began


def crashes(argv: list, folder: str) -> bool:
    limited = ["/bin/sh", "-c", 'ulimit -c 0; ulimit -d 2000000; exec "$@"', "sh", *map(str, argv)]
    try:
        done = subprocess.run(
            limited, env=ENV | {"TMPDIR": folder}, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        return True
    return done.returncode < 0 or bool(re.search(rb"internal-error|Fatal signal|Traceback", done.stdout + done.stderr))


def bad_dumps() -> None:
    good, rng, counts = Path(dump("fault")[0]).read_bytes(), random.Random(1), Counter()
    files = list(damaged(good).values())
    files += [good[: rng.randrange(len(good))] for _ in range(CUTS)]
    files += [corrupted(good, rng) for _ in range(CORRUPTIONS)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gpu.core")
        for data in files:
            path.write_bytes(data)
            for gdb in GDBS:
                argv = [gdb, "-nx", "-batch", "-ex", f"target cudacore {path}", "-ex", "bt"]
                counts[f"bare cuda-gdb {version_of(gdb)}"] += crashes(argv, folder)
            counts["cudaview explain"] += crashes([*CUDAVIEW, "explain", path], folder)
    for name, count in counts.items():
        report(f"of {len(files)} bad dumps, those that crash {name}", count, "dumps")


def main() -> None:
    program, full = Program(cuda_program("gather")), Dump(dump("fault-full")[0])
    before_a_launch, before_a_dump = medians(lambda: checks(program), lambda: checks(full))
    report("the checks before a launch", before_a_launch, "s", 0.3)
    report("the checks before fault-full", before_a_dump, "s", 0.3)
    bad_dumps()
