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


def optimised():
    return Program(cuda_program("numbers", *OPTIMISED))


def debug_build():
    return Program(cuda_program("numbers"))


@pytest.fixture
def triton(tmp_path, monkeypatch):
    """Three launches of `rescaled`, whose sum takes in the 14 masked columns."""
    need("gcc")
    cubin = libraries.triton_file(
        SOURCES / "kernels.py", "rescaled", "*fp16 *fp32 i32 fp32", {"SPAN": 64}, "sm_80", ("width",), num_warps=2
    )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(libraries.BUILDS / "triton"))
    SCORES.tofile(tmp_path / "scores")
    np.zeros(SCORES.shape, np.float32).tofile(tmp_path / "weights")
    shared = json.loads(cubin.with_suffix(".json").read_text())["shared"]
    words = [cubin, "rescaled", 3, 64, shared, 3, tmp_path / "scores", tmp_path / "weights", "i50", "f2.5"]
    return Program(str(toolchain.driver_program(SOURCES / "launching.c")), [*map(str, words)])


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
