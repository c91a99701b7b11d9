"""Runs one block from its launch, and then goes to any moment of it.

A turn is one instruction, issued by some warps. Moment N is the state before turn N. Only the turns and a few moments
are kept: any other is reached by replaying from the one before it.
"""

from __future__ import annotations

import threading
import time
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cudaview.binary.sass.operands import Instruction, parse
from cudaview.binary.sass.semantics.evaluation import Lanes
from cudaview.emulator.captured import CHUNK, Captured, TooMuchMemory
from cudaview.emulator.launch import Launch
from cudaview.emulator.machine import Machine, Timing
from cudaview.emulator.memory import Piece
from cudaview.emulator.state import ILLEGAL_INSTRUCTION, NEXT, WORD, Bytes, Fault, Offsets, Unsupported, Values, Warp
from cudaview.emulator.together import Gang, Planned, Way, plan
from cudaview.model.rewinds import Ending

MOST_INSTRUCTIONS = 20_000_000  # of warps
STORED, UPDATED = 1, 2  # the marks of `Recording.written`. Other blocks may update the same bytes.
_SLICE = 256  # turns, after which other warps get theirs
_FIRST_INTERVAL, _MOST_KEPT = 0.01, 256  # seconds of running between the moments that are kept, and their number
_FAR = 1 << 64
_POLLS = ("SYNCS.PHASECHK", "NANOSLEEP", "WARPGROUP.DEPBAR")


class Turn(NamedTuple):
    pc: int
    issued: int  # a bit for each thread that stood at it
    ran: int  # those whose guard held
    is_together: bool


class Touch(NamedTuple):
    """What one instruction loaded or stored in one region."""

    space: str
    slots: Offsets  # the threads. For a tile, they number its elements.
    addresses: Offsets
    data: Bytes  # a row for each


class Frame(NamedTuple):
    """One turn in detail."""

    before: Values
    loads: list[Touch]
    stores: list[Touch]
    shared: bytes  # only for a wgmma, which has no loads


class Moment(NamedTuple):
    """The whole block before a turn. Nothing in it changes."""

    turn: int
    values: Values
    warps: Sequence[Warp]  # whose `values` are not to be used
    arrivals: Counter[int]
    shared: bytes
    local: Bytes | None  # the last columns of `Block.local`
    stored: Mapping[int, bytes]  # the pieces of global memory that it has changed


class Stores(NamedTuple):
    """The turns that stored in one space, each with the least and the greatest address."""

    turns: array[int]
    lows: array[int]
    highs: array[int]


class _Alone(Machine):
    """A GPU with one block. It refuses whatever would need the others, or the time."""

    def __init__(self, captured: Captured) -> None:
        super().__init__()
        self._captured, self._by_chunk, self.habits = (
            captured,
            dict[int, tuple[int, bytearray]](),
            Timing(takes_turns=True),
        )
        self.refusal = Ending.UNKNOWN

    def _refused(self, why: Ending) -> Unsupported:
        self.refusal = why
        return Unsupported()

    def allocation(self, address: int) -> tuple[int, Any] | None:
        found = self._by_chunk.get(address // CHUNK)
        if found and 0 <= address - found[0] < len(found[1]):
            return found
        try:
            start = self._captured.memory.holding(address)
        except TooMuchMemory:
            raise self._refused(Ending.TOO_MUCH_MEMORY) from None
        if start is None:
            return None
        if start not in self.memory:
            self.memory[start] = bytearray(self._captured.memory.pieces[start])
        found = self._by_chunk[address // CHUNK] = start, self.memory[start]
        return found

    def unknown_constant(self, bank: int, offset: int, size: int) -> bytes:
        data = self._captured.banks.get(bank, b"")[offset : offset + size]
        return data if len(data) == size else super().unknown_constant(bank, offset, size)

    def time(self) -> int:
        raise self._refused(Ending.CLOCK)

    def meets_other_blocks(self) -> None:
        raise self._refused(Ending.OTHER_BLOCKS)


class Recording:
    """`ranks` orders the warps: one runs only while those of a lower rank cannot. Shared memory starts as `fill`."""

    def __init__(self, captured: Captured, index: int, ranks: Sequence[int] = (), fill: int = 0) -> None:
        self.captured, self.index = captured, index
        self._machine = machine = _Alone(captured)
        machine.start(Launch(machine, captured.module, captured.shape._replace(cluster=1)), [index])
        self.block = machine.warps[0, 0].block
        self.block.shared[:] = bytes([fill]) * len(self.block.shared)
        self._gang, self._ranks = Gang.of(self.block), ranks or [0] * len(self.block.warps)
        self._plans: dict[int, Planned] = {}
        self.kinds: list[Turn] = []  # each different turn
        self.turns = array("i")  # by their numbers there
        self._numbers: dict[tuple[int, int, int, bool], int] = {}
        self.stores = {space: Stores(array("i"), array("q"), array("q")) for space in ("global", "shared", "local")}
        self.read: dict[int, Bytes] = {}  # for each piece of global memory, which of its bytes were loaded
        self.written: dict[int, Bytes] = {}
        self.issued, self.ending = 0, Ending.FINISHED
        self.fault: Fault | None = None
        self._now, self._local_depth = 0, 0
        self._changed: set[int] = set()  # the pieces of global memory that differ from those of `_latest`
        self._latest = Moment(0, Values(), (), Counter(), b"", None, {})
        self._kept = [self._moment()]
        self._lock = threading.RLock()
        self._segment = lru_cache(6)(self._frames_from)
        self._nearby: list[Moment] = []

    def __len__(self) -> int:
        return len(self.turns)

    def turn(self, number: int) -> Turn:
        return self.kinds[self.turns[number]]

    def instruction(self, number: int) -> Instruction:
        return parse(self.captured.module.text_at(self.turn(number).pc))

    # The first run

    def run(self, progress: Callable[[int], None] = lambda issued: None, most: int = 0) -> Recording:
        """Runs the block as far as it can go. `progress` may raise, to give up."""
        machine, waiting, most = self._machine, set[Warp](), most or MOST_INSTRUCTIONS
        machine.on_load, machine.on_store = self._note_load, self._note_store
        interval, due = _FIRST_INTERVAL, time.thread_time() + _FIRST_INTERVAL
        with np.errstate(all="ignore"):
            while self.captured.shape.cluster == 1 and not machine.faulted and self.issued < most:
                if not (ready := [warp for warp in self.block.warps if warp.ready]):
                    break
                if waiting.issuperset(ready):
                    waiting.clear()
                waiting.update(self._take_turns([warp for warp in ready if warp not in waiting]))
                if time.thread_time() > due:
                    self._kept.append(self._moment())
                    if len(self._kept) > _MOST_KEPT:
                        self._kept, interval = self._kept[::2], 2 * interval
                    progress(self.issued)
                    due = time.thread_time() + interval
        self._kept += [self._moment()] * (self._now > self._kept[-1].turn)
        self._conclude(most)
        return self

    def _conclude(self, most: int) -> None:
        self.fault = next(iter(self._machine.faults), None)
        if self.captured.shape.cluster > 1:
            self.ending = Ending.OTHER_BLOCKS
        elif self.fault:
            self.ending = self._machine.refusal if self.fault.exception == ILLEGAL_INSTRUCTION else Ending.FAULT
        elif self._machine.warps:
            self.ending = Ending.TOO_LONG if self.issued >= most else Ending.DEADLOCK

    def _take_turns(self, ready: list[Warp]) -> list[Warp]:
        """Runs the warps that are furthest behind, and gives those that should now let others run."""
        first = min(ready, key=lambda warp: (self._ranks[warp.position], warp.pc))
        peers = [warp for warp in ready if self._ranks[warp.position] == self._ranks[first.position]]
        if len(first.paths) > 1:
            for _ in range(_SLICE // 8):
                if self._step_and_note(first):
                    break
                if len(first.paths) < 2 or not first.ready:
                    return []
            return [first]
        group = [warp for warp in peers if warp.pc == first.pc and len(warp.paths) == 1]
        ahead = min((warp.pc for warp in peers if warp.pc > first.pc), default=_FAR)
        if (count := self._together(group, _SLICE, ahead, self._note)) == _SLICE:
            return group if len(group) < len(self._machine.warps) and self._goes_round(count) else []
        if first.pc >= ahead:
            return []
        return [warp for warp in group if not self._machine.faulted and self._step_and_note(warp)]

    def _goes_round(self, count: int) -> bool:
        """Whether the last turns are a short loop that stores nothing, as one that polls is."""
        has_stored = any(stores.turns and stores.turns[-1] >= self._now - count for stores in self.stores.values())
        return not has_stored and len(set(self.turns[-count:])) < count // 4

    def _note(self, *turn: Any) -> None:
        number = self._numbers.get(turn)
        if number is None:
            number = self._numbers[turn] = len(self.kinds)
            self.kinds.append(Turn(*turn))
        self.turns.append(number)

    def _step_and_note(self, warp: Warp) -> bool:
        """Says whether the instruction polls."""
        pc, shift, issued = warp.pc, 32 * warp.position, warp.active
        guard = self._plan(pc).guard
        self._note(pc, issued << shift, (issued & warp.mask(guard(warp)) if guard else issued) << shift, False)
        self._machine.step(warp)
        self._now, self.issued = self._now + 1, self.issued + 1
        return parse(self.captured.module.text_at(pc)).mnemonic.startswith(_POLLS)

    def _plan(self, pc: int) -> Planned:
        if pc not in self._plans:
            self._plans[pc] = plan(self._machine, pc)
        return self._plans[pc]

    def _together(self, group: list[Warp], most: int, ahead: int, note: Callable[..., None] | None) -> int:
        """Issues up to so many instructions for warps at one PC, until they part or catch up with others."""
        gang, plans, pc, began = self._gang, self._plans, group[0].pc, self._now
        gang.everyone = sum(warp.alive << 32 * warp.position for warp in self._machine.warps.values())
        issued = gang.paths[0].lanes = sum(warp.active << 32 * warp.position for warp in group)
        while self._now - began < most and pc < ahead:
            way, guard, step, target = plans.get(pc) or self._plan(pc)
            lanes, following = issued & gang.mask(guard(gang)) if guard else issued, pc + NEXT
            if not lanes:
                pass
            elif way is Way.RUNS:
                try:
                    step(gang, lanes)
                except Unsupported:
                    break
            elif way is Way.PARTS or lanes != (gang.everyone if way is Way.MEETS else issued):
                break
            elif way is Way.BRANCHES:
                following = target
            if note:
                note(pc, issued, lanes, True)
            pc, self._now = following, self._now + 1
        for warp in group:
            warp.paths[0].pc = pc
        self.issued += (self._now - began) * len(group) * bool(note)
        return self._now - began

    def _mark(self, marks: dict[int, Bytes], piece: Piece, mark: int = 1) -> None:
        if piece.region.start not in marks:
            marks[piece.region.start] = np.zeros(piece.region.size, np.uint8)
        piece.cells(marks[piece.region.start])[piece.offsets // piece.size] = bytes([mark]) * piece.size

    def _note_load(self, piece: Piece) -> None:
        if piece.region.space == "global":
            self._mark(self.read, piece)

    def _note_store(self, piece: Piece) -> None:
        region, addresses = piece.region, piece.addresses
        for column, value in zip(self.stores[region.space], (self._now, addresses.min(), addresses.max()), strict=True):
            column.append(value)
        if region.space == "global":
            is_atomic = self._now < len(self) and self.instruction(self._now).opcode.startswith(("ATOM", "RED"))
            self._mark(self.written, piece, UPDATED if is_atomic else STORED)
            self._changed.add(region.start)
        elif region.space == "local":
            self._local_depth = max(self._local_depth, region.size - int((addresses % region.size).min()))

    # Moments

    def _moment(self) -> Moment:
        block, last = self.block, self._latest
        self._latest = Moment(
            self._now,
            Values(self._gang.values),
            [_copied(warp) for warp in block.warps],
            block.arrivals.copy(),
            last.shared if last.shared == block.shared else bytes(block.shared),
            block.local[:, -self._local_depth :].copy() if self._local_depth else None,
            {**last.stored, **{start: bytes(self._machine.memory[start]) for start in self._changed}},
        )
        self._changed.clear()
        return self._latest

    def _restore(self, moment: Moment) -> None:
        block, machine = self.block, self._machine
        self._gang.values.clear()
        self._gang.values.update(moment.values)
        for warp, kept in zip(block.warps, moment.warps, strict=True):
            vars(warp).update(vars(_copied(kept)))
        machine.warps = {(warp.sm, warp.slot): warp for warp in block.warps if warp.paths}
        machine.faulted = any(warp.fault for warp in block.warps)
        block.arrivals, block.shared[:] = moment.arrivals.copy(), moment.shared
        if self._local_depth:
            block.local[:, -self._local_depth :] = 0
        if moment.local is not None:
            block.local[:, -moment.local.shape[1] :] = moment.local
        for start in self.written:
            if start in self._changed or moment.stored.get(start) is not self._latest.stored.get(start):
                machine.memory[start][:] = moment.stored.get(start, self.captured.memory.pieces[start])
        self._now, self._latest, self._changed = moment.turn, moment, set()

    def _note_change(self, piece: Piece) -> None:
        if piece.region.space == "global":
            self._changed.add(piece.region.start)

    def _replay(self, until: int) -> None:
        warps = self.block.warps
        with np.errstate(all="ignore"):
            while self._now < until:
                turn, count = self.turn(self._now), 1
                group = [warp for warp in warps if turn.issued >> 32 * warp.position & WORD]
                if not turn.is_together:
                    self._machine.step(group[0])
                    self._now += 1
                    continue
                while self._now + count < until and self.turn(self._now + count)[1::2] == (turn.issued, True):
                    count += 1
                self._together(group, count, _FAR, None)

    def moment(self, number: int) -> Moment:
        with self._lock:
            start = self._kept[bisect_right(self._kept, number, key=lambda kept: kept.turn) - 1]
            start = max((start, *(near for near in self._nearby if near.turn <= number)), key=lambda kept: kept.turn)
            if start.turn == number:
                return start
            self._restore(start)
            self._machine.on_load, self._machine.on_store = None, self._note_change
            for share in (2, 8, 32):  # so that the next steps back are quick too
                self._replay(number - (number - start.turn) // share)
                self._nearby = [*self._nearby[-15:], self._moment()]
            self._replay(number)
            self._nearby.append(self._moment())
            return self._nearby[-1]

    def frame(self, number: int) -> Frame:
        """The last, which follows the last turn, has only registers."""
        with self._lock:
            segment = bisect_right(self._kept, number, key=lambda kept: kept.turn) - 1
            return self._segment(segment)[number - self._kept[segment].turn]

    def _frames_from(self, segment: int) -> list[Frame]:
        if segment == len(self._kept) - 1:
            return [Frame(self._kept[-1].values, [], [], b"")]
        frames: list[Frame] = []

        def note(touches: list[Touch], piece: Piece) -> None:
            rows = piece.cells()[piece.offsets // piece.size].view(np.uint8).reshape(-1, piece.size)
            is_tile = self.instruction(self._now).opcode.startswith("U")
            slots = piece.lanes + (0 if is_tile else 32 * piece.warp.position)
            touches.append(Touch(piece.region.space, slots, piece.addresses, rows))

        def note_store(piece: Piece) -> None:
            self._note_change(piece)
            note(frames[-1].stores, piece)

        self._restore(self._kept[segment])
        self._machine.on_load, self._machine.on_store = lambda piece: note(frames[-1].loads, piece), note_store
        while self._now < self._kept[segment + 1].turn:
            shared = bytes(self.block.shared) if self.instruction(self._now).opcode.endswith("GMMA") else b""
            frames.append(Frame(Values(self._gang.values), [], [], shared))
            self._replay(self._now + 1)
        return frames

    def global_bytes(self, moment: Moment, address: int, size: int) -> bytes | None:
        """Reads global memory as the block had it at a moment. It may fetch."""
        memory, data = self.captured.memory, b""
        while len(data) < size:
            if (start := memory.holding(address + len(data))) is None:
                return None
            data += moment.stored.get(start, memory.pieces[start])[address + len(data) - start : address + size - start]
        return data


def _copied(warp: Warp) -> Warp:
    return replace(warp, paths=[replace(path) for path in warp.paths], returns=list(warp.returns))


def of_thread(value: Lanes, thread: int) -> int:
    """Picks one thread's number from a register of the block."""
    return int(value[thread // 32, thread % 32] if value.ndim == 2 else value[thread % 32])


def overwritten_inputs(recording: Recording) -> dict[int, Offsets]:
    """Gives the bytes that a block both loads and stores, by their piece. Later memory may not have what it loaded."""
    both = recording.read.keys() & recording.written.keys()
    found = {
        start: np.flatnonzero((recording.read[start] > 0) & (recording.written[start] == STORED)) for start in both
    }
    return {start: offsets for start, offsets in found.items() if len(offsets)}
