"""Clicks, drags and the wheel. They are taken in order with the keys, and not through each widget's own queue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual import events
from textual.geometry import Offset

from cudaview.tui.layout import Divider
from cudaview.tui.pane import Pane
from cudaview.tui.selection import Point, Selection

if TYPE_CHECKING:
    from cudaview.tui.screen import PaneScreen

_LEFT_BUTTON = 1
_WHEEL_STEP = 3


class Mouse:
    """A drag on a pane's title or left edge resizes it, and one inside it selects text and copies that."""

    def __init__(self, screen: PaneScreen) -> None:
        self._screen = screen
        self._pressed_at: Offset | None = None
        self._has_moved = False
        self._divider: Divider | None = None
        self._pane: Pane | None = None
        self._anchor = Point(0, 0)

    def take(self, event: events.MouseEvent) -> None:
        at = Offset(event.x, event.y - self._screen.header_height)  # from the corner of the workspace
        match event:
            case events.MouseScrollUp():
                self._scroll(at, -1)
            case events.MouseScrollDown():
                self._scroll(at, 1)
            case events.MouseScrollLeft() | events.MouseScrollRight():
                if pane := self._screen.workspace.pane_at(at):
                    pane.move_sideways(-1 if isinstance(event, events.MouseScrollLeft) else 1)
            case events.MouseDown(button=button) if button == _LEFT_BUTTON:
                self._press(at)
            case events.MouseMove(button=button) if button == _LEFT_BUTTON and self._pressed_at is not None:
                self._drag(self._pressed_at, at)
            case events.MouseUp() if self._pressed_at is not None:
                self._release(at)

    def _scroll(self, at: Offset, direction: int) -> None:
        if self._screen.overlay.dialog:
            self._screen.overlay.take_key("up" if direction < 0 else "down")
        elif pane := self._screen.workspace.pane_at(at):
            pane.scroll_rows(direction * _WHEEL_STEP)

    def _press(self, at: Offset) -> None:
        screen, workspace = self._screen, self._screen.workspace
        screen.clear_message()
        self._pressed_at = None
        if screen.overlay.dialog:
            screen.overlay.click(at.x, at.y + screen.header_height)
        elif at.y + screen.header_height == screen.app.size.height - 1:
            screen.footer.click(at.x)
        else:
            workspace.active.select(None)
            self._pressed_at, self._has_moved = at, False
            self._divider, self._pane = workspace.divider_at(at), workspace.pane_at(at)
            if self._pane:
                self._anchor = self._pane.point_at(at)

    def _drag(self, start: Offset, at: Offset) -> None:
        if at == start and not self._has_moved:
            return
        self._has_moved = True
        workspace = self._screen.workspace
        if self._divider:
            workspace.move_divider(self._divider, at.x - start.x if self._divider.upright else at.y - start.y)
        elif self._pane:
            if workspace.active is not self._pane:
                workspace.choose(self._pane)
            self._pane.scroll_towards(at.y)
            self._pane.select(Selection(self._anchor, self._pane.point_at(at)))

    def _release(self, at: Offset) -> None:
        pane, self._pressed_at = self._pane, None
        if not pane or (self._has_moved and self._divider):
            return
        if self._has_moved:
            self._screen.copy_text(pane.selected_text())
        elif pane is self._screen.workspace.pane_at(at):
            self._screen.workspace.choose(pane)
            pane.click(at)
