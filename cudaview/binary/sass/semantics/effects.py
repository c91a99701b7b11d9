"""What one instruction does, and how its operands are read and written."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from cudaview.binary.sass import operands as sass
from cudaview.binary.sass.operands import NotUnderstood
from cudaview.binary.sass.semantics.expressions import (
    TRUE,
    ConstantLoad,
    Expression,
    Number,
    Operator,
    Symbol,
    Variable,
    add,
    apply,
    compare,
    high,
    invert,
    low,
    negate,
    number,
    pair,
)


class Assignment(Struct, frozen=True):
    name: str  # a register or a predicate, and never RZ or PT
    value: Expression


class Effects(Struct, frozen=True):
    """What an instruction writes, where its guard holds. All values are worked out first, and then all are assigned."""

    assignments: tuple[Assignment, ...] = ()
    clobbered: tuple[str, ...] = ()  # these are written too, with values that no expression gives

    def value_of(self, register: str) -> Expression | None:
        return next((assignment.value for assignment in self.assignments if assignment.name == register), None)


Lifter = Callable[[sass.Instruction], list[Assignment] | Effects]
_Lifter = TypeVar("_Lifter", bound=Lifter)
LIFTERS: dict[str, Lifter] = {}


def lifts(opcodes: str) -> Callable[[_Lifter], _Lifter]:
    """Marks a function as the semantics of some opcodes, which have spaces between them."""

    def register(lifter: _Lifter) -> _Lifter:
        LIFTERS.update(dict.fromkeys(opcodes.split(), lifter))
        return lifter

    return register


def require(condition: object) -> None:
    if not condition:
        raise NotUnderstood


def allow_modifiers(instruction: sass.Instruction, known: str) -> None:
    """Refuses an instruction that has any modifier but these, which have spaces between them."""
    require(set(instruction.modifiers) <= set(known.split()))


def variable(name: str) -> Expression:
    if name.endswith("Z"):
        return Number(0)
    if name.endswith("T"):
        return TRUE
    return Variable(name, 1 if "P" in name else 32)


def truth(operand: sass.Operand) -> Expression:
    """The value of a predicate, or of a register's sign."""
    if isinstance(operand, sass.Register) and operand == sass.Register(operand.name, suffixes=("SIGN",)):
        return compare(Operator.SIGNED_LESS, variable(operand.name), Number(0))
    if not isinstance(operand, sass.Predicate):
        raise NotUnderstood
    return invert(variable(operand.name)) if operand.negated else variable(operand.name)


def word(operand: sass.Operand) -> Expression:
    """The 32-bit integer that an operand gives, with its sign applied."""
    if isinstance(operand, sass.Immediate):
        require(-(1 << 31) <= operand.value < 1 << 32)
        return number(operand.value)
    if isinstance(operand, sass.Relocation):
        address = add(Symbol(operand.symbol, operand.label), number(operand.offset, 64))
        return high(address) if operand.high else low(address)
    if isinstance(operand, sass.Register):
        return _with_sign(variable(operand.name), operand)
    if isinstance(operand, sass.Constant):
        return _with_sign(constant(operand), operand)
    raise NotUnderstood


def double_word(operand: sass.Operand) -> Expression:
    """The 64-bit integer that starts at an operand."""
    if isinstance(operand, sass.Immediate):
        return number(operand.value, 64)
    if isinstance(operand, sass.Register):
        return _with_sign(register_pair(operand), operand)
    if isinstance(operand, sass.Constant):
        return _with_sign(pair(constant(operand), constant(operand, skip=4)), operand)
    raise NotUnderstood


def register_pair(register: sass.Register) -> Expression:
    low_name, high_name = register.span(2)
    return pair(variable(low_name), variable(high_name))


def _with_sign(value: Expression, operand: sass.Register | sass.Constant) -> Expression:
    require(not operand.suffixes or operand.suffixes == (str(value.bits),))
    if operand.absolute:
        value = apply(Operator.ABSOLUTE, value)
    if operand.negated:
        return negate(value)
    return invert(value) if operand.inverted else value


def constant(operand: sass.Constant, bits: int = 32, skip: int = 0) -> Expression:
    if not isinstance(operand.bank, int):
        raise NotUnderstood
    index = word(operand.index) if operand.index and not operand.index.is_zero else None
    return ConstantLoad(operand.bank, operand.offset + skip, index, bits)


def float_bits(operand: sass.Operand, form: str) -> int:
    """The bits of a decimal operand. `form` is the struct module's letter for its width."""
    if not isinstance(operand, sass.Float) or operand.value != operand.value:  # the text hides the bits of a NaN
        raise NotUnderstood
    try:
        return int.from_bytes(struct.pack("<" + form, operand.value), "little")
    except OverflowError:
        raise NotUnderstood from None


def immediate(operand: sass.Operand) -> int:
    if not isinstance(operand, sass.Immediate) or operand.value < 0:
        raise NotUnderstood
    return operand.value


def names(destination: sass.Operand, count: int = 1) -> tuple[str, ...]:
    """The registers, or the one predicate, that a result of `count` words goes to. RZ and PT discard it."""
    if isinstance(destination, sass.Predicate) and not destination.negated:
        return () if destination.is_constant else (destination.name,)
    if not isinstance(destination, sass.Register) or destination != sass.Register(destination.name):
        raise NotUnderstood
    return () if destination.is_zero else destination.span(count)


def assign(destination: sass.Operand, *values: Expression) -> list[Assignment]:
    """Gives a predicate its value, or fills consecutive registers. A value of 64 bits fills two."""
    words: list[Expression] = []
    for value in values:
        require((value.bits == 1) == isinstance(destination, sass.Predicate))
        words += [low(value), high(value)] if value.bits == 64 else [value]
    return [Assignment(name, value) for name, value in zip(names(destination, len(words)), words, strict=False)]
