"""Shows memory as an array, compares it with a reference, and saves it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.model.arrays import EXAMPLE, LAST_STOP, Array, ArrayRequest
from cudaview.model.snapshot import Phase
from cudaview.report.comparisons import comparison_lines, where
from cudaview.session.commands.memory import Shown
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

if TYPE_CHECKING:  # NumPy is slow to import
    from cudaview.session.commands.references import Reference
    from cudaview.tui.debugger import DebuggerScreen

_STATISTICS_UP_TO, _STATISTICS_AT_ONCE = 1 << 20, 1 << 17  # elements


class Arrays(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self._pane = screen.panes.memory
        self._request: ArrayRequest | None = None
        self._reference: Reference | None = None

    def show_bundled(self) -> None:
        if self._session.memory.copies and self.take_over():
            self._screen.workspace.choose(self._pane)

    def take_over(self) -> bool:
        """Shows the array that the session has open, if it has one."""
        if shown := self._session.memory.shown:
            self._request = shown.request
            self._pane.open(shown.array, shown.request.against)
        return bool(shown)

    @property
    def request(self) -> ArrayRequest:
        self.open_array()
        assert self._request
        return self._request

    def ask_array(self) -> None:
        answer = self._screen.queue.answering(lambda text: self.open(ArrayRequest.parse(text)))
        self._screen.ask(Question("memory> ", answer, EXAMPLE))

    def ask_reference(self) -> None:
        self.open_array()
        example = f"ref.npy, an array of the host or the GPU, or `{LAST_STOP}`; nothing ends the comparison"
        self._screen.ask(Question("compare with> ", self._screen.queue.answering(self._compare_with), example))

    async def _compare_with(self, text: str) -> None:
        assert self._request
        await self.open(replace(self._request, against=text.strip()))

    async def open(self, request: ArrayRequest) -> None:
        self._pane.open(await self._session.memory.show(request), request.against)
        self._request, self._reference = request, None
        self._screen.workspace.choose(self._pane)

    def open_array(self) -> Array:
        if not self._pane.array:
            raise CommandError(f"Open an array first, with {self._screen.appearance.key('show-memory')}.")
        return self._pane.array

    def read_pages(self) -> None:
        self._screen.run_worker(self._read(), group="memory", exclusive=True)

    async def _read(self) -> None:
        """Reads the pages on screen, and then the whole array for its extremes and its marks."""
        from cudaview.session.commands import arrays

        pane, pages = self._pane, self._pane.pages
        if not self._request or self._session.latest.phase is not Phase.STOPPED:
            return
        try:
            array = pane.array if pane.is_examined and pane.array else await self._begin(self._request)
            for page in pane.missing_pages():
                if reference := self._reference:
                    count = min(pane.PAGE, array.count - page * pane.PAGE)
                    pane.reference_pages[page] = (await reference.read(page * pane.PAGE, count)).tolist()
                pages[page] = (await arrays.values(self._session, array, page * pane.PAGE, pane.PAGE)).tolist()
                pane.refresh()
                self._screen.show_hint()
            extremes, seen = pane.extremes, pane.seen
            while extremes.seen < min(array.count, _STATISTICS_UP_TO):
                seen.append(await arrays.values(self._session, array, extremes.seen, _STATISTICS_AT_ONCE))
                arrays.include(extremes, seen[-1])
                pane.refresh()
            if seen and seen is pane.seen and not self._request.against:
                self._mark_outliers(array)
        except CommandError as error:
            pane.problem = str(error)
            pane.refresh()

    async def _begin(self, request: ArrayRequest) -> Array:
        """Finds the array as it is at this stop, and starts any comparison."""
        from cudaview.session.commands import references

        pane, memory = self._pane, self._session.memory
        shown: Shown | None = memory.opened.get(str(request))  # another rank has not had it open
        array = await (memory.follow(shown) if shown else memory.show(request))
        self._reference = None
        try:
            if request.against:
                against = self._reference = await references.reference(self._session, array, request.against)
                array = references.shaped_like(array, against)
                self._screen.background.start(lambda: self._compare(array, against))
        except CommandError as error:
            pane.mark(None, [str(error)])
        pane.array, pane.is_examined = array, True
        pane.show(pane.snapshot)
        return array

    async def _compare(self, array: Array, against: Reference) -> None:
        from cudaview.session.commands import arrays, references

        def progress(share: float) -> None:
            if array.count > arrays.PAGE:
                self._screen.tell(f"Comparing: {share:.0%}. Esc stops." if share < 1 else "")

        pages = self._pane.pages
        found, mask = await references.compare(self._session, array, against, progress)
        if pages is self._pane.pages:  # or else it is of another stop
            self._pane.mark(mask, comparison_lines(array, against.name, found), as_map=True)

    def _mark_outliers(self, array: Array) -> None:
        import numpy as np

        from cudaview.analysis.values.comparing import region
        from cudaview.analysis.values.outliers import outliers

        values, marks = np.concatenate(self._pane.seen), np.zeros(array.count, bool)
        marks[: len(values)] = outliers(values)
        bad = region(~np.isfinite(values), array.shape) if len(values) == array.count else None
        self._pane.mark(marks, [f"{bad.count:,} NaN or Inf{where(bad, array)}."] if bad and bad.count > 1 else [])

    def save(self, array: Array, path: Path) -> None:
        self._screen.background.start(lambda: self._save(array, path))

    async def _save(self, array: Array, path: Path) -> None:
        from cudaview.session.commands import arrays

        def progress(done: int) -> None:
            self._screen.tell(f"Saving: {done / array.count:.0%}. Esc stops.")

        await arrays.save(self._session, array, path, progress)
        if self._request:
            self._session.journal.showed(self._request, saved_as=str(path))
        self._screen.tell(f"Saved {path}.")
