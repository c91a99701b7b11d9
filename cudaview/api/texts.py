"""The findings of a log or a trace, here or far away."""

from __future__ import annotations

import os
from dataclasses import replace

from cudaview.analysis.logs import diagnose_log
from cudaview.api.inputs import STANDARD_INPUT, Input, Kind, Options
from cudaview.errors import CudaviewError, LinkLost
from cudaview.logs import stream
from cudaview.logs.reader import read
from cudaview.machine.base import Machine
from cudaview.model.facts.dumps import NoVerdictRecorded
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.report.excerpts import Excerpts, located, shown_place

_WITH_SOURCE = 20  # findings of one log


def findings_in(machine: Machine, file: Input, options: Options) -> list[Finding]:
    """A file that was only found in a folder is left out if it cannot be read."""
    try:
        return _of_trace(machine, file) if file.kind is Kind.TRACE else _of_log(machine, file, options)
    except CudaviewError as error:
        if file.named or isinstance(error, LinkLost):
            raise
        options.left_out(error)
        return []


def source_of(machine: Machine, place: Place, log: str, options: Options) -> Place:
    """Where the file that a log names is now. On this machine it is looked for here, and beside the log."""
    return located(place, options.source_map, [] if machine.name else [".", os.path.dirname(log) or "."])


def _of_log(machine: Machine, file: Input, options: Options) -> list[Finding]:
    far = machine.stream(file.path) if machine.name and file.path != STANDARD_INPUT else None
    try:
        blocks = stream.blocks(far or file.path, lambda done: options.progress(done, file.size), not file.named)
        findings = diagnose_log(read(blocks))
    finally:
        options.progress(file.size, file.size)
    excerpts = Excerpts(machine)
    for number, finding in enumerate(findings[:_WITH_SOURCE]):
        if source := excerpts.excerpt(source_of(machine, shown_place(finding), file.path, options)):
            findings[number] = replace(finding, exhibits=(source, *finding.exhibits))
    return findings


def _of_trace(machine: Machine, file: Input) -> list[Finding]:
    """The last word on each verdict."""
    from cudaview.trace.timeline import Timeline

    timeline = Timeline.load(file.path, machine)
    by_step = sorted(timeline.findings.items())
    latest = {(finding.key, finding.what): finding for _, findings in by_step for finding in findings}
    return list(latest.values()) or [Finding("no-verdict", Severity.NOTE, NoVerdictRecorded(len(timeline.steps)))]
