"""Sets and clears breakpoints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.model.program import Breakpoint
from cudaview.tui.commands.completing import argument_of
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen


class Breaking:
    def __init__(self, screen: DebuggerScreen) -> None:
        self._screen, self._session = screen, screen.session

    def toggle(self) -> None:
        location = self._screen.panes.source.location()  # now, since the cursor may move before its turn comes
        self._screen.turns.add(lambda: self._toggle_at(location))

    async def _toggle_at(self, location: str) -> None:
        there = self._breakpoints_at(location)
        for breakpoint in there:
            await self._session.breakpoints.delete(breakpoint.number)
        if not there:
            await self._session.breakpoints.add(location)

    def _breakpoints_at(self, location: str) -> list[Breakpoint]:
        path, _, line = location.rpartition(":")

        def is_there(breakpoint: Breakpoint) -> bool:
            on_the_line = str(breakpoint.place.line) == line and breakpoint.place.is_in(path)
            return on_the_line or any(f"*{place.pc:#x}" == location for place in breakpoint.locations)

        return list(filter(is_there, self._session.latest.breakpoints))

    def ask(self) -> None:
        example = "kernel, file.cu:12, or `if threadIdx.x == 5` for this line"
        answer = self._screen.turns.answering(self._add)
        self._screen.ask(Question("break> ", answer, example, complete=argument_of("break", self._session)))

    async def _add(self, text: str) -> None:
        location, _, condition = (part.strip() for part in f" {text} ".partition(" if "))
        source = self._screen.panes.source
        replaced: list[Breakpoint] = []
        if not location:
            location = source.location()
            replaced = self._breakpoints_at(location)
        elif location.isdecimal() and source.file:
            location = f"{source.file.path}:{location}"
        added = await self._session.breakpoints.add(location, condition)
        for breakpoint in replaced:
            await self._session.breakpoints.delete(breakpoint.number)
        self._screen.tell(f"Breakpoint {added.number} is {added.state.value}.")

    async def toggle_on_launch(self) -> None:
        on = not self._session.latest.break_on_launch
        await self._session.breakpoints.stop_at_launches(on)
        self._screen.tell(f"The program will {'' if on else 'no longer '}stop at every kernel launch.")
