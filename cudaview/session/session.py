"""All that the screen, recipes and traces can ask of a program or a dump."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.catalogue import known, link_lost
from cudaview.errors import CommandError, CudaviewError, DebuggerGone
from cudaview.live.code import LiveCode
from cudaview.machine.base import Machine, Terminal
from cudaview.machine.debugger import Debugger
from cudaview.machine.sources import KernelFiles
from cudaview.mi import code, control, symbols
from cudaview.mi.console import Command
from cudaview.mi.control import Motion
from cudaview.mi.transcript import Transcript
from cudaview.model.census import Progress
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted, RunProgram
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.gpu import Focus, Kernel, Warp
from cudaview.model.hosts import HostProcess
from cudaview.model.line_accesses import LineAccess
from cudaview.model.program import Function, SourceFile
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason, Stop
from cudaview.model.target import Attach, Dump, Program, Target
from cudaview.report.words import summary
from cudaview.session.commands import dumping
from cudaview.session.commands.breakpoints import Breakpoints
from cudaview.session.commands.focusing import Focusing
from cudaview.session.commands.inspecting import Inspecting
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.commands.memory import Memory
from cudaview.session.commands.refusals import require
from cudaview.session.commands.typed import Typed
from cudaview.session.commands.values import Values
from cudaview.session.debugger.channel import Channel
from cudaview.session.debugger.connection import Connection, Setting
from cudaview.session.saving.bundling import Bundling
from cudaview.session.saving.recipe import write_recipe
from cudaview.session.saving.saved import Saved
from cudaview.session.state.diagnoser import Diagnoser
from cudaview.session.state.gpu_source import GpuSource, OwnGpu
from cudaview.session.state.live_gpu import LiveGpu
from cudaview.session.state.output import Output
from cudaview.session.state.python_stack import PythonStacks
from cudaview.session.state.reader import Reader
from cudaview.session.state.sources import Sources
from cudaview.session.state.tracker import Tracker

if TYPE_CHECKING:  # NumPy is slow to import
    from cudaview.dump.gpu import GpuDump
    from cudaview.session.rewind.capturing import Capturing
    from cudaview.session.state.dump_gpu import DumpGpu

__all__ = ["Motion", "Session", "View"]

_STEPS = (Motion.NEXT, Motion.STEP, Motion.INSTRUCTION)
_FIRST_TO_SAVE_DUMPS = (12, 7)
_TWIN = 1  # its number among the processes, which keeps its files apart


class Session:
    """A GPU's state, and perhaps a debugger.

    `breakpoints`, `focus`, `values`, `inspect`, `memory`, `typed`, `saved` and `bundle` each have a job's commands.
    Commands take turns, and each is followed by a new snapshot. A refusal raises CommandError.
    """

    def __init__(
        self,
        machine: Machine,
        debugger: Debugger | None,
        target: Target,
        source_map: Sequence[tuple[str, str]] = (),
        findings: Sequence[Finding] = (),
        dump: GpuDump | None = None,
        demo: str = "",
        process: int = 0,
        own: OwnGpu | None = None,
    ) -> None:
        # With `dump` or `own`, the GPU comes from there, and the debugger, which may be missing, only adds variables.
        self.target, self.machine = target, machine
        self.debugger_name = debugger.name if debugger else ""
        self._interrupts, self._interrupted_move = 0, -1
        self._debugger, self._source_map = debugger, source_map
        self._channel, self.journal = Channel(), Journal(demo)
        self._dump: DumpGpu | None = None
        if dump:
            from cudaview.session.state import dump_gpu

            own = self._dump = dump_gpu.DumpGpu(self._channel, dump)
        self._gpu: GpuSource = own or LiveGpu(self._channel, LiveCode(machine, source_map))
        sources = Sources(machine, target)
        self._reader = Reader(self._gpu, own, self._channel, sources, PythonStacks(machine, sources))
        initial = Snapshot(target=_title(machine, target), is_dump=isinstance(target, Dump), findings=tuple(findings))
        self._tracker = Tracker(self._reader, self._channel, initial)
        self._diagnoser = Diagnoser(self._tracker, self._reader, machine, target.path if initial.is_dump else "")
        self._setting = Setting(
            machine, source_map, self._tracker, self._channel, sources, process, bool(dump), self._reader.arguments
        )
        self.lock = DebuggerLock(self._tracker, self._channel, self._gpu)
        self.spawn = self._tracker.spawn  # for background work, whose errors are told by `take_bug`
        self.breakpoints = Breakpoints(self.lock, self.journal)
        self.values = Values(self.lock, self._reader, self.journal, own)
        self.inspect = Inspecting(self.lock, self._reader, own)
        self.memory = Memory(self.lock, self._reader, self.journal, machine, own)
        self.focus = Focusing(self.lock, self._diagnoser, self.journal, own)
        self.typed = Typed(self.lock, self._setting, self._reader, self.journal, self._before_run)
        self.saved = Saved(self.lock, self._reader)
        self.bundle = Bundling(self, self.lock, self._reader)
        self.output, self.console, self.log = self._setting.output, self._setting.console, self._setting.log
        self._connection: Connection | None = None
        self._following: asyncio.Task[None] | None = None  # the back end's log
        self._unrestored: Snapshot | None = None  # kept in case the new cuda-gdb fails too
        self._launchers_terminal: Terminal | None = None
        self._hears_of_loss: Callable[[], object] | None = None
        self._loading, self._resuming = True, False
        self.harm: Finding | None = None  # once it is closed: that an attached process has not survived

    # Starting and ending

    async def start(
        self, transcript: Transcript | None = None, log_backend: bool = False, init: Sequence[Command] = ()
    ) -> None:
        """Returns as soon as cuda-gdb has its work. Each cuda-gdb gets the commands in `init` before its target."""
        self._setting.transcript, self._setting.init = transcript, init
        if log_backend:
            from cudaview.session.debugger import backend_log

            self._setting.env, path = backend_log.switch_on(self.machine)
            self._following = asyncio.create_task(backend_log.follow(self.machine, path, self._tracker))
        await self._connect()

    def before_attach(self, refusal: Callable[[], Awaitable[Finding | None]]) -> None:
        """Has the first attach wait for a reason against it. A restart is the user's own choice."""
        self._setting.before_attach = refusal

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()
        self._loading, self._hears_of_loss = True, lambda: loop.call_soon_threadsafe(self._on_link_lost)
        self.machine.on_lost = [*self.machine.on_lost, self._hears_of_loss]
        self._channel.expect()
        if self._debugger:
            connection = Connection(self._setting, self._debugger, self.target)
            await connection.start()
            self._connection = connection
        else:
            self._channel.settle(None)
        self._tracker.spawn(self._load())
        await asyncio.sleep(0)

    async def _load(self) -> None:
        # cuda-gdb is the slowest part, so it gets its work before anything else runs.
        shown = asyncio.ensure_future(self._show_dump())
        if self._connection:
            await self._connection.load(self.saved.restore)
        await shown
        if self._dump:
            with contextlib.suppress(CommandError):  # the link is lost, which is reported as such
                await self.diagnose()
        if not self.latest.failure:
            self._unrestored = None
        self._loading = False
        self._tracker.update()

    async def _show_dump(self) -> None:
        try:
            if self._dump:
                self._tracker.stopped(await self._dump.stop())
                await self.bundle.go_back()
        except CommandError as error:
            self._tracker.fail(known("link-lost" if self.machine.lost else "dump-truncated", seen(Quoted(str(error)))))

    def _on_link_lost(self) -> None:
        if self._hears_of_loss in self.machine.on_lost:
            self._tracker.fail(link_lost(self.machine.lost))
            if self._connection:
                self._connection.mi.kill()

    async def disconnect(self) -> None:
        self.machine.on_lost = [other for other in self.machine.on_lost if other is not self._hears_of_loss]
        self._diagnoser.cancel()
        await self._tracker.cancel()
        await self.release_debugger()

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
        await self.saved.catch_up()
        self._gpu.close()
        await self.disconnect()

    def reconnect(self) -> None:
        """Comes before a restart, if the link was lost. It blocks, and may use the terminal."""
        machine, old_scratch = self.machine, self.machine.scratch()
        machine.reconnect()
        if self._debugger and self._debugger.env.get("TMPDIR") == old_scratch:
            self._debugger = replace(self._debugger, env={**self._debugger.env, "TMPDIR": machine.scratch()})
        if isinstance(self.target, Dump) and self.target.unpacked:  # the copy went with the link
            from cudaview.dump.gpu import GpuDump
            from cudaview.guard.dumps import examine

            again = examine(machine, self.target.path)
            self.target = replace(self.target, unpacked=again.path)
            if self._dump and again.sections:
                self._dump.use(
                    GpuDump(again.sections, self._source_map, self._setting.process, KernelFiles(self.machine))
                )

    def share(self, output: Output, terminal: Terminal | None) -> None:
        """The ranks of a job all write to their launcher's terminal."""
        self.output, self._launchers_terminal = output, terminal

    async def release_debugger(self) -> None:
        """Ends cuda-gdb. The launcher of a rank that has ended waits for that too."""
        connection, self._connection = self._connection, None
        if connection:
            self.harm = await connection.close() or self.harm

    async def restart(self, debugger: Debugger | None = None) -> None:
        """Starts a new cuda-gdb. A program is loaded but not run, and its focus comes back at a stop."""
        self._debugger = debugger or self._debugger
        stopped = self._tracker.last_stopped
        before = self._unrestored or replace(self.latest, focus=stopped.focus, frame_index=stopped.frame_index)
        self._unrestored = before
        await self.disconnect()
        self.saved.take_over()
        self._tracker.reset(before)
        try:
            await self._connect()
        except CudaviewError as error:
            self._tracker.fail(known("debugger-cannot-start", seen(Quoted(str(error)))))

    def look_as(self, other: Session) -> None:
        """Takes over another session's watches, formats, views and output."""
        ours, theirs = self._reader, other._reader
        ours.watches, ours.formats, ours.views = list(theirs.watches), theirs.formats, set(theirs.views)
        self.output, self.memory.folder = other.output, other.memory.folder

    def require_twin(self) -> None:
        if not self.can_run_again:
            raise CommandError("That needs the program to be run again, and cudaview did not start this one by itself.")

    def twin(self) -> tuple[Session, Sequence[Command]]:
        """Gives a session that can run the same program again, with the settings that it should start with."""
        self.require_twin()
        twin = Session(self.machine, self._debugger, self.target, self._source_map, process=_TWIN)
        twin.memory.folder = self.memory.folder
        return twin, [*self._setting.init, *self._setting.typed]

    @property
    def can_run_again(self) -> bool:
        return isinstance(self.target, Program) and not (self.target.held or self.journal.demo)

    @cached_property
    def capturing(self) -> Capturing:
        from cudaview.session.rewind.capturing import Capturing

        return Capturing(self, self.lock)

    # How things stand

    @property
    def snapshot(self) -> Snapshot:
        return self._tracker.snapshot

    @property
    def latest(self) -> Snapshot:
        """The phase, stop, focus and breakpoints as they are now. It lacks the parts that have to be fetched."""
        return self._tracker.state

    @property
    def up_to_date(self) -> bool:
        """Whether `snapshot` shows the latest stop and focus."""
        return self._tracker.up_to_date

    @property
    def moves(self) -> int:
        """Grows with each resume and each stop."""
        return self._tracker.moves

    @property
    def interrupts(self) -> int:
        """How many have been sent since the program was resumed."""
        return self._interrupts if self._interrupted_move == self.moves else 0

    @property
    def conclusions(self) -> list[Finding]:
        """The findings that are about this stop."""
        return list(self._tracker.conclusions)

    @property
    def busy(self) -> bool:
        """Whether cuda-gdb owes an answer."""
        return bool(self._connection and self._connection.mi.busy)

    @property
    def is_over(self) -> bool:
        """Whether it is a rank that has ended."""
        return bool(self._launchers_terminal and self.latest.stop and self.latest.stop.ended)

    def listen(self, listener: Callable[[Snapshot], None]) -> Callable[[], None]:
        """Calls the listener with each new snapshot, until the function that it returns is called."""
        self._tracker.listeners.append(listener)
        return lambda: self._tracker.listeners.remove(listener)

    def note(self, finding: Finding) -> None:
        """Adds a finding that outlives this stop, unless there is one with its id."""
        self._tracker.note(finding)

    def missed_breakpoints(self) -> Finding | None:
        """Tells of those that have not found their code in this run."""
        return self._connection.missed_breakpoints() if self._connection else None

    def take_bug(self) -> BaseException | None:
        """Gives any error of cudaview's own that happened in the background, so that the session can go on."""
        return self._tracker.take_bug()

    def forget_sources(self) -> None:
        """Shows the source files as they are now, after an edit."""
        self._reader.sources.forget()
        self._tracker.update()

    def save_recipe(self, path: Path) -> int:
        """Saves what has been done so far, and gives the number of steps."""
        self.journal.catch_up(self.latest, self._reader.watches)
        write_recipe(path, self.journal, self.machine, self.target)
        return len(self.journal.steps)

    async def until(self, condition: Callable[[Snapshot], object]) -> Snapshot:
        """Waits for an up-to-date snapshot that meets the condition."""
        return await self._tracker.until(condition)

    async def settled(self) -> Snapshot:
        """Waits, for as long as it takes, until the program is not running and its snapshot is whole."""
        return await self.until(lambda now: now.complete)

    async def answered(self) -> Snapshot:
        """Waits as `settled` does, but the slow parts of the snapshot may still be to come."""
        return await self.until(lambda now: now.phase not in (Phase.RUNNING, Phase.LOADING))

    async def loaded(self) -> Snapshot:
        """Waits until the target is loaded, or cuda-gdb has failed."""
        return await self.until(lambda now: now.complete and (now.failure or not self._loading))

    # Running

    async def resume(self, motion: Motion, location: str = "") -> None:
        """Returns once the program is on its way."""
        if motion is Motion.RUN:
            await self._before_run()
        await self.memory.before_resume()
        async with self.lock.with_debugger(stopped=motion is not Motion.RUN, live=True):
            if self.latest.phase is Phase.RUNNING:
                require(self.latest, stopped=True)
            if not self._connection:
                raise CommandError("cuda-gdb is restarting. Try again in a moment.")
            self._tracker.stepping, self._resuming = motion in _STEPS, True
            try:
                self.journal.catch_up(self.latest, self._reader.watches)
                await self._connection.resume(motion, location)
                self.journal.resumed("stepi" if motion is Motion.INSTRUCTION else motion.name.lower(), location)
            finally:
                self._resuming = False

    async def _before_run(self) -> None:
        require(self.latest, stopped=self.latest.phase is Phase.RUNNING, live=True)
        if isinstance(self.target, Attach):
            raise CommandError("cudaview did not start this process, so it cannot start it again.")
        self._reader.sources.forget()  # it may have been rebuilt
        if self.is_over or (isinstance(self.target, Program) and self.target.held and self.latest.stop):
            raise CommandError("A rank runs only once under its launcher. Run the whole job again.", RunProgram())
        is_rank = isinstance(self.target, Program) and self.target.held
        if self._connection and await self._connection.was_rebuilt():
            self.journal.start_again(self._setting.typed)
        if not is_rank and self._connection and not await self._connection.can_run_again():
            await self.restart()
            await self.loaded()
        async with self.lock.with_debugger(live=True) as mi:
            await self.saved.before_run(mi)

    async def move(self, motion: Motion, location: str = "") -> Stop:
        """Resumes the program, and waits for its next stop."""
        await self.resume(motion, location)
        return await self.next_stop()

    async def next_stop(self) -> Stop:
        snapshot = await self.settled()
        if snapshot.phase is Phase.FAILED or not snapshot.stop:
            raise DebuggerGone(f"{summary(snapshot.failure)}." if snapshot.failure else "The program did not stop.")
        return snapshot.stop

    async def interrupt(self) -> None:
        """Stops the program. A second call stops even one that blocks SIGINT."""
        if self._resuming:
            async with self._tracker.lock:
                pass
        if self.latest.phase is Phase.RUNNING and self._connection:
            self._interrupts, self._interrupted_move = self.interrupts + 1, self.moves
            self.journal.interrupted()
            if self.interrupts > 1 and self._tracker.pid:
                await asyncio.to_thread(self.machine.signal, self._tracker.pid, "STOP")
            else:
                await self._connection.interrupt()
        elif self.busy and self.typed.is_busy:  # our own queries are short, and a load that is cut leaves nothing
            await asyncio.to_thread(self.machine.signal_debugger, self._channel.mi.pid, "INT", self._setting.process)

    async def end_run(self) -> None:
        """Ends the program, which frees the GPU for its twin."""
        async with self.lock.with_debugger(stopped=True, live=True) as mi:
            await mi.text("kill")

    async def save_dump(self, path: str, with_memory: bool = False) -> str:
        """Gives the full path, on the machine where the program runs."""
        async with self.lock.with_debugger(stopped=True, live=True) as mi:
            if self._connection and () < self._connection.version < _FIRST_TO_SAVE_DUMPS:
                raise CommandError("cuda-gdb saves GPU dumps from 12.7 on. Rerun with: cudaview catch COMMAND")
            path = self.machine.absolute(path)
            await dumping.save(mi, self.machine, path, with_memory, bool((await self._gpu.hardware()).kernels))
            self.journal.leave_out("the saving of a dump")
            return path

    def send_input(self, text: str, ahead: bool = False) -> None:
        """Types to the program. With `ahead`, the text waits for a program that has not started yet."""
        terminal = self._terminal
        if not terminal:
            raise CommandError("Only a program that cudaview launches can be typed to.")
        if self._tracker.pid is None and not ahead:
            raise CommandError("The program is not running, so it cannot read this.")
        self.journal.leave_out("what you typed to the program")
        terminal.write(text.encode(errors="surrogateescape"))

    async def catch_up_output(self) -> None:
        """Waits until `output` has all that the program has written so far."""
        if self._terminal and not self.machine.lost:
            await self._terminal.catch_up()

    @property
    def _terminal(self) -> Terminal | None:
        return self._launchers_terminal or (self._connection.terminal if self._connection else None)

    # Looking

    async def show(self, views: Iterable[View]) -> None:
        """Chooses the parts of a snapshot to fetch from now on."""
        async with self._tracker.lock:
            before, self._reader.views = self._reader.views, set(views)
            if self._reader.views - before:
                self._tracker.update()

    async def diagnose(self) -> Diagnosis:
        """Diagnoses this stop, once. Each stage adds its findings, and the last its groups, to the snapshot."""
        return await self._diagnoser.diagnose()

    async def accesses(self) -> list[LineAccess]:
        """Gives each lane's element and value, in the loads and stores on the line in focus of an optimised kernel."""
        return await self._diagnoser.accesses()

    @property
    def is_diagnosing(self) -> bool:
        return self._diagnoser.is_at_work

    @property
    def counting(self) -> Progress | None:
        """How far a diagnosis has come, if there are enough threads for it to take a while."""
        return self._diagnoser.progress

    def stop_counting(self) -> None:
        self._diagnoser.stop()

    async def kernels(self) -> Sequence[Kernel]:
        async with self._tracker.locked(stopped=True):
            return (await self._gpu.hardware()).kernels

    async def warps(self, beside: Focus | None = None) -> Sequence[Warp]:
        """The warps of every SM, or of one thread's."""
        async with self._tracker.locked(stopped=True):
            return await (self._gpu.warps_on(beside.device, beside.sm, False) if beside else self._gpu.all_warps())

    async def read_gpus_again(self) -> None:
        """Has cuda-gdb read the GPUs anew, for an attach whose stop lists no kernel though one may be running."""
        async with self.lock.with_debugger(stopped=True, live=True) as mi:
            await control.read_devices_again(mi)
            self._tracker.stopped(self.latest.stop or Stop(Reason.OTHER))

    async def python_process(self) -> HostProcess | None:
        """The stacks of a stopped program, if it is Python."""
        return await self._reader.python.process()

    async def source(self, path: str) -> SourceFile:
        return await self._reader.sources.get(path)

    async def source_files(self) -> list[str]:
        return await code.source_files(await self._channel.opened())

    async def functions(self) -> list[Function]:
        """Lists the kernels, and then the functions of the user's own source, as far as their code is loaded."""
        listed = await symbols.functions(await self._channel.opened())
        known_kernels = {function.name.partition("(")[0] for function in listed if function.is_kernel}
        on_gpu = {kernel.name for kernel in self.snapshot.kernels} - known_kernels  # such as those of Triton
        return [*(Function(name, is_kernel=True) for name in sorted(on_gpu)), *listed]


def _title(machine: Machine, target: Target) -> str:
    name = posixpath.basename((isinstance(target, Program) and target.script) or target.path)
    if isinstance(target, Attach):
        name += f" (process {target.pid})"
    return f"{machine.name}:{name}" if machine.name else name
