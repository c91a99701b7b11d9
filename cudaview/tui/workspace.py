"""Holds the panes of a screen, places them, and knows which is showing in each group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.geometry import Offset, Region, Size
from textual.widget import Widget

from cudaview.errors import CommandError
from cudaview.model.snapshot import Snapshot
from cudaview.tui.layout import Divider, Group, Layout, Plan
from cudaview.tui.pane import Pane
from cudaview.tui.requests import Send, UpdateHint, UpdateViews


class _Position(NamedTuple):
    group: Group
    region: Region


class Workspace(Widget):
    """The panes on screen. The main one is active at the start, and only the user can hide it."""

    DEFAULT_CSS = "Workspace { height: 1fr; overflow: hidden hidden; }"

    def __init__(self, main: Pane, numbered: Sequence[Group], plan: Callable[[Size], Plan], send: Send) -> None:
        # `numbered` has every pane, under the digit that leads to it wherever a plan puts it.
        super().__init__()
        self._numbered, self._plan, self._send = numbered, plan, send
        self.panes = [main, *(pane for panes in numbered for pane in panes if pane is not main)]
        for number, panes in enumerate(numbered, 1):
            for pane in panes:
                pane.number = number
        self.snapshot = Snapshot()
        self.active: Pane = main
        self._main = main
        self.moved: dict[str, int] = {}  # how far the user has moved each divider, by its name
        self.chosen = [main]  # the tab chosen last is the one that its group shows
        self._zoomed = False
        self._pressing: Pane | None = None  # offered with urgent news, and not seen yet
        self._arranged: Layout | None = None
        self._positions: dict[Pane, _Position] = {}  # of the panes on show

    def compose(self) -> ComposeResult:
        yield from self.panes

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.redraw()

    def redraw(self) -> None:
        self._place()
        if self._pressing and self._pressing.unseen and self._can_show(self._pressing):
            self._bring_forward(self._pressing)
            self._place()
        for pane in self._positions:
            pane.show_or_say_why_not(self.snapshot)
        if self._pressing in self._positions:
            self._pressing = None

    def stop_steering(self) -> None:
        """Lets each cursor that the user moved go to wherever the focus really is."""
        for pane in self.panes:
            if pane.steering:
                pane.steering = False
                pane.show_or_say_why_not(self.snapshot)

    # Which panes show

    def offer(self, pane: Pane, insist: bool = False, urgent: bool = False) -> None:
        """Brings a pane forward, unless that would hide the main pane or the active one.

        An urgent one comes forward later, as soon as it can. With `insist`, it hides either.
        """
        if insist or self._can_show(pane):
            self._bring_forward(pane)
            if self.active is not pane and self.active in self._group_of(pane):
                self.active = pane if self._main in self._group_of(pane) else self._main
                if isinstance(self.screen.focused, Pane):  # and not a prompt
                    self.give_focus()
        pane.unseen = True
        if urgent:
            self._pressing = pane

    def _can_show(self, pane: Pane) -> bool:
        group = self._group_of(pane)
        return self._main not in group and self.active not in group

    def choose(self, pane: Pane) -> None:
        """Shows a pane, and makes it the active one."""
        if pane is not self.active:
            self.active.select(None)
        self.active = pane
        self._bring_forward(pane)
        self.redraw()
        self.give_focus()
        self._send(UpdateHint())

    def give_focus(self) -> None:
        self.screen.set_focus(self.active, scroll_visible=False)

    def choose_number(self, number: int) -> None:
        """Goes to the pane with a number, or to the next that has it if the user is there already."""
        if number > len(self._numbered):
            return
        panes = self._numbered[number - 1]
        if self.active in panes:
            self.choose(panes[(panes.index(self.active) + 1) % len(panes)])
        else:
            self.choose(next((pane for pane in panes if pane in self._positions), self.front_of(panes)))

    def cycle(self, direction: int) -> None:
        position = self._groups.index(self._group_of(self.active))
        self.choose(self.front_of(self._groups[(position + direction) % len(self._groups)]))

    def toggle_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self.redraw()

    def _bring_forward(self, pane: Pane) -> None:
        self.chosen = [*(other for other in self.chosen if other is not pane), pane]

    @property
    def _groups(self) -> list[Group]:
        return list(self._arranged.regions) if self._arranged else []

    def _group_of(self, pane: Pane) -> Group:
        # Until there is a layout, every pane is taken to share its place with the main one.
        return next((group for group in self._groups if pane in group), (pane, self._main))

    def front_of(self, group: Group) -> Pane:
        return next((pane for pane in [self.active, *reversed(self.chosen)] if pane in group), group[0])

    # Where they go

    def _place(self) -> None:
        whole = self.size.region
        self._arranged = Layout(self._plan(whole.size), whole, self.moved)
        positions = {self.front_of(group): _Position(group, region) for group, region in self._arranged.regions.items()}
        if self._zoomed:
            positions = {self.active: positions[self.active]._replace(region=whole)}
        if positions == self._positions:
            return
        self._positions = positions
        for pane in self.panes:
            pane.display = pane in positions
        for pane, (group, region) in positions.items():
            pane.put_in(region, group)
        self._send(UpdateViews())

    def on_resize(self) -> None:
        self.redraw()

    def pane_at(self, at: Offset) -> Pane | None:
        return next((pane for pane, position in self._positions.items() if position.region.contains(*at)), None)

    # Resizing

    def divider_at(self, at: Offset) -> Divider | None:
        return self._arranged.divider_at(at.x, at.y) if self._arranged and not self._zoomed else None

    def move_divider(self, divider: Divider, by: int) -> None:
        self.moved[divider.name] = divider.moved + by
        self.redraw()

    def grow(self, upright: bool, by: int) -> None:
        """Makes the active pane wider or taller at its far edge, or at its near one if that is the screen's."""
        region = self._positions[self.active].region
        last = Offset(region.right - 1, region.bottom - 1)
        far = Offset(region.right, last.y) if upright else Offset(last.x, region.bottom)
        near = Offset(region.x, last.y) if upright else Offset(last.x, region.y)
        for edge, direction in ((far, 1), (near, -1)):
            if (divider := self.divider_at(edge)) and divider.upright == upright:
                self.move_divider(divider, direction * by)
                return
        raise CommandError(f"This pane is as {'wide' if upright else 'tall'} as the screen.")

    def reset_sizes(self) -> None:
        self.moved.clear()
        self.redraw()
