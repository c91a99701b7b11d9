"""The verdicts on planted hangs, and the lack of any on healthy kernels, in real compilers' code."""

import pytest

from tests.pinned import told_of
from tests.rig.waits import HANGS, HEALTHY, scoring

# Built with -G, these get only `all-waiting`, at the line of a helper.
NOT_FOUND = {"two_barrier_cycle-sm_90-G", "named_wrong_id-sm_80-G", "wrong_phase-sm_90-G"}


@pytest.mark.parametrize("name", HANGS)
def test_a_planted_hang_gets_its_verdict_and_its_lines(name, snapshot):
    """Each hang is tried with one of the habits, in rotation. The scorer's own run tries them all."""
    habits = list(scoring.HABITS.values())[list(HANGS).index(name) % 4]
    looks = scoring.looked_at(HANGS[name], habits)
    mark = scoring.mark(HANGS[name], looks)
    assert mark != "wrong verdict" and (mark in ("one", "two")) == (name not in NOT_FOUND), mark
    assert "\nThen:\n".join(map(told_of, looks)) == snapshot


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_kernel_gets_no_alarm_at_seeded_moments(name, snapshot):
    diagnoses = [diagnosis for _, diagnosis in scoring.diagnosed(HEALTHY[name], 6)]
    assert not any(map(scoring.alarms, diagnoses))
    assert "\nThen:\n".join(map(told_of, diagnoses)) == snapshot
