"""The findings of a log or a trace, here or far away."""

from __future__ import annotations

import os
from dataclasses import replace

from cudaview.analysis.logs import diagnose_log, diagnose_logs
from cudaview.api.inputs import STANDARD_INPUT, Input, Kind, Options
from cudaview.errors import CudaviewError, LinkLost
from cudaview.logs import stream
from cudaview.logs.reader import read
from cudaview.machine.base import Machine
from cudaview.model.facts.dumps import NoVerdictRecorded
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log
from cudaview.model.program import Place
from cudaview.report.excerpts import Excerpts, located, shown_place

_WITH_SOURCE = 20  # findings


class Texts:
    """Gathers logs and traces. Logs are diagnosed together, since the ranks of a job often write one each."""

    def __init__(self, machine: Machine, options: Options, name_files: bool = False) -> None:
        self._machine, self._options, self._name_files = machine, options, name_files
        self._logs: dict[str, Log] = {}
        self._of_traces: list[Finding] = []
        self.unrecognised: list[str] = []  # of the logs that the user named

    def add(self, file: Input) -> None:
        """A file that was only found in a folder is left out if it is no log, or cannot be read."""
        try:
            if file.kind is Kind.TRACE:
                inputs = (file.path,) if self._name_files else ()
                self._of_traces += [replace(finding, inputs=inputs) for finding in _of_trace(self._machine, file)]
            else:
                self._logs[file.path] = log = self._read(file)
                if file.named and not diagnose_log(log):
                    self.unrecognised.append(file.path)
        except CudaviewError as error:
            if file.named or isinstance(error, LinkLost):
                raise
            self._options.left_out(error)

    def _read(self, file: Input) -> Log:
        is_far = self._machine.name and file.path != STANDARD_INPUT
        source = self._machine.stream(file.path) if is_far else file.path
        try:
            blocks = stream.blocks(source, lambda done: self._options.progress(done, file.size), not file.named)
            return read(blocks)
        finally:
            self._options.progress(file.size, file.size)

    def findings(self) -> list[Finding]:
        findings, excerpts = diagnose_logs(self._logs), Excerpts(self._machine)
        for number, finding in enumerate(findings[:_WITH_SOURCE]):
            place = source_of(self._machine, shown_place(finding), finding.inputs[0], self._options)
            if source := excerpts.excerpt(place):
                findings[number] = replace(finding, exhibits=(source, *finding.exhibits))
        if not self._name_files:
            findings = [replace(finding, inputs=()) for finding in findings]
        return [*findings, *self._of_traces]


def findings_in(machine: Machine, file: Input, options: Options) -> list[Finding]:
    texts = Texts(machine, options)
    texts.add(file)
    return texts.findings()


def source_of(machine: Machine, place: Place, log: str, options: Options) -> Place:
    """Where the file that a log names is now. On this machine it is looked for here, and beside the log."""
    return located(place, options.source_map, [] if machine.name else [".", os.path.dirname(log) or "."])


def _of_trace(machine: Machine, file: Input) -> list[Finding]:
    """The last word on each verdict."""
    from cudaview.trace.timeline import Timeline

    timeline = Timeline.load(file.path, machine)
    by_step = sorted(timeline.findings.items())
    latest = {(finding.key, finding.what): finding for _, findings in by_step for finding in findings}
    return list(latest.values()) or [Finding("no-verdict", Severity.NOTE, NoVerdictRecorded(len(timeline.steps)))]
