"""Ways to take an expression apart."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Load,
    Number,
    Operation,
    Operator,
    SpecialRegister,
    add,
    low,
    multiply,
    number,
    operands_of,
    signed,
)

EXTENSIONS = (Operator.SIGN_EXTEND, Operator.ZERO_EXTEND)

Term = tuple[Expression, int]  # with its constant factor
Parts = Callable[[Expression], Sequence[Expression]]


def parts_of(expression: Expression) -> Sequence[Expression]:
    if isinstance(expression, Operation):
        return expression.operands
    if isinstance(expression, Load):
        return (expression.address,)
    if isinstance(expression, ConstantLoad) and expression.index:
        return (expression.index,)
    return ()


def walk(roots: Iterable[Expression], parts: Parts = parts_of) -> list[Expression]:
    """Lists everything under some roots, once each, with the parts of a value before the value."""
    return postorder(roots, parts)


class Sum(NamedTuple):
    """A value as `constant + factor * term + ...`. Its numbers are signed."""

    factors: dict[Expression, int]  # by term
    constant: int
    bits: int

    def without(self, term: Expression) -> Sum:
        factors = {other: factor for other, factor in self.factors.items() if other != term}
        return Sum(factors, self.constant, self.bits)

    def expression(self) -> Expression:
        terms = [multiply(term, number(factor, self.bits)) for term, factor in self.factors.items()]
        return add(*terms, number(self.constant, self.bits))


def as_sum(expression: Expression, is_addition: Callable[[Operation], bool] = lambda _: False) -> Sum:
    """Multiplies out every constant factor. `is_addition` may say that another operation, such as an OR, only adds."""
    bits, factors, constant = expression.bits, Counter[Expression](), 0
    waiting = [(expression, 1)]
    while waiting:
        part, factor = waiting.pop()
        if isinstance(part, Number):
            constant += factor * part.value
        elif not isinstance(part, Operation):
            factors[part] += factor
        elif part.operator is Operator.ADD or is_addition(part):
            waiting += [(operand, factor) for operand in reversed(part.operands)]
        elif part.operator is Operator.NOT and bits > 1:
            waiting += [(part.operands[0], -factor), (Number(1, bits), -factor)]
        elif (scale := _constant_scale(part)) is not None:
            waiting.append((part.operands[0], factor * scale))
        else:
            factors[part] += factor
    wrapped = {term: signed(factor % (1 << bits), bits) for term, factor in factors.items() if factor % (1 << bits)}
    return Sum(wrapped, signed(constant % (1 << bits), bits), bits)


def _constant_scale(operation: Operation) -> int | None:
    last = operation.operands[-1]
    if operation.operator is Operator.NEGATE:
        return -1
    if operation.operator is Operator.MULTIPLY and isinstance(last, Number):
        return last.value
    if operation.operator is Operator.SHIFT_LEFT and isinstance(last, Number) and last.value < operation.bits:
        return 1 << last.value
    return None


def lower_word(expression: Expression) -> Expression:
    """The low 32 bits of a value, as sums and products of words. No carry reaches them, so no idiom is needed."""
    if not isinstance(expression, Operation):
        return low(expression)
    operator, operands = expression.operator, expression.operands
    if operator in (Operator.ADD, Operator.MULTIPLY, Operator.NEGATE):
        return Operation(operator, tuple(map(lower_word, operands)), 32)
    if operator is Operator.SHIFT_LEFT:
        return Operation(operator, (lower_word(operands[0]), operands[1]), 32)
    is_resized = operator in (Operator.PAIR, Operator.LOW, Operator.ZERO_EXTEND, Operator.SIGN_EXTEND)
    return lower_word(operands[0]) if is_resized and min(operands[0].bits, expression.bits) >= 32 else low(expression)


def bare(value: Expression) -> Expression:
    """A value without the widening round it."""
    while isinstance(value, Operation) and value.operator in EXTENSIONS:
        value = value.operands[0]
    return value


def factored(term: Expression) -> tuple[int, Expression]:
    """The constant inside a 64-bit product, and the rest. A loop's step is a stride times the size of an element."""
    operands = operands_of(term, Operator.MULTIPLY) if term.bits == 64 else ()
    if not operands:
        return 1, term
    constant, rest = 1, []
    for total in map(as_sum, operands):
        common = math.gcd(total.constant, *total.factors.values()) or 1
        factors = {part: factor // common for part, factor in total.factors.items()}
        rest.append(Sum(factors, total.constant // common, 64).expression())
        constant *= common
    return constant, multiply(*rest)


def is_of_thread(value: Expression) -> bool:
    """Whether a value is made from nothing but the thread's id and numbers."""
    leaves = [part for part in walk([value]) if not parts_of(part) and not isinstance(part, Number)]
    return all(isinstance(leaf, SpecialRegister) and leaf.name.startswith(("SR_TID", "SR_LANEID")) for leaf in leaves)
