"""Programs that give wrong numbers: in optimised CUDA C++, in a debug build, and in Triton."""

import json

import numpy as np
import pytest

from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import cuda_program, need
from tests.rig import libraries, toolchain

SOURCES = toolchain.KERNELS / "live"
OPTIMISED = ("-g", "-lineinfo", "-Xptxas", "-O3")  # the host keeps its lines and variables
SCORES = (np.arange(3 * 50).reshape(3, 50) / 8).astype(np.float16)


def line(comment, name="numbers.cu"):
    lines = (SOURCES / name).read_text().splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if text.removesuffix(" */").endswith(f" {comment}")]
    return f"{name}:{number}"


def at(comment):
    return line(comment, "rewound.cu")


def rewound(*args):
    return Program(cuda_program("rewound", *OPTIMISED), args)


def optimised():
    return Program(cuda_program("numbers", *OPTIMISED))


def debug_build():
    return Program(cuda_program("numbers"))


@pytest.fixture
def launching(tmp_path, monkeypatch):
    """Gives a program that launches a Triton kernel of 64 threads a few times."""
    need("gcc")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(libraries.BUILDS / "triton"))

    def program(kernel, signature, grid, arrays, *scalars):
        cubin = libraries.triton_file(
            SOURCES / "kernels.py", kernel, signature, {"SPAN": 64}, "sm_80", ("width",), num_warps=2
        )
        for name, array in arrays.items():
            array.tofile(tmp_path / name)
        shared = json.loads(cubin.with_suffix(".json").read_text())["shared"]
        words = [cubin, kernel, grid, 64, shared, 3, *(tmp_path / name for name in arrays), *scalars]
        return Program(str(toolchain.driver_program(SOURCES / "launching.c")), [*map(str, words)])

    return program


@pytest.fixture
def triton(launching):
    """Three launches of `rescaled`, whose sum takes in the 14 masked columns."""
    arrays = {"scores": SCORES, "weights": np.zeros(SCORES.shape, np.float32)}
    return launching("rescaled", "*fp16 *fp32 i32 fp32", 3, arrays, "i50", "f2.5")


@pytest.fixture
def padded(launching):
    arrays = {"samples": np.ones(50, "f4"), "gains": np.array([0.75], "f4"), "roots": np.zeros(1, "f4")}
    return launching("padded", "*fp32 *fp32 *fp32 i32", 1, arrays, "i50")


async def stop_at(session, place, condition=""):
    """Goes on to a place, whose breakpoint is then deleted."""
    added = await session.breakpoints.add(place, condition)
    stop = await session.move(Motion.CONTINUE if session.latest.stop else Motion.RUN)
    assert stop.breakpoint == added.number, stop
    await session.breakpoints.delete(added.number)
    return await session.settled()


@pytest.fixture
def recipe(play, newest_gdb):
    """Plays steps on a program, and gives the status and the steps of the report."""

    def run(program, *steps, gdb=newest_gdb):
        target = {"program": program.path, "args": list(program.args)}
        status, report = play(json.dumps({"target": target, "steps": steps}), "--gdb", gdb)
        return status, report["steps"] if isinstance(report, dict) else report

    return run
