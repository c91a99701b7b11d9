from __future__ import annotations

import shlex
from pathlib import Path

from cudaview.errors import CommandError
from cudaview.model.program import Place, Variable
from cudaview.tui.commands.base import Base
from cudaview.tui.prompt import Question


class Looking(Base):
    _search = ""

    def ask_watch(self) -> None:
        self.app.ask(
            Question(
                "watch> ",
                self._then("watch"),
                "an expression, such as index or a[i]",
                complete=self._completing("print"),
            )
        )

    async def watch(self, expression: str) -> None:
        if expression.strip():
            await self.session.watch(expression.strip())
            self.workspace.offer("locals")

    async def unwatch(self, expression: str) -> None:
        await self.session.watch(expression, on=False)

    async def expand(self, variable: Variable, on: bool) -> None:
        await self.session.expand(variable, on)

    def ask_recipe(self) -> None:
        self.app.ask(Question("save a recipe as> ", self._then("save_recipe"), text="session.yaml"))

    async def save_recipe(self, path: str) -> None:
        steps = self.session.save_recipe(Path(path.strip()).expanduser())
        self.app.tell(f"Saved {steps} steps. To play them: cudaview run {shlex.quote(path)}")

    def toggle_sass(self) -> None:
        self.workspace.source.sass = not self.workspace.source.sass
        self.workspace.choose("source")
        self.app.perform("views_changed")

    def ask_file(self) -> None:
        self.app.ask(Question("open> ", self._then("open_file"), "part of a file's name", complete=self._files_like))

    async def _files_like(self, text: str) -> list[str]:
        files = await self.session.source_files()
        return [path for path in files if Place(file=text).is_in(path)] or [path for path in files if text in path]

    async def open_file(self, text: str) -> None:
        name, _, line = text.strip().partition(":")
        await self.show_place(Place(file=name, line=int(line) if line.isdecimal() else 1))

    async def show_place(self, place: Place) -> None:
        if not place.file:
            return
        file = await self.session.source(place.file)
        # Device code is unknown to cuda-gdb until it loads, so any path will do, not only those that it lists.
        matches = await self._files_like(place.file) if file.problem else [self.session.machine.absolute(place.file)]
        if len(matches) != 1:
            raise CommandError(f"{len(matches)} files match {place.file}. Tab lists them." if matches else file.problem)
        self.workspace.choose("source")
        self.workspace.source.open(await self.session.source(matches[0]), place.line or 1)
        self.app.perform("views_changed")

    def ask_search(self) -> None:
        self.workspace.choose("source")
        self.app.ask(Question("find> ", self._then("search"), "text or a line number; Enter alone finds the next"))

    def search(self, text: str) -> None:
        self._search = text or self._search
        if self._search and not self.workspace.source.find(self._search):
            raise CommandError(f"{self._search} is not in this file.")

    def toggle_names(self) -> None:
        self.app.look.full_names = not self.app.look.full_names
        self.app.tell(
            "Names are in full. Left and Right scroll." if self.app.look.full_names else "Names are shortened."
        )
        self.app.redraw()
