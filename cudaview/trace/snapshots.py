"""Turns a step of a trace back into a snapshot, for the panes that show a live program.

A trace holds no device, SM, thread index or PC. Each PC here is only a key to the snapshot's `places`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from cudaview.model.findings import Finding
from cudaview.model.gpu import LANES, Dim3, Focus, Lane, LaneState, Warp, bits
from cudaview.model.program import Place, SourceFile, Variable
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.trace.records import STATE_OF_LETTER, Branch, RecordedPlace, RecordedWarp, Step
from cudaview.trace.timeline import Timeline

_UNKNOWN = -1  # for a device, an SM or a kernel's id
_ALL_LANES = (1 << LANES) - 1


@dataclass(frozen=True)
class Excerpt(SourceFile):
    """Only some lines of a file."""

    numbers: tuple[int, ...] = ()  # of each of `lines`, in rising order


class Snapshots:
    """Makes the snapshot of any step of a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._excerpts: dict[str, Excerpt] = {}

    def of(self, step: Step, slot: int | None, lane: int | None, findings: tuple[Finding, ...]) -> Snapshot:
        """Makes a step's snapshot, with the focus on the given warp and lane, or else where it was recorded."""
        here, snapshot = _place(step.here), Snapshot()
        if chosen := step.warp_in(slot):
            snapshot = _block(step, chosen, lane)
            if chosen.slot != step.warp or lane is not None:
                here = _place_in_focus(snapshot) or here
        source = self._excerpt(here.file)
        return replace(snapshot, phase=Phase.STOPPED, findings=findings, frames=(here,), source=source)

    def _excerpt(self, path: str) -> Excerpt:
        lines = self._timeline.sources.get(path, {})
        # The timeline of an open session can grow.
        if path not in self._excerpts or len(self._excerpts[path].numbers) != len(lines):
            numbers = tuple(sorted(lines))
            self._excerpts[path] = Excerpt(path, tuple(lines[number] for number in numbers), numbers=numbers)
        return self._excerpts[path]


def _block(step: Step, chosen: RecordedWarp, lane: int | None) -> Snapshot:
    block = Dim3(*step.block) if step.block else Dim3(0)
    warps = tuple(_warp(warp.slot, block, warp.states, warp.branches) for warp in step.warps)
    places = {
        _stand_in_pc(number, branch): _place(step.places[branch.place])
        for warp in step.warps
        for number, branch in enumerate(warp.branches[:LANES])
        if 0 <= branch.place < len(step.places)
    }
    in_focus, recorded_lane = warps[step.warps.index(chosen)], step.lane % LANES
    was_in_focus = chosen.slot == step.warp
    if lane is None:
        lane = recorded_lane if was_in_focus else max(0, in_focus.first_lane)
    focus = Focus(_UNKNOWN, _UNKNOWN, chosen.slot, lane, _UNKNOWN, block, Dim3(_UNKNOWN))
    snapshot = Snapshot(focus=focus, warps=warps, places=places)
    if not was_in_focus:
        return snapshot  # the mask and the watches were read in one warp only
    watches = {
        expression: {number: Variable(expression, text) for number, text in texts.items()}
        for expression, texts in step.watches.items()
    }
    at_the_collective = in_focus.lanes[lane].pc == in_focus.lanes[recorded_lane].pc
    return replace(snapshot, lane_watches=watches, named_lanes=step.mask if at_the_collective else None)


@lru_cache(maxsize=256)  # most warps of a step are as they were at the step before
def _warp(slot: int, block: Dim3, letters: str, branches: tuple[Branch, ...]) -> Warp:
    pcs: dict[int, int] = {}
    for number, branch in enumerate(branches[:LANES]):
        pcs |= dict.fromkeys(bits(branch.lanes & _ALL_LANES), _stand_in_pc(number, branch))
    states = [STATE_OF_LETTER.get(letter, LaneState.UNUSED) for letter in letters[:LANES].ljust(LANES)]
    lanes = tuple(Lane(state, pc=pcs.get(number)) for number, state in enumerate(states))
    active = divergent = 0
    for number, state in enumerate(states):
        if state is LaneState.DIVERGENT:
            divergent |= 1 << number
        elif state not in (LaneState.EXITED, LaneState.UNUSED):
            active |= 1 << number
    pc = next((pcs[number] for number in bits(active or divergent) if number in pcs), 0)
    return Warp(_UNKNOWN, _UNKNOWN, slot, _UNKNOWN, block, pc, active, divergent, lanes)


def _stand_in_pc(number: int, branch: Branch) -> int:
    # Two branches of a warp can be on one line, and they still get different PCs. None gets 0.
    return branch.place * LANES + number + 1


def _place_in_focus(snapshot: Snapshot) -> Place | None:
    if not snapshot.warp or not snapshot.focus:
        return None
    return snapshot.places.get(snapshot.warp.lanes[snapshot.focus.lane].pc or 0)


def _place(recorded: RecordedPlace) -> Place:
    return Place(function=recorded.function, file=recorded.file, line=recorded.line or None)
