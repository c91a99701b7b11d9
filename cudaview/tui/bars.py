"""The lines above and below the panes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cudaview.tui.actions import Action
from cudaview.tui.appearance import ON_BAR, Appearance
from cudaview.tui.rows import Row

_ALWAYS_OFFERED = 2  # the last actions in the footer, which are help and quit


class Bar(Widget):
    """A few rows across the whole screen."""

    ALLOW_SELECT = False

    def __init__(self, appearance: Appearance, height: int = 1, base: str = ON_BAR) -> None:
        super().__init__()
        self.auto_links = False
        self.styles.height = height
        self._appearance, self._base = appearance, base
        self._rows: Sequence[Row] = []

    def show(self, *rows: Row) -> None:
        before, self._rows = self._rows, rows
        for y, row in enumerate(rows):
            if y >= len(before) or row != before[y]:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        return self._appearance.strip(self._rows[y] if y < len(self._rows) else [], self.size.width, self._base)


class Footer(Bar):
    """The keys that are of most use now. Each can be clicked."""

    def __init__(self, appearance: Appearance, perform: Callable[[Action[Any]], None]) -> None:
        super().__init__(appearance)
        self._perform = perform
        self._offered: list[Action[Any]] = []

    def offer(self, actions: Sequence[Action[Any]], width: int) -> None:
        self._offered = list(actions)
        while sum(map(_width, self._offered)) > width and len(self._offered) > _ALWAYS_OFFERED:
            del self._offered[-_ALWAYS_OFFERED - 1]
        row: Row = []
        for action in self._offered:
            row += [(f" {action.key_label}", "accent bold"), (f" {action.footer} ", "")]
        self.show(row)

    def click(self, x: int) -> None:
        end = 0
        for action in self._offered:
            end += _width(action)
            if x < end:
                self._perform(action)
                return


def _width(action: Action[Any]) -> int:
    return len(f" {action.key_label} {action.footer} ")
