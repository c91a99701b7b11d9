"""Takes the lines that the user types to cuda-gdb, or to the program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.mi import console
from cudaview.report.words import Face, error_text
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.panes.logs import PROMPT
from cudaview.tui.prompt import Question

if TYPE_CHECKING:
    from cudaview.tui.debugger import DebuggerScreen

_END_OF_INPUT = "\x04"


class Typing(CommandGroup):
    def __init__(self, screen: DebuggerScreen) -> None:
        super().__init__(screen)
        self._block: list[str] = []  # lines that wait for their `end`

    def ask_command(self) -> None:
        screen = self._screen
        screen.workspace.choose(screen.panes.console)
        answer, example = screen.queue.answering(self._execute), "Tab completes, Up recalls, Esc leaves"
        screen.ask(Question(PROMPT, answer, example, complete=self._session.typed.complete, repeats=True))

    def drop_open_block(self) -> None:
        self._block = []

    async def _execute(self, line: str) -> None:
        if not (line.strip() or self._block):
            return
        transcript = self._session.console
        self._screen.panes.console.follow()
        transcript.write(f"{'> ' if self._block else PROMPT}{line}\n")
        self._block.append(line)
        if not console.is_complete(self._block):
            return
        command, *body = self._block
        self._block = []
        if console.is_quit(command):
            self._screen.quit()
            return
        try:
            await self._screen.job.execute(command, body)
        except CommandError as error:
            already_said = transcript.lines[-1:] == str(error).splitlines()[-1:]
            if not already_said:
                transcript.write(f"{error_text(error, Face.SCREEN)}\n")

    def ask_input(self) -> None:
        screen = self._screen
        screen.workspace.choose(screen.panes.output)
        answer = screen.queue.answering(self._send_input)
        example = "Enter sends a line, ^D alone ends the input, Esc leaves"
        screen.ask(Question("input> ", answer, example, repeats=True, remembered=False))

    async def _send_input(self, text: str) -> None:
        self._session.send_input(_END_OF_INPUT if text == "^D" else f"{text}\n")
