"""Runs, steps and interrupts the program."""

from __future__ import annotations

import asyncio
import contextlib

from async_timeout import timeout

from cudaview.session.session import Motion
from cudaview.tui.commands.group import CommandGroup

_TYPE_AHEAD = 2.0  # seconds that later keys wait for a step, before they are refused


class Running(CommandGroup):
    async def run(self) -> None:
        await self._screen.job.resume(Motion.RUN)
        source = self._screen.panes.source
        if source.file and source.file.stale:  # it may have been rebuilt, and may end without a stop
            source.renew(await self._session.source(source.file.path))

    async def resume(self) -> None:
        await self._move(Motion.CONTINUE)

    async def next_line(self) -> None:
        await self._move(Motion.NEXT)

    async def step(self) -> None:
        await self._move(Motion.STEP)

    async def step_instruction(self) -> None:
        await self._move(Motion.INSTRUCTION)

    async def finish(self) -> None:
        await self._move(Motion.FINISH)

    def until_cursor(self) -> None:
        location = self._screen.panes.source.location()  # now, since the cursor may move before its turn comes
        self._screen.queue.add(lambda: self._move(Motion.UNTIL, location))

    async def _move(self, motion: Motion, location: str = "") -> None:
        if await self._screen.job.resume(motion, location) and motion is not Motion.CONTINUE:
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(_TYPE_AHEAD):
                    await self._session.answered()

    def interrupt(self) -> None:
        """Stops whatever is going on: long work, the program, a command of cuda-gdb's, or else a prompt."""
        screen, session = self._screen, self._session
        is_running = screen.job.any_runs
        screen.queue.forget_typed_ahead()
        if screen.background.is_running:
            screen.background.cancel()
            if not is_running:
                return
        if is_running or session.busy:
            screen.start_beside(screen.job.interrupt)
            if session.interrupts > 1:
                key = screen.appearance.key("restart")
                screen.tell(f"It has not stopped yet. If it never does, {key} restarts cuda-gdb.", "warning")
        elif screen.in_front.overlay.dialog:
            screen.in_front.overlay.close()
        elif screen.prompt.question:
            screen.prompt.close()
        else:
            screen.tell(f"Nothing is running. {screen.appearance.key('quit')} quits.")
