from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.guard import commands
from cudaview.mi import console
from cudaview.report.words import Face, error_text
from cudaview.tui.commands.running import Running
from cudaview.tui.panes.logs import PROMPT
from cudaview.tui.prompt import Question


class Console(Running):
    _block: tuple[str, ...] = ()  # lines that wait for their `end`

    def console(self) -> None:
        self.workspace.choose("console")
        example = "Tab completes, Up recalls, Esc leaves"
        self.app.ask(Question(PROMPT, self._then("execute"), example, complete=self.session.complete, repeats=True))

    async def execute(self, line: str) -> None:
        if not (line.strip() or self._block):
            return
        self.session.console.write(f"{'> ' if self._block else PROMPT}{line}\n")
        self._block += (line,)
        if not console.is_complete([*self._block]):
            return
        (command, *body), self._block = self._block, ()
        if console.is_quit(command):
            self.app.exit()
            return
        if commands.resumes(command) and not await self._may_resume():
            return
        try:
            await self.session.execute(command, body)
        except CommandError as error:
            if self.session.console.lines[-1:] != str(error).splitlines()[-1:]:  # cuda-gdb may have said it
                self.session.console.write(f"{error_text(error, Face.SCREEN)}\n")

    def show_completions(self, matches: list[str]) -> None:
        if len(matches) > 1:
            shared = matches[0].rpartition(" ")[0] if self.workspace.active == "console" else ""
            self.app.tell("  ".join(match.removeprefix(shared).strip().rpartition("/")[2] for match in matches[:40]))

    def prompt_closed(self) -> None:
        self._block = ()
        self.app.leave_prompt()
