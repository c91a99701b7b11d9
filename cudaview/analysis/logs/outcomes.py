"""How a run and each of its processes ended, and the last words of one whose cause is not known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.logs.events import Event, EventRole
from cudaview.analysis.logs.progress import last_progress
from cudaview.model.claims import Sure, likely, seen
from cudaview.model.facts import logs as log_facts
from cudaview.model.facts import runs as facts
from cudaview.model.facts.cuda_errors import WhatErrorMeans
from cudaview.model.facts.endings import CauseIsElsewhere
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess
from cudaview.model.logs import Log, looks, tools
from cudaview.model.logs.programs import CommunicatorSize, Ending, ProcessEnded, Setting
from cudaview.model.logs.tail import Line, Tail, Unit
from cudaview.model.outcomes import Outcome

NO_ENDING, NOTHING_RECOGNISED = "no-ending", "nothing-recognised"
_MOST_WORDS, _NEAR = 6, 40  # lines
_ENDS_NOTHING = ("watchdog-timeout", "api-error", "host-stop")


def outcome_of(events: Sequence[Event], log: Log) -> Outcome:
    """Goes by the first error, and otherwise by how the log ends."""
    for event in events:
        if event.stop and (event.is_error or event.stop is Ending.SHUTS_DOWN):
            return Outcome.STOPPED
        if event.is_error and (_is_fatal(event) or event.followed):
            return Outcome.DIED
    ending = ending_of(log)
    return Outcome.UNKNOWN if not ending else Outcome.RUNNING if ending.fact(facts.Serving) else Outcome.FINISHED


def _is_fatal(event: Event) -> bool:
    if event.is_xid or event.role in (EventRole.OTHER, EventRole.FAILED_CALL) or event.finding.id in _ENDS_NOTHING:
        return False
    return event.role is not EventRole.KERNEL or bool(event.raises)


def processes_of(events: Sequence[Event], log: Log, outcome: Outcome) -> list[HostProcess]:
    """Gives each rank that the log names its own outcome. One that no line accounts for went quiet."""
    origins = [*log.origins, *(sign.line.origin for tail in log.tails.values() for sign in tail.signs)]
    hosts = {origin.rank: origin.host for origin in sorted(origins, key=lambda origin: bool(origin.host))}
    died = {rank for event in events if event.is_error and _is_fatal(event) for rank in event.speakers}
    was_stopped = any(entry.record.ending is Ending.STOPS_THE_REST for entry in log.of(ProcessEnded))
    rest = Outcome.STOPPED if was_stopped else Outcome.UNKNOWN

    def own(rank: int) -> Outcome:
        return outcome if outcome is not Outcome.DIED else Outcome.DIED if rank in died else rest

    attempt = log.attempt if log.attempt > 1 else None
    ranks = sorted(rank for rank in hosts if rank is not None)
    return [HostProcess(hosts[rank], rank=rank, outcome=own(rank), attempt=attempt) for rank in ranks]


def ending_of(log: Log) -> Finding | None:
    """Gives the good ending of a run that has no error, if its log shows one."""
    for tail in log.tails.values():
        sign, last = last_progress(tail), tail.signs[-1] if tail.signs else None
        is_last_step = sign and sign is last and sign.total and sign.reached >= sign.total and sign.unit is not Unit.BAR
        is_of_whole_run = sign and (sign.unit is Unit.EPOCH or "epoch" not in sign.line.text.lower())
        line = tail.finish or (
            sign.line if sign and is_last_step and is_of_whole_run and sign.unit is not Unit.BATCH else None
        )
        if line and (tail.is_sure_finish or not _suspects_near(tail, tail.last[-1].number, _MOST_WORDS)):
            claims = (seen(facts.LineSays(line)), *([seen(facts.Reached(sign))] if sign and sign.line != line else ()))
            sure = Sure.SEEN if tail.is_sure_finish else Sure.LIKELY
            return Finding("run-finished", Severity.NOTE, facts.Finished(), claims, sure=sure)
        if last and last.unit.is_of_server and last.line.at >= tail.last[0].at:
            claims = (seen(facts.LineSays(last.line)),)
            return Finding("server-up", Severity.NOTE, facts.Serving(), claims, advice=(facts.SnapIfItRuns(),))
    return None


def has_tools_output(log: Log) -> bool:
    """Tells whether a debugger, a sanitizer, a sampler or the kernel speaks in a log. Theirs needs no ending."""
    return any(type(entry.record).__module__ in (tools.__name__, looks.__name__) for entry in log.entries)


def _suspects_near(tail: Tail, number: int, reach: int) -> list[Line]:
    return [line for line in tail.suspects if 0 <= number - line.number <= reach]


def untold(log: Log, name: str) -> Finding:
    """Says where a log stops that tells of no ending. One that shows no sign of a job may be any other file."""
    tails = [tail for tail in log.tails.values() if tail.last and not tail.is_kernels]
    of_jobs = [tail for tail in tails if tail.signs or tail.ended or tail.last[-1].origin.process or log.of(Setting)]
    finding = Finding(
        NOTHING_RECOGNISED,
        Severity.WARNING,
        log_facts.NothingRecognised(name),
        claims=(seen(log_facts.NotKnownToBeClean()),),
        advice=(facts.SnapIfItRuns(),),
    )
    if not (tail := next(iter(of_jobs or tails), None)):
        return finding
    suspects = _suspects_near(tail, tail.last[-1].number, _NEAR)[-_MOST_WORDS:]
    lines = {line.number: line for line in (*suspects, *tail.last)}
    finding = replace(
        finding, exhibits=(facts.NumberedLines("Its last words", tuple(sorted(lines.values(), key=_number))),)
    )
    if not of_jobs and not any(not isinstance(entry.record, Setting | CommunicatorSize) for entry in log.entries):
        return finding
    claims = (*(seen(facts.Reached(sign)) for sign in [last_progress(tail)] if sign), likely(facts.MayStillRun()))
    file = next(file for file, each in log.tails.items() if each is tail) if len(log.tails) > 1 else ""
    return replace(finding, id=NO_ENDING, what=facts.NoEnding(file, tail.last[-1]), claims=claims)


def _number(line: Line) -> int:
    return line.number


def add_last_words(events: Sequence[Event], log: Log) -> None:
    """Quotes what came before an ending that names no cause: what has a failure's shape, whoever printed it."""
    event = events[0]
    origin, at = min(event.trail.first.items(), key=lambda each: each[1])
    if not (tail := log.tails.get(origin.log)):
        return
    known = log.offsets_in(origin.log)
    since = max((sign.line.at for sign in tail.signs if sign.is_flushed and sign.line.at < at), default=-1)
    lines = [line for line in tail.suspects if since < line.at < at and line.at not in known and event.lacks_cause]
    if lines:
        claims = (
            claim for claim in event.finding.claims if not isinstance(claim.fact, CauseIsElsewhere | WhatErrorMeans)
        )
        event.finding = replace(event.finding, claims=(*claims, likely(facts.NoCauseKnown())))
    elif event.role is EventRole.DEATH:
        lines = [line for line in tail.last if line.at < at and line.at not in known]
    if lines:
        event.show(facts.NumberedLines("Its last words", tuple(lines[-_MOST_WORDS:])))
    if tail.frames and (crash := next((each for each in events if each.lacks_cause and each.is_uncaught), None)):
        crash.show(facts.NumberedLines("The stack that it printed", tail.frames))
