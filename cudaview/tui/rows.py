"""Text on its way to the screen. It is never markup."""

from __future__ import annotations

import textwrap

from rich.cells import cell_len

from cudaview.text import printable

Piece = tuple[str, str]  # some text, and its roles in the theme, as in `faulted bold`
Row = list[Piece]


def length(row: Row) -> int:
    """The width of a row on the screen."""
    return sum(cell_len(printable(text)) for text, _ in row)


def wrapped(text: str, width: int, roles: str = "", indent: str = "") -> list[Row]:
    lines = textwrap.wrap(text, max(width, 12), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return [[(line, roles)] for line in lines]


def with_right_edge(row: Row, right: Piece, width: int) -> Row:
    """Adds a piece at the right edge, if there is room for it."""
    gap = width - length(row) - length([right]) - 1
    return [*row, (" " * gap, ""), right] if gap > 1 else row
