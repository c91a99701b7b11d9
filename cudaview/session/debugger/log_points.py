"""Gives the log a row for every thread that stands at a log point."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import groupby

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import data, log_points
from cudaview.mi.controller import Controller
from cudaview.mi.spelling import Symbols
from cudaview.mi.syntax import console
from cudaview.model.gpu import Focus
from cudaview.model.program import Breakpoint
from cudaview.session.debugger.hits import Hit, Hits
from cudaview.session.state.log import MESSAGE, Log, LogRow
from cudaview.session.state.output import Output

_THREADS_AT_ONCE = 1024


class LogPoints:
    def __init__(self, mi: Controller, hits: Hits, log: Log, console: Output) -> None:
        self._mi, self._hits, self.log, self._console = mi, hits, log, console

    async def write(self, hits: Sequence[Hit]) -> None:
        """Leaves cuda-gdb's focus anywhere."""
        self.log.is_cut |= sum(len(hit.lanes) or 1 for hit in hits) > self.log.room
        by_point = sorted(hits, key=lambda hit: hit.breakpoint.number)
        for _, alike in groupby(
            by_point, lambda hit: (hit.breakpoint.number, hit.warp and (hit.warp.kernel, hit.warp.pc))
        ):
            await self._write_alike(list(alike))
        await self._hits.deal_with(hits)

    async def _write_alike(self, hits: Sequence[Hit]) -> None:
        point, warp = hits[0].breakpoint, hits[0].warp
        if not warp:
            if self.log.room:
                self.log.rows.append(await self._on_host(point))
            return
        threads = [focus for hit in hits for lane in hit.lanes if (focus := hit.focus(lane))][: self.log.room]
        symbols, launch = await self._hits.symbols(hits[0], point.message), self._hits.launches.numbers.get(warp.kernel)
        for first in range(0, len(threads), _THREADS_AT_ONCE):
            batch = threads[first : first + _THREADS_AT_ONCE]
            rows = zip(batch, await self._in_threads(point.message, symbols, batch), strict=True)
            self.log.rows += [LogRow(point, values, focus, launch) for focus, values in rows]

    async def _on_host(self, point: Breakpoint) -> LogRow:
        """The host's lines go to the console too, in their order among all that cuda-gdb says."""
        if log_points.printf_parts(point.message):
            reply = await self._mi.send(console(f"printf {point.message}"))
            self._console.write(f"{reply.error}\n" if reply.error else reply.console)
            return LogRow(point, {MESSAGE: reply.error or reply.console.rstrip("\n")})
        expressions = log_points.expressions_in(point.message)
        values = dict(zip(expressions, await asyncio.gather(*map(self._value, expressions)), strict=True))
        self._console.write(f"{log_points.filled(point.message, values)}\n")
        return LogRow(point, values or {MESSAGE: log_points.filled(point.message, {})})

    async def _value(self, expression: str) -> str:
        try:
            return await data.evaluate(self._mi, expression, None)
        except DebuggerGone:
            raise
        except CommandError as error:
            return f"<{error}>"

    async def _in_threads(self, message: str, symbols: Symbols, threads: Sequence[Focus]) -> list[dict[str, str]]:
        if printf := log_points.printf_parts(message):
            format, arguments = printf
            command = console(", ".join(filter(None, [f"printf {format}", symbols.spelled(arguments).text])))
            replies = await self._hits.in_lanes([(focus.seat, command) for focus in threads])
            return [{MESSAGE: reply.error or reply.console.rstrip("\n")} for reply in replies]
        expressions = log_points.expressions_in(message)
        if not expressions:
            return [{MESSAGE: log_points.filled(message, {})}] * len(threads)
        columns = await data.columns(self._mi, expressions, symbols, threads)
        texts = ([f"<{value.value}>" if value.error else value.value for value in column] for column in columns)
        return [dict(zip(expressions, row, strict=True)) for row in zip(*texts, strict=True)]
