"""The tabs in a pane's title. Each has its whole name, and those that do not fit are counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.tui.rows import Row, length

if TYPE_CHECKING:
    from cudaview.tui.pane import Pane


class Tab(NamedTuple):
    pane: Pane  # where a click on it leads
    row: Row


def tabs_that_fit(panes: Sequence[Pane], front: Pane, width: int) -> list[Tab]:
    """Chooses the tabs to draw. The front pane's is always there, and the last ones give way first."""
    shown = list(panes)
    while True:
        tabs = [_tab(pane, front, before) for before, pane in zip([None, *shown], shown, strict=False)]
        after_front = [*panes[panes.index(front) :], *panes]
        if hidden := [pane for pane in after_front[: len(panes)] if pane not in shown]:
            news = ("•" if any(pane.unseen for pane in hidden) else " ", "warning")
            tabs.append(Tab(hidden[0], [(f" +{len(hidden)}", "muted"), news]))
        if len(shown) == 1 or sum(length(tab.row) for tab in tabs) <= width:
            return tabs
        shown.remove(next(pane for pane in reversed(shown) if pane is not front))


def _tab(pane: Pane, front: Pane, before: Pane | None) -> Tab:
    row: Row = []
    if not before or before.number != pane.number:
        is_active = front.has_focus and front.number == pane.number
        row.append((f" {pane.number}" if before else str(pane.number), "accent" if is_active else "type"))
    if pane is front:
        row.append((f" {pane.label} ", "accent bold reverse" if front.has_focus else "bold"))
    else:
        row += [(f" {pane.label}", "muted"), ("•" if pane.unseen else " ", "warning")]
    return Tab(pane, row)
