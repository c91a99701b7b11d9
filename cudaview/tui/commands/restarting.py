"""Replaces a cuda-gdb that has failed or is stuck, and a link that has dropped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.errors import CudaviewError
from cudaview.model.target import Program
from cudaview.tui.commands.group import CommandGroup

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Restarting(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self._under_way = False

    def restart(self) -> None:
        self._screen.queue.forget_typed_ahead()
        self._screen.start_beside(self._restart)

    async def _restart(self) -> None:
        session = self._session
        if self._under_way or not await self._screen.job.may_restart():
            return
        self._under_way = True
        try:
            if session.machine.lost:
                self._reconnect()
            await self._screen.job.restart()
        finally:
            self._under_way = False
        if isinstance(session.target, Program):
            key = self._screen.appearance.key("run")
            self._screen.tell(f"cuda-gdb is restarted, with all that you have set. Press {key} to run.")

    def _reconnect(self) -> None:
        failure = None
        with self._screen.app.suspend():  # ssh may ask for a password
            print(f"Reconnecting to {self._session.machine.name}...", flush=True)
            try:
                self._session.reconnect()
            except CudaviewError as error:
                failure = error  # Textual does not take the terminal back after an exception
        if failure:
            raise failure
