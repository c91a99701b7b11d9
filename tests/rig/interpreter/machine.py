"""The GPU: its memory, its resident warps, and the order in which they run.

gpu = Machine(seed=7)
gpu.memory[BUFFER] = bytearray(4096)
gpu.launch(cubin, cubin.entry("scale"), grid=(4, 2, 1), block=128, params=struct.pack("<Qi", BUFFER, 1000))
gpu.run()  # until it ends, faults, or every warp waits; then see gpu.faults, gpu.warps and captured(gpu)
"""

from __future__ import annotations

import heapq
import math
import mmap
import random
from collections.abc import Callable, Iterable
from itertools import count, islice

import numpy as np

from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Dim
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.launch import Launch
from tests.rig.interpreter.memory import FaultedLoad
from tests.rig.interpreter.program import Compiled, compile_instruction, compiled_so_far, only_computes
from tests.rig.interpreter.state import (
    ILLEGAL_INSTRUCTION,
    NEXT,
    Block,
    Fault,
    Path,
    Unsupported,
    Warp,
    as_mask,
    first_lane,
)
from tests.rig.interpreter.synchronisation import BETWEEN_WARPS

SMS, WARPS = 4, 64  # by default, and for each SM
BLOCKS_PER_SM = 32
LARGE, MAP_NORESERVE = 4 << 20, 0x4000
LONGEST_TURN = 24  # instructions that a warp issues before another is chosen


class BadAddress(Exception):
    """The host or the debugger named memory that is not there."""


class Machine:
    """With a seed, warps and divergent lanes run in random order, and registers start with junk."""

    def __init__(self, seed: int | None = None, sms: int = SMS) -> None:
        self.chance = None if seed is None else random.Random(seed)
        self.sms = sms
        self.memory: dict[int, bytearray] = {}  # allocations by address
        self.warps: dict[tuple[int, int], Warp] = {}  # by SM and slot
        self.grid: Launch | None = None
        self.breakpoints: set[int] = set()
        self.faulted = False
        self.faulted_load = FaultedLoad.NOTHING
        self.clock = 0  # a tick for each instruction, and for each nanosecond of sleep
        self.issued = 0
        self.habits = Habits()
        self._in_flight: list[tuple[int, int, Callable[[], None]]] = []  # a heap, by when each will finish
        self._copies = count()
        self._loaded: set[Cubin] = set()

    def allocate(self, address: int, size: int) -> None:
        """A large allocation takes no room until it is touched."""
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
        self.memory[address] = mmap.mmap(-1, size, flags) if size > LARGE else bytearray(size)

    def load(self, cubin: Cubin) -> None:
        """Give a module's variables their memory."""
        if cubin not in self._loaded:
            self._loaded.add(cubin)
            self.memory |= {address: bytearray(data) for address, data in cubin.variables.items()}

    def launch(
        self,
        cubin: Cubin,
        entry: int,
        grid: Dim,
        block: Dim,
        params: bytes,
        shared: int = 0,
        cluster: int = 1,
        only: Iterable[int] | None = None,
    ) -> None:
        """`shared` is dynamic shared memory, and `cluster` a count of blocks along x.

        `only` lists the blocks to run, by linear index, as if the rest had finished or not yet begun.
        """
        self.load(cubin)
        self.grid = Launch(self, cubin, entry, grid, block, params, shared, cluster)
        self._code = compiled_so_far(cubin)
        self._pending = iter(range(math.prod(self.grid.grid)) if only is None else only)
        seats = self.sms * min(BLOCKS_PER_SM, WARPS // self.grid.warps_per_block)
        for first in range(0, seats - cluster + 1, cluster):
            self._start_cluster(range(first, first + cluster))

    def _start_cluster(self, seats: Iterable[int]) -> None:
        indices = list(islice(self._pending, self.grid.cluster))
        blocks = [self.grid.start_block(index, seat) for index, seat in zip(indices, seats, strict=False)]
        for block in blocks:
            block.cluster = blocks
            self.warps |= {(warp.sm, warp.slot): warp for warp in block.warps}

    def leftovers(self) -> Lanes:
        if not self.chance:
            return in_every_lane(0)
        return np.frombuffer(self.chance.randbytes(128), np.uint32).astype(np.uint64)

    def allocation(self, address: int) -> tuple[int, bytearray] | None:
        for start, data in self.memory.items():
            if 0 <= address - start < len(data):
                return start, data
        return None

    def view(self, address: int, size: int) -> memoryview:
        start, data = self.allocation(address) or (address, bytearray())
        if address - start + size > len(data):
            raise BadAddress
        return memoryview(data)[address - start : address - start + size]

    @property
    def faults(self) -> list[Fault]:
        return [warp.fault for warp in self.warps.values() if warp.fault]

    def later(self, finish: Callable[[], None]) -> None:
        """Start a copy, which calls `finish` after some more instructions have issued."""
        ticks = self.habits.copy_time
        if not ticks:
            finish()
            return
        due = self.issued + (self.chance.randint(1, ticks) if self.chance else ticks)
        heapq.heappush(self._in_flight, (due, next(self._copies), finish))

    def _compiled(self, pc: int) -> Compiled:
        if pc not in self._code:
            self._code[pc] = compile_instruction(self.grid.cubin.code[pc].text, self.grid.cubin)
        return self._code[pc]

    def _run_past_barrier(self, warp: Warp, path: Path) -> None:
        """A warp that waits goes on issuing for a while, if it needs only its registers."""
        path.pc += NEXT
        for _ in range(self.habits.past_barrier - 1):
            if len(warp.paths) > 1 or not only_computes(self.grid.cubin.code[path.pc].text):
                return
            guard, run = self._compiled(path.pc)
            path.pc += NEXT
            if lanes := path.lanes & as_mask(guard(warp)) if guard else path.lanes:
                run(warp, lanes)

    def step(self, warp: Warp) -> None:
        """Issue one instruction for the active lanes of a ready warp."""
        path = warp.paths[0]
        pc, issued = path.pc, path.lanes
        guard, run = self._compiled(pc)
        path.pc, path.opened, warp.broken = pc + NEXT, 0, False
        self.clock += 1
        self.issued += 1
        while self._in_flight and self._in_flight[0][0] <= self.issued:
            heapq.heappop(self._in_flight)[-1]()
        lanes = issued & as_mask(guard(warp)) if guard else issued
        if lanes:
            try:
                run(warp, lanes)
            except Unsupported:
                warp.fault = None  # let no earlier fault hide that the interpreter has failed
                warp.raise_fault(ILLEGAL_INSTRUCTION, lanes, message=self.grid.cubin.code[pc].text)
        if self.habits.past_barrier:
            for waiting in warp.paths:
                if waiting.wait and waiting.wait.opcode in BETWEEN_WARPS and waiting.pc == waiting.wait.pc:
                    self._run_past_barrier(warp, waiting)
        if len(warp.paths) > 1:
            warp.follow(self._next_lane(warp, issued))
        elif not warp.paths:
            self._retire(warp)

    def _next_lane(self, warp: Warp, issued: int) -> int:
        """A path keeps its turn until it splits or waits."""
        if warp.halted:
            return first_lane(warp.fault.guilty & warp.alive or warp.active)
        if warp.turn is not None:
            lane, warp.turn = warp.turn, None
            return lane
        if not self.chance:
            return first_lane(issued)
        if warp.active != issued or warp.paths[0].wait:
            return first_lane(self.chance.choice(warp.paths).lanes)
        return first_lane(warp.active)

    def _retire(self, warp: Warp) -> None:
        del self.warps[warp.sm, warp.slot]
        cluster: list[Block] = warp.block.cluster
        if not self.faulted and not any(member.paths for block in cluster for member in block.warps):
            self._start_cluster([block.seat for block in cluster])

    def run(self, limit: int = 10_000_000) -> bool:
        """Run until a warp faults, none can run, or `limit` instructions have issued. Say if it met the limit."""
        while not self.faulted and (ready := [warp for warp in self.warps.values() if warp.ready]):
            if self.chance:
                ready = self.chance.choices(ready, k=len(ready))
            for warp in ready:
                for _ in range(self.chance.randint(1, LONGEST_TURN) if self.chance else LONGEST_TURN):
                    if self.faulted or not warp.ready:
                        break
                    if limit <= 0:
                        return True
                    self.step(warp)
                    limit -= 1
        return False

    def advance(self, warps: list[Warp], until: int | None = None) -> bool:
        """One lockstep round. A warp that reaches a breakpoint breaks; one that was broken moves on."""
        moved = False
        for warp in warps:
            if warp.ready and warp.pc != until:
                if warp.pc in self.breakpoints and (self.habits.reports_again or not warp.broken):
                    warp.broken = True
                else:
                    self.step(warp)
                    moved = True
        return moved
