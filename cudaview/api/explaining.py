"""One report from any mix of dumps, logs, traces, records and reports. A reader is imported only if it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaview.api.inputs import Input, Inputs, Kind
from cudaview.api.options import Options
from cudaview.errors import LinkLost
from cudaview.machine.base import Machine

if TYPE_CHECKING:  # a dump's disassembly starts sooner without it
    from cudaview.report.report import Report


def explain_paths(machine: Machine, paths: Sequence[str], options: Options) -> Report:
    with closing(Inputs(machine, paths)) as inputs:
        dumps = inputs.of(Kind.DUMP)
        if dumps and not dumps[0].machine.name:
            from cudaview.dump import head_start

            head_start.begin(dumps[0].stored)
        if dumps and len(dumps) == len(inputs.files):
            report = _of_dumps(machine, dumps, options)
        else:
            report = _of_a_mix(machine, inputs, paths, options)
    from cudaview.model.unread import UnreadInput

    return report.with_unread(UnreadInput(error.path, error.why) for error in inputs.unread)


def _of_dumps(machine: Machine, dumps: Sequence[Input], options: Options) -> Report:
    from cudaview.api.dumps import explain_dumps

    return explain_dumps(machine, dumps, options)


def _of_a_mix(machine: Machine, inputs: Inputs, paths: Sequence[str], options: Options) -> Report:
    from cudaview.analysis.jobs.joining import joined
    from cudaview.analysis.logs import nothing_recognised
    from cudaview.api.texts import Texts
    from cudaview.report.report import Report

    texts, lost, job = Texts(machine, inputs, options), [], None
    try:
        texts.read()
    except LinkLost as error:
        from cudaview.api.dumps import cut_short

        lost.append(cut_short(error))
    if texts.reports or inputs.of(Kind.RECORD):
        from cudaview.api.jobs import Job

        job = Job(inputs, texts.reports)
        options = options._replace(writers={**job.writers([file.path for file in inputs.files]), **options.writers})
    report = _of_dumps(machine, dumps, options) if (dumps := inputs.of(Kind.DUMP)) else Report([])
    of_texts = [*texts.findings(), *(cut for cut in lost if all(cut.id != found.id for found in report.findings))]
    saved, processes = (job.reports(), job.processes(report.processes)) if job else ([], [])
    is_silent = not (report.findings or of_texts or saved or processes or inputs.unread)
    silent = texts.unrecognised or (paths if is_silent else ())
    unrecognised = map(nothing_recognised, silent if options.mention_unrecognised else ())
    report = replace(report, findings=[*joined(report.findings, of_texts), *unrecognised])
    if not job:
        return report
    from cudaview.api.merging import merged

    report = replace(merged(report, saved, processes), processes=processes)
    return report.with_unread(unread for each in saved for unread in each.unread)
