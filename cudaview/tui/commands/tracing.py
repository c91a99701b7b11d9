"""Steps a warp onto the timeline, and replays it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.trace import follow
from cudaview.trace.timeline import Timeline

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen

_MOST_STEPS = 1000


class Tracing:
    def __init__(self, screen: DebuggerScreen, timeline: Timeline | None) -> None:
        self._screen, self._timeline = screen, timeline

    async def trace_warp(self) -> None:
        self._screen.background.start(self._trace)

    async def _trace(self) -> None:
        def progress(steps: int) -> None:
            self._screen.tell(f"Traced {steps} steps. Esc stops.")

        ending = await follow.trace_warp(self._screen.session, _MOST_STEPS, progress)
        self._screen.tell(f"{ending} Press {self._screen.appearance.key('replay')} to replay it.")

    def replay(self) -> None:
        from cudaview.tui.replay import ReplayScreen  # most sessions never need it

        if not self._timeline or not self._timeline.steps:
            raise CommandError("The program has not stopped yet, so the timeline is empty.")
        last = len(self._timeline.steps) - 1
        self._screen.app.push_screen(ReplayScreen(self._screen.appearance, self._timeline, last))
