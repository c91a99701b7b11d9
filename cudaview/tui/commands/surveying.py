"""Commands about many threads at once, memory, and time."""

from __future__ import annotations

from pathlib import Path

from cudaview.analysis.filters import EXAMPLE as FILTERS
from cudaview.analysis.filters import Filter
from cudaview.errors import CommandError
from cudaview.model.arrays import EXAMPLE, Array, Extremes
from cudaview.model.gpu import Dim3
from cudaview.model.numbers import number_in
from cudaview.model.snapshot import Phase
from cudaview.report.words import summary
from cudaview.text import counted
from cudaview.trace.follow import trace_warp
from cudaview.tui.commands.base import Base
from cudaview.tui.panes.values import Match
from cudaview.tui.prompt import Question
from cudaview.tui.replay import Replay

MOST_MATCHES = 10_000
_STATISTICS_UP_TO = 1 << 20  # elements


class Surveying(Base):
    """A job is started by a coroutine, so that it waits for the keys that were typed before it."""

    # Values in many threads

    def ask_block_watch(self) -> None:
        newest = "".join(self.session.watches[-1:])
        self.app.ask(Question("in the whole block> ", self._then("block_watch"), "an expression", newest))

    def ask_find(self) -> None:
        self.app.ask(Question("threads where> ", self._then("find_threads"), "a condition, such as index >= 1024"))

    async def block_watch(self, expression: str) -> None:
        self.start_job(self._collect(expression.strip(), finding=False))

    async def find_threads(self, condition: str) -> None:
        self.start_job(self._collect(condition.strip(), finding=True))

    async def _collect(self, expression: str, finding: bool) -> None:
        await self.session.settled()
        pane, done, unknown = self.workspace.values, 0, 0
        pane.begin(expression, finding, self.session.latest.stop)
        self.workspace.choose("values")
        async for warp, values, total in self.session.thread_values(
            f"!!({expression})" if finding else expression, finding
        ):
            kernel = self.session.snapshot.kernel(warp.kernel)
            base = kernel.block.position(warp.thread) - warp.first_lane if kernel and warp.thread else 0
            for lane, value in values.items():
                unknown += value.error
                if not finding or number_in(value.value) == 1:
                    thread = kernel.block.coordinate(base + lane) if kernel else Dim3(lane)
                    pane.matches.append(Match((*warp[:3], lane), warp.block, thread, value))
            done += 1
            pane.progress = f"{done:,} of {counted(total, 'warp')}" * (done < total)
            pane.unknown = unknown
            pane.show(self.workspace.snapshot)
            self.app.tell(f"Read {done:,} of {counted(total, 'warp')}. Esc stops.")
            if len(pane.matches) >= MOST_MATCHES:
                break
        self.app.tell(f"{counted(len(pane.matches), 'thread')}. Move through them to go to each.")

    # Threads by place

    def ask_filter(self) -> None:
        self.app.ask(
            Question("show only> ", self._then("filter"), f"{FILTERS}; nothing shows all", self.app.look.filter.text)
        )

    def filter(self, text: str) -> None:
        self.app.look.filter = Filter(text)
        self.app.redraw()

    async def verdict(self) -> None:
        self.start_job(self._verdict())

    async def _verdict(self) -> None:
        self.app.tell("Counting the threads…")
        await self.session.census()
        if found := self.session.conclusions:
            self.workspace.choose("findings")
            self.app.tell(summary(found[0]))
            return
        self.workspace.choose("places")
        again = "" if self.session.snapshot.is_dump else " To look for a spin, continue and interrupt twice."
        self.app.tell(f"No verdict: nothing shows a thread that cannot go on.{again}")

    # Memory

    def ask_memory(self) -> None:
        self.app.ask(Question("memory> ", self._then("show_memory"), EXAMPLE))

    async def show_memory(self, text: str) -> None:
        self.workspace.memory.open(await self.session.locate_array(Array.parse(text)))
        self.workspace.choose("memory")

    def read_memory(self) -> None:
        self.app.run_worker(self._read_memory(), group="memory", exclusive=True)

    async def _read_memory(self) -> None:
        """The pages on screen, and then the whole for its extremes."""
        from cudaview.session import arrays  # NumPy is slow to import

        pane = self.workspace.memory
        array, pages = pane.array, pane.pages
        if not array or self.session.latest.phase is not Phase.STOPPED:
            return
        try:
            for page in pane.missing_pages():
                pages[page] = (await arrays.values(self.session, array, page * pane.PAGE, pane.PAGE)).tolist()
                pane.refresh()
            extremes = pane.extremes = pane.extremes or Extremes()
            while extremes.seen < min(array.count, _STATISTICS_UP_TO):
                arrays.include(extremes, await arrays.values(self.session, array, extremes.seen, 4 * pane.PAGE))
                pane.refresh()
        except CommandError as error:
            pane.problem = str(error)
            pane.refresh()

    def ask_npy(self) -> None:
        if not self.workspace.memory.array:
            raise CommandError("Open an array first, with m.")
        self.app.ask(Question("save the array as> ", self._then("save_array"), text="array.npy"))

    def save_array(self, name: str) -> None:
        from cudaview.session import arrays

        async def save(array: Array) -> None:
            await arrays.save(
                self.session, array, path, lambda done: self.app.tell(f"Saving: {done / array.count:.0%}. Esc stops.")
            )
            self.app.tell(f"Saved {path}.")

        if (path := Path(name.strip() or "array.npy").expanduser()).exists():
            raise CommandError(f"{path} exists already. Choose another name.")
        if self.workspace.memory.array:
            self.start_job(save(self.workspace.memory.array))

    # Time

    async def trace_warp(self) -> None:
        async def trace() -> None:
            ending = await trace_warp(
                self.session, 1000, lambda steps: self.app.tell(f"Traced {steps} steps. Esc stops.")
            )
            self.app.tell(f"{ending} Press H to replay it.")

        self.start_job(trace())

    def timeline(self) -> None:
        if not (timeline := self.app.timeline) or not timeline.steps:
            raise CommandError("The program has not stopped yet, so the timeline is empty.")
        self.app.push_screen(Replay(self.app.look, timeline, len(timeline.steps) - 1))
