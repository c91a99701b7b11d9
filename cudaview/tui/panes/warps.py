"""The warps of one SM, each as a strip of lanes."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.gpu import LaneState, Warp, bits
from cudaview.model.snapshot import View
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import LANES_IN_A_GROUP, in_groups
from cudaview.tui.requests import (
    FocusGpu,
    FocusNeighbourLane,
)
from cudaview.tui.rows import Row

_STRIP_START = 4  # the column of lane 0


class WarpsPane(Pane):
    label = "Warps"
    views = frozenset({View.GPU})

    _warps: Sequence[Warp] = ()

    def build(self) -> list[Row]:
        seats = self.appearance.filter.seats(self.snapshot.groups)
        self._warps = [warp for warp in self.snapshot.warps if seats is None or warp.seat in seats]
        return []

    def count(self) -> int:
        return len(self._warps)

    def row(self, index: int) -> Row:
        warp, focus = self._warps[index], self.snapshot.focus
        cells = [glyphs.LANES[lane.state] for lane in warp.lanes]
        marker = " "
        if focus and focus.warp == warp.slot:
            marker = glyphs.FOCUS
            if focus.lane < len(cells):
                glyph, roles = cells[focus.lane]
                cells[focus.lane] = (glyph, f"{roles} reverse")
        return [(marker, "accent"), (f"{warp.slot:>2}", "muted"), *in_groups(cells), (f" {self._where(warp)}", "muted")]

    def _where(self, warp: Warp) -> str:
        place = self.snapshot.places.get(warp.pc)
        line = f":{place.line}" if place and place.line else ""
        if self.columns < 52:
            return line
        return f"{line:<5} {warp.block}" if self.columns < 80 else f"block {warp.block}  {place or ''}"

    def current(self) -> int | None:
        warp = self.snapshot.warp
        return self._warps.index(warp) if warp and warp in self._warps else None

    def moved(self) -> None:
        if self.count():
            warp = self._warps[self.cursor]
            self.steer(FocusGpu(warp.device, warp.sm, warp.slot))

    def clicked(self, column: int) -> None:
        warp, offset = self._warps[self.cursor], column - _STRIP_START
        lane = offset - offset // (LANES_IN_A_GROUP + 1)
        self.steer(FocusGpu(warp.device, warp.sm, warp.slot, lane if lane in bits(warp.valid) else None))

    def move_sideways(self, direction: int) -> None:
        self.send(FocusNeighbourLane(forwards=direction > 0))

    def subtitle(self) -> Row:
        warps = self.snapshot.warps
        if warps and len(self._warps) < len(warps):
            return [
                (f"{len(self._warps)} of {len(warps)} on SM {warps[0].sm}: {self.appearance.filter.text}", "warning")
            ]
        return [(f"{len(warps)} on SM {warps[0].sm}", "muted")] if warps else []

    def hint(self) -> Row:
        names = {state: state.value for state in LaneState if state is not LaneState.UNUSED}
        names[LaneState.WAITING] = "waiting at a barrier"
        return [piece for state, name in names.items() for piece in (glyphs.LANES[state], (f" {name}  ", "muted"))]

    def why_empty(self) -> str:
        return "No warp of this SM passes the filter. F changes it." if self.snapshot.warps else self.why_no_gpu()
