"""A GPU: its memory, its resident warps, and the issue of one warp's instruction."""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.emulator.launch import Launch
from cudaview.emulator.memory import FaultedLoad, Listener
from cudaview.emulator.program import Compiled, compile_instruction, compiled_so_far, only_computes
from cudaview.emulator.state import ILLEGAL_INSTRUCTION, NEXT, Fault, Path, Unsupported, Warp, as_mask
from cudaview.emulator.synchronisation import BETWEEN_WARPS
from cudaview.model.gpu import lowest_bit

WARPS, BLOCKS_PER_SM = 64, 32  # for each SM


@dataclass(frozen=True)
class Timing:
    """What a real GPU may do either way."""

    past_barrier: int = 0  # the PC of a warp that waits is on the barrier, or up to this many instructions past it
    copy_time: int = 0  # the most ticks that an asynchronous copy takes
    takes_turns: bool = False  # lanes that poll let the warp's others run, even on a machine with no seed


class Machine:
    """With a seed, divergent lanes run in random order, and registers start with junk. NumPy's warnings must be off."""

    grid: Launch  # the latest

    def __init__(self, seed: int | None = None, sms: int = 1) -> None:
        self.chance = None if seed is None else random.Random(seed)
        self.sms = sms
        self.memory: dict[int, Any] = {}  # allocations by address, as anything that holds bytes
        self.warps: dict[tuple[int, int], Warp] = {}  # by SM and slot
        self.faulted = False
        self.faulted_load = FaultedLoad.NOTHING
        self.clock = 0  # a tick for each instruction, and for each nanosecond of sleep
        self.issued = 0
        self.habits = Timing()
        self.on_store: Listener | None = None
        self.on_load: Listener | None = None
        self._in_flight: list[tuple[int, int, Callable[[], None]]] = []  # a heap, by when each will finish
        self._copies = count()
        self._pending: Iterator[int] = iter(())

    def start(self, launch: Launch, only: Iterable[int] | None = None) -> None:
        """`only` lists the blocks to run, by linear index, as if the rest had finished or not yet begun."""
        self.grid, self._code = launch, compiled_so_far(launch.module)
        self._pending = iter(range(math.prod(launch.grid)) if only is None else only)
        seats = self.sms * min(BLOCKS_PER_SM, WARPS // launch.warps_per_block)
        for first in range(0, seats - launch.cluster + 1, launch.cluster):
            self._start_cluster(range(first, first + launch.cluster))

    def _start_cluster(self, seats: Iterable[int]) -> None:
        indices = list(islice(self._pending, self.grid.cluster))
        blocks = [self.grid.start_block(index, seat) for index, seat in zip(indices, seats, strict=False)]
        for block in blocks:
            block.cluster = blocks
            self.warps |= {(warp.sm, warp.slot): warp for warp in block.warps}

    # What lies outside a block

    def leftovers(self) -> Lanes:
        if not self.chance:
            return in_every_lane(0)
        return np.frombuffer(self.chance.randbytes(128), np.uint32).astype(np.uint64)

    def allocation(self, address: int) -> tuple[int, Any] | None:
        for start, data in self.memory.items():
            if 0 <= address - start < len(data):
                return start, data
        return None

    def unknown_constant(self, bank: int, offset: int, size: int) -> bytes:
        raise Unsupported(f"c[{bank:#x}][{offset:#x}]")

    def time(self) -> int:
        return self.clock

    def meets_other_blocks(self) -> None:
        """Hears of a read of global memory that is meant to see what others write."""

    def later(self, finish: Callable[[], None]) -> None:
        """Starts a copy, which calls `finish` after some more instructions have issued."""
        ticks = self.habits.copy_time
        if not ticks:
            finish()
            return
        due = self.issued + (self.chance.randint(1, ticks) if self.chance else ticks)
        heapq.heappush(self._in_flight, (due, next(self._copies), finish))

    # Issuing

    @property
    def faults(self) -> list[Fault]:
        return [warp.fault for warp in self.warps.values() if warp.fault]

    def compiled(self, pc: int) -> Compiled:
        if pc not in self._code:
            self._code[pc] = compile_instruction(self.grid.module.text_at(pc), self.grid.module)
        return self._code[pc]

    def _run_past_barrier(self, warp: Warp, path: Path) -> None:
        """A warp that waits goes on issuing for a while, if it needs only its registers."""
        path.pc += NEXT
        for _ in range(self.habits.past_barrier - 1):
            if len(warp.paths) > 1 or not only_computes(self.grid.module.text_at(path.pc)):
                return
            guard, run = self.compiled(path.pc)
            path.pc += NEXT
            if lanes := path.lanes & as_mask(guard(warp)) if guard else path.lanes:
                run(warp, lanes)

    def step(self, warp: Warp) -> None:
        """Issues one instruction for the active lanes of a ready warp."""
        path = warp.paths[0]
        pc, issued = path.pc, path.lanes
        guard, run = self.compiled(pc)
        path.pc, path.opened, warp.broken = pc + NEXT, 0, False
        self.clock += 1
        self.issued += 1
        while self._in_flight and self._in_flight[0][0] <= self.issued:
            heapq.heappop(self._in_flight)[-1]()
        lanes = issued & as_mask(guard(warp)) if guard else issued
        if lanes:
            try:
                run(warp, lanes)
            except Unsupported as lacking:
                warp.fault = None  # let no earlier fault hide that the emulator has failed
                warp.raise_fault(ILLEGAL_INSTRUCTION, lanes, message=str(lacking) or self.grid.module.text_at(pc))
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
        if warp.halted and warp.fault:
            return lowest_bit(warp.fault.guilty & warp.alive or warp.active)
        if warp.turn is not None:
            lane, warp.turn = warp.turn, None
            return lane
        if not self.chance:
            return lowest_bit(issued)
        if warp.active != issued or warp.paths[0].wait:
            return lowest_bit(self.chance.choice(warp.paths).lanes)
        return lowest_bit(warp.active)

    def _retire(self, warp: Warp) -> None:
        self.warps.pop((warp.sm, warp.slot), None)
        cluster = warp.block.cluster
        if not self.faulted and not any(member.paths for block in cluster for member in block.warps):
            self._start_cluster([block.seat for block in cluster])
