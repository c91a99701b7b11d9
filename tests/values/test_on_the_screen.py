"""A day with wrong numbers, on real cuda-gdb."""

import csv
import subprocess

import numpy as np
import pytest

from tests.conftest import cuda_program
from tests.terminal import DOWN, ENTER, LEFT, Terminal
from tests.values.conftest import SCORES, debug_build, line, optimised

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)])


def opened(gdb, program, folder, size=(160, 48)):
    return Terminal("--fresh", "--gdb", gdb, program.path, *program.args, size=size, cwd=folder).see("Not running")


@SIZES
def test_mismatches_are_mapped(size, newest_gdb, tmp_path):
    with opened(newest_gdb, optimised(), tmp_path, size) as terminal:
        terminal.send(f"B{line('ends')}\rr").see("Breakpoint 1 at").send("mto heightxwidth\r").see(r"\[1\] +50 +52")
        terminal.send("Cwanted\r").see("24 of 120 differ from wanted: columns 16 to 19 of every row", "·{16}████")
        terminal.send(" ").see(r"to\[0\]\[16\] is 0, not 34", r"\*0 +\*0")
        np.save(tmp_path / "other.npy", np.zeros(3))
        terminal.send("Cother.npy\r").see(r"but other.npy is float64\[3\]")


def test_an_array_against_the_last_stop(newest_gdb, tmp_path):
    with opened(newest_gdb, optimised(), tmp_path) as terminal:
        terminal.send(f"B{line('has stepped')}\rr").see("Breakpoint 1 at").send("mx 4x64 against last stop\r")
        terminal.see("was not open at the last stop").send("c").see("256 of 256 changed", "Each is 2 times")
        terminal.send("n").see("None of 256 has changed").send("c").see(r"step +\*3").send("my 4x64\r").see(
            "64 NaN or Inf: all of row 2"
        )


@SIZES
def test_triton_has_arguments_and_elements_and_is_handed_over(size, newest_gdb, triton, tmp_path):
    with opened(newest_gdb, triton, tmp_path, size) as terminal:
        terminal.send(f"B{line('loads', 'kernels.py')} launch 2 if threadIdx.x == width\rr")
        terminal.see("launch 2", r"thread \(50,0,0\)", r"scores\[49\] 6.125", "masked").send("6").see(r"gain +2.5")
        terminal.send("mscores 3xwidth\r").see(r"\[1\] +6.25").send("Dbbug.cudaview\r")
        terminal.see("bug.cudaview will hold", "kernels.py", r"half\[3\]\[50\]").send("y").see("To open it")
    with Terminal("--gdb", newest_gdb, "bug.cudaview", size=size, cwd=tmp_path) as terminal:
        terminal.see("launch 2", r"thread \(50,0,0\)", r"\[1\] +6.25", "tl.load")


@SIZES
def test_the_log_is_filtered_sorted_followed_and_saved(size, newest_gdb, triton, tmp_path):
    with opened(newest_gdb, triton, tmp_path, size) as terminal:
        terminal.send(f"B{line('stores', 'kernels.py')} launch 3\rr").see("launch 3", "tl.store")
        number = line("loads", "kernels.py").partition(":")[2]
        terminal.send(f"/{number}\rl{{scores[blockIdx.x * width + threadIdx.x]}}\r").see("fills Log")
        terminal.send("Bif threadIdx.x == 7\r").see("Log point 3").send("r").see("still alive").send("y")
        terminal.see(r"9 rows", r"launch +block +thread").send("8  ").see(r"↓.*\n.*\(2,0,0\) +\(7,0,0\) +13.375")
        terminal.send(ENTER).see("is on the GPU now").send(f"{DOWN}{DOWN}{ENTER}").see(
            r"block \(2,0,0\) thread \(7,0,0\)"
        )
        terminal.send(f"{LEFT}Mlog.csv\r").see("Saved 9 rows")
    with open(tmp_path / "log.csv") as file:
        assert [float(row[-1]) for row in list(csv.reader(file))[1::3]] == SCORES[::-1, 7].tolist()


def test_small_things(newest_gdb, tmp_path):
    with opened(newest_gdb, debug_build(), tmp_path) as terminal:
        terminal.send(f"B{line('narrows')} launch 3 if blockIdx.x == 2\rr").see("launch 3")
        terminal.see(r"(?s)▸x .*▸y .*▸small .*│ width .*│ gain .*▸seen .*│ at .*│ v .*│ sum ")
        terminal.send("wv / sum\r").see(r" 28 \(28,0,0\).* nan ◂ NaN").send("Wat\r").see("at: stride")
        terminal.send(":!exit 3\r").see("failed, with status 3")


def test_with_no_g_the_first_kernel_is_shown(newest_gdb):
    with Terminal("--fresh", "--gdb", newest_gdb, cuda_program("numbers", "-O3", "-lineinfo")) as terminal:
        terminal.see("__global__ void doubled")


def test_a_breakpoint_on_the_hosts_python_is_warned_of(newest_gdb, triton, tmp_path):
    (tmp_path / "job.py").write_text("import triton\n@triton.jit\ndef kernel():\n    pass\nkernel[1,]()\n")
    with opened(newest_gdb, triton, tmp_path) as terminal:
        terminal.send("o./job.py:5\r").see(r"kernel\[1").send("b").see("not in the Python that calls them")
        terminal.send("Bjob.py:4\r").see("Breakpoint 2 is pending")


def test_a_warning_that_has_been_read_gives_way_to_output(newest_gdb, tmp_path):
    (tmp_path / "a.c").write_text('#include <stdio.h>\nint main() { puts("printed" "!"); }\n')
    subprocess.run(["gcc", "-g", "-o", "a", "a.c"], cwd=tmp_path, check=True)
    with Terminal("--fresh", "--gdb", newest_gdb, "-ex", "nonsense", "./a", cwd=tmp_path) as terminal:
        terminal.see("command-failed|Undefined command").send("r").see("printed!")
