"""Some of a pane's text, chosen with the mouse or the keys, to be copied."""

from __future__ import annotations

from typing import NamedTuple

END_OF_ROW = 10**6


class Point(NamedTuple):
    row: int
    character: int


class Selection(NamedTuple):
    anchor: Point  # where it began
    end: Point  # which may come before that
    whole_rows: bool = False

    @property
    def rows(self) -> range:
        return range(min(self.anchor.row, self.end.row), max(self.anchor.row, self.end.row) + 1)

    def characters(self, row: int) -> range:
        """Those of one of its rows."""
        if self.whole_rows:
            return range(END_OF_ROW)
        first, last = sorted([self.anchor, self.end])
        return range(first.character if row == first.row else 0, last.character + 1 if row == last.row else END_OF_ROW)
