"""Where the panes go, how the user resizes them, and what shows when there is little room."""

import re

import numpy as np
import pytest

from cudaview.analysis.values.outliers import outliers
from tests.conftest import cuda_program
from tests.rig import toolchain
from tests.terminal import END, PAGE_UP, RIGHT, Terminal

NUMBERS = {"Devices": 1, "SMs": 2, "Warps": 3, "Lanes": 4, "Source": 5, "Locals": 6, "Stack": 7, "Output": 8}


def built(folder, text):
    (folder / "main.c").write_text(text)
    return toolchain.host_program(folder / "main.c", "-g")


@pytest.mark.parametrize("size", [(80, 24), (120, 35), (160, 48)])
def test_a_number_leads_to_the_same_pane_at_every_stop(size):
    with Terminal("demo", size=size) as terminal:
        terminal.see("int main")
        assert terminal.text.count("Not started") == 0
        for keys, stop in (("", "Not running"), ("Bmain\rr", "Breakpoint 1"), ("c", "Lane 5")):
            terminal.send(f"5{keys}").see(stop)
            for label in ("Devices", "SMs", "Warps", "Lanes", "Locals"):
                terminal.send(f"{NUMBERS[label]}z").see(rf"\A.*\n.*\n.*{NUMBERS[label]} {label} ")
                terminal.until(lambda: "Source" not in terminal.text).send("z").see("5 Source")


def test_a_small_screen_shows_the_line_and_the_sentence_of_a_fault():
    with Terminal("demo", size=(80, 24)) as terminal:
        terminal.see("int main").send("r").see(r"✖▶ 3 +return table\[index\]", "Lane 5 reads")
        column, _ = terminal.where("return table")
        terminal.see("32 threads", "Output +Console +Findings +Waits +Places +Values +Memory", r"float \*out…")
        assert terminal.where("return table")[0] == column  # the count did not move the code
        terminal.send(RIGHT * 2).see(r" 6 ….*int n\)", "←")
        terminal.send("<mindices 512\r").see(r"\*536870912 ", r"indices\[357\] stands apart")


def test_panes_are_resized_by_key_and_by_mouse():
    with Terminal("demo", size=(120, 35)) as terminal:
        terminal.see("int main").send("r").see("Lane 5")
        x, y = terminal.where("6 Locals")

        def moves_to(right, down):
            terminal.until(lambda: terminal.where("6 Locals") == (x + right, y + down), (right, down))

        terminal.send("+)")
        moves_to(-4, 2)
        terminal.drag("6 Locals", down=-5)
        moves_to(-4, -3)
        terminal.drag("│6 Locals", right=10)
        moves_to(6, -3)
        terminal.send("-" * 30).see("5 Source", "6 Locals").send("0")
        moves_to(0, 0)


def test_findings_come_forward_after_the_console_was_used():
    with Terminal("demo") as terminal:
        terminal.see("int main").send(":print 1\r").see(r"\$1 = 1").escape().send("r").see("Lane 5 reads")


def test_a_watch_out_of_scope_takes_one_row_and_a_pattern_keeps_its_words():
    with Terminal("demo", size=(120, 35)) as terminal:
        terminal.see("int main").send("B10\rr").see("Breakpoint 1").send("wnowhere\r").see("nowhere +No symbol")
        terminal.send("wi\r").see(r"│ stride \+1", r"i: stride \+1").send("5wnowhere\r").see(
            r"│ i .*\n.*\n.*\n.*nowhere"
        )
        assert terminal.text.count("No symbol") == 1


def test_memory_takes_the_width_of_a_wide_pane():
    with Terminal("demo", size=(160, 48)) as terminal:
        terminal.see("int main").send("r").see("Lane 5").send("mtable 1024\rz").see(r"\[12\] +6 +6\.5( +[\d.]+){10}")


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ([*range(63), 1 << 29], [63]),
        ([1.0, float("nan"), float("inf")], [1, 2]),
        (list(range(1000)), []),
        ([0] * 63 + [1], []),
        ([5.0] * 20 + [-1e308, 5.0], [20]),
    ],
)
def test_what_stands_apart_in_an_array(values, found):
    assert np.flatnonzero(outliers(np.array(values))).tolist() == found


def test_output_wraps_keeps_its_colours_and_holds_still_when_scrolled(newest_gdb, tmp_path):
    program = built(
        tmp_path,
        r"""#include <stdio.h>
        int main() {
            for (int i = 0; i < 100; i++) printf("line %d\n", i);
            printf("\033[38;2;1;2;3mcoloured\033[0m");
            for (int i = 0; i < 12; i++) printf(" 12345678%02d", i); puts("");
            getchar(); puts("later");
        }""",
    )
    with Terminal("--gdb", newest_gdb, program, size=(120, 35)) as terminal:
        terminal.see("int main").send("r").see("\n coloured", *(f"12345678{i:02}" for i in range(12)))
        x, y = terminal.where(" coloured 1")
        assert terminal.screen.buffer[y][x + 1].fg == "010203"
        terminal.send(f"8{PAGE_UP * 3}").see("line 80").send("t\r").see("new lines", "line 80").escape()
        terminal.send(END).see("\n later")


def test_a_stack_past_the_limit_says_so(newest_gdb, tmp_path):
    program = built(
        tmp_path, "int down(int n) { return n ? down(n - 1) : *(volatile int *)0; }\nint main() { down(999); }"
    )
    with Terminal("--gdb", newest_gdb, program) as terminal:
        terminal.see("int main").send("r").see("Segmentation", r"1 down +main\.c").send(f"7z{END}\r").see(
            "only 256 frames are listed"
        )


def test_slow_work_shows_that_it_is_working(newest_gdb, tmp_path):
    with Terminal("--gdb", newest_gdb, built(tmp_path, "int main() {}")) as terminal:
        terminal.see("int main").send(":while 1\rset $n = 1\rend\r").see("working  1 s")
        terminal.send("\x03").until(lambda: "working" not in terminal.text)


def test_a_build_with_g_is_not_told_to_build_with_g(newest_gdb):
    with Terminal("--gdb", newest_gdb, "-ex", "b gather.cu:9", "-ex", "r", cuda_program("gather"), "1") as terminal:
        terminal.see("Breakpoint 1 at").send("6z").see("optimized out>: no register")
        assert not re.search("nvcc -G", terminal.text)
