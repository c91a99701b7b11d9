"""The operands of the instructions at which threads meet."""

from __future__ import annotations

from cudaview.binary.sass.operands import Immediate, Instruction, Predicate, Register
from cudaview.model.waits import WaitKind

ALL_LANES = 0xFFFFFFFF


def named_values(instruction: Instruction) -> list[int | str]:
    """Gives a BAR's id and its count of threads, or a WARPSYNC's mask: each a number, or the register that holds it."""
    values = (operand for operand in instruction.operands if not isinstance(operand, Predicate))
    return [at.value if isinstance(at, Immediate) else at.name if isinstance(at, Register) else "" for at in values]


def barrier_kind(instruction: Instruction) -> WaitKind | None:
    """Says which kind of barrier an instruction waits at, if any. BAR.ARV does not wait."""
    kind = instruction.row.wait
    if kind is WaitKind.BARRIER and len(named_values(instruction)) != 1:
        return WaitKind.NAMED_BARRIER
    return kind if kind in (WaitKind.BARRIER, WaitKind.CLUSTER_BARRIER) else None


def lane_mask(instruction: Instruction) -> int | str | None:
    """Gives the lanes that a WARPSYNC names: a number, or the register that holds it."""
    if instruction.opcode != "WARPSYNC":
        return None
    return ALL_LANES if "ALL" in instruction.modifiers else next(iter(named_values(instruction)), None)


def blocks(instruction: Instruction) -> bool:
    """Whether every lane that stands on an instruction waits there for others."""
    return instruction.row.wait in (WaitKind.BARRIER, WaitKind.WARP_COLLECTIVE) and not instruction.guard
