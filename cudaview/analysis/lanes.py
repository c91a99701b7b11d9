"""What cuda-gdb's tables leave out about a lane."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cudaview.model.gpu import Kernel, Lane, LaneState, Warp

# BAR.ARV and a predicated barrier need not block.
_BARRIER = re.compile(r"(BAR\.(SYNC|RED)|WARPSYNC)\b")


def refined(warp: Warp, kernel: Kernel | None, opcodes: Mapping[int, str]) -> Warp:
    """Tell the lanes that stand at a barrier from the rest, and exited lanes from those that never held a thread."""
    first = warp.lanes[warp.first_lane].thread
    base = kernel.block.position(first) - warp.first_lane if kernel and first else None
    barriers = {pc for pc in {lane.pc for lane in warp.lanes} if pc and _BARRIER.match(opcodes.get(pc, ""))}

    def refine(index: int, lane: Lane) -> Lane:
        if lane.state is LaneState.EXITED and kernel and base is not None:
            if base + index >= kernel.block.volume:
                return Lane(LaneState.UNUSED)
            return Lane(LaneState.EXITED, kernel.block.coordinate(base + index))
        if lane.pc in barriers and lane.state is not LaneState.FAULTED:
            return Lane(LaneState.WAITING, lane.thread, lane.pc)
        return lane

    return warp._replace(lanes=tuple(refine(index, lane) for index, lane in enumerate(warp.lanes)))
