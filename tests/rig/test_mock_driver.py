"""Real cuda-gdb must see on the mock driver what the interpreter did, in optimised code too."""

import os
import re
import subprocess
import sys

import pytest

from cudaview.binary.tools import bundled_tools
from tests.conftest import need
from tests.rig import libraries, toolchain, zoo

SIGNALS = {
    "warp-illegal-address": "CUDA_EXCEPTION_14",
    "warp-misaligned-address": "CUDA_EXCEPTION_6",
    "warp-assert": "CUDA_EXCEPTION_12",
    "warp-trap": "SIGTRAP",
}


def transcript(gdb, program, *commands):
    argv = [
        gdb,
        "-q",
        "-nx",
        "-batch",
        *(word for command in commands for word in ("-ex", command)),
        "--args",
        *program,
    ]
    env = os.environ | {
        "CUDAVIEW_CI_TOOLS": str(libraries.TOOLS),
        "PATH": os.pathsep.join([os.environ["PATH"], *bundled_tools()]),
    }
    done = subprocess.run(argv, cwd=toolchain.ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_an_optimised_program_breaks_steps_and_faults(newest_gdb, arch):
    need("nvcc")
    program = toolchain.cuda_program(toolchain.ROOT / "examples/out_of_bounds.cu", ("-O3", "-lineinfo"), arch)
    text = transcript(newest_gdb, [program], "break lookup", "run", "next", "info cuda devices", "delete", "continue")
    assert re.search(
        rf"(?s)hit Breakpoint.*\n7\t.* {arch} .*triggered at PC.*out_of_bounds.cu:7.*thread \(32,0,0\)", text
    )


@pytest.mark.parametrize(
    "name", ["swapped_stride", "misaligned_vector", "index_assert", "poll_timeout", "triton_slot_overflow"]
)
def test_a_bug_of_the_zoo_runs_live_from_python(newest_gdb, name):
    bug = zoo.BUGS[name]
    bug.build()
    text = transcript(
        newest_gdb, [sys.executable, "-m", "tests.rig.zoo", "launch", name, "--mock"], "run", "x/i $pc", "bt"
    )
    assert f"received signal {SIGNALS[bug.finding]}" in text
    assert re.search(rf"#0 .*{bug.kernel}.*{bug.source}:\d+", text)
