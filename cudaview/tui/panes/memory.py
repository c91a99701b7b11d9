"""An array in the program's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from cudaview.model.arrays import Array, Extremes, indices_of, number_text, subscripts
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.report.comparisons import instead
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import ReadMemory, Send, UpdateHint
from cudaview.tui.rows import Piece, Row, wrapped

if TYPE_CHECKING:  # NumPy is slow to import
    from cudaview.analysis.values.comparing import Mask

_SHADES = "·░▒▓█"
_MAPPED: tuple[Piece, ...] = (("·", "muted"), ("▒", "faulted"), ("█", "faulted"))  # none, some or all are marked
_FLOAT_CELL = 12
_WHOLE_CELLS = {1: 5, 2: 7, 4: 12, 8: 21}  # by bytes: room for the longest number, and a space
_TICK = 8  # cells of a map from one column's number to the next


class Mode(Enum):
    NUMBERS = "numbers"
    HEAT = "a heat map"
    MARKS = "a map of the marks"


class MemoryPane(Pane):
    """An array as numbers or as a map. Only the pages on screen are read for it."""

    label = "Memory"
    has_cursor = False
    PAGE = 1024  # elements

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self.array: Array | None = None
        self.against = ""
        self._mode, self._first_column, self._is_new = Mode.NUMBERS, 0, False
        self.forget()

    def forget(self) -> None:
        self.pages: dict[int, list[float]] = {}
        self.reference_pages: dict[int, list[float]] = {}
        self.extremes = Extremes()
        self.seen: list[Any] = []  # the values that the extremes are of, until the outliers among them are marked
        self.problem, self.is_examined = "", False
        self._marks: Mask | None = None  # the mismatches or the outliers, in row-major order
        self._notes: Sequence[str] = ()
        self._map: list[list[int]] = []
        self._scale = (1, 1)  # rows and columns of the array in a cell of that
        self._at: int | None = None  # the marked element that Space has gone to
        self._asked: list[int] = []  # the pages that were last asked for

    def open(self, array: Array, against: str) -> None:
        self.against = against
        self.array, self.top, self._first_column, self._is_new = array, 0, 0, True
        self._mode = Mode.NUMBERS if self._mode is Mode.MARKS else self._mode
        self.forget()

    def mark(self, marks: Mask | None, notes: Sequence[str], as_map: bool = False) -> None:
        """An array that was just opened shows its map or goes to the first, unless the user has scrolled."""
        self._marks, self._notes, self.seen = marks if marks is not None and marks.any() else None, notes, []
        if self._is_new and not self.top and self._marks is not None:
            self._mode = Mode.MARKS if as_map else self._mode
            self._lay_out()
            if not as_map:
                self.toggle_row()
        self._is_new = False
        self._redraw()

    def show(self, snapshot: Snapshot) -> None:
        has_moved = snapshot.focus and snapshot.focus != self.snapshot.focus
        is_threads_own = self.array and self.array.space not in ("global", "host")
        if snapshot.stop is not self.snapshot.stop or (has_moved and is_threads_own):
            self.forget()
        super().show(snapshot)

    def build(self) -> list[Row]:
        self._lay_out()
        return []

    def _redraw(self) -> None:
        self._lay_out()
        self.scroll_rows(0)
        self.refresh()
        self.send(UpdateHint())

    # Where the elements go

    def _lay_out(self) -> None:
        self.headings, self._map, self._scale = [], [], (1, 1)
        if not self.count():
            return
        notes = [row for note in self._notes for row in wrapped(note, self.columns - 1, "", " ")]
        verdict = len(wrapped(self._notes[0], self.columns - 1, "", " ")) if notes else 0
        roles = "bold" if self._marks is None else "faulted"
        notes = [[(row[0][0], roles)] if at < verdict else row for at, row in enumerate(notes)]
        self.headings = [*notes[: max(verdict, (self.area.height - 2) // 2)], []]
        if self._mode is Mode.MARKS and self._marks is not None:
            from cudaview.analysis.values.comparing import shrunk

            self._scale = (math.ceil(self.count() / self.lines), math.ceil(self._row_length() / self._room()))
            self._map, self.top = shrunk(self._marks, self._row_length(), *self._scale), 0
        self.headings[-1] = [(" " * self._label_width() + self._column_numbers(), "muted")]

    def _column_numbers(self) -> str:
        columns = range(0 if self._map else self._first_column, self._row_length(), self._scale[1])
        columns, sign = columns[: self._visible_columns()], "+" if self.array and len(self.array.shape) == 1 else ""
        if self._is_dense:
            return "".join(f"{sign}{column}".ljust(_TICK) for column in columns[::_TICK]).rstrip()
        return "".join(f"{sign}{column}".rjust(self._cell_width()) for column in columns)

    @property
    def _is_dense(self) -> bool:
        return self._mode is Mode.HEAT or (self._mode is Mode.MARKS and self._marks is not None)

    def _cell_width(self) -> int:
        if self.array and "int" in self.array.element:
            return _WHOLE_CELLS[self.array.item_size]
        return _FLOAT_CELL

    def _label(self, position: int) -> str:
        assert self.array
        indices = indices_of(position, self.array.shape)
        return subscripts(indices[:-1] or indices)

    def _label_width(self) -> int:
        return len(self._label(self.array.count - 1)) + 2 if self.array else 0

    def _room(self) -> int:
        return max(1, self.columns - self._label_width() - 1)  # and a column for the mark of a cut

    def _visible_columns(self) -> int:
        return self._room() if self._is_dense else max(1, self._room() // self._cell_width())

    def _row_length(self) -> int:
        if self.array and len(self.array.shape) > 1:
            return self.array.shape[-1]
        fit = self._visible_columns()
        step = next(step for step in (8, 2, 1) if fit >= 2 * step or step == 1)  # so that rows start at round numbers
        return fit - fit % step

    def count(self) -> int:
        if not self.array or self.snapshot.phase is not Phase.STOPPED:
            return 0
        return len(self._map) or math.ceil(self.array.count / self._row_length())

    def _elements(self, row: int) -> range:
        assert self.array
        start, length = row * self._row_length(), self._row_length()
        return range(start + self._first_column, min(start + length, self.array.count))[: self._visible_columns()]

    def missing_pages(self) -> list[int]:
        rows = range(self.top, min(self.top + self.lines, self.count())) if not self._map else ()
        return sorted({at // self.PAGE for row in rows for at in self._elements(row)} - self.pages.keys())

    def scroll_rows(self, by: int) -> None:
        super().scroll_rows(by)
        missing = self.missing_pages()
        if missing and missing != self._asked and not self.problem:
            self._asked = missing
            self.send(ReadMemory())

    # Drawing

    def row(self, index: int) -> Row:
        label = self._label(index * self._scale[0] * self._row_length())
        row: Row = [(f"{label:>{self._label_width() - 1}} ", "muted")]
        if self._map:
            return [*row, *(_MAPPED[cell] for cell in self._map[index])]
        for at in self._elements(index):
            if (page := self.pages.get(at // self.PAGE)) is None:
                return [*row, (self.problem or "…", "muted")]
            row += self._cell(page[at % self.PAGE], at)
        is_cut = self._first_column + self._visible_columns() < self._row_length()
        return [*row, ("…", "muted")] if is_cut else row

    def _cell(self, value: float, at: int) -> Row:
        is_marked = self._marks is not None and at < len(self._marks) and self._marks[at]
        is_bad = is_marked or not math.isfinite(value)
        if self._mode is Mode.HEAT:
            return [("!", "faulted") if is_bad else (self._shade(value), "accent")]
        text = ("*" if is_marked else "") + number_text(value, 5 if 1e-3 < abs(value) < 1e5 else 4)
        roles = "faulted reverse" if at == self._at else "faulted" if is_bad else "" if value else "muted"
        return [(" " * (self._cell_width() - len(text)), ""), (text, roles)]

    def _shade(self, value: float) -> str:
        # Everything is halved, since the distance between two floats can overflow.
        low, high = (self.extremes.low or 0) / 2, (self.extremes.high or 0) / 2
        share = (value / 2 - low) / (high - low) if high > low else 0.5
        return _SHADES[round(max(0, min(share, 1)) * (len(_SHADES) - 1))]

    # Keys

    def toggle_row(self) -> None:
        """Goes to the next element that is marked."""
        if self._marks is None:
            return
        start = 0 if self._at is None or not self._marks[self._at + 1 :].any() else self._at + 1
        self._at = start + int(self._marks[start:].argmax())
        self._mode = Mode.NUMBERS if self._mode is Mode.MARKS else self._mode
        row, column = divmod(self._at, self._row_length())
        self.top, fit = row - self.lines // 2, self._visible_columns()
        if not 0 <= column - self._first_column < fit:
            self._first_column = max(0, min(column - fit // 2, self._row_length() - fit))
        self._redraw()

    def chosen_element(self) -> str:
        """Names the element that Space has gone to, or else the first that is marked."""
        first = 0 if self._marks is None else int(self._marks.argmax())
        return self.array.name_of(first if self._at is None else self._at) if self.array else ""

    def _next_mode(self) -> Mode:
        modes = [mode for mode in Mode if mode is not Mode.MARKS or self._marks is not None]
        return modes[(modes.index(self._mode) + 1) % len(modes)] if self._mode in modes else Mode.HEAT

    def activate(self) -> None:
        self._mode, self.top, self._first_column = self._next_mode(), 0, 0
        self._redraw()

    def move_sideways(self, direction: int) -> None:
        step = direction * max(1, self._visible_columns() // 2)
        self._first_column = max(0, min(self._first_column + step, self._row_length() - self._visible_columns()))
        self._redraw()

    def subtitle(self) -> Row:
        if not self.array or not self.count():
            return []
        text = f" {self.extremes}" if self.extremes.seen else ""
        if 0 < self.extremes.seen < self.array.count:
            text += f" in the first {self.extremes.seen:,}"
        return [(self.array.expression, "bold"), (text, "muted")]

    def hint(self) -> Row:
        if not self.array:
            return []
        key, row = self.appearance.key, self._about_the_mark()
        keys = f"Enter: {self._next_mode().value}. {key('compare-array')} compares it. {key('save-array')} saves it."
        keys = f"{key('origin')}: origin. {keys}" if self._marks is not None and not self.snapshot.is_dump else keys
        unknown = " Its length is not known." if self.array.is_open_ended else ""
        return [*row, (f"{self.array}.{unknown} {keys}", "muted")]

    def _about_the_mark(self) -> Row:
        if not self.array or self._marks is None:
            return []
        if self._at is None:
            return [("Space goes to the first. ", "faulted")]
        page, at = divmod(self._at, self.PAGE)
        what = "stands apart"
        if page in self.pages and page in self.reference_pages:
            value, reference = (number_text(pages[page][at], 9) for pages in (self.pages, self.reference_pages))
            what = f"is {value}, {instead(self.against)} {reference}"
        return [(f"{self.array.name_of(self._at)} {what}. Space goes to the next. ", "faulted")]

    def whole_text(self) -> str:
        """Gives what is on show, which is all that has been read."""
        rows = map(self.text_of, range(self.top, min(self.top + self.lines, self.count())))
        return "\n".join([*self._notes, *rows])

    def why_empty(self) -> str:
        return self.why_no_thread() or f"Press {self.appearance.key('show-memory')}, and name an array or a pointer."
