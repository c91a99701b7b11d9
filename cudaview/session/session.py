from __future__ import annotations

import asyncio
from collections.abc import Sequence

from cudaview.errors import CommandError, DebuggerGone
from cudaview.guard import commands
from cudaview.mi import breakpoints, code, console, control, gpu
from cudaview.mi.control import Motion
from cudaview.model.gpu import Dim3, Focus, bits
from cudaview.model.program import Breakpoint, BreakpointState
from cudaview.model.snapshot import Phase, View
from cudaview.model.stops import Stop
from cudaview.model.target import Attach
from cudaview.report.words import summary
from cudaview.session.inspector import Inspector
from cudaview.session.refusals import require

__all__ = ["Motion", "Session", "View"]

_STEPS = (Motion.NEXT, Motion.STEP, Motion.INSTRUCTION)


def chosen(what: str, asked: int | None, there: Sequence[int], now: Focus | None) -> int:
    if asked is not None and asked not in there:
        raise CommandError(f"There is no thread on {what} {asked}.")
    if not there:
        raise CommandError("No kernel is on the GPU.")
    current: int = getattr(now, what.lower(), -1)
    return asked if asked is not None else current if current in there else there[0]


class Session(Inspector):
    """Adds the commands that move the program or the focus."""

    interrupts = 0  # since the program was resumed
    _resuming = _typed = False

    # Running

    async def resume(self, motion: Motion, location: str = "") -> None:
        """Returns once the program is on its way."""
        async with self._turn(stopped=motion is not Motion.RUN, live=True) as state:
            if state.phase is Phase.RUNNING:
                require(state, stopped=True)
            self.tracker.stepping, self.interrupts = motion in _STEPS, 0
            if motion is Motion.RUN and isinstance(self.target, Attach):
                raise CommandError("cudaview did not start this process, so it cannot start it again.")
            if motion is Motion.RUN:
                self.reader.sources.forget()  # it may have been rebuilt
            self._resuming = True
            try:
                await control.resume(self.mi, motion, location)
                self.journal.resumed("stepi" if motion is Motion.INSTRUCTION else motion.name.lower(), location)
            finally:
                self._resuming = False

    async def move(self, motion: Motion, location: str = "") -> Stop:
        """Resume, and wait for the next stop."""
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
            async with self.tracker.turn:
                pass
        if self.tracker.state.phase is Phase.RUNNING:
            self.interrupts += 1
            self.journal.interrupted()
            if self.interrupts > 1 and self.tracker.pid:
                await asyncio.to_thread(self.machine.signal, self.tracker.pid, "STOP")
            else:
                await control.interrupt(self.mi)
        elif self.mi.busy and self._typed:  # our own queries are short, and a load that is cut leaves nothing
            await asyncio.to_thread(self.machine.signal_debugger, self.mi.pid, "INT")

    async def save_dump(self, path: str, with_memory: bool = False) -> str:
        """Gives the full path, on the machine where the program runs."""
        async with self._turn(stopped=True, live=True):
            if () < self.version < (12, 7):
                raise CommandError("cuda-gdb saves GPU dumps from 12.7 on. Rerun with: cudaview catch COMMAND")
            path = self.machine.absolute(path)
            if await asyncio.to_thread(self.machine.stat, path):
                raise CommandError(f"{path} exists already. Choose another name.")
            warning = await control.save_dump(self.mi, path, with_memory)
            if not await asyncio.to_thread(self.machine.stat, path):
                raise CommandError(f"No dump was written. {warning}")
            self.journal.add("dump", path)
            return path

    def send_input(self, text: str) -> None:
        if not self.terminal or self.tracker.pid is None:
            raise CommandError("The program is not running, so it cannot read this.")
        self.terminal.write(text.encode(errors="surrogateescape"))

    # Breakpoints

    async def add_breakpoint(self, location: str, condition: str = "", enabled: bool = True) -> Breakpoint:
        async with self._turn(live=True):
            added = await breakpoints.insert(self.mi, location, condition, enabled)
            self.tracker.set_breakpoint(added.number, added)
            self._journal_breakpoint(added.number, enabled)
            return added

    async def delete_breakpoint(self, number: int) -> None:
        async with self._turn():
            await breakpoints.delete(self.mi, number)
            self._journal_breakpoint(number, False)
            self.tracker.set_breakpoint(number, None)

    async def enable_breakpoint(self, number: int, on: bool) -> None:
        async with self._turn():
            changed = await breakpoints.enable(self.mi, number, on)
            self._journal_breakpoint(number, on)
            self.tracker.set_breakpoint(number, changed)

    def _journal_breakpoint(self, number: int, on: bool) -> None:
        for one in self.tracker.state.breakpoints:
            if one.number == number and on:
                self.journal.add("break", {"at": one.request, "if": one.condition} if one.condition else one.request)
            elif one.number == number and one.state is not BreakpointState.DISABLED:
                self.journal.add("delete", one.request)

    async def set_break_on_launch(self, on: bool) -> None:
        async with self._turn(live=True):
            await breakpoints.set_break_on_launch(self.mi, on)
            self.journal.add("break_on_launch", on)
            self.tracker.update(break_on_launch=on)

    # Focus

    async def focus_hardware(
        self, device: int | None = None, sm: int | None = None, warp: int | None = None, lane: int | None = None
    ) -> Focus:
        """A coordinate that is left out stays as it is if it can, and is otherwise the first that holds a thread."""
        async with self._turn(stopped=True) as state:
            # cuda-gdb would settle for the nearest thread, so the coordinates are checked here.
            now, sms = state.focus or self.tracker.last_focus, (await gpu.devices_and_sms(self.mi))[1]
            device = chosen("device", device, [one.device for one in sms], now)
            sm = chosen("SM", sm, [one.index for one in sms if one.device == device], now)
            warps = {one.slot: one for one in await gpu.warps(self.mi, device, sm)}
            warp = chosen("warp", warp, list(warps), now)
            lane = chosen("lane", lane, bits(warps[warp].valid), now)
            return self._focused(await gpu.switch_to_lane(self.mi, device, sm, warp, lane))

    async def focus_thread(
        self, block: Dim3 | None = None, thread: Dim3 | None = None, kernel: int | None = None
    ) -> Focus:
        async with self._turn(stopped=True) as state:
            now = state.focus
            if kernel is None and not now and not (running := await gpu.kernels(self.mi)):
                raise CommandError("No kernel is on the GPU.")
            kernel = kernel if kernel is not None else now.kernel if now else running[0].id
            if block is None and thread is not None and now and now.kernel == kernel:
                block = now.block
            return self._focused(await gpu.switch_to_thread(self.mi, kernel, block, thread))

    def _focused(self, focus: Focus | None) -> Focus:
        if not focus:
            raise CommandError("cuda-gdb left the focus on the host.")
        self.tracker.pick_frame = True
        self.tracker.update(focus=focus, frame_index=0)
        other_kernel = {"kernel": focus.kernel} if len(self.snapshot.kernels) > 1 else {}
        self.journal.add("focus", {**other_kernel, "block": list(focus.block), "thread": list(focus.thread)})
        return focus

    async def focus_fault(self) -> Focus:
        """Go to the lane that is to blame, or else the faulting warp, and from there to the next faulted warp."""
        snapshot = self.snapshot
        faulted = [(sm.device, sm.index, slot) for sm in snapshot.sms for slot in bits(sm.faulted)]
        now, first = snapshot.focus, snapshot.fault and snapshot.fault.focus
        here, suspect = now and now.seat, snapshot.suspect
        if suspect and here != suspect and not (here and here[:3] in faulted and here[:3] != suspect[:3]):
            return await self.focus_hardware(*suspect)
        if here and here[:3] in faulted and snapshot.frame_index == 0:
            following = faulted[(faulted.index(here[:3]) + 1) % len(faulted)]
            return await self.focus_hardware(*(suspect if suspect and suspect[:3] == following else following))
        if suspect:
            return await self.focus_hardware(*suspect)
        if not first:
            raise CommandError("The faulting thread is not known." if snapshot.fault else "Nothing has faulted.")
        return await self.focus_hardware(*first.seat)

    async def focus_host(self, thread: int | None = None) -> None:
        async with self._turn(stopped=True) as state:
            threads = [one.id for one in await code.threads(self.mi)]
            if not threads:
                raise CommandError("This dump has no host threads. Open it with --host-core to see them.")
            thread = thread or (state.thread if state.thread in threads else None) or threads[0]
            await code.select_thread(self.mi, thread)
            self.tracker.pick_frame = True
            self.tracker.update(focus=None, thread=thread, frame_index=0)
            self.journal.add("focus", {"host_thread": thread})

    async def select_frame(self, level: int) -> None:
        async with self._turn(stopped=True):
            self.tracker.pick_frame = False
            self.tracker.update(frame_index=await code.select_frame(self.mi, level))
            self.journal.add("focus", {"frame": self.tracker.state.frame_index})

    # The console

    async def complete(self, text: str) -> list[str]:
        return await code.complete(self.mi, text)

    async def execute(self, command: str, body: Sequence[str] = ()) -> str:
        """Any cuda-gdb command, and what it printed. `body` is the rest of a block, up to and with its `end`."""
        if not console.is_complete([command, *body]):
            raise CommandError(f"`{command}` opens a block, which needs its lines and `end`.")
        if (line := console.shell_command(command)) is not None:
            printed = await asyncio.to_thread(self.machine.shell, line)
            self.console.write(printed)
            return printed
        async with self._turn() as state:
            self.interrupts = 0
            if state.is_dump and commands.lists_threads(command):
                rows = [f"{one.id}  {one.name}  {one.place}\n" for one in await code.threads(self.mi)]
                self.console.write(printed := "".join(rows) or "This dump has no host threads.\n")
                return printed
            command, *body = (commands.vetted(line, state) for line in (command, *body))
            try:
                self._typed = True
                reply = await control.execute(self.mi, command, body)
                self.journal.add("gdb", "\n".join([command, *body]))
                return reply.console
            finally:
                self._typed = False
                await self._catch_up()

    async def _catch_up(self) -> None:
        """A console command can change anything, and cuda-gdb announces no move of the GPU focus."""
        if self.tracker.state.phase is Phase.RUNNING:
            return
        focus, level, thread, on_launch = await asyncio.gather(
            gpu.current_focus(self.mi),
            code.selected_frame(self.mi),
            code.current_thread(self.mi),
            breakpoints.breaks_on_launch(self.mi),
        )
        self.reader.forget_gpu()
        self.reader.forget_code()
        self.reader.sources.forget()
        self.tracker.update(focus=focus, frame_index=level, thread=thread, break_on_launch=on_launch)
