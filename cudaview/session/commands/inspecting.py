"""The commands of `session.inspect`: one part of a stop at a time, for a face that asks for each and has no panes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import code, console, data
from cudaview.mi.questions import Questions
from cudaview.mi.spelling import Symbols
from cudaview.mi.values import ValueReader
from cudaview.model import formats
from cudaview.model.program import HostThread, ListedInstruction, Variable
from cudaview.model.snapshot import Scope
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.state.gpu_source import OwnGpu
from cudaview.session.state.reader import Reader


class Locals(NamedTuple):
    variables: Sequence[Variable]
    why_only_arguments: str = ""  # in a kernel that has no variables


class Inspecting:
    def __init__(self, lock: DebuggerLock, reader: Reader, own: OwnGpu | None) -> None:
        self._lock, self._reader, self._own = lock, reader, own

    @property
    def _without_debugger(self) -> OwnGpu | None:
        return None if self._lock.channel.is_open else self._own

    async def host_threads(self) -> Sequence[HostThread]:
        if self._without_debugger:
            return ()
        async with self._lock.with_debugger() as mi:
            return await code.threads(mi)

    async def is_optimised(self, scope: Scope) -> bool:
        """Whether a thread is in a kernel that has no variables."""
        arguments, focus = self._reader.arguments, scope.focus
        if focus and not (arguments.knows(focus) or self._without_debugger):
            async with self._lock.reading(scope):
                await arguments.of(focus)
        return bool(focus and (await arguments.of(focus)).why_no_locals)

    async def locals(self, scope: Scope | None = None) -> Locals:
        if self._without_debugger and (focus := (scope or self._lock.tracker.state).focus):
            return _arguments(await self._reader.arguments.of(focus))
        async with self._lock.reading(scope) as (mi, scope):
            if (listed := await data.listed_variables(mi)) or not scope.focus:
                return Locals(await data.readable(Questions(mi), listed, ()))
            return _arguments(await self._reader.arguments.of(scope.focus))

    async def variable(self, expression: str, scope: Scope | None = None) -> Variable:
        """Gives a value with its type. It changes nothing, and raises CommandError if there is none."""
        console.refuse_assignment(expression)
        own, focus = self._without_debugger, (scope or self._lock.tracker.state).focus
        found = (await own.in_lanes(expression, focus)).get(focus.lane) if own and focus else None
        if not found:
            async with self._lock.reading(scope, stopped=False) as (mi, scope):
                symbols = await self._reader.arguments.named_in(expression, scope.focus)
                found = await data.watch(Questions(mi), expression, symbols)
        if found.error:
            raise CommandError(found.value)
        return formats.formatted(found, {})

    async def parts(self, whole: Variable, scope: Scope) -> Variable:
        """Opens a struct, an array, a container or a pointer by one level."""
        if whole.children is not None or not whole.path:
            return whole
        if scope.focus and self._reader.arguments.knows(scope.focus):
            symbols = await self._reader.arguments.of(scope.focus)
            if argument := symbols.whole(whole.name, {(whole.name, "")}):
                return argument
        async with self._lock.reading(scope) as (mi, _):
            return await ValueReader(Questions(mi), {whole.path}).variable(whole)

    async def registers(self, scope: Scope) -> Sequence[Variable]:
        if (own := self._without_debugger) and scope.focus:
            return [replace(each, expression=f"${each.name}") for each in await own.registers(scope.focus)]
        async with self._lock.reading(scope) as (mi, _):
            return await data.registers(mi)

    async def instructions(self, pc: int, scope: Scope) -> Sequence[ListedInstruction]:
        """Lists the function that holds a PC."""
        if self._own and scope.focus:
            return await self._own.listing(pc)
        async with self._lock.reading(scope) as (mi, _):
            return await (self._lock.gpu.listing(pc) if scope.focus else code.disassemble(mi, pc))


def _arguments(symbols: Symbols) -> Locals:
    return Locals(symbols.variables(()), symbols.why_no_locals)
