"""Work that waits for the debugger: commands, which take turns, and one long task beside them."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from textual.worker import Worker, WorkerCancelled

from cudaview.tui.screen import PaneScreen

Work = Callable[[], Awaitable[object]]


class _Waiting(NamedTuple):
    work: Work
    moves_focus: bool


class KeyQueue:
    """Runs commands one at a time, so that keys typed ahead all count, and in their order."""

    def __init__(
        self, screen: PaneScreen, catch_up: Work, around: Callable[[], AbstractAsyncContextManager[None]]
    ) -> None:
        # `catch_up` waits until the panes have been given the outcome of the last command. Each runs in `around`.
        self._screen, self._catch_up, self._around = screen, catch_up, around
        self._waiting: deque[_Waiting] = deque()
        self._working = False

    def add(self, work: Work) -> None:
        self._add(_Waiting(work, moves_focus=False))

    def add_focus_move(self, work: Work) -> None:
        """Queues a move of the focus. Of several that wait in a row, only the last is carried out."""
        if self._waiting and self._waiting[-1].moves_focus:
            self._waiting.pop()
        self._add(_Waiting(work, moves_focus=True))

    def answering(self, work: Callable[[str], Awaitable[None]]) -> Callable[[str], None]:
        """Makes the answer to a prompt wait its turn."""
        return lambda text: self.add(lambda: work(text))

    def forget_typed_ahead(self) -> None:
        self._waiting.clear()

    def _add(self, waiting: _Waiting) -> None:
        self._waiting.append(waiting)
        if not self._working:
            self._working = True
            self._screen.run_worker(self._work())

    async def _work(self) -> None:
        workspace = self._screen.workspace
        while self._waiting:
            with self._screen.telling_errors():
                async with self._around():
                    await self._waiting.popleft().work()
            if not self._waiting and any(pane.steering for pane in workspace.panes):
                await self._catch_up()
        self._working = False
        workspace.stop_steering()


class Background:
    """Long work, beside the commands. There is one piece at a time, and Escape or Ctrl-C ends it."""

    def __init__(self, screen: PaneScreen) -> None:
        self._screen = screen
        self._worker: Worker[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._worker is not None and not self._worker.is_finished

    def start(self, work: Work) -> None:
        async def run() -> None:
            with self._screen.telling_errors():
                await work()

        self._worker = self._screen.run_worker(run, group="background", exclusive=True)

    async def finish(self, work: Work) -> None:
        """Starts work, and keeps later keys waiting until it has ended in any way."""
        self.start(work)
        assert self._worker
        with contextlib.suppress(WorkerCancelled):
            await self._worker.wait()

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
            self._worker = None
            self._screen.tell("Cancelled.")
