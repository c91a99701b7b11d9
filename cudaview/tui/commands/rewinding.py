"""Rewinds a block, moves back in it, and asks where a value came from."""

from __future__ import annotations

from cudaview.model.arrays import ArrayRequest
from cudaview.model.rewinds import ValueNode
from cudaview.model.snapshot import Phase
from cudaview.session.job.losses import Loss
from cudaview.session.session import Motion
from cudaview.text import plain_name
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question


class Rewinding(CommandGroup):
    def _progress(self, text: str) -> None:
        self._screen.tell(f"{text}. Esc stops.")

    async def toggle(self) -> None:
        if self._screen.job.rewinding.session:
            await self._screen.job.rewinding.leave()
        else:
            await self._screen.background.finish(self._enter)

    async def _enter(self) -> None:
        self._progress("Reading the launch")
        await self._screen.job.rewinding.enter(tell=self._progress)
        self._screen.panes.origin.plant("", ())
        self._screen.tell("")

    async def back(self, motion: str) -> None:
        """Takes the name of a `Motion`, since a replay's keys must not import the session."""
        await self._screen.job.rewinding.current.resume(Motion[motion], backwards=True)
        await self._session.answered()

    def ask_origin(self) -> None:
        screen, latest = self._screen, self._session.snapshot
        if latest.rewind:
            example = "a register or an element, such as $R4 or y[7]; nothing is this thread's last result"
            answer = screen.queue.answering(self._show_tree)
            screen.ask(Question("origin of> ", answer, example, self._under_cursor(), is_suggestion=True))
            return
        request, kernel = screen.arrays.request, latest.focus and latest.kernel(latest.focus.kernel)
        self._session.require_twin()
        answer = screen.queue.answering(lambda name: self._search(name.strip(), request))
        name = plain_name(kernel.name) if kernel else ""
        screen.ask(
            Question("after launches of> ", answer, "the kernel that writes the array", name, is_suggestion=True)
        )

    def _under_cursor(self) -> str:
        screen, watches = self._screen, self._session.values.watches
        if variable := screen.changing.variable_under_cursor():
            return variable.name if variable.is_watch else variable.expression
        if screen.panes.memory.display and screen.workspace.active is not screen.panes.lanes:
            return screen.panes.memory.chosen_element()
        return watches[-1] if watches else ""

    async def _search(self, kernel: str, request: ArrayRequest) -> None:
        async def search() -> None:
            _, root = await self._screen.job.rewinding.origin(kernel, request, tell=self._progress)
            if root:
                self._screen.panes.origin.plant(request.expression, await self._screen.job.rewinding.current.tree(root))
            self._screen.workspace.choose(self._screen.panes.findings)
            self._screen.tell("Origin has the tree of what made it." * bool(root))

        ends = "This ends the program's run. " * (self._session.latest.phase is not Phase.IDLE)
        loss = Loss(
            "Run the program again?", f"{ends}The search runs it from its start, perhaps several times.", "search"
        )
        if kernel and await self._screen.job.accepts(loss):
            await self._screen.background.finish(search)

    async def _show_tree(self, expression: str) -> None:
        rewind, pane = self._screen.job.rewinding.current, self._screen.panes.origin
        pane.plant(
            expression.strip() or "the last result", await rewind.tree(await rewind.origin_of(expression.strip()))
        )
        self._screen.workspace.choose(pane)

    async def open_value(self, row: int, node: ValueNode) -> None:
        pane, under = self._screen.panes.origin, await self._screen.job.rewinding.current.under(node)
        if row < len(pane.nodes) and pane.nodes[row][1] is node:
            pane.put_under(row, under)
