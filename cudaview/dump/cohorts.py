"""A dump's threads as cohorts. NumPy sorts the lanes, so Python sees only the few sets that differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudaview.dump.gpu import GpuDump
from cudaview.dump.sections import Numbers, among
from cudaview.model.census import Cohort
from cudaview.model.gpu import LANES, Dim3, LaneState

BLOCK_SCOPES = (2, 3, 4, 5)  # CUDBGBarrierScope: a warpgroup, a block, a cluster or the kernel
_LARGEST_BLOCK = 1024


class _Alike(NamedTuple):
    """Lanes of one warp that share a PC and a stack, and are all active or all not."""

    warp: int  # a row of the warps' table
    pc: int
    active: int
    mask: int
    first: int  # a row of the lanes' table


def _changes(keys: Sequence[NDArray[Any]]) -> Numbers:
    """The positions at which any key differs from the position before."""
    differs = np.zeros(len(keys[0]), np.bool_)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(differs)


def _sorted_lanes(dump: GpuDump) -> list[_Alike]:
    if not dump.seats:
        return []
    stack, numbers = np.zeros(len(dump.lanes), np.int32), dict[tuple[int, ...], int]()
    stack[list(dump.returns)] = [numbers.setdefault(returns, len(numbers) + 1) for returns in dump.returns.values()]
    warp, pc, bit = dump.warp_of_lane, dump.lanes["pc"], 1 << (dump.lanes["id"] & LANES - 1)
    active = dump.warp_table["active"][warp] & bit > 0
    keys = (active, stack, pc, warp)

    # Neighbours are nearly always alike, so only the runs of them are sorted.
    runs = _changes(keys)
    masks = np.bitwise_or.reduceat(bit, runs)
    order = np.lexsort([key[runs] for key in keys])
    order = order[among(warp[runs[order]], list(dump.seat_of))]
    starts = _changes([key[runs[order]] for key in keys])
    firsts = runs[order][starts]
    columns = (warp[firsts], pc[firsts], active[firsts], np.bitwise_or.reduceat(masks[order], starts), firsts)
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
        trap = dump.trap_of.get(alike.warp)
        if trap and (not trap.lanes or trap.lanes & alike.mask):
            state = LaneState.FAULTED
        elif not alike.active:
            state = LaneState.DIVERGENT
        else:
            state = LaneState.WAITING if barriers[alike.warp] in BLOCK_SCOPES else LaneState.ACTIVE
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
