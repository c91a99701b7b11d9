"""The program's output, and cuda-gdb's console."""

from __future__ import annotations

from cudaview.session.output import Output
from cudaview.text import counted
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    Send,
    TypeToConsole,
    TypeToProgram,
)
from cudaview.tui.rows import Row

PROMPT = "(cuda-gdb) "


class LogPane(Pane):
    """Follows the end of a stream, until the user scrolls back."""

    has_cursor = False

    def __init__(self, appearance: Appearance, send: Send, output: Output) -> None:
        super().__init__(appearance, send)
        self._output = output
        self._lines: list[str] = []
        self._version = self._dropped = 0
        self._following = True

    def poll(self) -> bool:
        """Takes any new text, and says whether there was some."""
        if self._version == self._output.version:
            return False
        self._version, self.unseen = self._output.version, True
        if self.display:
            self.show(self.snapshot)
        return True

    def build(self) -> list[Row]:
        self._lines = self._output.lines
        if self._following:
            self.top = len(self._lines)
        else:
            self.top -= self._output.dropped - self._dropped
        self._dropped = self._output.dropped
        return []

    def scroll_rows(self, by: int) -> None:
        super().scroll_rows(by)
        self._following = self.top + self.lines >= self.count()

    def count(self) -> int:
        return len(self._lines)

    def row(self, index: int) -> Row:
        return [(" ", ""), (self._lines[index].expandtabs(8), "")]

    def subtitle(self) -> Row:
        return [(f"{counted(self._dropped, 'earlier line')} dropped", "muted")] if self._dropped else []


class OutputPane(LogPane):
    label = "Output"

    def activate(self) -> None:
        self.send(TypeToProgram())

    def why_empty(self) -> str:
        if self.snapshot.is_dump:
            return "A dump holds no output."
        return "The program has printed nothing. Press t to type to it."


class ConsolePane(LogPane):
    label = "Console"

    def row(self, index: int) -> Row:
        line = self._lines[index]
        return [(f" {line}", "accent")] if line.startswith(PROMPT) else super().row(index)

    def activate(self) -> None:
        self.send(TypeToConsole())

    def why_empty(self) -> str:
        return "Press : to type any cuda-gdb command."
