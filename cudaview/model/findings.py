from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    """One conclusion, with what it rests on and what to do about it."""

    id: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
