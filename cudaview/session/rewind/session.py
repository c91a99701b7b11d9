"""A session on a rewind. It has no cuda-gdb, and can move both ways."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cudaview.analysis.values import origins, tree
from cudaview.analysis.values.naming import KINDS, Naming
from cudaview.analysis.values.races import race_in
from cudaview.binary.sass import registers
from cudaview.emulator.dataflow import Dataflow, Held
from cudaview.emulator.recording import overwritten_inputs
from cudaview.errors import CommandError
from cudaview.machine.base import Machine
from cudaview.model.arrays import ArrayRequest
from cudaview.model.claims import seen
from cudaview.model.facts import values as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import lowest_bit
from cudaview.model.program import BreakpointKind, Place
from cudaview.model.rewinds import Agreement, Check, Ending, RewindNow, ValueNode
from cudaview.model.stops import Fault, Reason, Stop
from cudaview.model.target import Target
from cudaview.report.excerpts import Excerpts
from cudaview.session.rewind.commands import RewindBreakpoints, RewindMemory, RewindValues
from cudaview.session.rewind.gpu import RewindGpu
from cudaview.session.rewind.saving import RewindBundling
from cudaview.session.rewind.state import thread_of
from cudaview.session.rewind.stepping import Steps
from cudaview.session.session import Motion, Session
from cudaview.session.threads import Ticker, in_own_thread

_MOST_ROWS = 200  # that a tree opens with


class Rewound(NamedTuple):
    """A recording, and where to open it."""

    flow: Dataflow
    check: Check
    turn: int = 0
    thread: int = 0
    findings: Sequence[Finding] = ()
    arrays: Sequence[ArrayRequest] = ()


class RewindSession(Session):
    breakpoints: RewindBreakpoints

    def __init__(self, machine: Machine, target: Target, rewound: Rewound, live: Session | None = None) -> None:
        # It takes over the watches, arrays and breakpoints of the `live` session, and adds to its journal.
        self.gpu, self.rewound, self._live = RewindGpu(rewound.flow), rewound, live
        super().__init__(machine, None, target, findings=_findings(rewound), own=self.gpu)
        self._channel.why_none, self._recording = (
            "A rewind has no cuda-gdb, and that needs one.",
            rewound.flow.recording,
        )
        self.debugger_name, self.journal = "rewind", live.journal if live else self.journal
        self._tracker.state = self._tracker.initial = replace(self.latest, is_dump=False)
        self.values = values = RewindValues(self.lock, self._reader, self.journal, self.gpu)
        self.memory = memory = RewindMemory(self.lock, self._reader, self.journal, machine, self.gpu)
        values.gpu = memory.gpu = self.gpu
        self.breakpoints = RewindBreakpoints(self.lock, self.journal, self.gpu, self.log)
        self.focus.journal = self.journal
        self._steps = lru_cache(8)(lambda thread: Steps(rewound.flow, thread))
        self._reader.arguments.take(self.gpu.now.focus(0), self.gpu.symbols)
        self.bundle = RewindBundling(self, self.lock, self._reader)
        if live:
            self.look_as(live)

    async def _load(self) -> None:
        self._tracker.pid = 0
        self._arrive(self.rewound.turn, self.rewound.thread, Reason.OTHER)
        for point in self._live.latest.breakpoints if self._live else ():
            with contextlib.suppress(CommandError):  # it is in another kernel, or on the host
                if point.kind in (BreakpointKind.BREAKPOINT, BreakpointKind.LOG_POINT):
                    await self.breakpoints.insert(point.as_request, point.number)
        opened = [shown.request for shown in self._live.memory.opened.values()] if self._live else []
        for request in (*opened, *self.rewound.arrays):
            with contextlib.suppress(CommandError):  # it is the host's, or another kernel's
                await self.memory.show(request, is_asked_for=False)
        self._loading = False
        self._tracker.update()
        self.spawn(self._look_for_a_race())

    async def _look_for_a_race(self) -> None:
        with Ticker(lambda issued: None) as tick, contextlib.suppress(CommandError):
            is_known = any(found.id == "race" for found in self.rewound.findings)
            if not is_known and (race := await in_own_thread(lambda: race_in(self.gpu.flow, (), tick))):
                self._tracker.note(await in_own_thread(lambda: Excerpts(self.machine).added_to(race, None)))
        self._tracker.update(rewind=self.latest.rewind and self.latest.rewind._replace(has_tried_orders=True))

    async def tried_orders(self) -> list[Finding]:
        """Waits for the other orders of the warps, and gives all that the rewind has found."""
        return list((await self.until(lambda now: now.rewind and now.rewind.has_tried_orders)).findings)

    async def save_dump(self, path: str, with_memory: bool = False) -> str:
        raise CommandError("A rewind can be saved only as a bundle.")

    async def restart(self, debugger: object = None) -> None:
        raise CommandError(self._channel.why_none)

    @property
    def can_run_again(self) -> bool:
        return False

    # Moving

    @property
    def _thread(self) -> int:
        return thread_of(self.latest.focus.seat) if self.latest.focus else 0

    @property
    def _last(self) -> int:
        """The last moment that has a thread."""
        return max(
            0,
            len(self._recording)
            - (self._recording.ending is not Ending.FAULT and self._recording.ending is not Ending.DEADLOCK),
        )

    def _arrive(self, turn: int, thread: int, reason: Reason, breakpoint: int | None = None, detail: str = "") -> None:
        gpu, now = self.gpu, self.latest.rewind
        gpu.go_to(turn := min(turn, self._last))
        trap = next(iter(gpu.now.traps()), None)
        if trap and self._recording.fault:
            thread, reason = 32 * (trap.warp or 0) + lowest_bit(self._recording.fault.guilty), Reason.EXCEPTION
        elif not gpu.now.path(thread):
            warp = next(warp for warp in gpu.now.moment.warps if warp.paths)
            thread = 32 * warp.position + lowest_bit(warp.active)
        focus, innermost = gpu.now.focus(thread), gpu.stack(thread)[0]
        place = gpu.flow.history.own_line(innermost.pc or 0) or innermost
        fault = Fault(trap.exception, Place(trap.pc), focus=focus) if trap else None
        rewind = RewindNow(turn, self._last, self.rewound.check, bool(self._live), bool(now and now.has_tried_orders))
        self._tracker.state = replace(self.latest, rewind=rewind)
        number = gpu.captured.number
        self._tracker.stopped(
            Stop(reason, place, focus, None, breakpoint, fault, detail=detail), {focus.kernel: number} if number else {}
        )
        self._tracker.pick_frame = True

    async def resume(self, motion: Motion, location: str = "", backwards: bool = False) -> None:
        """Returns once it is there. RUN goes to the launch."""
        await self.memory.before_resume()
        now, thread, way = self.gpu.now.turn, self._thread, -1 if backwards else 1
        end: int | None = 0 if motion is Motion.RUN else None
        if motion in (Motion.NEXT, Motion.STEP, Motion.INSTRUCTION, Motion.FINISH):
            end = self._steps(thread).end_of(motion, now, way)
        far = end if end is not None else self._last if way > 0 else 0
        turns = (
            range(0) if motion in (Motion.RUN, Motion.INSTRUCTION) else range(now + way, far + way * (end is None), way)
        )
        with Ticker(lambda turn: None) as tick:
            hit = await in_own_thread(lambda: self.breakpoints.first_among(turns, thread, tick, location))
        if hit and motion in (Motion.NEXT, Motion.STEP, Motion.FINISH) and hit.thread != thread and end is not None:
            hit = None  # a step keeps to its own thread
        async with self._tracker.locked():
            if hit:
                reason = Reason.WATCHPOINT if hit.breakpoint.kind.watches else Reason.BREAKPOINT
                self._arrive(
                    hit.turn,
                    hit.thread,
                    reason if hit.breakpoint.number else Reason.STEP,
                    hit.breakpoint.number or None,
                )
            elif end is None or motion is Motion.RUN:
                self._arrive(far, thread, Reason.EDGE, detail="end" if far else "start")
            else:
                self._arrive(end, thread, Reason.STEP)
        name = "stepi" if motion is Motion.INSTRUCTION else motion.name.lower()
        if backwards:
            self.journal.add("back", {"by": name})
        else:
            self.journal.resumed(name, location)

    async def go_to(self, node: ValueNode) -> None:
        """Goes to the moment at which a value was made."""
        async with self._tracker.locked():
            self._arrive(node.moment, self.gpu.captured.shape.block.position(node.thread), Reason.STEP)
        self.journal.leave_out("the moves along a tree of values")

    # Where a value came from

    def _naming(self) -> Naming:
        return Naming(
            self.gpu.flow, [shown.array for shown in self.memory.opened.values() if shown.array.space == "global"]
        )

    async def origin_of(self, expression: str = "") -> ValueNode:
        """Gives the root of a tree: for a register or an element, or else for the thread's last result."""
        thread, turn, recording = self._thread, self.gpu.now.turn, self._recording
        if element := await in_own_thread(lambda: self._element(expression)):
            return await self.origin_at(element)
        if expression:
            return await self.origin_at(await in_own_thread(lambda: self.gpu.evaluator([thread]).held(expression)))
        own = self._steps(thread).turns
        for earlier in own[: own.searchsorted(turn)][::-1].tolist():
            names = sorted(name for name in registers.written(recording.instruction(earlier)) if name[0] == "R")
            if names and recording.turn(earlier).ran >> thread & 1:
                return await self.origin_of(f"${names[0]}")
        raise CommandError("This thread has not computed anything yet.")

    def _element(self, expression: str) -> Held | None:
        """Finds an element of an array that is open, by the indices that its shape has."""
        indices = tuple(map(int, re.findall(r"\[(\d{1,12})\]", expression)))
        for array in (shown.array for shown in reversed(self.memory.opened.values())):
            own = indices[-len(array.shape) :]
            if len(own) == len(array.shape) and all(map(int.__lt__, own, array.shape)):
                position, now = int(np.ravel_multi_index(own, array.shape)), self.gpu.now
                address = origins.address_of(array, position)
                if array.name_of(position) == expression and (
                    data := now.bytes_at(array.space, address, array.item_size)
                ):
                    return Held.in_memory(now.turn, array.space, address, KINDS[array.element], data)._replace(
                        thread=self._thread
                    )
        return None

    async def origin_at(self, held: Held) -> ValueNode:
        return await in_own_thread(lambda: tree.node(self._naming(), held))

    async def under(self, node: ValueNode) -> list[ValueNode]:
        return await in_own_thread(lambda: tree.children(self._naming(), node)) if node.key else []

    async def tree(self, root: ValueNode) -> list[tuple[int, ValueNode]]:
        """Gives the first levels with their depths, and below them the way to where a NaN or an Inf begins."""
        rows, left = list[tuple[int, ValueNode]](), [(0, root, True)]
        while left:
            depth, node, is_open = left.pop()
            rows.append((depth, node))
            under = await self.under(node) if is_open and len(rows) < _MOST_ROWS else []
            followed = next((each for each in under if each.is_bad), None)
            left += [(depth + 1, each, each is followed or not (depth or followed)) for each in reversed(under)]
        return rows


def _findings(rewound: Rewound) -> list[Finding]:
    flow, check, found = rewound.flow, rewound.check, list(rewound.findings)
    recording, claims = flow.recording, [seen(facts.RewindChecked(check))]
    claims += [seen(origins.ended(flow))] * (recording.ending is not Ending.FINISHED)
    claims += [seen(facts.InputsOverwritten())] * bool(
        not recording.captured.is_from_start and overwritten_inputs(recording)
    )
    is_sound = check.agreement is not Agreement.DIFFERENT and len(claims) == 1
    block = recording.captured.shape.grid.coordinate(recording.index)
    what = facts.IsRewind(block, recording.captured.name)
    return [
        *found,
        Finding("rewind", Severity.NOTE if is_sound else Severity.WARNING, what, tuple(claims), block=block),
    ]
