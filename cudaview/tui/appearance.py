"""The user's choices of how things are shown, which every pane and bar shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby

from rich.segment import Segment
from textual.strip import Strip

from cudaview.analysis.filters import Filter
from cudaview.text import printable, short_name
from cudaview.tui.actions import KEYMAPS
from cudaview.tui.rows import Piece, Row, cut
from cudaview.tui.theme import Theme

ON_BACKGROUND, ON_BAR, ON_SELECTION = "text on-background", "text on-bar", "text on-selection"


@dataclass
class Appearance:
    theme: Theme
    ascii_only: bool = False
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the user's own, by the id of their action
    full_names: bool = False
    filter: Filter = field(default_factory=Filter)

    def name(self, text: str) -> str:
        """A C++ name, in full or shortened."""
        return text if self.full_names else short_name(text)

    def key(self, action_id: str) -> str:
        """The key of an action, as a message names it."""
        return self._key_labels[action_id]

    @cached_property
    def _key_labels(self) -> dict[str, str]:
        actions = (action for keymap in KEYMAPS for action in keymap.rebound(self.keys).actions)
        return {action.id: action.key_label or f"Ctrl-P, “{action.title}”," for action in actions}

    def strip(self, row: Row, width: int, base: str = ON_BACKGROUND) -> Strip:
        """Draws a row. This is the one way onto the screen: no markup or control gets through, and a cut is marked."""
        return _strip(tuple(row), self.theme, width, base)


@lru_cache(maxsize=1024)  # rows come back as the user steps and scrolls, and a strip keeps its own rendering
def _strip(row: tuple[Piece, ...], theme: Theme, width: int, base: str) -> Strip:
    segments = []
    for roles, pieces in groupby(
        cut(list(row), width), _roles_of
    ):  # few segments, since Textual goes through them many times
        text = "".join(printable(text) for text, _ in pieces)
        segments.append(Segment(text, theme.style(f"{base} {roles}")))
    return Strip(segments).crop_extend(0, max(width, 0), theme.style(base))


def _roles_of(piece: Piece) -> str:
    _, roles = piece
    return roles
