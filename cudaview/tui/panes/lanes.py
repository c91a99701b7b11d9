"""The lanes of the warp in focus."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import Lane, LaneState
from cudaview.model.line_accesses import LineAccess
from cudaview.model.program import Place
from cudaview.model.snapshot import View
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import value_cells
from cudaview.tui.requests import (
    FocusGpu,
    ReadAccesses,
    Send,
)
from cudaview.tui.rows import Row, length


class LanesPane(Pane):
    label = "Lanes"
    views = frozenset({View.GPU})

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self._lanes: list[Lane] = []
        self._pattern = pattern({})  # of the newest watch
        self._thread_width = self._first_column = 0
        self.moment: object = None  # the stop, the warp and the PC that the accesses are of
        self._accesses: list[LineAccess] = []
        self._widths: list[tuple[int, int]] = []  # of each one's places and values

    def build(self) -> list[Row]:
        snapshot, warp = self.snapshot, self.snapshot.warp
        self._lanes = [lane for lane in warp.lanes if lane.state is not LaneState.UNUSED] if warp else []
        self._pattern = pattern(snapshot.lane_values)
        self._thread_width = max((len(str(lane.thread or "")) for lane in self._lanes), default=0)
        moment = (id(snapshot.stop), warp.seat, warp.lanes[snapshot.focus.lane].pc) if warp and snapshot.focus else None
        if moment != self.moment:
            self.moment, self._accesses = moment, []
            if moment and not snapshot.variables:
                self.send(ReadAccesses())
        self._lay_out()
        return []

    def take_accesses(self, moment: object, accesses: Sequence[LineAccess]) -> None:
        if moment == self.moment:
            self._accesses = [each for each in accesses if each.lanes]
            self.show(self.snapshot)
            self.refresh()

    def _lay_out(self) -> None:
        lanes = range(len(self._lanes))
        self._widths = [
            (max(len(each.place(lane)) for lane in lanes), max(len(each.value(lane)) for lane in lanes))
            for each in self._accesses
        ]
        self._first_column = max((length(self._start_of(lane)) for lane in lanes), default=0) if self._accesses else 0
        titles = [
            (f"{each.title:<{sum(widths) + 1}}  ", "muted")
            for each, widths in zip(self._accesses, self._widths, strict=True)
        ]
        self._widths = [
            (place, len(title) - place - 3) for (title, _), (place, _) in zip(titles, self._widths, strict=True)
        ]
        self.headings = [[(" " * self._first_column, ""), *titles]] if titles else []

    def count(self) -> int:
        return len(self._lanes)

    def row(self, index: int) -> Row:
        row = self._start_of(index)
        row.append((" " * (self._first_column - length(row)), ""))
        for access, (place_width, value_width) in zip(self._accesses, self._widths, strict=True):
            touched = access.lanes.get(index)
            is_bad = touched and not all(map(math.isfinite, touched.values or ()))
            row.append((f"{access.place(index):<{place_width}} ", "type" if touched else "muted"))
            row.append((f"{access.value(index):<{value_width}}  ", "faulted" if is_bad else "bold"))
        return row

    def _start_of(self, index: int) -> Row:
        """A lane's own state, and its value of the newest watch."""
        lane, values = self._lanes[index], self.snapshot.lane_values
        glyph, roles = glyphs.LANES[lane.state]
        place = self.snapshot.places.get(lane.pc or 0, Place())
        roomy = self.columns >= (54 if values else 40) and not self._accesses
        row: Row = [
            (glyphs.FOCUS if index == self.current() else " ", "accent"),
            (f"{index:>2} ", "muted"),
            (
                str(lane.thread or "").ljust(self._thread_width + 1)
                if self.columns >= 44 or not self._accesses
                else "",
                "",
            ),
            (f"{glyph} {lane.state.value:<10}" if roomy else f"{glyph} ", roles),
        ]
        if self._accesses:
            return [*row, *value_cells(values[index], self._pattern, index), ("  ", "")] if index in values else row
        if index in values:
            beside = (f"{self._beside_a_value(place):<5}", "muted")
            return [*row, beside, *value_cells(values[index], self._pattern, index)]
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
        if any("?" in (each.place(self.cursor), each.value(self.cursor)) for each in self._accesses):
            return [(f"A ? is not known until the warp is nearer. {self.appearance.key('next')} steps on.", "muted")]
        return [(f"Press {self.appearance.key('watch')} to show an expression in every lane.", "muted")]

    def why_empty(self) -> str:
        on_host = f"The focus is on the host. Press {self.appearance.key('toggle-host')}, or choose a warp."
        return on_host if self.snapshot.warps else self.why_no_gpu()
