from __future__ import annotations

from typing import NamedTuple

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import Dim3
from cudaview.model.program import Variable
from cudaview.model.stops import Stop
from cudaview.tui.pane import Look, Pane, Row
from cudaview.tui.panes.lanes import value_cells


class Match(NamedTuple):
    seat: tuple[int, int, int, int]
    block: Dim3
    thread: Dim3
    value: Variable


class ValuesPane(Pane):
    """An expression in every thread of a block, or the threads where a condition holds."""

    label = "Values"

    def __init__(self, look: Look) -> None:
        super().__init__(look)
        self.begin("", False, None)

    def begin(self, expression: str, finding: bool, stop: Stop | None) -> None:
        self._expression, self._finding, self._stop = expression, finding, stop
        self.matches: list[Match] = []
        self.progress, self.unknown, self.cursor = "", 0, 0
        self._seen = (0, pattern({}))

    def build(self) -> list[Row]:
        if self.snapshot.stop is not self._stop and self.snapshot.complete and self.matches:
            self.begin("", False, None)  # the values were of another stop
        if not self._finding and self._seen[0] != len(self.matches):
            self._seen = (len(self.matches), pattern({n: one.value for n, one in enumerate(self.matches)}))
        return []

    def count(self) -> int:
        return len(self.matches)

    def row(self, index: int) -> Row:
        match = self.matches[index]
        who: Row = [(" block ", "muted"), (str(match.block), ""), (" thread ", "muted"), (f"{match.thread!s:<11}", "")]
        return who if self._finding else who + value_cells(match.value, self._seen[1], index)

    def moved(self) -> None:
        if self.matches:
            self.ask("focus_hardware", *self.matches[self.cursor].seat)

    def action_switch(self) -> None:
        """To the next outlier."""
        if marked := sorted(self._seen[1].marks):
            self.put_cursor(next((index for index in marked if index > self.cursor), marked[0]), centre=True)
            self.moved()

    def subtitle(self) -> Row:
        found = f"holds in {len(self.matches):,}" if self._finding else self._seen[1].words
        notes = [found, f"no value in {self.unknown:,}" * bool(self.unknown), self.progress]
        return (
            [(self._expression, "bold"), (f": {', '.join(filter(None, notes))}", "muted")] if self._expression else []
        )

    def hint(self) -> Row:
        return [("Arrows and Enter go to a thread. Space goes to the next outlier.", "muted")] if self.matches else []

    def why_empty(self) -> str:
        if self._expression:
            return "No thread so far." if self.progress else "It holds in no thread that has a value for it."
        return "Press W for an expression in the whole block, or = to find the threads where a condition holds."
