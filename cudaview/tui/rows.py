"""Text on its way to the screen. It is never markup, a cut is always marked, and no number is cut."""

from __future__ import annotations

import re
import textwrap

from rich.cells import cell_len, chop_cells

from cudaview.text import printable

Piece = tuple[str, str]  # some text, and its roles in the theme, as in `faulted bold`
Row = list[Piece]

_CUT: Piece = ("…", "muted")
_NUMBER = re.compile(r"-?(?:0[xX][0-9a-fA-F]+|\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?)")


def plain(row: Row) -> str:
    """A row's text as the screen shows it."""
    return "".join(printable(text) for text, _ in row)


def length(row: Row) -> int:
    """The width of a row on the screen."""
    return cell_len(plain(row))


def wrapped(text: str, width: int, roles: str = "", indent: str = "") -> list[Row]:
    lines = textwrap.wrap(text, max(width, 12), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return [[(line, roles)] for line in lines]


def with_right_edge(row: Row, right: Piece, width: int) -> Row:
    """Adds a piece at the right edge, if there is room for it."""
    gap = width - length(row) - length([right]) - 1
    return [*row, (" " * gap, ""), right] if gap > 1 else row


def part(row: Row, start: int, end: int | None = None) -> Row:
    """The characters of a row from one position in its plain text up to another."""
    kept, position = [], 0
    for text, roles in row:
        shown = printable(text)
        inside = shown[max(0, start - position) : None if end is None else max(0, end - position)]
        if inside:
            kept.append((inside, roles))
        position += len(shown)
    return kept


def characters_in(text: str, columns: int) -> int:
    """How many of a text's characters fit in some columns. A character can be two columns wide."""
    if columns <= 0 or text.isascii():
        return max(0, min(columns, len(text)))
    return len(chop_cells(text[: 2 * columns], columns)[0])


def _number_across(text: str, position: int) -> range:
    """The characters of the number that a cut at this position would split. It is empty if there is none."""
    for number in _NUMBER.finditer(text):
        if number.start() >= position:
            break
        if position < number.end():
            return range(number.start(), number.end())
    return range(position, position)


def cut(row: Row, width: int) -> Row:
    """Ends a row with a mark if it is wider than this. A number that does not fit is left out whole."""
    text = plain(row).rstrip()
    if cell_len(text) <= width:
        return row
    return [*part(row, 0, _number_across(text, characters_in(text, width - 1)).start), _CUT]


def scrolled(row: Row, columns: int, frozen: int = 0) -> Row:
    """Moves all but the first `frozen` characters of a row to the left, and marks what that hides."""
    if not columns:
        return row
    text = plain(row)[frozen:]
    hidden = characters_in(text, columns + 1)
    start = _number_across(text, hidden).stop
    mark = _CUT if text[:start].strip() else (" ", "")
    return [*part(row, 0, frozen), mark, (" " * (start - hidden), ""), *part(row, frozen + start)]


def folded(row: Row, width: int) -> list[Row]:
    """Breaks a row into rows that fit: after a space if one is near, and inside a number only if that fills a row."""
    text, rows, start = plain(row), [], 0
    while cell_len(text[start:]) > width:
        rest = text[start:]
        fits = max(1, characters_in(rest, width))
        end = rest.rfind(" ", 2 * fits // 3, fits) + 1 or _number_across(rest, fits).start or fits
        rows.append(part(row, start, start + end))
        start += end
    return [*rows, part(row, start)] if rows else [row]
