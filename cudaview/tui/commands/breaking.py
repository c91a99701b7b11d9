"""Sets and clears breakpoints."""

from __future__ import annotations

import re
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.model.gpu import Focus
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest
from cudaview.model.python_frames import may_be_a_kernels
from cudaview.tui.commands.completing import argument_of
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question

_LAUNCH = re.compile(r" (?:in )?launch +(\d{1,9})(?= +if | *$)")


class Breaking(CommandGroup):
    def toggle(self) -> None:
        location = self._screen.panes.source.location()  # now, since the cursor may move before its turn comes
        self._screen.queue.add(lambda: self._toggle_at(location))

    async def _toggle_at(self, location: str) -> None:
        there = self._breakpoints_at(location)
        for breakpoint in there:
            await self._session.breakpoints.delete(breakpoint.number)
        if not there:
            await self._session.breakpoints.add(location)
            await self._warn_of_python(location)

    async def _warn_of_python(self, location: str) -> None:
        path, _, line = location.rpartition(":")
        if path.endswith(".py") and line.isdecimal():
            lines = (await self._session.source(path)).lines
            if lines and not may_be_a_kernels(lines, int(line)):
                stops = "cuda-gdb stops in kernels, and not in the Python that calls them"
                self._screen.tell(
                    f"This line is in no function with a decorator such as @triton.jit. {stops}.", "warning"
                )

    def _breakpoints_at(self, location: str) -> list[Breakpoint]:
        path, _, line = location.rpartition(":")

        def is_there(breakpoint: Breakpoint) -> bool:
            on_the_line = str(breakpoint.place.line) == line and breakpoint.place.is_in(path)
            return on_the_line or any(f"*{place.pc:#x}" == location for place in breakpoint.locations)

        return list(filter(is_there, self._session.latest.breakpoints))

    def ask(self) -> None:
        example = "kernel, file.cu:12, kernel launch 3, or `if threadIdx.x == 5` for this line"
        answer = self._screen.queue.answering(self._add)
        self._screen.ask(Question("break> ", answer, example, complete=argument_of("break", self._session)))

    async def _add(self, text: str) -> None:
        parts = _LAUNCH.search(text := f" {text} ")
        location, _, condition = (part.strip() for part in _LAUNCH.sub("", text, 1).partition(" if "))
        source = self._screen.panes.source
        replaced: list[Breakpoint] = []
        if not location:
            location = source.location()
            replaced = self._breakpoints_at(location)
        elif location.isdecimal() and source.file:
            location = f"{source.file.path}:{location}"
        # A log point stays one, and gets the condition.
        before = [each.as_request for each in replaced if each.message] or [BreakpointRequest(location)]
        for request in before:
            request = replace(request, condition=condition, launch=int(parts[1]) if parts else None, enabled=True)
            added = await self._session.breakpoints.insert(request)
            self._screen.tell(f"{added.kind.value.capitalize()} {added.number} is {added.state.value}.")
        for breakpoint in replaced:
            await self._session.breakpoints.delete(breakpoint.number)
        await self._warn_of_python(location)

    def add_for_thread(self) -> None:
        location = self._screen.panes.source.location()
        self._screen.queue.add(lambda: self._add_for_thread(location))

    async def _add_for_thread(self, location: str) -> None:
        latest = self._session.latest
        if focus := latest.focus:
            condition, who = _is_thread(focus), f"thread {focus.thread} of block {focus.block}"
        elif latest.thread:
            condition, who = f"$_thread == {latest.thread}", f"host thread {latest.thread}"
        else:
            raise CommandError("No thread has the focus.")
        replaced = [each for each in self._breakpoints_at(location) if each.kind is BreakpointKind.BREAKPOINT]
        added = await self._session.breakpoints.add(location, condition)
        for breakpoint in replaced:
            await self._session.breakpoints.delete(breakpoint.number)
        self._screen.tell(f"Breakpoint {added.number} stops only {who}.")

    def ask_log_point(self) -> None:
        location = self._screen.panes.source.location()

        async def add(message: str) -> None:
            added = await self._session.breakpoints.add_log_point(location, message)
            self._screen.workspace.offer(self._screen.panes.log_table)
            self._screen.redraw()
            key = self._screen.appearance.key("add-breakpoint")
            self._screen.tell(f"Log point {added.number} fills Log. To filter it, press {key} and type `if CONDITION`.")

        example = "values in braces: {i} {x[i]}"
        self._screen.ask(Question("log> ", self._screen.queue.answering(add), example))

    def ask_watchpoint(self) -> None:
        variable = self._screen.changing.variable_under_cursor()
        answer, complete = self._screen.queue.answering(self._add_watchpoint), argument_of("print", self._session)
        example = "an expression, such as total, or total if total > 9"
        self._screen.ask(
            Question("stop at a change of> ", answer, example, variable.expression if variable else "", complete)
        )

    async def _add_watchpoint(self, text: str) -> None:
        expression, _, condition = (part.strip() for part in text.partition(" if "))
        if expression:
            added = await self._session.breakpoints.add_watchpoint(expression, condition=condition)
            self._screen.tell(f"Watchpoint {added.number} stops the program when {expression} changes.")

    async def toggle_on_launch(self) -> None:
        on = not self._session.latest.break_on_launch
        await self._session.breakpoints.stop_at_launches(on)
        self._screen.tell(f"The program will {'' if on else 'no longer '}stop at every kernel launch.")

    async def toggle_on_failed_calls(self) -> None:
        on = not self._session.latest.break_on_failed_calls
        await self._session.breakpoints.stop_at_failed_calls(on)
        self._screen.tell(f"The program will {'' if on else 'no longer '}stop at every CUDA call that fails.")


def _is_thread(focus: Focus) -> str:
    """Names the thread by its indices, since the next launch seats it elsewhere."""
    indices = {"blockIdx": focus.block, "threadIdx": focus.thread}
    return " && ".join(f"{name}.{axis} == {getattr(index, axis)}" for axis in "xyz" for name, index in indices.items())
