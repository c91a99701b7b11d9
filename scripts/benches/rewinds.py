import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cudaview.emulator.dataflow import Dataflow
from cudaview.emulator.recording import Recording
from cudaview.machine.local import LocalMachine
from cudaview.model.rewinds import Check
from cudaview.model.target import Program
from cudaview.session.rewind.session import RewindSession, Rewound
from cudaview.session.session import Motion, View
from scripts.benches.measure import CUDAVIEW, ENV, GDB, cost, medians, percentile_95, report, timed
from tests.rig import libraries, toolchain
from tests.rig.rewinding import NETWORKS, Launched, read

PROGRAMS, BAD = 4096, 3000
INTERPRETED = """
import json, runpy, sys, time, numpy, torch
kernel, constants, *words = sys.argv[2:]
given = [torch.from_numpy(numpy.load(word)) if word.endswith("npy") else json.loads(word) for word in words]
kernel, began = runpy.run_path(sys.argv[1])[kernel], time.perf_counter()
kernel[4096,](*given, **json.loads(constants))
print(time.perf_counter() - began)
"""


def tiled(depth: int) -> Recording:
    a = np.random.default_rng(0).normal(size=16 * depth).astype("f4")
    cubin = read(libraries.nvcc_file(toolchain.KERNELS / "live/tiled.cu", "sm_80"))
    launch = Launched(cubin, "tiled", 1, (16, 16, 1), [a, a, np.zeros(256, "f4"), 16, 16, depth])
    return Recording(launch.captured(), 0)


def speed() -> float:
    recording, began = tiled(32_000), time.perf_counter()
    return recording.run().issued / (time.perf_counter() - began)


async def steps_back(recording: Recording) -> list[float]:
    session = RewindSession(
        LocalMachine(), Program("tiled"), Rewound(Dataflow(recording), Check(), len(recording) // 2)
    )
    await session.show({View.GPU, View.SOURCE, View.VARIABLES})
    await session.start()
    await session.tried_orders()

    async def step() -> None:
        await session.resume(Motion.NEXT, backwards=True)
        await session.settled()

    times = [await timed(step()) for _ in range(100)]
    await session.close()
    return times


def beside_the_interpreter(folder: Path, kernel: str, signature: str, constants: dict, arrays: list, *scalars) -> None:
    """The mock driver runs only the bad block, so that next to none of the time is its own."""
    cubin = libraries.triton_file(NETWORKS, kernel, signature, constants, "sm_80")
    for number, array in enumerate(arrays):
        array.tofile(folder / str(number))
        np.save(folder / f"{number}.npy", array)
    shared, files = (
        json.loads(cubin.with_suffix(".json").read_text())["shared"],
        [folder / str(n) for n in range(len(arrays))],
    )
    program = toolchain.driver_program(toolchain.KERNELS / "live/launching.c")
    launch = [program, cubin, kernel, PROGRAMS, 128, shared, 1, *files, *(f"{type(x).__name__[0]}{x}" for x in scalars)]
    name = f"{'y' if kernel == 'softmax' else 'out'} {arrays[-1].size}"

    def ours() -> float:
        env = ENV | {"MOCK_CUDA_BLOCKS": str(BAD), "TRITON_CACHE_DIR": str(libraries.BUILDS / "triton")}
        argv, began = (
            [*CUDAVIEW, "origin", "--gdb", GDB, "--kernel", kernel, "--array", name, *launch],
            time.perf_counter(),
        )
        said = subprocess.run([*map(str, argv)], env=env, capture_output=True, text=True)
        assert f"of block {BAD}" in said.stdout, said
        return time.perf_counter() - began

    def theirs() -> float:
        python = libraries.TOOLS / "torch-2.13.0/bin/python"
        argv = [python, "-W", "ignore", "-c", INTERPRETED, NETWORKS, kernel, json.dumps(constants)]
        env = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(libraries.PACKAGES)}
        return float(subprocess.check_output([*argv, *(f"{file}.npy" for file in files), *map(str, scalars)], env=env))

    own, other = medians(ours, theirs, runs=3)
    report(f"origin in {kernel}, faster than TRITON_INTERPRET=1 by", other / own, "times", 2, at_least=True)
    report("that takes", own, "s")


def main() -> None:
    report("warp instructions a second, in a tiled matmul", *medians(speed, runs=3), "", 500_000, at_least=True)
    long = "from scripts.benches.rewinds import tiled; assert tiled(170_000).run().issued > 5e6"
    subprocess.run([sys.executable, "-c", long], check=True)
    report("five million of them take", cost(sys.executable, "-c", long)[1], "MB", 500)
    times = asyncio.run(steps_back(tiled(170_000).run()))
    report("a step back among those, 95th percentile", 1000 * percentile_95(times), "ms", 50)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        x = random.normal(size=(PROGRAMS, 1024)).astype("f4")
        x[BAD] = -np.inf
        beside_the_interpreter(Path(folder), "softmax", "*fp32 *fp32 i32", {"SPAN": 1024}, [x, np.zeros_like(x)], 1024)
        q, k, v = (random.normal(size=(PROGRAMS, 64, 64)).astype("f2") for _ in range(3))
        shape = {"BM": 64, "BN": 64, "D": 64}
        beside_the_interpreter(Path(folder), "attention", "*fp16 " * 4 + "i32 fp32", shape, [q, k, v, 0 * v], 256, 1e38)
