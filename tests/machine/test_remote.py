"""Through a real OpenSSH server, through prefixes, and attached to real processes."""

import asyncio
import contextlib
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cudaview.cli.main import main
from cudaview.guard import preflight
from cudaview.guard.targets import identify, running
from cudaview.machine import remote
from cudaview.machine.debugger import Debugger
from cudaview.machine.link import Link
from cudaview.machine.local import LocalMachine
from cudaview.machine.remote import RemoteMachine
from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import cuda_program, dump, host_program, need
from tests.rig import relay, scenarios, toolchain
from tests.terminal import CTRL_C, Terminal, descendants

AWKWARD = """it's a "folder" $HOME `id` é!"""


def pidfds(pids):
    return [os.pidfd_open(pid) for pid in pids]


def have_ended(handles):
    return all(select.select([handle], [], [], 30)[0] for handle in handles)


def named(name, pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text().strip() == name]


def is_free(process):
    """Neither traced nor stopped."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return "TracerPid:\t0" in status and "(stopped)" not in status and process.poll() is None


@contextlib.contextmanager
def started(*argv, **env):
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=os.environ | env) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture(params=["ssh", "ssh, no terminal", "via", "via, no script", "ssh and via"])
def far(request, server, tmp_path):
    """Each way in, with each way of giving the program a terminal."""
    server(more="PermitTTY no" * ("no terminal" in request.param))
    (tmp_path / "script").symlink_to("/bin/false")
    via = shlex.join(["env", "A=b c", *[f"PATH={tmp_path}:{os.environ['PATH']}"] * ("no script" in request.param)])
    machine = RemoteMachine(Link("far" * ("ssh" in request.param), via * ("via" in request.param)))
    yield machine
    machine.close()


async def test_input_output_and_interrupt(far, newest_gdb, open_session):
    session = await open_session(newest_gdb, Program(host_program("talker.c"), ["echo"]), far)
    await session.resume(Motion.RUN)
    session.send_input("hello\n")
    while "got hello" not in session.output.lines:
        await session.catch_up_output()
    assert set(session.output.lines) <= {"ready", "hello", "got hello"}
    await session.interrupt()
    assert (await session.next_stop()).reason is Reason.INTERRUPT
    assert await session.typed.execute("shell echo $0") == "sh\n"
    left = pidfds(descendants(os.getpid()))
    await session.close()
    far.close()
    assert have_ended(left) and not os.path.exists(far.scratch())


def test_files_are_the_same_as_here(server, tmp_path):
    server()
    (folder := tmp_path / AWKWARD).mkdir()
    (file := folder / "-x y").write_bytes(bytes(range(256)) * 999)
    (folder / "link").symlink_to("a -> b")
    os.utime(file, (7, 7))
    here = LocalMachine()
    with contextlib.closing(RemoteMachine(Link("far"))) as there:
        for ask in (
            lambda machine: machine.stat_all([str(file), f"{folder}/absent"]),
            lambda machine: machine.read(str(file), 200_000, 3),
            lambda machine: machine.glob(f"{folder}/-*"),
            lambda machine: machine.links(f"{folder}/*"),
            lambda machine: machine.run(["sh", "-c", 'printf "%s" "$0$V"; exit 3', f"{AWKWARD}\n"], {"V": AWKWARD}),
            lambda machine: machine.run(["sleep", "100"], timeout=0.05).status,
            lambda machine: machine.free_space(str(folder)) > 0,
        ):
            assert ask(there) == ask(here)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ssh=-oProxyCommand=touch x"], "is not a host"),
        (["--ssh", "far; touch x"], "is not a host"),
        (["--ssh", "me@-x"], "is not a host"),
        (["--ssh", "stranger"], "Host key verification failed"),
        (["--via", "'open"], "no closing quotation"),
        (["--via", "no-such-tool exec"], "not installed"),
        (["--via", "sh -c 'exec </dev/null \"$0\"'"], "must pass its input on"),
        (["--ssh", "far"], "./absent: no such file on far"),
    ],
)
def test_bad_ways_in(server, capsys, options, message):
    server()
    assert main([*options, "./absent"]) == 2
    assert message in capsys.readouterr().err


def test_doctor_looks_at_the_far_machine_and_fetches_little_of_a_dump(server, tmp_path, capsys, monkeypatch):
    server(more="")
    dump("fault")
    state, _ = scenarios.fault(1)
    state.memory[0x7000_0000_0000] = 74 << 30
    state.write(path := tmp_path / "huge.core")
    fetched, read = [], RemoteMachine.read
    monkeypatch.setattr(RemoteMachine, "read", lambda *args: fetched.append(args[2]) or read(*args))
    assert main(["doctor", "--ssh", "far", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["findings"] == []
    assert sum(fetched) < 1 << 20
    os.truncate(path, 50 << 30)
    assert main(["doctor", "--ssh", "far", str(path)]) == 1
    assert "dump-truncated" in capsys.readouterr().out


def test_the_screen_with_one_login_and_a_link_that_is_cut(server, tmp_path):
    far = server(passphrase="open sesame")
    (folder := far.home / AWKWARD).mkdir()
    shutil.copy(cuda_program("gather"), folder / "my app")
    shutil.copy(toolchain.DEMOS / "gather.cu", folder)
    mapping = f"--source-map={toolchain.DEMOS}={folder}"
    with Terminal("--ssh", "far", mapping, folder / "my app", "2") as terminal:
        terminal.see("passphrase").send("open sesame\r").see("far:my app", "int main", "é!/gather.cu")
        terminal.send("B11\rr").see("Breakpoint 1 at gather.cu:11", "gathering 512 values")
        terminal.send("gblock 1 thread 101\r").see(r"index +536870912")
        assert far.logins == 1
        everything = terminal.descendants()
        far_side = pidfds(named("cuda-gdb", everything) + named("my app", everything))
        os.kill(named("ssh", everything)[0], signal.SIGKILL)
        terminal.see("The link to the other machine is lost", "stale", r"index +536870912")
        assert len(far_side) == 2 and have_ended(far_side)
        terminal.raw = b""
        terminal.send("R").until(lambda: b"passphrase" in terminal.raw).send("open sesame\r").see("Press r to run")
        terminal.send("r").see("Breakpoint 1 at gather.cu:11", r"thread \(101,0,0\) SM")
        left = pidfds(terminal.descendants())
        assert terminal.quit() == 0
    assert have_ended(left)


async def test_a_link_that_falls_silent_lets_an_attached_program_go(newest_gdb, open_session, tmp_path, monkeypatch):
    for name, value in (("BEAT", 0.1), ("NEAR_PATIENCE", 2), ("REMOTE_PATIENCE", 3)):
        monkeypatch.setattr(remote, name, value)
    # Like a network, and unlike a pipe, it does not tell the remote side that our end has gone.
    via = shlex.join(["setsid", "-fw", sys.executable, relay.__file__, "0", str(freeze := tmp_path / "freeze")])
    with started(host_program("talker.c"), "wait") as process:
        machine = RemoteMachine(Link(via=via))
        session = await open_session(newest_gdb, running(machine, process.pid), machine)
        debugger = pidfds([int(Path(machine.scratch(), "debugger").read_text())])
        assert not is_free(process)
        freeze.touch()
        try:
            assert (await session.until(lambda now: now.failure)).failure.id == "link-lost"
            assert await asyncio.to_thread(have_ended, debugger) and is_free(process)
        finally:
            freeze.unlink()
        await asyncio.to_thread(session.reconnect)
        await session.restart()
        assert (await session.loaded()).frame.function == "main"
        await session.close()


async def test_a_dump_far_away(server, open_session):
    server()
    machine = RemoteMachine(Link("far"))
    plan = preflight.check(machine, identify(machine, dump("fault")[0]))
    snapshot = (await open_session(plan.debugger, plan.target, machine)).snapshot
    assert (str(snapshot.stop), snapshot.source.lines[2]) == (
        "Warp Illegal Address at gather.cu:3",
        "    return table[index];",
    )


async def test_attach(gdb, open_session):
    with started(host_program("talker.c"), "wait") as process:
        session = await open_session(gdb, running(LocalMachine(), process.pid))
        assert session.snapshot.frame.function == "main"
        await session.breakpoints.add("talker.c:36")
        assert (await session.move(Motion.CONTINUE)).reason is Reason.BREAKPOINT
        await session.breakpoints.delete(1)
        await session.resume(Motion.CONTINUE)
        await session.close()
        assert is_free(process)


@pytest.fixture
def spinning():
    """A CUDA program whose kernel never ends, on the mock driver."""
    need("nvcc", "g++")
    with started(toolchain.cuda_program(toolchain.ROOT / "examples/spin.cu"), RANK="731") as process:
        yield process


@pytest.mark.parametrize("ending", ["quit", "killed"])
def test_a_picked_cuda_program_survives_our_end_while_it_runs(gdb, spinning, ending):
    with Terminal("attach", "--gdb", gdb, "--force") as terminal:
        terminal.see(rf"{spinning.pid} +731 .*spin", "Attach to which").send(f"{spinning.pid}\r")
        terminal.see(rf"spin \(process {spinning.pid}\)", "■ Stopped").send("c").see("▶ Running")
        terminal.send(CTRL_C).see("Interrupted", "spin<<<1,64>>>").send("Bexit\rc").see("▶ Running")
        ours = pidfds(terminal.descendants())
        terminal.quit() if ending == "quit" else terminal.child.kill(signal.SIGKILL)
        assert have_ended(ours)
    assert is_free(spinning)


async def test_an_attach_to_a_process_without_cuda_outlives_cuda_gdbs_wait_for_it(newest_gdb, open_session):
    """13.2 waits five seconds for the driver, and then warns that it failed to attach."""
    with subprocess.Popen(["sleep", "1000"]) as process:
        session = await open_session(newest_gdb, running(LocalMachine(), process.pid))
        try:
            await session.typed.execute("shell sleep 5.5")
            await session.values.frames()  # it notices the time only after a command
            assert await session.values.frames() and not session.latest.failure
        finally:
            await session.close()
            process.kill()


async def test_an_attach_that_fails_half_way(gdb, spinning, open_session, tmp_path):
    """The driver looks for cuda-gdb in its own TMPDIR, and here cuda-gdb has another."""
    debugger = Debugger((gdb,), env={"TMPDIR": str(tmp_path)})
    session = await open_session(debugger, running(LocalMachine(), spinning.pid))
    assert session.snapshot.failure.id == "attach-failed"


def test_attach_to_nothing(capsys):
    assert main(["attach", "99999999"]) == 2
    assert "there is no process 99999999" in capsys.readouterr().err
