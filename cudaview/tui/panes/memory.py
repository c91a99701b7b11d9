from __future__ import annotations

import math

from cudaview.model.arrays import Array, Extremes
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.tui.pane import Look, Pane, Row

_SHADES = "·░▒▓█"
_CELL = 12


class MemoryPane(Pane):
    """An array as numbers or as a heat map. Only the pages on screen are read."""

    label, short_label = "Memory", "Mem"
    has_cursor = False
    PAGE = 1024  # elements

    def __init__(self, look: Look) -> None:
        super().__init__(look)
        self.array: Array | None = None
        self._heat, self._first_column = False, 0
        self._forget()

    def _forget(self) -> None:
        self.pages: dict[int, list[float]] = {}
        self.extremes: Extremes | None = None
        self.problem, self._asked = "", list[int]()

    def open(self, array: Array) -> None:
        self.array, self.top, self._first_column = array, 0, 0
        self._forget()

    def show(self, snapshot: Snapshot) -> None:
        # Shared and local memory are those of the thread in focus.
        if snapshot.stop is not self.snapshot.stop or snapshot.focus != self.snapshot.focus:
            self._forget()
        super().show(snapshot)

    def build(self) -> list[Row]:
        return []

    def _visible_columns(self) -> int:
        room = max(1, self.columns - 9)
        return room if self._heat else max(1, room // _CELL)

    def _row_length(self) -> int:
        if self.array and len(self.array.shape) == 2:
            return self.array.shape[1]
        return 1 << self._visible_columns().bit_length() - 1

    def count(self) -> int:
        return -(-self.array.count // self._row_length()) if self.array and self.snapshot.phase is Phase.STOPPED else 0

    def _elements(self, row: int) -> range:
        assert self.array
        start, length = row * self._row_length(), self._row_length()
        return range(start + self._first_column, min(start + length, self.array.count))[: self._visible_columns()]

    def missing_pages(self) -> list[int]:
        rows = range(self.top, min(self.top + self.lines, self.count()))
        return sorted({at // self.PAGE for row in rows for at in self._elements(row)} - self.pages.keys())

    def scroll_rows(self, by: int) -> None:
        super().scroll_rows(by)
        if (missing := self.missing_pages()) and missing != self._asked and not self.problem:
            self._asked = missing
            self.ask("read_memory")

    def row(self, index: int) -> Row:
        assert self.array
        row: Row = [(f"{index if len(self.array.shape) == 2 else index * self._row_length():>7}  ", "muted")]
        for at in self._elements(index):
            if (page := self.pages.get(at // self.PAGE)) is None:
                return [*row, (self.problem or "…", "muted")]
            row.append(self._cell(page[at % self.PAGE]))
        return row

    def _cell(self, value: float) -> tuple[str, str]:
        if not math.isfinite(value):
            return "!" if self._heat else f"{value:>{_CELL}}", "faulted"
        if not self._heat:
            return (
                f" {value:>{_CELL - 1}}" if isinstance(value, int) else f"{value:>{_CELL}.5g}"
            ), "" if value else "muted"
        low, high = (self.extremes.low or 0, self.extremes.high or 0) if self.extremes else (0, 0)
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
        return _SHADES[max(0, min(4, round(4 * share)))], "accent"

    def action_activate(self) -> None:
        self._heat, self.top, self._first_column = not self._heat, 0, 0
        self.scroll_rows(0)
        self.ask("cursor_moved")  # the hint changes

    def action_sideways(self, direction: int) -> None:
        step = direction * max(1, self._visible_columns() // 2)
        self._first_column = max(0, min(self._first_column + step, self._row_length() - self._visible_columns()))
        self.scroll_rows(0)

    def subtitle(self) -> Row:
        if not self.array or not self.extremes or not self.count():
            return []
        part = f" in the first {self.extremes.seen:,}" * (self.extremes.seen < self.array.count)
        return [
            (f"{self.extremes}{part}", "muted"),
            (f", from column {self._first_column}" * bool(self._first_column), "muted"),
        ]

    def hint(self) -> Row:
        return (
            [(f"{self.array}. Enter switches to {'numbers' if self._heat else 'a heat map'}. M saves it.", "muted")]
            if self.array
            else []
        )

    def why_empty(self) -> str:
        return self.why_no_thread() or "Press m, and name an array or a pointer."
