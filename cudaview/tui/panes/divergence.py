"""How the warp in focus has come apart, and how many threads of its block wait."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import LANES, LaneState, Warp, bits
from cudaview.model.program import Place, Variable
from cudaview.text import numbered
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import LANES_IN_A_GROUP, in_groups, sparkline_cell
from cudaview.tui.rows import Piece, Row, wrapped

_LABEL = 10  # columns
_ALL_LANES = (1 << LANES) - 1
_RULER = "".join(f" {first:<{LANES_IN_A_GROUP}}" for first in range(0, LANES, LANES_IN_A_GROUP))


class DivergencePane(Pane):
    """Sets the mask of a collective against the lanes that came to it, beside each watch and each branch."""

    label = "Divergence"
    has_cursor = False
    block_size = 0  # threads; the screen sets it

    def build(self) -> list[Row]:
        snapshot = self.snapshot
        if not snapshot.warp or not snapshot.focus:
            return []
        rows = list(self._mask_rows(snapshot.warp, snapshot.focus.lane))
        rows += [_watch_row(expression, values) for expression, values in snapshot.lane_watches.items()]
        if rows:
            rows.insert(0, [_label(""), (_RULER, "muted")])
        rows += self._phrase_rows("split", self._branches(snapshot.warp), "")
        return rows + self._phrase_rows("arrived", self._arrivals(), "waiting")

    def _mask_rows(self, warp: Warp, lane_in_focus: int) -> Iterator[Row]:
        if self.snapshot.named_lanes is None:
            return
        named, pc = self.snapshot.named_lanes & _ALL_LANES, warp.lanes[lane_in_focus].pc
        there = sum(1 << number for number, lane in enumerate(warp.lanes) if pc is not None and lane.pc == pc)
        yield _mask_row("mask", named, absent=named & ~there)
        yield _mask_row("active", there, absent=0)

    def _branches(self, warp: Warp) -> list[str]:
        lanes_at: defaultdict[int, list[int]] = defaultdict(list)
        for number, lane in enumerate(warp.lanes):
            if lane.pc is not None:
                lanes_at[lane.pc].append(number)
        if len(lanes_at) < 2:
            return []
        return [f"{numbered('lane', lanes)} at {_name(self._place_at(pc))}" for pc, lanes in lanes_at.items()]

    def _arrivals(self) -> list[str]:
        waiting = LaneState.WAITING  # looked up once, and not for each of 1,024 lanes
        at_pc = Counter([lane.pc for warp in self.snapshot.warps for lane in warp.lanes if lane.state is waiting])
        at_place: Counter[Place] = Counter()
        for pc, count in at_pc.items():
            at_place[self._place_at(pc)] += count
        phrases: list[str] = []
        for place, count in at_place.most_common():
            who = str(count) if phrases else f"{count} of {self.block_size} threads wait"
            phrases.append(f"{who} at {_name(place)}")
        return phrases

    def _place_at(self, pc: int | None) -> Place:
        return self.snapshot.places.get(pc or 0, Place())

    def _phrase_rows(self, label: str, phrases: Sequence[str], roles: str) -> list[Row]:
        lines = wrapped("; ".join(phrases), self.columns - _LABEL - 1, roles, " ")
        return [[_label("" if number else label), *line] for number, line in enumerate(lines)]

    def why_empty(self) -> str:
        return "No split, mask, watch or waiting thread is known at this stop." if self.snapshot.warp else ""


def _name(place: Place) -> str:
    return str(place) or "an unknown place"


def _label(text: str) -> Piece:
    return f" {text}"[:_LABEL].ljust(_LABEL), "muted"


def _mask_row(label: str, mask: int, absent: int) -> Row:
    cells: Row = [("·", "exited")] * LANES
    for lane in bits(mask):
        cells[lane] = ("■", "faulted" if absent >> lane & 1 else "active")
    return [_label(label), *in_groups(cells), (f"  {mask:#010x}", "muted")]


def _watch_row(expression: str, values: Mapping[int, Variable]) -> Row:
    in_lanes = pattern(values)
    note = in_lanes.words
    if in_lanes.marks:
        first = next(iter(in_lanes.marks))
        note += f"; lane {first} = {values[first].value}"
    cells = [sparkline_cell(in_lanes, lane) for lane in range(LANES)]
    return [_label(expression), *in_groups(cells), (f"  {note}", "muted")]
