"""Puts each stop of a session on a timeline, and appends it to a file as it goes."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from typing import BinaryIO

import msgspec

from cudaview.errors import CudaviewError
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Warp
from cudaview.model.program import Place
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.report.keys import of_finding
from cudaview.session.session import Session
from cudaview.text import short_name
from cudaview.trace.records import FORMAT, LETTERS, VERSION, Header, Record, Source, Spot, Step, Strip, Verdicts
from cudaview.trace.timeline import Timeline, is_trace

_LETTER = {state: letter for letter, state in LETTERS.items()}
_AROUND = 3  # source lines on each side


def _spot(place: Place | None) -> Spot:
    return Spot(place.file, place.line or 0, short_name(place.function)) if place else Spot()


def step_of(snapshot: Snapshot) -> Step:
    in_library = snapshot.frame_index == 0 and not snapshot.error_place and snapshot.frames
    here = snapshot.frames[own_frame(snapshot.frames)] if in_library else snapshot.place
    step, focus = (
        Step(str(snapshot.stop), _spot(here or (snapshot.stop.place if snapshot.stop else None))),
        snapshot.focus,
    )
    if not focus or not (warp := snapshot.warp):
        return step
    numbers: dict[Spot, int] = {}

    def strip(one: Warp) -> Strip:
        masks: defaultdict[int | None, int] = defaultdict(int)
        for number, lane in enumerate(one.lanes):
            masks[lane.pc] |= 1 << number
        spots = {pc: _spot(snapshot.places.get(pc)) for pc in masks if pc is not None}
        if (ours := warp.lanes[focus.lane].pc) in spots and ours and not spots[ours].line:
            spots[ours] = step.here
        listed = [(masks[pc], numbers.setdefault(spot, len(numbers))) for pc, spot in spots.items()]
        return Strip(one.slot, "".join(_LETTER[lane.state] for lane in one.lanes), listed)

    kernel = snapshot.kernel(focus.kernel)
    step.kernel, step.block_size = (short_name(kernel.name) + kernel.launch, kernel.block.volume) if kernel else ("", 0)
    step.block, step.warp, step.lane, step.mask = (*focus.block,), focus.warp, focus.lane, snapshot.named_lanes
    step.warps = [strip(one) for one in snapshot.warps if (one.kernel, one.block) == (warp.kernel, warp.block)]
    step.places = list(numbers)
    step.watches = {
        expression: {lane: f"<{one.value}>" if one.error else one.value[:200] for lane, one in values.items()}
        for expression, values in snapshot.lane_watches.items()
    }
    return step


class Recorder:
    def __init__(self, session: Session, path: str = "") -> None:
        self._session, self._file = session, _created(path) if path else None
        self.timeline = Timeline(Header(FORMAT, VERSION, session.snapshot.target, session.debugger.name))
        self._seen: object = None
        self._judged: tuple[int, object, int] = (-1, (), 0)  # the stop, its findings and its step
        self._write(self.timeline.header)
        session.listen(self._on_snapshot)

    def _write(self, record: Record | Header) -> None:
        if isinstance(record, Record):
            self.timeline.add(record)
        if self._file:
            try:
                self._file.write(msgspec.json.encode(record) + b"\n")
            except (OSError, UnicodeError) as error:
                self.close()
                self._session.note(
                    Finding("recording-stopped", Severity.WARNING, f"The recording has stopped: {error}")
                )

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        session, focus = self._session, snapshot.focus
        if not (snapshot.complete and snapshot.stop and session.up_to_date) or snapshot.phase is Phase.FAILED:
            return
        # A new watch, or a look at another block, is worth a step of its own.
        if self._seen != (seen := (session.moves, focus and focus.block, tuple(snapshot.lane_watches))):
            self._seen = seen
            self._keep_source(snapshot, step := step_of(snapshot))
            self._write(step)
        if (conclusions := session.conclusions) and self._judged[:2] != (session.moves, conclusions):
            # More can be concluded about a stop later. That replaces what its step had.
            at = self._judged[2] if self._judged[0] == session.moves else len(self.timeline.steps) - 1
            self._judged = (session.moves, conclusions, at)
            self._write(Verdicts(at, msgspec.to_builtins([*map(of_finding, conclusions)])))

    def _keep_source(self, snapshot: Snapshot, step: Step) -> None:
        if (source := snapshot.source) and source.lines:
            near = {
                spot.line + by
                for spot in (step.here, *step.places)
                if spot.file == source.path
                for by in range(-_AROUND, _AROUND + 1)
            }
            new = sorted(
                line for line in near - self.timeline.sources[source.path].keys() if 0 < line <= len(source.lines)
            )
            if new:
                self._write(Source(source.path, {line: source.lines[line - 1][:500] for line in new}))

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()


def _created(path: str) -> BinaryIO:
    """An earlier trace is replaced. Any other file is kept, since the name may be the program's, typed too soon."""
    try:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as old:
            if (head := old.read(64)) and not is_trace(head):
                raise CudaviewError(f"--record {path}: that file exists, and is not a trace. Choose another name")
        return open(path, "wb", buffering=0)
    except OSError as error:
        raise CudaviewError(f"--record {path}: {error.strerror}") from error
