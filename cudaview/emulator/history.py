"""Searches the turns of a recording: who ran what, and when. It replays nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, lru_cache

import numpy as np

from cudaview.binary.sass import registers
from cudaview.binary.sass.operands import Instruction, Predicate, parse
from cudaview.emulator.recording import Recording, Turn
from cudaview.emulator.state import NEXT, WORD, Offsets
from cudaview.model.frames import is_library, own_line
from cudaview.model.program import Place

_WIDEST = 16  # bytes that a lane stores at once


class History:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._module = recording, recording.captured.module
        self._turns = np.frombuffer(recording.turns, np.int32)
        self._instructions = [parse(self._module.text_at(kind.pc)) for kind in recording.kinds]
        self._writers, self._calls = lru_cache(1 << 10)(self._find_writers), cache(self._find_calls)
        self.own_line = cache(self._find_line)
        self.decisions = cache(self._find_decisions)  # the turns at which a thread may branch or exit
        self._by_register: dict[str, list[int]] = {}
        for number, instruction in enumerate(self._instructions):
            for name in registers.written(instruction):
                self._by_register.setdefault(name, []).append(number)

    def where(self, test: Callable[[Turn, Instruction], object]) -> Offsets:
        """Gives the turns that pass a test, in order."""
        passes = np.array([bool(test(*pair)) for pair in zip(self._recording.kinds, self._instructions, strict=True)])
        return np.flatnonzero(passes[self._turns]) if len(passes) else np.zeros(0, np.intp)

    def opcodes(self) -> set[str]:
        """The mnemonics of all that ran."""
        return {each.mnemonic for kind, each in zip(self._recording.kinds, self._instructions, strict=True) if kind.ran}

    def _find_writers(self, name: str, warp: int) -> Offsets:
        kinds, wanted = self._recording.kinds, np.zeros(len(self._recording.kinds), bool)
        wanted[[number for number in self._by_register.get(name, ()) if kinds[number].issued >> 32 * warp & WORD]] = 1
        return np.flatnonzero(wanted[self._turns])

    def writer(self, before: int, thread: int, name: str) -> tuple[int | None, list[int]]:
        """Gives the turn that last wrote a thread's register, and any later ones that were masked for it."""
        turns, masked = self._writers(name, thread // 32), list[int]()
        own = WORD << thread // 32 * 32 if name[0] == "U" else 1 << thread
        for position in range(int(turns.searchsorted(before)) - 1, -1, -1):
            _, issued, ran, _ = self._recording.turn(number := int(turns[position]))
            if ran & own:
                return number, masked
            if issued & own:
                masked.append(number)
        return None, masked

    def stores_near(self, before: int, space: str, address: int) -> Iterator[int]:
        """Gives the turns that may have stored at an address, the latest first."""
        if space in self._recording.stores:
            turns, lows, highs = map(np.asarray, self._recording.stores[space])
            end = int(turns.searchsorted(before))
            yield from turns[:end][(lows[:end] <= address) & (address < highs[:end] + _WIDEST)][::-1].tolist()

    def runs_of(self, turn: int, thread: int) -> Offsets:
        """Gives every turn at which a thread ran the instruction of one."""
        pc = self._recording.turn(turn).pc
        return self.where(lambda kind, _: kind.pc == pc and kind.ran >> thread & 1)

    def _find_decisions(self, thread: int) -> Offsets:
        def is_one(kind: Turn, each: Instruction) -> object:
            has_test = each.guard or any(isinstance(operand, Predicate) for operand in each.operands)
            return each.opcode in ("BRA", "EXIT", "CALL", "BREAK") and has_test and kind.issued >> thread & 1

        return self.where(is_one)

    def _find_calls(self, thread: int) -> Offsets:
        return self.where(lambda kind, each: each.opcode in ("CALL", "RET") and kind.ran >> thread & 1)

    def calls(self, thread: int, opcode: str) -> Offsets:
        """Gives a thread's CALLs or RETs, without the calls of the driver's routines, which end at once."""
        turns, own = self._calls(thread), self.where(lambda kind, _: kind.issued >> thread & 1)
        following = own[np.minimum(own.searchsorted(turns) + 1, len(own) - 1)].tolist()
        pairs = zip(turns.tolist(), following, strict=True)
        jumps = [
            turn
            for turn, after in pairs
            if not 0 <= self._recording.turn(after).pc - self._recording.turn(turn).pc <= 2 * NEXT
        ]
        return np.array([turn for turn in jumps if self._recording.instruction(turn).opcode == opcode], np.intp)

    def _find_line(self, pc: int) -> Place | None:
        home, place = self._module.code.home(pc), own_line(self._module.chain(pc))
        is_compilers = home and home.inner.name.startswith(("$__internal", "__internal", "__cuda_sm"))
        return None if is_compilers or not place.line or is_library(place.file) else place

    def place(self, turn: int, thread: int) -> Place:
        """Gives the user's own line for a turn. In a routine of the compiler's or a library's, that is its caller's."""
        pc = self._recording.turn(min(turn, len(self._turns) - 1)).pc
        if place := self.own_line(pc):
            return place
        calls, depth = self._calls(thread), 0
        for earlier in calls[: calls.searchsorted(turn)][::-1].tolist():
            depth += 1 if self._recording.instruction(earlier).opcode == "RET" else -1
            if depth < 0:
                return self.place(earlier, thread)
        return own_line(self._module.chain(pc))
