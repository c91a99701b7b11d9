"""What a GPU's tables leave out about a lane."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cudaview.binary import sass
from cudaview.model.census import Cohort
from cudaview.model.gpu import Kernel, Lane, LaneState, Warp


def refined(warp: Warp, kernel: Kernel | None, opcodes: Mapping[int, str]) -> Warp:
    """Tells the lanes that stand at a barrier from the rest, and exited lanes from those that never held a thread."""
    base = warp.base(kernel)
    barriers = {pc for pc in {lane.pc for lane in warp.lanes} if pc and sass.blocks(opcodes.get(pc, ""))}

    def refine(index: int, lane: Lane) -> Lane:
        if lane.state is LaneState.EXITED and kernel and base is not None:
            if base + index >= kernel.block.volume:
                return Lane(LaneState.UNUSED)
            return Lane(LaneState.EXITED, kernel.block.coordinate(base + index))
        if lane.pc in barriers and lane.state is not LaneState.FAULTED:
            return Lane(LaneState.WAITING, lane.thread, lane.pc)
        return lane

    return warp._replace(lanes=tuple(refine(index, lane) for index, lane in enumerate(warp.lanes)))


def waiting_marked(cohorts: Iterable[Cohort], opcodes: Mapping[int, str]) -> list[Cohort]:
    """The same cohorts, with those that stand at a barrier in the waiting state."""
    barriers = {pc for pc, text in opcodes.items() if sass.blocks(text)}
    running = (LaneState.ACTIVE, LaneState.DIVERGENT)
    return [
        cohort._replace(state=LaneState.WAITING) if cohort.pc in barriers and cohort.state in running else cohort
        for cohort in cohorts
    ]
