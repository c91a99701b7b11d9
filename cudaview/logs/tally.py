"""Equal reports, folded into one finding in bounded memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from cudaview.logs.stream import Origin
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import Dim3
from cudaview.report.threads import spanned
from cudaview.text import size_in_words

MOST_FINDINGS, MOST_COORDINATES = 500, 2048


@dataclass
class Tally:
    first: Finding
    count: int = 0
    ranks: set[int] = field(default_factory=set)
    blocks: set[Dim3] = field(default_factory=set)
    threads: set[Dim3] = field(default_factory=set)
    addresses: tuple[int, int] | None = None
    notes: dict[str, str] = field(default_factory=dict)  # evidence that comes later, by subject

    def add(
        self, origin: Origin, block: Dim3 | None = None, thread: Dim3 | None = None, address: int | None = None
    ) -> None:
        self.count += 1
        if origin.rank is not None:
            self.ranks.add(origin.rank)
        for seen, one in ((self.blocks, block), (self.threads, thread)):
            if one is not None and len(seen) < MOST_COORDINATES:
                seen.add(one)
        if address is not None:
            low, high = self.addresses or (address, address)
            self.addresses = (min(low, address), max(high, address))

    def finding(self) -> Finding:
        who = [
            spanned(noun, seen) + " and more" * (len(seen) >= MOST_COORDINATES)
            for noun, seen in (("thread", self.threads), ("block", self.blocks))
            if seen
        ]
        spread = [f"In {' of '.join(who)}."] if who else []
        if self.addresses and (span := self.addresses[1] - self.addresses[0]):
            spread.append(
                f"Addresses from {self.addresses[0]:#x} to {self.addresses[1]:#x}, a span of {size_in_words(span)}."
            )
        evidence = (*spread, *self.first.evidence, *self.notes.values())
        return replace(self.first, evidence=evidence, count=max(1, self.count), ranks=tuple(sorted(self.ranks)))


class Tallies(dict[Hashable, Tally]):
    """In the order in which they first appeared."""

    def of(self, key: Hashable, first: Finding) -> Tally:
        if key not in self and len(self) >= MOST_FINDINGS:
            summary = f"More reports follow, beyond the limit of {MOST_FINDINGS} different ones"
            key, first = "beyond", Finding("more-reports", Severity.WARNING, summary)
        return self.setdefault(key, Tally(first))

    def not_understood(self, tool: str, text: str, origin: Origin, severity: Severity = Severity.WARNING) -> None:
        summary = f"A record of {tool} was not understood"
        tally = self.of(("unknown", tool, severity), Finding("unrecognised-record", severity, summary))
        tally.add(origin)
        shown = next((one.lines for one in tally.first.exhibits if isinstance(one, QuotedLines)), ())
        if len(shown) < 10 and text[:200] not in shown:
            tally.first = replace(tally.first, exhibits=(QuotedLines("As it stands", (*shown, text[:200])),))

    def findings(self) -> Iterator[Finding]:
        return (tally.finding() for tally in self.values())


def dim3(text: str) -> Dim3:
    return Dim3(*(int(part) for part in text.split(",")[:3]))


TRIPLE = r"\d{1,10}, ?\d{1,10}, ?\d{1,10}"
