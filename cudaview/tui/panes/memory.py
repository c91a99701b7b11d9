"""An array in the program's memory."""

from __future__ import annotations

import math

from cudaview.model.arrays import Array, Extremes
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    ReadMemory,
    Send,
    UpdateHint,
)
from cudaview.tui.rows import Piece, Row

_SHADES = "·░▒▓█"
_CELL = 12


class MemoryPane(Pane):
    """An array as numbers or as a heat map. Only the pages on screen are read."""

    label, short_label = "Memory", "Mem"
    has_cursor = False
    PAGE = 1024  # elements

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self.array: Array | None = None
        self._heat, self._first_column = False, 0
        self._forget()

    def _forget(self) -> None:
        self.pages: dict[int, list[float]] = {}
        self.extremes: Extremes | None = None
        self.problem = ""
        self._asked: list[int] = []  # the pages that were last asked for

    def open(self, array: Array) -> None:
        self.array, self.top, self._first_column = array, 0, 0
        self._forget()

    def show(self, snapshot: Snapshot) -> None:
        # Shared and local memory are those of the thread in focus.
        if snapshot.stop is not self.snapshot.stop or snapshot.focus != self.snapshot.focus:
            self._forget()
        super().show(snapshot)

    def _visible_columns(self) -> int:
        room = max(1, self.columns - 9)
        return room if self._heat else max(1, room // _CELL)

    def _row_length(self) -> int:
        if self.array and len(self.array.shape) == 2:
            return self.array.shape[1]
        return 1 << (self._visible_columns().bit_length() - 1)  # the largest power of two that fits

    def count(self) -> int:
        if not self.array or self.snapshot.phase is not Phase.STOPPED:
            return 0
        return math.ceil(self.array.count / self._row_length())

    def _elements(self, row: int) -> range:
        assert self.array
        start, length = row * self._row_length(), self._row_length()
        return range(start + self._first_column, min(start + length, self.array.count))[: self._visible_columns()]

    def missing_pages(self) -> list[int]:
        rows = range(self.top, min(self.top + self.lines, self.count()))
        return sorted({at // self.PAGE for row in rows for at in self._elements(row)} - self.pages.keys())

    def scroll_rows(self, by: int) -> None:
        super().scroll_rows(by)
        missing = self.missing_pages()
        if missing and missing != self._asked and not self.problem:
            self._asked = missing
            self.send(ReadMemory())

    def row(self, index: int) -> Row:
        assert self.array
        row: Row = [(f"{index if len(self.array.shape) == 2 else index * self._row_length():>7}  ", "muted")]
        for at in self._elements(index):
            if (page := self.pages.get(at // self.PAGE)) is None:
                return [*row, (self.problem or "…", "muted")]
            row.append(self._cell(page[at % self.PAGE]))
        return row

    def _cell(self, value: float) -> Piece:
        if not math.isfinite(value):
            return ("!" if self._heat else f"{value:>{_CELL}}"), "faulted"
        if self._heat:
            return self._shade(value), "accent"
        text = f" {value:>{_CELL - 1}}" if isinstance(value, int) else f"{value:>{_CELL}.5g}"
        return text, ("" if value else "muted")

    def _shade(self, value: float) -> str:
        # Everything is halved, since the distance between two floats can overflow.
        extremes = self.extremes or Extremes()
        low, high = (extremes.low or 0) / 2, (extremes.high or 0) / 2
        share = (value / 2 - low) / (high - low) if high > low else 0.5
        return _SHADES[round(max(0, min(share, 1)) * (len(_SHADES) - 1))]

    def activate(self) -> None:
        self._heat, self.top, self._first_column = not self._heat, 0, 0
        self.scroll_rows(0)
        self.send(UpdateHint())  # the hint changes

    def move_sideways(self, direction: int) -> None:
        step = direction * max(1, self._visible_columns() // 2)
        self._first_column = max(0, min(self._first_column + step, self._row_length() - self._visible_columns()))
        self.scroll_rows(0)

    def subtitle(self) -> Row:
        if not self.array or not self.extremes or not self.count():
            return []
        text = str(self.extremes)
        if self.extremes.seen < self.array.count:
            text += f" in the first {self.extremes.seen:,}"
        if self._first_column:
            text += f", from column {self._first_column}"
        return [(text, "muted")]

    def hint(self) -> Row:
        if not self.array:
            return []
        return [(f"{self.array}. Enter switches to {'numbers' if self._heat else 'a heat map'}. M saves it.", "muted")]

    def why_empty(self) -> str:
        return self.why_no_thread() or "Press m, and name an array or a pointer."
