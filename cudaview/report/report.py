"""What a command has found, ready to be printed in any form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cudaview.errors import BAD_INPUT
from cudaview.model.census import Group
from cudaview.model.findings import Finding, errors
from cudaview.model.waits import Role
from cudaview.report.words import Face

if TYPE_CHECKING:
    from cudaview.model.hosts import HostProcess


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]  # the likeliest cause first
    groups: Sequence[Group] = ()
    all_clear: str = ""  # said when there is no finding
    face: Face = Face.REPORT
    waits: Sequence[Role] = ()
    processes: Sequence[HostProcess] = ()  # kept so that the reports of several nodes can be merged
    time: float = 0.0  # of what it is about, in seconds since 1970

    @property
    def status(self) -> int:
        """The exit status."""
        if self.findings and all(finding.id == "nothing-recognised" for finding in self.findings):
            return BAD_INPUT
        return 1 if errors(self.findings) else 0
