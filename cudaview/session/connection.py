"""One cuda-gdb process with one target loaded."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Callable, Sequence

from cudaview.errors import CommandError
from cudaview.machine.base import Machine, Terminal
from cudaview.mi import code, control, events
from cudaview.mi.controller import EXIT_GRACE, Controller
from cudaview.model.findings import Finding, Severity
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.debugger import Debugger
from cudaview.session.output import Output
from cudaview.session.reader import Reader
from cudaview.session.sources import Sources
from cudaview.session.target import Dump, Program, Target
from cudaview.session.tracker import Tracker


class Connection:
    mi: Controller

    def __init__(
        self, machine: Machine, debugger: Debugger, target: Target, source_map: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.machine, self.debugger, self.target, self.source_map = machine, debugger, target, source_map
        self.output, self.console = Output(), Output()
        self.reader = Reader(Sources(machine, target.path))
        initial = Snapshot(target=posixpath.basename(target.path), is_dump=isinstance(target, Dump))
        self.tracker = Tracker(self.reader, initial)
        self.terminal: Terminal | None = None
        self.transcript: Callable[[str], None] = lambda line: None
        self._closing = False

    async def start(self) -> None:
        """Returns as soon as cuda-gdb has its work, so that the caller can do its own meanwhile."""
        env = self.debugger.environment(self.machine)
        if isinstance(self.target, Dump):  # its cubins are unpacked there, and stay when cuda-gdb is killed
            env["TMPDIR"] = self.machine.scratch()
        argv, environ = self.machine.command([*self.debugger.argv, *control.ARGUMENTS], env)
        self.mi = self.reader.mi = await Controller.start(argv, environ, self._on_event, self.transcript)
        control.configure(self.mi, self.source_map)
        self.tracker.spawn(self._load())
        await asyncio.sleep(0)

    async def close(self) -> None:
        self._closing = True
        await self.tracker.cancel()
        # A dump needs no orderly end, and cuda-gdb takes a second to free a large one.
        await self.mi.close(0 if isinstance(self.target, Dump) else EXIT_GRACE)
        if self.terminal:
            await self.terminal.close()

    def _on_event(self, event: events.Event) -> None:
        if self._closing:
            return
        match event:
            case events.Said(text, quiet=False):
                self.console.write(text)
            case events.RunFailed(message):
                self.console.write(f"{message}\n")
            case events.Stopped() if self.terminal:
                self.terminal.drain()
            case events.Process(pid) if pid:
                self.output.end_line()
            case events.Gone(status):
                self.tracker.fail(Finding("debugger-ended", Severity.ERROR, f"cuda-gdb ended with status {status}."))
        self.tracker.on_event(event)

    async def _load(self) -> None:
        async with self.tracker.turn:
            try:
                await (self._open(self.target) if isinstance(self.target, Dump) else self._prepare(self.target))
                self.tracker.update(debugger=f"{self.debugger.name} {await code.version(self.mi)}".strip())
            except CommandError as error:
                self.tracker.fail(Finding("target-not-loaded", Severity.ERROR, f"cuda-gdb cannot load it: {error}"))

    async def _open(self, dump: Dump) -> None:
        if dump.program:  # after the dump, this would wreck the stack
            await control.load_program(self.mi, dump.program)
        self.tracker.stopped(await control.open_dump(self.mi, *map(self._plain_name, (dump.path, dump.host_core))))

    def _plain_name(self, path: str) -> str:
        """cuda-gdb takes no quoting in the name of a dump."""
        if not re.search(r"\s", path):
            return path
        link = f"{self.machine.scratch()}/{re.sub(r'[^A-Za-z0-9.]', '_', path[-200:])}"
        self.machine.run(["ln", "-sf", "--", path, link])
        return link

    async def _prepare(self, program: Program) -> None:
        await control.load_program(self.mi, program.path)
        self.terminal = self.terminal or await self.machine.open_terminal(self.output.feed)
        theirs = {name: self.machine.environ.get(name) for name in ("PATH", "SHELL")}  # we change cuda-gdb's
        await control.prepare_launch(self.mi, program.args, {**theirs, **program.env}, program.cwd, self.terminal.path)
        entry = None
        with contextlib.suppress(CommandError):  # stripped
            entry = await code.locate(self.mi, "main")
        self.tracker.update(phase=Phase.IDLE, entry=entry)
