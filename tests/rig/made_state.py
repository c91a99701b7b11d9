"""A GpuState that is written by hand, for tests of the analysis that need no compiler, dump or debugger."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from cudaview.model.census import Cohort
from cudaview.model.faults import Trap
from cudaview.model.gpu import LANES, Device, Dim3, Kernel, Lane, LaneState, Warp, WarpSeat, lowest_bit
from cudaview.model.program import ListedInstruction, Place
from cudaview.model.state import Argument, Buffer, Lack, Threads, Unknown, Windows

CODE, FILE, ALL_LANES = 0x7F00_1000_0000, "/made/up.cu", 0xFFFFFFFF
NOT_CAPTURED = Unknown(Lack.NOT_CAPTURED)


def pc(line):
    """The instruction on a line. Each has one to itself, from line 1 on."""
    return CODE + 16 * (line - 1)


@dataclass
class MadeWarp:
    lines: int | dict[int, int]  # where all of its lanes are, or where each is; one that is left out has exited
    registers: dict = field(default_factory=dict)  # by name: a value, or a function from the lane to one
    exception: str = ""
    error_line: int | None = None
    active: int | None = None  # by default, the lanes that are where the first is
    returns: tuple[int, ...] | None = ()  # lines; None if the callers cannot be read
    blocked: bool | Unknown = NOT_CAPTURED  # what the driver says

    def __post_init__(self):
        if isinstance(self.lines, int):
            self.lines = dict.fromkeys(range(LANES), self.lines)
        if self.active is None:
            first = next(iter(self.lines.values()))
            self.active = sum(1 << lane for lane, line in self.lines.items() if line == first)


@dataclass
class MadeState:
    """One kernel, whose code is `sass`. In that, `@7` as an operand is the address of line 7."""

    sass: list[str] | Unknown
    made_warps: list[MadeWarp]
    passed: list[Argument] | Unknown = NOT_CAPTURED
    buffers: list[Buffer] | Unknown = NOT_CAPTURED
    shared: Windows = field(default_factory=Windows)
    contents: dict[int, bytes] = field(default_factory=dict)  # memory, by address
    lost_traps: list[Trap] = field(default_factory=list)  # of warps that have exited
    process: int = 0
    blocks: int = 1  # among which the warps are shared out

    def __post_init__(self):
        self._listing = self.sass
        if not isinstance(self.sass, Unknown):
            words = (text.split(" ") for text in self.sass)
            texts = ([hex(pc(int(w[1:]))) if w[:1] == "@" and w[1:].isdigit() else w for w in line] for line in words)
            self._listing = tuple(ListedInstruction(Place(pc(n)), " ".join(text)) for n, text in enumerate(texts, 1))

    @property
    def _per_block(self):
        return len(self.made_warps) // self.blocks

    def _place(self, slot):
        """A warp's block, and its first thread."""
        return Dim3(slot // self._per_block), slot % self._per_block * LANES

    def _seat(self, slot):
        return WarpSeat(self.process, 0, 0, slot)

    def devices(self):
        return [Device(0, "Made up", "sm_90", 1, 64)]

    def kernels(self):
        return {0: Kernel(0, 0, "kernel", Dim3(self.blocks, 1, 1), Dim3(LANES * self._per_block, 1, 1))}

    def traps(self):
        return [
            Trap(warp.exception, warp.error_line and pc(warp.error_line), *self._seat(slot))
            for slot, warp in enumerate(self.made_warps)
            if warp.exception
        ] + self.lost_traps

    def _warp(self, slot):
        made, lanes = self.made_warps[slot], [Lane(LaneState.EXITED)] * LANES
        for lane, line in made.lines.items():
            running = LaneState.ACTIVE if made.active >> lane & 1 else LaneState.DIVERGENT
            state = LaneState.FAULTED if made.exception else running
            lanes[lane] = Lane(state, Dim3(self._place(slot)[1] + lane), pc(line), made.exception)
        first, divergent = lanes[lowest_bit(made.active)], sum(1 << lane for lane in made.lines) & ~made.active
        block, _ = self._place(slot)
        return Warp(0, 0, slot, 0, block, first.pc, made.active, divergent, tuple(lanes), first.thread, self.process)

    def warps(self, seats):
        return [self._warp(seat.warp) for seat in seats]

    def _returns(self, slot):
        lines = self.made_warps[slot].returns
        return None if lines is None else tuple(map(pc, lines))

    def threads(self):
        cohorts = []
        for slot in range(len(self.made_warps)):
            masks = defaultdict(int)
            for number, lane in enumerate(self._warp(slot).lanes):
                if lane.pc:
                    masks[lane.state, lane.pc] |= 1 << number
            for (state, at), mask in masks.items():
                cohorts.append(Cohort(self._seat(slot), 0, *self._place(slot), mask, state, at, self._returns(slot)))
        return Threads(cohorts)

    def returns(self, lanes):
        stacks = (self._returns(lane.warp) for lane in lanes)
        return [Unknown(Lack.UNREADABLE) if stack is None else stack for stack in stacks]

    def blocked(self, lanes):
        return [self.made_warps[lane.warp].blocked for lane in lanes]

    def shared_variables(self, pc):
        return []

    def registers(self, lanes, names):
        def values(seat):
            known = self.made_warps[seat.warp].registers.items()
            return {name: (v(seat.lane) if callable(v) else v) & 0xFFFFFFFF for name, v in known if name in names}

        return {seat: values(seat) for seat in lanes}

    def memory(self, reads):
        def data(read):
            for start, held in self.contents.items():
                if start <= read.address and read.address + read.size <= start + len(held):
                    return held[read.address - start :][: read.size]
            return NOT_CAPTURED

        return [data(read) for read in reads]

    def chains(self, pcs):
        return {at: (Place(at, "kernel", FILE, (at - CODE) // 16 + 1),) for at in pcs}

    def listings(self, pcs):
        return dict.fromkeys(pcs, self._listing)

    def literal(self, pc, pointer):
        return ""

    def source_line(self, pc):
        return ""

    def arguments(self, kernel):
        return self.passed

    def allocations(self):
        return self.buffers

    def windows(self, seat):
        return self.shared
