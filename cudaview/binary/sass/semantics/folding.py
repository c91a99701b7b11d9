"""Builds one expression from those of many instructions, and finds the 64-bit arithmetic in it.

A GPU adds, shifts and multiplies 64-bit values a word at a time. `join_halves` knows those idioms as `substitute`
leaves them, so substitute everything first, and join once at the end. Neither changes an expression's value.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import permutations, product

from msgspec.structs import replace

from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Load,
    Number,
    Operation,
    Operator,
    Variable,
    add,
    bitwise,
    extend,
    high,
    invert,
    is_number,
    low,
    multiply,
    negate,
    number,
    operands_of,
    pair,
    select,
    shift,
)

_MOST_TERMS = 32  # a longer sum is not searched for an idiom
_BUILDERS: dict[Operator, Callable[..., Expression]] = {
    Operator.ADD: add,
    Operator.MULTIPLY: multiply,
    Operator.NEGATE: negate,
    Operator.NOT: invert,
    Operator.SELECT: select,
    Operator.HIGH: high,
    Operator.PAIR: pair,
}


def substitute(expression: Expression, value_of: Callable[[Variable], Expression]) -> Expression:
    """Puts `value_of(variable)` in the place of each register and predicate, in the addresses of loads too."""
    done: dict[Expression, Expression] = {}

    def visit(part: Expression) -> Expression:
        if part not in done:
            done[part] = value_of(part) if isinstance(part, Variable) else _rebuilt(part, visit)
        return done[part]

    return visit(expression)


def join_halves(expression: Expression) -> Expression:
    """Turns each pair of words that one 64-bit operation would give into that operation."""
    done: dict[Expression, Expression] = {}

    def visit(part: Expression) -> Expression:
        if part not in done:
            halves = operands_of(part, Operator.PAIR)
            joined = _whole(*halves) if halves else None
            done[part] = visit(joined) if joined else _rebuilt(part, visit)
        return done[part]

    return visit(expression)


def _rebuilt(part: Expression, visit: Callable[[Expression], Expression]) -> Expression:
    if isinstance(part, Load):
        return replace(part, address=visit(part.address))
    if isinstance(part, ConstantLoad) and part.index:
        index = visit(part.index)
        if isinstance(index, Number):
            return ConstantLoad(part.bank, number(part.offset + index.value).value, None, part.bits)
        return replace(part, index=index)
    if not isinstance(part, Operation):
        return part
    operator, operands = part.operator, [visit(operand) for operand in part.operands]
    if operator in _BUILDERS:
        return _BUILDERS[operator](*operands)
    if operator in (Operator.AND, Operator.OR, Operator.XOR):
        return bitwise(operator, *operands)
    if operator in (Operator.SHIFT_LEFT, Operator.SHIFT_RIGHT, Operator.SIGNED_SHIFT_RIGHT):
        return shift(operator, *operands)
    if operator in (Operator.ZERO_EXTEND, Operator.SIGN_EXTEND):
        return extend(operands[0], part.bits, is_signed=operator is Operator.SIGN_EXTEND)
    if operator is Operator.LOW:
        return low(operands[0], part.bits)
    if operator in (Operator.CARRY, Operator.SECOND_CARRY) and sum(not is_number(term, 0) for term in operands) < 2:
        return Number(0, 1)
    return Operation(operator, tuple(operands), part.bits)


def _whole(lower: Expression, upper: Expression) -> Expression | None:
    """The 64-bit value of two words, if they follow an idiom."""
    for idiom in (_one_value, _shifted, _scaled_twice, _chosen, _added, _multiplied, _ored):
        if whole := idiom(lower, upper):
            return whole
    return None


def _one_value(lower: Expression, upper: Expression) -> Expression | None:
    if isinstance(lower, Number) and isinstance(upper, Number):
        return pair(lower, upper)
    if (source := operands_of(upper, Operator.HIGH)) and lower == low(source[0]):
        return source[0]
    extended = extend(lower, 64, is_signed=True)
    sign_by_lea = high(shift(Operator.SHIFT_LEFT, extended, Number(1)))
    if upper in (shift(Operator.SIGNED_SHIFT_RIGHT, lower, Number(31)), sign_by_lea):
        return extended
    if isinstance(lower, Load | ConstantLoad) and upper == replace(lower, offset=lower.offset + 4):
        return replace(lower, bits=64)
    inverted_lower, inverted_upper = operands_of(lower, Operator.NOT), operands_of(upper, Operator.NOT)
    if inverted_lower and inverted_upper:
        return invert(pair(inverted_lower[0], inverted_upper[0]))
    return None


def _left_shift(value: Expression) -> Sequence[Expression]:
    """What is shifted and how far, whether by a shift or by a power of two."""
    factors = operands_of(value, Operator.MULTIPLY)
    if factors and isinstance(factors[1], Number) and factors[1].value.bit_count() == 1:
        return factors[0], Number(factors[1].value.bit_length() - 1)
    return operands_of(value, Operator.SHIFT_LEFT)


def _shifted(lower: Expression, upper: Expression) -> Expression | None:
    if shifted := _left_shift(lower):
        word, count = shifted
        for whole in operands_of(upper, Operator.HIGH):
            wide = _left_shift(whole)
            for narrow in (low(wide[0]), *_extended_word(wide[0])) if wide else ():
                if (narrow, wide[1]) == (word, count):
                    return whole
        if isinstance(count, Number) and 0 < count.value < 32:
            for operator in (Operator.SHIFT_RIGHT, Operator.SIGNED_SHIFT_RIGHT):
                if upper == shift(operator, word, Number(32 - count.value)):
                    extended = extend(word, 64, is_signed=operator is Operator.SIGNED_SHIFT_RIGHT)
                    return shift(Operator.SHIFT_LEFT, extended, count)
    for whole in operands_of(lower, Operator.LOW):
        for operator in (Operator.SHIFT_RIGHT, Operator.SIGNED_SHIFT_RIGHT):
            wide = operands_of(whole, operator)
            if wide and upper == shift(operator, high(wide[0]), wide[1]):
                return whole
    return None


def _scaled(value: Expression) -> tuple[Expression, int]:
    """Takes every constant factor out of a value."""
    if (factors := operands_of(value, Operator.MULTIPLY)) and isinstance(factors[1], Number):
        inner, scale = factors[0], factors[1].value
    elif (shifted := operands_of(value, Operator.SHIFT_LEFT)) and isinstance(shifted[1], Number):
        inner, scale = shifted[0], 1 << min(shifted[1].value, 64)
    else:
        return value, 1
    base, factor = _scaled(inner)
    return base, factor * scale


def _scaled_twice(lower: Expression, upper: Expression) -> Expression | None:
    # For the lower word, the compiler makes one factor of a row's width and an element's size.
    for whole in operands_of(upper, Operator.HIGH):
        wide, size = _scaled(whole)
        for base, width in map(_scaled, (low(wide), *_extended_word(wide))):
            if _scaled(lower) == (base, width * size):
                return whole
    return None


def _extended_word(value: Expression) -> tuple[Expression, ...]:
    return operands_of(value, Operator.SIGN_EXTEND) or operands_of(value, Operator.ZERO_EXTEND)


def _chosen(lower: Expression, upper: Expression) -> Expression | None:
    lows, highs = operands_of(lower, Operator.SELECT), operands_of(upper, Operator.SELECT)
    if lows and highs and lows[0] == highs[0]:
        return select(lows[0], pair(lows[1], highs[1]), pair(lows[2], highs[2]))
    return None


def _ored(lower: Expression, upper: Expression) -> Expression | None:
    """Where bits cannot overlap, the compiler adds with an OR of each word."""
    highs = operands_of(upper, Operator.OR) or (upper, Number(0))
    for (first, second), (above, other) in product(
        permutations(operands_of(lower, Operator.OR), 2), permutations(highs)
    ):
        if _whole(first, above) or (is_number(above, 0) and operands_of(second, Operator.OR) and _ored(second, other)):
            return bitwise(Operator.OR, pair(first, above), pair(second, other))
    return None


def _terms(value: Expression) -> list[Expression]:
    """The terms of a sum of sums."""
    terms: list[Expression] = []
    pending = [value]
    while pending and len(terms) + len(pending) < _MOST_TERMS:
        term = pending.pop()
        if inner := operands_of(term, Operator.ADD):
            pending += reversed(inner)
        else:
            terms.append(term)
    return terms + pending


def _cancels(word: Expression, addends: Sequence[Expression]) -> bool:
    """Whether a word is the sum of these, in some order, with -x perhaps written as ~x + 1."""
    counts, constant = Counter[Expression](), 0
    for sign, value in [(1, word), *((-1, addend) for addend in addends)]:
        for term in _terms(value):
            if isinstance(term, Number):
                constant += sign * term.value
            elif inner := operands_of(term, Operator.NEGATE):
                counts[inner[0]] -= sign
            elif inner := operands_of(term, Operator.NOT):
                counts[inner[0]] -= sign
                constant -= sign
            else:
                counts[term] += sign
    return not any(counts.values()) and is_number(number(constant), 0)


def _added(lower: Expression, upper: Expression) -> Expression | None:
    """The upper word adds the carries of the sum that is the lower word."""
    highs = list(operands_of(upper, Operator.ADD) or [upper])
    carries = [carry for term in highs for carry in operands_of(term, Operator.ZERO_EXTEND)]
    addends = next((found for carry in carries if (found := operands_of(carry, Operator.CARRY))), ())
    if not addends or not _cancels(lower, addends):
        return None
    most_carried = sum(addend.value if isinstance(addend, Number) else 0xFFFFFFFF for addend in addends) >> 32
    if most_carried > 2:
        return None
    needed = (Operator.CARRY, Operator.SECOND_CARRY) if most_carried == 2 else (Operator.CARRY,)
    for operator in needed:
        carry = extend(Operation(operator, addends, 1), 32)
        if carry not in highs:
            return None
        highs.remove(carry)
    return _with_subtraction(_matched(list(addends), highs))


def _matched(lows: list[Expression], highs: list[Expression]) -> list[Expression]:
    """Gives each low word of a sum its high word. Any matching has the same total, so look for those that read well."""
    terms, unmatched = [], []
    for lower in lows:
        upper = next((upper for upper in highs if _whole(lower, upper)), None)
        if upper is None:
            unmatched.append(lower)
        else:
            highs.remove(upper)
            terms.append(pair(lower, upper))
    while unmatched:
        lower = unmatched.pop(0)
        inverted = operands_of(lower, Operator.NOT)
        if inverted and number(-1) in highs:
            highs.remove(number(-1))
            terms.append(invert(extend(inverted[0], 64)))
        elif len(highs) > len(unmatched) and not isinstance(lower, Number):
            terms.append(pair(lower, highs.pop(0)))
        else:
            terms.append(extend(lower, 64))
    return terms + [pair(Number(0), upper) for upper in highs]


def _with_subtraction(terms: list[Expression]) -> Expression:
    """Adds terms, and write each ~x as -x - 1, so that the 1 that goes with it cancels."""
    rewritten = []
    for term in terms:
        halves = operands_of(term, Operator.PAIR)
        whole = _one_value(*halves) if halves else term
        inverted = operands_of(whole, Operator.NOT) if whole else ()
        rewritten += [negate(inverted[0]), number(-1, 64)] if inverted else [term]
    return add(*rewritten)


def _multiplied(lower: Expression, upper: Expression) -> Expression | None:
    """The product of the low words, to whose upper word the two cross products are added."""
    wide = next(iter(operands_of(lower, Operator.LOW)), None)
    cross_products = [word for term in _terms(upper) for word in _in_words(term)]
    if wide is None or wide.bits != 64 or high(wide) not in cross_products:
        return None
    cross_products.remove(high(wide))
    multiplied, *addends = operands_of(wide, Operator.ADD) or [wide]
    factors = [_unsigned_word(factor) for factor in operands_of(multiplied, Operator.MULTIPLY)]
    if len(factors) != 2 or not factors[0] or not factors[1]:
        return None
    left, right = factors[0], factors[1]
    left_highs: list[Expression] = [Number(0)]
    right_highs: list[Expression] = [Number(0)]
    for term in cross_products:
        if other := _cofactor(term, right):
            left_highs.append(other)
        elif other := _cofactor(term, left):
            right_highs.append(other)
        else:
            return None
    return add(multiply(pair(left, add(*left_highs)), pair(right, add(*right_highs))), *addends)


def _in_words(term: Expression) -> list[Expression]:
    """Gives the low word of a sum of wide products as products of words. A build with -G makes them so."""
    wide = [operands_of(part, Operator.MULTIPLY) for whole in operands_of(term, Operator.LOW) for part in _terms(whole)]
    words = [[word for factor in factors if (word := _unsigned_word(factor))] for factors in wide]
    return [multiply(*factors) for factors in words] if words and all(len(two) == 2 for two in words) else [term]


def _unsigned_word(value: Expression) -> Expression | None:
    if isinstance(value, Number):
        return None if value.value >> 32 else Number(value.value)
    inner = operands_of(value, Operator.ZERO_EXTEND)
    return extend(inner[0], 32) if inner else None


def _cofactor(term: Expression, factor: Expression) -> Expression | None:
    factors = operands_of(term, Operator.MULTIPLY)
    if factor not in factors:
        return None
    return factors[1] if factors[0] == factor else factors[0]
