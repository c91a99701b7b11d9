"""The commands of `session.breakpoints`: everything that makes the program stop, or speak, by itself."""

from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.mi import breakpoints, console
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointRequest
from cudaview.session.journal import Journal
from cudaview.session.turns import Turns


class Breakpoints:
    def __init__(self, turns: Turns, journal: Journal) -> None:
        self._turns, self._tracker, self._journal = turns, turns.tracker, journal

    async def add(
        self, location: str, condition: str = "", enabled: bool = True, temporary: bool = False
    ) -> Breakpoint:
        return await self.insert(BreakpointRequest(location, condition=condition, enabled=enabled, temporary=temporary))

    async def add_log_point(self, location: str, message: str, condition: str = "") -> Breakpoint:
        """Prints a line on the console whenever the program passes, and does not stop it.

        In the message, `{EXPRESSION}` stands for a value. One that starts with a quote is the arguments of a printf.
        """
        if not message.strip():
            raise CommandError("A log point needs a message, as in: i is {i}.")
        return await self.insert(BreakpointRequest(location, BreakpointKind.LOG_POINT, condition, message=message))

    async def add_watchpoint(
        self, expression: str, kind: BreakpointKind = BreakpointKind.WATCHPOINT, condition: str = ""
    ) -> Breakpoint:
        """Stops when the host changes a value. The other kinds of watchpoint stop at a read, or at either."""
        console.refuse_assignment(expression)
        return await self.insert(BreakpointRequest(expression, kind, condition))

    async def insert(self, request: BreakpointRequest) -> Breakpoint:
        async with self._turns.with_debugger(live=True) as mi:
            if request.kind.watches and self._tracker.state.focus:
                # cuda-gdb may accept one, but it never fires.
                raise CommandError("The GPU has no watchpoints. Use a breakpoint with a condition, or a log point.")
            added = await breakpoints.insert(mi, request)
            self._tracker.set_breakpoint(added.number, added)
            self._journal.switched(self._tracker.state.breakpoints, added.number, request.enabled)
            return added

    async def delete(self, number: int) -> None:
        async with self._turns.with_debugger() as mi:
            await breakpoints.delete(mi, number)
            self._journal.switched(self._tracker.state.breakpoints, number, False)
            self._tracker.set_breakpoint(number, None)

    async def enable(self, number: int, on: bool) -> None:
        async with self._turns.with_debugger() as mi:
            changed = await breakpoints.enable(mi, number, on)
            self._journal.switched(self._tracker.state.breakpoints, number, on)
            self._tracker.set_breakpoint(number, changed)

    async def stop_at_launches(self, on: bool) -> None:
        async with self._turns.with_debugger(live=True) as mi:
            await breakpoints.set_break_on_launch(mi, on)
            self._journal.add("break_on_launch", on)
            self._tracker.update(break_on_launch=on)

    async def stop_at_failed_calls(self, on: bool) -> None:
        async with self._turns.with_debugger(live=True) as mi:
            breakpoints.hear_of_failed_calls(mi, True)
            self._journal.add("break_on_failed_calls", on)
            self._tracker.update(break_on_failed_calls=on)
