"""Finds the turn at which a step of one thread ends, forwards or backwards."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from cudaview.emulator.dataflow import Dataflow
from cudaview.mi.control import Motion
from cudaview.model.frames import is_library

Line = tuple[str, int | None]


class Steps:
    """A thread stands before each of its own turns. Libraries and the compiler's routines are passed over."""

    def __init__(self, flow: Dataflow, thread: int) -> None:
        self._recording, self._module = flow.recording, flow.recording.captured.module
        self.turns = flow.history.where(lambda turn, _: turn.issued >> thread & 1)
        calls = np.zeros(len(flow.recording) + 1, np.int32)
        for opcode, change in (("CALL", 1), ("RET", -1)):
            calls[flow.history.calls(thread, opcode) + 1] += change
        self._calls, self._is_own = np.cumsum(calls)[self.turns], flow.history.own_line
        self._lines = lru_cache(None)(self._lines_at)

    def _lines_at(self, pc: int) -> tuple[Line, ...]:
        """The user's lines that an instruction belongs to, the outermost first."""
        chain = self._module.chain(pc) if self._is_own(pc) else ()
        return tuple((place.file, place.line) for place in reversed(chain) if place.line and not is_library(place.file))

    def _at(self, position: int) -> tuple[int, tuple[Line, ...]]:
        return int(self._calls[position]), self._lines(self._recording.turn(int(self.turns[position])).pc)

    def end_of(self, motion: Motion, turn: int, way: int) -> int | None:
        """Gives None where the thread has ended, or has not begun. Going back, it ends at the start of a line."""
        start = min(int(self.turns.searchsorted(turn)), len(self.turns) - (way > 0))
        if motion is Motion.INSTRUCTION or not self._at(min(start, len(self.turns) - 1))[1]:
            return int(self.turns[start + way]) if 0 <= start + way < len(self.turns) else None
        calls, lines = self._at(min(start, len(self.turns) - 1))

        def seen_from_here(position: int) -> object:
            depth, own = self._at(position)
            if motion is Motion.STEP:
                return own and (depth, own)
            if motion is Motion.FINISH and depth >= calls and (depth > calls or len(own) >= len(lines)):
                return None
            return own and depth <= calls and (depth, own[: len(lines)] if depth == calls else own)

        here = (calls, lines) if start < len(self.turns) else None
        positions = range(start + way, len(self.turns) if way > 0 else -1, way)
        found = next((at for at in positions if (line := seen_from_here(at)) and line != here), None)
        if found is None:
            return None if way > 0 or not start else int(self.turns[0])
        for earlier in range(found - 1, -1, -1) if way < 0 else ():
            if (line := seen_from_here(earlier)) and line != seen_from_here(found):
                break
            found = earlier if line else found
        return int(self.turns[found])
