"""Tells when a log and a dump speak of one event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview.model.claims import likely, seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.endings import CauseIsElsewhere
from cudaview.model.facts.faults import Raised
from cudaview.model.facts.logs import Followed, LogAgrees, Rule
from cudaview.model.facts.runs import OfAnotherTime, OfEarlierRun
from cudaview.model.findings import Finding, Severity, worst_first

_ACCESSES = ("invalid-read", "invalid-write", "invalid-atomic")


def joined(of_dumps: Sequence[Finding], of_logs: Sequence[Finding]) -> tuple[Finding, ...]:
    """A dump knows more than a log of the same event, so the log only adds to it."""
    found, others = list(of_dumps), dict[object, Finding]()
    for theirs in of_logs:
        same = next((at for at, ours in enumerate(found) if _is_same_event(ours, theirs)), None)
        if same is not None:
            found[same] = _with_log(found[same], theirs)
        elif theirs.fact(CauseIsElsewhere) and found and found[0].severity is Severity.ERROR:
            found[0] = replace(found[0], claims=(*found[0].claims, likely(Followed(theirs.what, Rule.TEARDOWN))))
        elif not (of_dumps and theirs.id == "dump-written"):
            key = (theirs.key, theirs.what, theirs.attempt, theirs.severity)
            others[key] = summed([others[key], theirs]) if key in others else theirs
    return worst_first([*found, *others.values()])


def summed(same: Sequence[Finding]) -> Finding:
    return replace(
        same[0],
        count=sum(finding.count for finding in same),
        inputs=tuple(dict.fromkeys(path for finding in same for path in finding.inputs)),
        hosts=tuple(sorted({host for finding in same for host in finding.hosts})),
        ranks=tuple(sorted({rank for finding in same for rank in finding.ranks})),
    )


def _is_same_event(ours: Finding, theirs: Finding) -> bool:
    if theirs.fact(OfEarlierRun) or theirs.fact(OfAnotherTime):
        return False
    if ours.ranks and theirs.ranks and not set(ours.ranks) & set(theirs.ranks):
        return False
    lines = {place.file_line for place in (ours.place, *ours.inlined_at)}
    raised = ours.fact(Raised)
    if raised:
        lines.add(raised.place.file_line)
    same_line = bool(theirs.place.line) and theirs.place.file_line in lines
    if ours.id == theirs.id:
        same_pc = ours.place.pc is not None and ours.place.pc == theirs.place.pc
        return same_pc or same_line or ours.key == theirs.key
    if (ours.id, theirs.id) == ("warp-assert", "device-assert"):
        return same_line
    if theirs.id == "cuda-error":
        from cudaview.analysis.logs.events import LAUNCH_FAILURE, error_after  # a dump alone needs no log's reasoning

        exception = raised.exception if raised else _saved_exception(ours)
        return bool(exception) and theirs.error in (error_after(exception), LAUNCH_FAILURE)
    return same_line and ours.id.endswith("-address") and theirs.id in _ACCESSES


def _saved_exception(finding: Finding) -> str:
    # A saved report keeps no facts, but the id of a fault is its exception's name.
    return finding.id.replace("-", " ") if finding.seat and isinstance(finding.what, Quoted) else ""


def _with_log(ours: Finding, theirs: Finding) -> Finding:
    added = [seen(LogAgrees(theirs.what))]
    if ours.id != theirs.id:
        added += theirs.claims
    return replace(
        ours,
        claims=(*ours.claims, *(claim for claim in added if claim not in ours.claims)),
        ranks=ours.ranks or theirs.ranks,
        inputs=tuple(dict.fromkeys((*ours.inputs, *theirs.inputs))) if ours.inputs else (),
        hosts=ours.hosts or theirs.hosts,
        time=ours.time or theirs.time,
        error=ours.error or theirs.error,
        message=ours.message or theirs.message,
        surfaced_at=theirs.surfaced_at or ours.surfaced_at,
    )
