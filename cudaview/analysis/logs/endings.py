"""Findings from Python's exceptions, from watchdogs, and from what launchers say of a process's end."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cudaview.analysis.logs.events import Event, EventRole
from cudaview.analysis.logs.stacks import where_raised
from cudaview.model.claims import likely, seen
from cudaview.model.facts import endings as facts
from cudaview.model.facts.collective_logs import LookAtRanks
from cudaview.model.facts.cuda_errors import OnlyAWarning
from cudaview.model.facts.logs import SnapIt
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.programs import Ending, PeerLost, ProcessEnded, PythonException, Watchdog
from cudaview.model.python_frames import users_frame

# The exceptions by which a parent says that its child has died.
_OF_A_PARENT = re.compile(
    r"ChildFailedError|ProcessExitedException|SignalException|CalledProcessError|EngineDeadError"
    r"|ActorDiedError|RayActorError|BrokenProcessPool|CancelledError|SystemExit"
    r"|Engine core initialization failed|WorkerProc initialization failed|Engine process failed"
)
# These are printed first, and go on to quote the child's own traceback.
_QUOTES_A_CHILD = re.compile(
    r"ProcessRaisedException|RayTaskError|Caught \w+ in (?:DataLoader worker|replica|pin memory)"
)
_OF_WAITING = (
    "TimeoutError",
    "BrokenPipeError",
    "ConnectionResetError",
    "EOFError",
    "DistStoreError",
    "DistNetworkError",
)
_SIGKILL = 9
_CRASHES = (4, 7, 8, 11)  # SIGILL, SIGBUS, SIGFPE and SIGSEGV
_ELSEWHERE = (likely(facts.CauseIsElsewhere()),)


def events(log: Log) -> Iterator[Event]:
    yield from map(_exception, log.of(PythonException))
    yield from map(_ended, log.of(ProcessEnded))
    for program in dict.fromkeys(entry.record.program for entry in log.of(Watchdog)):
        yield _watchdog([entry for entry in log.of(Watchdog) if entry.record.program == program])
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


def _exception(entry: Entry[PythonException]) -> Event:
    exception, traceback = entry.record, entry.record.traceback
    place = users_frame(traceback.frames)
    finding = Finding(
        "python-exception",
        Severity.ERROR,
        facts.PythonRaised(exception.kind, exception.message) if exception.kind else facts.TracebackCut(),
        claims=tuple(where_raised(traceback, is_late=False)),
        subject=f"{exception.kind} {place or ''}".strip(),
        surfaced_at=place,
    )
    role, said = EventRole.EXCEPTION, f"{exception.kind}: {exception.message}"
    quotes_a_child = bool(_QUOTES_A_CHILD.search(said))
    if exception.is_warning or traceback.is_ignored:
        finding = replace(finding, severity=Severity.WARNING, claims=(*finding.claims, seen(OnlyAWarning())))
        role = EventRole.TEARDOWN if traceback.is_ignored else EventRole.OTHER
    elif exception.kind == "KeyboardInterrupt":
        finding, role = replace(finding, severity=Severity.WARNING), EventRole.TEARDOWN
    elif quotes_a_child or _OF_A_PARENT.search(said):
        finding, role = replace(finding, claims=_ELSEWHERE, advice=(facts.ExplainAllLogs(),)), EventRole.TEARDOWN
    elif not exception.kind:
        claims = (seen(facts.TracebackReaches(place or traceback.frames[-1])),)
        finding, role = replace(finding, claims=claims, advice=(facts.ExplainAllLogs(),)), EventRole.TEARDOWN
    elif exception.kind.endswith(_OF_WAITING):
        finding, role = replace(finding, advice=(facts.ExplainAllLogs(),)), EventRole.WAITING
    else:
        finding = replace(finding, advice=(facts.DebugInPython(),))
    # With no prefix, nothing says that it was a rank, or that the process did not catch it.
    ends_process = role is EventRole.EXCEPTION and bool(entry.trail.ranks)
    return Event(
        finding,
        entry.trail,
        role,
        is_chained=traceback.is_chained,
        comes_first=quotes_a_child,
        ends_process=ends_process,
        is_counted=False,
    )


def _watchdog(entries: list[Entry[Watchdog]]) -> Event:
    first = entries[0].record
    finding = Finding(
        "watchdog-timeout",
        Severity.ERROR if any(entry.record.is_fatal for entry in entries) else Severity.WARNING,
        facts.WatchdogFired(first.program, first.seconds),
        claims=(likely(facts.SomethingHangs()),),
        advice=(LookAtRanks(()), SnapIt()),
        subject=first.program,
    )
    return Event(finding, combined(entry.trail for entry in entries), EventRole.WAITING, is_counted=False)


def _ended(entry: Entry[ProcessEnded]) -> Event:
    ended = entry.record
    subject = f"{ended.ending.name.lower()} {ended.number}"
    finding = Finding("process-ended", Severity.ERROR, facts.Ended(ended), subject=subject)
    signal = ended.number if ended.ending is Ending.SIGNAL else None
    if ended.ending is Ending.HOST_MEMORY:
        finding = replace(finding, advice=(facts.CheckHostMemory(),))
    elif signal == _SIGKILL:
        finding = replace(finding, claims=(likely(facts.KilledFromOutside()),), advice=(facts.CheckHostMemory(),))
    elif signal in _CRASHES:
        finding = replace(finding, advice=(facts.FindHostCrash(),))
    else:
        if ended.ending is not Ending.TIME_LIMIT:
            finding = replace(finding, claims=_ELSEWHERE, advice=(facts.ExplainAllLogs(),))
        return Event(finding, entry.trail, EventRole.TEARDOWN, is_counted=False)
    return Event(finding, entry.trail, EventRole.DEATH, ends_process=True, is_counted=False)
