"""The panes and keys that show many threads at once."""

import pytest

from tests.terminal import CTRL_C, DOWN, ENTER, Terminal


def test_the_screen_surveys_a_fault():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("r").see(r"✖▶ 3 .* 32 threads", r"15 .* 221,152 threads").send("windex\r").see(
            "536870912 ◂ outlier", "1 outlier"
        )
        terminal.click("Places").see(r"32 x faulted +gather.cu:3 < gather.cu:13 ◂ rare").send(DOWN + ENTER).see("▶15")
        terminal.send("Ffaulted\r").see("1 of 108: faulted").send("F\x15\re").see("108 of 108", "SM 1 warp 3")
        terminal.send("<=index > 1024\r").see(r"holds in 1", r"thread \(101,0,0\) *\n").escape().see("Cancelled")
        terminal.send(ENTER).see("warp 3 lane 5").send("gblock 1 thread 0\rW\x15i\r")
        terminal.see(r"i: stride \+1, no value in 32", "256 threads")
        terminal.send("mtable 32x32\r").see("min 0, max 511.5, 0 NaN", r"\[1\] +16 +16.5").send(ENTER).see("░░░░")


@pytest.mark.parametrize(
    ("name", "verdict", "later"),
    [
        ("divergent-barrier", "16 of 256 threads", "128 of 256 threads"),
        ("mask-mismatch", "names 32 lanes", r"\d\d+ times"),
    ],
)
def test_both_hangs_play_in_the_demo(name, verdict, later):
    with Terminal("demo", name) as terminal:
        terminal.see("int main").send("Lr").see("Kernel launched").send("A").see("Press H", verdict)
        terminal.send("H").see("h back", verdict).send("g").see("step 1 of").send("q").see("Devices")
        terminal.send("c").see("▶ Running").send(CTRL_C).see("Interrupted", later)
