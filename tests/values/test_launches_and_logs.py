"""A breakpoint in one launch, conditions on an optimised kernel's arguments, and a row for every thread."""

import csv

import pytest

from cudaview.model.stops import Reason
from cudaview.report.words import summary
from cudaview.session.session import Motion
from cudaview.session.state import log
from tests.values.conftest import SCORES, debug_build, line, optimised, stop_at


def launch_of(snapshot):
    return snapshot.launches.get(snapshot.focus.kernel)


def ids(session):
    return [finding.id for finding in session.snapshot.findings]


@pytest.mark.parametrize("place", ["shares", line("divides")])
async def test_a_breakpoint_waits_for_its_launch(place, gdb, open_session):
    session = await open_session(gdb, optimised())
    await session.breakpoints.add(place, launch=3)
    for _ in range(2):  # a new run counts anew
        assert (await session.move(Motion.RUN)).reason is Reason.BREAKPOINT
        assert (launch_of(session.snapshot), await session.values.evaluate("gain")) == (3, "1.5")
        assert session.snapshot.breakpoints[0].hits == 1 and "Launch of" not in "".join(session.console.lines)
        assert (await session.move(Motion.CONTINUE)).reason is Reason.EXIT


async def test_a_plain_breakpoint_knows_its_launch(gdb, open_session):
    session = await open_session(gdb, optimised())
    await session.breakpoints.add("shares")
    for number, motion in enumerate((Motion.RUN, Motion.CONTINUE), 1):
        await session.move(motion)
        assert launch_of(session.snapshot) == number


@pytest.mark.parametrize(("first_stop", "gain"), [(line("fills"), "1"), (line("has stepped"), None)])
async def test_a_count_that_starts_late_holds_only_if_it_has_missed_nothing(first_stop, gain, gdb, open_session):
    session = await open_session(gdb, optimised())
    await session.typed.execute(f"tbreak {first_stop}")
    await session.move(Motion.RUN)
    await session.breakpoints.add("shares", launch=2)
    await session.move(Motion.CONTINUE)
    if gain:
        assert (launch_of(session.snapshot), await session.values.evaluate("gain")) == (2, gain)
    else:
        assert launch_of(session.snapshot) is None and "launches-not-counted" in ids(session)


@pytest.mark.parametrize("build", [optimised, debug_build])
@pytest.mark.parametrize(
    ("condition", "block", "thread", "launch"),
    [
        ("gain > 0.7 && threadIdx.x == width - 3", 0, 61, 2),
        ("x[blockIdx.x * width + threadIdx.x] == 0", 2, 0, 3),
        ("isnan(x[blockIdx.x * width] / x[blockIdx.x * width + 1])", 2, 0, 3),
    ],
)
async def test_a_condition_has_the_arguments(condition, block, thread, launch, build, gdb, open_session):
    session = await open_session(gdb, build())
    now = await stop_at(session, line("divides"), condition)
    assert (now.focus.block.x, now.focus.thread.x, launch_of(now)) == (block, thread, launch)
    assert "breakpoint-condition" not in ids(session)


@pytest.mark.parametrize(
    ("build", "place", "condition", "why"),
    [
        (optimised, line("divides"), "sum == 0", "`sum` is not there"),
        (debug_build, "shares", "isnan(nothing)", 'No symbol "nothing"'),
        (debug_build, line("has stepped"), "stpe == 2", 'No symbol "stpe"'),
        (debug_build, line("has stepped"), "step > 1 && *(int *)0", "Cannot access memory"),
    ],
)
async def test_a_condition_that_fails_stops_and_says_why(build, place, condition, why, gdb, open_session):
    session = await open_session(gdb, build())
    (found,) = [
        each for each in (await stop_at(session, place, condition)).findings if each.id == "breakpoint-condition"
    ]
    assert why in str(found.claims), summary(found)


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("build", "value"), [(optimised, "x[blockIdx.x * width + threadIdx.x]"), (debug_build, "v")])
def test_every_thread_gives_a_row(build, value, gdb, recipe, tmp_path):
    trace = {"at": line("divides"), "print": [value, "-gain", "nothing"], "save": "v.csv"}
    status, steps = recipe(build(), {"trace": trace}, "run", gdb=gdb)
    rows = table(tmp_path / "v.csv")
    assert status == 0 and "v.csv has 1,024 rows." in steps[-1]["log"]
    got = {(int(row["launch"]), 64 * int(row["block_x"]) + int(row["thread_x"])): float(row[value]) for row in rows}
    assert got == {(n, i): 0 if (n, i // 64) == (3, 2) else n * (i + 1) / 4 for n in range(1, 5) for i in range(256)}
    assert rows[0]["'-gain"] == "-0.5" and "nothing" in rows[0]["nothing"]  # a formula, to a spreadsheet


def test_a_condition_and_a_launch_filter_the_rows_of_triton(recipe, triton, tmp_path):
    element = "scores[blockIdx.x * width + threadIdx.x]"
    trace = {"at": line("loads", "kernels.py"), "print": element, "if": f"threadIdx.x < width && {element} > 18"}
    recipe(triton, {"trace": trace | {"launch": 2, "save": "s.csv"}}, "run")
    rows = table(tmp_path / "s.csv")
    assert [(row["launch"], float(row[element])) for row in rows] == [
        ("2", each) for each in SCORES[SCORES > 18].tolist()
    ]


async def test_a_full_log_says_so(newest_gdb, open_session, monkeypatch):
    monkeypatch.setattr(log, "MOST_ROWS", 300)
    session = await open_session(newest_gdb, optimised())
    await session.breakpoints.add_log_point(line("divides"), "{gain}")
    assert (await session.move(Motion.RUN)).reason is Reason.EXIT
    assert len(session.log.rows) == 300 and session.log.is_cut and "log-full" in ids(session)


async def test_printfs_format_and_a_plain_message(gdb, open_session):
    session = await open_session(gdb, optimised())
    await session.breakpoints.add_log_point(line("doubles"), '"%d of %d\\n", threadIdx.x, width', "blockIdx.y == 5")
    await session.breakpoints.add_log_point(line("has stepped"), '100% {{of}} "{step}" \\ é')
    await session.move(Motion.RUN)
    assert [row.values.get("message") for row in session.log.rows[:16]] == [f"{n % 8} of 20" for n in range(16)]
    assert [row.values for row in session.log.rows[16:]] == [{"step": str(step)} for step in range(1, 5)]
    assert '100% {of} "4" \\ é' in session.console.lines
