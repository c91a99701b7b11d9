"""A session's GPU, from the moment at which a rewind stands."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence

from cudaview.analysis.census import call_chains
from cudaview.emulator.dataflow import Dataflow
from cudaview.emulator.recording import of_thread
from cudaview.errors import CommandError
from cudaview.live.survey import Locked, OnProgress
from cudaview.mi.spelling import Symbols
from cudaview.model.frames import own_line
from cudaview.model.gpu import LANES, Dim3, Focus, LaneSeat, Sm, Warp, bits
from cudaview.model.program import Chain, ListedInstruction, Place, Variable
from cudaview.model.snapshot import Snapshot
from cudaview.model.state import Read, Unknown
from cudaview.session.rewind.evaluating import Evaluator
from cudaview.session.rewind.state import RewindState, thread_of
from cudaview.session.state.gpu_source import Hardware, Names
from cudaview.session.threads import in_own_thread

_FILES = ("R", "P", "UR", "UP")


class RewindGpu:
    """An OwnGpu."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow, self.captured = flow, flow.recording.captured
        self.now = RewindState(flow, 0)
        shared = self.captured.module.code.shared_variables(self.captured.shape.entry)
        self.symbols = Symbols(
            self.captured.arguments, shared, "A rewind has arguments, registers and memory, and no locals."
        )

    def go_to(self, turn: int) -> None:
        self.now = RewindState(self.flow, turn)

    def evaluator(self, threads: Sequence[int], turn: int | None = None) -> Evaluator:
        return Evaluator(self.now if turn is None else RewindState(self.flow, turn), self.symbols, threads)

    def stack(self, thread: int) -> tuple[Place, ...]:
        if not (path := self.now.path(thread)):
            return ()
        (returns,) = self.now.returns([self.now.focus(thread).seat])
        callers = call_chains(self.now, returns)
        return (*self.captured.module.chain(path.pc), *(place for address in returns for place in callers[address]))

    async def frames(self, focus: Focus | None) -> tuple[Place, ...]:
        return self.stack(thread_of(focus.seat)) if focus else ()

    async def registers(self, focus: Focus) -> tuple[Variable, ...]:
        now, thread = self.now, thread_of(focus.seat)
        files = {name: name.rstrip("0123456789") for name in now.moment.values}
        names = [name for name, file in files.items() if file in _FILES and now.is_set(thread, name)]
        names.sort(key=lambda name: (_FILES.index(files[name]), int(name[len(files[name]) :])))
        values = {name: of_thread(now.moment.values[name], thread) for name in names}
        return tuple(Variable(name, hex(value), str(value)) for name, value in values.items())

    async def in_lanes(self, written: str, focus: Focus) -> dict[int, Variable]:
        lanes = bits(self.now.moment.warps[focus.warp].alive)
        evaluator = self.evaluator([LANES * focus.warp + lane for lane in lanes])
        return dict(zip(lanes, await in_own_thread(lambda: evaluator.variables(written)), strict=True))

    async def memory(self, read: Read) -> bytes | Unknown:
        now = self.now
        return (await in_own_thread(lambda: now.memory([read])))[0]

    def state(self, latest: Snapshot, locked: Locked, on_progress: OnProgress) -> RewindState:
        return self.now

    def stopped_warp(self, latest: Snapshot, locked: Locked) -> RewindState:
        return self.now

    async def hardware(self) -> Hardware:
        device, resident = self.captured.device, sum(1 << seat.warp for seat in self.now.resident)
        faulted = sum(1 << (trap.warp or 0) for trap in self.now.traps())
        return Hardware((device,), (self.captured.kernel,), (Sm(device.index, 0, resident, faulted),))

    async def marked_sms(self, now: Snapshot) -> tuple[Sm, ...]:
        return now.sms

    async def warps_on(self, device: int, sm: int, with_lanes: bool = True) -> Sequence[Warp]:
        return await self.all_warps() if sm == 0 else ()

    async def all_warps(self) -> Sequence[Warp]:
        return self.now.warps(self.now.resident)

    async def error_pc(self, now: Snapshot) -> int | None:
        return next((trap.pc for trap in self.now.traps() if now.focus and trap.warp == now.focus.warp), None)

    async def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]:
        return self.now.chains(pcs)

    async def names(self, focus: Focus) -> Names:
        place = self.captured.module.chain(self.captured.shape.entry)[-1]
        return Names(place, self.captured.arguments, list(self.symbols.shared.values()))

    async def start_disassembly(self, pc: int) -> None:
        pass  # a rewind has run on it

    async def opcodes(self, pcs: Collection[int]) -> Mapping[int, str]:
        return {pc: self.captured.module.text_at(pc) for pc in pcs}

    async def listing(self, pc: int) -> tuple[ListedInstruction, ...]:
        module, listing = self.captured.module, self.captured.module.listing(pc)
        instructions = () if isinstance(listing, Unknown) else listing
        return await asyncio.to_thread(
            lambda: tuple(ListedInstruction(own_line(module.chain(at.place.pc or 0)), at.text) for at in instructions)
        )

    async def go_to_lane(self, seat: LaneSeat) -> Focus:
        if seat.sm or not self.now.path(thread_of(seat)):
            raise CommandError("That thread is not in the rewind, or has ended by this moment of it.")
        return self.now.focus(thread_of(seat))

    async def go_to_listed(self, focus: Focus) -> None:
        await self.go_to_lane(focus.seat)

    async def go_to_thread(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus:
        shape = self.captured.shape.block
        if block not in (None, self.now.block) or (thread and not all(map(int.__lt__, thread, shape))):
            raise CommandError(f"This rewind has only block {self.now.block}, of {shape.as_size} threads.")
        first = self.now.moment.warps[self.now.resident[0].warp]
        return await self.go_to_lane(
            self.now.focus(shape.position(thread) if thread else LANES * first.position + bits(first.active)[0]).seat
        )

    async def lead_debugger(self, now: Snapshot) -> None:
        pass

    async def follow_debugger(self, focus: Focus | None) -> Focus | None:
        return focus

    def forget_threads(self) -> None:
        pass

    def forget_code(self) -> None:
        pass

    def close(self) -> None:
        pass
