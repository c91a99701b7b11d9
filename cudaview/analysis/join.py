"""What several dumps and logs say, as one list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview import catalogue
from cudaview.model.findings import Finding, worst_first

_ACCESSES = ("invalid-read", "invalid-write", "invalid-atomic")


def _same_event(ours: Finding, theirs: Finding) -> bool:
    same_line = bool(ours.place.line) and ours.place.file_line == theirs.place.file_line
    if ours.id == theirs.id:
        same_pc = ours.place.pc is not None and ours.place.pc == theirs.place.pc
        return same_pc or same_line or ours.what == theirs.what or ours.id == "dump-truncated"
    if (ours.id, theirs.id) == ("warp-assert", "device-assert"):
        return theirs.place.file_line in ours.summary
    return same_line and ours.id.endswith("-address") and theirs.id in _ACCESSES


def joined(of_dumps: Sequence[Finding], of_logs: Sequence[Finding]) -> tuple[Finding, ...]:
    """A dump knows more than a log of the same event, so the log only adds to it."""
    found = list(of_dumps)
    for theirs in of_logs:
        at = next(
            (n for n, ours in enumerate(found) if _same_event(ours, theirs) and ours.inputs != theirs.inputs), None
        )
        if at is None:
            found += [theirs] * (not of_dumps or theirs.id not in ("dump-written", "cuda-error"))
            continue
        ours = found[at]
        ranks, inputs = (
            tuple(sorted({*ours.ranks, *theirs.ranks})),
            tuple(dict.fromkeys((*ours.inputs, *theirs.inputs))),
        )
        if at >= len(of_dumps):
            found[at] = replace(ours, count=ours.count + theirs.count, ranks=ranks, inputs=inputs)
            continue
        agrees = f"The log agrees: {theirs.summary or catalogue.entries()[theirs.id].summary}."
        evidence = (
            *ours.evidence,
            *[agrees] * (agrees not in ours.evidence),
            *theirs.evidence[:2] * (ours.id != theirs.id),
        )
        found[at] = replace(ours, evidence=evidence, ranks=ranks, inputs=inputs if ours.inputs else ())
    return worst_first(found)
