"""One report from any mix of dumps, logs, traces, records and reports. A reader is imported only if it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaview.api import inputs
from cudaview.api.inputs import Input, Kind, Options
from cudaview.errors import LinkLost
from cudaview.machine.base import Machine

if TYPE_CHECKING:  # a dump's disassembly starts sooner without it
    from cudaview.report.report import Report


def explain_paths(machine: Machine, paths: Sequence[str], options: Options) -> Report:
    found = inputs.find(machine, paths, options)
    of_job = [file for file in found if file.kind in (Kind.RECORD, Kind.REPORT)]
    if not of_job:
        return _of_dumps_and_texts(machine, found, paths, options)

    from cudaview.api.jobs import Job
    from cudaview.api.merging import merged

    job = Job(machine, of_job, options)
    options = options._replace(writers={**job.writers([file.path for file in found]), **options.writers})
    saved, processes = job.reports(), job.processes()
    raw = _of_dumps_and_texts(machine, found, () if saved or processes else paths, options)
    return replace(merged(raw, saved, processes), processes=processes)


def _of_dumps_and_texts(machine: Machine, found: Sequence[Input], paths: Sequence[str], options: Options) -> Report:
    """`paths` are named if nothing at all is recognised."""
    dumps = [file for file in found if file.kind is Kind.DUMP]
    texts = [file for file in found if file.kind in (Kind.LOG, Kind.TRACE)]
    of_dumps = _of_dumps(machine, dumps, options) if dumps else None
    if of_dumps and not texts:
        return of_dumps

    from cudaview.analysis.join import joined
    from cudaview.analysis.logs import nothing_recognised
    from cudaview.api.texts import Texts
    from cudaview.report.report import Report

    report = of_dumps or Report([])
    reader, lost = Texts(machine, options, name_files=len(found) > 1), []
    try:
        for file in texts:
            reader.add(file)
    except LinkLost as error:
        from cudaview.api.dumps import cut_short

        if not any(finding.id == "link-lost" for finding in report.findings):
            lost.append(cut_short(error))
    of_texts, silent = [*reader.findings(), *lost], reader.unrecognised
    if not (report.findings or of_texts or silent):
        silent = list(paths)
    names = ["standard input" if path == inputs.STANDARD_INPUT else path for path in silent]
    unrecognised = map(nothing_recognised, names if options.mention_unrecognised else ())
    return replace(report, findings=[*joined(report.findings, of_texts), *unrecognised])


def _of_dumps(machine: Machine, dumps: Sequence[Input], options: Options) -> Report:
    if not machine.name:
        from cudaview.dump import head_start

        head_start.begin(dumps[0].path)
    from cudaview.api.dumps import explain_dumps

    return explain_dumps(machine, dumps, options)
