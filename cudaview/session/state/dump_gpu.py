"""A session's GPU, from a dump's own tables. It is there at once, and stays if cuda-gdb is missing or crashes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from cudaview.analysis.census import call_chains
from cudaview.analysis.faults.aborts import with_calls
from cudaview.binary.sass.cfg import text_at
from cudaview.binary.source import Mapped
from cudaview.dump.gpu import GpuDump
from cudaview.dump.state import DumpState
from cudaview.errors import CommandError, FileShrank
from cudaview.live.survey import Locked, OnProgress
from cudaview.mi import code, gpu
from cudaview.model.frames import own_line
from cudaview.model.gpu import Dim3, Focus, LaneSeat, Sm, Warp, described, lowest_bit
from cudaview.model.program import Chain, ListedInstruction, Place, Variable
from cudaview.model.snapshot import Snapshot
from cudaview.model.state import Read, Unknown
from cudaview.model.stops import Fault, Reason, Stop
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.gpu_source import Hardware, Names

T = TypeVar("T")


class DumpGpu:
    """An OwnGpu, which also has the stop."""

    def __init__(self, channel: Channel, dump: GpuDump) -> None:
        self._channel = channel
        self._debuggers_place: tuple[Focus, int] | None = None  # its focus and its frame
        self.use(dump)

    def use(self, dump: GpuDump) -> None:
        self._opened = DumpState(dump)

    @property
    def _state(self) -> DumpState:
        source = self._opened.dump.sections.elf.source
        if isinstance(source, Mapped) and source.was_overwritten():
            raise FileShrank("The dump has been overwritten since it was opened. Quit, and open it again.")
        return self._opened

    @property
    def _dump(self) -> GpuDump:
        return self._state.dump

    async def _read(self, work: Callable[[], T]) -> T:
        # Reading a remote dump can wait for the link, which must not hold up the screen.
        return await asyncio.to_thread(work) if self._dump.sections.elf.source.is_remote else work()

    def state(self, latest: Snapshot, locked: Locked, on_progress: OnProgress) -> DumpState:
        return self._state

    async def stop(self) -> Stop:
        return await self._read(self._stop)

    def _stop(self) -> Stop:
        dump, trap = self._dump, next(iter(with_calls(self._state, self._dump.traps[:1])), None)
        seat = trap.seat if trap else next(iter(dump.seats), None)
        focus = dump.focus(dump.seats[seat], lowest_bit(trap.lanes) if trap and trap.lanes else None) if seat else None
        halt = self._frames(focus)[0] if focus else Place()
        if not trap:
            return Stop(Reason.OTHER, halt, focus)
        return Stop(Reason.EXCEPTION, halt, focus, fault=Fault(trap.exception, Place(trap.pc), focus=focus))

    async def frames(self, focus: Focus | None) -> tuple[Place, ...]:
        return await self._read(lambda: self._frames(focus)) if focus else ()

    def _frames(self, focus: Focus) -> tuple[Place, ...]:
        pc = self._dump.warp(self._dump.seats[focus.warp_seat]).lanes[focus.lane].pc or 0
        returns = self._state.returns([focus.seat])[0][: code.DEEPEST_STACK]
        callers = call_chains(self._state, returns)
        return (*self._dump.code.chain(pc), *(place for address in returns for place in callers[address]))

    async def registers(self, focus: Focus) -> tuple[Variable, ...]:
        (files,) = await self._read(lambda: self._state.register_files([focus.seat], ("R", "P", "UR", "UP")))
        return tuple(
            Variable(f"{file}{number}", hex(value), str(value))
            for file, values in files.items()
            for number, value in enumerate(values)
        )

    async def in_lanes(self, written: str, focus: Focus) -> dict[int, Variable]:
        return {}

    def stopped_warp(self, latest: Snapshot, locked: Locked) -> DumpState:
        return self.state(latest, locked, lambda progress: None)

    async def hardware(self) -> Hardware:
        dump = self._dump
        return await self._read(lambda: Hardware(dump.devices, tuple(dump.kernels.values()), dump.sms))

    async def marked_sms(self, now: Snapshot) -> tuple[Sm, ...]:
        return now.sms

    async def warps_on(self, device: int, sm: int, with_lanes: bool = True) -> Sequence[Warp]:
        seats = [seat for seat in self._dump.seats if seat.sm == sm and seat.device == device]
        return self._state.warps(seats)

    async def all_warps(self) -> Sequence[Warp]:
        return await asyncio.to_thread(lambda: [self._dump.warp(row, False) for row in self._dump.seats.values()])

    async def error_pc(self, now: Snapshot) -> int | None:
        if now.focus:
            trap = self._dump.trap_of.get(self._dump.seats[now.focus.warp_seat])
            return (await self._read(lambda: with_calls(self._state, [trap])))[0].pc if trap else None
        return now.fault.place.pc if now.fault and not now.thread else None

    async def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]:
        return await self._read(lambda: self._state.chains(pcs))

    async def names(self, focus: Focus) -> Names:
        def read() -> Names:
            frames, arguments = self._frames(focus), self._state.arguments(focus.kernel)
            shared = self._state.shared_variables(
                next(frame.pc or 0 for frame in reversed(frames) if frame.pc is not None)
            )
            return Names(frames[-1], () if isinstance(arguments, Unknown) else arguments, shared)

        return await self._read(read)

    async def memory(self, read: Read) -> bytes | Unknown:
        return (await self._read(lambda: self._state.memory([read])))[0]

    async def start_disassembly(self, pc: int) -> None:
        pass  # it began as the dump was opened

    async def opcodes(self, pcs: Collection[int]) -> Mapping[int, str]:
        listings = await asyncio.to_thread(self._state.listings, pcs)
        return {pc: "" if isinstance(listing, Unknown) else text_at(listing, pc) for pc, listing in listings.items()}

    async def listing(self, pc: int) -> tuple[ListedInstruction, ...]:
        def with_lines() -> tuple[ListedInstruction, ...]:
            listing, chain = self._state.listings([pc])[pc], self._dump.code.chain
            if isinstance(listing, Unknown):
                return ()
            return tuple(ListedInstruction(own_line(chain(at.place.pc or 0)), at.text) for at in listing)

        return await asyncio.to_thread(with_lines)

    async def go_to_lane(self, seat: LaneSeat) -> Focus:
        return self._dump.focus(self._dump.seats[seat.warp_seat], seat.lane)

    async def go_to_listed(self, focus: Focus) -> None:
        await self.go_to_lane(focus.seat)

    async def go_to_thread(self, kernel: int, block: Dim3 | None, thread: Dim3 | None) -> Focus:
        if found := self._dump.find(kernel, block, thread):
            return found
        raise CommandError(f"No {described(kernel, block, thread)} is on the GPU in this dump.")

    async def lead_debugger(self, now: Snapshot) -> None:
        """Brings cuda-gdb to the focus, which moves without it until it is asked something."""
        if now.focus and self._debuggers_place != (now.focus, now.frame_index):
            self._debuggers_place = (now.focus, now.frame_index)
            self._channel.mi.send(gpu.switch_command(now.focus.seat))
            await code.select_frame(self._channel.mi, now.frame_index)

    async def follow_debugger(self, focus: Focus | None) -> Focus | None:
        """Gives cuda-gdb's focus in the dump's terms, since it numbers the kernels in its own way."""
        self._debuggers_place = None
        return await self.go_to_lane(focus.seat) if focus and focus.warp_seat in self._dump.seats else None

    def forget_threads(self) -> None:
        self._debuggers_place = None  # it may be a new cuda-gdb

    def forget_code(self) -> None:
        pass

    def close(self) -> None:
        self._opened.dump.code.close()
