from __future__ import annotations

from cudaview.analysis.patterns import Pattern, pattern
from cudaview.model.gpu import Lane, LaneState
from cudaview.model.program import Variable
from cudaview.session.session import View
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row


def value_cells(value: Variable, seen: Pattern, key: int) -> Row:
    mark = seen.marks.get(key)
    roles = "muted" if value.error else "faulted" if mark else "changed" if value.changed else "bold"
    bar = (seen.sparkline.get(key, " "), "faulted" if mark else "occupancy")
    return [
        bar,
        ("*" if value.changed else " ", "changed"),
        (value.value, roles),
        (f" ◂ {mark}" if mark else "", "faulted"),
    ]


class LanesPane(Pane):
    label = "Lanes"
    views = frozenset({View.GPU})

    def _lanes(self) -> list[Lane]:
        warp = self.snapshot.warp
        return [lane for lane in warp.lanes if lane.state is not LaneState.UNUSED] if warp else []

    def build(self) -> list[Row]:
        snapshot, lanes = self.snapshot, self._lanes()
        threads = [str(lane.thread or "") for lane in lanes]
        places = [str(snapshot.places.get(lane.pc or 0, "")) for lane in lanes]
        roomy = self.columns >= (54 if snapshot.lane_values else 40)
        rows, seen = [], pattern(snapshot.lane_values)
        for number, lane in enumerate(lanes):
            glyph, roles = glyphs.LANES[lane.state]
            place = places[number]
            row: Row = [
                (glyphs.FOCUS if number == self.current() else " ", "accent"),
                (f"{number:>2} ", "muted"),
                (threads[number].ljust(max(map(len, threads)) + 1), ""),
                (f"{glyph} {lane.state.value:<10}" if roomy else f"{glyph} ", roles),
            ]
            if value := snapshot.lane_values.get(number):
                line = place if self.columns >= 64 else place[place.rfind(":") :] if ":" in place else ""
                row += [(f"{line:<5}", "muted"), *value_cells(value, seen, number)]
            elif snapshot.lane_values and not roomy:
                row.append((lane.state.value, "muted"))
            else:
                row.append((place, "muted"))
            rows.append(row)
        return rows

    def current(self) -> int | None:
        return self.snapshot.focus.lane if self.snapshot.focus else None

    def moved(self) -> None:
        warp = self.snapshot.warp
        if warp and warp.valid >> self.cursor & 1:
            self.steer("focus_hardware", warp.device, warp.sm, warp.slot, self.cursor)

    def subtitle(self) -> Row:
        warp, values = self.snapshot.warp, list(self.snapshot.lane_values.values())
        if values:
            return [(values[0].name, "bold"), (f": {pattern(self.snapshot.lane_values).words}", "muted")]
        return [(f"warp {warp.slot}, block {warp.block}", "muted")] if warp else []

    def hint(self) -> Row:
        return [("Press w to show an expression in every lane.", "muted")]

    def why_empty(self) -> str:
        return "The focus is on the host. Press h, or choose a warp." if self.snapshot.warps else self.why_no_gpu()
