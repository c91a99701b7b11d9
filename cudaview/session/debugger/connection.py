"""One cuda-gdb process with one target loaded. It starts it, listens to it, explains its failures and ends it."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cudaview.catalogue import known, link_lost
from cudaview.errors import CommandError, CudaviewError, DebuggerGone
from cudaview.guard import commands
from cudaview.guard.monitor import Monitor, crashed
from cudaview.guard.programs import images
from cudaview.machine.base import FileInfo, Machine, Terminal
from cudaview.machine.debugger import Debugger, banner_version
from cudaview.machine.processes import environment_of
from cudaview.machine.sources import source_info
from cudaview.mi import code, console, control, events, syntax
from cudaview.mi.console import Command
from cudaview.mi.control import Motion
from cudaview.mi.controller import EXIT_GRACE, Controller
from cudaview.mi.transcript import Transcript
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.sessions import CarryingOut, TrafficKept
from cudaview.model.findings import Finding
from cudaview.model.launchers import has_no_source, starts_a_program
from cudaview.model.program import Place
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason, Stop
from cudaview.model.target import Attach, Dump, Program, Target
from cudaview.session.debugger.attachment import Attachment
from cudaview.session.debugger.channel import Channel
from cudaview.session.debugger.detours import Detours, Onward
from cudaview.session.debugger.failed_calls import DevicePointers, FailedCalls
from cudaview.session.debugger.hits import Hits
from cudaview.session.debugger.launcher import Launcher
from cudaview.session.debugger.launches import Launches
from cudaview.session.debugger.log_points import LogPoints
from cudaview.session.debugger.screening import Screening
from cudaview.session.debugger.steps import Steps
from cudaview.session.state.arguments import KernelArguments
from cudaview.session.state.log import Log
from cudaview.session.state.output import Output
from cudaview.session.state.sources import Sources
from cudaview.session.state.tracker import Tracker
from cudaview.text import dotted

_EXECUTED = re.compile(r"process \d+ is executing new program: (.*)")


@dataclass
class Setting:
    """What each cuda-gdb of a session is started with, and writes to."""

    machine: Machine
    source_map: Sequence[tuple[str, str]]
    tracker: Tracker
    channel: Channel
    sources: Sources
    process: int
    only_for_variables: bool  # a dump is read without it, so the session outlives it
    arguments: KernelArguments
    log: Log = field(default_factory=Log)
    output: Output = field(default_factory=Output)
    console: Output = field(default_factory=Output)
    debugger: Debugger | None = None  # the one that runs now
    transcript: Transcript | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    init: Sequence[Command] = ()
    typed: list[Command] = field(default_factory=list)  # the user's settings so far, for the next one
    forbidden: set[str] = field(default_factory=set)  # queries that have crashed an earlier one
    before_attach: Callable[[], Awaitable[Finding | None]] | None = None  # it gives any reason not to


class Connection:
    mi: Controller
    _launcher: Launcher | None
    _failed_calls: FailedCalls | None

    def __init__(self, setting: Setting, debugger: Debugger, target: Target) -> None:
        self._setting, self._debugger, self._target = setting, debugger, target
        self._machine, self._tracker = setting.machine, setting.tracker
        self._monitor, self._closing = Monitor(), False
        self.terminal: Terminal | None = None
        self.version: tuple[int, ...] = ()
        self._build: FileInfo | None = None  # of the program, when it was loaded
        self._pids: dict[int, int] = {}  # of the live processes, by inferior
        self._has_left_its_program = False  # for a child, or by an exec, so that it would run the wrong one
        self._attachment = Attachment(self._machine, target.pid) if isinstance(target, Attach) else None

    async def start(self) -> None:
        setting, machine = self._setting, self._machine
        setting.debugger = self._debugger
        env = {**self._debugger.environment(machine), **setting.env}
        if isinstance(self._target, Dump):  # its cubins are unpacked there, and stay when cuda-gdb is killed
            env["TMPDIR"] = machine.scratch()
        guard = machine.attach_guard(setting.process) if self._attachment else []
        argv, environ, preamble = machine.command(
            [*guard, *self._debugger.argv, *control.ARGUMENTS], env, setting.process
        )
        self.mi = await Controller.start(argv, environ, self._on_event, setting.transcript, preamble)
        self.mi.forbidden, self.mi.process = setting.forbidden, setting.process
        control.configure(self.mi, setting.source_map)
        self._launcher, self._failed_calls = None, None
        if isinstance(self._target, Program) and starts_a_program(self._target.path):
            self._launcher = Launcher(self.mi, machine, self._tracker, setting.sources, self._pids)
        self._steps, self._launches = Steps(self.mi, self._tracker), Launches(self.mi)
        hits = setting.channel.hits = Hits(self.mi, setting.arguments, self._launches)
        if not isinstance(self._target, Dump):
            self._failed_calls = FailedCalls(self.mi, machine, self._tracker, self._steps)
        log_points = LogPoints(self.mi, hits, setting.log, setting.console)
        screening = Screening(self.mi, self._tracker, hits, self._steps, log_points)
        pointers = self._failed_calls and DevicePointers(self.mi, machine, self._tracker)
        detours = [each for each in (self._failed_calls, screening, self._launcher, self._steps, pointers) if each]
        self._detours = Detours(self.mi, self._tracker, detours, self._stopped)
        self._send(setting.init)
        if not setting.only_for_variables:
            setting.channel.settle(self.mi)

    async def close(self) -> Finding | None:
        """Gives an error if a process that it was attached to has not survived."""
        self._closing = True
        if self._launcher:
            await asyncio.to_thread(self._launcher.end_child)
        control.keep_modules(self.mi, self.version, False)
        if self._attachment:
            await self._attachment.let_go(self.mi, has_failed=bool(self._tracker.state.failure))
        # A dump needs no orderly end, and cuda-gdb takes a second to free a large one.
        ended = await self.mi.hang_up(0 if isinstance(self._target, Dump) else EXIT_GRACE)
        if not ended and self._machine.name and not self._machine.lost:  # killing our end would not reach it
            with contextlib.suppress(CommandError):
                await asyncio.to_thread(self._machine.signal_debugger, self.mi.pid, "KILL", self._setting.process)
        await self.mi.close(0)
        if self.terminal:
            await self.terminal.close()
        return await self._attachment.check() if self._attachment else None

    async def can_run_again(self) -> bool:
        """Whether this cuda-gdb can rerun its program. After a rebuild it would use the old lines."""
        return not (self._has_left_its_program or await self.was_rebuilt())

    async def was_rebuilt(self) -> bool:
        build = await asyncio.to_thread(self._machine.stat, self._target.path)
        return bool(build and self._build and build != self._build)

    async def resume(self, motion: Motion, location: str) -> None:
        if motion is Motion.RUN:  # its first output can come before cuda-gdb has told of the process
            self._setting.output.end_line()
        self._setting.channel.hits.resuming(self._tracker.state.focus)
        self._launches.before_resume(self._tracker.state)
        await control.resume(self.mi, *await self._steps.begin(Onward(motion, location)))

    async def interrupt(self) -> None:
        await self._detours.interrupt()

    def missed_breakpoints(self) -> Finding | None:
        return self._monitor.unresolved(self._tracker.state.breakpoints, self._tracker.state.findings)

    # What cuda-gdb says

    def _on_event(self, event: events.Event) -> None:
        if self._attachment:
            self._attachment.on_event(self.mi, event)
        if self._closing:
            return
        tracker = self._tracker
        match event:
            case events.Said(text, is_log, quiet, command):
                if executed := _EXECUTED.match(text):
                    self._has_become(executed[1])
                if not quiet:
                    self._setting.console.write(text)
                if is_log or not quiet:
                    self._hear(text, "log" if is_log else "console", command)
            case events.KernelEvent():
                self._launches.hear(event)
                if self._launches.is_the_users:
                    self._setting.console.write(event.text)
            case events.Refused(message):
                self._hear(f"{message}\n", "log")
            case events.RunFailed(message):
                self._setting.console.write(f"{message}\n")
                self._hear(f"{message}\n", "log")
            case events.Stalled(message) if tracker.state.phase is Phase.RUNNING:
                self._fail(known("run-never-stopped", seen(Quoted(message))))
            case events.Stopped(stop):
                self._monitor.has_stopped = True
                self._detours.stopped(stop)
            case events.Process(pid, inferior):
                self._process_changed(inferior, pid)
            case events.SettingChanged(name, value):
                self._setting_changed(name, value)
            case events.LibraryLoaded(path):
                self._monitor.library_loaded(path)
                self._setting.sources.library_loaded(path)
            case events.Gone() if self._machine.name:
                tracker.spawn(self._gone_remotely(event))
            case events.Gone():
                self._gone(event)
        tracker.on_event(event)
        self._monitor.breakpoints_are(tracker.state.breakpoints)

    def _process_changed(self, inferior: int, pid: int | None) -> None:
        if pid and not self._pids:
            self._new_run()
        if pid:
            self._pids[inferior], self._monitor.has_stopped = pid, False
            self._has_left_its_program |= inferior > 1 or bool(self._launcher)
        else:
            self._pids.pop(inferior, None)
        if self._tracker.pid not in self._pids.values():
            self._tracker.process_is(next(reversed(self._pids.values()), None))

    def _new_run(self) -> None:
        tracker = self._tracker
        self._monitor = Monitor()
        self._monitor.breakpoints_are(unhit for unhit in tracker.state.breakpoints if not unhit.hits)
        tracker.keep_findings(lambda finding: finding in tracker.initial.findings)
        self._setting.log.clear()
        self._launches.new_process(is_attached=bool(self._attachment))
        if self._failed_calls:
            self._failed_calls.new_run()

    def _has_become(self, path: str) -> None:
        self._has_left_its_program = True
        if not self._monitor.has_loaded_cuda:
            self._setting.sources.program_is(path)

    def _setting_changed(self, name: str, value: str) -> None:
        if name == "cuda api_failures":
            self._tracker.update(break_on_failed_calls=value.startswith("stop"))
        elif name == "cuda kernel_events":
            self._launches.user_has_set(value)

    def _on_output(self, data: bytes) -> None:
        self._setting.output.feed(data)
        self._hear(data.decode(errors="replace"), "program")

    def _hear(self, text: str, source: str, command: str = "") -> None:
        for finding, fatal in self._monitor.hear(text, source):
            if fatal:
                self._fail(finding, "" if finding.id == "backend-died" else command)
            else:
                self._tracker.note(finding)

    def _stopped(self, stop: Stop) -> None:
        self._steps.end()
        if self.terminal:
            self.terminal.drain()
        if stop.focus:  # whatever /proc said, there is a GPU
            self._tracker.keep_findings(lambda finding: finding.id != "no-gpu")
        if stop.reason is Reason.EXIT and (missed := self.missed_breakpoints()):
            self._tracker.note(missed)
        if stop.ended and any(finding.id == "child-crashed" for finding in self._tracker.state.findings):
            stop = replace(stop, child_failed=True)
        self._tracker.stopped(stop, self._launches.numbers)

    async def _gone_remotely(self, gone: events.Gone) -> None:
        # From here, the end of cuda-gdb and the end of the link look alike.
        with contextlib.suppress(CommandError):
            await asyncio.to_thread(self._machine.stat, "/")
        self._gone(gone)

    def _gone(self, gone: events.Gone) -> None:
        self._fail(self._monitor.ended(gone.status), gone.command if crashed(gone.status) else "")

    def _fail(self, finding: Finding, guilty_command: str = "") -> None:
        setting, claims = self._setting, list(finding.claims)
        if self._machine.lost:
            self._tracker.fail(link_lost(self._machine.lost))
            return
        if guilty_command:
            claims.append(seen(CarryingOut(guilty_command)))
        if guilty_command and self.version:  # which is known once the target has loaded
            setting.forbidden.add(guilty_command)
        if setting.transcript and setting.transcript.path:
            claims.append(seen(TrafficKept(setting.transcript.path)))
        failure = replace(finding, claims=tuple(claims))
        if not setting.only_for_variables:
            self._tracker.fail(failure)
        elif not self._tracker.state.failure:
            setting.channel.settle(None)
            self._tracker.update(failure=failure)

    # Loading

    async def load(self, restore: Callable[[Controller], Awaitable[None]]) -> None:
        """Gives cuda-gdb its target, and the settings and breakpoints that an earlier one had."""
        channel = self._setting.channel
        # Commands wait until it is done. Those that need only a dump's own tables do not.
        async with contextlib.nullcontext() if self._setting.only_for_variables else self._tracker.lock:
            try:
                await self._load_target()
                self._send(self._setting.typed)
                await restore(self.mi)
            except DebuggerGone:
                return  # its end is reported as such
            except CudaviewError as error:
                failure = "attach-failed" if isinstance(self._target, Attach) else "target-not-loaded"
                self._fail(known(failure, seen(Quoted(str(error)))))
        if channel.is_coming:
            channel.settle(self.mi)

    async def _load_target(self) -> None:
        target, banner = self._target, asyncio.ensure_future(code.banner(self.mi))
        banner.add_done_callback(lambda done: done.cancelled() or done.exception())  # the load reports any failure
        if isinstance(target, Dump):
            stop = await self._open(target)
            if not self._setting.only_for_variables:
                self._tracker.stopped(stop)
        elif isinstance(target, Attach) and self._attachment:
            check, self._setting.before_attach = self._setting.before_attach, None
            if check and (refusal := await check()):
                self._fail(refusal)
                return
            control.keep_modules(self.mi, banner_version(await banner), True)
            complaint = await self._attachment.attach(self.mi, banner_version(await banner))
            if complaint and not self._tracker.state.stop:
                self._fail(known("attach-failed", seen(Quoted(complaint[:400]))))
        elif isinstance(target, Program):
            await self._prepare(target)
            control.keep_modules(self.mi, banner_version(await banner), True)
            if self._launcher:
                await self._launcher.start(banner_version(await banner))
        self.version = banner_version(await banner)
        self._tracker.update(debugger=f"{self._debugger.name} {dotted(self.version)}".strip())

    def _send(self, script: Sequence[Command]) -> None:
        # Nothing waits for the answers. cuda-gdb's complaints go to the console, and so do ours.
        for command in script:
            try:
                if console.shell_command(command.line) is not None or console.is_quit(command.line):
                    raise CommandError(f"`{command.line}` is left out at the start.")
                line, *body = (commands.vetted(line, self._tracker.state) for line in (command.line, *command.body))
                self.mi.send(syntax.console(line), aloud=True, body=body)
            except CommandError as error:
                self._setting.console.write(f"{error}\n")

    async def _open(self, dump: Dump) -> Stop:
        if dump.program:  # after the dump, this would wreck the stack
            await control.load_program(self.mi, dump.program)
        return await control.open_dump(self.mi, *map(self._plain_name, (dump.unpacked or dump.path, dump.host_core)))

    def _plain_name(self, path: str) -> str:
        # cuda-gdb takes no quoting in the name of a dump.
        if not re.search(r"\s", path):
            return path
        link = f"{self._machine.scratch()}/{re.sub(r'[^A-Za-z0-9.]', '_', path[-200:])}"
        self._machine.run(["ln", "-sf", "--", path, link])
        return link

    async def _prepare(self, program: Program) -> None:
        await control.load_program(self.mi, program.path)
        self._build = await asyncio.to_thread(self._machine.stat, program.path)
        if program.held:
            base, terminal = await asyncio.to_thread(environment_of, self._machine, program.held.pid), ""
            redirection = program.held.streams
        else:
            self.terminal = await self._machine.open_terminal(self._on_output)
            base, terminal, redirection = {**self._machine.environ}, self.terminal.path, self.terminal.redirection
        env = {name: base.get(name) for name in ("PATH", "SHELL")} | {**program.env}  # we change cuda-gdb's
        if self._launcher:
            others = env.get("LD_LIBRARY_PATH") or base.get("LD_LIBRARY_PATH")
            env["LD_LIBRARY_PATH"] = f"{self._launcher.folder}:{others}" if others else self._launcher.folder
        await control.prepare_launch(self.mi, program, env, terminal, redirection)
        self._setting.sources.program_is(program.path)
        entry = None
        if has_no_source(program.path):
            entry = _first_line_of_script(self._machine, program)
        else:
            with contextlib.suppress(CommandError):  # stripped
                entry = await code.locate(self.mi, "main")
            if not (entry and entry.line):
                entry = await asyncio.to_thread(_first_kernel, self._machine, program) or entry
        self._tracker.update(phase=Phase.IDLE, entry=entry)


def _first_kernel(machine: Machine, program: Program) -> Place | None:
    """With -lineinfo and no -g, main has no line. The GPU's code names its source, as nvcc was given it."""
    for name in dict.fromkeys(image.source.strip() for image in images(machine, program.path) if image.has_lines):
        for path in (machine.absolute(name), posixpath.join(posixpath.dirname(program.path), name)):
            if source_info(machine, path):
                lines = enumerate(machine.text(path).split("\n"), 1)
                return Place(
                    file=posixpath.normpath(path), line=next((n for n, text in lines if "__global__" in text), 1)
                )
    return None


def _first_line_of_script(machine: Machine, program: Program) -> Place | None:
    scripts = [word for word in program.args if word.endswith((".py", ".sh"))] or [program.script]
    return Place(file=machine.absolute(scripts[0]), line=1) if scripts[0] else None
