"""Looking never ends a job. This runs real cuda-gdb and py-spy, on the mock driver."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from cudaview.guard import trial
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.machine.processes import environment_of
from cudaview.model.target import Attach
from cudaview.session.job.job import Job
from cudaview.session.job.origins import Attached
from cudaview.session.session import Motion, Session
from tests.capture.test_capture import CUDAVIEW, cudaview
from tests.capture.test_snap import all_run, job, spin
from tests.conftest import cuda_program, need, release
from tests.rig import kills
from tests.rig.interpreter.habits import Habits

NO_DEVICE = 0x27  # a CUDBGResult


@pytest.fixture
def answering(tmp_path):
    need("nvcc", "g++")
    return lambda *prefix, **env: kills.answering(tmp_path, *prefix, **env)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def ids(findings):
    return [finding["id"] for finding in findings]


@pytest.mark.parametrize(("command", "victim"), kills.PAIRS)
def test_a_job_outlives_a_kill_at_a_seeded_moment(command, victim, newest_gdb, tmp_path):
    need("nvcc", "g++")
    outcomes = list(kills.kills(command, victim, range(2 if victim == "cuda-gdb" else 1), newest_gdb, tmp_path))
    assert [outcome for outcome in outcomes if not (outcome.was_killed and outcome.job_runs_on)] == []


def test_by_default_no_debugger_is_started_and_the_costs_are_told(tmp_path):
    gdb = script(tmp_path / "cuda-gdb", "touch started")
    with job([*CUDAVIEW, "catch", spin()], 1, tmp_path) as process:
        _, findings, _ = cudaview(tmp_path, "snap", "--force", "--gdb", gdb, process.pid)
        assert all_run(process) and not (tmp_path / "started").exists()
    fix = next(finding["fix"] for finding in findings if finding["id"] == "gpu-not-read")
    assert all(words in fix for words in ("snap --attach", "seconds", "snap --yes", "ends"))


def test_a_back_end_that_refuses_costs_only_the_throwaway(gdb, answering, tmp_path):
    with answering(**Habits(refuses=NO_DEVICE).as_environment()) as running:
        _, findings, _ = cudaview(tmp_path, "snap", "--for", "1s", "--attach", "--gdb", gdb, running.pid)
        assert running.runs_on()
    assert [finding["id"] for finding in findings[:2]] == ["job-stalled", "gpu-not-read"]
    assert "could kill" in findings[1]["evidence"][0]


def test_ranks_share_one_trial(newest_gdb, answering, tmp_path):
    gdb = script(tmp_path / "cuda-gdb", f'echo >>{tmp_path}/runs; exec {newest_gdb} "$@"')
    machine = LocalMachine()
    with answering(RANK="0") as first, answering(RANK="1") as second:
        for pid in (first.pid, second.pid):
            assert not list(trial.findings(machine, pid, environment_of(machine, pid), Debugger((str(gdb),))))
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_rank_that_dies_is_an_error_and_the_rest_are_left_alone(newest_gdb, answering, tmp_path):
    """This debugger passes its trial, and then kills what it has attached to in place of detaching."""
    killing = "sed -u -E 's/^([0-9]*).*(-target-detach|\"detach\").*/\\1-interpreter-exec console kill/'"
    gdb = script(
        tmp_path / "cuda-gdb", f'case "$*" in *=mi*) {killing} | {newest_gdb} "$@";; *) {newest_gdb} "$@";; esac'
    )
    with answering(RANK="0") as first, answering(RANK="1") as second:
        status, findings, _ = cudaview(tmp_path, "snap", "--attach", "--gdb", gdb, first.pid, second.pid)
        assert (first.process.wait(), second.runs_on()) == (-signal.SIGKILL, True)
    assert (status, findings[0]["id"], findings[0]["ranks"]) == (1, "attach-ended-process", [0])


async def test_on_the_screen_too_the_rest_wait_for_the_first_rank(newest_gdb, answering, tmp_path):
    with answering(**Habits(refuses=NO_DEVICE).as_environment()) as first, answering() as second:
        debugger, running = Debugger((newest_gdb,)), enumerate((first, second))
        ranks = Job(Attached({rank: Session(LocalMachine(), debugger, Attach(one.pid)) for rank, one in running}))
        await ranks.open()
        await asyncio.gather(*(session.start() for session in ranks.sessions.values()))
        failure = (await ranks.sessions[1].loaded()).failure
        await ranks.close()
        assert (first.process.wait(), failure.id, second.runs_on()) == (-signal.SIGKILL, "attach-would-kill", True)


async def test_a_debugger_that_dies_leaves_no_breakpoint_in_a_running_job(newest_gdb, answering, open_session):
    with answering() as running:
        session = await open_session(newest_gdb, Attach(running.pid))
        await session.resume(Motion.CONTINUE)
        status = Path(f"/proc/{running.pid}/status").read_text()
        os.kill(int(status.partition("TracerPid:")[2].split()[0]), signal.SIGKILL)
        await session.until(lambda snapshot: snapshot.failure)
        await session.close()
        assert running.runs_on() and not session.harm


def test_a_signal_that_comes_during_a_look_is_delivered(newest_gdb, answering, tmp_path):
    with answering() as running:
        status = Path(f"/proc/{running.pid}/status")
        with subprocess.Popen([*CUDAVIEW, "snap", "--attach", "--gdb", newest_gdb, str(running.pid)]) as snap:
            while snap.poll() is None:
                tracer = status.read_text().partition("TracerPid:")[2].split()[0]
                if "gdb" in LocalMachine().text(f"/proc/{tracer}/comm"):
                    os.kill(running.pid, signal.SIGINT)
                    break
        running.tell("go on")
        assert running.answer() == "signals 2"


def test_after_an_attach_no_dump_is_offered(newest_gdb, tmp_path):
    with job([*CUDAVIEW, "catch", spin()], 1, tmp_path) as process:
        _, findings, _ = cudaview(tmp_path, "snap", "--attach", "--gdb", newest_gdb, process.pid)
    assert {"spin", "attach-stops-dumps"} <= set(ids(findings)) and "--yes" not in json.dumps(findings)


def test_catch_says_that_an_attach_cost_the_dump(tmp_path):
    said = "CUDA coredump is not supported with late attach. Disabling coredump.\nCUDA error: misaligned address"
    _, findings, _ = cudaview(tmp_path, "catch", "sh", "-c", f"echo {shlex.quote(said)} >&2; exit 1")
    reason = next(finding["claims"][0]["text"] for finding in findings if finding["id"] == "no-dump")
    assert "switched" in reason and "pass variables" not in reason


def test_a_warp_with_no_active_lane_is_read_or_reported(gdb, tmp_path):
    with job([spin()], 1, tmp_path, **Habits(no_active_lane=True).as_environment()) as process:
        status, findings, _ = cudaview(tmp_path, "snap", "--attach", "--gdb", gdb, process.pid)
        assert all_run(process)
    assert (status, findings[0]["id"]) in [(2, "gpu-not-read"), (0, "spin"), (0, "all-waiting")]


@pytest.mark.parametrize(
    ("version", "env"),
    [
        *((version, {"MOCK_CUDA_BUSY": "2"}) for version in ("13.2", "12.9")),  # 12.4 never ends such an attach
        *((version, Habits(lists_kernels_late=True).as_environment()) for version in ("13.2", "12.9", "12.4")),
    ],
    ids=lambda value: value if isinstance(value, str) else "busy" if "MOCK_CUDA_BUSY" in value else "late",
)
def test_a_driver_that_is_not_ready_at_first_is_still_read(version, env, tmp_path):
    gdb = release(version)
    with job([spin()], 1, tmp_path, **env) as process:
        _, findings, _ = cudaview(tmp_path, "snap", "--attach", "--gdb", gdb, process.pid)
        assert all_run(process) and findings[0]["id"] == "spin"


def test_a_worker_that_sets_its_title_keeps_its_rank_its_stack_and_its_trigger(answering, tmp_path):
    with answering(*CUDAVIEW, "catch", RANK="3", TITLE="Engine::Worker_TP3") as running:
        assert b"RANK=" not in Path(f"/proc/{running.pid}/environ").read_bytes()
        _, findings, _ = cudaview(tmp_path, "snap", "--for", "1s", "--yes", running.process.pid)
        assert running.process.wait() == -signal.SIGABRT
    assert findings[1]["ranks"] == [3] and "answering.py" in json.dumps(findings)
    assert [path.suffix for path in tmp_path.glob("cudaview-dumps/*/core.*")] == [".rank3"]


def test_the_drivers_default_pipe_is_found_and_a_refusal_has_its_reason(tmp_path):
    with job([spin()], 1, tmp_path, CUDA_ENABLE_USER_TRIGGERED_COREDUMP="1") as process:
        assert list(tmp_path.glob("corepipe_*"))
        assert "no-exception" in ids(cudaview("/", "snap", "--yes", process.pid)[1])
    with job([spin()], 1, tmp_path) as process:
        status, (first, *_), _ = cudaview("/", "snap", "--yes", process.pid)
        assert (status, first["id"], all_run(process)) == (1, "no-dump", True) and "catch" in first["fix"]


async def test_a_process_that_has_faulted_under_us_gets_its_own_error(gdb, open_session, tmp_path):
    """Its kernel faults once its input is closed. Its own status for that is 75."""
    program = cuda_program("two_kernels", "-O3", "-lineinfo")
    with subprocess.Popen(
        [program], env=os.environ | {"WAITS": "1"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        session = await open_session(gdb, Attach(process.pid))
        process.stdin.close()
        assert (await session.move(Motion.CONTINUE)).fault
        await session.close()
    assert process.returncode == 75
