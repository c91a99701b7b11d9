"""The findings of a log, beside the source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from rich.cells import set_cell_size

from cudaview.model.facts.common import SourceLines
from cudaview.model.findings import Finding
from cudaview.model.program import Place
from cudaview.report.excerpts import source_lines
from cudaview.report.words import summary
from cudaview.text import counted, printable
from cudaview.tui import glyphs
from cudaview.tui.highlight import highlighted
from cudaview.tui.pane import Look, Row, length, wrapped
from cudaview.tui.panes.findings import finding_rows
from cudaview.tui.sheet import Sheet


def _fitted(row: Row, width: int) -> Row:
    cells: Row = []
    for text, roles in [*row, (" " * width, "")]:
        cells.append((set_cell_size(printable(text), min(length([(text, roles)]), width - length(cells))), roles))
    return cells


class Browser(Sheet):
    """Dismissed with a finding if the user wants to debug it."""

    KEYS = {
        **dict.fromkeys(("down", "j", "n"), ("move", 1)),
        **dict.fromkeys(("up", "k", "N"), ("move", -1)),
        "pagedown": ("scroll_details", 5),
        "pageup": ("scroll_details", -5),
        "enter": ("debug",),
    }
    FOOTER = (("↑↓", "finding"), ("PgUp/PgDn", "scroll"), ("Enter", "debug it live"), ("q", "quit"))

    def __init__(self, look: Look, name: str, findings: Sequence[Finding], locate: Callable[[Place], Place]) -> None:
        super().__init__(look)
        self._log, self._findings, self._locate = name, findings, locate
        self._at = self._skipped = 0
        self._sources: dict[str, list[Row]] = {}

    def move(self, by: int) -> None:
        self._at, self._skipped = (self._at + by) % len(self._findings), 0

    def scroll_details(self, by: int) -> None:
        self._skipped = max(0, self._skipped + by)

    def debug(self) -> None:
        if (finding := self._findings[self._at]).place.line:
            self.dismiss(finding)
        else:
            self.message = "This finding has no line to stop at."

    def title_row(self) -> Row:
        return [(f" {self._log}", "bold"), (f"  {self._at + 1} of {counted(len(self._findings), 'finding')}", "muted")]

    def body(self, width: int, height: int) -> list[Row]:
        if width < 120:
            upper = self._findings_rows(width, height - height // 3)
            return [*upper, *self._source_rows(width, height // 3)]
        left = width // 2
        sides = zip(self._findings_rows(left, height), self._source_rows(width - left - 1, height), strict=True)
        return [[*_fitted(ours, left), ("│", "border"), *source] for ours, source in sides]

    def _findings_rows(self, width: int, height: int) -> list[Row]:
        listed = min(len(self._findings), max(1, height // 3))
        first = max(0, min(self._at - listed // 2, len(self._findings) - listed))
        rows: list[Row] = []
        for number, one in list(enumerate(self._findings))[first : first + listed]:
            glyph, roles = glyphs.SEVERITIES[one.severity]
            chosen = number == self._at
            rows.append(
                [(glyphs.FOCUS if chosen else " ", "accent"), (f"{glyph} ", roles), (summary(one), "bold" * chosen)]
            )
        finding = self._findings[self._at]
        others = tuple(one for one in finding.exhibits if not isinstance(one, SourceLines))
        details = finding_rows(replace(finding, exhibits=others), width)
        self._skipped = min(self._skipped, max(0, len(details) - height + listed + 1))
        return ([*rows, [("─" * width, "border")], *details[self._skipped :]] + [[]] * height)[:height]

    def _source_rows(self, width: int, height: int) -> list[Row]:
        place = self._locate(self._findings[self._at].place)
        if place.file not in self._sources:
            self._sources[place.file] = highlighted(place.file, source_lines(place.file))
        lines, line = self._sources[place.file], place.line or 0
        rows: list[Row] = [[("─ ", "border"), (place.file or "Source", "muted"), (" " + "─" * width, "border")]]
        if not 0 < line <= len(lines):
            why = (
                f"{place.file} is not here. Start in its folder, or add --source-map OLD=NEW."
                if line
                else "This finding names no line."
            )
            rows += wrapped(why, width - 1, "muted", " ")
        first = max(1, line - (height - 1) // 2)
        for number in range(first, len(lines) + 1)[:height] if 0 < line <= len(lines) else ():
            rows.append(
                [(glyphs.FAULT if number == line else " ", "faulted"), (f"{number:>4} ", "muted"), *lines[number - 1]]
            )
        return (rows + [[]] * height)[:height]
