"""What the user has set comes back after a restart, and on the next day."""

import itertools
import json
import os
import shutil
import time

import pytest

from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.program import BreakpointKind, BreakpointRequest, BreakpointState
from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.report.words import worded
from cudaview.session.saving.anchors import anchor_at, line_of
from cudaview.session.saving.saved_file import Content, SavedBreakpoint, SavedFile
from cudaview.session.session import Motion, Session, View
from tests.conftest import need
from tests.rig import toolchain

SOURCE = """#include <stdio.h>
#include <stdlib.h>
int total;
void add(int n) {
    int local = 0;
    local += n;
    total += local;
}
int main(int argc, char **argv) {
    for (int n = 1; n < 6; n++)
        add(n);
    printf("%s %s\\n", argv[argc - 1], getenv("COLOUR"));
}
"""


@pytest.fixture
async def day(tmp_path):
    """Ends the last session, and opens another with the kept file."""
    need("gcc")
    sessions, seconds = [], itertools.count(1)

    def build(text=SOURCE):
        (tmp_path / "main.c").write_text(text)
        toolchain.run("gcc", "-g", "-o", tmp_path / "app", tmp_path / "main.c")
        second = time.time() + next(seconds)  # cuda-gdb tells two builds apart by whole seconds
        os.utime(tmp_path / "app", (second, second))

    async def next_day(gdb):
        if sessions:
            await sessions[-1].close()
        sessions.append(session := Session(LocalMachine(), Debugger((gdb,)), Program(str(tmp_path / "app"))))
        session.saved.use(SavedFile(["app"]))
        await session.show({View.SOURCE, View.VARIABLES})
        await session.start()
        await session.loaded()
        return session

    build()
    next_day.build = build
    yield next_day
    await sessions[-1].close()


def requests(session):
    return {breakpoint.as_request for breakpoint in session.latest.breakpoints}


def told(session, id):
    return [" ".join(worded(finding).body) for finding in session.snapshot.findings if finding.id == id]


async def set_one_of_each(session):
    for command in ("break main.c:6 if n > 1", "ignore 1 2", "tbreak main", 'dprintf add,"n is %d\\n",n', "catch fork"):
        await session.typed.execute(command)
    for command in ("tcatch syscall write", "catch signal SIGUSR1", "catch load libm", "watch total", "disable 8"):
        await session.typed.execute(command)
    await session.typed.execute("commands 1", ["print n", "end"])
    await session.breakpoints.add_log_point("main.c:7", "local is {local}")
    await session.breakpoints.stop_at_launches(True)
    await session.breakpoints.stop_at_failed_calls(True)
    await session.values.watch("total")
    assert len(requests(session)) == 9


async def test_every_kind_of_breakpoint_is_there_the_next_day(gdb, day):
    session = await day(gdb)
    await set_one_of_each(session)
    session.saved.remember("console", "info frame")
    session.saved.remember("console", "set args --token=abcdef")
    session.saved.keep_layout({"tabs": ["Stack"]})
    before = requests(session)

    session = await day(gdb)
    assert requests(session) == before and not session.snapshot.findings
    assert session.latest.break_on_launch and session.latest.break_on_failed_calls
    assert (session.values.watches, session.saved.layout) == (["total"], {"tabs": ["Stack"]})
    assert session.saved.history("console") == ["info frame"]


async def test_a_restart_keeps_settings_arguments_and_breakpoints(gdb, day):
    session = await day(gdb)
    await set_one_of_each(session)
    for command in ("set args abc", "set environment COLOUR=red", "set print elements 7", "set $mine = 1"):
        await session.typed.execute(command)
    await session.typed.execute("define twice", ["print 2 * $arg0", "end"])
    before = requests(session)
    await session.restart()
    await session.loaded()
    assert requests(session) == before
    assert "7" in await session.typed.execute("show print elements") and "= 8" in await session.typed.execute("twice 4")
    await session.typed.execute("disable")
    await session.move(Motion.RUN)
    await session.catch_up_output()
    assert "abc red" in session.output.lines


async def test_a_breakpoint_follows_its_line_once_the_program_is_rebuilt(newest_gdb, day, tmp_path):
    session = await day(newest_gdb)
    await session.breakpoints.add("main.c:7")
    session = await day(newest_gdb)
    edited = f"// two\n// lines\n{SOURCE}"
    (tmp_path / "main.c").write_text(edited)
    os.utime(tmp_path / "app", (1, 1))
    assert (await session.move(Motion.RUN)).place.line == 7  # the program is still the old one

    day.build(edited)
    assert (await session.move(Motion.RUN)).place.line == 9
    assert told(session, "breakpoints-moved") == ["The one at main.c:7 is now on line 9."]

    day.build(f"// more\n{edited}")
    session = await day(newest_gdb)
    assert [breakpoint.place.line for breakpoint in session.latest.breakpoints] == [10]

    day.build(SOURCE.replace("    local += n;\n    total += local;\n", ""))
    session = await day(newest_gdb)
    assert "main.c:10 cannot be found" in told(session, "breakpoints-not-restored")[0]


async def test_a_watchpoint_on_a_local_waits_for_its_function(newest_gdb, day):
    session = await day(newest_gdb)
    await session.breakpoints.add("main.c:6")
    await session.move(Motion.RUN)
    await session.breakpoints.add_watchpoint("local")
    await session.settled()
    session = await day(newest_gdb)
    await session.move(Motion.RUN)
    await session.until(lambda now: len(now.breakpoints) == 2)
    assert (await session.move(Motion.CONTINUE)).reason is Reason.WATCHPOINT


async def test_an_address_comes_back_disabled(newest_gdb, day):
    session = await day(newest_gdb)
    await session.breakpoints.add("*0x1234")
    session = await day(newest_gdb)
    assert session.latest.breakpoints[0].state is BreakpointState.DISABLED and told(session, "breakpoints-not-restored")


@pytest.mark.parametrize("damage", [b"", b'{"version": 1, "watches": 3}', b"\xff\x00", b"[" * 100_000], ids=len)
async def test_a_damaged_file_is_set_aside_and_named(damage, newest_gdb, day):
    path = SavedFile(["app"]).path
    path.parent.mkdir(parents=True)
    path.write_bytes(damage)
    session = await day(newest_gdb)
    (aside,) = path.parent.glob("*.damaged-*")
    assert aside.read_bytes() == damage and str(aside) in worded(session.snapshot.findings[0]).summary


async def test_a_later_version_is_left_alone(newest_gdb, day):
    path = SavedFile(["app"]).path
    path.parent.mkdir(parents=True)
    path.write_text('{"version": 2}')
    session = await day(newest_gdb)
    await session.breakpoints.add("main")
    assert "later cudaview" in told(await day(newest_gdb), "session-not-kept")[0]
    assert json.loads(path.read_text()) == {"version": 2}


async def test_a_file_of_version_1(newest_gdb, day):
    path = SavedFile(["app"]).path
    path.parent.mkdir(parents=True)
    shutil.copy(toolchain.DATA / "version-1/kept-session.json", path)
    session = await day(newest_gdb)
    assert {request.kind for request in requests(session)} == set(BreakpointKind) - {
        BreakpointKind.AUTOSTEP,
        BreakpointKind.READ_WATCHPOINT,
        BreakpointKind.ACCESS_WATCHPOINT,
    }
    assert len(requests(session)) == 9 and session.values.watches == ["total"]


def test_two_sessions_keep_each_others_changes():
    def with_breakpoints(*places, **more):
        return Content(breakpoints=tuple(SavedBreakpoint(BreakpointRequest(place)) for place in places), **more)

    SavedFile(["app"]).save(with_breakpoints("a", "b"))
    first, second = SavedFile(["app"]), SavedFile(["app"])
    first.load(), second.load()
    first.save(with_breakpoints("a", "b", "c", history={"console": ("x",)}))
    second.save(with_breakpoints("b", "d", history={"console": ("y",)}, layout={"tabs": ["Stack"]}))
    first.save(with_breakpoints("a", "b", "c", "e", history={"console": ("x",)}))
    whole = SavedFile(["app"]).load()
    assert [kept.request.location for kept in whole.breakpoints] == ["b", "c", "d", "e"]
    assert (whole.history, whole.layout) == ({"console": ("x", "y")}, {"tabs": ["Stack"]})


@pytest.mark.parametrize(
    ("before", "line", "after", "expected"),
    [
        ("a b c d", 2, "x a b c d", 3),
        ("a b c d e", 3, "a b C d e", 3),  # the line itself was edited
        ("a } b } c", 4, "x y a } b } c", 6),
        ("a b c", 2, "a c", None),
        ("p q } r s", 3, "w x } y z", None),  # a brace alone says nothing
        ("a b c", 2, "x a b c a b c", None),
    ],
)
def test_finding_a_line_again(before, line, after, expected):
    assert line_of(anchor_at("f", before.split(), line), after.split(), line) == expected
