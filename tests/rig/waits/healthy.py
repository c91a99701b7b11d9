"""Kernels that always finish, and snapshots of them at random moments."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import cache

from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.machine import Machine
from tests.rig.waits.programs import DEBUG, CutlassGemm, Program

SNAPSHOTS_PER_RUN = 25
_ANY_GPU = {  # each kernel of healthy.cu, with its count of blocks
    "tail_returns": 1,
    "half_leaves_late": 1,
    "tree_sum": 2,
    "barrier_in_callee": 1,
    "barrier_on_both_sides": 1,
    "named_handover": 1,
    "named_by_group": 1,
    "until_all_agree": 1,
    "slow_warp": 1,
    "nested_counters": 1,
    "counter_in_shared": 1,
    "uniform_break": 1,
    "masked_shuffles": 1,
    "shared_flag": 1,
    "lock_in_turn": 2,
    "grid_barrier": 3,
    "chained_scan": 3,
    "cuda_barrier_rounds": 1,
    "double_buffered": 1,
}
_HOPPER = ("bulk_pipeline", "store_pipeline", "one_bulk_copy", "ping_pong")
_PAIRED = ("cluster_exchange", "signal_from_other_block")
_ALSO_DEBUG = ("tail_returns", "tree_sum", "barrier_in_callee", "named_handover", "masked_shuffles", "shared_flag")
_NEWER = ("sm_90", "sm_100")

_PROGRAMS = [
    *(
        Program("healthy.cu", kernel, arch, grid=grid)
        for kernel, grid in _ANY_GPU.items()
        for arch in ("sm_80", *_NEWER)
    ),
    *(Program("healthy.cu", kernel, "sm_80", DEBUG) for kernel in _ALSO_DEBUG),
    *(Program("hopper_healthy.cu", kernel, arch) for kernel in _HOPPER for arch in _NEWER),
    *(Program("hopper_healthy.cu", kernel, flags=DEBUG) for kernel in ("bulk_pipeline", "ping_pong")),
    *(Program("hopper_healthy.cu", kernel, arch, grid=2, cluster=2) for kernel in _PAIRED for arch in _NEWER),
    Program("kernels.py", "triton_lock_in_turn", grid=3),
    Program("kernels.py", "triton_row_sums"),
    CutlassGemm(),
]
HEALTHY = {program.name: program for program in _PROGRAMS}


def drawn_habits(chance: random.Random) -> Habits:
    """Half of these have a waiting warp's PC on its barrier."""
    return Habits(
        past_barrier=chance.choice([0, 0, 0, 1, 2, 3]),
        lingers=chance.random() < 0.5,
        driver=chance.choice([570, 580, 590]),
        copy_time=chance.choice([0, 100, 1000]),
        stale_mbarriers=chance.random() < 0.25,
    )


def snapshots(program: Program, count: int, seed: int = 0) -> Iterator[Machine]:
    """The machine at `count` moments of several runs. Each run has its own habits, and its own order of warps."""
    chance = random.Random(f"{program.name} {seed}")
    stride = 2 * _length(program) // min(count, SNAPSHOTS_PER_RUN) + 1
    while count:
        gpu = program.launched(drawn_habits(chance), chance.getrandbits(32))
        while count and gpu.run(chance.randint(1, stride)):
            yield gpu
            count -= 1
        assert not count or not gpu.warps, f"{program.name} did not finish: {gpu.faults}"


@cache
def _length(program: Program) -> int:
    """About how many instructions a run takes."""
    gpu = program.launched(Habits(), seed=0)
    gpu.run()
    return gpu.issued
