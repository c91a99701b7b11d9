"""Asks before anything ends a process that has crashed, or one that cudaview did not start."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.session.job.losses import Loss
from cudaview.tui.commands.group import CommandGroup

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Ending(CommandGroup):
    def __init__(self, screen: DebuggerScreen, quit_ends_session: bool) -> None:
        # A recipe's session goes on when its screen is closed.
        super().__init__(screen)
        self._quit_ends_session, self._asking_to_quit = quit_ends_session, False

    async def ask(self, loss: Loss) -> bool:
        stop = self._session.latest.stop
        can_dump = stop and (stop.fault or stop.focus) and self._screen.job.crashed
        dump = {"d": "save a dump, and stay here"} if can_dump else {}
        chosen = await self._screen.choose(loss.question, loss.text, dump | {"y": loss.answer})
        if chosen != "y":
            self._screen.queue.forget_typed_ahead()
        if chosen == "d":
            await self._screen.saving.save_dump("")
        return chosen == "y"

    def quit(self) -> None:
        """Quits, after a question if that would end a program that has crashed."""
        if self._asking_to_quit or not (self._quit_ends_session and self._screen.job.crashed):
            self._screen.app.exit()
        else:
            self._asking_to_quit = True
            self._screen.start_beside(self._ask_to_quit)

    async def _ask_to_quit(self) -> None:
        try:
            if await self._screen.job.may_end("Quit?", f"quit, as does {self._screen.appearance.key('quit')} again"):
                self._screen.app.exit()
        finally:
            self._asking_to_quit = False
