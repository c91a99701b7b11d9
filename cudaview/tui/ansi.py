"""A program's own colours. No other sequence is obeyed: those are spelled out, as any control is."""

from __future__ import annotations

import re
from functools import lru_cache

from rich.ansi import AnsiDecoder
from rich.style import Style

from cudaview.tui.rows import Row

# Tools that colour a line often also erase to its end, which changes nothing here.
_COLOURING = re.compile(r"(\x1b\[[0-9;:]{0,64}m)|\x1b\[[012]?K|\x1b\(B")


def without_colours(line: str) -> str:
    return _COLOURING.sub("", line)


class Colours:
    """Turns lines into rows, in their order, since a colour lasts until it is changed."""

    def __init__(self) -> None:
        self._style = Style.null()

    def row(self, line: str) -> Row:
        row: Row = []
        column = 0
        for position, text in enumerate(_COLOURING.split(line)):
            if text and position % 2:  # the pattern's one group
                self._style = _changed(self._style, text)
            elif text:
                indent = column % 8
                expanded = (" " * indent + text).expandtabs(8)[indent:]
                column += len(expanded)
                row.append((expanded, _roles(self._style)))
        return row


@lru_cache(maxsize=256)
def _changed(style: Style, sequence: str) -> Style:
    decoder = AnsiDecoder()
    decoder.style = style
    decoder.decode_line(sequence)
    return decoder.style


@lru_cache(maxsize=256)
def _roles(style: Style) -> str:
    roles = [name for name in ("bold", "underline", "reverse") if getattr(style, name)]
    if style.color and not style.color.is_default:
        roles.append(f"fore={style.color.name}")
    if style.bgcolor and not style.bgcolor.is_default:
        roles.append(f"back={style.bgcolor.name}")
    return " ".join(roles)
