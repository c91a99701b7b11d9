"""The wait that a thread may be in, from its PC and the code alone.

It is not known where a GPU shows a warp that waits at a barrier: on it, or some instructions past it. Both count.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from cudaview.analysis.hangs.loops import RetryLoop, RetryLoops, probe_kind
from cudaview.binary.sass.barriers import ALL_LANES, barrier_kind, lane_mask
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.opcodes import Trait
from cudaview.binary.sass.operands import Instruction
from cudaview.binary.sass.registers import read, written
from cudaview.model.program import SASS_BYTES
from cudaview.model.waits import WaitKind

_NEARBY = 32  # instructions
BLOCK_BARRIERS = (WaitKind.BARRIER, WaitKind.NAMED_BARRIER)


class PcPosition(Enum):
    """Where a thread's PC is, beside its wait."""

    __hash__ = object.__hash__

    BEFORE = auto()  # on the WARPSYNC with which a barrier begins
    ON = auto()  # or anywhere in its retry loop
    PAST = auto()


class WaitSite(NamedTuple):
    kind: WaitKind
    pc: int  # of the wait itself
    position: PcPosition = PcPosition.ON
    loop: RetryLoop | None = None


class WaitSites:
    """The waits of one function."""

    def __init__(self, cfg: Cfg) -> None:
        self._cfg, self._loops = cfg, RetryLoops(cfg)

    def at(self, pc: int) -> WaitSite | None:
        """The wait that the instruction at a PC is a part of."""
        cfg, kind = self._cfg, barrier_kind(self._cfg[pc]) or self._cfg[pc].row.wait
        if kind is not WaitKind.RECONVERGENCE and (loop := self._loops.holding(pc) or self._entered_from(pc)):
            return WaitSite(loop.kind, self._entering(loop) or loop.probe, loop=loop)
        if (barrier := self._begun_at(pc)) and (begun := barrier_kind(cfg[barrier])):
            return WaitSite(begun, barrier, PcPosition.BEFORE)
        return WaitSite(kind, pc) if kind and not probe_kind(cfg[pc]) else None  # a probe waits only in a loop

    def behind(self, pc: int) -> WaitSite | None:
        """Finds the barrier that a PC has just passed, with only work on registers since."""
        earlier = self._nearest(pc - SASS_BYTES, -1, lambda at: at.has(Trait.STALLS))
        kind = barrier_kind(self._cfg[earlier])
        return WaitSite(kind, earlier, PcPosition.PAST) if kind and not self._loops.holding(earlier) else None

    def _nearest(self, start: int, direction: int, test: Callable[[Instruction], object]) -> int:
        """Gives the first instruction that passes a test, going one way from `start`. 0 if none is near."""
        near = range(start, start + direction * _NEARBY * SASS_BYTES, direction * SASS_BYTES)
        return next((pc for pc in near if test(self._cfg[pc])), 0)

    def _begun_at(self, pc: int) -> int:
        """Finds the barrier that a WARPSYNC may belong to. Optimised code puts other work between the two."""
        if lane_mask(self._cfg[pc]) != ALL_LANES:
            return 0
        return self._nearest(
            pc + SASS_BYTES,
            1,
            lambda at: at.opcode in ("BAR", "UCGABAR_WAIT") or at.row.transfer or at.has(Trait.COLLECTIVE),
        )

    def _entering(self, loop: RetryLoop) -> int | None:
        """Finds the first try of an mbarrier, where ptxas has moved the retries to the end of the function."""
        cfg = self._cfg
        branches = [pc for pc in cfg.jumps_to.get(min(loop.body), ()) if pc not in loop.body]
        if loop.kind is not WaitKind.MBARRIER or len(branches) != 1:
            return None
        tested = read(cfg[branches[0]])
        earlier = self._nearest(branches[0] - SASS_BYTES, -1, lambda at: tested & written(at))
        return earlier if cfg[earlier].row.wait is WaitKind.MBARRIER else None

    def _entered_from(self, pc: int) -> RetryLoop | None:
        """Finds the retries of a first try that stands at a PC, or just before it."""
        cfg, tries = self._cfg, (pc, pc - SASS_BYTES)
        if not any("TRYWAIT" in cfg[near].modifiers for near in tries):
            return None
        later = self._nearest(pc, 1, lambda at: at.has(Trait.STALLS) and "TRYWAIT" not in at.modifiers)
        loop = self._loops.holding(cfg.target(later) or 0) if cfg[later].opcode == "BRA" else None
        return loop if loop and self._entering(loop) in tries else None
