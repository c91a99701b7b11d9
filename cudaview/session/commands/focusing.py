"""The commands of `session.focus`: which thread and which frame everything else is about."""

from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.mi import code
from cudaview.model.gpu import Dim3, Focus, LaneSeat, WarpSeat
from cudaview.model.snapshot import Phase
from cudaview.session.commands import navigation
from cudaview.session.commands.journal import Journal
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.state.diagnoser import Diagnoser
from cudaview.session.state.gpu_source import OwnGpu


class Focusing:
    def __init__(self, lock: DebuggerLock, diagnoser: Diagnoser, journal: Journal, dump: OwnGpu | None) -> None:
        self._lock, self._diagnoser, self.journal, self._dump = lock, diagnoser, journal, dump
        self._tracker, self._channel, self._gpu = lock.tracker, lock.channel, lock.gpu

    async def to_hardware(
        self, device: int | None = None, sm: int | None = None, warp: int | None = None, lane: int | None = None
    ) -> Focus:
        """A coordinate that is left out stays as it is if it can, and is otherwise the first that holds a thread."""
        async with self._tracker.locked(stopped=True) as state:
            now = state.focus or self._tracker.last_focus
            return self._focused(await navigation.to_hardware(self._gpu, now, device, sm, warp, lane))

    async def to_seat(self, seat: LaneSeat | WarpSeat) -> Focus:
        lane = seat.lane if isinstance(seat, LaneSeat) else None
        return await self.to_hardware(seat.device, seat.sm, seat.warp, lane)

    async def to_listed(self, focus: Focus) -> None:
        """Goes to a thread that this stop's tables have. It does not wait for cuda-gdb, which knows of it."""
        async with self._tracker.locked(stopped=True):
            await self._gpu.go_to_listed(focus)
            self._focused(focus)

    async def to_thread(
        self, block: Dim3 | None = None, thread: Dim3 | None = None, kernel: int | None = None
    ) -> Focus:
        async with self._tracker.locked(stopped=True) as state:
            return self._focused(await navigation.to_thread(self._gpu, state.focus, kernel, block, thread))

    async def to_fault(self) -> Focus:
        """Goes to the lane that is to blame, or else the faulting warp, and from there to the next faulted warp."""
        relax = self._tracker.hurry()
        try:
            if self._tracker.state.fault:
                await self._diagnoser.blamed()
            snapshot = await self._tracker.until(lambda now: now.phase not in (Phase.RUNNING, Phase.LOADING))
            # Which other warps have faulted is slow to learn, and does not matter on the way to this lane.
            if not snapshot.complete and snapshot.suspect and not navigation.is_at(snapshot, snapshot.suspect):
                return await self.to_seat(snapshot.suspect)
        finally:
            relax()
        return await self.to_seat(navigation.next_fault(await self._tracker.until(lambda now: now.complete)))

    def _focused(self, focus: Focus | None) -> Focus:
        if not focus:
            raise CommandError("cuda-gdb left the focus on the host.")
        self._tracker.pick_frame = True
        self._tracker.update(focus=focus, frame_index=0)
        self.journal.focused(focus, among_kernels=len(self._tracker.snapshot.kernels) > 1)
        return focus

    async def to_host(self, thread: int | None = None) -> None:
        async with self._lock.with_debugger(stopped=True) as mi:
            threads = [host.id for host in await code.threads(mi)]
            if not threads:
                raise CommandError("This dump has no host threads. Open it with --host-core to see them.")
            last = self._tracker.state.thread if self._tracker.state.thread in threads else None
            thread = thread or last or threads[0]
            await code.select_thread(mi, thread)
            await self._gpu.follow_debugger(None)
            self._tracker.pick_frame = True
            self._tracker.update(focus=None, thread=thread, frame_index=0)
            self.journal.add("focus", {"host_thread": thread})

    async def to_frame(self, level: int) -> None:
        """Selects a frame. A level past the end means the outermost."""
        async with self._tracker.locked(stopped=True) as state:
            if self._dump and not self._channel.is_open:
                level = max(0, min(level, len(await self._dump.frames(state.focus)) - 1))
            else:
                await self._gpu.lead_debugger(state)
                level = await code.select_frame(self._channel.mi, level)
            self._tracker.pick_frame = False
            self._tracker.update(frame_index=level)
            self.journal.add("focus", {"frame": level})
