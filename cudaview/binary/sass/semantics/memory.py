"""The instructions that load and update memory, where each lane has an address of its own."""

from __future__ import annotations

from itertools import takewhile

from cudaview.binary.sass.accesses import Access, data_bytes, ends_of
from cudaview.binary.sass.operands import Constant, Instruction, Memory, NotUnderstood
from cudaview.binary.sass.semantics.effects import (
    Assignment,
    Effects,
    assign,
    constant,
    lifts,
    names,
    require,
    variable,
)
from cudaview.binary.sass.semantics.expressions import (
    Expression,
    Load,
    Number,
    Operator,
    add,
    bitwise,
    extend,
    multiply,
    number,
    pair,
)


def address(access: Access) -> Expression:
    """Gives where a lane touches memory: 64 bits in global and generic space, and 32 bits in the others."""
    bits = 64 if access.space in ("global", "generic") else 32
    terms: list[Expression] = [number(access.offset, bits)]
    for term in access.terms:
        words = [variable(name) for name in term.registers]
        terms.append(multiply(pair(*words) if term.wide else extend(words[0], bits), Number(term.scale, bits)))
    total = add(*terms)
    return bitwise(Operator.AND, total, number(-access.size, bits)) if access.is_partial else total


def _widened(instruction: Instruction, narrow: Expression) -> Expression:
    return extend(narrow, 32, is_signed=bool({"S8", "S16"} & set(instruction.modifiers)))


@lifts("LDC ULDC LDCU")
def load_constant(instruction: Instruction) -> list[Assignment]:
    require(len(instruction.operands) == 2)
    result, source = instruction.operands
    if not isinstance(source, Constant) or source != Constant(source.bank, source.offset, source.index):
        raise NotUnderstood
    size = data_bytes(instruction)
    words = [_widened(instruction, constant(source, 8 * min(size, 4), skip)) for skip in range(0, size, 4)]
    return assign(result, *words)


@lifts("LD LDG LDS LDL")
def load(instruction: Instruction) -> list[Assignment]:
    (access,) = ends_of(instruction)
    require(len(instruction.operands) == 2)
    words = [Load(access.space, address(access), skip, 8 * min(access.size, 4)) for skip in range(0, access.size, 4)]
    return assign(instruction.operands[0], *(_widened(instruction, word) for word in words))


@lifts("ATOM ATOMG ATOMS")
def atomic(instruction: Instruction) -> Effects:
    """Lifts an atomic. What it returns has gone from memory, so no expression gives that."""
    (access,) = ends_of(instruction)
    results = takewhile(lambda operand: not isinstance(operand, Memory), instruction.operands)
    words = 1 if "CAST" in instruction.modifiers else max(1, access.size // 4)  # CAST returns only whether it stored
    return Effects(clobbered=tuple(name for result in results for name in names(result, words)))
