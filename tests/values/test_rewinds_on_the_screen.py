"""Rewinds and origins on the screen."""

import pytest

from tests.terminal import CERTAIN_ESCAPE, DOWN, ENTER, Terminal
from tests.values.conftest import at, rewound
from tests.values.test_on_the_screen import SIZES, opened


def stopped_in_the_bad_block(terminal):
    return terminal.send(f"B{at('scales')} launch 2 if blockIdx.x == 2\rr").see("Breakpoint 1 at")


@SIZES
def test_the_demo_of_a_nan_needs_no_debugger(size):
    with Terminal("demo", "nan", size=size, env={"PATH": "/nowhere"}) as terminal:
        terminal.see("Rewind", "A NaN is made at standardise.cu:24", r"y\[368\] nan")
        terminal.send("nOy[368]\r").see("▾nan +standardise.cu:24", "▾inf +standardise.cu:23")
        terminal.send(f"{DOWN}{DOWN}{ENTER}").see("Stopped at standardise.cu:22").send("P").see("start of the rewind")


@SIZES
def test_one_key_rewinds_the_block_in_focus_and_leaves_it(size, newest_gdb, tmp_path):
    with opened(newest_gdb, rewound(), tmp_path, size) as terminal:
        stopped_in_the_bad_block(terminal).send("Z").see(r"Rewind \d+ of", r"block \(2,0,0\)")
        terminal.send("@sums[1]\rP").see(f"Watchpoint at {at('shares')}", r"thread \(32,0,0\)")
        terminal.send("Z").see("Breakpoint 1 at").until(lambda: not terminal.shows(r"Rewind \d"))


def test_the_viewers_key_finds_the_origin_and_the_rewind_is_handed_over(newest_gdb, tmp_path):
    with opened(newest_gdb, rewound(), tmp_path) as terminal:
        stopped_in_the_bad_block(terminal).send("my 4x64\r").see(r"float\[4\]\[64\]").send("O\r")
        terminal.see("Run the program again").send("y").see(r"Rewind \d+ of", f"A NaN is made at {at('scales')}")
        terminal.send("Dbnan.cudaview\r").see("nan.cudaview will hold").send("y").see("To open it")
    with Terminal("--gdb", "/no/cuda-gdb", "nan.cudaview", cwd=tmp_path) as terminal:
        terminal.see(r"Rewind \d+ of", "as on the GPU", r"\(v - mean\) \* scale")


@pytest.mark.parametrize(("answer", "shown"), [("y", "as on the GPU"), (CERTAIN_ESCAPE, "overwrites what it reads")])
def test_running_the_program_again_is_asked_for(answer, shown, newest_gdb, tmp_path):
    with opened(newest_gdb, rewound("root"), tmp_path) as terminal:
        terminal.send(f"B{at('overwrites')} launch 2\rr").see("Breakpoint 1 at").send("Z")
        terminal.see("Run the program again").send(answer).see(r"Rewind \d+ of", shown)


def test_escape_stops_the_rewind_of_a_block_that_never_ends(newest_gdb, tmp_path):
    with opened(newest_gdb, rewound("endless"), tmp_path) as terminal:
        terminal.send("Bendless\rr").see("Breakpoint 1 at").send("Z").see(r"[\d,]+ instructions. Esc stops")
        terminal.escape().until(lambda: not terminal.shows("Esc stops")).send("n").see("Stopped at")
        assert not terminal.shows(r"Rewind \d")
