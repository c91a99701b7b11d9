"""Shows memory as an array, and saves it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.model.arrays import EXAMPLE, Array
from cudaview.model.snapshot import Phase
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen

_STATISTICS_UP_TO = 1 << 20  # elements
_USUAL_NAME = "array.npy"


class Arrays(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self._pane = screen.panes.memory

    def ask_array(self) -> None:
        self._screen.ask(Question("memory> ", self._screen.queue.answering(self._open), EXAMPLE))

    async def _open(self, text: str) -> None:
        self._pane.open(await self._session.values.locate_array(Array.parse(text)))
        self._screen.workspace.choose(self._pane)

    def read_pages(self) -> None:
        self._screen.run_worker(self._read(), group="memory", exclusive=True)

    async def _read(self) -> None:
        """Reads the pages on screen, and then the whole array for its extremes and outliers."""
        import numpy as np  # it is slow to import

        from cudaview.analysis.array_outliers import outliers
        from cudaview.session.commands import arrays

        pane = self._pane
        array, pages = pane.array, pane.pages
        if not array or self._session.latest.phase is not Phase.STOPPED:
            return
        try:
            for page in pane.missing_pages():
                pages[page] = (await arrays.values(self._session, array, page * pane.PAGE, pane.PAGE)).tolist()
                pane.refresh()
            extremes, seen = pane.extremes, pane.seen
            while extremes.seen < min(array.count, _STATISTICS_UP_TO):
                seen.append(await arrays.values(self._session, array, extremes.seen, 4 * pane.PAGE))
                arrays.include(extremes, seen[-1])
                pane.refresh()
            if seen and seen is pane.seen:
                pane.mark(outliers(np.concatenate(seen)))
        except CommandError as error:
            pane.problem = str(error)
            pane.refresh()

    def ask_file(self) -> None:
        array = self._pane.array
        if not array:
            raise CommandError(f"Open an array first, with {self._screen.appearance.key('show-memory')}.")
        self._screen.ask(
            Question("save the array as> ", lambda name: self._start_saving(array, name), text=_USUAL_NAME)
        )

    def _start_saving(self, array: Array, name: str) -> None:
        path = Path(name.strip() or _USUAL_NAME).expanduser()
        if path.exists():
            raise CommandError(f"{path} exists already. Choose another name.")
        self._screen.background.start(lambda: self._save(array, path))

    async def _save(self, array: Array, path: Path) -> None:
        from cudaview.session.commands import arrays

        def progress(done: int) -> None:
            self._screen.tell(f"Saving: {done / array.count:.0%}. Esc stops.")

        await arrays.save(self._session, array, path, progress)
        self._screen.tell(f"Saved {path}.")
