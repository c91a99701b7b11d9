"""Turns the compiler's arithmetic back into a few words."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.trees import Term, bare, is_of_thread, lower_word, parts_of
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    Variable,
    apply,
    multiply,
    operands_of,
    signed,
)
from cudaview.model.formulas import (
    Arithmetic,
    Builtin,
    Constant,
    Formula,
    Iterations,
    OfThread,
    Passed,
    Symbol,
    Unclear,
)

_MOST_LEAVES = 24  # deeper parts are left out until a formula has no more
_DEEPEST = 10
_SYMBOLS: dict[Operator, Symbol] = {
    Operator.MULTIPLY: "*",
    Operator.QUOTIENT: "/",
    Operator.REMAINDER: "%",
    Operator.AND: "&",
    Operator.OR: "|",
    Operator.XOR: "^",
    Operator.SHIFT_LEFT: "<<",
    Operator.SHIFT_RIGHT: ">>",
    Operator.SIGNED_SHIFT_RIGHT: ">>",
    Operator.SIGNED_MIN: "min",
    Operator.UNSIGNED_MIN: "min",
    Operator.SIGNED_MAX: "max",
    Operator.UNSIGNED_MAX: "max",
}


class Describer:
    def __init__(self, index: Index, loaded: Callable[[Variable], Formula]) -> None:
        self._index, self._loaded = index, loaded
        self._launch, self._in_triton = index.origins.launch, index.site.in_triton

    def whole(self) -> Formula | None:
        """The index, in elements. None if the offset is not made of whole ones."""
        terms = self._index.terms()
        return self.sum(*terms) if terms else None

    def part(self, value: Expression) -> Formula:
        return self.sum([(value, 1)], 0)

    def sum(self, terms: Sequence[Term], constant: int) -> Formula:
        for depth in range(_DEEPEST, 0, -1):
            formula = self._sum(terms, constant, depth)
            if _leaves(formula) <= _MOST_LEAVES:
                return formula
        return Unclear()

    def _formula(self, value: Expression, depth: int) -> Formula:
        value = bare(value)
        if not isinstance(value, Operation):
            return self._leaf(value)
        if self._in_triton and is_of_thread(value):
            return OfThread()
        if depth <= 0:
            return Unclear()
        total = self._index.as_sum(self._unmasked(value))
        if total.factors != {value: 1}:
            return self._sum(list(total.factors.items()), total.constant, depth - 1)
        if value.operator is Operator.LOW or (value.operator is Operator.PAIR and self._fits_a_word(value)):
            return (
                self._formula(lower_word(value), depth) if value.bits == 64 else self._formula(value.operands[0], depth)
            )
        if value.operator not in _SYMBOLS:
            return Unclear()
        operands = [self._formula(part, depth - 1) for part in value.operands]
        if value.operator is Operator.MULTIPLY:
            operands.sort(key=_is_stride)
        return Arithmetic(_SYMBOLS[value.operator], tuple(operands))

    def _unmasked(self, value: Operation) -> Expression:
        """Writes a mask of a block's id as the division and remainder that it stands for."""
        masked, mask = operands_of(value, Operator.AND) or (value, value)
        total = self._index.as_sum(masked)
        if not isinstance(mask, Number) or total.constant or len(total.factors) != 1:
            return value
        ((block, scale),), step = total.factors.items(), mask.value & -mask.value
        count = mask.value // step + 1
        if (
            "blockIdx" not in self._launch.builtin(block)
            or scale.bit_count() != 1
            or count.bit_count() != 1
            or not 0 < scale <= step
        ):
            return value
        part = apply(Operator.QUOTIENT, block, Number(step // scale)) if step > scale else block
        is_whole = count * step // scale >= (
            1 << 16 if self._launch.builtin(block) != "blockIdx.x" else (1 << 31) // scale
        )
        return multiply(part if is_whole else apply(Operator.REMAINDER, part, Number(count)), Number(step))

    def _fits_a_word(self, value: Expression) -> bool:
        whole = self._index.signed_value(value)
        return whole is not None and abs(whole) < 1 << 31

    def _leaf(self, leaf: Expression) -> Formula:
        site = self._index.site
        if isinstance(leaf, Number):
            return Constant(signed(leaf.value, leaf.bits))
        if name := self._launch.builtin(leaf):
            return OfThread() if self._in_triton and is_of_thread(leaf) else Builtin(name)
        if isinstance(leaf, ConstantLoad) and not leaf.bank and not leaf.index:
            return self._launch.passed_at(leaf.offset, leaf.bits // 8) or Unclear()
        if isinstance(leaf, Variable):
            word = Variable(leaf.name, min(leaf.bits, 32))  # a wide load has the name of its lower word
            if word in site.ssa.loads:
                return self._loaded(word)
        return Iterations() if leaf in site.loops.iterations.values() else Unclear()

    def _with_sign(self, term: Term) -> Term:
        factors = operands_of(term[0], Operator.MULTIPLY)
        negated = [operands_of(factor, Operator.NEGATE) for factor in factors]
        if sum(map(bool, negated)) != 1:
            return term
        return multiply(
            *(inner[0] if inner else factor for inner, factor in zip(negated, factors, strict=True))
        ), -term[1]

    def _with_remainders(self, terms: dict[Expression, int], constant: int) -> tuple[list[Term], int]:
        """Puts x % d for x - x / d * d, where the compiler has merged that into a longer sum."""
        for term, factor in list(terms.items()):
            product = [
                self._index.as_sum(bare(part)) for part in operands_of(bare(term), Operator.MULTIPLY) or [bare(term)]
            ]
            parts = {bare(part): sign for total in product for part, sign in total.factors.items()}
            quotient = next((part for part in parts if operands_of(part, Operator.QUOTIENT)), None)
            if not quotient or len(parts) != len(product) or any(total.constant for total in product):
                continue
            dividend, divisor = parts_of(quotient)
            times, rest = -factor * math.prod(parts.values()), 0
            total = self._index.as_sum(dividend)
            present = {bare(other): other for other in terms}
            if isinstance(divisor, Number) and len(parts) == 1:
                first, its_factor = next(iter(total.factors.items()))
                scale = terms.get(present.get(bare(first), first), 0) // its_factor
                times, rest = (scale, scale * divisor.value - times) if times > 0 else (0, 0)
            elif parts.keys() - {quotient} != {bare(divisor)}:
                continue
            if times > 0 and all(
                terms.get(present.get(bare(at), at)) == times * by for at, by in total.factors.items()
            ):
                terms = {
                    other: by
                    for other, by in terms.items()
                    if other != term and bare(other) not in map(bare, total.factors)
                }
                terms |= {apply(Operator.REMAINDER, dividend, divisor): times} | ({quotient: rest} if rest else {})
                constant -= times * total.constant
        return list(terms.items()), constant

    def _sum(self, terms: Sequence[Term], constant: int, depth: int) -> Formula:
        # Products come first, as people write them. A range of Triton's takes in the other parts of a tile.
        added: list[Formula] = []
        subtracted: list[Formula] = []
        terms, constant = self._with_remainders(dict(terms), constant)
        for term, factor in map(self._with_sign, terms):
            part = self._formula(term, depth)
            if abs(factor) != 1 and part != OfThread():
                part = Arithmetic("*", (part, Constant(abs(factor))))
            if factor < 0:
                subtracted.append(part)
            elif isinstance(part, Arithmetic) and part.operator == "+":
                added += part.operands
            else:
                added.append(part)
        # In a loop that is unrolled or pipelined, a constant may count iterations.
        if OfThread() in added and not any(map(has_iterations, added)):
            added, constant = [part for part in added if not isinstance(part, Constant)], min(constant, 0)
        if OfThread() in added:
            added = [part for part in added if part != OfThread()] + [OfThread()]
        added.sort(key=lambda part: not isinstance(part, Arithmetic))
        if constant > 0 or not added:
            added.insert(len(added) - (OfThread() in added), Constant(max(constant, 0)))
        if constant < 0:
            subtracted.append(Constant(-constant))
        total = added[0] if len(added) == 1 else Arithmetic("+", tuple(added))
        return Arithmetic("-", (total, *subtracted)) if subtracted else total


def has_iterations(formula: Formula) -> bool:
    return any(map(has_iterations, formula.operands)) if isinstance(formula, Arithmetic) else formula == Iterations()


def _is_stride(factor: Formula) -> bool:
    # People write a stride after what it multiplies.
    return isinstance(factor, Passed | Constant) or (isinstance(factor, Builtin) and "Dim" in factor.name)


def is_clear(formula: Formula) -> bool:
    """Whether a formula says enough to be worth reading."""
    return _leaves(formula) > 1 and _unclear_parts(formula) <= 1


def is_whole(formula: Formula) -> bool:
    return not _unclear_parts(formula)


def _unclear_parts(formula: Formula) -> int:
    if isinstance(formula, Arithmetic):
        return sum(map(_unclear_parts, formula.operands))
    return int(isinstance(formula, Unclear))


def _leaves(formula: Formula) -> int:
    return sum(map(_leaves, formula.operands)) if isinstance(formula, Arithmetic) else 1
