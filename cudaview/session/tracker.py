"""Follows cuda-gdb's events, and publishes a snapshot after each change."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from cudaview.analysis.fault import Suspect, fault_finding
from cudaview.errors import CommandError
from cudaview.mi import code, events, gpu
from cudaview.model.census import Group
from cudaview.model.findings import Finding, worst_first
from cudaview.model.gpu import Focus, bits
from cudaview.model.program import Breakpoint
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason, Stop
from cudaview.session.reader import Reader

_NO_THREAD: dict[str, Any] = {"stop": None, "focus": None, "thread": None, "frame_index": 0}


class Tracker:
    def __init__(self, reader: Reader, initial: Snapshot) -> None:
        self.reader = reader
        self.state = initial  # only what cuda-gdb says unasked; `snapshot` adds what the reader fetches
        self.snapshot = initial
        self.listeners: list[Callable[[Snapshot], None]] = []
        self.turn = asyncio.Lock()  # held for a command or a refresh, so that neither sees the other half done
        self.pid: int | None = None
        self.last_focus: Focus | None = None  # to come back to from the host
        self.last_stopped = initial  # its focus and frame are those to come back to after a restart
        self._to_restore: Snapshot | None = None
        self.moves = 0  # counts each resume and stop, after which a census is void
        self.fault_finding: Callable[[Snapshot, Suspect | None], Finding | None] = fault_finding
        self._suspect: Suspect | None = None
        self.running_time = self._moved_at = 0.0  # in seconds
        self._fault: Finding | None = None
        self._verdicts: tuple[Finding, ...] = ()
        self.stepping = False
        self.pick_frame = False  # move up to the user's own code at the next refresh
        self._revision = self._shown_revision = 0
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.Running() if self.state.phase is not Phase.RUNNING:
                self._moved()
                if not self.stepping:
                    self.reader.forget_code()
                self.update(phase=Phase.RUNNING, **_NO_THREAD)
            case events.Stopped(stop):
                self.stopped(stop)
            case events.RunFailed() if self.state.phase is Phase.RUNNING:
                self.stopped(Stop(Reason.OTHER))
            case events.Process(pid):
                self.pid = pid
                self.reader.changes.forget()
                if pid is None and self.state.phase is Phase.STOPPED and not self.state.is_dump:  # from the console
                    self._moved()
                    self.update(phase=Phase.IDLE, **_NO_THREAD)
            case events.BreakpointChanged(number, changed):
                self.set_breakpoint(number, changed)

    def _moved(self) -> None:
        self.moves, self._fault, self._suspect, self._verdicts = self.moves + 1, None, None, ()
        self.running_time += (time.monotonic() - self._moved_at) * (self.state.phase is Phase.RUNNING)
        self._moved_at = time.monotonic()
        self.state = replace(self.state, groups=None)

    def counted(self, groups: tuple[Group, ...], verdicts: tuple[Finding, ...], suspect: Suspect | None = None) -> None:
        self.state, self._verdicts, self._suspect = replace(self.state, groups=groups), verdicts, suspect
        if suspect:
            self._fault = self.fault_finding(self.snapshot, suspect)
        self._announce(self.snapshot)

    def stopped(self, stop: Stop) -> None:
        self._moved()
        self.stepping = False
        self.pick_frame = stop.reason in (Reason.INTERRUPT, Reason.SIGNAL, Reason.EXCEPTION, Reason.OTHER)
        self.reader.forget_gpu()
        self.reader.changes.next_stop()
        phase = Phase.IDLE if stop.ended or (self.pid is None and not self.state.is_dump) else Phase.STOPPED
        self.update(phase=phase, stop=stop, focus=stop.focus, thread=stop.thread, frame_index=0)

    def set_breakpoint(self, number: int, changed: Breakpoint | None) -> None:
        kept = [one for one in self.state.breakpoints if one.number != number] + ([changed] if changed else [])
        self.reader.forget_gpu()
        self.update(breakpoints=tuple(sorted(kept, key=lambda one: one.number)))

    def fail(self, finding: Finding) -> None:
        """Keep the last snapshot on show, as stale."""
        if self.state.phase is not Phase.FAILED:
            self.state = replace(self.state, phase=Phase.FAILED, failure=finding)
            self._revision += 1
            self._publish(replace(self.snapshot, phase=Phase.FAILED, failure=finding, complete=True))

    def reset(self, initial: Snapshot, restoring: Snapshot) -> None:
        self.state, self.pid, self._to_restore = initial, None, restoring
        self._moved()
        self.reader.forget_gpu()
        self.reader.forget_code()
        self.update()

    def forget_restoring(self) -> None:
        self._to_restore = None

    def note(self, finding: Finding) -> None:
        """A finding that outlives this stop. It fetches nothing, since fetching may be what caused it."""
        if all(one.id != finding.id for one in self.state.findings):
            self.state = replace(self.state, findings=(*self.state.findings, finding))
            self._announce(self.snapshot)

    def keep_findings(self, wanted: Callable[[Finding], bool]) -> None:
        self.state = replace(self.state, findings=tuple(filter(wanted, self.state.findings)))

    def update(self, **changes: Any) -> None:
        """Take a change of state, and fetch whatever depends on it."""
        if self.state.phase is Phase.FAILED:
            return
        self.state = replace(self.state, **changes)
        self.last_focus = self.state.focus or self.last_focus
        self.last_stopped = self.state if self.state.phase is Phase.STOPPED else self.last_stopped
        self._revision += 1
        if self.state.phase in (Phase.STOPPED, Phase.IDLE):
            self.spawn(self._refresh(self._revision))
        else:
            self._publish(self.state)

    @property
    def conclusions(self) -> list[Finding]:
        """The findings that are about this stop."""
        return [*filter(None, [self._fault]), *self._verdicts]

    @property
    def up_to_date(self) -> bool:
        return self._shown_revision == self._revision

    async def until(self, condition: Callable[[Snapshot], object]) -> Snapshot:
        """The first up-to-date snapshot that meets the condition."""
        while True:
            self.raise_bug()
            if self.up_to_date and condition(self.snapshot):
                return self.snapshot
            self._changed.clear()
            await self._changed.wait()

    def raise_bug(self) -> None:
        if self._bug:
            raise self._bug

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():  # ours, not cuda-gdb's: whoever waits must hear of it
                self._bug = task.exception()
                self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _refresh(self, revision: int) -> None:
        def publish(snapshot: Snapshot) -> None:
            if revision == self._revision:
                self.state = replace(self.state, frame_index=snapshot.frame_index)
                self._fault = self.fault_finding(snapshot, self._suspect)
                self._publish(snapshot)

        async with self.turn:
            if revision != self._revision:
                return
            state, views = self.state, self.reader.views
            pick_frame, self.pick_frame = self.pick_frame, False
            if state.phase is Phase.IDLE:
                path = state.place.file if state.place and View.SOURCE in views else ""
                with contextlib.suppress(CommandError):  # the link is lost, which is reported as such
                    source = await self.reader.sources.get(path) if path else None
                    publish(replace(state, source=source, complete=True))
                return
            if pick_frame and state.stop and state.stop.reason is Reason.INTERRUPT and not state.focus:
                await self._focus_device()
            if self._to_restore and state.focus and await self._restore_focus(self._to_restore):
                pick_frame = False
            with contextlib.suppress(CommandError):  # only if cuda-gdb has gone, which is reported as such
                await self.reader.read(self.state, pick_frame and View.SOURCE in views, publish)

    async def _focus_device(self) -> None:
        """12.4 can leave an interrupt's focus on the host, though a kernel is resident."""
        mi = self.reader.mi
        with contextlib.suppress(CommandError):
            for sm in (await gpu.devices_and_sms(mi))[1][:1]:
                warp = (await gpu.warps_with_lanes(mi, sm.device, sm.index))[0]
                focus = await gpu.switch_to_lane(mi, sm.device, sm.index, warp.slot, bits(warp.valid)[0])
                self.state = replace(self.state, focus=focus)

    async def _restore_focus(self, before: Snapshot) -> bool:
        """A new run seats its blocks elsewhere, so the thread is found by its block. A fault keeps the focus."""
        self._to_restore, mi, now = None, self.reader.mi, self.state.focus
        if not before.focus or not now or (self.state.fault and not self.state.is_dump):
            return False
        kernel = before.focus.kernel if self.state.is_dump else now.kernel
        with contextlib.suppress(CommandError):
            focus = await gpu.switch_to_thread(mi, kernel, before.focus.block, before.focus.thread)
            self.state = replace(self.state, focus=focus, frame_index=await code.select_frame(mi, before.frame_index))
            return True
        return False

    def _publish(self, snapshot: Snapshot) -> None:
        self._shown_revision = self._revision
        self._announce(snapshot)

    def _announce(self, snapshot: Snapshot) -> None:
        state, conclusions = self.state, self.conclusions
        failure = [state.failure] if state.failure else []
        first = failure + conclusions if state.phase is Phase.FAILED else conclusions + failure
        self.snapshot = replace(snapshot, findings=worst_first([*first, *state.findings]), groups=state.groups)
        self._changed.set()
        for listener in self.listeners:
            listener(self.snapshot)
