"""One stop holds many warps, whichever way a driver lets them come and go."""

import re
import subprocess
import sys

import pytest

from cudaview.model.stops import Reason
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import cuda_program, need
from tests.rig.interpreter.habits import Habits

HABITS = {"in lockstep": Habits(), "in waves": Habits(waves=3), "reported again": Habits(reports_again=True)}
EVERY_THREAD_TWICE = sorted([*range(256)] * 2)


@pytest.fixture(params=HABITS)
def habits(request, monkeypatch):
    for name, value in HABITS[request.param].as_environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def run(play, newest_gdb):
    def run_steps(steps, top="", gdb=newest_gdb):
        return play(f"target: {{program: {cuda_program('many_warps')}}}\n{top}\nsteps: [{steps}]", "--gdb", gdb)

    return run_steps


def checks(report):
    return [check["passed"] for step in report["steps"] for check in step.get("checks", ())]


def for_each_hit(condition, step):
    return f'{{break: {{at: "many_warps.cu:8", if: "{condition}"}}}}, {{for_each: {{of: hit, steps: [{step}]}}}}'


@pytest.mark.parametrize(("condition", "turns"), [("1", 16), ("threadIdx.x == 0", 8), ("i / 32 == 6", 2)])
def test_a_loop_takes_each_warp_that_hits_once(condition, turns, habits, run):
    status, report = run(for_each_hit(condition, "{expect: {all_lanes: square >= 0}}"))
    assert (status, len(checks(report)), checks(report).count(False)) == (1, turns, 1)


def test_on_each_release(gdb, run):
    _, report = run(for_each_hit("1", "{expect: {all_lanes: square >= 0}}"), gdb=gdb)
    assert sorted(checks(report)) == [False] + [True] * 15


def test_a_tracepoint_logs_every_thread_once(habits, run):
    _, report = run('{trace: {at: "many_warps.cu:8", lanes: [i]}}, run')
    log = report["steps"][-1]["log"]
    assert sum(line.startswith("trace ") for line in log) == 16
    assert all(sum(bool(re.search(rf"\b{i}\b", line)) for line in log if "trace" not in line) == 2 for i in (32, 255))


def test_a_plain_stop_says_how_many_more_warps_there_are(run):
    _, report = run('{break: "many_warps.cu:8"}, run')
    assert "7 more warps at a breakpoint" in " ".join(report["steps"][-1]["log"])


def test_warps_that_a_step_lets_go_are_counted(run):
    status, report = run(for_each_hit("1", "continue"), top="strict: true")
    assert status == 1 and "warps-left-out" in [finding["id"] for finding in report["findings"]]


async def test_a_log_point_has_a_row_for_every_thread(habits, newest_gdb, open_session):
    session = await open_session(newest_gdb, Program(cuda_program("many_warps")))
    await session.breakpoints.add_log_point("many_warps.cu:8", "i is {i}")
    assert (await session.move(Motion.RUN)).reason is Reason.EXIT
    assert sorted(int(row.values["i"]) for row in session.log.rows) == EVERY_THREAD_TWICE


@pytest.mark.parametrize("condition", ["i == 70", "i % 32 == 6"])
async def test_a_condition_that_names_a_variable_hides_no_breakpoint(condition, habits, newest_gdb, open_session):
    session = await open_session(newest_gdb, Program(cuda_program("many_warps")))
    await session.breakpoints.add_log_point("many_warps.cu:8", "{i}")
    await session.breakpoints.add("many_warps.cu:9", condition)
    stop = await session.move(Motion.RUN)
    while stop.reason is Reason.BREAKPOINT:
        assert await session.values.evaluate(condition) == "true"
        stop = await session.move(Motion.CONTINUE)
    assert sorted(int(row.values["i"]) for row in session.log.rows) == EVERY_THREAD_TWICE


async def test_a_condition_beside_another_breakpoint_gets_a_note(newest_gdb, open_session):
    session = await open_session(newest_gdb, Program(cuda_program("many_warps")))
    await session.breakpoints.add("many_warps.cu:8")
    await session.breakpoints.add("many_warps.cu:9", "threadIdx.x == 6")
    await session.move(Motion.RUN)
    assert "condition-hides-breakpoint" in [finding.id for finding in session.snapshot.findings]


async def test_after_a_restart_a_stop_shows_the_thread_that_hit(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("many_warps")))
    await session.breakpoints.add("many_warps.cu:8", "i == 70")
    await session.move(Motion.RUN)
    await session.focus.to_seat((await session.breakpoints.hits(bool, tested=False))[-1].focus().seat)
    await session.restart()
    await session.loaded()
    await session.move(Motion.RUN)
    assert {variable.name: variable.value for variable in (await session.settled()).variables}["i"] == "70"


def test_a_dump_that_is_saved_is_whole_and_private(run, tmp_path):
    steps = '{break: "many_warps.cu:8"}, run, {dump: gpu.core}'
    assert run(steps)[0] == 0 and (tmp_path / "gpu.core").stat().st_mode & 0o077 == 0


def test_a_dump_on_a_full_disk_is_not_called_saved(newest_gdb, tmp_path):
    need("unshare")
    (tmp_path / "small").mkdir()
    steps = '[{break: "many_warps.cu:8"}, run, {dump: small/gpu.core}]'
    (tmp_path / "r.yaml").write_text(f"target: {{program: {cuda_program('many_warps')}}}\nsteps: {steps}")
    on_full_disk = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=16k none small && exec "$@"', "sh"]
    argv = [*on_full_disk, sys.executable, "-m", "cudaview", "run", "--gdb", newest_gdb, "r.yaml"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Breakpoint 1" in done.stdout and "Saved" not in done.stdout


def test_values_that_are_read_ahead_are_each_warps_own(run):
    _, report = run('{break: "many_warps.cu:8"}, run, {for_each: {of: warp, steps: [print: i, print: blockIdx]}}')
    values = [step["value"] for step in report["steps"] if step["verb"] == "print"]
    assert sorted(int(each["i"]) for each in values[::2]) == list(range(0, 256, 32))
    assert all(
        f"x = {int(one['i']) // 64}," in other["blockIdx"] for one, other in zip(values[::2], values[1::2], strict=True)
    )
