"""Pieces of rows that several panes draw in the same way."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.analysis.patterns import Pattern
from cudaview.model.program import Variable
from cudaview.tui.rows import Piece, Row

LANES_IN_A_GROUP = 8


def in_groups(cells: Sequence[Piece]) -> Row:
    """A cell for each lane, with a space before each group of eight."""
    row: Row = []
    for first in range(0, len(cells), LANES_IN_A_GROUP):
        row += [(" ", ""), *cells[first : first + LANES_IN_A_GROUP]]
    return row


def sparkline_cell(pattern: Pattern, key: int) -> Piece:
    return pattern.sparkline.get(key, " "), "faulted" if key in pattern.marks else "occupancy"


def shortened(value: str) -> str:
    """Drops the sign and the bits of a NaN."""
    return "nan" if value.startswith(("nan(", "-nan(")) else value


def value_cells(value: Variable, pattern: Pattern, key: int) -> Row:
    """One of the values of a pattern, with its bar and its marks."""
    mark = pattern.marks.get(key)
    if value.error:
        roles = "muted"
    elif mark:
        roles = "faulted"
    else:
        roles = "changed" if value.changed else "bold"
    row = [sparkline_cell(pattern, key), ("*" if value.changed else " ", "changed"), (shortened(value.value), roles)]
    if mark:
        row.append((f" ◂ {mark}", "faulted"))
    return row
