"""Holds the product's diagnoses against the truth: python -m tests.rig.waits.scoring [SNAPSHOTS]"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.hangs.spin import compared
from cudaview.model.findings import Diagnosis, Severity
from cudaview.model.waits import WaitKind
from tests.rig.waits import HANGS, HEALTHY, Habits, Hang, Program, snapshots, state_of

HABITS = {
    "on": Habits(past_barrier=0),
    "past": Habits(past_barrier=2),
    "on, driver 590": Habits(past_barrier=0, driver=590),
    "past, driver 590": Habits(past_barrier=1, driver=590),
    "past, driver 570, stale words": Habits(past_barrier=3, driver=570, stale_mbarriers=True),
}


class Looks(NamedTuple):
    one: Diagnosis
    two: Diagnosis  # a later one, with what the first adds to it


def looked_at(hang: Hang, habits: Habits) -> Looks:
    gpu = hang.stuck(habits)
    first = diagnose(state_of(gpu))
    gpu.run(50 * len(gpu.warps) + 7)
    return Looks(first, compared(first, diagnose(state_of(gpu)), seconds=1))


def alarms(diagnosis: Diagnosis) -> list[str]:
    return [finding.id for finding in diagnosis.findings if finding.severity is not Severity.NOTE]


def wrong_roles(hang: Hang, diagnosis: Diagnosis) -> list[str]:
    """The planted roles for which the Waits table has no row with the right warps, kind and line."""
    wrong = []
    for role in hang.roles:
        rows = [row for row in diagnosis.waits if row.wait and row.wait.kind is role.kind]
        rows = [row for row in rows if hang.line(role) in (None, row.place.line)]
        warps = {warp for row in rows for warp in row.warps}
        if role.kind is WaitKind.BARRIER:  # a warp's lanes first wait for each other
            beside = (row for row in diagnosis.waits if row.wait and row.wait.kind is WaitKind.RECONVERGENCE)
            warps |= {warp for row in beside for warp in row.warps if rows}
        if not rows or not (role.some_of or warps >= set(role.warps)):
            wrong.append(role.label)
    return wrong


def mark(hang: Hang, looks: Looks) -> str:
    """`one` or `two` is how many looks the right verdict takes. Where none is due, one must say that all wait."""
    first, second = alarms(looks.one), alarms(looks.two)
    # A cluster in which every block is stuck is deadlocked too.
    allowed = {hang.verdict, "spin"} if hang.verdict or hang.program.cluster == 1 else {"block-deadlock"}
    if not {*first, *second} <= allowed:
        return "wrong verdict"
    if wrong := wrong_roles(hang, looks.one):
        return f"wrong lines: {', '.join(wrong)}"
    if not hang.verdict:
        return "one" if looks.one.hangs and second else "missed"
    if hang.verdict in first:
        return "one"
    return "two" if hang.verdict in second else "missed"


def diagnosed(program: Program, count: int, seed: int = 0) -> Iterator[tuple[Habits, Diagnosis]]:
    """Every other snapshot lacks global memory, as the dumps of `catch` do."""
    for number, gpu in enumerate(snapshots(program, count, seed)):
        yield gpu.habits, diagnose(state_of(gpu, global_memory=number % 2 == 0))


def false_alarms(program: Program, count: int, seed: int = 0) -> Iterator[str]:
    for number, (habits, diagnosis) in enumerate(diagnosed(program, count, seed)):
        yield from (f"{program.name}, snapshot {number}, {habits}: {alarm}" for alarm in alarms(diagnosis))


def score_hangs() -> None:
    for title, habits in HABITS.items():
        marks = {name: mark(hang, looked_at(hang, habits)) for name, hang in HANGS.items()}
        print(f"{title}: {dict(Counter(marks.values()))}")
        print("".join(f"  {name}: {got}\n" for name, got in marks.items() if got != "one"), end="", flush=True)


def score_healthy(total: int, seed: int = 0) -> int:
    each = -(-total // len(HEALTHY))
    found = [alarm for program in HEALTHY.values() for alarm in false_alarms(program, each, seed)]
    print(*found, f"{len(found)} false alarms in {each * len(HEALTHY):,} snapshots", sep="\n")
    return len(found)


if __name__ == "__main__":
    score_hangs()
    sys.exit(bool(score_healthy(int(sys.argv[1]) if sys.argv[1:] else 10_000)))
