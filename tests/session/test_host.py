"""Host programs under real cuda-gdb."""

import asyncio
import os
import shutil

import pytest

from cudaview.errors import CommandError
from cudaview.machine.local import LocalMachine
from cudaview.model.program import BreakpointState
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import cuda_program, host_program, need
from tests.rig import toolchain


def talker(*args, **options):
    return Program(host_program("talker.c"), args, **options)


async def printed(session, text):
    while text not in session.output.lines:
        await asyncio.sleep(0.005)


def named(variables, name):
    return next(variable for variable in variables if variable.name == name)


async def test_awkward_paths_and_arguments(gdb, open_session, tmp_path):
    folder = tmp_path / """it's a "folder" $HOME é"""
    folder.mkdir()
    source = shutil.copy(toolchain.KERNELS / "talker.c", folder / "my talker.c")
    toolchain.run("gcc", "-g", "-o", folder / "a b", source)
    words = ["a b", "it's", '"q"', "$HOME", "*", "", "new\nline", "> out", "back\\slash", "-x"]
    session = await open_session(gdb, Program(str(folder / "a b"), ["arguments", *words]))
    await session.breakpoints.add(f"{source}:15")
    assert (await session.move(Motion.RUN)).place.file == str(source)
    assert session.snapshot.breakpoints[0].place.is_in(str(source))
    assert (await session.move(Motion.UNTIL, f"{source}:17")).place.line == 17
    assert (await session.move(Motion.CONTINUE)).exit_code == 9
    assert "\n".join(session.output.lines) == "\n".join(f"<{word}>" for word in words)


@pytest.mark.parametrize("name", ["SHELL", "PATH", "ADDED"])
async def test_the_program_gets_the_users_environment(gdb, open_session, name):
    theirs = {**os.environ, "SHELL": "/usr/sbin/nologin"}
    program = talker("environment", name, env={"ADDED": "a b=c"}, cwd="/usr")
    session = await open_session(gdb, program, LocalMachine(theirs))
    await session.move(Motion.RUN)
    assert session.output.lines == [f"{theirs.get(name, 'a b=c')} /usr"]


async def test_the_program_cannot_forge_mi(gdb, open_session):
    session = await open_session(gdb, talker("forge"))
    assert (await session.move(Motion.RUN)).exit_code == 9
    assert session.output.lines[1::2] == ["9^done", "no newline"]


async def test_the_program_reads_what_is_typed_and_nothing_else(gdb, open_session):
    session = await open_session(gdb, talker("echo"))
    await session.resume(Motion.RUN)
    await printed(session, "ready")
    await session.breakpoints.add("exit")
    session.send_input("hello\n\x04")
    assert (await session.next_stop()).reason is Reason.BREAKPOINT
    assert session.output.lines == ["ready", "hello", "got hello"]


async def test_a_second_interrupt_stops_a_program_that_blocks_signals(gdb, open_session):
    session = await open_session(gdb, talker("deaf"))
    await session.resume(Motion.RUN)
    await printed(session, "ready")
    await session.interrupt()
    await session.interrupt()
    assert (await session.next_stop()).reason is Reason.INTERRUPT
    assert session.snapshot.frame.function == "main"
    await session.resume(Motion.CONTINUE)
    await session.interrupt()
    await session.interrupt()
    assert (await session.next_stop()).reason is Reason.INTERRUPT


async def test_structs_expand_and_changes_are_marked(gdb, open_session):
    session = await open_session(gdb, talker("quiet"))
    await session.breakpoints.add("talker.c:15")
    await session.move(Motion.RUN)
    await session.values.expand(named(session.snapshot.variables, "shape"))
    for part in named((await session.settled()).variables, "shape").children[:2]:
        await session.values.expand(part)
    await session.settled()
    await session.move(Motion.NEXT)
    corner, sides, _ = named(session.snapshot.variables, "shape").children
    assert [(part.name, part.value, part.changed) for part in corner.children] == [("x", "1", False), ("y", "3", True)]
    assert (sides.children[0].name, len(sides.children), sides.omitted) == ("[0]", 256, 44)
    assert named(session.snapshot.registers, "rip").changed


async def test_a_crash_among_many_threads(gdb, open_session):
    session = await open_session(gdb, Program(host_program("crash.cpp", "-g", "-O2")))
    assert str(await session.move(Motion.RUN)) == "Segmentation fault (SIGSEGV) at crash.cpp:16"
    assert len(session.snapshot.threads) == 13
    assert named(session.snapshot.variables, "unused").value == "<optimized out>"
    await session.values.expand(named(session.snapshot.variables, "this"))
    assert [part.name for part in named((await session.settled()).variables, "this").children] == ["counts", "slots"]
    await session.focus.to_host(5)
    snapshot = await session.settled()
    assert (snapshot.thread, snapshot.frame.file_line) == (5, "crash.cpp:25")
    assert await session.values.evaluate("$_thread") == "5"


async def test_console_blocks_and_shell_leave_mi_alone(gdb, open_session):
    session = await open_session(gdb, talker("quiet"))
    await session.typed.execute("break main")
    await session.typed.execute("commands 1", ["print 6 * 7", "end"])
    assert await session.typed.execute("shell cat; echo '99^done'") == "99^done\n"
    with pytest.raises(CommandError, match="end"):
        await session.typed.execute("define unfinished")
    await session.move(Motion.RUN)
    assert await session.values.evaluate("$") == "42"
    await session.typed.execute("kill")
    assert (await session.settled()).phase is Phase.IDLE


async def test_stale_missing_and_moved_source(newest_gdb, open_session, tmp_path):
    need("gcc")
    (tmp_path / "old").mkdir()
    source = shutil.copy(toolchain.KERNELS / "talker.c", tmp_path / "old")
    toolchain.run("gcc", "-g", "-o", tmp_path / "app", source)
    program = Program(str(tmp_path / "app"), ["quiet"])
    os.utime(source, (0, os.stat(program.path).st_mtime + 5))
    assert (await open_session(newest_gdb, program)).snapshot.source.stale

    (tmp_path / "old").rename(tmp_path / "new place")
    session = await open_session(newest_gdb, program)
    await session.breakpoints.add("main")
    await session.move(Motion.RUN)
    assert "--source-map" in session.snapshot.source.problem
    assert session.snapshot.instructions

    moved = await open_session(newest_gdb, program, source_map=[(f"{tmp_path}/old", f"{tmp_path}/new place")])
    assert moved.snapshot.source.lines[7] == "struct point { int x, y; };"


async def test_breakpoint_in_a_file_that_the_host_program_does_not_know(gdb, open_session):
    need("nvcc", "gcc")
    loader = toolchain.driver_program(toolchain.KERNELS / "loader.c")
    session = await open_session(
        gdb, Program(str(loader), [str(toolchain.compile_cubin(toolchain.DEMOS / "gather.cu"))])
    )
    assert (await session.breakpoints.add("gather.cu:11", "threadIdx.x == 70")).state is BreakpointState.PENDING
    for _ in range(2):
        assert (await session.move(Motion.RUN)).focus.thread.x == 70


async def test_a_condition_that_is_not_valid_on_the_device_is_reported(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("gather"), ["1"]))
    await session.breakpoints.add("gather.cu:11", "no_such_name == 1")
    await session.breakpoints.add("gather.cu:12")
    assert (await session.move(Motion.RUN)).breakpoint == 1
    (finding,) = (each for each in session.snapshot.findings if each.id == "breakpoint-condition")
    assert "no_such_name" in repr(finding.claims)
