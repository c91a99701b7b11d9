"""Findings from watchdogs, and from what launchers, schedulers and the kernel say of a process's end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from cudaview.analysis.logs.events import Event, EventRole
from cudaview.analysis.logs.setup import network_claims
from cudaview.analysis.logs.stacks import where_raised
from cudaview.model.claims import likely, seen
from cudaview.model.facts import endings as facts
from cudaview.model.facts.collective_logs import LookAtRanks, TryAnotherNetwork
from cudaview.model.facts.logs import Backtrace, SnapIt
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.looks import LoggedStacks
from cudaview.model.logs.programs import Ending, PeerLost, ProcessEnded, Unstuck, Watchdog
from cudaview.model.outcomes import Action
from cudaview.model.python_frames import users_frame

_SIGABRT, _SIGKILL = 6, 9
_CRASHES = (4, 7, 8, 11)  # SIGILL, SIGBUS, SIGFPE and SIGSEGV
_ASKS = (1, 2, 15)  # SIGHUP, SIGINT and SIGTERM
_IN_STATUS = {128 + signal: signal for signal in (_SIGABRT, _SIGKILL, *_CRASHES, *_ASKS)} | {256 - _SIGKILL: _SIGKILL}
_ELSEWHERE = (likely(facts.CauseIsElsewhere()),)


def events(log: Log) -> Iterator[Event]:
    alike: defaultdict[Hashable, list[Entry[ProcessEnded]]] = defaultdict(list)
    for entry in sorted(log.of(ProcessEnded), key=lambda entry: entry.trail.start):
        ended = entry.record
        alike[ended if ended.is_of_kernel else (ended.ending, ended.number)].append(entry)
    yield from (_ended(entries, log) for entries in alike.values())
    for program in dict.fromkeys(entry.record.program for entry in log.of(Watchdog)):
        yield _watchdog([entry for entry in log.of(Watchdog) if entry.record.program == program], log)
    if lost := log.of(PeerLost):
        first = lost[0].record
        finding = Finding(
            "peer-lost",
            Severity.ERROR,
            facts.LostPeer(first.text),
            claims=(*_ELSEWHERE, *where_raised(first.traceback, is_late=False)),
            advice=(facts.ExplainAllLogs(),),
            surfaced_at=users_frame(first.traceback.frames),
        )
        yield Event(finding, combined(entry.trail for entry in lost), EventRole.WAITING, is_counted=False)


def _watchdog(entries: list[Entry[Watchdog]], log: Log) -> Event:
    first, trail = entries[0].record, combined(entry.trail for entry in entries)
    unstuck = [at for entry in log.of(Unstuck) for at in entry.trail.last.values()]
    is_taken_back = first.program == "XLA" and max(unstuck, default=-1) > max(trail.last.values())
    finding = Finding(
        "watchdog-timeout",
        Severity.ERROR if any(entry.record.is_fatal for entry in entries) and not is_taken_back else Severity.WARNING,
        facts.WatchdogFired(first.program, first.seconds, first.waits_for),
        claims=(likely(facts.SomethingHangs()),),
        advice=(LookAtRanks(()), SnapIt()),
        subject=first.program,
    )
    if "clique" in first.waits_for:  # XLA's word for a communicator
        claims = (likely(facts.SetsUpCommunicators()), *network_claims(log))
        finding = replace(finding, claims=claims, advice=(TryAnotherNetwork(),))
    return Event(finding, trail, EventRole.WAITING, is_counted=False)


def signal_of(ended: ProcessEnded) -> int | None:
    return ended.number if ended.ending is Ending.SIGNAL else _IN_STATUS.get(ended.number)


def _ended(entries: list[Entry[ProcessEnded]], log: Log) -> Event:
    ended = min((entry.record for entry in entries), key=lambda each: (each.local_rank is None, not each.name))
    trail, signal = combined(entry.trail for entry in entries), signal_of(ended)
    subject = f"{ended.ending.name.lower()} {ended.number}"
    finding = Finding("process-ended", Severity.ERROR, facts.Ended(ended), subject=subject)
    event = Event(finding, trail, EventRole.DEATH, is_counted=False, is_of_kernel=ended.is_of_kernel, is_uncaught=True)
    if ended.is_of_kernel and ended.name:
        event.add(seen(facts.NamesProcess(next(iter(trail.first)).pid, ended.name)))
    if signal and ended.ending is Ending.STATUS:
        event.add(likely(facts.StatusMeansSignal(signal)))
    if ended.ending.is_from_outside or signal in _ASKS:
        event.role, event.stop = (
            EventRole.TEARDOWN,
            ended.ending if ended.ending.is_from_outside else Ending.TOLD_TO_STOP,
        )
        action = Action.RETRY if ended.ending in (Ending.PREEMPTED, Ending.NODE_FAILED) else None
        event.add(likely(facts.WhyStopped(ended)))
        event.finding = replace(event.finding, advice=(facts.ActOnStop(ended),), action=action)
    elif ended.ending is Ending.HOST_MEMORY:
        event.finding = replace(event.finding, advice=(facts.CheckHostMemory(is_sure=True),))
    elif signal == _SIGKILL and not _clears_up(ended, trail.start, log):
        event.add(likely(facts.KilledFromOutside()))
        event.finding = replace(event.finding, advice=(facts.CheckHostMemory(),))
    elif ended.ending is Ending.CHILD_DIED:
        event.add(likely(facts.DiedWithoutAWord()))
        event.finding = replace(event.finding, advice=(facts.LookInKernelsLog(),))
        event.role = EventRole.TEARDOWN if _has_raised_before(trail.start, log) else EventRole.DEATH
    elif signal in _CRASHES:
        _add_the_stack(event, log)
    else:
        event.role, event.lacks_cause = EventRole.TEARDOWN, True
        event.add(*_ELSEWHERE)
        event.finding = replace(event.finding, advice=(facts.ExplainAllLogs(),))
        if signal == _SIGABRT and any(entry.record.crashed for entry in log.of(LoggedStacks)):
            _add_the_stack(event, log)
    event.ends_process = event.role is EventRole.DEATH
    return event


def _clears_up(killed: ProcessEnded, at: int, log: Log) -> bool:
    """Tells whether a kill came after another ending. A launcher's last word names the first."""
    earlier = (entry.record for entry in log.of(ProcessEnded) if entry.trail.start < at)
    # MPICH gives the signal as a status first.
    others = (
        each
        for each in earlier
        if each.ending is not Ending.HOST_MEMORY and _SIGKILL not in (signal_of(each), each.number)
    )
    return killed.launcher is None and any(not each.is_of_kernel for each in others)


def _has_raised_before(at: int, log: Log) -> bool:
    return any(hasattr(entry.record, "traceback") and entry.trail.start < at for entry in log.entries)


def _add_the_stack(event: Event, log: Log) -> None:
    crashed = next((entry.record.crashed for entry in log.of(LoggedStacks) if entry.record.crashed), None)
    frames = tuple(frame.place for frame in crashed.frames) if crashed else ()
    has_stack = bool(crashed) or any(tail.frames for tail in log.tails.values())
    event.lacks_cause = not (frames or event.is_of_kernel)
    event.add(*(seen(facts.CrashedAt(place)) for place in [users_frame(frames[::-1])] if place))
    event.finding = replace(
        event.finding,
        advice=(facts.FindHostCrash(has_stack),),
        exhibits=(Backtrace(frames),) if len(frames) > 1 else (),
        surfaced_at=users_frame(frames[::-1]),
    )
