"""What the GPUs of several live ranks say together. `snap` and a live job both come through here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cudaview.analysis import groups
from cudaview.analysis.hangs import roles
from cudaview.analysis.jobs import kernels, merging
from cudaview.analysis.jobs.launches import with_stack
from cudaview.model.census import Group
from cudaview.model.facts.hangs import AllWaiting
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.hosts import HostProcess
from cudaview.model.waits import Role


class LiveRank(NamedTuple):
    process: HostProcess
    diagnosis: Diagnosis

    @property
    def ranks(self) -> tuple[int, ...]:
        return () if self.process.rank is None else (self.process.rank,)


class Together(NamedTuple):
    findings: tuple[Finding, ...]
    groups: tuple[Group, ...]
    waits: Sequence[Role]
    processes: list[HostProcess]  # each with the collective that its GPU is in


def together(live: Sequence[LiveRank]) -> Together:
    waits = [[replace(role, ranks=rank.ranks) for role in rank.diagnosis.waits or ()] for rank in live]
    processes = []
    for rank in live:
        inside = kernels.in_collective(rank.diagnosis)
        # A kernel that is no known collective may still poll a flag for a peer.
        is_unclear = any(finding.fact(AllWaiting) for finding in rank.diagnosis.hangs)
        collective = inside.kernel if inside else None if is_unclear else ""
        work = kernels.work_of(rank.diagnosis, f"process {rank.process.pid}")
        processes.append(structs.replace(rank.process, collective=collective, gpu=work))
    return Together(
        merging.merged([_findings_of(rank) for rank in live], processes),
        groups.merged([rank.diagnosis.groups or () for rank in live]),
        roles.across_ranks(waits),
        processes,
    )


def _findings_of(rank: LiveRank) -> list[Finding]:
    diagnosis = rank.diagnosis
    findings = [*(with_stack(fault, rank.process) for fault in diagnosis.faults), *diagnosis.hangs, *diagnosis.gaps]
    if not diagnosis.faults and kernels.in_collective(diagnosis):
        findings = [*(found for found in findings if not found.fact(AllWaiting)), merging.no_exception(diagnosis)]
    elif not findings and kernels.running(diagnosis):
        findings = [merging.kernels_run(diagnosis)]
    return [replace(finding, ranks=rank.ranks) for finding in findings]
