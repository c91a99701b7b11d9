"""What PyTorch's NCCL watchdog prints when a collective times out. A rank says it in up to four lines."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.logs import MOST_PROCESSES, Log, Origin
from cudaview.model.logs.programs import DEFAULT_GROUP, Collective, CollectiveWait
from cudaview.model.program import Place
from cudaview.model.times import Stamp

_TIMEOUT = (
    r"(?P<caught>Watchdog caught collective operation timeout): ?(?:WorkNCCL\()?(?:SeqNum=(?P<sequence>\d{1,18}), ?)?"
    r"(?:OpType=(?P<operation>\w{1,40}),)?(?: NumelIn=(?P<in>\d{1,20}), NumelOut=(?P<out>\d{1,20}),)?"
    r"(?:[^()]{0,80}Timeout\(ms\)=(?P<timeout>\d{1,12}))?"
)
_STATUS = (
    r"(?:by watchdog at work(?: sequence id)?|Timeout at NCCL work): (?P<failed>\d{1,18})\D{1,40}"
    r"last enqueued (?:NCCL )?work: (?P<last>\d{1,18})"
)
_SIGNAL = (
    r"Received a (?:global )?(?:dump signal|timeout)(?P<source>[^.]{0,200})\. "
    r"Last enqueued NCCL work: (?P<enqueued>-?\d{1,18}), last completed NCCL work: (?P<completed>-?\d{1,18})"
)
_MARK = (
    r"\[rank(?P<in_job>\d{1,9})\]:"
    r"|\[(?:PG (?:ID )?(?P<id>\d{1,9}) ?(?:PG GUID (?P<guid>\w{1,64}))? ?(?:\((?P<label>[^()]{0,60})\))? ?)?"
    r"Rank (?P<in_group>\d{1,9})\]"
)
_FRAME = r"#(?P<level>\d{1,4}) (?P<function>\S{1,200}) from (?P<file>[^\s:]{1,500}):(?P<line>\d{1,9})"
_STACK = "Stack trace of the failed collective:"
_PART = re.compile("|".join((_MARK, _TIMEOUT, _STATUS, _SIGNAL, _FRAME, rf"(?P<stack>{_STACK})")))
_STACK_REACH, _MOST_FRAMES, _MOST_GROUPS = 1 << 11, 24, 16


@dataclass
class _Wait:
    at: int
    shift: int
    waits_in: Collective | None
    group: str = ""
    is_unique: bool = False
    enqueued: int | None = None
    timeout_ms: int | None = None
    frames: list[Place] = field(default_factory=list)
    time: Stamp | None = None


@dataclass
class _Speaker:
    """Who is speaking, by the marks in front of a message."""

    origin: Origin
    has_job_rank: bool
    shift: int = 0
    group: str = ""
    is_unique: bool = False
    time: Stamp | None = None

    def take(self, mark: re.Match[str]) -> None:
        if mark["in_job"]:
            self.origin, self.has_job_rank = Origin(mark[0], int(mark["in_job"])), True
            self.group, self.is_unique = "", False
            return
        in_group = int(mark["in_group"])
        if not self.has_job_rank or self.origin.rank is None:  # Slurm's prefix may count nodes, and not ranks
            self.origin = Origin(f"[rank{in_group}]:", in_group)
        self.shift = (self.origin.rank or 0) - in_group
        if mark["id"]:
            is_default = mark["label"] == "default_pg" or (mark["guid"] or mark["id"]) == "0"
            self.group = DEFAULT_GROUP if is_default else mark["guid"] or mark["id"]
            self.is_unique = is_default or bool(mark["guid"])


class Collectives(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._waits: dict[Origin, list[_Wait]] = {}
        self._signals: dict[Origin, _Wait] = {}
        self._stack_of: _Wait | None = None
        self._timed_out_somewhere: set[Origin] = set()
        self._has_timeout = False

    def take(self, piece: Piece) -> None:
        if len(self._waits) + len(self._signals) > MOST_PROCESSES:
            return
        speaker = _Speaker(piece.origin, has_job_rank=piece.origin.process.startswith("[rank"), time=piece.time)
        for part in _PART.finditer(piece.text):
            if part["in_job"] or part["in_group"]:
                speaker.take(part)
            elif part["caught"]:
                self._take_timeout(part, speaker, piece.at + part.start())
            elif part["failed"]:
                self._take_status(part, speaker, piece.at + part.start())
            elif part["enqueued"]:
                self._take_signal(part, speaker, piece.at + part.start())
            else:
                self._take_stack(part, speaker, piece.at + part.end())

    def _wait_in(self, sequence: int, speaker: _Speaker) -> _Wait | None:
        waits = self._waits.get(speaker.origin, ())
        same = (wait for wait in waits if wait.waits_in and wait.waits_in.sequence == sequence)
        return next((wait for wait in same if not (wait.group and speaker.group) or wait.group == speaker.group), None)

    def _take_timeout(self, part: re.Match[str], speaker: _Speaker, at: int) -> None:
        elements = [int(part[key]) if part[key] else None for key in ("in", "out")]
        collective = Collective(int(part["sequence"] or 0), part["operation"] or "", *elements)
        wait = self._wait_in(collective.sequence, speaker) or self._added(collective, speaker, at)
        self._has_timeout = True
        if part["timeout"]:  # a line that is cut off has less to say
            wait.waits_in, wait.timeout_ms = collective, int(part["timeout"])
        if speaker.group:
            wait.group, wait.is_unique = speaker.group, speaker.is_unique

    def _added(self, collective: Collective, speaker: _Speaker, at: int) -> _Wait:
        wait, waits = (
            _Wait(at, speaker.shift, collective, time=speaker.time),
            self._waits.setdefault(speaker.origin, []),
        )
        if len(waits) < _MOST_GROUPS:
            waits.append(wait)
        return wait

    def _take_status(self, part: re.Match[str], speaker: _Speaker, at: int) -> None:
        sequence = int(part["failed"])
        wait = self._wait_in(sequence, speaker)
        wait = wait or self._added(Collective(sequence), speaker, at)
        wait.group, wait.is_unique, wait.enqueued = speaker.group, speaker.is_unique, int(part["last"])
        if part[0].startswith("Timeout"):  # the other form follows errors too
            self._has_timeout = True

    def _take_signal(self, part: re.Match[str], speaker: _Speaker, at: int) -> None:
        # When one rank times out, every rank says how far it has come in the default group.
        enqueued, completed = max(0, int(part["enqueued"])), max(0, int(part["completed"]))
        waits_in = Collective(completed + 1) if enqueued > completed else None
        self._signals[speaker.origin] = _Wait(at, 0, waits_in, DEFAULT_GROUP, is_unique=True, enqueued=enqueued)
        self._has_timeout = self._has_timeout or "timeout" in part[0]
        if "this local rank" in part["source"] and not waits_in:
            self._timed_out_somewhere.add(speaker.origin)

    def _take_stack(self, part: re.Match[str], speaker: _Speaker, end: int) -> None:
        if part["stack"]:
            waits = self._waits.get(speaker.origin)
            self._stack_of = waits[-1] if waits and not waits[-1].frames else None
        elif self._stack_of and int(part["level"]) == len(self._stack_of.frames) < _MOST_FRAMES:
            self._stack_of.frames.append(Place(function=part["function"], file=part["file"], line=int(part["line"])))
        else:
            self._stack_of = None
        if self._stack_of:
            self.listens_until = end + _STACK_REACH

    def finish(self) -> None:
        if not self._has_timeout:
            return
        for origin, signal in self._signals.items():
            waits = self._waits.setdefault(origin, [])
            if not waits and origin in self._timed_out_somewhere:  # in a group that the log does not show
                waits += [_Wait(signal.at, 0, Collective(0)), signal]
            elif not any(wait.group in ("", DEFAULT_GROUP) for wait in waits):
                waits.append(signal)
        for origin, waits in self._waits.items():
            for wait in waits:
                frames = tuple(reversed(wait.frames))
                record = CollectiveWait(
                    wait.group, wait.is_unique, wait.shift, wait.waits_in, wait.enqueued, wait.timeout_ms, frames
                )
                self.log.add(record, origin, wait.at, time=wait.time)
