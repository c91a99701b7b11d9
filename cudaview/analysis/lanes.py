"""What a GPU's tables leave out about a lane."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cudaview.binary.sass.barriers import blocks
from cudaview.binary.sass.operands import parse
from cudaview.model.census import Group
from cudaview.model.gpu import Kernel, Lane, LaneState, Warp


def refined(warp: Warp, kernel: Kernel | None, opcodes: Mapping[int, str]) -> Warp:
    """Tells the lanes that stand on a barrier from the rest, and exited lanes from those that never held a thread."""
    base = warp.base(kernel)
    barriers = {pc for pc in {lane.pc for lane in warp.lanes} if pc and blocks(parse(opcodes.get(pc, "")))}

    def refine(index: int, lane: Lane) -> Lane:
        if lane.state is LaneState.EXITED and kernel and base is not None:
            if base + index >= kernel.block.volume:
                return Lane(LaneState.UNUSED)
            return Lane(LaneState.EXITED, kernel.block.coordinate(base + index))
        if lane.pc in barriers and lane.state is not LaneState.FAULTED:
            return Lane(LaneState.WAITING, lane.thread, lane.pc)
        return lane

    return warp._replace(lanes=tuple(refine(index, lane) for index, lane in enumerate(warp.lanes)))


def as_counted(warps: Sequence[Warp], groups: Sequence[Group]) -> tuple[Warp, ...]:
    """The same warps, in which each lane waits that the census has found waiting."""
    waiting = dict.fromkeys((warp.seat for warp in warps), 0)
    for group in groups:
        for cohort in group.cohorts if group.state is LaneState.WAITING and waiting else ():
            if cohort.seat in waiting:
                waiting[cohort.seat] |= cohort.mask
    return tuple(_with_waiting(warp, waiting[warp.seat]) for warp in warps)


def _with_waiting(warp: Warp, mask: int) -> Warp:
    lanes = (lane._replace(state=LaneState.WAITING) if mask >> n & 1 else lane for n, lane in enumerate(warp.lanes))
    return warp._replace(lanes=tuple(lanes)) if mask else warp
