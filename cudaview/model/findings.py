from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from cudaview.model.gpu import Dim3
from cudaview.model.program import Place


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """The worst is 0."""
        return list(Severity).index(self)


class Exhibit(NamedTuple):
    """Lines that are shown as they are: source, SASS or a table."""

    title: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """One conclusion, with what it rests on and what to do about it. Whatever is not known is left empty."""

    id: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...] = ()  # what was seen
    fix: str = ""
    inferred: tuple[str, ...] = ()  # what is concluded from that, and could be wrong
    exhibits: tuple[Exhibit, ...] = ()
    count: int = 1

    kernel: str = ""
    place: Place = Place()  # noqa: RUF009 - frozen
    inlined_at: tuple[Place, ...] = ()  # from the innermost caller outwards
    address: int | None = None
    device: int | None = None
    sm: int | None = None
    warp: int | None = None
    block: Dim3 | None = None
    thread: Dim3 | None = None
    lanes: tuple[int, ...] = ()  # only those that evidence blames
    ranks: tuple[int, ...] = ()
    inputs: tuple[str, ...] = ()  # the dumps or logs that it comes from


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: finding.severity.rank))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]
