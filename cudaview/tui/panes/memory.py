"""An array in the program's memory."""

from __future__ import annotations

import math
from typing import Any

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
_LABEL = 9  # columns before the first cell
_FLOAT_CELL = 12
_WHOLE_CELLS = {1: 5, 2: 7, 4: 12, 8: 21}  # by bytes: room for the longest number, and a space


class MemoryPane(Pane):
    """An array as numbers or as a heat map. Only the pages on screen are read."""

    label = "Memory"
    has_cursor = False
    PAGE = 1024  # elements

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self.array: Array | None = None
        self._heat, self._first_column = False, 0
        self._goes_to_outlier = False
        self._forget()

    def _forget(self) -> None:
        self.pages: dict[int, list[float]] = {}
        self.extremes = Extremes()
        self.seen: list[Any] = []  # the values that the extremes are of, until the outliers among them are marked
        self._outliers: dict[int, None] = {}  # their positions, in order
        self._at_outlier: int | None = None
        self.problem = ""
        self._asked: list[int] = []  # the pages that were last asked for

    def open(self, array: Array) -> None:
        self.array, self.top, self._first_column = array, 0, 0
        self._goes_to_outlier = True
        self._forget()

    def mark(self, outliers: list[int]) -> None:
        """An array that was just opened goes to the first of them, unless the user has scrolled."""
        self._outliers, self.seen = dict.fromkeys(outliers), []
        if self._goes_to_outlier and not self.top:
            self.toggle_row()
        self._goes_to_outlier = False
        self.refresh()
        self.send(UpdateHint())

    def toggle_row(self) -> None:
        """Goes to the next outlier."""
        if not self._outliers:
            return
        later = (at for at in self._outliers if self._at_outlier is None or at > self._at_outlier)
        self._at_outlier = next(later, next(iter(self._outliers)))
        row, column = divmod(self._at_outlier, self._row_length())
        self.top = row - self.lines // 2
        self._first_column = max(0, column - self._visible_columns() + 1)
        self.scroll_rows(0)
        self.send(UpdateHint())

    def _cell_width(self) -> int:
        if self.array and "int" in self.array.element:
            return _WHOLE_CELLS[self.array.item_size]
        return _FLOAT_CELL

    def show(self, snapshot: Snapshot) -> None:
        # Shared and local memory are those of the thread in focus.
        if snapshot.stop is not self.snapshot.stop or snapshot.focus != self.snapshot.focus:
            self._forget()
        super().show(snapshot)

    def _visible_columns(self) -> int:
        room = max(1, self.columns - _LABEL - 1)  # and a column for the mark of a cut
        return room if self._heat else max(1, room // self._cell_width())

    def _row_length(self) -> int:
        if self.array and len(self.array.shape) == 2:
            return self.array.shape[1]
        fit = self._visible_columns()
        step = next(step for step in (8, 2, 1) if fit >= 2 * step or step == 1)  # so that rows start at round numbers
        return fit - fit % step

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
            text, roles = self._cell(page[at % self.PAGE])
            row.append((text, "faulted" if at in self._outliers else roles))
        is_cut = self._first_column + self._visible_columns() < self._row_length()
        return [*row, ("…", "muted")] if is_cut else row

    def _cell(self, value: float) -> Piece:
        if not math.isfinite(value):
            return ("!" if self._heat else f"{value:>{_FLOAT_CELL}}"), "faulted"
        if self._heat:
            return self._shade(value), "accent"
        text = f" {value}" if isinstance(value, int) else f" {value:.5g}"
        return text.rjust(self._cell_width()), ("" if value else "muted")

    def _shade(self, value: float) -> str:
        # Everything is halved, since the distance between two floats can overflow.
        low, high = (self.extremes.low or 0) / 2, (self.extremes.high or 0) / 2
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
        if not self.array or not self.extremes.seen or not self.count():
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
        row: Row = []
        if self._at_outlier is not None:
            others = ": Space goes to the next" if len(self._outliers) > 1 else ""
            row.append((f"Element {self._at_outlier:,} stands apart{others}. ", "faulted"))
        other_view, save = "numbers" if self._heat else "a heat map", self.appearance.key("save-array")
        return [*row, (f"{self.array}. Enter switches to {other_view}. {save} saves it.", "muted")]

    def whole_text(self) -> str:
        """Gives the rows on show, which are all that has been read."""
        return "\n".join(map(self.text_of, range(self.top, min(self.top + self.lines, self.count()))))

    def why_empty(self) -> str:
        return self.why_no_thread() or f"Press {self.appearance.key('show-memory')}, and name an array or a pointer."
