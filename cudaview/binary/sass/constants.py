"""Follows a register back to a number, or to a word of a constant bank plus a number. Pointers to literals are such."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.binary.sass.operands import Instruction, Register
from cudaview.binary.sass.semantics.effects import variable
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operator,
    Variable,
    operands_of,
)
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.ssa import Routines
from cudaview.model.state import BankWord

_MOST_SEARCHES = 32  # for the writers of a register, on the way to one value
_DEEPEST = 16  # copies and additions


class Fixed(NamedTuple):
    """A value that is the same in every thread."""

    word: BankWord | None
    addend: int = 0


def fixed_value(code: Routines, pc: int, register: str) -> Fixed | None:
    """What a register holds just before `pc`, if that is the same on every way there."""
    values = possible_values(code, pc, register)
    return next(iter(values)) if len(values) == 1 else None


def possible_values(code: Routines, pc: int, register: str) -> set[Fixed | None]:
    """What a register may hold just before `pc`. None stands for any value that is not fixed, or was not found."""
    return _Search(code).values(pc, register, _DEEPEST)


def _assigned(instruction: Instruction, register: str) -> Expression | None:
    source = instruction.operands[-1] if instruction.operands else None
    if instruction.opcode == "R2UR" and isinstance(source, Register) and "64" not in instruction.modifiers:
        return variable(source.name)  # every lane has a fixed value, so it does not matter whose is taken
    effects = lift(instruction)
    return effects.value_of(register) if effects else None


class _Search:
    def __init__(self, code: Routines) -> None:
        self._code = code
        self._searches_left = _MOST_SEARCHES

    def values(self, pc: int, register: str, depth: int) -> set[Fixed | None]:
        self._searches_left -= 1
        if not depth or self._searches_left < 0:
            return {None}
        writers, is_unset = self._code.writers(pc, register)
        found: set[Fixed | None] = {None} if is_unset else set()
        for at in writers:
            value = _assigned(self._code.cfg[at], register)
            found |= self._evaluated(at, value, depth - 1) if value else {None}
        return found

    def _evaluated(self, pc: int, value: Expression, depth: int) -> set[Fixed | None]:
        if isinstance(value, Number):
            return {Fixed(None, value.value)}
        if isinstance(value, Variable):
            return self.values(pc, value.name, depth)
        if isinstance(value, ConstantLoad) and value.bits == 32:
            indices = self._evaluated(pc, value.index or Number(0), depth)
            return {
                Fixed(BankWord(value.bank, value.offset + index.addend)) if index and not index.word else None
                for index in indices
            }
        terms = operands_of(value, Operator.ADD)
        if len(terms) == 2 and isinstance(terms[1], Number):
            addend = terms[1].value
            bases = self._evaluated(pc, terms[0], depth)
            return {base and Fixed(base.word, (base.addend + addend) % (1 << 32)) for base in bases}
        return {None}
