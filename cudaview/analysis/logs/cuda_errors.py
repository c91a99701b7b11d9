"""Findings from the errors that programs report."""

from __future__ import annotations

from collections.abc import Iterator

from cudaview.analysis.logs.events import Event, Role
from cudaview.model.facts import cuda_errors as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log
from cudaview.model.logs.programs import ReportedError


def events(log: Log) -> Iterator[Event]:
    for entry in log.of(ReportedError):
        name = entry.record.error
        what, advice = facts.ErrorReported(name), facts.ActOnError(name)
        finding = Finding("cuda-error", Severity.ERROR, what, advice=(advice,), subject=name, error=name)
        yield Event(finding, entry.trail, Role.ERROR)
