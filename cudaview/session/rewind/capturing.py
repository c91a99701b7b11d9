"""Takes a launch from a stopped program or a dump. It only reads, and gets global memory as a block asks for it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin, Function
from cudaview.binary.sass import registers
from cudaview.binary.sass.operands import parse
from cudaview.dump.state import DumpState
from cudaview.emulator.captured import CHUNK, Captured, Fetch, GlobalMemory, LoadedModule
from cudaview.emulator.launch import LAYOUTS, RESERVED_SHARED, Shape
from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import data, memory
from cudaview.mi.controller import Controller
from cudaview.model.arrays import Array
from cudaview.model.gpu import Focus, Kernel, bits
from cudaview.model.numbers import number_in
from cudaview.model.program import SASS_BYTES
from cudaview.model.snapshot import Scope
from cudaview.model.state import Unknown, buffer_holding
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.state.live_gpu import LiveGpu
from cudaview.session.threads import in_own_thread

if TYPE_CHECKING:
    from cudaview.session.session import Session

_USER_BANK = 3  # of the __constant__ variables, which the host may have changed since the module was loaded
_MOST_SHARED = 1 << 18
_LONGEST_RUN_ON = 256  # instructions, after a fault


class WarpNow(NamedTuple):
    """Some lanes of a warp on the GPU, against which a rewind can be checked."""

    pc: int
    threads: dict[int, Mapping[str, int]]  # the registers of each, by its position in the block
    unknown: frozenset[str] = frozenset()


class Capturing:
    def __init__(self, session: Session, lock: DebuggerLock) -> None:
        self._session, self._lock = session, lock
        self._module = lru_cache(8)(lambda cubin, code, paths: LoadedModule(cubin, code, dict(paths)))

    async def launch(self, focus: Focus, number: int | None = None, is_from_start: bool = False) -> Captured:
        """Gives the launch that a thread belongs to."""
        pc = next((frame.pc for frame in reversed(await self._session.values.frames(Scope(focus))) if frame.pc), 0)
        gpu, hardware = self._lock.gpu, await self._lock.gpu.hardware()
        kernel = next(each for each in hardware.kernels if each.id == focus.kernel)
        device = next(each for each in hardware.devices if each.index == focus.device)
        if isinstance(gpu, LiveGpu):
            async with self._lock.reading(Scope(focus)) as (mi, _):
                await gpu.chains([pc])
                module = self._loaded(await asyncio.to_thread(gpu.code.own_copy, pc), pc)
                banks, passed = await _from_debugger(mi, module, pc)
            dynamic, pieces = _dynamic_shared(module, banks), GlobalMemory(self._fetcher())
        else:
            state = gpu.stopped_warp(self._session.latest, self._lock.tracker.locked)
            assert isinstance(state, DumpState)
            home = state.dump.code.home(pc)
            module = self._loaded(home and (home.cubin, state.dump.code, {}), pc)
            banks, passed, pieces = await asyncio.to_thread(_from_dump, state, module, pc, kernel)
            whole = state.windows(focus.warp_seat).shared_size or 0
            dynamic = _dynamic_shared(module, banks) if 0 in banks else max(0, whole - _static_shared(module, pc))
        function = _kernel_at(module, pc)
        parameters = await asyncio.to_thread(module.code.parameters, pc)
        cluster = kernel.cluster.volume if kernel.cluster else module.cubin.cluster_size(function)
        shape = Shape(function.start, kernel.grid, kernel.block, passed, _static_shared(module, pc), dynamic, cluster)
        arguments = parameters.arguments(passed) if parameters else []
        return Captured(module, kernel, device, shape, banks, arguments, number, is_from_start, pieces)

    def _loaded(self, found: tuple[Cubin, Code, Mapping[str, str]] | None, pc: int) -> LoadedModule:
        if not found or not found[1].parameters(pc):
            raise CommandError("This kernel's cubin is not at hand, so it cannot be rewound.")
        if found[0].architecture // 10 not in LAYOUTS or found[0].architecture < 75:
            raise CommandError(f"cudaview cannot rewind code for sm_{found[0].architecture}.")
        found[1].want([pc])
        return self._module(found[0], found[1], tuple(found[2].items()))

    async def read(self, address: int, size: int) -> bytes | None:
        """Reads global memory as it is now."""
        with _unless_unreadable():
            return await self._session.memory.read(Array("", "uint8", (size,), "global", address), 0, size)
        return None

    def _fetcher(self) -> Fetch:
        loop = asyncio.get_running_loop()
        return lambda address: asyncio.run_coroutine_threadsafe(self._chunk_round(address), loop).result()

    async def _chunk_round(self, address: int) -> tuple[int, bytes] | None:
        start = address - address % CHUNK
        if whole := await self.read(start, CHUNK):
            return start, whole
        if not await self.read(address, 1):
            return None
        first, last = await self._edge(address, start - 1), await self._edge(address, start + CHUNK)
        found = await self.read(first, last + 1 - first)
        return (first, found) if found else None

    async def _edge(self, readable: int, unreadable: int) -> int:
        middle = unreadable + (1 if unreadable < readable else -1)
        while abs(unreadable - readable) > 1:
            readable, unreadable = (middle, unreadable) if await self.read(middle, 1) else (readable, middle)
            middle = (readable + unreadable) // 2
        return readable

    async def warp(self, captured: Captured, focus: Focus) -> WarpNow:
        """Reads the lanes that stand with a thread. After a fault it gives what is left of them as they were then."""
        latest = self._session.latest
        async with self._lock.tracker.locked(stopped=True):
            warp = next(
                each for each in await self._lock.gpu.warps_on(focus.device, focus.sm) if each.slot == focus.warp
            )
            await self._lock.gpu.lead_debugger(latest)
            faulted = await self._lock.gpu.error_pc(latest)
            state = self._lock.gpu.stopped_warp(latest, self._lock.tracker.locked)
        halt, base = warp.lanes[focus.lane].pc or 0, captured.shape.block.position(focus.thread) - focus.lane
        seats = [warp.seat.lane(lane) for lane in bits(warp.valid) if warp.lanes[lane].pc == halt]

        def read() -> WarpNow:
            listing = captured.module.listing(halt)
            if isinstance(listing, Unknown):
                raise CommandError(f"This kernel cannot be rewound, since it was not disassembled. {listing.detail}")
            names = {name for text in listing.texts for name in registers.written_by(text) if name[0] == "R"}
            found = {base + seat.lane: values for seat, values in state.registers(seats, names).items()}
            if not faulted:
                return WarpNow(halt, found)
            since = [parse(captured.module.text_at(pc)) for pc in range(faulted, halt, SASS_BYTES)[:_LONGEST_RUN_ON]]
            is_straight = 0 <= halt - faulted == SASS_BYTES * len(since) and not any(
                each.row.transfer for each in since
            )
            return WarpNow(
                faulted, found, frozenset().union(*map(registers.written, since)) if is_straight else frozenset(names)
            )

        return await in_own_thread(read)


@contextlib.contextmanager
def _unless_unreadable() -> Iterator[None]:
    try:
        yield
    except DebuggerGone:
        raise
    except CommandError:
        pass


def _kernel_at(module: LoadedModule, pc: int) -> Function:
    home = module.code.home(pc)
    assert home
    return home.outer


def _static_shared(module: LoadedModule, pc: int) -> int:
    section = module.cubin.elf.named(f".nv.shared.{_kernel_at(module, pc).name}")
    return max(module.cubin.elf.section(section).size if section else 0, RESERVED_SHARED * (module.major >= 9))


def _dynamic_shared(module: LoadedModule, banks: Mapping[int, bytes]) -> int:
    at = LAYOUTS[module.major].dynamic_shared
    return min(int.from_bytes(banks[0][at : at + 4], "little"), _MOST_SHARED)


def _in_cubin(module: LoadedModule, pc: int) -> dict[int, bytes]:
    name, section = _kernel_at(module, pc).name, module.cubin.section
    banks = {bank: section(f".nv.constant{bank}.{name}") or section(f".nv.constant{bank}") for bank in range(1, 5)}
    return {bank: held for bank, held in banks.items() if held}


async def _from_debugger(mi: Controller, module: LoadedModule, pc: int) -> tuple[dict[int, bytes], bytes]:
    """Gives the constant banks, and the arguments."""
    parameters, banks = module.code.parameters(pc), _in_cubin(module, pc)
    assert parameters
    start = parameters.start or LAYOUTS[module.major].parameters
    for bank in [bank for bank in banks if bank >= _USER_BANK]:
        size = len(banks.pop(bank) if bank == _USER_BANK else banks[bank])
        with _unless_unreadable():
            if address := number_in(await data.evaluate(mi, f"(unsigned long long)$_cuda_const_bank({bank}, 0)", None)):
                banks[bank] = await memory.read(mi, "global", int(address), size)
    first = banks[0] = await memory.read(mi, "parameter", 0, start + parameters.size)
    return banks, first[start:]


def _from_dump(
    state: DumpState, module: LoadedModule, pc: int, kernel: Kernel
) -> tuple[dict[int, bytes], bytes, GlobalMemory]:
    buffers, arguments, parameters = state.allocations(), state.arguments(kernel.id), module.code.parameters(pc)
    if isinstance(buffers, Unknown) or isinstance(arguments, Unknown) or not parameters:
        raise CommandError("A rewind needs global memory and the kernel's arguments, and this dump lacks them.")
    passed, own = bytearray(parameters.size), _in_cubin(module, pc)
    for each in arguments:
        passed[each.offset - parameters.start : each.offset - parameters.start + len(each.data)] = each.data
    sizes = {0: parameters.start} | {bank: len(held) for bank, held in own.items()}
    own.pop(_USER_BANK, None)
    banks = own | {bank: held for bank, size in sizes.items() if (held := state.constant_bank(kernel.id, bank, size))}

    def fetch(address: int) -> tuple[int, bytes] | None:
        if not (buffer := buffer_holding(buffers, address)):
            return None
        start = max(buffer.start, address - address % CHUNK)
        found = state.global_memory(start, min(buffer.end, address - address % CHUNK + CHUNK) - start)
        return (start, found) if isinstance(found, bytes) else None

    return banks, bytes(passed), GlobalMemory(fetch)
