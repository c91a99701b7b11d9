"""Follows a session's events, and publishes a snapshot after each change."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any

from cudaview.analysis.faults.exceptions import fault_finding, reported_at
from cudaview.analysis.lanes import as_counted
from cudaview.errors import CommandError
from cudaview.mi import code, events
from cudaview.model.findings import Diagnosis, Finding, worst_first
from cudaview.model.frames import own_line
from cudaview.model.gpu import Focus, lowest_bit
from cudaview.model.program import Breakpoint
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason, Stop
from cudaview.session.commands.refusals import require
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.reader import Reader

_NO_THREAD: dict[str, Any] = {"stop": None, "focus": None, "thread": None, "frame_index": 0}
_ANYWHERE = (Reason.INTERRUPT, Reason.SIGNAL, Reason.EXCEPTION, Reason.OTHER)  # stops that may be inside a library


class Tracker:
    def __init__(self, reader: Reader, channel: Channel, initial: Snapshot) -> None:
        self._reader, self._channel, self.initial = reader, channel, initial
        self.state = initial  # only what cuda-gdb says unasked; `snapshot` adds what the reader fetches
        self.snapshot = initial
        self.listeners: list[Callable[[Snapshot], None]] = []
        self.lock = asyncio.Lock()  # held for a command or a refresh, so that neither sees the other half done
        self.pid: int | None = None
        self.last_focus: Focus | None = None  # to come back to from the host
        self.last_focus_at = 0  # the count of moves when it last had the focus
        self.last_stopped = initial  # its focus and frame are those to come back to after a restart
        self.moves = 0  # counts each resume and stop, after which a diagnosis is void
        self.running_time = 0.0  # in seconds
        self.conclusions: tuple[Finding, ...] = ()  # the findings that are about this stop
        self.stepping = False
        self.pick_frame = False  # move up to the user's own code at the next refresh
        self.on_fault: Callable[[], None] = lambda: None  # called before anything is fetched for it
        self._hurrying = 0  # how many want the slow parts of a snapshot put off
        self._has_put_off = False
        self._passed_over = Counter[int]()  # by breakpoint
        self._to_restore: Snapshot | None = None
        self._moved_at = 0.0
        self._revision = self._shown_revision = 0
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    # Changes

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.Running() if self.state.phase is not Phase.RUNNING:
                self._moved()
                if not self.stepping:
                    self._reader.forget_code()
                self.update(phase=Phase.RUNNING, **_NO_THREAD)
            case events.RunFailed() if self.state.phase is Phase.RUNNING:
                self.stopped(Stop(Reason.OTHER))
            case events.BreakpointChanged(number, changed):
                self.set_breakpoint(number, changed)

    def process_is(self, pid: int | None) -> None:
        self.pid = pid
        self._reader.changes.forget()
        self._reader.arguments.forget()
        if pid is None and self.state.phase is Phase.STOPPED and not self.state.is_dump:  # ended from the console
            self._moved()
            self.update(phase=Phase.IDLE, **_NO_THREAD)

    def _moved(self) -> None:
        if self.state.phase is Phase.RUNNING:
            self.running_time += time.monotonic() - self._moved_at
        self.moves, self._moved_at, self.conclusions = self.moves + 1, time.monotonic(), ()
        self.state = replace(self.state, groups=None, waits=None)
        self._reader.forget_threads()
        self._reader.python.forget()

    def stopped(self, stop: Stop, launches: Mapping[int, int] = {}) -> None:
        self._moved()
        self.stepping, self.pick_frame = False, stop.reason in _ANYWHERE
        self._reader.changes.next_stop()
        self._reader.python.pid = None if stop.ended or self.state.is_dump else self.pid
        phase = Phase.IDLE if stop.ended or (self.pid is None and not self.state.is_dump) else Phase.STOPPED
        self.update(phase=phase, stop=stop, focus=stop.focus, thread=stop.thread, frame_index=0, launches=launches)
        if stop.fault and stop.focus and View.GPU in self._reader.views and not self.state.is_dump:
            self.on_fault()

    def diagnosed(self, diagnosis: Diagnosis) -> None:
        self.state = replace(self.state, groups=diagnosis.groups, waits=diagnosis.waits)
        self.conclusions = diagnosis.findings
        self._announce(self.snapshot)

    def set_breakpoint(self, number: int, changed: Breakpoint | None) -> None:
        by_number = {breakpoint.number: breakpoint for breakpoint in self.state.breakpoints}
        by_number.pop(number, None)
        if changed:
            if not changed.hits:
                self._passed_over.pop(number, None)
            by_number[number] = replace(changed, hits=changed.hits - self._passed_over[number])
        self._reader.gpu.forget_threads()  # the SMs mark the warps that stand at one
        self.update(breakpoints=tuple(by_number[number] for number in sorted(by_number)))

    def passed_over(self, number: int) -> None:
        """Takes back a hit that cuda-gdb has counted, and that was in another launch or did not meet the condition."""
        for point in (point for point in self.state.breakpoints if point.number == number and point.hits):
            counted = point.hits + self._passed_over[number]
            self._passed_over[number] += 1
            self.set_breakpoint(number, replace(point, hits=counted))

    def fail(self, finding: Finding) -> None:
        """Keeps the last snapshot on show, as stale."""
        if self.state.phase is not Phase.FAILED:
            self.state = replace(self.state, phase=Phase.FAILED, failure=finding)
            self._revision += 1
            self._publish(replace(self.snapshot, phase=Phase.FAILED, failure=finding, complete=True))

    def reset(self, restoring: Snapshot) -> None:
        """Starts afresh. The focus that `restoring` has comes back at the first stop that has its thread."""
        self.state, self.pid, self._to_restore = self.initial, None, restoring
        self._moved()
        self._reader.forget_code()
        self.update()

    def note(self, finding: Finding, for_good: bool = False) -> None:
        """Adds a finding for the rest of this run, or for good. It fetches nothing: that may be what caused it."""
        if all(noted.id != finding.id for noted in self.state.findings):
            self.state = replace(self.state, findings=(*self.state.findings, finding))
            if for_good:
                others = (noted for noted in self.initial.findings if noted.id != finding.id)
                self.initial = replace(self.initial, findings=(*others, finding))
            self._announce(self.snapshot)

    def count(self, finding: Finding) -> None:
        """Notes one of a kind that can come from several places, and many times from each."""
        noted = list(self.state.findings)
        same = next((at for at, other in enumerate(noted) if other.key == finding.key), None)
        if same is None:
            noted.append(finding)
        else:
            noted[same] = replace(finding, count=noted[same].count + 1)
        self.state = replace(self.state, findings=tuple(noted))
        self._announce(self.snapshot)

    def keep_findings(self, wanted: Callable[[Finding], bool]) -> None:
        self.state = replace(self.state, findings=tuple(filter(wanted, self.state.findings)))

    def update(self, **changes: Any) -> None:
        """Takes a change of state, and fetches whatever depends on it."""
        if self.state.phase is Phase.FAILED:
            return
        self.state = replace(self.state, **changes)
        if self.state.focus:
            self.last_focus, self.last_focus_at = self.state.focus, self.moves
        if self.state.phase is Phase.STOPPED:
            self.last_stopped = self.state
        self._revision += 1
        if self.state.phase in (Phase.STOPPED, Phase.IDLE):
            self.spawn(self._refresh(self._revision))
        else:
            self._publish(self.state)

    # Waiting

    @contextlib.asynccontextmanager
    async def locked(self, stopped: bool = False, live: bool = False) -> AsyncIterator[Snapshot]:
        """Waits for the commands ahead, and then refuses if the session is in no state for this one."""
        require(self.state)  # after a failure, the lock may be held by a command that will never end
        async with self.lock:
            require(self.state, stopped, live)
            yield self.state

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

    def take_bug(self) -> BaseException | None:
        """Gives any such error, and lets the session go on with as much of this stop as it had fetched."""
        bug, self._bug = self._bug, None
        if bug:
            self._publish(replace(self.snapshot if self.up_to_date else self.state, complete=True))
        return bug

    def hurry(self) -> Callable[[], None]:
        """Puts off the slow parts of each snapshot, until the function that it returns is called."""

        def relax() -> None:
            self._hurrying -= 1
            if self._has_put_off and not self._hurrying:
                self._has_put_off = False
                self.update()

        self._hurrying += 1
        return relax

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():  # ours, not cuda-gdb's: whoever waits must hear of it
                self._bug = task.exception()
                self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    # Snapshots

    async def _refresh(self, revision: int) -> None:
        def publish(snapshot: Snapshot) -> None:
            if revision == self._revision:  # or else it shows an earlier stop or focus
                self.state = replace(self.state, frame_index=snapshot.frame_index)
                self._publish(snapshot)

        async with self.lock:
            if revision != self._revision:
                return
            pick_frame, self.pick_frame = self.pick_frame, False
            with contextlib.suppress(CommandError):  # cuda-gdb or the link has gone, which is reported as such
                if self.state.phase is Phase.IDLE:
                    publish(await self._with_main_source(self.state))
                    return
                await self._place_fault()
                if pick_frame and self.state.stop and self.state.stop.reason is Reason.INTERRUPT:
                    await self._focus_device()
                if self._to_restore and self.state.focus and await self._restore_focus(self._to_restore):
                    pick_frame = False
                pick_frame = pick_frame and View.SOURCE in self._reader.views
                self._has_put_off = self._hurrying > 0
                await self._reader.read(self.state, pick_frame, publish, quick_only=self._has_put_off)

    async def _with_main_source(self, state: Snapshot) -> Snapshot:
        path = state.place.file if state.place and View.SOURCE in self._reader.views else ""
        return replace(state, source=await self._reader.sources.get(path) if path else None, complete=True)

    async def _place_fault(self) -> None:
        """Gives a new fault its true line, and a first finding until there is a diagnosis."""
        stop, fault = self.state.stop, self.state.fault
        if not stop or not fault:
            return
        if fault.place.pc and not fault.chain:
            chain = (await self._reader.gpu.chains([fault.place.pc]))[fault.place.pc]
            if stop is not self.state.stop:
                return
            if self._hurrying:  # its warp is about to be examined
                self.spawn(self._reader.gpu.start_disassembly(fault.place.pc))
            if fault.place.line and not chain[0].line:
                chain = (fault.place,)
            stop = replace(stop, fault=replace(fault, place=own_line(chain), chain=chain))
            self.state = replace(self.state, stop=stop)
        self.conclusions = self.conclusions or tuple(map(fault_finding, reported_at(stop)))

    async def _focus_device(self) -> None:
        # 12.4 can leave an interrupt's focus on the host, though a kernel is resident.
        gpu = self._reader.gpu
        with contextlib.suppress(CommandError):
            for sm in () if self.state.focus else (await gpu.hardware()).sms[:1]:
                warp = (await gpu.warps_on(sm.device, sm.index, with_lanes=False))[0]
                focus = await gpu.go_to_lane(warp.seat.lane(lowest_bit(warp.valid)))
                self.state = replace(self.state, focus=focus)

    async def _restore_focus(self, before: Snapshot) -> bool:
        """A new run seats its blocks elsewhere, so the thread is found by its block.

        A fault keeps the focus. So does a breakpoint, unless that thread has hit it too.
        """
        self._to_restore, now = None, self.state.focus
        if not before.focus or not now or (self.state.fault and not self.state.is_dump):
            return False
        stop = self.state.stop
        hit = next((point for point in self.state.breakpoints if stop and point.number == stop.breakpoint), None)
        if stop and stop.reason is Reason.BREAKPOINT and (not hit or hit.condition):
            return False
        kernel, level = before.focus.kernel if self.state.is_dump else now.kernel, before.frame_index
        with contextlib.suppress(CommandError):
            focus = await self._reader.gpu.go_to_thread(kernel, before.focus.block, before.focus.thread)
            if hit and stop and (await code.frames(self._channel.mi))[0].pc != stop.place.pc:
                await self._reader.gpu.go_to_lane(now.seat)
                return False
            if self._channel.is_open:
                level = await code.select_frame(self._channel.mi, level)
            self.state = replace(self.state, focus=focus, frame_index=level)
            return True
        return False

    def _publish(self, snapshot: Snapshot) -> None:
        self._shown_revision = self._revision
        self._announce(snapshot)

    def _announce(self, snapshot: Snapshot) -> None:
        state = self.state
        failure = (state.failure,) if state.failure else ()
        first = failure + self.conclusions if state.phase is Phase.FAILED else self.conclusions + failure
        findings = worst_first([*first, *state.findings])
        warps = as_counted(snapshot.warps, state.groups) if state.groups else snapshot.warps
        self.snapshot = replace(snapshot, findings=findings, warps=warps, groups=state.groups, waits=state.waits)
        self._changed.set()
        for listener in list(self.listeners):
            listener(self.snapshot)
