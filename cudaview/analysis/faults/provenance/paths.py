"""The paths from a kernel's entry to a faulting instruction, and from there to where a lane halted.

The code that follows the fault has a second copy, which never passes the faulting instruction again. So a value in the
first copy is as it was when the lane last ran that instruction, and one in the second copy was worked out since.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

from cudaview.binary.sass.blocks import Blocks, Point
from cudaview.binary.sass.cfg import Cfg
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Unknown

LONGEST_RUN_ON = 256  # instructions from a fault to the halt. The most that anybody has reported is 197.
_DEEPEST_CALLS, _MOST_CHAINS = 8, 4


class FaultPaths(Blocks):
    def __init__(self, cfg: Cfg, fault: int, calls: Sequence[int] = ()) -> None:
        """Follows the `calls` that led to the fault, which come innermost first."""
        self.fault, self._leaders = Point(fault, is_copy=True), sorted({fault, *cfg.leaders})
        routines = [cfg.routine(pc) or 0 for pc in (fault, *calls)]
        super().__init__(cfg, routines[-1], dict(zip(calls, routines, strict=False)))
        self.roots.append(self.fault)
        # Instructions from the fault round to itself, if the warp had the time.
        self.shortest_iteration: int | None = None
        waiting = [(0, self.fault)]
        while waiting:
            distance, block = heapq.heappop(waiting)
            if block not in self.outgoing:
                distance += len(self.pcs(block))
                edges = self._edges(block) if distance <= LONGEST_RUN_ON else []
                if any(edge.target == self.fault for edge in edges):
                    self.shortest_iteration = min(distance, self.shortest_iteration or distance)
                for target in self._link(block, [edge for edge in edges if edge.target not in (None, self.fault)]):
                    heapq.heappush(waiting, (distance, target))

    @property
    def leaders(self) -> Sequence[int]:
        return self._leaders

    def is_past_fault(self, pc: int) -> bool:
        """Whether every path to a PC passes the faulting instruction, or ends on it."""
        return self.dominates(Point(self.fault.pc), Point(pc))


def paths_to(state: GpuState, fault: int, stack: Sequence[int]) -> Iterator[FaultPaths]:
    """Gives the paths for each chain of calls that can have led to a fault, the likeliest first.

    `stack` is where a lane halted, and then its return addresses. It may have called or returned since the fault.
    """
    stack = stack[:_DEEPEST_CALLS]
    listings = state.listings([fault, *stack]).values()
    cfg = Cfg(*{id(listing): listing for listing in listings if not isinstance(listing, Unknown)}.values())
    for calls in islice(_chains_of_calls(cfg, [fault], stack), _MOST_CHAINS):
        yield FaultPaths(cfg, fault, calls)


def _chains_of_calls(cfg: Cfg, frames: list[int], stack: Sequence[int]) -> Iterator[list[int]]:
    """Gives each chain of calls that can lead to a fault.

    `frames` has the fault, and the calls that are known so far.
    """
    routine, routines = cfg.routine(frames[-1]), [cfg.routine(pc) for pc in stack]
    callers = cfg.calls_to(routine)
    if routine in routines[:-1]:  # the lane is still in this function, or is in it again
        callers.insert(0, stack[routines.index(routine) + 1] - SASS_BYTES)
    elif routine not in routines and not callers:  # a call to another section does not name its target
        unnamed = [call for call in cfg.calls_to(None) if cfg.routine(call) in routines]
        callers = unnamed if len(unnamed) == 1 else []
    entered = [cfg.routine(pc) for pc in frames]
    callers = [call for call in dict.fromkeys(callers) if call in cfg.callees and cfg.routine(call) not in entered]
    if not callers or len(frames) > _DEEPEST_CALLS:
        yield frames[1:]
        return
    for call in callers:
        yield from _chains_of_calls(cfg, [*frames, call], stack)
