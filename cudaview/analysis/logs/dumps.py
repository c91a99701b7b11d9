"""Findings from the driver's progress lines, and from how cuda-gdb then fared with the dump."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from cudaview.analysis.logs.events import Event, EventRole, error_after, with_listed_id
from cudaview.catalogue import known
from cudaview.model.claims import likely, seen
from cudaview.model.exceptions import exception_name
from cudaview.model.facts import logs as facts
from cudaview.model.facts.common import KnownCause
from cudaview.model.faults import FaultReport
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.tools import DumpException, DumpOpened, DumpProgress, DumpStage, KnownMessage
from cudaview.model.program import Place

TRUNCATED = "dump-truncated"


def events(log: Log) -> Iterator[Event]:
    progress = log.of(DumpProgress)
    whole = [entry for entry in progress if entry.record.stage is DumpStage.DONE]
    for exception in log.of(DumpException):
        from cudaview.analysis.faults.exceptions import fault_finding  # it brings in the reader of SASS

        report = _report(exception.record)
        advice = facts.ExplainDump(whole[0].record.path if whole else "")
        finding = replace(with_listed_id(fault_finding(report)), advice=(advice,))
        yield Event(finding, exception.trail, EventRole.KERNEL, raises=(error_after(report.exception),))
    if whole:
        path = whole[0].record.path
        finding = Finding("dump-written", Severity.NOTE, facts.DumpWritten(path), advice=(facts.ExplainDump(path),))
        yield Event(finding, combined(entry.trail for entry in whole))
    crash = next((entry for entry in log.of(KnownMessage) if entry.record.entry == TRUNCATED), None)
    if cut := [entry for entry in progress if entry.record.stage is not DumpStage.DONE]:
        yield Event(_cut_short(cut[0].record, crash), combined(entry.trail for entry in cut))
    elif crash:
        yield Event(known(TRUNCATED, seen(facts.CutCrashedDebugger(crash.record.text))), crash.trail)
    yield from _other_dump_opened(log)


def _report(exception: DumpException) -> FaultReport:
    stack = [(Place(function=function),) for function in exception.functions] or [(Place(),)]
    stack[0] = (replace(stack[0][0], pc=exception.pc),)
    return FaultReport(
        exception_name(exception.code),
        tuple(stack),
        at_fault=exception.pc is not None,
        kernel=exception.functions[-1] if exception.functions else "",
        device=exception.seat.device,
        sm=exception.seat.sm,
        warp=exception.seat.warp,
        warp_exited=exception.has_exited,
    )


def _cut_short(progress: DumpProgress, crash: Entry[KnownMessage] | None) -> Finding:
    verdict = seen(facts.CutCrashedDebugger(crash.record.text)) if crash else likely(facts.KilledOrLogCut())
    return Finding(
        TRUNCATED,
        Severity.ERROR if crash else Severity.WARNING,
        facts.DumpProbablyCut(),
        claims=(seen(facts.LogEndsInDump(progress)), verdict, seen(KnownCause(TRUNCATED))),
        advice=(facts.TakeSmallDump(),),
    )


def _other_dump_opened(log: Log) -> Iterator[Event]:
    written = [entry.record.path for entry in log.of(DumpProgress) if entry.record.path]
    names = set(map(posixpath.basename, written))
    others = [entry for entry in log.of(DumpOpened) if posixpath.basename(entry.record.path) not in names]
    if written and others:
        finding = Finding(
            "other-dump-opened",
            Severity.WARNING,
            facts.OtherDumpOpened(),
            claims=(seen(facts.OpenedAndWritten(others[0].record.path, written[-1])),),
            advice=(facts.CheckDump(written[-1]),),
        )
        yield Event(finding, others[0].trail)
