"""The screen of a log: its findings, beside the source."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from textual.geometry import Size

from cudaview.errors import CommandError
from cudaview.machine.local import LocalMachine
from cudaview.model.facts.common import SourceLines
from cudaview.model.findings import Finding
from cudaview.model.program import Place, SourceFile
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.report.excerpts import Excerpts, namesakes
from cudaview.text import counted
from cudaview.tui.actions import LOG_KEYS
from cudaview.tui.appearance import Appearance
from cudaview.tui.layout import Part, Plan, across, down
from cudaview.tui.panes.findings import FindingsPane, HeadlinesPane
from cudaview.tui.panes.source import SourcePane
from cudaview.tui.requests import Request, ShowFinding
from cudaview.tui.rows import Row
from cudaview.tui.screen import PaneScreen

_SIDE_BY_SIDE = 120  # columns


class LogScreen(PaneScreen):
    def __init__(
        self,
        appearance: Appearance,
        path: str,
        findings: Sequence[Finding],
        locate: Callable[[Finding], Place],
        near: Sequence[str],
    ) -> None:
        # `locate` gives a finding's line on this machine. `near` are the folders in which its file may be.
        super().__init__(appearance, header_height=1)
        self.to_debug: Finding | None = None  # set when the user leaves for a live session
        self._path, self._findings, self._locate = path, findings, locate
        self._index = 0
        self._near, self._excerpts = near, Excerpts(LocalMachine())
        self._headlines = HeadlinesPane(appearance, self.receive, findings)
        self._details = FindingsPane(appearance, self.receive)
        self._details.label = "Finding"
        self._source = SourcePane(appearance, self.receive)
        self._source.fault_note = ""  # a race or a leak is no fault
        self.set_up(self._headlines, [(self._headlines,), (self._details,), (self._source,)], self._plan, LOG_KEYS)

    def _plan(self, size: Size) -> Plan:
        listed = Part((self._headlines,), cells=1 + min(len(self._findings), max(1, size.height // 4)))
        findings = down(listed, Part((self._details,)))
        if size.width < _SIDE_BY_SIDE:
            return down(Part(findings, share=0.7), Part((self._source,)))
        return across(Part(findings, share=0.5), Part((self._source,)))

    def begin(self) -> None:
        self._show_finding(0)

    def header_rows(self, width: int) -> list[Row]:
        position = f"  {self._index + 1} of {counted(len(self._findings), 'finding')}"
        return [[(f" {self._path}", "bold"), (position, "muted")]]

    def serve(self, request: Request) -> None:
        if isinstance(request, ShowFinding):
            self._show_finding(request.index)

    def _show_finding(self, index: int) -> None:
        self._index = index
        finding = self._findings[index]
        place, doubt = self._locate(finding), ""
        # Nothing on a screen gets pasted unseen, so here a file's name is enough, with a word of doubt.
        if not (place.quoted or os.path.isabs(place.file)) and len(alike := namesakes(place, self._near)) == 1:
            place, doubt = alike[0], "by its name alone: "
        self._source.caption = [(f"{doubt}{place.file}", "muted")] if place.file else []
        self._source.empty_text = "This finding names no line."
        if place.line:
            self._source.empty_text = f"{place.file} is not here. Start in its folder, or add --source-map OLD=NEW."
        beside_the_source = tuple(exhibit for exhibit in finding.exhibits if not isinstance(exhibit, SourceLines))
        shown = replace(finding, exhibits=beside_the_source)
        self.show(Snapshot(Phase.STOPPED, findings=(shown,), error_place=place, source=self._file_with(place)))

    def _file_with(self, place: Place) -> SourceFile | None:
        """A file that does not have the line is some other file."""
        excerpts = self._excerpts
        return SourceFile(place.file, tuple(excerpts.lines(place.file))) if excerpts.excerpt(place) else None

    # Actions

    def move(self, by: int) -> None:
        self._headlines.move(by)

    def turn_page(self, direction: int) -> None:
        pane = self._source if self.workspace.active is self._source else self._details
        pane.turn_page(direction)

    def debug(self) -> None:
        finding = self._findings[self._index]
        if not finding.place.line:
            raise CommandError("This finding has no line to stop at.")
        self.to_debug = finding
        self.close()
