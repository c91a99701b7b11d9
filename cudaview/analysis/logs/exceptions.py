"""Findings from Python's exceptions, and from what compilers, checks and programs print as they give up."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cudaview.analysis.logs.cuda_errors import own_native_place
from cudaview.analysis.logs.events import Event, EventRole
from cudaview.analysis.logs.setup import shown
from cudaview.analysis.logs.stacks import where_raised
from cudaview.catalogue.messages import message_in
from cudaview.model.claims import likely, seen
from cudaview.model.facts import endings as facts
from cudaview.model.facts.common import QuotedLines
from cudaview.model.facts.cuda_errors import OnlyAWarning
from cudaview.model.facts.runs import NumberedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, Trail, combined
from cudaview.model.logs.programs import Ending, FailureKind, NativeFailure, ProcessEnded, PythonException, Shown
from cudaview.model.logs.tail import Line
from cudaview.model.outcomes import Action
from cudaview.model.program import Place
from cudaview.model.python_frames import users_frame

# The exceptions by which a parent says that its child has died.
_OF_A_PARENT = re.compile(
    r"ChildFailedError|ProcessExitedException|SignalException|CalledProcessError|EngineDeadError"
    r"|ActorDiedError|RayActorError|BrokenProcessPool|CancelledError|SystemExit"
    r"|Engine core initialization failed|WorkerProc initialization failed|Engine process failed|: Executor failed"
    r"|DataLoader worker \(pid\(s\) [\d, ]{1,200}\) exited|died unexpectedly|^_queue\.Empty"
)
# These are printed first, and go on to quote the child's own traceback.
_QUOTES_A_CHILD = re.compile(
    r"ProcessRaisedException|RayTaskError|ExceptionGroup|Caught \w+ in (?:DataLoader worker|replica|pin memory)"
)
_OF_A_BUILD = re.compile(r"(?i)build|ninja|compil|CalledProcessError|torch_extensions|PassManager")
_OF_WAITING = (
    "TimeoutError",
    "BrokenPipeError",
    "ConnectionResetError",
    "EOFError",
    "DistStoreError",
    "DistNetworkError",
)
_MISTAKES = ("NameError", "UnboundLocalError", "SyntaxError", "IndentationError")
_NEAR = 8  # lines
_QUOTE_REACH = 1 << 14  # bytes


def events(log: Log) -> Iterator[Event]:
    is_one_process = not any(origin.process for origin in log.origins) and not any(
        entry.record.launcher is not None for entry in log.of(ProcessEnded)
    )
    yield from (_exception(entry, log, is_one_process) for entry in log.of(PythonException))
    failures = sorted(log.of(NativeFailure), key=lambda entry: entry.trail.start)
    if builds := [entry for entry in failures if entry.record.kind is FailureKind.BUILD]:
        yield _native(builds[0].record, combined(entry.trail for entry in builds), log)
    yield from (_native(entry.record, entry.trail, log) for entry in failures if entry not in builds)


def last_lines(log: Log) -> Iterator[Event]:
    """Gives the lines with which programs gave up, and that no record holds."""
    for name, tail in log.tails.items():
        if (line := tail.fatal) and not any(0 <= at - line.at <= len(line.text) for at in log.offsets_in(name)):
            yield _gave_up(line, name, log)


def _gave_up(line: Line, name: str, log: Log) -> Event:
    tail = log.tails[name]
    near = (each for each in tail.suspects if abs(each.number - line.number) < _NEAR)
    lines = sorted({*near, line, *tail.frames}, key=lambda each: each.at)
    finding = Finding("program-error", Severity.ERROR, facts.GaveUp(None, line.text.strip()[:300]))
    finding = replace(finding, exhibits=(NumberedLines("The log says", tuple(lines)),))
    trail = Trail.of(line.origin._replace(log=name), line.at, line.time)
    return Event(_explained(finding, line.text, log) or finding, trail, EventRole.EXCEPTION, is_counted=False)


def _explained(finding: Finding, text: str, log: Log) -> Finding | None:
    """Adds what the table of messages knows of a text."""
    if not (known := message_in(text)):
        return None
    message, named = known
    claims = [likely(facts.MessageMeans(message.name, named)), *finding.claims]
    if message.name == "kv-cache":
        finding = replace(finding, id="out-of-memory")
        claims[1:1] = [
            seen(facts.WeightsTake(size, "".join(shown(log, Shown.FREE)[:1]))) for size in shown(log, Shown.WEIGHTS)[:1]
        ]
    action = Action(message.action) if message.action else None
    return replace(finding, claims=tuple(claims), advice=(facts.ActOnMessage(message.name, named),), action=action)


def _native(failure: NativeFailure, trail: Trail, log: Log) -> Event:
    is_build, place = failure.kind is FailureKind.BUILD, own_native_place(failure.place)
    lines = tuple(Line(failure.number + after, 0, text) for after, text in enumerate(failure.lines) if text.strip())
    finding = Finding(
        failure.kind.value,
        Severity.ERROR,
        facts.GaveUp(failure.kind, failure.text, place),
        claims=tuple(where_raised(failure.traceback, is_late=False)),
        advice=(facts.MendTheBuild(),) if is_build else (facts.CheckTheCondition(),) if place else (),
        exhibits=(NumberedLines("The log says", lines),) if lines else (),
        subject="" if place else failure.text[:60],
        place=place or Place(),
        surfaced_at=users_frame(failure.traceback.frames),
    )
    return Event(
        _explained(finding, failure.text, log) or finding,
        trail,
        EventRole.EXCEPTION,
        ends_process=not is_build,
        is_counted=False,
        is_uncaught=not is_build and (not failure.traceback.frames or failure.traceback.is_from_the_top),
    )


def _quotes_a_child(entry: Entry[PythonException], log: Log) -> bool:
    raised = entry.record
    if _QUOTES_A_CHILD.search(f"{raised.kind}: {raised.message}"):
        return True
    follows = (
        0 < other.trail.first.get(origin, 0) - at < _QUOTE_REACH and not other.record.traceback.is_chained
        for other in log.of(PythonException)
        for origin, at in list(entry.trail.first.items())[:1]
    )
    return raised.message.endswith(":") and not raised.more and any(follows)


def _exception(entry: Entry[PythonException], log: Log, is_one_process: bool) -> Event:
    raised, traceback = entry.record, entry.record.traceback
    place, native = users_frame(traceback.frames), own_native_place(raised.native)
    finding = Finding(
        "python-exception",
        Severity.ERROR,
        facts.PythonRaised(raised.kind, raised.message[:300]) if raised.kind else facts.TracebackCut(),
        claims=(*([seen(facts.RaisedInNativeCode(native))] if native else ()), *where_raised(traceback, is_late=False)),
        exhibits=(QuotedLines("Its message goes on", raised.more),) if raised.more else (),
        subject=f"{raised.kind} {place or ''}".strip(),
        place=native or Place(),
        surfaced_at=place,
    )
    said = "\n".join((f"{raised.kind}: {raised.message}", *raised.more))
    event = Event(finding, entry.trail, EventRole.TEARDOWN, is_chained=traceback.is_chained, is_counted=False)
    event.comes_first, event.passes_on_build = _quotes_a_child(entry, log), bool(_OF_A_BUILD.search(said))
    event.is_uncaught = traceback.is_from_the_top
    elsewhere = (facts.ExplainAllLogs(),)
    if raised.is_warning or traceback.is_ignored:
        event.finding = replace(finding, severity=Severity.WARNING, claims=(*finding.claims, seen(OnlyAWarning())))
        event.role = EventRole.TEARDOWN if traceback.is_ignored else EventRole.OTHER
    elif raised.kind == "KeyboardInterrupt":
        event.add(*([] if raised.message else [likely(facts.Interrupted())]))  # a handler of SIGTERM may raise it
        event.finding = replace(event.finding, advice=(facts.SnapNextTime(),))
        event.stop = Ending.INTERRUPTED
    elif event.comes_first or _OF_A_PARENT.search(said):
        event.finding = replace(finding, claims=(likely(facts.CauseIsElsewhere()),), advice=elsewhere)
        event.lacks_cause = True
    elif not raised.kind:
        claims = (seen(facts.TracebackReaches(place or traceback.frames[-1])),)
        event.finding = replace(finding, claims=claims, advice=elsewhere)
    elif explained := _explained(finding, said, log):
        event.finding, event.role = explained, EventRole.EXCEPTION
    elif raised.kind.endswith(_OF_WAITING):
        event.finding, event.role = replace(finding, advice=elsewhere), EventRole.WAITING
    else:
        is_own = place and "-packages/" not in place.file
        advice = (facts.DebugInPython(),) if is_own and is_one_process else ()
        action = Action.FIX_CODE if raised.kind in _MISTAKES and is_own and place == traceback.frames[-1] else None
        event.finding, event.role = replace(finding, advice=advice, action=action), EventRole.EXCEPTION
    # With no prefix, nothing says that it was a rank, or that the process did not catch it.
    event.ends_process = event.role is EventRole.EXCEPTION and bool(entry.trail.ranks)
    return event
