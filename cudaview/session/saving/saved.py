"""The commands of `session.saved`: all that comes back the next time that this program is debugged."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from cudaview.errors import CommandError, CudaviewError
from cudaview.mi import breakpoints
from cudaview.mi.controller import Controller
from cudaview.model.claims import seen
from cudaview.model.facts import sessions as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity
from cudaview.model.secrets import secrets_in
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.saving.restorer import Restorer
from cudaview.session.saving.saved_file import Content, SavedFile
from cudaview.session.state.reader import Reader

MOST_HISTORY = 500  # lines for each prompt


class Saved:
    """What comes back after a restart of cuda-gdb, and in a later session once it is given a file."""

    def __init__(self, lock: DebuggerLock, reader: Reader) -> None:
        self._lock, self._tracker, self._reader = lock, lock.tracker, reader
        self._restorer = Restorer(lock.tracker, reader.sources)
        self._file: SavedFile | None = None
        self._layout: dict[str, Any] = {}
        self._history: dict[str, tuple[str, ...]] = {}
        self._stops_at_launches = self._stops_at_failed_calls = self._is_restored = False
        self._tracker.listeners.append(self._on_snapshot)
        self._follows_edits = False
        self._anchoring: asyncio.Task[None] | None = None

    def use(self, file: SavedFile | None) -> None:
        """Comes before the session starts. From then on breakpoints follow their lines, with a file or without."""
        self._file, self._follows_edits = file, True
        if not file:
            return
        try:
            content = file.load()
        except CudaviewError as error:
            self._give_up(error)
            return
        self._restorer.waiting = list(content.breakpoints)
        self._stops_at_launches, self._stops_at_failed_calls = content.break_on_launch, content.break_on_failed_calls
        self._reader.watches, self._reader.formats = list(content.watches), dict(content.formats)
        self._layout, self._history = dict(content.layout), dict(content.history)
        self._tell_of_damage(file)

    # For the screen

    @property
    def layout(self) -> dict[str, Any]:
        """What `keep_layout` was last given. It comes from a file, so the screen must check it."""
        return dict(self._layout)

    def keep_layout(self, layout: Mapping[str, Any]) -> None:
        """Takes anything that JSON can hold. It is cheap enough to call at every change."""
        self._layout = dict(layout)
        self.save()

    def history(self, prompt: str) -> list[str]:
        """The lines that were typed at a prompt, oldest first."""
        return list(self._history.get(prompt, ()))

    def remember(self, prompt: str, line: str) -> None:
        earlier = [typed for typed in self.history(prompt) if typed != line]
        self._history[prompt] = (*earlier, line)[-MOST_HISTORY:]
        self.save()

    # For the session

    def take_over(self) -> None:
        """Comes before a restart."""
        self._note_switches()
        self._restorer.take_over()
        self._is_restored = False

    async def restore(self, mi: Controller) -> None:
        if not self._tracker.state.is_dump:
            await self._restorer.restore(mi)
            if self._stops_at_launches:
                await breakpoints.set_break_on_launch(mi, True)
                self._tracker.update(break_on_launch=True)
            if self._stops_at_failed_calls:
                self._tracker.update(break_on_failed_calls=True)
        self._is_restored = True

    async def before_run(self, mi: Controller) -> None:
        if self._follows_edits:
            await self._restorer.follow_edits(mi)

    async def catch_up(self) -> None:
        """Comes before the end, which may follow a new breakpoint at once."""
        if self._file and self._anchoring:
            await asyncio.wait([self._anchoring], timeout=1)
        if self._file and self._restorer.has_new:
            await asyncio.wait([self._tracker.spawn(self._anchor())], timeout=1)
        self.save()

    def save(self) -> None:
        if not self._file:
            return
        self._note_switches()
        history = {prompt: tuple(filter(_may_be_kept, lines)) for prompt, lines in self._history.items()}
        content = Content(
            breakpoints=tuple(self._restorer.all()),
            break_on_launch=self._stops_at_launches,
            break_on_failed_calls=self._stops_at_failed_calls,
            watches=tuple(self._reader.watches),
            formats=dict(self._reader.formats),
            history=history,
            layout=self._layout,
        )
        try:
            self._file.save(content)
            self._tell_of_damage(self._file)
        except CudaviewError as error:
            self._give_up(error)

    def _note_switches(self) -> None:
        if self._is_restored:
            state = self._tracker.state
            self._stops_at_launches, self._stops_at_failed_calls = state.break_on_launch, state.break_on_failed_calls

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        if not self._is_restored or snapshot.phase is Phase.FAILED:
            return
        if self._restorer.has_new:
            self._anchoring = self._tracker.spawn(self._anchor())
        elif snapshot.complete or snapshot.phase is Phase.RUNNING:
            self.save()
        if (
            snapshot.complete
            and snapshot.frame
            and not snapshot.focus
            and self._restorer.due_in(snapshot.frame.function)
        ):
            self._tracker.spawn(self._set_watchpoints(snapshot.frame.function, self._tracker.moves))

    async def _anchor(self) -> None:
        with contextlib.suppress(CommandError):  # the link is lost, which is reported as such
            await self._restorer.anchor_new(with_lines=self._follows_edits)
        self.save()

    async def _set_watchpoints(self, function: str, moves: int) -> None:
        with contextlib.suppress(CommandError):  # it has moved on
            async with self._lock.with_debugger(stopped=True) as mi:
                if moves == self._tracker.moves:
                    await self._restorer.set_watchpoints(mi, self._restorer.due_in(function))

    def _give_up(self, error: CudaviewError) -> None:
        self._file = None
        claims = (seen(Quoted(str(error))),)
        self._tracker.note(Finding("session-not-kept", Severity.WARNING, facts.NotSaved(), claims), for_good=True)

    def _tell_of_damage(self, file: SavedFile) -> None:
        aside, file.set_aside = file.set_aside, None
        if aside:
            damaged = facts.SavedFileDamaged(str(aside))
            self._tracker.note(Finding("kept-session-damaged", Severity.WARNING, damaged), for_good=True)


def _may_be_kept(line: str) -> bool:
    return not secrets_in(line.split())
