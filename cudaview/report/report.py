"""What a command has found, ready to be printed in any form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cudaview.errors import BAD_INPUT
from cudaview.model.findings import Conclusions, errors
from cudaview.model.hosts import JobFacts
from cudaview.model.unread import UnreadInput
from cudaview.report.words import Face


@dataclass(frozen=True)
class Report(Conclusions):
    all_clear: str = ""  # said when there is no finding
    face: Face = Face.REPORT
    time: float = 0.0  # of what it is about, in seconds since 1970
    unread: Sequence[UnreadInput] = ()
    job: JobFacts | None = None

    def with_unread(self, more: Iterable[UnreadInput]) -> Report:
        return replace(self, unread=tuple(dict.fromkeys((*self.unread, *more))))

    @property
    def status(self) -> int:
        """The exit status. It is 0 only if everything was read, and no log just stops."""
        if errors(self.findings):
            return 1
        untold = [finding.id for finding in self.findings if finding.id in ("nothing-recognised", "no-ending")]
        says_nothing = "no-ending" in untold or (untold and len(untold) == len(self.findings))
        return BAD_INPUT if self.unread or says_nothing else 0
