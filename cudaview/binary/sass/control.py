"""Where an instruction sends a thread. Every control-flow graph takes its edges from here."""

from __future__ import annotations

import re
from collections.abc import Container
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cudaview.binary.sass.operands import Immediate, Predicate, parse
from cudaview.model.program import SASS_BYTES


class Transfer(Enum):
    JUMP = auto()
    INDIRECT_JUMP = auto()
    CALL = auto()
    RETURN = auto()
    END = auto()  # of the thread


_TRANSFERS = {
    **dict.fromkeys(("BRA", "JMP"), Transfer.JUMP),
    **dict.fromkeys(("BRX", "BRXU", "JMX", "JMXU"), Transfer.INDIRECT_JUMP),
    "CALL": Transfer.CALL,
    "RET": Transfer.RETURN,
    **dict.fromkeys(("EXIT", "KILL", "BPT.TRAP"), Transfer.END),
}
MNEMONICS = rf"({'|'.join(map(re.escape, _TRANSFERS))})\b"
_CONTROL = re.compile(rf"\s*(?:@\S+ +)?{MNEMONICS}")
_BY_THE_WARP = {"DIV", "CONV", "ANY"}  # with these, whether a lane jumps depends on the other lanes


class Control(NamedTuple):
    transfer: Transfer
    written: int | None = None  # its target: an address, or an offset into the function
    conditions: tuple[Predicate, ...] = ()  # it is taken if all of these hold
    is_undecided: bool = False  # it may not be taken even then
    is_absolute_call: bool = False

    @property
    def may_fall_through(self) -> bool:
        return bool(self.conditions) or self.is_undecided

    def target(self, entry: int, pcs: Container[int]) -> int | None:
        """Gives where it leads among some PCs. `entry` is that of its function."""
        goals = () if self.written is None else (self.written, entry + self.written)
        return next((goal for goal in goals if goal in pcs), None)

    def at(self, pc: int, entry: int) -> Control:
        """Code for sm_80 leaves a long loop by a call over the branch back. That never returns, so it is a jump."""
        is_near = self.transfer is Transfer.CALL and self.conditions and not self.is_absolute_call
        return self._replace(transfer=Transfer.JUMP) if is_near and self.target(entry, [pc + 2 * SASS_BYTES]) else self


@lru_cache(1 << 16)
def control_of(text: str) -> Control | None:
    """Gives None for an instruction that only leads to the next."""
    if not (match := _CONTROL.match(text)):
        return None
    transfer, instruction = _TRANSFERS[match[1]], parse(text)
    if not instruction:
        return Control(transfer, is_undecided=True)
    last = instruction.operands[-1] if instruction.operands else None
    tests = (test for test in (instruction.guard, *instruction.operands) if isinstance(test, Predicate))
    return Control(
        transfer,
        last.value if isinstance(last, Immediate) else None,
        tuple(test for test in tests if test.negated or not test.is_constant),
        bool(_BY_THE_WARP & set(instruction.modifiers)),
        transfer is Transfer.CALL and (len(instruction.operands) > 1 or "REL" not in instruction.modifiers),
    )
