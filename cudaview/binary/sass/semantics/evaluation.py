"""Works out expressions for all the lanes of a warp at once.

A value is an array of uint64 whose last axis has the 32 lanes. Nothing here changes an array that it is given.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.sass.semantics.expressions import Expression, Leaf, Number, Operation, Operator

LANES = 32
Lanes = NDArray[np.uint64]
Function = Callable[..., Lanes]


@lru_cache(1 << 12)
def in_every_lane(value: int) -> Lanes:
    lanes = np.full(LANES, value, np.uint64)
    lanes.flags.writeable = False
    return lanes


def evaluate(expression: Expression, read: Callable[[Leaf], Lanes | None]) -> Lanes | None:
    """The value in each lane, or None if `read` gives None for a register, constant or load that it needs.

    To answer for a load, `read` can evaluate the load's address in turn. A shared part is worked out once.
    """
    known: dict[int, Lanes | None] = {}

    def value_of(part: Expression) -> Lanes | None:
        if id(part) not in known:
            known[id(part)] = work_out(part)
        return known[id(part)]

    def work_out(part: Expression) -> Lanes | None:
        if isinstance(part, Number):
            return in_every_lane(part.value)
        if not isinstance(part, Operation):
            return read(part)
        values = [value_of(operand) for operand in part.operands]
        return None if any(value is None for value in values) else function_of(part)(*values)

    return value_of(expression)


def function_of(operation: Operation) -> Function:
    """The function that gives an operation's value from the values of its operands."""
    return _function(operation.operator, operation.bits, operation.operands[0].bits, len(operation.operands))


@lru_cache(None)
def _function(operator: Operator, bits: int, operand_bits: int, count: int) -> Function:
    ones, sign = in_every_lane((1 << bits) - 1), in_every_lane(1 << operand_bits - 1)
    word_bits, second_carry = in_every_lane(32), in_every_lane(33)

    def widened(value: Lanes) -> NDArray[np.int64]:
        return ((value ^ sign) - sign).view(np.int64)

    def bit(condition: NDArray[np.bool_]) -> Lanes:
        return condition.astype(np.uint64)

    def signed_shift(value: Lanes, distance: Lanes) -> Lanes:
        return (widened(value) >> np.minimum(distance, in_every_lane(63)).view(np.int64)).view(np.uint64) & ones

    def quotient(left: Lanes, right: Lanes) -> Lanes:
        size = np.abs(widened(left)) // np.maximum(np.abs(widened(right)), 1)
        return np.where((left ^ right) & sign, -size, size).view(np.uint64) & ones

    if operator is Operator.ADD and count == 2:
        return lambda left, right: (left + right) & ones
    functions: dict[Operator, Function] = {
        Operator.ADD: lambda *terms: reduce(np.add, terms) & ones,
        Operator.MULTIPLY: lambda left, right: (left * right) & ones,
        Operator.QUOTIENT: quotient,
        Operator.REMAINDER: lambda left, right: (left - quotient(left, right) * right) & ones,
        Operator.NEGATE: lambda value: -value & ones,
        Operator.ABSOLUTE: lambda value: np.abs(widened(value)).view(np.uint64) & ones,
        Operator.SIGNED_MIN: lambda left, right: np.minimum(left ^ sign, right ^ sign) ^ sign,
        Operator.SIGNED_MAX: lambda left, right: np.maximum(left ^ sign, right ^ sign) ^ sign,
        Operator.UNSIGNED_MIN: np.minimum,
        Operator.UNSIGNED_MAX: np.maximum,
        Operator.AND: np.bitwise_and,
        Operator.OR: np.bitwise_or,
        Operator.XOR: np.bitwise_xor,
        Operator.NOT: lambda value: value ^ ones,
        Operator.SHIFT_LEFT: lambda value, distance: (value << distance) & ones,
        Operator.SHIFT_RIGHT: np.right_shift,
        Operator.SIGNED_SHIFT_RIGHT: signed_shift,
        Operator.POPULATION_COUNT: _each_lane(int.bit_count),
        Operator.REVERSE_BITS: _each_lane(lambda value: int(f"{value:0{bits}b}"[::-1], 2)),
        Operator.HIGHEST_BIT: _each_lane(lambda value: (value.bit_length() - 1) % (1 << bits)),
        Operator.PERMUTE_BYTES: _permute_bytes,
        Operator.EQUAL: lambda left, right: bit(left == right),
        Operator.NOT_EQUAL: lambda left, right: bit(left != right),
        Operator.SIGNED_LESS: lambda left, right: bit(left ^ sign < right ^ sign),
        Operator.SIGNED_AT_MOST: lambda left, right: bit(left ^ sign <= right ^ sign),
        Operator.UNSIGNED_LESS: lambda left, right: bit(left < right),
        Operator.UNSIGNED_AT_MOST: lambda left, right: bit(left <= right),
        Operator.SELECT: np.where,
        Operator.ZERO_EXTEND: lambda value: value,
        Operator.SIGN_EXTEND: lambda value: ((value ^ sign) - sign) & ones,
        Operator.LOW: lambda value: value & ones,
        Operator.HIGH: lambda value: value >> word_bits,
        Operator.PAIR: lambda low, high: high << word_bits | low,
        Operator.CARRY: lambda *terms: np.minimum(reduce(np.add, terms) >> word_bits, ones),
        Operator.SECOND_CARRY: lambda *terms: np.minimum(reduce(np.add, terms) >> second_carry, ones),
        Operator.FROM_LANE: _from_lane,
        Operator.SIGNED_TO_FLOAT: lambda value: _each_lane(_float_above)(widened(value)),
        Operator.UNSIGNED_TO_FLOAT: _each_lane(_float_above),
        Operator.RECIPROCAL: _reciprocal,
        Operator.TO_UNSIGNED: lambda value: _each_lane(lambda real: _truncated(real, bits))(as_floats(value)),
    }
    return functions[operator]


def _each_lane(function: Callable[..., int]) -> Function:
    """Applies a rare operator in plain Python, once for each different value."""

    def apply(values: Lanes) -> Lanes:
        listed = values.ravel().tolist()
        results = {value: function(value) for value in set(listed)}
        return np.array([results[value] for value in listed], np.uint64).reshape(values.shape)

    return apply


def _permute_bytes(source: Lanes, selectors: Lanes) -> Lanes:
    result = in_every_lane(0)
    for position in range(4):
        selector = selectors >> in_every_lane(4 * position)
        byte = source >> (selector & in_every_lane(7)) * in_every_lane(8) & in_every_lane(0xFF)
        sign_copies = (byte >> in_every_lane(7)) * in_every_lane(0xFF)
        result = result | np.where(selector & in_every_lane(8), sign_copies, byte) << in_every_lane(8 * position)
    return result


def _from_lane(value: Lanes, lane: Lanes) -> Lanes:
    value, lane = np.broadcast_arrays(value, lane)
    return np.take_along_axis(value, lane.astype(np.intp) % LANES, axis=-1)


def as_floats(words: Lanes) -> NDArray[np.float32]:
    return words.astype(np.uint32).view(np.float32)


def _float_above(value: int) -> int:
    """The bits of the least float that is not below an integer."""
    spare_bits = max(0, abs(value).bit_length() - 24)
    rounded = -(-value >> spare_bits) << spare_bits
    return int(np.float32(float(rounded)).view(np.uint32))


def _reciprocal(words: Lanes) -> Lanes:
    with np.errstate(all="ignore"):
        return np.reciprocal(as_floats(words)).view(np.uint32).astype(np.uint64)


def _truncated(real: float, bits: int) -> int:
    if real >= 1 << bits:
        return (1 << bits) - 1
    return int(real) if real > 0 else 0
