"""Counts the launches of each kernel. That slows every one, so it is done only where it may be wanted."""

from __future__ import annotations

from collections import Counter

from cudaview.mi import gpu
from cudaview.mi.controller import Controller
from cudaview.mi.events import KernelEvent
from cudaview.model.program import Breakpoint, BreakpointState
from cudaview.model.snapshot import Snapshot


class Launches:
    def __init__(self, mi: Controller) -> None:
        self._mi = mi
        self._is_on = False
        self.is_the_users = False  # they have switched cuda-gdb's messages on or off, and that stays
        self._start_counting(from_the_first=False)

    def _start_counting(self, from_the_first: bool) -> None:
        self._counts = Counter[str]()
        self._numbers: dict[int, int] = {}  # by cuda-gdb's id, of the kernels that have not ended
        self._among_all: dict[int, int] = {}
        self._is_whole: bool | None = from_the_first or None  # None until that is known

    def before_resume(self, state: Snapshot) -> None:
        if not (self._is_on or self.is_the_users) and (state.break_on_launch or any(map(_wants_it, state.breakpoints))):
            self._mi.send("-gdb-set cuda kernel_events application")
            self._is_on = True

    def new_process(self, is_attached: bool) -> None:
        self._start_counting(from_the_first=self._is_on and not is_attached)

    def user_has_set(self, value: str) -> None:
        self.is_the_users, was_on, self._is_on = True, self._is_on, value in ("application", "all")
        if was_on != self._is_on:
            self._start_counting(from_the_first=False)

    def hear(self, event: KernelEvent) -> None:
        if event.name:
            self._counts[event.name] += 1
            self._numbers[event.kernel], self._among_all[event.kernel] = self._counts[event.name], self._counts.total()
        else:
            self._numbers.pop(event.kernel, None)
            self._among_all.pop(event.kernel, None)

    @property
    def is_in_doubt(self) -> bool:
        return self._is_on and self._is_whole is None and bool(self._numbers)

    async def settle_doubt(self) -> None:
        """A count that began in the middle of a run holds if the driver, which numbers all grids, has had no others."""
        if self.is_in_doubt and (kernels := await gpu.kernels(self._mi)):
            self._is_whole = all(kernel.grid_id == self._among_all.get(kernel.id) for kernel in kernels)

    @property
    def numbers(self) -> dict[int, int]:
        """Which launch of its kernel each one on the GPU is, from 1, if that is known."""
        return dict(self._numbers) if self._is_whole else {}


def _wants_it(point: Breakpoint) -> bool:
    if not point.is_on or point.place.is_in_host_source:
        return False
    # Until a kernel loads, cuda-gdb keeps its breakpoint pending, or on a stub on another line.
    is_in_place = point.state is BreakpointState.SET and point.request.endswith(f":{point.locations[0].line}")
    return bool(point.launch or point.logs) or not is_in_place
