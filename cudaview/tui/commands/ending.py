"""Asks before anything ends a process that has crashed, or one that cudaview did not start."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.model.snapshot import Phase
from cudaview.model.stops import FATAL_SIGNALS
from cudaview.model.target import Attach
from cudaview.tui.commands.group import CommandGroup

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Ending(CommandGroup):
    def __init__(self, screen: DebuggerScreen, quit_ends_session: bool) -> None:
        """A recipe's session goes on when its screen is closed."""
        super().__init__(screen)
        self._quit_ends_session, self._asking_to_quit = quit_ends_session, False

    @property
    def has_crashed(self) -> bool:
        ranks = self._screen.ranks
        return bool(ranks.crashed) if ranks else self._session.latest.has_crashed

    @property
    def is_alive(self) -> bool:
        latest, ranks = self._session.latest, self._screen.ranks
        return ranks.any_lives if ranks else latest.phase in (Phase.STOPPED, Phase.RUNNING) and not latest.is_dump

    async def may_resume(self) -> bool:
        latest = self._session.latest
        if latest.cannot_resume:
            text = (
                "A program cannot go on after this exception. cuda-gdb will kill it, and the GPU's state will be lost."
            )
        elif self.has_crashed and latest.stop and latest.stop.signal in FATAL_SIGNALS:
            text = f"The program will get its {latest.stop.signal}, which kills it unless it has a handler."
        else:
            return True
        return await self._ask("Kill the program?", text, "kill it" if latest.cannot_resume else "go on")

    async def may_end(self, title: str, answer: str) -> bool:
        """For what ends the run on purpose, such as running again."""
        if not self.is_alive:
            return True
        if self.has_crashed:
            text = "The program has crashed, and this ends it. Its state will be lost."
        elif isinstance(self._session.target, Attach):
            text = f"cudaview did not start process {self._session.target.pid}, and this ends it."
        else:
            text = "The program is still alive, and this ends its run."
        return await self._ask(title, text, answer)

    async def _ask(self, title: str, text: str, answer: str) -> bool:
        stop = self._session.latest.stop
        dump = {"d": "save a dump, and stay here"} if stop and (stop.fault or stop.focus) and self.has_crashed else {}
        chosen = await self._screen.choose(title, text, dump | {"y": answer})
        if chosen != "y":
            self._screen.queue.forget_typed_ahead()
        if chosen == "d":
            await self._screen.saving.save_dump("")
        return chosen == "y"

    def quit(self) -> None:
        """An attached process is only detached from, so it needs no question unless it has crashed."""
        if self._asking_to_quit or not (self._quit_ends_session and self.has_crashed):
            self._screen.app.exit()
        else:
            self._asking_to_quit = True
            self._screen.start_beside(self._ask_to_quit)

    async def _ask_to_quit(self) -> None:
        try:
            if await self.may_end("Quit?", f"quit, as does {self._screen.appearance.key('quit')} again"):
                self._screen.app.exit()
        finally:
            self._asking_to_quit = False
