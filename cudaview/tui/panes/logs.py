"""The program's output, and cuda-gdb's console."""

from __future__ import annotations

from cudaview.session.state.output import Output
from cudaview.text import counted, printable
from cudaview.tui.ansi import Colours, without_colours
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import Send, TypeToConsole, TypeToProgram
from cudaview.tui.rows import Row, folded, plain

PROMPT = "(cuda-gdb) "
_LOOK_BACK = 20  # lines above those on show, in which a colour may have been set


class LogPane(Pane):
    """Follows the end of a stream, and lays out only that. Once the user scrolls back or selects, it holds still."""

    has_cursor = False
    frozen = 1
    wraps = False

    def __init__(self, appearance: Appearance, send: Send, output: Output) -> None:
        super().__init__(appearance, send)
        self._output = output
        self._lines: list[str] = []
        self._continued: set[int] = set()  # the rows whose line goes on in the next
        self._laid_out: tuple[int, int, int] | None = None  # the version, the lines and the columns that made `rows`
        self._version = self._version_taken = self._lines_taken = 0
        self._following = True

    def use(self, output: Output) -> None:
        """Shows another stream, from its end."""
        if output is not self._output:
            self._output, self._version, self._laid_out, self._following = output, -1, None, True

    def poll(self) -> bool:
        """Takes any new text, and says whether there was some."""
        if self._version == self._output.version:
            return False
        self._version, self.unseen = self._output.version, True
        if self.display:
            self.show_or_say_why_not(self.snapshot)
        return True

    def build(self) -> list[Row]:
        if self._following and not self.selection:
            self._lines, self._version_taken = self._output.lines, self._output.version
            self._lines_taken = self._output.finished_lines
            self._lay_out(self.lines + _LOOK_BACK)
            self.top = len(self.rows)
        elif not self._following:
            self._lay_out(len(self._lines))
        return list(self.rows)

    def _lay_out(self, last_lines: int) -> None:
        if self._laid_out == (self._version_taken, last_lines, self.columns):
            return
        self._laid_out = (self._version_taken, last_lines, self.columns)
        colours, rows, self._continued = Colours(), list[Row](), set()
        for line in self._lines[-last_lines:]:
            row = self._line_row(line, colours)
            pieces = folded(row, max(2, self.columns - 1)) if self.wraps else [row]
            self._continued.update(range(len(rows), len(rows) + len(pieces) - 1))
            rows += [[(" ", ""), *piece] for piece in pieces]
        self.rows = rows

    def _line_row(self, line: str, colours: Colours) -> Row:
        return colours.row(line)

    def scroll_rows(self, by: int) -> None:
        if by < 0 and self._following and not self.selection:
            rows_from_the_end = self.count() - self.top
            self._lay_out(len(self._lines))
            self._following, self.top = False, self.count() - rows_from_the_end
        super().scroll_rows(by)
        if by > 0 and not self._following and not self.selection and self.top + self.lines >= self.count():
            self.follow()

    def follow(self) -> None:
        self._following = True
        self.show(self.snapshot)

    def text_of(self, index: int) -> str:
        return plain(self.row(index))[self.frozen :]

    def break_after(self, index: int) -> str:
        return "" if index in self._continued else "\n"

    def whole_text(self) -> str:
        return "\n".join(printable(without_colours(line).expandtabs(8)) for line in self._output.lines)

    def subtitle(self) -> Row:
        if newer := self._output.finished_lines - self._lines_taken:
            return [(f"{counted(newer, 'new line')}: End follows", "warning")]
        dropped = self._output.dropped
        return [(f"{counted(dropped, 'earlier line')} dropped", "muted")] if dropped else []


class OutputPane(LogPane):
    label = "Output"
    wraps = True

    def activate(self) -> None:
        self.send(TypeToProgram())

    def why_empty(self) -> str:
        if self.snapshot.is_dump:
            return "A dump holds no output."
        return f"The program has printed nothing. Press {self.appearance.key('type-to-program')} to type to it."


class ConsolePane(LogPane):
    """cuda-gdb's console. It scrolls sideways, since wrapping would ruin the tables."""

    label = "Console"

    def _line_row(self, line: str, colours: Colours) -> Row:
        return [(line, "accent")] if line.startswith(PROMPT) else colours.row(line)

    def activate(self) -> None:
        self.send(TypeToConsole())

    def why_empty(self) -> str:
        return f"Press {self.appearance.key('console')} to type any cuda-gdb command."
