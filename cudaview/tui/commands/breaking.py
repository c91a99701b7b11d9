from __future__ import annotations

from cudaview.model.program import Breakpoint
from cudaview.tui.commands.base import Base
from cudaview.tui.prompt import Question


class Breaking(Base):
    def toggle_breakpoint(self) -> None:
        self.app.perform("toggle_breakpoint_at", self._under_cursor())

    def _breakpoints_at(self, location: str) -> list[Breakpoint]:
        path, _, line = location.rpartition(":")
        return [
            one
            for one in self.session.latest.breakpoints
            if (str(one.place.line) == line and one.place.is_in(path))
            or any(f"*{at.pc:#x}" == location for at in one.locations)
        ]

    async def toggle_breakpoint_at(self, location: str) -> None:
        there = self._breakpoints_at(location)
        for one in there:
            await self.session.delete_breakpoint(one.number)
        if not there:
            await self.session.add_breakpoint(location)

    def ask_breakpoint(self) -> None:
        example = "kernel, file.cu:12, or `if threadIdx.x == 5` for this line"
        self.app.ask(Question("break> ", self._then("add_breakpoint"), example, complete=self._completing("break")))

    async def add_breakpoint(self, text: str) -> None:
        location, _, condition = (part.strip() for part in f" {text} ".partition(" if "))
        source = self.workspace.source
        if location.isdecimal() and source.file:
            location = f"{source.file.path}:{location}"
        replaced = [] if location else self._breakpoints_at(self._under_cursor())
        added = await self.session.add_breakpoint(location or self._under_cursor(), condition)
        for one in replaced:
            await self.session.delete_breakpoint(one.number)
        self.app.tell(f"Breakpoint {added.number} is {added.state.value}.")

    async def delete_breakpoint(self, number: int) -> None:
        await self.session.delete_breakpoint(number)

    async def enable_breakpoint(self, number: int, on: bool) -> None:
        await self.session.enable_breakpoint(number, on)

    async def toggle_launch(self) -> None:
        on = not self.session.latest.break_on_launch
        await self.session.set_break_on_launch(on)
        self.app.tell(f"The program will {'' if on else 'no longer '}stop at every kernel launch.")
