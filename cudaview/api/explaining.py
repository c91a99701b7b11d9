"""One report from any mix of dumps, logs, traces, records and reports. A reader is imported only if it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaview.api.inputs import Inputs, Kind
from cudaview.api.options import Options
from cudaview.errors import LinkLost
from cudaview.machine.base import Machine

if TYPE_CHECKING:  # a dump's disassembly starts sooner without it
    from cudaview.report.report import Report


def explain_paths(machine: Machine, paths: Sequence[str], options: Options) -> Report:
    with closing(Inputs(machine, paths)) as inputs:
        dumps, options = inputs.of(Kind.DUMP), options._replace(source_map=[*options.source_map, *inputs.source_map])
        if dumps and not dumps[0].machine.name:
            from cudaview.dump import head_start

            head_start.begin(dumps[0].stored)
        from cudaview.report.report import Report

        others, saved = Report(), list[Report]()
        if len(dumps) < len(inputs.files) or not dumps:
            others, saved, options = _of_other_files(machine, inputs, paths, options)
        gpus = []
        if dumps:
            from cudaview.api.dumps import read_dumps

            gpus = read_dumps(machine, dumps, options)
    from msgspec import structs

    from cudaview.analysis.jobs.merging import merged
    from cudaview.model.unread import UnreadInput

    jobs = [report.job for report in saved if report.job]
    job = structs.replace(jobs[-1], hosts=tuple(sorted({host for job in jobs for host in job.hosts}))) if jobs else None
    report = Report(**vars(merged(gpus, others, saved)), job=job)
    unread = [UnreadInput(error.path, error.why) for error in inputs.unread]
    return report.with_unread([*(each for part in (*gpus, *saved) for each in part.unread), *unread])


def _of_other_files(
    machine: Machine, inputs: Inputs, paths: Sequence[str], options: Options
) -> tuple[Report, list[Report], Options]:
    """Reads all but the dumps. It gives what logs and records say, the saved reports, and who wrote each dump."""
    from cudaview.api import jobs
    from cudaview.api.texts import Texts
    from cudaview.report.report import Report

    texts, findings = Texts(machine, inputs, options), []
    try:
        texts.read()
    except LinkLost as error:
        from cudaview.api.dumps import cut_short

        findings.append(cut_short(error))
    saved, recorded = sorted(texts.reports, key=lambda report: report.time), jobs.recorded(inputs, texts.span)
    found = texts.conclusions()
    found = replace(found, findings=[*found.findings, *findings], processes=[*found.processes, *recorded])
    if options.mention_ending and not (inputs.of(Kind.DUMP) or saved or recorded):
        found = texts.with_ending(found, inputs.files[0].path if len(inputs.files) == 1 else ", ".join(paths))
    writers = jobs.writers_of([file.path for file in inputs.files], [each for one in saved for each in one.processes])
    return Report(**vars(found)), saved, options._replace(writers={**writers, **options.writers})
