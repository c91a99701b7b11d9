"""Where one instruction sends a thread."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from cudaview.binary.sass.opcodes import Transfer
from cudaview.binary.sass.operands import Immediate, Instruction, Predicate
from cudaview.model.program import SASS_BYTES

_BY_THE_WARP = {"DIV", "CONV", "ANY"}  # with these, whether a lane jumps depends on the other lanes


class Control(NamedTuple):
    transfer: Transfer
    distance: int | None  # in bytes, to a target in its own function
    conditions: tuple[Predicate, ...]  # it is taken if all of these hold
    is_undecided: bool  # it may not be taken even then
    is_absolute_call: bool


def written_target(instruction: Instruction) -> int | None:
    """Gives the target as the listing has it: an address, or an offset into the function."""
    last = instruction.operands[-1] if instruction.operands else None
    return last.value if isinstance(last, Immediate) else None


def control_of(instruction: Instruction, pc: int, entry: int, pcs: Container[int]) -> Control:
    """Decodes a jump, a call or an end, in the function that starts at `entry` and has these PCs."""
    transfer, written = instruction.row.transfer, written_target(instruction)
    assert transfer
    tests = (test for test in (instruction.guard, *instruction.operands) if isinstance(test, Predicate))
    conditions = tuple(test for test in tests if test.negated or not test.is_constant)
    is_absolute = transfer is Transfer.CALL and (len(instruction.operands) > 1 or "REL" not in instruction.modifiers)
    is_direct = transfer in (Transfer.JUMP, Transfer.CALL) and not is_absolute
    targets = (written, entry + written) if is_direct and written is not None else ()
    distance = next((target - pc for target in targets if target in pcs), None)
    # Code for sm_80 leaves a long loop by a call over the branch back. That never returns, so it is a jump.
    if conditions and distance == 2 * SASS_BYTES:
        transfer = Transfer.JUMP
    is_undecided = not instruction.is_understood or not _BY_THE_WARP.isdisjoint(instruction.modifiers)
    return Control(transfer, distance, conditions, is_undecided, is_absolute)
