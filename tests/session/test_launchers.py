"""A script leads to the process that uses CUDA, on real cuda-gdb with the mock driver."""

import shutil
import subprocess
import sys

import pytest

from cudaview.guard.targets import identify
from cudaview.machine.link import Link
from cudaview.machine.local import LocalMachine
from cudaview.machine.remote import RemoteMachine
from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import cuda_program, host_program
from tests.rig import toolchain


@pytest.fixture
def script(tmp_path):
    shutil.copy(cuda_program("wild"), tmp_path / "wild")

    def write(text, name="run.sh", first_line="#!/bin/bash"):
        (tmp_path / name).write_text(f"{first_line}\ncd {tmp_path}\n{text}\n")
        return identify(LocalMachine(), str(tmp_path / name))

    return write


def ids(session):
    return [finding.id for finding in session.snapshot.findings]


@pytest.mark.parametrize(
    "text",
    [
        "exec ./wild",
        "./wild; echo status $?",
        "yes | head -1; here=$(dirname $0); $here/wild | cat",
        "timeout 99 ./wild",
    ],
    ids=["exec", "fork", "pipeline", "wrapper"],
)
async def test_a_script_leads_to_the_kernel_every_time(text, gdb, script, open_session):
    session = await open_session(gdb, script(text))
    assert session.snapshot.target == "run.sh" and session.snapshot.source.lines[0] == "#!/bin/bash"
    await session.breakpoints.add("wild.cu:4")
    for _ in range(2):
        stop = await session.move(Motion.RUN)
        assert (stop.reason, stop.place.line, bool(stop.focus)) == (Reason.BREAKPOINT, 4, True)
        assert session.snapshot.warps and not session.snapshot.source.stale


async def test_a_second_program_is_reached_after_the_first(newest_gdb, script, open_session):
    first = cuda_program("failed_calls")
    session = await open_session(newest_gdb, script(f"{first}\n./wild\ntrue", first_line="#!/usr/bin/env bash"))
    assert (await session.move(Motion.RUN)).fault.name == "Warp Illegal Address"
    end = await session.move(Motion.CONTINUE)
    assert str(end) == "A child failed, and the launcher exited with status 0" and "child-failed" in ids(session)


async def test_a_child_stops_at_its_main_over_ssh(newest_gdb, server, script, open_session):
    server()
    session = await open_session(newest_gdb, script("./wild; true"), RemoteMachine(Link("far")))
    await session.breakpoints.add("wild.cu:11")
    assert (await session.move(Motion.RUN)).place.line == 11


async def test_a_script_that_hides_its_child_gets_a_warning(newest_gdb, script, open_session):
    session = await open_session(newest_gdb, script("LD_LIBRARY_PATH= ./wild; true"))
    assert (await session.move(Motion.RUN)).ended and "no-child-used-cuda" in ids(session)


@pytest.mark.parametrize("shell", ["sh", "bash"])
async def test_a_crash_on_the_host_is_not_shown_as_status_0(shell, newest_gdb, script, open_session):
    session = await open_session(newest_gdb, script(f"{host_program('crash.cpp')}\ntrue", first_line=f"#!/bin/{shell}"))
    assert (await session.move(Motion.RUN)).child_failed and "child-crashed" in ids(session)


@pytest.mark.parametrize("status", [0, 3])
async def test_a_script_keeps_its_own_status(status, newest_gdb, script, open_session):
    session = await open_session(newest_gdb, script(f"grep -q x /dev/null; ls >/dev/null; exit {status}"))
    assert (await session.move(Motion.RUN)).exit_code == status and "child-failed" not in ids(session)


async def test_a_launcher_with_more_to_start_is_let_go_with_a_warning(newest_gdb, script, open_session):
    session = await open_session(newest_gdb, script("./wild & wait"))
    assert (await session.move(Motion.RUN)).fault and "launcher-let-go" in ids(session)


async def test_a_script_can_be_interrupted(newest_gdb, script, open_session):
    session = await open_session(newest_gdb, script("while :; do /bin/true; done"))
    for motion in (Motion.RUN, Motion.CONTINUE, Motion.CONTINUE):
        await session.resume(motion)
        await session.interrupt()
        assert (await session.next_stop()).reason is Reason.INTERRUPT


async def test_a_fork_that_the_user_follows_keeps_the_panes_alive(gdb, script, open_session):
    session = await open_session(gdb, Program("/bin/bash", [script("./wild; echo $?").script]))
    await session.typed.execute("set follow-fork-mode child")
    await session.breakpoints.add("wild.cu:4")
    await session.resume(Motion.RUN)
    assert (await session.next_stop()).focus and session.snapshot.warps


def test_an_interpreter_that_is_a_script_is_run_by_its_own(tmp_path):
    (tmp_path / "python3").write_text("#!/usr/bin/env bash\n")
    (tmp_path / "python3").chmod(0o755)
    (tmp_path / "train.py").write_text("pass\n")
    found = identify(LocalMachine({"PATH": f"{tmp_path}:/bin"}), str(tmp_path / "train.py"), ["-v"])
    assert (found.path, found.args) == ("/bin/bash", (f"{tmp_path}/python3", f"{tmp_path}/train.py", "-v"))


async def test_source_is_not_stale_for_being_newer_than_an_interpreter(newest_gdb, open_session):
    session = await open_session(newest_gdb, Program("/bin/bash", ["-c", "true"]))
    assert not (await session.source(str(toolchain.KERNELS / "wild.cu"))).stale


def test_a_launcher_gets_one_sigterm_when_we_quit(newest_gdb, tmp_path):
    """Open MPI takes a second for a second Ctrl-C, and then leaves its ranks and its shared memory behind."""
    counts = (
        "import os, signal, subprocess, sys\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
        "subprocess.Popen(sys.argv[1:], env=os.environ | {'RANK': '0', 'WORLD_SIZE': '1'})\n"
        "got = [signal.sigwaitinfo([signal.SIGTERM]), signal.sigtimedwait([signal.SIGTERM], 0.5)]\n"
        "open('signals', 'w').write(str(sum(map(bool, got))))\n"
    )
    (tmp_path / "launcher.py").write_text(counts)
    recipe = f"target: {{program: /bin/true, launch: {sys.executable} launcher.py}}\nsteps: [echo: up]"
    (tmp_path / "r.yaml").write_text(recipe)
    subprocess.run([sys.executable, "-m", "cudaview", "run", "--gdb", newest_gdb, "r.yaml"], cwd=tmp_path, check=True)
    assert (tmp_path / "signals").read_text() == "1"
