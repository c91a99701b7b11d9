"""A running kernel. Every warp follows one recorded path through the real SASS, so its whole state is its position."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cudaview.mock.variables import THREADS, WILD_THREAD

SMS, SLOTS, WARPS_PER_BLOCK = 108, 64, THREADS // 32
MOST_BLOCKS = SMS * SLOTS // WARPS_PER_BLOCK


class Code(NamedTuple):
    function: str
    file: str
    line: int
    text: str


class Moment(NamedTuple):
    pc: int
    active: int
    returns: list[int]


class Recording:
    """What scripts/record-demos wrote."""

    def __init__(self, source: Path) -> None:
        recorded = json.loads(source.with_suffix(".json").read_text())
        self.code = {pc: Code(*rest) for pc, *rest in recorded["code"]}
        self.path = [Moment(*moment) for moment in recorded["path"]]
        self.loop: int | None = recorded["loop"]  # where the path goes on from its end, if it never exits

    def starts_line(self, pc: int) -> bool:
        """Not true of a function's prologue, nor of the return into the middle of a line."""
        here, before = self.code[pc], self.code.get(pc - 16)
        return bool(before and here.line and before.function == here.function and before.line != here.line)

    def first(self, function: str, text: str) -> int | None:
        matches = (self.code[moment.pc] for moment in self.path)
        return next((n for n, at in enumerate(matches) if at.function == function and at.text.startswith(text)), None)


class Grid:
    """Threads and warps are numbered through the whole grid."""

    def __init__(self, recording: Recording, blocks: int) -> None:
        self.recording, self.path = recording, recording.path
        self.positions = dict.fromkeys(range(blocks * WARPS_PER_BLOCK), 0)
        self.faulted = False
        self._moments: dict[tuple[int, int], Moment] = {}
        self.wild_warp = WILD_THREAD // 32
        self.wild_load = recording.first("fetch", "LD.E") if self.wild_warp in self.positions else None
        self._barrier = recording.first("gather", "BAR")

    @staticmethod
    def seat(warp: int) -> tuple[int, int]:
        """SM and slot."""
        block, within = divmod(warp, WARPS_PER_BLOCK)
        return block % SMS, block // SMS * WARPS_PER_BLOCK + within

    def is_faulted(self, warp: int) -> bool:
        return self.faulted and warp == self.wild_warp

    def moment(self, thread: int) -> Moment:
        """Where a thread is: at its next instruction, or at the barrier that it will never leave."""
        key = position, lane = self.positions[thread // 32], thread % 32
        if key not in self._moments:
            self._moments[key] = next(
                one for one in self.path[position:] + self.path[position::-1] if one.active >> lane & 1
            )
        return self._moments[key]

    def passed(self, thread: int, line: int) -> bool:
        if thread // 32 not in self.positions:
            return True
        moment = self.moment(thread)
        return self.recording.code[(moment.returns or [moment.pc])[-1]].line > line

    def issue(self, warp: int) -> None:
        """Run one instruction of one warp. A barrier first brings the rest of the block to it."""
        position = self.positions[warp]
        block = [warp - warp % WARPS_PER_BLOCK + n for n in range(WARPS_PER_BLOCK)]
        moving = block if position == self._barrier else [warp]
        if self.wild_warp in moving and self._will_fault(by=position + 1):
            self._fault()
        elif position + 1 < len(self.path):
            self.positions.update({one: position + 1 for one in moving if self.positions.get(one, 1 << 30) <= position})
        elif self.recording.loop is None:
            del self.positions[warp]
        else:
            self.positions[warp] = self.recording.loop

    def run(self, breakpoints: set[int], wanted: Callable[[int], bool]) -> int | None:
        """Run everything. Gives the first thread to stop at a breakpoint, if one does before a fault or the end."""
        for position in self._ahead():
            if self._will_fault(by=position):
                self._fault()
                return None
            if self.path[position].pc not in breakpoints:
                continue
            self.positions = {warp: max(now, position) for warp, now in self.positions.items()}
            lanes = [lane for lane in range(32) if self.path[position].active >> lane & 1]
            there = (32 * warp + lane for warp, now in self.positions.items() if now == position for lane in lanes)
            if (hit := next(filter(wanted, there), None)) is not None:
                return hit
        loop = self.recording.loop
        self.positions = {} if loop is None else dict.fromkeys(self.positions, loop)
        return None

    def _ahead(self) -> Iterator[int]:
        yield from range(min(self.positions.values(), default=0), len(self.path))
        if (loop := self.recording.loop) is not None and loop < len(self.path) - 1:
            self.positions = dict.fromkeys(self.positions, loop)
            yield from range(loop, len(self.path))

    def _will_fault(self, by: int) -> bool:
        return self.wild_load is not None and by > self.wild_load

    def _fault(self) -> None:
        assert self.wild_load is not None and self._barrier is not None
        self.positions = {warp: max(now, self._barrier) for warp, now in self.positions.items()}
        self.positions[self.wild_warp], self.faulted = self.wild_load + 1, True
