"""Jobs of four ranks, in which three wait in a collective and the other is somewhere else.

NCCL's kernel needs a communicator to run, so its warps are placed by reading its code. All others are run.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.rig import libraries
from tests.rig.dumpfile import Block, Dump, Lane, Warp
from tests.rig.interpreter.capture import GPUS, captured
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.state import NEXT
from tests.rig.waits.hangs import HANGS
from tests.rig.waits.healthy import HEALTHY

RANKS = 4
CATCH = ("skip_nonrelocated_elf_images", "skip_global_memory")
NCCL_KERNEL, NCCL_ROUTINE = "Kernel_AllReduce_bf16_RING", "_Z42ncclDevFunc_AllReduce_Sum_bf16_RING_SIMPLEv"
# Offsets in NCCL 2.32.7: after the kernel's call of the routine, the routine's poll, and its @P3 BAR.SYNC R2, R2.
RETURN, POLL, BARRIER = 0x1F50, 0x2490, 0x41A0
NCCL_WARPS, PEERS_FLAG = 17, 0x7F39_0400_0000


def in_nccl_all_reduce(habits: Habits) -> Dump:
    """In each block, thread 0 polls a peer's flag and the other threads stand at a predicated named barrier."""
    code = libraries.nccl_rings()
    routine, returns = code.entry(NCCL_ROUTINE), (code.entry(NCCL_KERNEL) + RETURN,)
    pc = routine + BARRIER + NEXT * min(habits.past_barrier, 1)
    waiting = Lane(pc, {2: 32 * NCCL_WARPS << 16 | 15}, returns, predicates={3: 1})
    warps = {position: Warp(dict.fromkeys(range(32), waiting), barrier=3) for position in range(NCCL_WARPS)}
    polling = Lane(routine + POLL, {4: PEERS_FLAG, 5: PEERS_FLAG >> 32}, returns)
    warps[0] = Warp(warps[0].lanes | {0: polling}, active=1)
    blocks = [Block(number, number, warps) for number in range(4)]
    gpu = (*GPUS[9], 132)
    return Dump(code, NCCL_KERNEL, 4, 32 * NCCL_WARPS, blocks, bytes(4096), {}, gpu, 1, habits.driver, 96, flags=CATCH)


def _stuck(name: str) -> Callable[[Habits], Dump]:
    return lambda habits: captured(HANGS[name].stuck(habits), CATCH)


def _at_work(habits: Habits) -> Dump:
    gpu = HEALTHY["tree_sum-sm_90"].launched(habits, seed=0)
    gpu.run(20)
    return captured(gpu, CATCH)


def _in_inductor_look_up(habits: Habits) -> Dump:
    """Its name has all_reduce in it, and it is no collective."""
    code = libraries.sample("triton_poi_fused_add_all_reduce_embedding_0")
    warp = Warp(dict.fromkeys(range(32), Lane(code.pc("triton_poi", "LDG"))))
    return Dump(code, "triton_poi", 1, 128, [Block(0, 0, {0: warp})], bytes(40), gpu=(*GPUS[9], 132), flags=CATCH)


@dataclass(frozen=True)
class Job:
    most: Callable[[Habits], Dump]  # the dump of every rank but one
    odd: Callable[[Habits], Dump]
    odd_rank: int
    straggles: bool = True  # the odd rank holds the others up
    own_verdict: str | None = None  # of the odd rank

    def write(self, folder: Path, habits: Habits) -> list[Path]:
        """Equal ranks are hard links, since a dump of NCCL has 117 MB."""
        paths = [folder / f"cuda.rank{rank}" for rank in range(RANKS)]
        first, *others = [path for path in paths if path != paths[self.odd_rank]]
        self.most(habits).write(first)
        for path in others:
            os.link(first, path)
        self.odd(habits).write(paths[self.odd_rank])
        return paths


JOBS = {
    "nccl_rank_at_work": Job(in_nccl_all_reduce, _at_work, 3),
    "nccl_rank_deadlocked": Job(in_nccl_all_reduce, _stuck("two_barrier_cycle-sm_90"), 1, own_verdict="block-deadlock"),
    "nccl_rank_in_look_up": Job(in_nccl_all_reduce, _in_inductor_look_up, 0),
    "own_all_reduce_rank_at_work": Job(_stuck("one_shot_all_reduce-sm_90"), _at_work, 2),
    "no_collective": Job(_in_inductor_look_up, _at_work, 2, straggles=False),
}
