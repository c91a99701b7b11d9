"""Turns a snapshot into a step of a trace."""

from __future__ import annotations

from collections import defaultdict

from cudaview.model.frames import own_frame
from cudaview.model.gpu import Warp
from cudaview.model.program import Place, Variable
from cudaview.model.snapshot import Snapshot
from cudaview.text import short_name
from cudaview.trace.records import STATE_OF_LETTER, Branch, RecordedPlace, RecordedWarp, Step

_LETTER_OF_STATE = {state: letter for letter, state in STATE_OF_LETTER.items()}
_LONGEST_VALUE = 200


def step_of(snapshot: Snapshot) -> Step:
    step = Step(str(snapshot.stop), _recorded_place(_users_place(snapshot)))
    focus, in_focus = snapshot.focus, snapshot.warp
    if not focus or not in_focus:
        return step
    if kernel := snapshot.kernel(focus.kernel):
        step.kernel = short_name(kernel.name) + kernel.launch
        step.block_size = kernel.block.volume
    step.block = (focus.block.x, focus.block.y, focus.block.z)
    step.warp, step.lane, step.mask = focus.warp, focus.lane, snapshot.named_lanes

    places = {pc: _recorded_place(place) for pc, place in snapshot.places.items()}
    focus_pc = in_focus.lanes[focus.lane].pc
    if focus_pc and not places.get(focus_pc, RecordedPlace()).line:
        places[focus_pc] = step.here  # it is in a library's code, and the stack says which line called that
    for warp in snapshot.warps:
        if (warp.kernel, warp.block) == (in_focus.kernel, in_focus.block):
            _add_warp(step, warp, places)
    for expression, values in snapshot.lane_watches.items():
        step.watches[expression] = {lane: _recorded_value(value) for lane, value in values.items()}
    return step


def _users_place(snapshot: Snapshot) -> Place | None:
    """Where the program is. Unless there is a fault or a frame was chosen, frames in libraries are passed over."""
    if snapshot.frames and snapshot.frame_index == 0 and not snapshot.error_place:
        return snapshot.frames[own_frame(snapshot.frames)]
    if snapshot.place:
        return snapshot.place
    return snapshot.stop.place if snapshot.stop else None


def _add_warp(step: Step, warp: Warp, places: dict[int, RecordedPlace]) -> None:
    """Adds a warp to a step, and those of its places that the step does not have yet."""
    lanes_at: defaultdict[int, int] = defaultdict(int)
    for number, lane in enumerate(warp.lanes):
        if lane.pc is not None:
            lanes_at[lane.pc] |= 1 << number
    branches = []
    for pc, lanes in lanes_at.items():
        place = places.get(pc, RecordedPlace())
        if place not in step.places:
            step.places.append(place)
        branches.append(Branch(lanes, step.places.index(place)))
    states = "".join(_LETTER_OF_STATE[lane.state] for lane in warp.lanes)
    step.warps.append(RecordedWarp(warp.slot, states, tuple(branches)))


def _recorded_place(place: Place | None) -> RecordedPlace:
    return RecordedPlace(place.file, place.line or 0, short_name(place.function)) if place else RecordedPlace()


def _recorded_value(value: Variable) -> str:
    return f"<{value.value}>" if value.error else value.value[:_LONGEST_VALUE]
