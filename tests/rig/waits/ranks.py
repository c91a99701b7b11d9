"""Jobs of four ranks, in which three wait in a collective and the other is somewhere else.

NCCL's kernel needs a communicator to run, so its warps are placed by reading its code. All others are run.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from cudaview.emulator.state import NEXT
from tests.rig import libraries
from tests.rig.dumpfile import Block, Dump, Lane, Warp
from tests.rig.interpreter.capture import BLOCKED_ON_B0, GPUS, SCOPES, captured
from tests.rig.interpreter.habits import Habits
from tests.rig.waits.hangs import HANGS
from tests.rig.waits.healthy import HEALTHY

RANKS = 4
CATCH = ("skip_nonrelocated_elf_images", "skip_global_memory")
NCCL_KERNEL, NCCL_ROUTINE = "Kernel_AllReduce_bf16_RING", "_Z42ncclDevFunc_AllReduce_Sum_bf16_RING_SIMPLEv"
RETURN = 0x1F50  # in the kernel, after its call of the routine. These offsets hold for NCCL 2.32.7.
POLL, AFTER_POLL = 0x3B70, 0x4130  # in the routine: `@!P1 LDG.E.64.STRONG.SYS R50, [R44.64]`, and the BSYNC after it
WORKERS_BARRIER, EVERYONES_BARRIER = 0x41A0, 0x6160  # `@P3 BAR.SYNC R2, R2` and `@P2 BAR.SYNC 0xf, R0`
WORKERS, THREADS, PEERS_FLAG = 512, 544, 0x7F39_0400_0000


def in_nccl_all_reduce(habits: Habits) -> Dump:
    """In each block, thread 0 polls a peer's flag. The other workers, and the last warp, stand at named barriers."""
    code = libraries.nccl_rings()
    routine, returns = code.entry(NCCL_ROUTINE), (code.entry(NCCL_KERNEL) + RETURN,)

    def at_barrier(offset: int, registers: dict[int, int]) -> Warp:
        lane = Lane(routine + offset + NEXT * min(habits.past_barrier, 1), registers, returns, predicates={2: 1, 3: 1})
        return Warp(dict.fromkeys(range(32), lane), barrier=SCOPES["BAR"])

    polling = Lane(routine + POLL, {44: PEERS_FLAG, 45: PEERS_FLAG >> 32}, returns)
    beside_it = Lane(routine + AFTER_POLL, {}, returns, state=BLOCKED_ON_B0 + 1)
    warps = dict.fromkeys(range(WORKERS // 32), at_barrier(WORKERS_BARRIER, {2: WORKERS << 16 | 14}))
    warps[0] = Warp(dict.fromkeys(range(32), beside_it) | {0: polling}, active=1)
    warps[WORKERS // 32] = at_barrier(EVERYONES_BARRIER, {0: THREADS})
    blocks = [Block(number, number, warps) for number in range(4)]
    dump = Dump(code, NCCL_KERNEL, 4, THREADS, blocks, bytes(4096), gpu=(*GPUS[9], 132), registers=96, flags=CATCH)
    return replace(dump, driver=habits.driver)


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
