"""Findings from NCCL's warnings. It prints several for one failure, and the first says the most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from cudaview.analysis.logs.events import Event, EventRole
from cudaview.model.claims import likely, seen
from cudaview.model.facts import collective_logs as facts
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.programs import NcclTrouble, NcclWarning, ReportedError

_ROLES = {
    NcclTrouble.PEER_GONE: EventRole.WAITING,
    NcclTrouble.CANNOT_CONNECT: EventRole.WAITING,
    NcclTrouble.INFINIBAND: EventRole.WAITING,
    NcclTrouble.ECHO: EventRole.TEARDOWN,
}
_MAY_BE_SURVIVED = (NcclTrouble.OTHER, NcclTrouble.NVLS, NcclTrouble.PEER_ACCESS)
_MOST_QUOTED = 5


def events(log: Log) -> Iterator[Event]:
    by_trouble: defaultdict[NcclTrouble, list[Entry[NcclWarning]]] = defaultdict(list)
    for entry in sorted(log.of(NcclWarning), key=lambda entry: entry.trail.start):
        by_trouble[entry.record.trouble].append(entry)
    has_failed = any(entry.record.error.startswith("nccl") for entry in log.of(ReportedError))
    for trouble, (first, *others) in by_trouble.items():
        is_survived = trouble in _MAY_BE_SURVIVED and not has_failed
        texts = tuple(entry.record.text for entry in others[:_MOST_QUOTED])
        meaning = facts.WhatTroubleMeans(trouble)
        finding = Finding(
            "nccl-error",
            Severity.WARNING if is_survived else Severity.ERROR,
            facts.NcclWarned(first.record),
            claims=(seen(meaning) if trouble is NcclTrouble.OTHER else likely(meaning),),
            advice=(facts.ActOnTrouble(trouble),),
            exhibits=(QuotedLines("It also warns", texts),) if texts else (),
            subject=trouble.name.lower(),
        )
        trail = combined(entry.trail for entry in (first, *others))
        role = EventRole.FAILED_CALL if trouble is NcclTrouble.OTHER else _ROLES.get(trouble, EventRole.ERROR)
        yield Event(finding, trail, role, ends_process=role is EventRole.ERROR, is_counted=False)
