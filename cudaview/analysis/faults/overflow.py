"""Finds the part of an index that wrapped round in 32 bits, and the casts that would have kept it whole."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.trees import EXTENSIONS, Term, parts_of, walk
from cudaview.binary.sass.semantics.expressions import Expression, Operation, Operator, operands_of, signed


class Overflow(NamedTuple):
    part: Expression  # of 32 bits
    is_signed: bool
    wrapped: int
    exact: int | None
    bytes_each: int  # by which it moves the address


def overflows(index: Index) -> Iterator[Overflow]:
    """Gives each 32-bit part of the index that wrapped round to its harm, or is negative and may have."""
    factors = index.offset.factors if index.offset else {}
    # Where 64-bit arithmetic was not joined up, its lower word would pass for one that wrapped.
    for part in walk(factors, _parts_unless_half):
        if not isinstance(part, Operation) or part.operator not in EXTENSIONS or part.bits != 64:
            continue
        if factors.get(part) == 1 and (index.element_size or 1) > 1:
            continue  # it counts bytes, so it is the lower word of the compiler's own arithmetic
        (narrow,), is_signed = part.operands, part.operator is Operator.SIGN_EXTEND
        value = index.value(narrow)
        if operands_of(narrow, Operator.LOW):  # half of a product in 64 bits
            continue
        if narrow.bits != 32 or value is None or not value >> 31 or not isinstance(narrow, Operation):
            continue
        wrapped, exact = signed(value) if is_signed else value, _exact(index, narrow)
        if exact != wrapped and (is_signed or exact is not None):
            yield Overflow(narrow, is_signed, wrapped, exact, factors.get(part) or index.element_size or 1)


def _parts_unless_half(part: Expression) -> Sequence[Expression]:
    return () if operands_of(part, Operator.PAIR) or operands_of(part, Operator.LOW) else parts_of(part)


def _exact(index: Index, expression: Expression, wide: Collection[Expression] | None = None) -> int | None:
    """Gives what arithmetic would give with no limit to its width, or else with only some products that are `wide`."""
    total = index.as_sum(expression)
    wider, narrow = 0, total.constant
    for term, factor in total.factors.items():
        factors = operands_of(term, Operator.MULTIPLY)
        values = [_exact(index, part, wide) for part in factors] if factors else [index.signed_value(term)]
        if None in values:
            return None
        value = factor * math.prod(value or 0 for value in values)
        if wide is None or any(part in wide for part in walk([term])):
            wider += value
        else:
            narrow += value
    return wider + (narrow if wide is None else signed(narrow % (1 << 32)))


def to_widen(index: Index, overflow: Overflow) -> list[Term]:
    """Gives the fewest terms to widen, with which the part comes out whole. Empty if none were found that do."""
    if overflow.exact is None:  # only what is not known can have been large
        terms = index.as_sum(overflow.part).factors.items()
        unknown = [(term, by) for term, by in terms if _exact(index, term) is None]
        return unknown if len(unknown) == 1 else []
    chosen: list[Term] = []
    for term in _largest_first(index, overflow.part):
        chosen.append(term)
        if _exact(index, overflow.part, {term for term, _ in chosen}) == overflow.exact:
            return chosen
    return []


def _largest_first(index: Index, expression: Expression) -> Iterator[Term]:
    """Gives a sum's terms. In place of a product whose own factor overflowed, it gives the terms of that."""
    terms = index.as_sum(expression).factors.items()
    for term, factor in sorted(terms, key=lambda term: -abs((_exact(index, term[0]) or 0) * term[1])):
        inner = [part for part in operands_of(term, Operator.MULTIPLY) if abs(_exact(index, part) or 0) >> 31]
        yield from _largest_first(index, inner[0]) if inner else [(term, factor)]
