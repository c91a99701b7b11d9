"""A dump's threads as cohorts. NumPy sorts the lanes, so Python sees only the few sets that differ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cudaview.dump.gpu import GpuDump
from cudaview.model.census import Cohort
from cudaview.model.gpu import Dim3, LaneState

_WAITS_FOR_BLOCK = 3  # CUDBGBarrierScope
_LARGEST_BLOCK = 1024


class _Alike(NamedTuple):
    """Lanes of one warp that share a PC and a stack, and are all active or all not."""

    warp: int  # a row of the warps' table
    pc: int
    active: int
    mask: int
    first: int  # a row of the lanes' table


def _sorted_lanes(dump: GpuDump) -> list[_Alike]:
    rows = np.flatnonzero(np.isin(dump.warp_of_lane, list(dump.seat_of)))
    if not len(rows):
        return []
    stacks, numbers = np.zeros(len(dump.lanes), np.int64), dict[tuple[int, ...], int]()
    stacks[list(dump.returns)] = [numbers.setdefault(stack, len(numbers) + 1) for stack in dump.returns.values()]
    warp, lane, pc = dump.warp_of_lane[rows], dump.lanes["id"][rows], dump.lanes["pc"][rows]
    active = dump.warp_table["active"][warp] >> lane & 1
    keys = np.stack([active, stacks[rows], pc, warp])
    order = np.lexsort(keys)
    keys = keys[:, order]
    starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    masks, firsts = np.bitwise_or.reduceat(1 << lane[order], starts), order[starts]
    columns = (warp[firsts], pc[firsts], active[firsts], masks, rows[firsts])
    return list(map(_Alike, *(column.tolist() for column in columns)))


def cohorts(dump: GpuDump) -> list[Cohort]:
    sets, found = _sorted_lanes(dump), []
    blocks, barriers = dump.block_of_warp.tolist(), dump.warp_table["barrier"].tolist()
    firsts = [alike.first for alike in sets]
    threads = map(Dim3, *(dump.lanes[axis][firsts].tolist() for axis in "xyz"))
    for alike, thread, lane in zip(sets, threads, dump.lanes["id"][firsts].tolist(), strict=True):
        home = dump.homes[blocks[alike.warp]]
        kernel = dump.kernels.get(home.kernel)
        base = kernel.block.position(thread) - lane if kernel else -1
        if alike.warp in dump.trap_of:
            state = LaneState.FAULTED
        elif not alike.active:
            state = LaneState.DIVERGENT
        else:
            state = LaneState.WAITING if barriers[alike.warp] == _WAITS_FOR_BLOCK else LaneState.ACTIVE
        found.append(
            Cohort(
                dump.seat_of[alike.warp],
                home.kernel,
                home.block,
                base if 0 <= base < _LARGEST_BLOCK else None,
                alike.mask,
                state,
                alike.pc,
                dump.returns.get(alike.first, ()),
            )
        )
    return found
