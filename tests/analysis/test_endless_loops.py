"""A loop whose test has not changed between two looks, and loops that only seem so."""

import random
from itertools import pairwise

import pytest

from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.hangs.spin import compared
from cudaview.report.words import worded
from tests.rig.interpreter.habits import Habits
from tests.rig.waits.programs import DEBUG, OPTIMISED, Program
from tests.rig.waits.state import state_of


def looks(program, count, seed=0, gap=300):
    gpu, chance = program.launched(Habits(past_barrier=seed % 2), seed), random.Random(seed)
    gpu.run(gap * 4)
    for _ in range(count):
        gpu.run(gap + chance.randrange(gap))
        if gpu.warps:
            yield diagnose(state_of(gpu))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("arch", "flags"), [("sm_75", OPTIMISED), ("sm_90", OPTIMISED), ("sm_120", OPTIMISED), ("sm_80", DEBUG)]
)
@pytest.mark.parametrize("kernel", ["bisection_sticks", "halving_infinity"])
def test_a_loop_whose_test_stays_the_same_is_endless_at_every_later_look(kernel, arch, flags, seed):
    # With -G a division of floats is a call, which may do anything.
    kernel = "bisection_sticks" if flags == DEBUG else kernel
    program = Program("hangs.cu", kernel, arch, flags, block=64)
    first, *later = looks(program, 6, seed, gap=1500)
    line = 1 + next(n for n, text in enumerate(program.source.read_text().split("\n")) if f"{kernel}: loop" in text)
    found = []
    for now in later:
        first = compared(first, now, 5)
        found.append([(hang.id, hang.place.line) for hang in first.hangs if hang.id != "all-waiting"])
    assert found[-1] == [("endless-loop", line)] and found == sorted(found)
    assert ("(inf, as a float)" in worded(first.hangs[0]).evidence[0]) == (kernel == "halving_infinity")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("kernel", ["nested_counters", "counter_in_shared", "until_all_agree", "slow_warp"])
def test_a_loop_that_is_on_its_way_is_not(kernel, arch):
    seen = list(looks(Program("healthy.cu", kernel, arch, n=6 if "counter" in kernel else 200), 12, gap=60))
    assert len(seen) > 3
    assert not [hang for pair in pairwise(seen) for hang in compared(*pair, 5).hangs if hang.id == "endless-loop"]
