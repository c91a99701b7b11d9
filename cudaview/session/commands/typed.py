"""The commands of `session.typed`: those in cuda-gdb's own language, from the console, a file or the command line."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext

from cudaview.errors import CommandError
from cudaview.guard import commands, trial
from cudaview.machine.processes import environment_of
from cudaview.mi import breakpoints, code, console, control, gpu
from cudaview.mi.console import Command
from cudaview.mi.controller import Controller
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.sessions import CommandFailed
from cudaview.model.findings import Finding, Severity
from cudaview.model.snapshot import Phase
from cudaview.report.words import worded
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.debugger.attachment import without_own_sigint
from cudaview.session.debugger.connection import Setting
from cudaview.session.state.reader import Reader


class Typed:
    def __init__(
        self,
        lock: DebuggerLock,
        setting: Setting,
        reader: Reader,
        journal: Journal,
        before_run: Callable[[], Awaitable[None]],
    ) -> None:
        self._lock, self._setting, self._reader, self._journal = lock, setting, reader, journal
        self._tracker, self._before_run = lock.tracker, before_run
        self.is_busy = False

    async def complete(self, text: str) -> list[str]:
        channel = self._lock.channel
        return await code.complete(channel.mi, text) if channel.is_open else []

    async def play(self, script: Sequence[Command]) -> None:
        """Carries out each command once the program has stopped after the last. It ends at one that fails."""
        for command in script:
            await self._tracker.until(lambda now: now.complete)
            self._setting.console.write(f"(cuda-gdb) {command.line}\n")
            try:
                if console.is_quit(command.line):
                    raise CommandError("The screen stays open. For a session that ends by itself, write a recipe.")
                await self.execute(*command)
            except CommandError as error:
                failed, why = CommandFailed(command.line), (seen(Quoted(str(error))),)
                self._tracker.note(Finding("command-failed", Severity.WARNING, failed, why), for_good=True)
                return

    async def execute(self, command: str, body: Sequence[str] = ()) -> str:
        """Runs any cuda-gdb command, and gives what it printed. `body` is the rest of a block, with its `end`."""
        if not console.is_complete([command, *body]):
            raise CommandError(f"`{command}` opens a block, which needs its lines and `end`.")
        if (line := console.shell_command(command)) is not None:
            self._journal.leave_out("shell commands")
            status, printed = await asyncio.to_thread(self._setting.machine.shell, line)
            self._shown(printed)
            self._setting.console.end_line()
            self._setting.console.write(f"[{'done' if not status else f'failed, with status {status}'}]\n")
            return printed
        if attach := re.fullmatch(r"\s*at(?:t|ta|tac|tach)? +(\d+)\s*&?\s*", command):
            await asyncio.to_thread(self._vet_attach, int(attach[1]))
        if commands.starts_a_run(command) and not self._tracker.state.is_dump:
            await self._before_run()
        async with self._lock.with_debugger() as mi:
            state = self._tracker.state
            if state.is_dump and commands.lists_threads(command):
                rows = [f"{host.id}  {host.name}  {host.place}\n" for host in await code.threads(mi)]
                return self._shown("".join(rows) or "This dump has no host threads.\n")
            command, *body = (commands.vetted(line, state) for line in (command, *body))
            try:
                self.is_busy = True
                self._journal.catch_up(state, self._reader.watches)
                async with without_own_sigint(mi, self._setting.machine, int(attach[1])) if attach else nullcontext():
                    reply = await control.execute(mi, command, body)
                self._journal.add("gdb", "\n".join([command, *body]))
                if lasting := commands.lasting_part(command):
                    self._setting.typed.append(Command(lasting, tuple(body)))
                return reply.console
            finally:
                self.is_busy = False
                await self._catch_up(mi)
                self._journal.catch_up(self._tracker.state, is_typed=True)

    def _vet_attach(self, pid: int) -> None:
        machine, debugger = self._setting.machine, self._setting.debugger
        for finding in trial.findings(machine, pid, environment_of(machine, pid), debugger) if debugger else ():
            words = worded(finding)
            raise CommandError(" ".join([f"{words.summary}.", *words.body]))

    def _shown(self, printed: str) -> str:
        self._setting.console.write(printed)
        return printed

    async def _catch_up(self, mi: Controller) -> None:
        # A console command can change anything, and cuda-gdb announces no move of the GPU focus.
        if self._tracker.state.phase is Phase.RUNNING:
            return
        focus, level, thread, on_launch = await asyncio.gather(
            gpu.current_focus(mi), code.selected_frame(mi), code.current_thread(mi), breakpoints.breaks_on_launch(mi)
        )
        self._reader.forget_threads()
        self._reader.forget_code()
        self._reader.sources.forget()
        focus = await self._lock.gpu.follow_debugger(focus)
        self._tracker.update(focus=focus, frame_index=level, thread=thread, break_on_launch=on_launch)
