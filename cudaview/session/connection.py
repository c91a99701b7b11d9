"""One cuda-gdb process with one target loaded, and a new one in its place after a failure."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from cudaview.catalogue import known
from cudaview.errors import CommandError, CudaviewError, DebuggerGone
from cudaview.guard.monitor import Monitor, crashed
from cudaview.machine.base import Machine, Terminal
from cudaview.machine.debugger import Debugger, banner_version
from cudaview.mi import breakpoints, code, control, events
from cudaview.mi.controller import EXIT_GRACE, Controller, query_key
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding
from cudaview.model.program import BreakpointState
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.model.stops import Reason, Stop
from cudaview.model.target import Attach, Dump, Program, Target
from cudaview.session.journal import Journal
from cudaview.session.output import Output
from cudaview.session.reader import Reader
from cudaview.session.sources import Sources
from cudaview.session.tracker import Tracker
from cudaview.text import dotted

_DETACH_PATIENCE = 30  # seconds


class Connection:
    mi: Controller

    def __init__(
        self,
        machine: Machine,
        debugger: Debugger,
        target: Target,
        source_map: Sequence[tuple[str, str]] = (),
        findings: Sequence[Finding] = (),
    ) -> None:
        self.machine, self.debugger, self.target, self.source_map = machine, debugger, target, source_map
        self.output, self.console, self.journal = Output(), Output(), Journal()
        self.reader = self._new_reader(Sources(machine, target.path))
        name = posixpath.basename(target.path) + (f" (process {target.pid})" if isinstance(target, Attach) else "")
        name = f"{machine.name}:{name}" if machine.name else name
        self._initial = Snapshot(target=name, is_dump=isinstance(target, Dump), findings=tuple(findings))
        self.tracker = Tracker(self.reader, self._initial)
        self.terminal: Terminal | None = None
        self.version: tuple[int, ...] = ()
        self.transcript: Callable[[str], None] = lambda line: None
        self.log_path = ""  # of the transcript
        self._monitor = Monitor()
        self._forbidden: set[str] = set()
        self._closing, self.loading = False, True
        self._unrestored: Snapshot | None = None  # kept in case the new cuda-gdb fails too

    def _new_reader(self, sources: Sources) -> Reader:
        return Reader(sources)

    async def start(self, restoring: Snapshot | None = None) -> None:
        """Returns as soon as cuda-gdb has its work, so that the caller can do its own meanwhile."""
        env = self.debugger.environment(self.machine)
        if isinstance(self.target, Dump):  # its cubins are unpacked there, and stay when cuda-gdb is killed
            env["TMPDIR"] = self.machine.scratch()
        guard = self.machine.attach_guard() if isinstance(self.target, Attach) else []
        argv, environ, preamble = self.machine.command([*guard, *self.debugger.argv, *control.ARGUMENTS], env)
        self._closing, self.loading = False, True
        self.mi = self.reader.mi = await Controller.start(argv, environ, self._on_event, self.transcript, preamble)
        self.mi.forbidden, loop = self._forbidden, asyncio.get_running_loop()
        self.machine.on_lost = lambda: loop.call_soon_threadsafe(self._link_lost)
        control.configure(self.mi, self.source_map)
        self.tracker.spawn(self._load(restoring))
        await asyncio.sleep(0)

    async def close(self) -> None:
        self._closing, self.machine.on_lost = True, None
        await self.tracker.cancel()
        if isinstance(self.target, Attach):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._detach(), EXIT_GRACE if self.tracker.state.failure else _DETACH_PATIENCE)
        # A dump needs no orderly end, and cuda-gdb takes a second to free a large one.
        await self.mi.close(0 if isinstance(self.target, Dump) else EXIT_GRACE)
        terminal, self.terminal = self.terminal, None
        if terminal:
            await terminal.close()

    async def _detach(self) -> None:
        """Detaching from a CUDA program that is running fails, and can kill it."""
        while "is running" in await control.detach(self.mi):
            await asyncio.sleep(0.05)

    def reconnect(self) -> None:
        """Before a restart, if the link was lost. It blocks, and may use the terminal."""
        old = self.machine.scratch()
        self.machine.reconnect()
        if self.debugger.env.get("TMPDIR") == old:
            self.debugger = replace(self.debugger, env={**self.debugger.env, "TMPDIR": self.machine.scratch()})
        if isinstance(self.target, Dump) and self.target.unpacked:  # the copy went with the link
            from cudaview.guard.dumps import examine

            self.target = replace(self.target, unpacked=examine(self.machine, self.target.path).path)

    async def restart(self) -> None:
        """A program is loaded but not run. Its focus comes back at the first stop that has that thread."""
        stopped = self.tracker.last_stopped
        before = self._unrestored or replace(self.tracker.state, focus=stopped.focus, frame_index=stopped.frame_index)
        self._unrestored = before
        await self.close()
        self._monitor = Monitor()
        self.tracker.reset(self._initial, before)
        try:
            await self.start(before)
        except CudaviewError as error:
            self._fail(known("debugger-cannot-start", str(error)))

    # What cuda-gdb says

    def _on_event(self, event: events.Event) -> None:
        if self._closing:
            return
        match event:
            case events.Said(text, is_log, quiet, command):
                if not quiet:
                    self.console.write(text)
                if is_log or not quiet:
                    self._hear(text, "log" if is_log else "console", command)
            case events.Refused(message):
                self._hear(f"{message}\n", "log")
            case events.RunFailed(message):
                self.console.write(f"{message}\n")
                self._hear(f"{message}\n", "log")
            case events.Stalled(message) if self.tracker.state.phase is Phase.RUNNING:
                self._fail(known("run-never-stopped", message))
            case events.Stopped(stop):
                self._stopped(stop)
            case events.Process(pid) if pid:
                self.output.end_line()
                self._monitor = Monitor()
                self._monitor.breakpoints_are(one for one in self.tracker.state.breakpoints if not one.hits)
                self.tracker.keep_findings(lambda finding: finding in self._initial.findings)
            case events.LibraryLoaded(path):
                self._monitor.library_loaded(path)
            case events.Gone(status, command) if self.machine.name:
                self.tracker.spawn(self._gone_far_away(status, command))
            case events.Gone(status, command):
                self._fail(self._monitor.ended(status), command if crashed(status) else "")
        self.tracker.on_event(event)
        self._monitor.breakpoints_are(self.tracker.state.breakpoints)

    def _on_output(self, data: bytes) -> None:
        self.output.feed(data)
        self._hear(data.decode(errors="replace"), "program")

    def _hear(self, text: str, source: str, command: str = "") -> None:
        for finding, fatal in self._monitor.hear(text, source):
            if fatal:
                self._fail(finding, "" if finding.id == "backend-died" else command)
            else:
                self.tracker.note(finding)

    def _stopped(self, stop: Stop) -> None:
        if self.terminal:
            self.terminal.drain()
        state = self.tracker.state
        if stop.focus:  # whatever /proc said, there is a GPU
            self.tracker.keep_findings(lambda finding: finding.id != "no-gpu")
        if stop.reason is Reason.EXIT and (missed := self._monitor.unresolved(state.breakpoints, state.findings)):
            self.tracker.note(missed)

    async def _gone_far_away(self, status: int, command: str) -> None:
        """From here, the end of cuda-gdb and the end of the link look alike."""
        with contextlib.suppress(CommandError):
            await asyncio.to_thread(self.machine.stat, "/")
        self._fail(self._monitor.ended(status), command if crashed(status) else "")

    def _link_lost(self) -> None:
        if not self._closing:
            self._fail(known("link-lost", self.machine.lost))
            self.mi.kill()

    def _fail(self, finding: Finding, guilty_command: str = "") -> None:
        if self.machine.lost:
            finding = known("link-lost", self.machine.lost)
        more = [f"It was carrying out: {guilty_command[:200]}"] if guilty_command else []
        more += [f"For a bug report, the MI traffic is in {self.log_path}"] if self.log_path else []
        if guilty_command and self.version:  # which is known once the target has loaded
            self._forbidden.add(query_key(guilty_command))
        self._give_up(replace(finding, claims=(*finding.claims, *(seen(Quoted(text)) for text in more))))

    def _give_up(self, finding: Finding) -> None:
        self.tracker.fail(finding)

    # Loading

    async def _load(self, restoring: Snapshot | None) -> None:
        async with self.tracker.turn:
            try:
                await self._load_target(restoring)
                self._unrestored = restoring if self.tracker.state.failure else None
            except DebuggerGone:
                pass  # its end is reported as such
            except CudaviewError as error:
                self._fail(
                    known("attach-failed" if isinstance(self.target, Attach) else "target-not-loaded", str(error))
                )
            self.loading = False
            self.tracker.update()

    async def _load_target(self, restoring: Snapshot | None) -> None:
        banner = asyncio.ensure_future(code.banner(self.mi))
        banner.add_done_callback(lambda done: done.cancelled() or done.exception())  # the load reports any failure
        if isinstance(self.target, Dump):
            self.tracker.stopped(await self._open(self.target))
        elif isinstance(self.target, Attach):
            complaint = await control.attach(self.mi, self.target.pid, banner_version(await banner))
            if complaint and not self.tracker.state.stop:
                self._fail(known("attach-failed", complaint[:400]))
        else:
            await self._prepare(self.target)
        self._name_debugger(await banner)
        for one in restoring.breakpoints if restoring else ():
            if one.kind == "breakpoint":
                with contextlib.suppress(CommandError):
                    enabled = one.state is not BreakpointState.DISABLED
                    again = await breakpoints.insert(self.mi, one.request, one.condition, enabled)
                    self.tracker.set_breakpoint(again.number, again)
        if restoring and restoring.break_on_launch:
            await breakpoints.set_break_on_launch(self.mi, True)
            self.tracker.update(break_on_launch=True)

    def _name_debugger(self, banner: str) -> None:
        self.version = banner_version(banner)
        self.tracker.update(debugger=f"{self.debugger.name} {dotted(self.version)}".strip())

    async def _open(self, dump: Dump) -> Stop:
        if dump.program:  # after the dump, this would wreck the stack
            await control.load_program(self.mi, dump.program)
        return await control.open_dump(self.mi, *map(self._plain_name, (dump.unpacked or dump.path, dump.host_core)))

    def _plain_name(self, path: str) -> str:
        """cuda-gdb takes no quoting in the name of a dump."""
        if not re.search(r"\s", path):
            return path
        link = f"{self.machine.scratch()}/{re.sub(r'[^A-Za-z0-9.]', '_', path[-200:])}"
        self.machine.run(["ln", "-sf", "--", path, link])
        return link

    async def _prepare(self, program: Program) -> None:
        await control.load_program(self.mi, program.path)
        self.terminal = terminal = await self.machine.open_terminal(self._on_output)
        theirs = {name: self.machine.environ.get(name) for name in ("PATH", "SHELL")}  # we change cuda-gdb's
        env = {**theirs, **program.env}
        await control.prepare_launch(self.mi, program.args, env, program.cwd, terminal.path, terminal.wrapper)
        entry = None
        with contextlib.suppress(CommandError):  # stripped
            entry = await code.locate(self.mi, "main")
        self.tracker.update(phase=Phase.IDLE, entry=entry)
