"""The user's choices of how things are shown, which every pane and bar shares."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from rich.segment import Segment
from textual.strip import Strip

from cudaview.analysis.filters import Filter
from cudaview.text import printable, short_name
from cudaview.tui.rows import Piece, Row
from cudaview.tui.theme import Theme

ON_BACKGROUND, ON_BAR, ON_SELECTION = "text on-background", "text on-bar", "text on-selection"


@dataclass
class Appearance:
    theme: Theme
    ascii_only: bool = False
    full_names: bool = False
    filter: Filter = field(default_factory=Filter)

    def name(self, text: str) -> str:
        """A C++ name, in full or shortened."""
        return text if self.full_names else short_name(text)

    def strip(self, row: Row, width: int, base: str = ON_BACKGROUND, left: int = 0) -> Strip:
        """Draws a row. This is the one way onto the screen: no markup is read, and no control gets through."""
        return _strip(tuple(row), self.theme, width, base, left)


@lru_cache(maxsize=1024)  # rows come back as the user steps and scrolls, and a strip keeps its own rendering
def _strip(row: tuple[Piece, ...], theme: Theme, width: int, base: str, left: int) -> Strip:
    segments = []
    for roles, pieces in groupby(row, _roles_of):  # few segments, since Textual goes through them many times
        text = "".join(printable(text) for text, _ in pieces)
        segments.append(Segment(text, theme.style(f"{base} {roles}")))
    return Strip(segments).crop_extend(left, left + max(width, 0), theme.style(base))


def _roles_of(piece: Piece) -> str:
    _, roles = piece
    return roles
