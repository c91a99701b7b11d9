"""A stopped cuda-gdb's answers to the questions of a diagnosis."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from cudaview.live.code import LiveCode, listing_from_debugger
from cudaview.live.survey import Overview, Surveyor, spread
from cudaview.model.exceptions import TRAP, canonical
from cudaview.model.faults import Trap
from cudaview.model.gpu import Device, Kernel, LaneSeat, Warp, WarpSeat
from cudaview.model.program import SASS_BYTES, Chain, ListedInstruction
from cudaview.model.state import Argument, BankWord, Buffer, Lack, Read, SharedVariable, Threads, Unknown, Windows
from cudaview.model.stops import Stop

T = TypeVar("T")

MOST_LANES = 256  # whose registers are read for one question. Of more, an even sample is taken.


class LiveState:
    """A GpuState for one stop. It is made in the session's event loop, and asked from another thread."""

    def __init__(self, surveyor: Surveyor, code: LiveCode, stop: Stop | None) -> None:
        self._surveyor, self._code, self._stop = surveyor, code, stop
        self._fault = stop.fault if stop else None
        self._loop, self.process = asyncio.get_running_loop(), surveyor.mi.process
        self._warps: dict[WarpSeat, Warp] = {}
        self._debuggers_listings: list[Sequence[ListedInstruction]] = []

    def _ask(self, question: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(question, self._loop).result()

    @cached_property
    def _overview(self) -> Overview:
        return self._ask(self._surveyor.overview(any_faulted=bool(self._fault)))

    def devices(self) -> Sequence[Device]:
        return self._overview.devices

    @cached_property
    def _first_warps(self) -> dict[int, Warp]:
        """One warp of each kernel."""
        return {warp.kernel: warp for warp in reversed(self._overview.warps)}

    @cached_property
    def _kernel_pcs(self) -> dict[int, int]:
        # For each kernel that has a thread, a PC in its own function.
        warps, pcs = self._first_warps, {}
        stacks = self.returns([warp.seat.lane(warp.first_lane) for warp in warps.values()])
        for (kernel, warp), returns in zip(warps.items(), stacks, strict=True):
            if not isinstance(returns, Unknown):
                pcs[kernel] = returns[-1] if returns else warp.pc
        return pcs

    def kernels(self) -> Mapping[int, Kernel]:
        return self._kernels

    @cached_property
    def _kernels(self) -> dict[int, Kernel]:
        # cuda-gdb's table leaves the parameters out of a name, and a dump does not.
        kernels, chains = (
            {kernel.id: kernel for kernel in self._overview.kernels},
            self.chains(self._kernel_pcs.values()),
        )
        for number, pc in self._kernel_pcs.items():
            signature = chains[pc][-1].function
            if number in kernels and kernels[number].name.partition("<")[0] in signature:
                kernels[number] = replace(kernels[number], name=signature)
        return kernels

    def traps(self) -> Sequence[Trap]:
        return self._traps

    @cached_property
    def _traps(self) -> list[Trap]:
        if not (fault := self._fault):
            return self._trapped()
        traps = self._ask(self._surveyor.traps(self._overview))
        if not traps:  # the warp has exited. 12.9 then puts the focus on an innocent one.
            return [Trap(canonical(fault.name), fault.place.pc, self.process, message=fault.message)]
        stopped = fault.focus and fault.focus.warp_seat
        return [
            trap._replace(pc=trap.pc or fault.place.pc, message=fault.message) if trap.seat == stopped else trap
            for trap in traps
        ]

    def _trapped(self) -> list[Trap]:
        # cuda-gdb shows __trap() as a bare SIGTRAP, as it does some stops that are no failure.
        stop = self._stop
        if not (stop and stop.signal == "SIGTRAP" and stop.focus and stop.place.pc):
            return []
        self.chains([stop.place.pc])  # which finds its module
        pc = self._code.trap_at(stop.place.pc)
        if pc is None and not self._code.holds(stop.place.pc):  # cuda-gdb has kept no file of its module
            listing = self._listing_from_debugger(stop.place.pc)
            if isinstance(listing, Unknown):  # nothing else stops a GPU with SIGTRAP, but a breakpoint
                return [Trap(TRAP, None, *stop.focus.warp_seat)]
            near = (each for each in listing if 0 <= stop.place.pc - (each.place.pc or 0) <= SASS_BYTES)
            pc = next((each.place.pc for each in near if "BPT" in each.text), None)
        return [] if pc is None else [Trap(TRAP, pc, *stop.focus.warp_seat)]

    def threads(self) -> Threads:
        return self._threads

    @cached_property
    def _threads(self) -> Threads:
        return self._ask(self._surveyor.threads(self._overview))

    def warps(self, seats: Sequence[WarpSeat]) -> list[Warp]:
        self._warps |= self._ask(self._surveyor.warps([seat for seat in seats if seat not in self._warps]))
        return [self._warps[seat] for seat in seats]

    def returns(self, lanes: Sequence[LaneSeat]) -> list[tuple[int, ...] | Unknown]:
        stacks = self._ask(self._surveyor.returns(lanes))
        return [Unknown(Lack.UNREADABLE) if stack is None else stack for stack in stacks]

    def blocked(self, lanes: Sequence[LaneSeat]) -> list[bool | Unknown]:
        """Says whether each lane waits at a barrier. cuda-gdb is silent both if it is free, and if it is not told."""
        return [is_blocked or Unknown(Lack.NOT_OFFERED) for is_blocked in self._ask(self._surveyor.blocked(lanes))]

    def registers(self, lanes: Sequence[LaneSeat], names: Collection[str]) -> Mapping[LaneSeat, Mapping[str, int]]:
        values = self._ask(self._surveyor.registers(spread(lanes, MOST_LANES), sorted(names))) if names else {}
        return {lane: values.get(lane, {}) for lane in lanes}

    def memory(self, reads: Sequence[Read]) -> list[bytes | Unknown]:
        return self._ask(self._surveyor.memory(reads))

    def chains(self, pcs: Collection[int]) -> Mapping[int, Chain]:
        async def read() -> dict[int, Chain]:
            async with self._surveyor.locked():
                return await self._code.chains(self._surveyor.mi, pcs)

        return self._ask(read())

    def listings(self, pcs: Collection[int]) -> Mapping[int, Sequence[ListedInstruction] | Unknown]:
        self.chains(pcs)  # which finds their modules
        listings = self._code.listings(pcs)
        for pc, ours in listings.items():
            if isinstance(ours, Unknown):
                theirs = self._listing_from_debugger(pc)
                listings[pc] = ours if isinstance(theirs, Unknown) else theirs
        return listings

    def _listing_from_debugger(self, pc: int) -> Sequence[ListedInstruction] | Unknown:
        for listing in self._debuggers_listings:
            if (listing[0].place.pc or 0) <= pc <= (listing[-1].place.pc or 0):
                return listing
        if not self._overview.warps:
            return Unknown(Lack.NO_CODE)
        warp, surveyor = self._overview.warps[0], self._surveyor
        found = self._ask(
            surveyor.in_lane(warp.seat.lane(warp.first_lane), lambda: listing_from_debugger(surveyor.mi, pc))
        )
        if found and not isinstance(found, Unknown):
            self._debuggers_listings.append(found)
        return found

    def source_line(self, pc: int) -> str:
        return self._code.source_line(pc)

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        return self._code.literal(pc, pointer)

    def shared_variables(self, pc: int) -> Sequence[SharedVariable]:
        return self._code.shared_variables(pc)

    def arguments(self, kernel: int) -> Sequence[Argument] | Unknown:
        self.kernels()  # which finds its module
        parameters = self._code.parameters(self._kernel_pcs[kernel]) if kernel in self._kernel_pcs else None
        if parameters is None:
            return Unknown(Lack.NO_CODE)
        warp = self._first_warps[kernel]
        (data,) = self.memory([Read(warp.seat.lane(warp.first_lane), "parameter", parameters.start, parameters.size)])
        return data if isinstance(data, Unknown) else parameters.arguments(data)

    def allocations(self) -> Sequence[Buffer] | Unknown:
        return Unknown(Lack.NOT_OFFERED)

    def windows(self, seat: WarpSeat) -> Windows:
        return Windows()
