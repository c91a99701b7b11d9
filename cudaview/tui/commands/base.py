from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from textual.worker import Worker

from cudaview.errors import CommandError
from cudaview.tui.dialogs import Choice

if TYPE_CHECKING:
    from cudaview.tui.app import CudaviewApp


class Base:
    def __init__(self, app: CudaviewApp) -> None:
        self.app, self.session, self.workspace = app, app.session, app.workspace
        self.job: Worker[None] | None = None

    def start_job(self, work: Awaitable[None]) -> None:
        """Long work, beside the commands. There is one job at a time, and Escape or Ctrl-C ends it."""

        async def whole() -> None:
            try:
                await self.app.reported(work)
            finally:
                self.job = None if self.job is worker else self.job

        self.job = worker = self.app.run_worker(whole(), group="job", exclusive=True)

    def cancel_job(self) -> None:
        if self.job:
            self.job.cancel()
            self.job = None
            self.app.tell("Cancelled.")

    def _then(self, name: str) -> Callable[[str], None]:
        return lambda text: self.app.perform(name, text)

    def _completing(self, command: str) -> Callable[[str], Awaitable[list[str]]]:
        """Completes text as the argument of a cuda-gdb command."""

        async def complete(text: str) -> list[str]:
            return [match.removeprefix(f"{command} ") for match in await self.session.complete(f"{command} {text}")]

        return complete

    async def _choose(self, title: str, text: str, **answers: str) -> str:
        return await self.app.push_screen_wait(Choice(self.app.look, title, text, answers))

    def _under_cursor(self) -> str:
        if location := self.workspace.source.location():
            return location
        raise CommandError("There is no line under the cursor. Press B to name a place.")
