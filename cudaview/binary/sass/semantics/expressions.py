"""A small language for the values that instructions compute.

Every value is an unsigned integer of `bits` bits, and a predicate has one bit. Arithmetic wraps at that width. Whether
a value is signed is up to the operator that uses it.
"""

from __future__ import annotations

from enum import Enum, auto

from msgspec import Struct

from cudaview.binary.sass.opcodes import Space


class Operator(Enum):
    ADD = auto()  # of two or more operands
    MULTIPLY = auto()
    NEGATE = auto()
    ABSOLUTE = auto()
    SIGNED_MIN = auto()
    SIGNED_MAX = auto()
    UNSIGNED_MIN = auto()
    UNSIGNED_MAX = auto()

    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    # A shift by the width or more leaves zeros, or copies of the sign.
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SIGNED_SHIFT_RIGHT = auto()
    POPULATION_COUNT = auto()
    REVERSE_BITS = auto()
    HIGHEST_BIT = auto()  # its position, or all ones for zero
    PERMUTE_BYTES = auto()  # of a 64-bit value, by four selectors, as PTX's prmt does

    EQUAL = auto()
    NOT_EQUAL = auto()
    SIGNED_LESS = auto()
    SIGNED_AT_MOST = auto()
    UNSIGNED_LESS = auto()
    UNSIGNED_AT_MOST = auto()
    SELECT = auto()  # a predicate, the value if it is true, and the value if it is false

    ZERO_EXTEND = auto()
    SIGN_EXTEND = auto()
    LOW = auto()  # the low `bits` bits
    HIGH = auto()  # the upper word of 64 bits
    PAIR = auto()  # 64 bits, from a low word and a high word
    # Whether a sum of words reaches 2^32, and 2^33. IADD3 gives these to two predicates. Code only ever adds the two,
    # so which predicate of a real GPU holds which is not known.
    CARRY = auto()
    SECOND_CARRY = auto()

    FROM_LANE = auto()  # a value, and the number of the lane whose copy of it is taken

    # Integer division starts from an estimate in floating point. The quotient is exact, but a real GPU's estimate
    # may differ from ours in its last bit, and so may each register on the way to the quotient.
    SIGNED_TO_FLOAT = auto()  # rounding up
    UNSIGNED_TO_FLOAT = auto()  # rounding up
    RECIPROCAL = auto()
    TO_UNSIGNED = auto()  # of a float, towards zero
    # No instruction has these. They stand for a whole sequence once it is recognised, and are signed as in C.
    QUOTIENT = auto()
    REMAINDER = auto()


class Number(Struct, frozen=True):
    value: int
    bits: int = 32


class Variable(Struct, frozen=True):
    """What a register or a predicate held before the instruction. It is never RZ or PT, which are Numbers."""

    name: str  # such as R4, UR5, P0 or UP1
    bits: int = 32


class SpecialRegister(Struct, frozen=True):
    name: str  # such as SR_TID.X
    bits: int = 32


class Symbol(Struct, frozen=True):
    """The address at which the driver placed a variable, a function, or a label in one."""

    name: str
    label: str = ""
    bits: int = 64


class ConstantLoad(Struct, frozen=True, cache_hash=True):
    """A value in a constant bank. Bank 0 holds the launch's shape and the kernel's arguments."""

    bank: int
    offset: int
    index: Expression | None = None  # more bytes, from a register
    bits: int = 32


class Load(Struct, frozen=True, cache_hash=True):
    """The value at `address + offset` when the instruction ran. A wide load gives one of these for each word."""

    space: Space
    address: Expression  # 64 bits in global and generic space, and 32 in the others
    offset: int = 0  # of this word within the access
    bits: int = 32


class Operation(Struct, frozen=True, cache_hash=True):
    operator: Operator
    operands: tuple[Expression, ...]
    bits: int


Leaf = Variable | SpecialRegister | Symbol | ConstantLoad | Load
Expression = Number | Leaf | Operation

TRUE, FALSE = Number(1, 1), Number(0, 1)


def number(value: int, bits: int = 32) -> Number:
    """The Number that a value of any sign or size wraps to."""
    return Number(value & ((1 << bits) - 1), bits)


def signed(value: int, bits: int = 32) -> int:
    """The bits of an unsigned value, read in two's complement."""
    return value - (1 << bits) if value >> (bits - 1) else value


def is_number(value: Expression, expected: int) -> bool:
    return isinstance(value, Number) and value == number(expected, value.bits)


def operands_of(value: Expression, operator: Operator) -> tuple[Expression, ...]:
    """The operands of a value that this operator made, and nothing for any other value."""
    if isinstance(value, Operation) and value.operator is operator:
        return value.operands
    return ()


# The functions below build expressions, and leave out what changes nothing, such as adding RZ.


def apply(operator: Operator, *operands: Expression) -> Expression:
    """An operation whose result is as wide as its first operand."""
    return Operation(operator, operands, operands[0].bits)


def compare(operator: Operator, *operands: Expression) -> Expression:
    return Operation(operator, operands, 1)


def add(*terms: Expression) -> Expression:
    bits = terms[0].bits
    kept = [term for term in terms if not isinstance(term, Number)]
    constant = number(sum(term.value for term in terms if isinstance(term, Number)), bits)
    if not kept:
        return constant
    operands = (*kept, constant) if constant.value else tuple(kept)
    return operands[0] if len(operands) == 1 else Operation(Operator.ADD, operands, bits)


def multiply(left: Expression, right: Expression) -> Expression:
    if isinstance(left, Number) and isinstance(right, Number):
        return number(left.value * right.value, left.bits)
    if isinstance(left, Number):
        left, right = right, left
    if is_number(right, 0):
        return right
    if is_number(right, 1):
        return left
    return apply(Operator.MULTIPLY, left, right)


def negate(value: Expression) -> Expression:
    if isinstance(value, Number):
        return number(-value.value, value.bits)
    return apply(Operator.NEGATE, value)


def invert(value: Expression) -> Expression:
    if isinstance(value, Number):
        return number(~value.value, value.bits)
    if inner := operands_of(value, Operator.NOT):
        return inner[0]
    return apply(Operator.NOT, value)


def bitwise(operator: Operator, left: Expression, right: Expression) -> Expression:
    """Builds an AND, OR or XOR, of words or of predicates."""
    if isinstance(left, Number) and isinstance(right, Number):
        first, second = left.value, right.value
        results = {Operator.AND: first & second, Operator.OR: first | second, Operator.XOR: first ^ second}
        return Number(results[operator], left.bits)
    if isinstance(left, Number):
        left, right = right, left
    if is_number(right, 0):
        return right if operator is Operator.AND else left
    for whole, part in ((left, right), (right, left)) if operator is Operator.XOR else ():
        if part in (both := operands_of(whole, Operator.XOR)):  # three of these swap two registers
            return both[both[0] == part]
    if is_number(right, -1):
        return {Operator.AND: left, Operator.OR: right, Operator.XOR: invert(left)}[operator]
    return apply(operator, left, right)


def shift(operator: Operator, value: Expression, count: Expression) -> Expression:
    if is_number(count, 0) or is_number(value, 0):
        return value
    if isinstance(value, Number) and isinstance(count, Number) and count.value < value.bits:
        if operator is Operator.SHIFT_LEFT:
            return number(value.value << count.value, value.bits)
        whole = value.value if operator is Operator.SHIFT_RIGHT else signed(value.value, value.bits)
        return number(whole >> count.value, value.bits)
    return apply(operator, value, count)


def select(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    if isinstance(condition, Number):
        return if_true if condition.value else if_false
    return Operation(Operator.SELECT, (condition, if_true, if_false), if_true.bits)


def extend(value: Expression, bits: int, *, is_signed: bool = False) -> Expression:
    if value.bits == bits:
        return value
    if isinstance(value, Number):
        return number(signed(value.value, value.bits) if is_signed else value.value, bits)
    return Operation(Operator.SIGN_EXTEND if is_signed else Operator.ZERO_EXTEND, (value,), bits)


def low(value: Expression, bits: int = 32) -> Expression:
    if value.bits == bits:
        return value
    if isinstance(value, Number):
        return number(value.value, bits)
    if halves := operands_of(value, Operator.PAIR):
        return low(halves[0], bits)
    return Operation(Operator.LOW, (value,), bits)


def high(value: Expression) -> Expression:
    if isinstance(value, Number):
        return Number(value.value >> 32)
    if halves := operands_of(value, Operator.PAIR):
        return halves[1]
    return Operation(Operator.HIGH, (value,), 32)


def pair(low_word: Expression, high_word: Expression) -> Expression:
    if isinstance(low_word, Number) and isinstance(high_word, Number):
        return Number(high_word.value << 32 | low_word.value, 64)
    if is_number(high_word, 0):
        return extend(low_word, 64)
    return Operation(Operator.PAIR, (low_word, high_word), 64)
