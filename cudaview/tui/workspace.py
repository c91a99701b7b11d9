"""Holds the panes of a screen, places them, and knows which is showing in each group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region, Size
from textual.widget import Widget

from cudaview.model.snapshot import Snapshot
from cudaview.tui.layout import Group, Plan, placed
from cudaview.tui.pane import Pane
from cudaview.tui.requests import Send, UpdateHint, UpdateViews


class _Position(NamedTuple):
    number: int
    group: Group
    region: Region


class Workspace(Widget):
    """The first pane is the main one. It is active at the start, and only the user can hide it."""

    DEFAULT_CSS = "Workspace { height: 1fr; overflow: hidden hidden; }"

    def __init__(self, panes: Sequence[Pane], plan: Callable[[Size], Plan], send: Send) -> None:
        super().__init__()
        self.panes, self._plan, self._send = panes, plan, send
        self.snapshot = Snapshot()
        self.active = self._main = panes[0]
        self._zoomed = False
        self._chosen = [self._main]  # the tab chosen last is the one that its group shows
        self._pressing: Pane | None = None  # offered with urgent news, and not seen yet
        self._groups: list[Group] = []
        self._positions: dict[Pane, _Position] = {}  # of the panes on show

    def compose(self) -> ComposeResult:
        yield from self.panes

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.redraw()

    def redraw(self) -> None:
        self._place()
        for pane in self._positions:
            pane.show(self.snapshot)

    def stop_steering(self) -> None:
        """Lets each cursor that the user moved go to wherever the focus really is."""
        for pane in self.panes:
            if pane.steering:
                pane.steering = False
                pane.show(self.snapshot)

    # Which panes show

    def offer(self, pane: Pane, insist: bool = False, again_on_resize: bool = False) -> None:
        """Brings a pane forward, unless that would hide the main pane or the active one."""
        group = self._group_of(pane)
        if insist or not (self._main in group or self.active in group):
            self._bring_forward(pane)
            if self.active in group:
                self.active = pane
        pane.unseen = True
        if again_on_resize:
            self._pressing = pane

    def choose(self, pane: Pane) -> None:
        """Shows a pane, and makes it the active one."""
        self.active = pane
        self._bring_forward(pane)
        self.redraw()
        self.give_focus()

    def give_focus(self) -> None:
        self.screen.set_focus(self.active, scroll_visible=False)

    def choose_group(self, number: int) -> None:
        """Goes to a group, or to its next tab if the user is there already."""
        if number > len(self._groups):
            return
        group = self._groups[number - 1]
        if self.active in group:
            self.choose(group[(group.index(self.active) + 1) % len(group)])
        else:
            self.choose(self._front(group))

    def cycle(self, direction: int) -> None:
        position = self._groups.index(self._group_of(self.active))
        self.choose(self._front(self._groups[(position + direction) % len(self._groups)]))

    def toggle_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self.redraw()

    def _bring_forward(self, pane: Pane) -> None:
        self._chosen = [*(other for other in self._chosen if other is not pane), pane]

    def _group_of(self, pane: Pane) -> Group:
        """Until there is a layout, every pane is taken to share its place with the main one."""
        return next((group for group in self._groups if pane in group), (pane, self._main))

    def _front(self, group: Group) -> Pane:
        return next((pane for pane in [self.active, *reversed(self._chosen)] if pane in group), group[0])

    # Where they go

    def _place(self) -> None:
        whole = self.size.region
        regions = dict(placed(self._plan(whole.size), whole))
        self._groups = list(regions)
        positions = {
            self._front(group): _Position(number, group, region)
            for number, (group, region) in enumerate(regions.items(), 1)
        }
        if self._zoomed:
            positions = {self.active: positions[self.active]._replace(region=whole)}
        if positions == self._positions:
            return
        self._positions = positions
        for pane in self.panes:
            pane.display = pane in positions
        for pane, (number, group, region) in positions.items():
            pane.number, pane.tabs, pane.ruled = number, group, region.x > 0
            pane.columns = max(1, region.width - 1 if pane.ruled else region.width)
            pane.lines = max(1, region.height - 1)
            pane.styles.offset = (region.x, region.y)
            pane.styles.width, pane.styles.height = region.size
        self._send(UpdateViews())

    def on_resize(self) -> None:
        self._place()
        if self._pressing and self._pressing.unseen:
            self.offer(self._pressing)
        self.redraw()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Pane) and event.widget is self.screen.focused:
            self.active = event.widget
            self._send(UpdateHint())
