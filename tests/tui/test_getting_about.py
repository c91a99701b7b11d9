"""The picker, the keys for breakpoints and values, copying, and the editor."""

import os
import subprocess
import sys

import pytest

from cudaview.tui.picker import Item, best_first
from tests.conftest import cuda_program, host_program, need
from tests.rig import toolchain
from tests.terminal import CTRL_E, DOWN, ENTER, SHIFT_DOWN, TAB, Terminal, drag_between

NAMES = ("layout.h", "scatter_out(int)", "out.cu", "output_stage", "out(float)", "a" * 5000, "o_u_t")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("out", ["out(float)", "out.cu", "output_stage", "scatter_out(int)", "layout.h", "o_u_t"]),
        ("STAGE out", ["output_stage"]),
        ("src/lay", ["layout.h"]),
        ("a" * 40 + "b", []),
        ("(fl^]\\", []),
    ],
)
def test_the_best_match_comes_first(text, found):
    assert [name for _, name in best_first([(Item(name, "/src"), name) for name in NAMES], text)] == found


def test_the_picker_finds_files_functions_and_kernels(gdb):
    with Terminal("--gdb", gdb, cuda_program("gather"), "2") as terminal:
        terminal.see("int main").send("o").see(r"kernel +gather\(", r"file +gather\.cu", r"function +main")
        assert "tmpxft" not in terminal.text
        terminal.send(f"gthr{TAB}\x1b[Z{ENTER}").see(r" 6 __global__").send("b").see(r"gather\.cu:[67]")
        terminal.send("ono_such_thing\r").see("No file, function or kernel matches no_such_thing")
        terminal.send("r").see("Breakpoint 1").send("ofetch\r")
        terminal.see(r" 1 __device__").send("ogather.cu:40\r").see("40 +printf")


def test_a_breakpoint_for_the_thread_in_focus_and_a_log_point(newest_gdb):
    with Terminal("--gdb", newest_gdb, cuda_program("gather"), "2") as terminal:
        terminal.see("int main").send("/32\rln is {n}\r").see("◆ +32").send("B9\rr").see(
            "Breakpoint 2 at", "of 16 warps"
        )
        terminal.click("Console").see("n is 512").send("5").send("@i\r").see("The GPU has no watchpoints")
        terminal.send("bgblock 1 thread 7\r").see(r"thread \(7,0,0\) SM").send(f"{DOWN * 2}.")
        terminal.see(r"stops only thread \(7,0,0\) of block \(1,0,0\)").send("c")
        terminal.see("Breakpoint 3 at gather.cu:11", r"block \(1,0,0\) thread \(7,0,0\)")


def test_a_watchpoint_and_the_format_and_value_of_a_variable(gdb):
    with Terminal("--gdb", gdb, host_program("talker.c"), "wait") as terminal:
        terminal.see("int main").send("B16\rr").see("Breakpoint 1", "argc +2").send("6%").see("argc +0x2")
        terminal.send("p40 + 2\r").see("argc is now 42", r"argc *\*?0x2a")
        assert terminal.copied("y") == "0x2a"
        terminal.send("6").see("rax").send("p0x1f\r").see(r"rax +\*?0x1f").send("%").see(r"rax +\*?31")
        terminal.send("5@shape.corner.x\rc").see("Watchpoint at talker.c")


def test_what_is_copied():
    with Terminal("demo") as terminal:
        terminal.see("int main").send("r").see("Lane 5", "32 threads")
        assert terminal.copied("y") == "return table[index];"
        assert terminal.copied(f"{SHIFT_DOWN}y") == "    return table[index];\n}"
        x, y = terminal.where(r"table\[index")
        assert terminal.copied(drag_between(x, y, x + 4, y)) == "table"
        assert terminal.copied("6y") == "0x7f3900000000"
        assert terminal.copied("7y").splitlines()[1] == f"#1 gather at {toolchain.DEMOS / 'gather.cu'}:13"
        headline, sentence, *_ = terminal.copied("8y").splitlines()
        assert headline == "error: Warp Illegal Address at gather.cu:3 [warp-illegal-address]" and "Lane 5" in sentence


def test_a_copy_passes_through_tmux(tmp_path):
    """With tmux as it comes, which ignores a program's own OSC 52."""
    need("tmux")
    tmux = ("tmux", "-S", str(tmp_path / "tmux"), "-f", os.devnull)
    try:
        with Terminal("new-session", f"{sys.executable} -m cudaview demo", command=tmux) as terminal:
            terminal.see("int main").send("/3\r").see("return table")
            assert terminal.copied("y") == "return table[index];"
    finally:
        subprocess.run([*tmux, "kill-server"], capture_output=True)


@pytest.mark.parametrize("far", [False, True])
def test_edit_rebuild_and_run(newest_gdb, tmp_path, server, far):
    need("g++")
    source, editor = tmp_path / "main file.c", tmp_path / "editor"
    source.write_text("int main()\n{\n    return 3;\n}\n")
    editor.write_text('#!/bin/sh\ntest -t 0 && sed -i "${1#+}s/3/4/" "$2"\n')
    editor.chmod(0o755)
    build = f"g++ -g '{source}' -o {tmp_path}/main"
    subprocess.run(build, shell=True, check=True)
    where = ("--gdb", newest_gdb)
    if far:
        (server().home / ".bashrc").write_text(f"export EDITOR={editor}\n")
        where = ("--ssh", "far")
    with Terminal(*where, tmp_path / "main", env={"EDITOR": str(editor)}) as terminal:
        terminal.see("int main").send("r").see("Exited with status 3").send(f"/3\r{CTRL_E}")
        terminal.see("return 4", "changed since the build", "Rebuild")
        terminal.send(f":!{build} && echo built$((1 + 1))\r").see("built2").escape().send("r").see("status 4")
        terminal.until(lambda: "changed since" not in terminal.text)


def test_a_missing_editor_is_named():
    with Terminal("demo", env={"EDITOR": "no-such-editor -w"}) as terminal:
        terminal.see("int main").send(CTRL_E).see("`no-such-editor` is not installed")
