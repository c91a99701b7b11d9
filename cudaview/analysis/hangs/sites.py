"""The wait that a thread may be in, from its PC and the code alone.

It is not known where a GPU shows a warp that waits at a barrier: on it, or some instructions past it. Both count.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple

from cudaview.analysis.hangs.loops import RetryLoop, RetryLoops
from cudaview.binary import sass
from cudaview.binary.sass.flow import Flow
from cudaview.model.gpu import LANES
from cudaview.model.program import SASS_BYTES
from cudaview.model.waits import WaitKind

_NEARBY = 32  # instructions
_ALL_LANES = (1 << LANES) - 1
# A warp that waits at a barrier issues no instruction that touches memory, branches or synchronises.
_NOT_REGISTER_ONLY = re.compile(
    r"LD(?!C)|ST|RED|ATOM|SU|TEX|TLD|SYNCS|ARRIVES|UBLK|UTMA|UTC|UCGABAR|MEMBAR|FENCE|BAR|BRA|BRX|JM|CALL|RET|EXIT|BPT"
    r"|BSYNC|WARPSYNC|WARPGROUP|SHFL|NANOSLEEP|DEPBAR|ACQBULK|USETMAXREG|.GMMA|$"
)
_ENDS_A_PRELUDE = re.compile(r"BRA|BRX|JM|CALL|RET|EXIT|BPT|BSYNC|WARPSYNC|SHFL|VOTE|MATCH|REDUX|ENDCOLLECTIVE|$")
_ON_THE_SPOT = {
    "NANOSLEEP": WaitKind.SLEEP,
    "DEPBAR": WaitKind.ASYNC_COPY,
    "ACQBULK": WaitKind.EARLIER_KERNEL,
    "BSYNC": WaitKind.RECONVERGENCE,
}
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


def barrier_operands(text: str) -> tuple[str, ...]:
    """The id of a BAR, and its count of threads if it has one."""
    return tuple(operand for operand in sass.decoded(text).operands if "P" not in operand)


def barrier_kind(text: str) -> WaitKind | None:
    """BAR.ARV is none, since it does not wait."""
    _, name, modifiers, _ = sass.decoded(text)
    if name == "UCGABAR_WAIT":
        return WaitKind.CLUSTER_BARRIER
    if name != "BAR" or not {"SYNC", "RED"} & set(modifiers):
        return None
    return WaitKind.BARRIER if len(barrier_operands(text)) == 1 else WaitKind.NAMED_BARRIER


class Sites:
    """The waits of one function."""

    def __init__(self, flow: Flow) -> None:
        self._flow, self._loops = flow, RetryLoops(flow)

    def at(self, pc: int) -> WaitSite | None:
        """The wait that the instruction at a PC is a part of."""
        flow, text = self._flow, self._flow.text.get(pc, "")
        _, name, modifiers, _ = sass.decoded(text)
        if name == "BSYNC":
            return WaitSite(WaitKind.RECONVERGENCE, pc)
        if loop := self._loops.holding(pc) or self._entered_from(pc):
            return WaitSite(loop.kind, self._entering(loop) or loop.probe, loop=loop)
        if kind := barrier_kind(text):
            return WaitSite(kind, pc)
        if name == "WARPSYNC":
            barrier = self._begun_at(pc)
            kind = barrier_kind(flow.text[barrier]) if barrier else None
            return (
                WaitSite(kind, barrier, PcPosition.BEFORE)
                if kind and barrier
                else WaitSite(WaitKind.WARP_COLLECTIVE, pc)
            )
        if name == "WARPGROUP" and "DEPBAR" in modifiers:
            return WaitSite(WaitKind.TENSOR_CORE, pc)
        if name == "DEPBAR" and "LE" not in modifiers:  # an ordinary wait for a register
            return None
        return WaitSite(_ON_THE_SPOT[name], pc) if name in _ON_THE_SPOT else None

    def behind(self, pc: int) -> WaitSite | None:
        """The barrier that a PC has just passed, with only work on registers since."""
        for earlier in range(pc - SASS_BYTES, pc - _NEARBY * SASS_BYTES, -SASS_BYTES):
            if kind := barrier_kind(self._flow.text.get(earlier, "")):
                loop = self._loops.holding(earlier)
                return None if loop else WaitSite(kind, earlier, PcPosition.PAST)
            if _NOT_REGISTER_ONLY.match(self._flow.name(earlier)):
                break
        return None

    def _begun_at(self, pc: int) -> int | None:
        """The barrier that a WARPSYNC belongs to. Optimised code puts other work between the two."""
        text = self._flow.text[pc]
        if sass.lane_mask(text) != _ALL_LANES:
            return None
        for later in range(pc + SASS_BYTES, pc + _NEARBY * SASS_BYTES, SASS_BYTES):
            if self._flow.name(later) in ("BAR", "UCGABAR_WAIT"):
                return later
            if _ENDS_A_PRELUDE.match(self._flow.name(later)):
                break
        return None

    def _entering(self, loop: RetryLoop) -> int | None:
        """The first try of an mbarrier, where ptxas has moved the retries to the end of the function."""
        flow = self._flow
        branches = [pc for pc in flow.jumps_to.get(min(loop.body), ()) if pc not in loop.body]
        if loop.kind is not WaitKind.MBARRIER or len(branches) != 1:
            return None
        tested = sass.read(flow.text[branches[0]])
        for earlier in range(branches[0] - SASS_BYTES, branches[0] - _NEARBY * SASS_BYTES, -SASS_BYTES):
            text = flow.text.get(earlier, "")
            if tested & sass.written(text):
                return earlier if "PHASECHK" in text else None
        return None

    def _entered_from(self, pc: int) -> RetryLoop | None:
        """The retries of a first try that stands at a PC, or just before it."""
        flow = self._flow
        if not any("TRYWAIT" in flow.text.get(near, "") for near in (pc, pc - SASS_BYTES)):
            return None
        for later in range(pc, pc + _NEARBY * SASS_BYTES, SASS_BYTES):
            if flow.name(later) == "BRA":
                loop = self._loops.holding((flow.after(later) or [later])[0])
                return loop if loop and self._entering(loop) in (pc, pc - SASS_BYTES) else None
            if "TRYWAIT" not in flow.text.get(later, "") and _NOT_REGISTER_ONLY.match(flow.name(later)):
                break
        return None
