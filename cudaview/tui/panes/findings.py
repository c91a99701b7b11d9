from __future__ import annotations

from cudaview.model.snapshot import Snapshot
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row, wrapped


class FindingsPane(Pane):
    label = "Findings"
    has_cursor = False

    def show(self, snapshot: Snapshot) -> None:
        if snapshot.findings[:1] != self.snapshot.findings[:1]:
            self.top = 0
        super().show(snapshot)

    def build(self) -> list[Row]:
        rows: list[Row] = []
        for finding in self.snapshot.findings:
            glyph, roles = glyphs.SEVERITIES[finding.severity]
            first, *rest = wrapped(finding.summary, self.columns - 4, "bold") or [[]]
            rows += [[(f" {glyph} ", roles), *first], *([("   ", ""), *row] for row in rest)]
            for sentence in finding.evidence:
                rows += wrapped(sentence, self.columns - 1, "", "   ")
            rows += wrapped(finding.fix, self.columns - 1, "accent", "   ")
        return rows

    def why_empty(self) -> str:
        return "Faults and warnings are explained here. There are none so far."
