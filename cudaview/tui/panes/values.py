"""One expression in many threads."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import Dim3, Warp
from cudaview.model.program import Variable
from cudaview.model.stops import Stop
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import value_cells
from cudaview.tui.requests import (
    FocusGpu,
    Send,
)
from cudaview.tui.rows import Row


class ThreadValue(NamedTuple):
    warp: Warp
    lane: int
    thread: Dim3
    value: Variable


class ValuesPane(Pane):
    """An expression in every thread of a block, or the threads where a condition holds."""

    label = "Values"

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self._clear()

    def begin(self, expression: str, is_search: bool, stop: Stop | None) -> None:
        """Empties the pane for a new expression. The caller then adds to `threads`."""
        self._expression, self._is_search, self._stop = expression, is_search, stop
        self.threads: list[ThreadValue] = []
        self.progress = ""  # how far the reading has got, until it is done
        self.unreadable = 0  # threads in which the expression has no value
        self.cursor = 0
        self._pattern, self._threads_in_pattern = pattern({}), 0

    def _clear(self) -> None:
        self.begin("", is_search=False, stop=None)

    def build(self) -> list[Row]:
        if self.snapshot.stop is not self._stop and self.snapshot.complete and self.threads:
            self._clear()  # the values were of another stop
        if not self._is_search and self._threads_in_pattern != len(self.threads):
            self._pattern = pattern({index: entry.value for index, entry in enumerate(self.threads)})
            self._threads_in_pattern = len(self.threads)
        return []

    def count(self) -> int:
        return len(self.threads)

    def row(self, index: int) -> Row:
        entry = self.threads[index]
        who = [(" block ", "muted"), (str(entry.warp.block), ""), (" thread ", "muted"), (f"{entry.thread!s:<11}", "")]
        return who if self._is_search else who + value_cells(entry.value, self._pattern, index)

    def moved(self) -> None:
        if self.threads:
            entry = self.threads[self.cursor]
            self.send(FocusGpu(entry.warp.device, entry.warp.sm, entry.warp.slot, entry.lane))

    def toggle_row(self) -> None:
        """Goes to the next outlier."""
        if marked := sorted(self._pattern.marks):
            self.put_cursor(next((index for index in marked if index > self.cursor), marked[0]), centre=True)
            self.moved()

    def subtitle(self) -> Row:
        if not self._expression:
            return []
        notes = [f"holds in {len(self.threads):,}" if self._is_search else self._pattern.words]
        if self.unreadable:
            notes.append(f"no value in {self.unreadable:,}")
        if self.progress:
            notes.append(self.progress)
        return [(self._expression, "bold"), (f": {', '.join(notes)}", "muted")]

    def hint(self) -> Row:
        return [("Arrows and Enter go to a thread. Space goes to the next outlier.", "muted")] if self.threads else []

    def why_empty(self) -> str:
        if self._expression:
            return "No thread so far." if self.progress else "It holds in no thread that has a value for it."
        block, find = map(self.appearance.key, ("watch-block", "find-threads"))
        return f"Press {block} for an expression in the whole block, or {find} to find where a condition holds."
