"""A running kernel. Each warp follows a recorded path through the real SASS, so its whole state is its position."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cudaview.mock.variables import THREADS, WILD_THREAD

SMS, SLOTS, WARPS_PER_BLOCK = 108, 64, THREADS // 32
MOST_BLOCKS = SMS * SLOTS // WARPS_PER_BLOCK
INSTRUCTION_SIZE = 16
ALL_LANES = 0xFFFFFFFF


class Code(NamedTuple):
    """One instruction, and the line that it comes from."""

    function: str
    file: str
    line: int
    text: str


class Moment(NamedTuple):
    """One step of the recorded path."""

    pc: int
    active: int  # a mask of lanes
    returns: list[int]  # where each call goes back to, from the innermost outwards

    def runs(self, lane: int) -> bool:
        return bool(self.active >> lane & 1)

    @property
    def lanes(self) -> list[int]:
        return [lane for lane in range(32) if self.runs(lane)]


class Seat(NamedTuple):
    """Where a warp is on the GPU."""

    sm: int
    slot: int


def seat_of(warp: int) -> Seat:
    """Deals the blocks out to the SMs in wave."""
    block, warp_in_block = divmod(warp, WARPS_PER_BLOCK)
    wave, sm = divmod(block, SMS)
    return Seat(sm, wave * WARPS_PER_BLOCK + warp_in_block)


class Recording:
    """A kernel's SASS and the paths through it, as scripts/record-demos wrote them.

    Warp 0 of each block has the first path, and the others have the last. Most kernels have only one.
    """

    def __init__(self, source: Path) -> None:
        recorded = json.loads(source.with_suffix(".json").read_text())
        self.code = {pc: Code(*rest) for pc, *rest in recorded["code"]}
        self.architecture: str = recorded["architecture"]
        self.paths = [[Moment(*moment) for moment in path] for path in recorded["paths"]]  # of one length
        self.loop: int | None = recorded["loop"]  # where the path goes on from its end, if it never exits
        # These two hold once the warps are in that loop. The registers are by path.
        self.registers: list[dict[str, int]] = recorded["registers"]
        self.mbarriers = {int(offset): bytes.fromhex(word) for offset, word in recorded["mbarriers"].items()}
        self.at_fault: dict[str, list[int]] = recorded["at_fault"]  # the registers of the warp that faults, by lane

    def role_of(self, warp: int) -> int:
        """The number of a warp's path."""
        return min(warp % WARPS_PER_BLOCK, len(self.paths) - 1)

    def starts_line(self, pc: int) -> bool:
        """Tells where a step ends: not in a function's prologue, nor on a return into the middle of a line."""
        here, before = self.code[pc], self.code.get(pc - INSTRUCTION_SIZE)
        return bool(before and here.line and before.function == here.function and before.line != here.line)

    def position_of(self, function: str, opcode: str) -> int | None:
        """Finds how far along the path a function first runs an opcode."""
        for position, moment in enumerate(self.paths[0]):
            code = self.code[moment.pc]
            if code.function == function and code.text.startswith(opcode):
                return position
        return None


class Grid:
    """A kernel's warps, each at a position on the path. Threads and warps are numbered through the whole grid."""

    def __init__(self, recording: Recording, blocks: int) -> None:
        self.recording, self.length = recording, len(recording.paths[0])
        self.positions = dict.fromkeys(range(blocks * WARPS_PER_BLOCK), 0)  # by warp, until it exits
        self.faulted = False
        self.wild_warp = WILD_THREAD // 32
        self._wild_load = recording.position_of("fetch", "LD.E") if self.wild_warp in self.positions else None
        self._barrier = recording.position_of("gather", "BAR")
        self._moments: dict[tuple[int, int, int], Moment] = {}  # a cache, by role, position and lane

    def is_faulted(self, warp: int) -> bool:
        return self.faulted and warp == self.wild_warp

    def warp_moment(self, warp: int) -> Moment:
        return self.recording.paths[self.recording.role_of(warp)][self.positions[warp]]

    def is_in_loop(self, warp: int) -> bool:
        return self.recording.loop is not None and self.positions[warp] >= self.recording.loop

    def is_active(self, thread: int) -> bool:
        warp, lane = divmod(thread, 32)
        return self.warp_moment(warp).runs(lane)

    def moment(self, thread: int) -> Moment:
        """Finds where a thread is: at its next instruction, or at the barrier that it will never leave."""
        warp, lane = divmod(thread, 32)
        role, position = self.recording.role_of(warp), self.positions[warp]
        if (role, position, lane) not in self._moments:
            path = self.recording.paths[role]
            ahead, behind = path[position:], reversed(path[:position])
            self._moments[role, position, lane] = next(moment for moment in (*ahead, *behind) if moment.runs(lane))
        return self._moments[role, position, lane]

    def passed(self, thread: int, line: int) -> bool:
        """Tells whether a thread is beyond a line of the kernel itself."""
        if thread // 32 not in self.positions:
            return True
        moment = self.moment(thread)
        pc_in_kernel = moment.returns[-1] if moment.returns else moment.pc
        return self.recording.code[pc_in_kernel].line > line

    def issue(self, warp: int) -> None:
        """Runs one instruction of one warp. A barrier first brings the rest of the block to it."""
        self._pass_barrier(warp)
        position = self.positions[warp]
        first_of_block = warp - warp % WARPS_PER_BLOCK
        moving = range(first_of_block, first_of_block + WARPS_PER_BLOCK) if position == self._barrier else [warp]
        if self.wild_warp in moving and self._will_fault(by=position + 1):
            self._fault()
        elif position + 1 < self.length:
            for mover in moving:
                if mover in self.positions:
                    self.positions[mover] = max(self.positions[mover], position + 1)
        elif self.recording.loop is None:
            del self.positions[warp]
        else:
            self.positions[warp] = self.recording.loop

    def _pass_barrier(self, warp: int) -> None:
        """A path repeats a moment for as long as its warp waits for the other role, which comes along meanwhile."""
        path, position = self.recording.paths[self.recording.role_of(warp)], self.positions[warp]
        while position + 1 < self.length and path[position + 1] == path[position]:
            position += 1
        if position > self.positions[warp]:
            first_of_block = warp - warp % WARPS_PER_BLOCK
            for mover in range(first_of_block, first_of_block + WARPS_PER_BLOCK):
                self.positions[mover] = max(self.positions[mover], position)

    def run(self, breakpoints: set[int], stops: Callable[[int], bool]) -> int | None:
        """Runs every warp. Gives the first thread to stop at a breakpoint, if one does before a fault or the end."""
        for position in self._ahead():
            if self._will_fault(by=position):
                self._fault()
                return None
            if any(path[position].pc in breakpoints for path in self.recording.paths):
                self._bring_all_to(position)
                for thread in self._threads_at(position):
                    if stops(thread):
                        return thread
        loop = self.recording.loop
        self.positions = {} if loop is None else dict.fromkeys(self.positions, loop)
        return None

    def _threads_at(self, position: int) -> Iterator[int]:
        for warp, warps_position in self.positions.items():
            if warps_position == position:
                yield from (32 * warp + lane for lane in self.warp_moment(warp).lanes)

    def _bring_all_to(self, position: int) -> None:
        self.positions = {warp: max(now, position) for warp, now in self.positions.items()}

    def _ahead(self) -> Iterator[int]:
        """Goes from the hindmost warp to the end of the path, and then once more round its loop."""
        yield from range(min(self.positions.values(), default=0), self.length)
        loop = self.recording.loop
        if loop is not None and loop < self.length - 1:
            self.positions = dict.fromkeys(self.positions, loop)
            yield from range(loop, self.length)

    def _will_fault(self, by: int) -> bool:
        return self._wild_load is not None and by > self._wild_load

    def _fault(self) -> None:
        assert self._wild_load is not None and self._barrier is not None
        self._bring_all_to(self._barrier)
        self.positions[self.wild_warp] = self._wild_load + 1
        self.faulted = True
