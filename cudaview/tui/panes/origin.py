"""The tree of lines and values that made a value in a rewind."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.rewinds import ValueNode
from cudaview.text import printable
from cudaview.tui.pane import Pane
from cudaview.tui.requests import GoToValue, OpenValue
from cudaview.tui.rows import Row

_DEEPEST_INDENT = 12


class OriginPane(Pane):
    label = "Origin"
    nodes: Sequence[tuple[int, ValueNode]] = ()  # each with its depth
    subject = ""

    def plant(self, subject: str, nodes: Sequence[tuple[int, ValueNode]]) -> None:
        self.subject, self.nodes, self.left, self.cursor = subject, nodes, 0, 0
        self.show(self.snapshot)

    def _is_open(self, index: int) -> bool:
        return index + 1 < len(self.nodes) and self.nodes[index + 1][0] > self.nodes[index][0]

    def put_under(self, index: int, children: Sequence[ValueNode]) -> None:
        depth = self.nodes[index][0]
        end = next((at for at in range(index + 1, len(self.nodes)) if self.nodes[at][0] <= depth), len(self.nodes))
        self.nodes = [*self.nodes[: index + 1], *((depth + 1, child) for child in children), *self.nodes[end:]]
        self.show(self.snapshot)

    def build(self) -> list[Row]:
        return [self._row(index) for index in range(len(self.nodes))] if self.snapshot.rewind else []

    def _row(self, index: int) -> Row:
        (depth, node), root = self.nodes[index], self.nodes[0][1]
        mark = " " if not node.key else "▾" if self._is_open(index) else "▸"
        thread = f" thread {node.thread}" * (node.thread != root.thread or not index)
        return [
            (f" {' ' * min(depth, _DEEPEST_INDENT)}{mark}", "muted"),
            (node.text, "faulted bold" if node.is_bad else "bold"),
            (f"  {node.place}{thread}  ", "muted"),
            (printable(node.how), ""),
        ]

    def activate(self) -> None:
        if self.rows:
            self.send(GoToValue(self.nodes[self.cursor][1]))

    def toggle_row(self) -> None:
        if self.rows and self._is_open(self.cursor):
            self.put_under(self.cursor, ())
        elif self.rows:
            self.send(OpenValue(self.cursor, self.nodes[self.cursor][1]))

    def subtitle(self) -> Row:
        return [(printable(self.subject), "bold")] if self.rows else []

    def hint(self) -> Row:
        return [("Enter goes to that moment. Space opens or folds a value.", "muted")] if self.rows else []

    def why_empty(self) -> str:
        origin, rewind = map(self.appearance.key, ("origin", "rewind"))
        if self.snapshot.rewind:
            return f"Press {origin} to see where a register's or an element's value came from."
        return f"Press {origin} to find what made the array in Memory bad, or {rewind} to rewind this block."
