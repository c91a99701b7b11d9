"""Arithmetic on values of which only some bits are known, forwards and backwards, for many lanes at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from cudaview.binary.sass.semantics.evaluation import LANES, Lanes, function_of, in_every_lane
from cudaview.binary.sass.semantics.expressions import Operation, Operator

ZERO, ONE, ALL = in_every_lane(0), in_every_lane(1), in_every_lane((1 << 64) - 1)
_WORD, _WORD_BITS = in_every_lane(0xFFFFFFFF), in_every_lane(32)
_MOVING = (Operator.ZERO_EXTEND, Operator.SIGN_EXTEND, Operator.LOW, Operator.HIGH, Operator.PAIR)
_STEERED = (  # these move the bits of their first operand, as their second says
    Operator.SHIFT_LEFT,
    Operator.SHIFT_RIGHT,
    Operator.SIGNED_SHIFT_RIGHT,
    Operator.PERMUTE_BYTES,
    Operator.FROM_LANE,
)


class Bits(NamedTuple):
    value: Lanes  # zero where it is not known
    unknown: Lanes  # a mask of bits

    @property
    def is_whole(self) -> bool:
        return self.unknown is ZERO or not self.unknown.any()

    def of_lane(self, lane: int) -> int | None:
        return None if self.unknown[lane] else int(self.value[lane])


def ones(bits: int) -> Lanes:
    return in_every_lane((1 << bits) - 1)


def known(value: Lanes) -> Bits:
    return Bits(value, ZERO)


def nothing(bits: int) -> Bits:
    return Bits(ZERO, ones(bits))


def masked(value: Lanes, unknown: Lanes, bits: int) -> Bits:
    return Bits(value & ~unknown & ones(bits), unknown & ones(bits))


def by_lane(values: Mapping[int, int | None], bits: int) -> Bits:
    """Makes known bits from each lane's value, if it has one. A predicate is true for any value but zero."""
    listed = [values.get(lane) for lane in range(LANES)]
    value = np.array([number or 0 for number in listed], np.uint64)
    unknown = np.where([number is None for number in listed], ALL, ZERO)
    return masked(np.minimum(value, ONE) if bits == 1 else value, unknown, bits)


def _upwards(unknown: Lanes) -> Lanes:
    """A bit that is not known can carry into every bit above it."""
    return unknown | -unknown


def _all_if_any(unknown: Lanes) -> Lanes:
    return np.where(unknown, ALL, ZERO)


def _lowest_bit(value: Lanes) -> Lanes:
    return value & -value


def forwards(operation: Operation, operands: Sequence[Bits]) -> Bits:
    """What is known of an operation's result."""
    operator, function = operation.operator, function_of(operation)
    value = function(*(operand.value for operand in operands))
    if all(operand.unknown is ZERO for operand in operands):
        return known(value)
    first, last = operands[0], operands[-1]
    anywhere = reduce(np.bitwise_or, (operand.unknown for operand in operands))
    if operator in _MOVING:
        unknown = function(*(operand.unknown for operand in operands))
    elif operator in _STEERED:
        unknown = function(first.unknown, last.value) | _all_if_any(last.unknown)
    elif operator in (Operator.ADD, Operator.NEGATE):
        unknown = _upwards(anywhere)
    elif operator is Operator.MULTIPLY:
        from_first = _upwards(first.unknown) * _lowest_bit(last.value | last.unknown)
        unknown = from_first | _upwards(last.unknown) * _lowest_bit(first.value | first.unknown)
    elif operator in (Operator.XOR, Operator.NOT):
        unknown = anywhere
    elif operator is Operator.AND:
        unknown = anywhere & (first.value | first.unknown) & (last.value | last.unknown)
    elif operator is Operator.OR:
        unknown = anywhere & ~value
    elif operator is Operator.SELECT:
        _, if_true, if_false = operands
        either = if_true.unknown | if_false.unknown | (if_true.value ^ if_false.value)
        unknown = np.where(first.unknown, either, np.where(first.value, if_true.unknown, if_false.unknown))
    else:
        unknown = _all_if_any(anywhere)
    return masked(value, unknown, operation.bits)


def backwards(operation: Operation, result: Bits, operands: Sequence[Bits]) -> Iterator[tuple[int, Bits]]:
    """What a result tells of each operand that is not wholly known, by the operand's position."""
    for position, operand in enumerate(operands):
        if operand.unknown is not ZERO:
            others = [*operands[:position], *operands[position + 1 :]]
            if found := _operand(operation, position, result, others):
                yield position, masked(found.value, found.unknown, operation.operands[position].bits)


def _operand(operation: Operation, position: int, result: Bits, others: Sequence[Bits]) -> Bits | None:
    operator, (value, unknown) = operation.operator, result
    other, beyond = others[0] if others else known(ZERO), ~ones(operation.bits)
    match operator:
        case Operator.ADD:
            total = reduce(np.add, (term.value for term in others))
            return Bits(value - total, _upwards(reduce(np.bitwise_or, (term.unknown for term in others), unknown)))
        case Operator.NEGATE:
            return Bits(-value, _upwards(unknown))
        case Operator.NOT:
            return Bits(~value, unknown)
        case Operator.XOR:
            return Bits(value ^ other.value, unknown | other.unknown)
        case Operator.AND:
            return Bits(value, unknown | ~(other.value | value))
        case Operator.OR:
            return Bits(value, unknown | (value & (other.value | other.unknown)))
        case Operator.MULTIPLY:
            return _divided(Bits(value, unknown | beyond), other)
        case Operator.SHIFT_LEFT if position == 0:
            return Bits(value >> other.value, ~(~(unknown | beyond) >> other.value) | _all_if_any(other.unknown))
        case Operator.SHIFT_RIGHT | Operator.SIGNED_SHIFT_RIGHT if position == 0:
            return Bits(value << other.value, ~(~unknown << other.value) | _all_if_any(other.unknown))
        case Operator.ZERO_EXTEND | Operator.SIGN_EXTEND | Operator.LOW:
            return Bits(value, unknown | beyond)
        case Operator.HIGH:
            return Bits(value << _WORD_BITS, unknown << _WORD_BITS | _WORD)
        case Operator.PAIR:
            return Bits(value >> _WORD_BITS, unknown >> _WORD_BITS) if position else result
        case Operator.SELECT if position:
            is_chosen = (other.unknown == 0) & (other.value == (position == 1))
            return Bits(value, np.where(is_chosen, unknown, ALL))
        case Operator.SELECT:
            not_true, not_false = ((choice.value ^ value) & ~(choice.unknown | unknown) != 0 for choice in others)
            return Bits(not_false.astype(np.uint64), (not_true == not_false).astype(np.uint64))
    return None


def _divided(product: Bits, factor: Bits) -> Bits:
    """The other factor. An odd number has an inverse, and each factor of two has pushed one bit out at the top."""
    twos = np.maximum(_lowest_bit(factor.value), ONE)
    odd = inverse = factor.value // twos
    for _ in range(5):  # Newton's method doubles the bits that are right
        inverse = inverse * (in_every_lane(2) - odd * inverse)
    unknown = ~(~_upwards(product.unknown) // twos)
    is_lost = (factor.unknown != 0) | (factor.value == 0)
    return Bits(product.value // twos * inverse, np.where(is_lost, ALL, unknown))
