"""Holds the panes, places them, and knows which is showing in each group."""

from __future__ import annotations

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.widget import Widget

from cudaview.model.findings import errors
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.output import Output
from cudaview.session.session import View
from cudaview.tui.layout import Group, arrange
from cudaview.tui.pane import Look, Pane
from cudaview.tui.panes.breakpoints import BreakpointsPane
from cudaview.tui.panes.devices import DevicesPane
from cudaview.tui.panes.findings import FindingsPane
from cudaview.tui.panes.lanes import LanesPane
from cudaview.tui.panes.logs import ConsolePane, OutputPane
from cudaview.tui.panes.memory import MemoryPane
from cudaview.tui.panes.places import PlacesPane
from cudaview.tui.panes.sms import SmsPane
from cudaview.tui.panes.source import SourcePane
from cudaview.tui.panes.stack import StackPane
from cudaview.tui.panes.threads import ThreadsPane
from cudaview.tui.panes.values import ValuesPane
from cudaview.tui.panes.variables import LocalsPane, RegistersPane
from cudaview.tui.panes.warps import WarpsPane

_PLAIN_PANES = (
    *(DevicesPane, SmsPane, WarpsPane, LanesPane, StackPane),
    *(ThreadsPane, BreakpointsPane, LocalsPane, RegistersPane, FindingsPane, PlacesPane),
)


class Workspace(Widget):
    DEFAULT_CSS = "Workspace { height: 1fr; overflow: hidden hidden; }"

    def __init__(self, look: Look, output: Output, console: Output) -> None:
        super().__init__()
        self.source, self.output, self.console = SourcePane(look), OutputPane(look, output), ConsolePane(look, console)
        self.values, self.memory = ValuesPane(look), MemoryPane(look)
        plain = (pane(look) for pane in _PLAIN_PANES)
        panes = (self.source, *plain, self.output, self.console, self.values, self.memory)
        self.panes: dict[str, Pane] = {pane.label.lower(): pane for pane in panes}
        self.snapshot = Snapshot()
        self.active = "source"
        self.zoomed = False
        self._chosen = ["source"]  # the tab chosen last is the one that its group shows
        self._groups: list[Group] = []
        self._shape: tuple[bool | None, int, int] = (None, 2, 108)  # on the GPU, rows of devices, SMs
        self._placed: object = None

    def compose(self) -> ComposeResult:
        yield from self.panes.values()

    @property
    def views(self) -> set[View]:
        # The header and the layout need the first two, whatever is on show.
        return {View.GPU, View.SOURCE}.union(*(pane.views for pane in self.panes.values() if pane.display))

    def show(self, snapshot: Snapshot) -> None:
        before, self.snapshot = self.snapshot, snapshot
        if snapshot.phase is Phase.STOPPED and snapshot.frames + snapshot.devices:
            rows = len(snapshot.devices) + len(snapshot.kernels)
            sm_count = max((device.sm_count for device in snapshot.devices), default=108)
            self._shape = (bool(snapshot.sms) or snapshot.is_dump, rows, sm_count)
        if {finding.id for finding in snapshot.findings} - {finding.id for finding in before.findings}:
            self.offer("findings", insist=snapshot.phase is Phase.FAILED)
        self.redraw()

    def redraw(self) -> None:
        self._place()
        for pane in self.panes.values():
            if pane.display:
                pane.show(self.snapshot)

    def offer(self, name: str, insist: bool = False) -> None:
        """Bring a pane forward, unless that would hide the source or the pane in use."""
        if insist or not {"source", self.active} & set(self._group_of(name)):
            self._chosen.append(name)
            self.active = name if self.active in self._group_of(name) else self.active
        self.panes[name].unseen = True

    def choose(self, name: str) -> None:
        self.active = name
        self._chosen = [*(one for one in self._chosen if one != name), name]
        self.redraw()
        self.give_focus()

    def give_focus(self) -> None:
        self.screen.set_focus(self.panes[self.active], scroll_visible=False)

    def choose_group(self, number: int) -> None:
        """Or its next tab, if the user is there already."""
        if number <= len(self._groups):
            group = self._groups[number - 1]
            self.choose(
                group[(group.index(self.active) + 1) % len(group)] if self.active in group else self._front(group)
            )

    def cycle(self, direction: int) -> None:
        position = self._groups.index(self._group_of(self.active))
        self.choose(self._front(self._groups[(position + direction) % len(self._groups)]))

    def _group_of(self, name: str) -> Group:
        return next((group for group in self._groups if name in group), (name, "source"))

    def _front(self, group: Group) -> str:
        return next((name for name in [self.active, *reversed(self._chosen)] if name in group), group[0])

    def _place(self) -> None:
        width, height = self.size
        regions = arrange(width, height, *self._shape)
        self._groups = list(regions)
        fronts = {
            self._front(group): (number, group, region) for number, (group, region) in enumerate(regions.items(), 1)
        }
        if self.zoomed:
            fronts = {self.active: (*fronts[self.active][:2], Region(0, 0, width, height))}
        if fronts == self._placed:
            return
        self._placed = fronts
        for name, pane in self.panes.items():
            pane.display = name in fronts
            if name in fronts:
                pane.number, group, region = fronts[name]
                pane.tabs, pane.ruled = [self.panes[one] for one in group], region.x > 0
                pane.columns, pane.lines = max(1, region.width - pane.ruled), max(1, region.height - 1)
                pane.styles.offset, (pane.styles.width, pane.styles.height) = (region.x, region.y), region.size
        self.source.ask("views_changed")

    def on_resize(self) -> None:
        self._place()
        if self.panes["findings"].unseen and errors(
            self.snapshot.findings
        ):  # they may have come before there was a layout
            self.offer("findings")
        self.redraw()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.screen.focused and event.widget.id in self.panes:
            self.active = event.widget.id
            self.source.ask("cursor_moved")
