"""The lanes of the warp in focus."""

from __future__ import annotations

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import Lane, LaneState
from cudaview.model.program import Place
from cudaview.model.snapshot import View
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import value_cells
from cudaview.tui.requests import (
    FocusGpu,
    Send,
)
from cudaview.tui.rows import Row


class LanesPane(Pane):
    label = "Lanes"
    views = frozenset({View.GPU})

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self._lanes: list[Lane] = []
        self._pattern = pattern({})  # of the newest watch
        self._thread_width = 0

    def build(self) -> list[Row]:
        warp = self.snapshot.warp
        self._lanes = [lane for lane in warp.lanes if lane.state is not LaneState.UNUSED] if warp else []
        self._pattern = pattern(self.snapshot.lane_values)
        self._thread_width = max((len(str(lane.thread or "")) for lane in self._lanes), default=0)
        return []

    def count(self) -> int:
        return len(self._lanes)

    def row(self, index: int) -> Row:
        lane, values = self._lanes[index], self.snapshot.lane_values
        glyph, roles = glyphs.LANES[lane.state]
        place = self.snapshot.places.get(lane.pc or 0, Place())
        roomy = self.columns >= (54 if values else 40)
        row: Row = [
            (glyphs.FOCUS if index == self.current() else " ", "accent"),
            (f"{index:>2} ", "muted"),
            (str(lane.thread or "").ljust(self._thread_width + 1), ""),
            (f"{glyph} {lane.state.value:<10}" if roomy else f"{glyph} ", roles),
        ]
        if index in values:
            return [
                *row,
                (f"{self._beside_a_value(place):<5}", "muted"),
                *value_cells(values[index], self._pattern, index),
            ]
        if values and not roomy:
            return [*row, (lane.state.value, "muted")]
        return [*row, (str(place), "muted")]

    def _beside_a_value(self, place: Place) -> str:
        """As much of a place as there is room for."""
        if self.columns >= 64:
            return str(place)
        return f":{place.line}" if place.file_line else ""

    def current(self) -> int | None:
        return self.snapshot.focus.lane if self.snapshot.focus else None

    def moved(self) -> None:
        warp = self.snapshot.warp
        if warp and warp.valid >> self.cursor & 1:
            self.steer(FocusGpu(warp.device, warp.sm, warp.slot, self.cursor))

    def subtitle(self) -> Row:
        warp, values = self.snapshot.warp, list(self.snapshot.lane_values.values())
        if values:
            return [(values[0].name, "bold"), (f": {self._pattern.words}", "muted")]
        return [(f"warp {warp.slot}, block {warp.block}", "muted")] if warp else []

    def hint(self) -> Row:
        return [(f"Press {self.appearance.key('watch')} to show an expression in every lane.", "muted")]

    def why_empty(self) -> str:
        on_host = f"The focus is on the host. Press {self.appearance.key('toggle-host')}, or choose a warp."
        return on_host if self.snapshot.warps else self.why_no_gpu()
