"""Sets the user's breakpoints again: in a new cuda-gdb, and on the lines to which an edit has moved them."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import breakpoints
from cudaview.mi.controller import Controller
from cudaview.model.claims import Fact, seen
from cudaview.model.facts import sessions as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Breakpoint, BreakpointKind
from cudaview.session.saving.anchors import anchor_at, line_of
from cudaview.session.saving.saved_file import Anchor, SavedBreakpoint
from cudaview.session.state.sources import Sources
from cudaview.session.state.tracker import Tracker

_FILE_LINE = re.compile(r"(?P<file>.+):(?P<line>\d+)(?P<rest> for .*)?")
_MOVED, _NOT_RESTORED = "breakpoints-moved", "breakpoints-not-restored"
_MOST_CLAIMS = 20


class Restorer:
    def __init__(self, tracker: Tracker, sources: Sources) -> None:
        self._tracker, self._sources = tracker, sources
        self.waiting: list[SavedBreakpoint] = []  # those that this cuda-gdb does not have yet
        self._anchors: dict[int, Anchor | None] = {}  # by number
        self._scopes: dict[int, str] = {}
        self._news: dict[str, list[Fact]] = {_MOVED: [], _NOT_RESTORED: []}

    def all(self) -> list[SavedBreakpoint]:
        return [*map(self._saved, self._tracker.state.breakpoints), *self.waiting]

    def _saved(self, breakpoint: Breakpoint) -> SavedBreakpoint:
        number = breakpoint.number
        return SavedBreakpoint(breakpoint.as_request, self._anchors.get(number), self._scopes.get(number, ""))

    def take_over(self) -> None:
        """Comes before a restart."""
        self.waiting, self._anchors, self._scopes = self.all(), {}, {}

    @property
    def has_new(self) -> bool:
        return any(breakpoint.number not in self._anchors for breakpoint in self._tracker.state.breakpoints)

    async def anchor_new(self, with_lines: bool) -> None:
        """Notes where each new breakpoint is, in the source as the user sees it."""
        new = [breakpoint for breakpoint in self._tracker.state.breakpoints if breakpoint.number not in self._anchors]
        self._anchors |= dict.fromkeys((breakpoint.number for breakpoint in new), None)
        for breakpoint in new:
            asked, frame = _FILE_LINE.fullmatch(breakpoint.request), self._tracker.snapshot.frame
            if breakpoint.kind.watches and frame:
                self._scopes[breakpoint.number] = frame.function
            elif asked and with_lines:
                in_full = (at.file for at in breakpoint.locations if replace(at, file=asked["file"]).is_in(at.file))
                source = await self._sources.get(next(in_full, asked["file"]))
                self._anchors[breakpoint.number] = anchor_at(source.path, source.lines, int(asked["line"]))

    async def restore(self, mi: Controller) -> None:
        """Sets the saved breakpoints again, but for those that an init file has set already."""
        there = {breakpoint.as_request.identity for breakpoint in self._tracker.state.breakpoints}
        self.waiting = [saved for saved in self.waiting if saved.request.identity not in there]
        self.waiting = [await self._followed(saved) for saved in self.waiting]
        in_code = [saved for saved in self.waiting if saved.request.kind is BreakpointKind.BREAKPOINT]
        await asyncio.gather(*(self._insert(mi, saved) for saved in in_code))
        for saved in list(self.waiting):
            await self._insert(mi, saved)
        self._tell()

    async def follow_edits(self, mi: Controller) -> None:
        """Comes before a run, since the program may have been rebuilt."""
        await self.anchor_new(with_lines=True)  # the run may follow a new breakpoint at once
        for breakpoint in self._tracker.state.breakpoints:
            saved = self._saved(breakpoint)
            followed = await self._followed(saved)
            self._anchors[breakpoint.number] = followed.anchor
            if followed.request != saved.request:
                self.waiting.append(followed)
                await breakpoints.delete(mi, breakpoint.number)
                self._tracker.set_breakpoint(breakpoint.number, None)
                await self._insert(mi, followed)
        self._tell()

    def due_in(self, function: str) -> list[SavedBreakpoint]:
        """Gives the watchpoints that can be set in a function, since one on a local can be set only there."""
        return [saved for saved in self.waiting if saved.scope == function and saved.request.kind.watches]

    async def set_watchpoints(self, mi: Controller, due: Iterable[SavedBreakpoint]) -> None:
        for saved in due:
            if saved in self.waiting:
                await self._insert(mi, saved, may_wait=False)
        self._tell()

    async def _followed(self, saved: SavedBreakpoint) -> SavedBreakpoint:
        # Until it is rebuilt, the program still has the old lines.
        asked = _FILE_LINE.fullmatch(saved.request.location)
        source = await self._sources.get(saved.anchor.path) if saved.anchor else None
        if not (asked and saved.anchor and source and source.lines) or source.stale:
            return saved
        was = int(asked["line"])
        now = line_of(saved.anchor, source.lines, was)
        if now is None:
            self._news[_NOT_RESTORED].append(facts.LineHasGone(saved.request.location))
        elif now != was:
            self._news[_MOVED].append(facts.BreakpointMoved(saved.request.location, now))
        location = f"{asked['file']}:{now or was}{asked['rest'] or ''}"
        anchor = anchor_at(source.path, source.lines, now or was)
        return structs.replace(saved, request=replace(saved.request, location=location), anchor=anchor)

    async def _insert(self, mi: Controller, saved: SavedBreakpoint, may_wait: bool = True) -> None:
        request = saved.request
        if request.enabled and (request.location.startswith("*") or request.thread):
            self._news[_NOT_RESTORED].append(facts.LeftDisabled(request.location, request.thread))
        if request.location.startswith("*") or request.thread:
            request = replace(request, enabled=False, thread=None)
        try:
            added = await breakpoints.insert(mi, request)
        except DebuggerGone:
            raise
        except CommandError as error:
            if may_wait and request.kind.watches and saved.scope:
                return
            self._news[_NOT_RESTORED].append(facts.BreakpointRefused(request.location, str(error)))
        else:
            self._scopes[added.number] = saved.scope
            if saved.anchor:
                self._anchors[added.number] = saved.anchor
            self._tracker.set_breakpoint(added.number, added)
        self.waiting.remove(saved)

    def _tell(self) -> None:
        for id, told in self._news.items():
            if told:
                what = facts.BreakpointsMoved(len(told)) if id == _MOVED else facts.BreakpointsNotRestored(len(told))
                severity = Severity.NOTE if id == _MOVED else Severity.WARNING
                self._tracker.keep_findings(lambda finding: finding.id != id)  # noqa: B023 - it is called at once
                self._tracker.note(Finding(id, severity, what, tuple(map(seen, told[:_MOST_CLAIMS]))), for_good=True)
                told.clear()
