"""Reports on dumps, here or far away."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis import groups, job
from cudaview.analysis.diagnosis import glimpse, stages
from cudaview.api.inputs import Input, Options
from cudaview.catalogue import known, link_lost
from cudaview.dump.gpu import GpuDump
from cudaview.dump.state import DumpState
from cudaview.errors import FileShrank, LinkLost
from cudaview.guard.dumps import examine
from cudaview.machine.base import Machine
from cudaview.machine.sources import KernelFiles
from cudaview.model.claims import seen
from cudaview.model.facts import dumps as facts
from cudaview.model.findings import Diagnosis, Finding, errors, worst_first
from cudaview.report.excerpts import Excerpts
from cudaview.report.report import Report

_MOST_AT_ONCE = 8


class _Explained(NamedTuple):
    report: Report
    time: float  # the dump's own if it has one, since a copy loses the file's


def explain_dumps(machine: Machine, dumps: Sequence[Input], options: Options) -> Report:
    excerpts = Excerpts(machine)
    if len(dumps) == 1:
        return _explain(machine, dumps[0], 0, excerpts, options).report

    def explain(dump: Input, process: int) -> _Explained:
        report, time = _explain(machine, dump, process, excerpts, options)
        findings = [replace(finding, inputs=(dump.path,)) for finding in report.findings]
        return _Explained(replace(report, findings=findings), time)

    # The time in a dump's name is when its process started. The file's own orders the dumps of one second.
    earliest_first = sorted(dumps, key=lambda dump: dump.modified)
    with ThreadPoolExecutor(_MOST_AT_ONCE if machine.name else min(_MOST_AT_ONCE, os.cpu_count() or 2)) as pool:
        explained = sorted(pool.map(explain, earliest_first, range(len(dumps))), key=lambda each: each.time)
    reports = [each.report for each in explained]
    findings = job.merged([report.findings for report in reports])
    return Report(findings, groups.merged([report.groups for report in reports]))


def _explain(machine: Machine, dump: Input, process: int, excerpts: Excerpts, options: Options) -> _Explained:
    """A broken dump gives its damage, and whatever can still be read."""
    time = dump.modified
    try:
        _, damage, sections = examine(machine, dump.path)
        if sections:
            state = DumpState(GpuDump(sections, options.source_map, process, KernelFiles(machine)))
            time = state.dump.time or time
            report = explain_state(state, damage, excerpts, dump.modified)
        else:
            report = Report(damage)
    except (LinkLost, FileShrank) as error:
        report = Report([cut_short(error)])
    except OSError as error:
        unreadable = seen(facts.Unreadable(error.strerror or ""))
        report = Report([known("dump-corrupt", unreadable, advice=facts.CheckPermissions())])
    findings = [replace(finding, ranks=_ranks(dump.path)) for finding in report.findings]
    return _Explained(replace(report, findings=findings), time)


def explain_state(state: DumpState, damage: Sequence[Finding], excerpts: Excerpts, written_at: float) -> Report:
    """If the link drops or the file is cut on the way, the report has what was known by then."""
    diagnosis, notes = Diagnosis(), []
    try:
        diagnosis = glimpse(state)
        state.threads()  # it needs no disassembly, so it is done while nvdisasm runs
        for fuller in stages(state):
            diagnosis = fuller
        if errors(damage):  # absent threads may only have been lost, so nothing is concluded from their absence
            diagnosis = replace(diagnosis, hangs=())
        elif not diagnosis.faults:
            notes.append(job.no_exception(state.kernels().values()))
        diagnosis = excerpts.added(diagnosis, written_at)
    except (LinkLost, FileShrank) as error:
        notes.append(cut_short(error, in_part=bool(diagnosis.findings)))
    findings = (*errors(damage), *diagnosis.findings, *notes, *(note for note in damage if note not in errors(damage)))
    return Report(worst_first(findings), diagnosis.groups or ())


def cut_short(error: LinkLost | FileShrank, in_part: bool = False) -> Finding:
    """The finding for a far file that could not be read to the end."""
    if isinstance(error, LinkLost):
        finding = link_lost(str(error))
    else:
        finding = known("dump-truncated", seen(facts.Flawed(facts.Flaw.SHRANK)))
    return replace(finding, claims=(*finding.claims, seen(facts.ReadInPart()))) if in_part else finding


def _ranks(path: str) -> tuple[int, ...]:
    """A dump holds no rank, so only its name can tell."""
    named = re.search(r"(?i)rank[-_]?(\d{1,6})", os.path.basename(path))
    return (int(named[1]),) if named else ()
