"""Looks at every thread on the GPU: filters them, and says why they may hang."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.analysis.filters import EXAMPLE, Filter
from cudaview.model.waits import Role
from cudaview.report.words import summary
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Surveying(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self.progress = ""  # of the count of threads, in words
        self._stopped_at = -1  # the session's count of moves when the user last stopped a count

    def ask_filter(self) -> None:
        current = self._screen.appearance.filter.text
        self._screen.ask(Question("show only> ", self._filter, f"{EXAMPLE}; nothing shows all", current))

    def _filter(self, text: str) -> None:
        self._screen.appearance.filter = Filter(text)
        self._screen.redraw()

    # Counting

    @property
    def is_counting(self) -> bool:
        return self._session.counting is not None

    def show_progress(self) -> None:
        counting, panes = self._session.counting, self._screen.panes
        progress = ""
        if counting:
            progress = f"Counting the threads: {counting.done:,} of {counting.total:,} {counting.unit}. Esc stops."
        is_stopped = self._stopped_at == self._session.moves and self._session.snapshot.groups is None
        reason = progress or (self._stopped if is_stopped else None)
        if (progress, reason) == (self.progress, panes.waits.empty_text):
            return
        self.progress = progress
        for pane in (panes.places, panes.waits):
            pane.empty_text = reason
            pane.refresh()
        self._screen.show_hint()

    @property
    def _stopped(self) -> str:
        return f"Counting was stopped. Press {self._screen.appearance.key('verdict')} to count the threads."

    def stop_counting(self) -> None:
        self._session.stop_counting()
        self._stopped_at = self._session.moves
        self._screen.background.cancel()
        self._screen.tell(self._stopped)

    # Verdicts and waits

    async def verdict(self) -> None:
        self._screen.background.start(self._show_verdict)

    async def _show_verdict(self) -> None:
        screen, self._stopped_at = self._screen, -1
        await self._session.diagnose()
        self._session.journal.add("verdict")
        if found := self._session.conclusions:
            screen.workspace.choose(screen.panes.findings)
            screen.tell(summary(found[0]))
            return
        screen.workspace.choose(screen.panes.waits if self._session.snapshot.waits else screen.panes.places)
        again = "" if self._session.snapshot.is_dump else " To look for a spin, continue and interrupt twice."
        screen.tell(f"No verdict: nothing shows a thread that cannot go on.{again}")

    async def waits(self) -> None:
        self._stopped_at = -1
        self._screen.workspace.choose(self._screen.panes.waits)
        self._screen.background.start(self._session.diagnose)

    async def go_to_role(self, role: Role) -> None:
        """Goes to a role's first lane, and shows the line of its wait, though its PC may be past that."""
        await self._session.focus.to_seat(role.first_lane)
        await self._session.settled()
        await self._screen.reading.show_place(role.place)
