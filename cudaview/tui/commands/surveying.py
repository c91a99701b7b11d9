"""Looks at every thread on the GPU: filters them, and says why they may hang."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.analysis.filters import EXAMPLE, Filter
from cudaview.report.words import summary
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Surveying:
    def __init__(self, screen: DebuggerScreen) -> None:
        self._screen, self._session = screen, screen.session

    def ask_filter(self) -> None:
        current = self._screen.appearance.filter.text
        self._screen.ask(Question("show only> ", self._filter, f"{EXAMPLE}; nothing shows all", current))

    def _filter(self, text: str) -> None:
        self._screen.appearance.filter = Filter(text)
        self._screen.redraw()

    async def verdict(self) -> None:
        self._screen.job.start(self._show_verdict)

    async def _show_verdict(self) -> None:
        screen = self._screen
        screen.tell("Counting the threads…")
        await self._session.diagnose()
        if found := self._session.conclusions:
            screen.workspace.choose(screen.panes.findings)
            screen.tell(summary(found[0]))
            return
        screen.workspace.choose(screen.panes.places)
        again = "" if self._session.snapshot.is_dump else " To look for a spin, continue and interrupt twice."
        screen.tell(f"No verdict: nothing shows a thread that cannot go on.{again}")
