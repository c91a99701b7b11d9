"""The keys that a newcomer tries first, keys that come together, and what stands between a key and a lost process."""

import subprocess
import sys

import pytest

from tests.conftest import cuda_program, dump, host_program
from tests.terminal import CERTAIN_ESCAPE, CTRL_P, CTRL_Q, PAGE_DOWN, Terminal, click_at


def gone(terminal, text):
    return terminal.until(lambda: text not in terminal.text, f"the end of {text}")


def test_e_straight_after_the_fault_goes_to_the_guilty_lane():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("r").see("Warp Illegal").send("e").see("SM 1 warp 3 lane 5")
        terminal.see("108 of 108 busy ✖ 1", "221,152 threads", "SM 1 warp 3 lane 5")  # the slow parts still come


def test_e_straight_after_the_fault_on_real_cuda_gdb(gdb):
    with Terminal("--gdb", gdb, cuda_program("gather"), "2") as terminal:
        terminal.see("int main").send("r").see("Warp Illegal").send("e").see("SM 1 warp 3 lane 5")


def test_e_as_soon_as_a_dump_shows(newest_gdb):
    path, _ = dump("fault")
    with Terminal("--gdb", newest_gdb, path) as terminal:
        terminal.see("Warp Illegal").send("e").see("SM 1 warp 1 lane 16")


@pytest.mark.parametrize("keys", ["r", "c", "R", CTRL_Q, ":kill\r", ":run\r", ":detach\r", ":quit\r"])
def test_nothing_ends_a_crashed_program_without_asking(keys):
    with Terminal("demo") as terminal:
        terminal.see("int main").send("r").see("Lane 5").send(keys).see("d  save a dump, and stay here")
        gone(terminal.escape().escape(), "stay here").send("e").see("warp 3 lane 5")


def test_keys_that_follow_the_one_that_quits_do_nothing():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("B10\rr").see("Breakpoint 1 at", "threads")
        assert terminal.send(f"{CTRL_Q}H]").wait_for_exit() == 0


def test_a_host_crash_is_asked_about_too(newest_gdb):
    with Terminal("--gdb", newest_gdb, host_program("crash.cpp", "-g", "-O2")) as terminal:
        terminal.see("int main").send("r").see("Segmentation fault").send("c").see("will get its SIGSEGV")
        gone(terminal.escape(), "will get").send(CTRL_Q).see("has crashed")
        assert terminal.send(CTRL_Q).wait_for_exit() == 0


def test_an_attached_process_is_not_killed_without_asking(newest_gdb):
    with subprocess.Popen([host_program("talker.c"), "wait"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with Terminal("--gdb", newest_gdb, "attach", process.pid) as terminal:
                terminal.see("host thread").send(":kill\r").see("did not start process").escape()
                assert terminal.quit() == 0
            assert process.poll() is None
        finally:
            process.kill()


def test_every_key_of_every_empty_pane_does_no_harm():
    with Terminal("demo") as terminal:
        terminal.see("int main")
        for number in "1234666777":
            terminal.send(f"{number}\r jk\x1b[3~\x1b[C\x1b[1;2ByY")
        terminal.send("?").see("Run the program")


@pytest.mark.parametrize(("twice", "then"), [("yy", "Killed|Exited"), (CERTAIN_ESCAPE * 2, "Lane 5"), ("dd", "Lane 5")])
def test_a_question_takes_one_answer(twice, then, tmp_path):
    with Terminal("demo", cwd=tmp_path) as terminal:
        terminal.see("int main").send("r").see("Lane 5").send("c").see("Kill the program")
        gone(terminal.send(twice), "Kill the program").see(then).send("?").see("Run the program")


def test_the_palette_takes_keys_and_clicks_that_come_with_it():
    with Terminal("demo") as terminal:
        terminal.see("int main").send(CTRL_P + PAGE_DOWN).see("Search for commands")
        gone(terminal.send(click_at(0, 0) * 2), "Search for commands")
        terminal.send(f"{CTRL_P}show regis\r").see("is not running|Not started")


BROKEN = """
import sys
from cudaview.cli.main import main
from cudaview.session.state.reader import Reader
from cudaview.tui.commands.reading import ReadingSource
from cudaview.tui.commands.surveying import Surveying
from cudaview.tui.panes.stack import StackPane
from cudaview.tui.panes.warps import WarpsPane
from cudaview.tui.replay import ReplayScreen

def broken(*args):
    raise ZeroDivisionError("planted")

setattr(globals()[sys.argv[1]], sys.argv[2], broken)
main(["demo"])
"""


@pytest.mark.parametrize(
    ("where", "keys"),
    [
        (("StackPane", "build"), ""),
        (("WarpsPane", "row"), ""),
        (("ReadingSource", "toggle_names"), "x"),
        (("Surveying", "_show_verdict"), "v"),
        (("Reader", "_instructions"), "a"),
    ],
)
def test_a_bug_of_ours_is_logged_and_the_stopped_program_is_kept(where, keys, tmp_path):
    state = {"XDG_STATE_HOME": str(tmp_path / "own")}  # in the usual folder, the log would fail this test
    with Terminal(*where, command=(sys.executable, "-c", BROKEN), env=state) as terminal:
        terminal.expects_bug = True
        terminal.see("int main").send("B10\rr").see("Breakpoint 1 at", "threads").send(keys)
        terminal.see(r"A bug in cudaview \(ZeroDivisionError\)").send(":print 6 * 7 + i\r").see(r"= 42")
    (log,) = tmp_path.glob("own/cudaview/logs/*.bug")
    assert log.read_text().count("ZeroDivisionError: planted") == 1


def test_a_screen_that_a_bug_keeps_from_opening_can_be_closed(tmp_path):
    state = {"XDG_STATE_HOME": str(tmp_path / "own")}
    with Terminal("ReplayScreen", "begin", command=(sys.executable, "-c", BROKEN), env=state) as terminal:
        terminal.expects_bug = True
        terminal.see("int main").send("B10\rr").see("Breakpoint 1 at", "threads").send("H")
        terminal.see(r"A bug in cudaview \(ZeroDivisionError\)").escape().send(":print 6 * 7 + i\r").see(r"= 42")
