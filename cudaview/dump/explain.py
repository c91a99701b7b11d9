"""All that can be said of one dump, and of the dumps of a job together."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cudaview.analysis import groups
from cudaview.analysis.verdicts import verdicts
from cudaview.catalogue import known
from cudaview.dump.census import census
from cudaview.dump.faults import fault_findings
from cudaview.dump.gpu import GpuDump
from cudaview.guard import dumps
from cudaview.machine.base import Machine
from cudaview.model.census import Census
from cudaview.model.findings import Finding, Severity, errors, worst_first
from cudaview.report.excerpts import excerpt
from cudaview.report.report import Report
from cudaview.text import counted, short_name

_COLLECTIVE = re.compile(r"(?i)nccl|nvshmem|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce")


def conclusions(dump: GpuDump, threads: Census, written_at: float | None) -> list[Finding]:
    judged = [
        replace(one, exhibits=(*filter(None, [excerpt(one.place, written_at)]), *one.exhibits))
        for one in verdicts(threads)
    ]
    findings = [*fault_findings(dump, written_at), *judged]
    if dump.code.problem:
        findings.append(known("disassembly-failed", dump.code.problem))
    return findings


def _no_fault(dump: GpuDump) -> Finding:
    running = [kernel for kernel in dump.kernels if kernel.status == "Active"]
    if collective := next((kernel for kernel in running if _COLLECTIVE.search(kernel.name)), None):
        summary = f"No exception: the GPU was in the collective {short_name(collective.name)}"
        inferred = ("It was probably only waiting for another rank.",)
        return Finding("waiting-in-collective", Severity.NOTE, summary, inferred=inferred, kernel=collective.name)
    what = ", ".join(f"{short_name(kernel.name)}{kernel.launch}" for kernel in running[:3]) or "no kernel"
    evidence = (
        "A dump that was asked for, as of a hang, looks like this. Threads by place shows where each thread was.",
    )
    return Finding(
        "no-exception",
        Severity.NOTE,
        f"The dump holds no exception. The GPU was running {what}",
        evidence,
        kernel=running[0].name if running else "",
    )


def explain(machine: Machine, path: str, source_map: Sequence[tuple[str, str]] = ()) -> Report:
    """A broken dump gives its damage, after whatever can still be read."""
    try:
        _, damage, sections = dumps.examine(machine, path)
        written_at = os.path.getmtime(path)
    except OSError as error:
        return Report([known("dump-corrupt", f"It cannot be read: {error.strerror}.", fix="Check its permissions.")])
    if not sections:
        return Report(damage)
    threads = census(dump := GpuDump(sections, source_map))
    findings, by_place = conclusions(dump, threads, written_at), groups.grouped(threads)
    if errors(damage):  # absent threads may only have been lost, so nothing is concluded from their absence
        return Report([*damage, *fault_findings(dump, written_at)], by_place)
    if not dump.traps:
        findings.append(_no_fault(dump))
    return Report(worst_first([*findings, *damage]), by_place)


def _ranks(paths: Sequence[str]) -> tuple[int, ...]:
    """A dump holds no rank, so only its name can tell."""
    named = (re.search(r"(?i)rank[-_]?(\d{1,6})", os.path.basename(path)) for path in paths)
    return tuple(sorted({int(rank[1]) for rank in named if rank}))


def explain_all(machine: Machine, paths: Sequence[str], source_map: Sequence[tuple[str, str]] = ()) -> Report:
    if len(paths) == 1:
        report = explain(machine, paths[0], source_map)
        return Report([replace(one, ranks=_ranks(paths)) for one in report.findings], report.groups)
    # The earliest comes first. The time in a dump's name is when its process started, so the file's own is used.
    paths = sorted(paths, key=os.path.getmtime)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 2)) as pool:
        reports = list(pool.map(lambda path: explain(machine, path, source_map), paths))
    alike = defaultdict(list)
    for path, report in zip(paths, reports, strict=True):
        for one in report.findings:
            alike[one.id, one.kernel, one.place.file, one.place.line or one.what].append((path, one))
    merged = []
    for same in alike.values():
        inputs = tuple(dict.fromkeys(path for path, _ in same))
        count = sum(one.count for _, one in same)
        merged.append(replace(same[0][1], count=count, inputs=inputs, ranks=_ranks(inputs)))
    ordered = worst_first(
        sorted(merged, key=lambda one: (one.id.startswith("dump-"), bool(_COLLECTIVE.search(one.kernel))))
    )
    return Report(
        _with_order_explained(list(ordered), len(paths)), groups.merged([report.groups for report in reports])
    )


def _with_order_explained(findings: list[Finding], dump_count: int) -> list[Finding]:
    if len(findings) > 1 and (first := findings[0]).severity is Severity.ERROR and not first.id.startswith("dump-"):
        outside = " outside a collective" * (not _COLLECTIVE.search(first.kernel))
        hint = f"This is likely the first cause: of {counted(dump_count, 'dump')}, it is the earliest error{outside}."
        findings[0] = replace(first, inferred=(*first.inferred, hint))
        for n, one in enumerate(findings):
            if outside and one.severity is Severity.ERROR and _COLLECTIVE.search(one.kernel):
                findings[n] = replace(
                    one, inferred=(*one.inferred, "A collective often faults only because a peer has died.")
                )
    return findings
