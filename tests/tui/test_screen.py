"""The whole program under pexpect, as a user meets it."""

import os
import re
import select
import signal
import termios

import pytest

from cudaview.tui.actions import DEBUGGER_KEYS
from tests.conftest import cuda_program, dump, host_program
from tests.terminal import CTRL_C, DELETE, DOWN, ENTER, RIGHT, TAB, UP, Terminal


def test_from_a_kernel_breakpoint_to_the_exception(gdb):
    with Terminal("--gdb", gdb, cuda_program("gather"), "2") as terminal:
        terminal.see(r"int main\(", "Not running").send("/10\rb").see(r"○ +10 +int index")
        terminal.send("r").see("Breakpoint 1 at gather.cu:10", r"● ▶10", r"0 ▾?●+·", "gather<<<2,256>>>")
        terminal.send(f"b2{RIGHT}").see("SM 1 warp 0").send(f"3{DOWN * 3}").see("warp 3 lane 0")
        terminal.send(f"4{DOWN * 5}").see(r"block \(1,0,0\) thread \(101,0,0\)", r"\bi +357")
        terminal.send("n").see("Stopped at gather.cu:11", r"index +\*536870912")
        terminal.send("c").see("Warp Illegal Address at gather.cu:3", r"✖▶ 3 .*◂ fault", "xxxxxxxx xxxxxxxx")
        assert terminal.quit() == 0


@pytest.mark.parametrize("size", [(80, 24), (120, 30), (160, 48)])
def test_the_demo_leads_to_the_guilty_lane(size):
    with Terminal("demo", size=size) as terminal:
        terminal.see("Press r to run", "int main").send("r").see("Warp Illegal Address", "WWWWWWWW", "32 threads")
        terminal.send("windex\r]]]]]").see(r"▸ 5 \(101,0,0\) .*536870912")
        terminal.send("gblock 800 thread 7\r").see(r"block \(800,0,0\) thread \(7,0,0\)", r"▶15")
        terminal.see("e goes there: lane 5 of warp 3 on SM 1").send("e").see("SM 1 warp 3 lane 5", "◂ fault")


@pytest.mark.parametrize(
    ("name", "strip"), [("divergent-barrier", "W■W■W■W■ W■W■W■W■"), ("mask-mismatch", r"WWWWWWWW(.|\n)*ballot.cu:7")]
)
def test_the_demos_that_hang(name, strip):
    with Terminal("demo", name) as terminal:
        terminal.see("int main").send("r").see("Running. Ctrl-C interrupts").send("n").see("The program is running")
        terminal.send(CTRL_C).see("Interrupted", strip)


def test_the_mouse_moves_the_focus():
    with Terminal("demo") as terminal:
        terminal.click("int index = indices", -9).see(r"○ +10").click("r run").see("Breakpoint 1")
        terminal.click(r" 48 ●", 4 + 15).see("SM 62 warp 0")
        terminal.click(r" 4 ■■■■■■■■", 3 + 9 + 2).see("SM 62 warp 4 lane 10")
        terminal.click(r" 3 \(131,0,0\)").see("warp 4 lane 3")
        terminal.click("Threads").click("main  gather.cu").see("host thread 1", "The focus is on the host")
        terminal.click("gather<<<864,256>>>  ").see(r"block \(")


def test_console_history_completion_and_panes_that_follow(newest_gdb):
    with Terminal("--gdb", newest_gdb, dump("fault")[0]) as terminal:
        terminal.see("Illegal").send(":cuda thread 40\r").see(r"thread \(40,0,0\) SM")
        terminal.send(f"info cuda dev{TAB}").see(r"\(cuda-gdb\) info cuda devices").send(ENTER).see("GA100GL-A")
        terminal.send(f"{UP}{UP}\x7f\x7f41\r").see(r"thread \(41,0,0\) SM")
        terminal.send("nonsense\r").see("Undefined command").escape().send("r").see("A dump cannot run")
        assert terminal.send(":quit\r").wait_for_exit() == 0


def test_optimised_code_marks_both_lines(newest_gdb):
    with Terminal("--gdb", newest_gdb, dump("optimised")[0]) as terminal:
        terminal.see(r"✖ +3 .*◂ fault", r"▶15 .*◂ warp halted here", "Only a build with", "-G", r"table +0x")
        terminal.send("a").see(r"✖ +\w+ +LDG.*◂ fault", r"▶ \w+ +STG.*halted")


def test_host_crash(newest_gdb):
    with Terminal("--gdb", newest_gdb, host_program("crash.cpp", "-g", "-O2")) as terminal:
        terminal.see("int main").send("r").see("Segmentation fault", "thread_safe_buffer<…>::push_back", "10 crash")
        terminal.send("x").see("thread_safe_buffer<19981223")
        terminal.click("▸this").see(r"▸counts").click("▸counts").see(r"spare +4")


def test_breakpoints_pane_and_running_again():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("B11 if index > 2000\r").click("Breakpoints").see(r"○1 gather.cu:11 if index")
        terminal.send("r").see(r"thread \(101,0,0\)", "●1 gather.cu:11").send(" ").see("◌1 gather.cu:11")
        terminal.send(DELETE).see("None. Press b").send("r").see("still alive").send("y").see("Illegal Address")


def test_program_text_stays_text_and_can_be_answered(newest_gdb):
    with Terminal("--gdb", newest_gdb, host_program("talker.c"), "forge") as terminal:
        terminal.see(r"\[b\]a\[i\]\[/x\]").send("r").see("Exited with status 9", r"\[/x\] a\[i\] \^\[\]0;title\^G")
        terminal.send(":set args echo\r").escape().send("rt").see("\n ready").send("[/y] hi\r").see(r"got \[/y\] hi")
        assert b"\x1b]0;title" not in terminal.raw


def test_a_flood_leaves_the_screen_alive(newest_gdb):
    with Terminal("--gdb", newest_gdb, host_program("talker.c"), "flood") as terminal:
        terminal.see("int main").send("r").see("earlier lines dropped").send(CTRL_C).see("Interrupted")


def test_help_and_palette_come_from_the_table():
    with Terminal("demo", size=(100, 90)) as terminal:
        terminal.see("int main").send("?").see(*(re.escape(action.title) for action in DEBUGGER_KEYS.actions))
        terminal.send("q").until(lambda: "Finish the function" not in terminal.text)
        terminal.send("\x10").see("Search for commands").send("from its start").see(r"its start +r")
        terminal.until(lambda: "Continue" not in terminal.text).send(ENTER).see("Illegal Address")


def test_ascii_and_no_colour():
    with Terminal("--ascii", "demo", env={"NO_COLOR": "1"}) as terminal:
        terminal.see("int main").send("r").see("X Warp Illegal", "xxxxxxxx").send("\x10").see("Search for commands")
        assert terminal.raw.isascii()
        assert not re.search(rb"[\[;][34]8;[25];", terminal.raw)


def test_every_size_and_theme_draws():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("r").see("Illegal").send("TTT").see("Theme: dark")
        for columns, rows in [(20, 5), (60, 16), (250, 70), (80, 24)]:
            terminal.screen.resize(rows, columns)
            terminal.screen.reset()
            terminal.child.setwinsize(rows, columns)
            terminal.see("Warp Illegal")
        terminal.send("3z").see(r"18 WWWWWWWW")


@pytest.mark.parametrize("suspended", [True, False])
def test_being_continued(suspended):
    """A hang-up comes with a SIGCONT, whether or not the process was stopped."""
    with Terminal("demo") as terminal:
        terminal.see("int main")
        if suspended:
            terminal.child.kill(signal.SIGTSTP)
            terminal.until(lambda: b"\x1b[?1049l" in terminal.raw)
            os.waitid(os.P_PID, terminal.child.pid, os.WSTOPPED)
            terminal.screen.reset()
        terminal.child.kill(signal.SIGCONT)
        terminal.see("int main").send("r").see("Warp Illegal Address")
        assert terminal.quit() == 0 and terminal.raw.count(b"\x1b[?1049h") == 1 + suspended


def test_a_closed_terminal_ends_everything(newest_gdb):
    terminal = Terminal("--gdb", newest_gdb, cuda_program("reduce"), "1")
    terminal.see("int main").send("r").see("reducing 256 values", "Running")
    started = [os.pidfd_open(pid) for pid in (terminal.child.pid, *terminal.descendants())]
    terminal.child.ptyproc.fileobj.close()
    assert all(select.select([pidfd], [], [], 60)[0] for pidfd in started)
    terminal.child.close()


@pytest.mark.parametrize("ending", ["quit", "SIGTERM", "SIGHUP", "SIGINT", "SIGKILL"])
def test_nothing_is_left_behind(newest_gdb, ending):
    with Terminal("--gdb", newest_gdb, cuda_program("reduce"), "1") as terminal:
        terminal.see("int main").send("r").see("reducing 256 values", "Running")
        started = [os.pidfd_open(pid) for pid in terminal.descendants()]
        assert len(started) == 3  # cuda-gdb, the program and the mock driver
        if ending == "quit":
            terminal.quit()
        else:
            terminal.child.kill(getattr(signal, ending))
            terminal.wait_for_exit()
        assert all(select.select([pidfd], [], [], 60)[0] for pidfd in started)
        if ending != "SIGKILL":
            assert b"\x1b[?1049l" in terminal.raw and b"Traceback" not in terminal.raw
            assert termios.tcgetattr(terminal.child.child_fd)[3] & termios.ECHO


def test_steps_that_are_typed_ahead_all_count():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("Bgather.cu:9\rr").see("Breakpoint 1 at gather.cu:9")
        terminal.send("bnn").see("Stopped at gather.cu:11").send(DOWN * 2 + "u").see("Stopped at gather.cu:13")
        terminal.send("s").see("Stopped at gather.cu:3").send("<").see(r"▸1 gather").send(">").see(r"▸0 fetch")


def test_saving_and_opening_files(tmp_path):
    with Terminal("demo", cwd=tmp_path) as terminal:
        terminal.see("int main").send("r").see("Lane 5").send("M").see("Open an array first")
        terminal.send("mtable 4\r").see("max 1.5").send("M\r").see("Saved array.npy").send("M\r").see("exists already")
        terminal.send("ogather.cu:40\r").see("40 +printf").send("/nowhere\r").see("nowhere is not in this file")
        terminal.send("c").see("Kill the program").escape().until(lambda: "Kill the" not in terminal.text)
    assert (tmp_path / "array.npy").exists()
