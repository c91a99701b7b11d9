"""Opens and searches the source, and chooses how code is shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.model.program import Place
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class ReadingSource(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self._source = screen.panes.source
        self._last_search = ""

    def toggle_sass(self) -> None:
        self._source.show_sass(not self._source.sass)
        self._screen.workspace.choose(self._source)
        self._screen.update_views()

    def toggle_names(self) -> None:
        appearance = self._screen.appearance
        appearance.full_names = not appearance.full_names
        if appearance.full_names:
            self._screen.tell("Names are in full. Left and Right scroll.")
        else:
            self._screen.tell("Names are shortened.")
        self._screen.redraw()

    async def _files_like(self, text: str) -> list[str]:
        files = await self._session.source_files()
        return [path for path in files if Place(file=text).is_in(path)]

    async def show_place(self, place: Place) -> None:
        if not place.file:
            return
        file = await self._session.source(place.file)
        # Device code is unknown to cuda-gdb until it loads, so any path will do, not only those that it lists.
        matches = await self._files_like(place.file) if file.problem else [self._session.machine.absolute(place.file)]
        if not matches:
            raise CommandError(file.problem)
        if len(matches) > 1:
            raise CommandError(
                f"{len(matches)} files match {place.file}. {self._screen.appearance.key('open-file')} lists them."
            )
        self._screen.workspace.choose(self._source)
        self._source.open(await self._session.source(matches[0]), place.line or 1)
        self._screen.update_views()

    def ask_search(self) -> None:
        self._screen.workspace.choose(self._source)
        self._screen.ask(Question("find> ", self._search, "text or a line number; Enter alone finds the next"))

    def _search(self, text: str) -> None:
        self._last_search = text or self._last_search
        if self._last_search and not self._source.find(self._last_search):
            raise CommandError(f"{self._last_search} is not in this file.")
