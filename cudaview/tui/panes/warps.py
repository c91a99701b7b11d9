from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.gpu import LaneState, Warp, bits
from cudaview.session.session import View
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row

_STRIP_START = 4


class WarpsPane(Pane):
    label = "Warps"
    views = frozenset({View.GPU})

    _warps: Sequence[Warp] = ()

    def build(self) -> list[Row]:
        seats = self.look.filter.seats(self.snapshot.groups)
        self._warps = [warp for warp in self.snapshot.warps if seats is None or warp[:3] in seats]
        return []

    def count(self) -> int:
        return len(self._warps)

    def row(self, index: int) -> Row:
        warp, focus = self._warps[index], self.snapshot.focus
        lane_in_focus = focus.lane if focus and focus.warp == warp.slot else None
        row: Row = [(" " if lane_in_focus is None else glyphs.FOCUS, "accent"), (f"{warp.slot:>2}", "muted")]
        for number, lane in enumerate(warp.lanes):
            glyph, roles = glyphs.LANES[lane.state]
            row += [(" ", "")] * (number % 8 == 0) + [(glyph, roles + " reverse" * (number == lane_in_focus))]
        return [*row, (f" {self._where(warp)}", "muted")]

    def _where(self, warp: Warp) -> str:
        place = self.snapshot.places.get(warp.pc)
        line = f":{place.line}" if place and place.line else ""
        if self.columns < 52:
            return line
        return f"{line:<5} {warp.block}" if self.columns < 80 else f"block {warp.block}  {place or ''}"

    def current(self) -> int | None:
        return self._warps.index(warp) if (warp := self.snapshot.warp) and warp in self._warps else None

    def moved(self) -> None:
        if self.count():
            warp = self._warps[self.cursor]
            self.steer("focus_hardware", warp.device, warp.sm, warp.slot)

    def clicked(self, column: int) -> None:
        warp, offset = self._warps[self.cursor], column - _STRIP_START
        lane = offset - offset // 9
        self.steer("focus_hardware", warp.device, warp.sm, warp.slot, lane if lane in bits(warp.valid) else None)

    def action_sideways(self, direction: int) -> None:
        self.ask("next_lane" if direction > 0 else "previous_lane")

    def subtitle(self) -> Row:
        warps = self.snapshot.warps
        if warps and len(self._warps) < len(warps):
            return [(f"{len(self._warps)} of {len(warps)} on SM {warps[0].sm}: {self.look.filter.text}", "warning")]
        return [(f"{len(warps)} on SM {warps[0].sm}", "muted")] if warps else []

    def hint(self) -> Row:
        names = {state: state.value for state in LaneState if state is not LaneState.UNUSED}
        names[LaneState.WAITING] = "waiting at a barrier"
        return [piece for state, name in names.items() for piece in (glyphs.LANES[state], (f" {name}  ", "muted"))]

    def why_empty(self) -> str:
        return "No warp of this SM passes the filter. F changes it." if self.snapshot.warps else self.why_no_gpu()
