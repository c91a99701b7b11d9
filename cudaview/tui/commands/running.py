"""Runs, steps and interrupts the program."""

from __future__ import annotations

import asyncio
import contextlib

from async_timeout import timeout

from cudaview.errors import CommandError
from cudaview.model.snapshot import Phase
from cudaview.model.target import Attach
from cudaview.session.session import Motion
from cudaview.tui.commands.group import CommandGroup

_TYPE_AHEAD = 2.0  # seconds that later keys wait for a step, before they are refused


class Running(CommandGroup):
    async def run(self) -> None:
        ranks, latest = self._screen.ranks, self._session.latest
        if ranks and isinstance(self._session.target, Attach):
            raise CommandError("cudaview did not start these processes, so it cannot start them again.")
        has_begun = bool(latest.stop) or latest.phase is Phase.RUNNING if ranks else latest.phase is Phase.STOPPED
        would_end_it = has_begun and not isinstance(self._session.target, Attach)
        if would_end_it and not await self._screen.ending.may_end("Run again?", "end it, and start again"):
            return
        await (ranks or self._session).resume(Motion.RUN)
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
        if not await self._screen.ending.may_resume():
            return
        await (self._screen.ranks or self._session).resume(motion, location)
        if motion is not Motion.CONTINUE:
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(_TYPE_AHEAD):
                    await self._session.answered()

    def interrupt(self) -> None:
        """Stops whatever is going on: a job, the program, a command of cuda-gdb's, or else a prompt."""
        screen, session = self._screen, self._session
        is_running = screen.ranks.any_runs if screen.ranks else session.latest.phase is Phase.RUNNING
        screen.queue.forget_typed_ahead()
        if screen.job.is_running:
            screen.job.cancel()
            if not is_running:
                return
        if is_running or session.busy:
            screen.start_beside(screen.ranks.interrupt if screen.ranks and is_running else session.interrupt)
            if session.interrupts > 1:
                key = screen.appearance.key("restart")
                screen.tell(f"It has not stopped yet. If it never does, {key} restarts cuda-gdb.", "warning")
        elif screen.in_front.overlay.dialog:
            screen.in_front.overlay.close()
        elif screen.prompt.question:
            screen.prompt.close()
        else:
            screen.tell(f"Nothing is running. {screen.appearance.key('quit')} quits.")
