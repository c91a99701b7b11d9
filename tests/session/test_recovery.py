"""Guards at run time, and what happens after cuda-gdb has failed."""

import contextlib
import os
import random
import signal
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from cudaview import catalogue
from cudaview.errors import CommandError
from cudaview.guard import commands, preflight
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.mi.controller import SKIPPED
from cudaview.mi.transcript import MiLog
from cudaview.model.gpu import Dim3
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.model.stops import Reason
from cudaview.model.target import Dump, Program
from cudaview.report.words import worded
from cudaview.session.session import Motion, View
from tests.conftest import bare, cuda_program, dump, host_program, release, version_of
from tests.rig import toolchain
from tests.terminal import Terminal, descendants

MESSAGES = {
    "debugger-cannot-start": "cuda-gdb-python3.10-tui: error while loading shared libraries: libncursesw.so.6",
    "debugger-old": "thread.c:1345: internal-error: switch_to_thread_1: Assertion `thr != NULL' failed.",
    "driver-mismatch": "Incompatible CUDA driver version. Expected 13.2.172 or later and found 12.4.141 instead.",
    "device-locked": "An instance of cuda-gdb(pid 7) is already using device 0.",
    "server-mismatch": "cuda-gdb version (13.2.172) is not compatible with cuda-gdbserver version (12.9.156).",
    "launch-out-of-resources": "RuntimeError: CUDA error: too many resources requested for launch",
    "api-warning": "warning: Cuda API error detected: cudaDeviceEnablePeerAccess returned (0x2c0)",
    "stepping-divergent-lanes": "Current CUDA focus is no longer active. Stepping divergent CUDA threads until",
    "peers-time-out": "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)",
    "backend-missing": "Could not find CUDA Debugger back-end. Please try upgrading/re-installing the GPU driver",
    "mps": "Attaching not possible. Please verify that software preemption is disabled",
    "attach-incomplete": "Timed out waiting for the CUDA API to initialize.",
    "display-gpu": "All CUDA devices are used for display and cannot be used while debugging.",
    "platform-forbids-debugging": "[CUDA Debugging is disabled]",
    "coredump-flag-unknown": "WARNING: Ignoring unknown coredump flag 'log_only'",
    "crash-reading-variable": "regcache.c:746: internal-error: cooked_read_value: Assertion `regnum < n' failed.",
}


def ids(session):
    return [finding.id for finding in session.snapshot.findings]


async def failed(session):
    return (await session.until(lambda snapshot: snapshot.failure)).failure


@pytest.mark.parametrize("id", MESSAGES)
def test_messages_that_need_a_gpu(id):
    assert catalogue.recognise(MESSAGES[id]).id == id


def test_every_entry_has_a_test():
    tests = "".join(path.read_text() for path in (toolchain.ROOT / "tests").rglob("test_*.py"))
    assert [id for id in catalogue.entries() if f'{id}"' not in tests] == []


@pytest.mark.parametrize(
    ("version", "command", "failure", "id"),
    [
        ("13.2", "info threads", "Recursive internal problem", "crash-listing-threads"),
        ("12.9", "detach", "remove_objfile", "crash-leaving-dump"),
        ("12.4", "run", "remove_objfile|Fatal signal", "crash-leaving-dump"),
        ("13.2", "file PROGRAM", "<unavailable> in", "stack-wrecked"),
        ("13.2", "disassemble /r $pc,+32", "Cannot access memory", ""),
        ("13.2", "watch index", "atchpoint 1", ""),
    ],
)
async def test_commands_that_wreck_a_dump(open_session, version, command, failure, id):
    gdb, path, command = release(version), dump("fault")[0], command.replace("PROGRAM", cuda_program("gather"))
    said = bare(gdb, f"target cudacore {path}", command, "bt", shows=failure)
    assert not id or {id, "debugger-crashed"} & {
        getattr(catalogue.recognise(line), "id", "") for line in said.split("\n")
    }
    session = await open_session(gdb, Dump(path))
    try:
        assert "Cannot access" not in await session.typed.execute(command)
        assert command.startswith(("info", "disassemble"))
    except CommandError as error:
        assert "is refused" in str(error)
    assert "fetch" in await session.typed.execute("bt")
    assert not (await session.settled()).failure


@pytest.mark.parametrize(
    "command",
    [
        "layout src",
        "tui enable",
        "| bt | cat",
        "pi",
        "with print pretty -- edit",
        "thread apply all tu e",
        "set mi-async off",
    ],
)
def test_commands_that_wreck_the_screen(command):
    with pytest.raises(CommandError, match="is refused"):
        commands.vetted(command, Snapshot())


@pytest.mark.parametrize(
    "command", ["up", "f 1", "fin", "l", "t 1", "tb main", "p tui", "run", "set var a = 1", "watch x"]
)
def test_other_commands_pass(command):
    assert commands.vetted(command, Snapshot()) == command


async def test_an_internal_error_keeps_the_state_and_a_restart_restores_it(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("gather"), ["2"]))
    await session.breakpoints.add("gather.cu:3")
    await session.breakpoints.add("gather.cu:14", "i == 9", enabled=False)
    await session.move(Motion.RUN)
    await session.focus.to_thread(Dim3(1), Dim3(101))
    await session.focus.to_frame(1)
    await session.values.watch("i + 1")
    before = await session.settled()
    with contextlib.suppress(CommandError):
        await session.typed.execute("maint internal-error on purpose")
    assert (await failed(session)).id == "debugger-internal-error"
    assert (session.snapshot.phase, session.snapshot.watches) == (Phase.FAILED, before.watches)
    with pytest.raises(CommandError, match="cuda-gdb has failed"):
        await session.move(Motion.NEXT)

    await session.restart()
    assert [(one.request, one.condition) for one in (await session.settled()).breakpoints] == [
        (one.request, one.condition) for one in before.breakpoints
    ]
    await session.move(Motion.RUN)
    after = session.snapshot
    assert (after.focus, after.frame_index, after.watches[0].value, after.failure) == (before.focus, 1, "358", None)


@pytest.mark.parametrize(("number", "id"), [(signal.SIGKILL, "debugger-ended"), (signal.SIGSEGV, "debugger-crashed")])
async def test_a_dump_comes_back_with_its_focus(gdb, open_session, number, id):
    session = await open_session(gdb, Dump(dump("fault")[0]))
    focus = await session.focus.to_hardware(sm=2, warp=5, lane=7)
    await session.settled()
    os.kill(session._connection.mi.pid, number)
    assert (await failed(session)).id == id
    await session.restart()
    assert (await session.until(lambda now: now.complete and now.variables)).focus == focus


async def test_a_dead_back_end(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("gather"), ["2"]))
    await session.breakpoints.add("gather.cu:11")
    await session.move(Motion.RUN)
    (backend,) = descendants(session._tracker.pid)
    os.kill(backend, signal.SIGKILL)
    with contextlib.suppress(CommandError):
        await session.move(Motion.NEXT)
    assert (await failed(session)).id == "backend-died"


async def test_a_run_that_will_never_report_a_stop(open_session):
    """12.2 asks the mock driver for something that it lacks, and then believes for ever that the program runs."""
    session = await open_session(release("12.2"), Program(cuda_program("gather"), ["2"]))
    await session.resume(Motion.RUN)
    assert (await failed(session)).id == "run-never-stopped"


async def test_a_query_that_crashed_is_not_repeated(newest_gdb, open_session):
    """No variable is known to crash cuda-gdb here, so a filter makes each read of `index` an internal error."""
    reads = '-(stack-list-variables --(simple|all)-values|data-evaluate-expression "index")'
    crash = f's/{reads}/-interpreter-exec console "maint internal-error x"/'
    debugger = Debugger(("/bin/sh", "-c", 'script=$1; shift; sed -uE "$script" | "$0" "$@"', newest_gdb, crash))
    session = await open_session(debugger, Program(cuda_program("gather"), ["2"]))
    for _ in range(2):
        await session.resume(Motion.RUN)
        assert "It was carrying out" in " ".join(worded(await failed(session)).evidence)
        await session.restart()
    await session.move(Motion.RUN)
    assert {one.name: one.value for one in session.snapshot.variables} == {"table": "0x7f3900000000", "index": SKIPPED}


async def test_killing_cuda_gdb_at_random_moments(gdb, open_session):
    rng, traffic = random.Random(3), SimpleNamespace(path="", write=lambda line: None)
    session = await open_session(gdb, Program(cuda_program("gather"), ["1"]), transcript=traffic)
    await session.breakpoints.add("gather.cu:10")
    await session.values.watch("index")
    await session.show(View)
    for _ in range(8):
        lines = iter(range(rng.choice([rng.randrange(40), rng.randrange(900)]), -1, -1))
        traffic.write = lambda line, lines=lines: next(lines, 1) or session._connection.mi.kill()
        await session.restart()
        with pytest.raises(CommandError):
            while True:
                await session.move(Motion.RUN)
                await session.focus.to_hardware(warp=2)
                await session.typed.execute("bt")
                await session.move(Motion.NEXT)
        assert (await failed(session)).id == "debugger-ended"
    traffic.write = lambda line: None
    await session.restart()
    assert (await session.move(Motion.RUN)).reason is Reason.BREAKPOINT


async def test_known_messages_become_findings(newest_gdb, open_session, tmp_path):
    session = await open_session(newest_gdb, Dump(dump("fault")[0]))
    with pytest.raises(CommandError):
        await session.typed.execute("print table[100000000]")
    assert "memory-not-captured" in ids(session)

    (machine := LocalMachine({"PATH": "/no/tools"})).tool_folders = ()
    assert "disassembler-missing" in [one.id for one in preflight.check(machine, None, newest_gdb).findings]
    assert "disassembler-missing" in ids(await open_session(newest_gdb, Dump(dump("hang")[0]), machine))

    (path := tmp_path / "cut.core").write_bytes(Path(dump("fault")[0]).read_bytes()[:-100_000])
    assert {"backend-error", "target-not-loaded"} & set(ids(await open_session(newest_gdb, Dump(str(path)))))

    session = await open_session(newest_gdb, Program(host_program("talker.c"), ["quiet"]))
    await session.breakpoints.add("talker.c:15", "*(int *)0 == 1")
    await session.move(Motion.RUN)
    assert "breakpoint-condition" in ids(session)
    await session.typed.execute("set exec-wrapper false")
    with contextlib.suppress(CommandError):
        await session.move(Motion.RUN)
    assert "program-cannot-start" in ids(session)


async def test_the_program_cannot_end_the_session_with_its_output(newest_gdb, open_session):
    lines = [MESSAGES["crash-reading-variable"], MESSAGES["backend-missing"]]
    session = await open_session(newest_gdb, Program("/bin/echo", ["\n".join(lines)]))
    assert (await session.move(Motion.RUN)).reason is Reason.EXIT
    assert ids(session) == ["backend-missing"]


@pytest.mark.parametrize(
    ("case", "why"),
    [("no -G", "neither -G nor -lineinfo"), ("child", "child process"), ("no CUDA", "driver"), ("typo", "No module")],
)
async def test_why_a_breakpoint_never_resolved(newest_gdb, open_session, case, why):
    gather = cuda_program("gather")
    target = {
        "no -G": Program(cuda_program("gather", "-g"), ["0"]),
        "child": Program(sys.executable, ["-c", f"import os; os.system('{gather} 1')"]),
        "no CUDA": Program("/bin/true"),
        "typo": Program(gather, ["1"]),
    }[case]
    findings = preflight.check(LocalMachine(), target, newest_gdb).findings
    session = await open_session(newest_gdb, target, findings=findings)
    await session.breakpoints.add("gahter.cu:11" if case == "typo" else "gather.cu:11")
    assert (await session.move(Motion.RUN)).reason is Reason.EXIT
    (finding,) = [one for one in session.snapshot.findings if one.id == "breakpoint-never-resolved"]
    assert why in worded(finding).evidence[1]


async def test_saving_a_dump(gdb, open_session, tmp_path):
    session, path = await open_session(gdb, Program(cuda_program("gather"), ["2"])), str(tmp_path / "my dump")
    stop = await session.move(Motion.RUN)
    if version_of(gdb) == "12.4":
        with pytest.raises(CommandError, match=r"from 12\.7 on"):
            await session.save_dump(path)
        return
    assert str((await open_session(gdb, Dump(await session.save_dump(path)))).snapshot.stop) == str(stop)
    with pytest.raises(CommandError, match="exists already"):
        await session.save_dump(path)


def test_on_screen(newest_gdb, tmp_path):
    with Terminal(
        "--gdb", newest_gdb, cuda_program("gather"), "2", cwd=tmp_path, env={"SECRET": "hunter2"}
    ) as terminal:
        terminal.see("int main").send("r").see("Illegal Address").send("c").see("Kill the program?").send("d")
        terminal.see(r"Saved .*gpu-\d+-\d+.core", "xxxxxxxx")
        terminal.send(":set env OTHER=hunter3\rshow environment\rshow env SECRET\r").see("SECRET = hunter2").escape()
        os.kill(terminal.descendants()[0], signal.SIGKILL)
        terminal.see("cuda-gdb has ended", "stale", "xxxxxxxx", "R restart").send("R").see("Press r to run")
        terminal.send("r").see("✖ Warp Illegal Address").send("c").see("Kill the program?").send("y").see("Killed by")
    (log,) = (tmp_path / "xdg_state_home").rglob("*.mi")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    assert "CUDA_EXCEPTION_14" in log.read_text() and "hunter" not in log.read_text()


def test_the_log_is_bounded(tmp_path):
    for _ in range(25):
        MiLog().close()
    log = MiLog()
    for _ in range(5000):
        log.write("x" * 10_000)
    log.close()
    sizes = [path.stat().st_size for path in Path(log.path).parent.iterdir()]
    assert len(sizes) <= 21 and sum(sizes) < 9 << 20
