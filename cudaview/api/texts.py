"""Reads logs, traces and saved reports, local or remote."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from cudaview.analysis.logs import diagnose_jobs, jobs_of
from cudaview.analysis.logs.outcomes import NOTHING_RECOGNISED, ending_of, has_tools_output, untold
from cudaview.api.inputs import STANDARD_INPUT, Input, Inputs, Kind, read_ahead
from cudaview.api.options import Options
from cudaview.errors import UnreadableInput
from cudaview.logs import stream
from cudaview.logs.reader import read
from cudaview.machine.base import Machine
from cudaview.machine.contents import unreadable_as
from cudaview.model.facts.dumps import NoVerdictRecorded
from cudaview.model.findings import Conclusions, Finding, Severity, errors, worst_first
from cudaview.model.logs import Log, TooMany
from cudaview.model.outcomes import Outcome
from cudaview.model.program import Place
from cudaview.model.times import Stamp
from cudaview.report import saved
from cudaview.report.excerpts import Excerpts, located, shown_place
from cudaview.report.report import Report
from cudaview.text import counted

_WITH_SOURCE = 20  # findings
_SIGN_OF_A_REPORT = re.compile(rb'"schema": ?\d+,[^"]{0,80}"(?:findings|recipe|time|unread|waits)":')


class Texts:
    """Gathers them. Logs are diagnosed together, since the ranks of a job often write one each."""

    def __init__(self, machine: Machine, inputs: Inputs, options: Options) -> None:
        self._machine, self._inputs, self._options = machine, inputs, options
        self._logs: dict[str, Log] = {}
        self._of_traces: list[Finding] = []
        self.reports: list[Report] = []

    def read(self) -> None:
        read_ahead(files := self._inputs.of(Kind.LOG, Kind.TRACE, Kind.REPORT))
        for file in files:
            with self._inputs.reading(file.path, must=file.named):
                if file.kind is Kind.TRACE:
                    self._add_trace(file)
                elif file.kind is Kind.LOG:
                    self._add_log(file)
                elif rest := self._without_reports(file, file.contents(saved.LARGEST)):
                    self._logs[file.path] = read(stream.blocks(io.BytesIO(rest)))

    def _add_log(self, file: Input) -> None:
        self._logs[file.path] = log = read(self._around_reports(file, self._blocks(file)))
        if log.of(TooMany):
            self._inputs.unread.append(UnreadableInput(file.path, "it holds more than a log's limits allow"))

    def _blocks(self, file: Input) -> Iterator[bytes]:
        """What was read before a failure still counts."""
        size, done = file.size or 0, 0

        def progress(now: int) -> None:
            nonlocal done
            self._options.progress(done := now, size)

        with self._inputs.reading(file.path), unreadable_as(file.path), contextlib.ExitStack() as stack:
            stack.callback(self._options.progress, size, size)
            if file.stored == STANDARD_INPUT:
                source = stack.enter_context(open(0, "rb", closefd=False))
            else:
                source = stack.enter_context(file.machine.stream(file.stored))
            yield from stream.blocks(source, progress, file.size)
            if done < size and file.machine.name:  # the remote side's `tail` hides its errors
                raise UnreadableInput(file.path, f"only {done:,} of its {size:,} bytes could be read")

    def _around_reports(self, file: Input, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Takes out the JSON reports that follow a banner, or that a job has printed into its log."""
        blocks = iter(blocks)
        for block in blocks:
            if b"{" in block and b'"schema"' in block and _SIGN_OF_A_REPORT.search(block):
                whole = bytearray(block)
                while len(whole) < saved.LARGEST and (more := next(blocks, None)) is not None:
                    whole += more
                block = bytes(whole)
                with self._inputs.reading(file.path):
                    block = self._without_reports(file, block)
                    if _SIGN_OF_A_REPORT.search(block):
                        raise UnreadableInput(file.path, f"it holds a JSON report among other lines. {saved.OWN_FILE}")
            yield block

    def _without_reports(self, file: Input, data: bytes) -> bytes:
        reports, rest = saved.read(data, file.path)
        self.reports += [replace(report, time=report.time or file.modified) for report in reports]
        return rest.strip().encode()

    def _add_trace(self, file: Input) -> None:
        """Takes the last word on each verdict."""
        from cudaview.trace import timeline

        trace = timeline.Timeline.parse(file.contents(timeline.LARGEST), file.path)
        by_step = sorted(trace.findings.items())
        latest = {(finding.key, finding.what): finding for _, findings in by_step for finding in findings}
        findings = list(latest.values()) or [Finding("no-verdict", Severity.NOTE, NoVerdictRecorded(len(trace.steps)))]
        self._of_traces += [replace(finding, inputs=(file.path,)) for finding in findings]
        if trace.skipped:
            self._inputs.unread.append(UnreadableInput(file.path, f"{counted(trace.skipped, 'record')} cannot be read"))

    @cached_property
    def _jobs(self) -> list[Log]:
        return jobs_of(self._logs)

    @property
    def span(self) -> tuple[Stamp, ...]:
        """When the last run began and ended, if its logs tell."""
        return self._jobs[-1].span

    def conclusions(self) -> Conclusions:
        found, excerpts = diagnose_jobs(self._jobs), Excerpts(self._machine)
        findings = list(found.findings)
        for number, finding in enumerate(findings[:_WITH_SOURCE]):
            if source := excerpts.excerpt(
                source_of(self._machine, finding, "".join(finding.inputs[:1]), self._options)
            ):
                findings[number] = replace(finding, exhibits=(source, *finding.exhibits))
        findings += self._of_traces
        if len(self._inputs.files) == 1:
            findings = [replace(finding, inputs=()) for finding in findings]
        return replace(found, findings=findings)

    def with_ending(self, found: Conclusions, name: str) -> Conclusions:
        """Adds how the logs end, where nothing has been found that tells it."""
        job = self._jobs[-1]
        if errors(found.findings) or found.outcome is Outcome.STOPPED:
            return found
        is_of_tool = self._of_traces or has_tools_output(job)
        ending = None if is_of_tool else ending_of(job) or untold(job, name)
        if not ending or (self._inputs.unread and ending.id == NOTHING_RECOGNISED):
            return found
        return replace(found, findings=worst_first([ending, *found.findings]))


def source_of(machine: Machine, finding: Finding, log: str, options: Options) -> Place:
    """Where the line of a log's finding is now."""
    return located(machine, shown_place(finding), options.source_map, near(machine, log), finding.message)


def near(machine: Machine, log: str) -> list[str]:
    """The folders in which a log's source is looked for."""
    return [] if machine.name else [".", os.path.dirname(log) or "."]
