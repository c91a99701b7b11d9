"""Puts each stop of a session on a timeline, and appends it to a file as it goes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import msgspec

from cudaview.binary.kinds import is_trace
from cudaview.errors import CudaviewError
from cudaview.machine.local import private
from cudaview.model.facts.recording import RecordingStopped
from cudaview.model.findings import Finding, Severity
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.report.keys import of_finding
from cudaview.session.session import Session
from cudaview.trace.records import FORMAT, VERSION, Header, Record, Source, Step, Verdicts
from cudaview.trace.steps import step_of
from cudaview.trace.timeline import Timeline

_AROUND = 3  # source lines on each side
_LONGEST_LINE = 500


class _Concluded(NamedTuple):
    """The verdicts that were written last."""

    moves: int  # the session's count, which names the stop
    findings: Sequence[Finding]
    step: int


class Recorder:
    """Listens to a session. With no path, it only keeps the timeline."""

    def __init__(self, session: Session, path: str = "") -> None:
        self._session = session
        self._file = _create(path) if path else None
        self.timeline = Timeline(Header(FORMAT, VERSION, session.snapshot.target, session.debugger_name))
        self._last_moment: object = None
        self._concluded: _Concluded | None = None
        self._write(self.timeline.header)
        session.listen(self._on_snapshot)

    def _write(self, record: Record | Header) -> None:
        if isinstance(record, Record):
            self.timeline.add(record)
        if self._file:
            try:
                line = memoryview(msgspec.json.encode(record) + b"\n")
                while line:  # a disk that is filling takes only a part, and says why at the next write
                    line = line[self._file.write(line) :]
            except (OSError, UnicodeError) as error:
                self.close()
                self._session.note(Finding("recording-stopped", Severity.WARNING, RecordingStopped(str(error))))

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.complete and snapshot.stop and self._session.up_to_date and snapshot.phase is not Phase.FAILED:
            self._record_step(snapshot)
            self._record_verdicts()

    def _record_step(self, snapshot: Snapshot) -> None:
        # A new watch, or a look at another block, is worth a step of its own.
        block = snapshot.focus.block if snapshot.focus else None
        moment = (self._session.moves, block, tuple(snapshot.lane_watches))
        if moment != self._last_moment:
            self._last_moment = moment
            step = step_of(snapshot)
            self._record_source(snapshot, step)
            self._write(step)

    def _record_verdicts(self) -> None:
        findings, moves = self._session.conclusions, self._session.moves
        if not findings:
            return
        step = len(self.timeline.steps) - 1
        if self._concluded and self._concluded.moves == moves:
            if self._concluded.findings == findings:
                return
            step = self._concluded.step  # more is known about the same stop, which replaces what its step had
        self._concluded = _Concluded(moves, findings, step)
        self._write(Verdicts(step, msgspec.to_builtins([of_finding(finding) for finding in findings])))

    def _record_source(self, snapshot: Snapshot, step: Step) -> None:
        source = snapshot.source
        if not source or not source.lines:
            return
        near: set[int] = set()
        for place in (step.here, *step.places):
            if place.file == source.path:
                near.update(range(max(1, place.line - _AROUND), min(place.line + _AROUND, len(source.lines)) + 1))
        if new := sorted(near - self.timeline.sources[source.path].keys()):
            self._write(Source(source.path, {number: source.lines[number - 1][:_LONGEST_LINE] for number in new}))

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()


def _create(path: str) -> BinaryIO:
    # An earlier trace is replaced. Any other file is kept, since the name may be the program's, typed too soon.
    try:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as old:
            head = old.read(64)
            if head and not is_trace(head):
                raise CudaviewError(f"--record {path}: that file exists, and is not a trace. Choose another name")
        return open(path, "wb", buffering=0, opener=private)
    except OSError as error:
        raise CudaviewError(f"--record {path}: {error.strerror}") from error
