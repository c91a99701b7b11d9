"""Gives the effects of an instruction, or says that it is not understood."""

from __future__ import annotations

from functools import lru_cache

from cudaview.binary.sass.opcodes import Trait
from cudaview.binary.sass.operands import Instruction, NotUnderstood
from cudaview.binary.sass.semantics import arithmetic, bits, memory  # noqa: F401 - they fill LIFTERS
from cudaview.binary.sass.semantics.effects import LIFTERS, Effects


@lru_cache(1 << 16)
def lift(instruction: Instruction) -> Effects | None:
    """Gives what an instruction does to registers and predicates, or None if it is not wholly understood.

    It understands integer, predicate, move and plain memory instructions. Floating point, votes, calls, and tensor
    and mbarrier instructions give None. Where an instruction goes next is no part of its effects.
    """
    if not instruction.is_understood:
        return None
    if instruction.opcode not in LIFTERS:
        return (
            None if instruction.row.results or instruction.row.transfer or instruction.has(Trait.VISIBLE) else Effects()
        )
    try:
        effects = LIFTERS[instruction.opcode](instruction)
    except NotUnderstood:
        return None
    return effects if isinstance(effects, Effects) else Effects(tuple(effects))
