"""A row for each thread that has passed a log point."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from cudaview.model.numbers import number_in
from cudaview.session.state.log import MOST_ROWS, Log, LogRow, columns_of
from cudaview.text import counted
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import shortened
from cudaview.tui.requests import FocusThread, Send, UpdateHint
from cudaview.tui.rows import Row, wrapped

_WIDEST = 28
_SAMPLE = 256  # rows at each end, by which the columns are sized


class _Column:
    def __init__(self, name: str, text: Callable[[LogRow], str], key: Callable[[LogRow], Any] | None = None) -> None:
        self.name, self.text, self.width = name, text, 0
        self.key = key or (lambda row: _by_value(text(row)))


def _by_value(text: str) -> tuple[int, float, str]:
    """Numbers come first, then NaN, and then the rest."""
    number = number_in(text)
    return (2, 0, text) if number is None else (1, 0, "") if math.isnan(number) else (0, number, "")


def _coordinate(name: str) -> _Column:
    return _Column(
        name,
        lambda row: str(getattr(row.focus, name)) if row.focus else "",
        lambda row: getattr(row.focus, name).in_order if row.focus else (),
    )


def _value(name: str) -> _Column:
    return _Column(name, lambda row: shortened(row.values.get(name, "")))


class LogPane(Pane):
    label = "Log"

    def __init__(self, appearance: Appearance, send: Send, log: Log) -> None:
        super().__init__(appearance, send)
        self.log_rows: Sequence[LogRow] = ()  # in the order on show
        self._log, self._built_of = log, (log.rows, 0, False)
        self._columns: list[_Column] = []
        self._chosen, self._sorted_by, self._descending = "", "", False

    def use(self, log: Log) -> None:
        self._log = log

    def poll(self) -> bool:
        """Takes in any new rows, and says whether there were some."""
        rows, count, is_cut = self._built_of
        if rows is self._log.rows and (count, is_cut) == (len(rows), self._log.is_cut):
            return False
        self._built_of = (self._log.rows, len(self._log.rows), self._log.is_cut)
        self._take_rows()
        if self.display:
            self.show(self.snapshot)
            self.refresh()
        return bool(self.log_rows)

    def _take_rows(self) -> None:
        rows = self._log.rows
        self._columns = [_Column("at", lambda row: row.point.short_place)] * (
            len({row.point.request for row in rows}) > 1
        )
        if any(row.focus for row in rows):
            self._columns += [
                _Column("launch", lambda row: str(row.launch or "")),
                *map(_coordinate, ("block", "thread")),
            ]
        self._columns += map(_value, columns_of(rows))
        for column in self._columns:
            texts = map(column.text, (*rows[:_SAMPLE], *rows[-_SAMPLE:]))
            column.width = max(len(column.name) + 1, min(_WIDEST, max(map(len, texts), default=0)))
        by = next((column for column in self._columns if column.name == self._sorted_by), None)
        self.log_rows = sorted(rows, key=by.key, reverse=self._descending) if by else rows[:]

    def build(self) -> list[Row]:
        names: Row = []
        for column in self._columns:
            arrow = ("↓" if self._descending else "↑") * (column.name == self._sorted_by)
            roles = "accent underline" if column is self._column() else "muted"
            names += [
                (" ", ""),
                (column.name + arrow, roles),
                (" " * (column.width + 1 - len(column.name + arrow)), ""),
            ]
        full = f"The log is full at {MOST_ROWS:,} rows, and later threads are left out." * self._log.is_cut
        self.headings = [*wrapped(full, self.columns - 1, "warning", " "), names] if self.log_rows else []
        return []

    def _column(self) -> _Column | None:
        return next((each for each in self._columns if each.name == self._chosen), None) or next(
            reversed(self._columns), None
        )

    def count(self) -> int:
        return len(self.log_rows)

    def row(self, index: int) -> Row:
        row: Row = []
        for column in self._columns:
            text = column.text(self.log_rows[index])
            roles = "muted" if text.startswith("<") else "faulted" if text in ("nan", "inf", "-inf") else ""
            is_cut = len(text) > _WIDEST and column is not self._columns[-1]
            row.append((f" {text[: _WIDEST - 1] + '…' if is_cut else text:<{column.width}} ", roles))
        return row

    def activate(self) -> None:
        if self.log_rows and (focus := self.log_rows[self.cursor].focus):
            self.send(FocusThread(focus))

    def clicked(self, column: int) -> None:
        """Only moves the cursor, since most rows' threads have ended."""

    def move_sideways(self, direction: int) -> None:
        if column := self._column():
            position = max(0, min(self._columns.index(column) + direction, len(self._columns) - 1))
            self._chosen = self._columns[position].name
            self.left = max(0, sum(each.width + 2 for each in self._columns[: position + 1]) - self.columns)
            self._redraw()

    def toggle_row(self) -> None:
        """Sorts by the chosen column: up, then down, and then not at all."""
        if column := self._column():
            is_same = column.name == self._sorted_by
            self._sorted_by = "" if is_same and self._descending else column.name
            self._descending, self.cursor = is_same and not self._descending, 0
            self._take_rows()
            self._redraw()

    def clicked_heading(self, column: int) -> None:
        for each in self._columns:
            if (column := column - each.width - 2) < 0:
                self._chosen = each.name
                self.toggle_row()
                return

    def _redraw(self) -> None:
        self.show(self.snapshot)
        self.refresh()
        self.send(UpdateHint())

    def whole_text(self) -> str:
        return "\n".join(
            [" " + "  ".join(f"{each.name:<{each.width}}" for each in self._columns), super().whole_text()]
        )

    def subtitle(self) -> Row:
        return [(counted(len(self.log_rows), "row"), "muted")] if self.log_rows else []

    def hint(self) -> Row:
        keys = (
            f"Left, Right and Space sort. Enter goes to the thread. {self.appearance.key('save-array')} saves as CSV."
        )
        return [(keys, "muted")] if self.log_rows else []

    def why_empty(self) -> str:
        if any(point.logs for point in self.snapshot.breakpoints):
            return "No thread has passed a log point yet."
        return f"Press {self.appearance.key('log-point')} on a line, for a row from every thread that passes it."
