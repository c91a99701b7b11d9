"""Shows an expression in a warp or a block, and finds the threads where a condition holds."""

from __future__ import annotations

import asyncio
import contextlib

from cudaview.errors import CommandError
from cudaview.model.numbers import number_in
from cudaview.text import counted
from cudaview.tui.commands.completing import argument_of
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.panes.values import ThreadValue
from cudaview.tui.prompt import Question

MOST_THREADS = 10_000
_FOR_A_STEP = 0.1  # seconds, in which another step may follow


class Watching(CommandGroup):
    def ask_watch(self) -> None:
        answer, example = self._screen.queue.answering(self._watch), "an expression, such as index or a[i]"
        self._screen.ask(Question("watch> ", answer, example, complete=argument_of("print", self._session)))

    async def _watch(self, expression: str) -> None:
        if expression.strip():
            await self._session.values.watch(expression.strip())
            self._screen.workspace.offer(self._screen.panes.locals)
            if self._session.latest.focus:  # on a small screen the two share a place
                self._screen.workspace.offer(self._screen.panes.lanes)

    def read_accesses(self) -> None:
        self._screen.run_worker(self._read_accesses(), group="accesses", exclusive=True)

    async def _read_accesses(self) -> None:
        pane = self._screen.panes.lanes
        asked_for = pane.moment
        await asyncio.sleep(_FOR_A_STEP)
        with self._screen.telling_errors(), contextlib.suppress(CommandError):  # the program has moved on
            if not (await self._session.settled()).fault:  # whose finding tells more, and more surely
                pane.take_accesses(asked_for, await self._session.accesses())

    def ask_block_watch(self) -> None:
        watches, answer = self._session.values.watches, self._screen.queue.answering(self._watch_block)
        newest = watches[-1] if watches else ""
        self._screen.ask(Question("in the whole block> ", answer, "an expression", newest, is_suggestion=True))

    async def _watch_block(self, expression: str) -> None:
        self._screen.background.start(lambda: self._collect(expression.strip(), is_search=False))

    def ask_condition(self) -> None:
        answer = self._screen.queue.answering(self._find_threads)
        self._screen.ask(Question("threads where> ", answer, "a condition, such as index >= 1024"))

    async def _find_threads(self, condition: str) -> None:
        self._screen.background.start(lambda: self._collect(condition.strip(), is_search=True))

    async def _collect(self, expression: str, is_search: bool) -> None:
        """Fills the values pane, a warp at a time. A search goes through the kernel, and keeps only the true ones."""
        screen, pane = self._screen, self._screen.panes.values
        await self._session.settled()
        pane.begin(expression, is_search, self._session.latest.stop)
        screen.workspace.choose(pane)
        done = 0
        async for warp, values, total, threads in self._session.values.in_threads(expression, is_search):
            for lane, value in values.items():
                if value.error:
                    pane.unreadable += 1
                if not is_search or number_in(value.value) == 1:
                    pane.threads.append(ThreadValue(warp, lane, threads[lane], value))
            done += 1
            progress = f"{done:,} of {counted(total, 'warp')}"
            pane.progress = progress if done < total else ""
            pane.show(screen.workspace.snapshot)
            screen.tell(f"Read {progress}. Esc stops.")
            if len(pane.threads) >= MOST_THREADS:
                break
        screen.tell(f"{counted(len(pane.threads), 'thread')}. Move through them to go to each.")
