"""Changes how the value under the cursor is written, or the value itself."""

from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.model.program import Variable
from cudaview.tui.commands.completing import argument_of
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.panes.variables import VariablesPane
from cudaview.tui.prompt import Question


class Changing(CommandGroup):
    def variable_under_cursor(self) -> Variable | None:
        pane = self._screen.workspace.active
        return pane.selected() if isinstance(pane, VariablesPane) else None

    def _chosen(self) -> Variable:
        if variable := self.variable_under_cursor():
            return variable
        number = self._screen.panes.locals.number
        raise CommandError(f"First put the cursor on a variable, a watch or a register. Press {number} for those.")

    async def next_format(self) -> None:
        await self._session.answered()  # the format that follows depends on the one that is shown
        variable = self._chosen()
        chosen = await self._session.values.next_format(variable)
        self._screen.tell(f"{variable.name} is shown as {chosen.value}.")

    def ask_value(self) -> None:
        variable, asked_at = self._chosen(), self._moment()

        async def assign(text: str) -> None:
            if not text.strip():
                return
            if self._moment() != asked_at:
                raise CommandError("The focus has moved meanwhile, so nothing was changed.")
            held = await self._session.values.assign(variable, text.strip())
            self._screen.tell(f"{variable.name} is now {held}, in this thread. It was {variable.value}.")

        answer, complete = self._screen.queue.answering(assign), argument_of("print", self._session)
        example = f"a new value or an expression; it is {variable.value}"
        self._screen.ask(Question("set to> ", answer, example, complete=complete, subject=variable.name))

    def _moment(self) -> object:
        latest = self._session.latest
        return self._session.moves, latest.focus, latest.thread, latest.frame_index
