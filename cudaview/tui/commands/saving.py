"""Saves a GPU dump, or the session as a recipe."""

from __future__ import annotations

import shlex
import time
from pathlib import Path

from cudaview.errors import CommandError
from cudaview.session.state.log import write_csv
from cudaview.text import counted
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

_LOG_NAME = "log.csv"


class Saving(CommandGroup):
    def ask_dump(self) -> None:
        self._screen.ask(Question("save a dump as> ", self._screen.queue.answering(self.save_dump), text=_dump_name()))

    async def save_dump(self, name: str) -> None:
        self._screen.tell("Saving a dump…")
        path = await self._session.save_dump(name.strip() or _dump_name())
        self._screen.tell(f"Saved {path}, without global memory.")

    def ask_array_or_log(self) -> None:
        if self._screen.panes.log_table.display:
            self._screen.ask(Question("save the log as> ", self._save_log, text=_LOG_NAME))
        else:
            self._screen.arrays.ask_file()

    def _save_log(self, name: str) -> None:
        path, rows = Path(name.strip() or _LOG_NAME).expanduser(), self._screen.panes.log_table.log_rows
        if path.exists():
            raise CommandError(f"{path} exists already. Choose another name.")
        write_csv(path, {None: rows})
        self._screen.tell(f"Saved {counted(len(rows), 'row')} in {path}.")

    def ask_recipe(self) -> None:
        answer = self._screen.queue.answering(self._save_recipe)
        self._screen.ask(Question("save a recipe as> ", answer, text="session.yaml"))

    async def _save_recipe(self, path: str) -> None:
        steps = self._session.save_recipe(Path(path.strip()).expanduser())
        self._screen.tell(f"Saved {steps} steps. To play them: cudaview run {shlex.quote(path)}")


def _dump_name() -> str:
    return time.strftime("gpu-%Y%m%d-%H%M%S.core")
