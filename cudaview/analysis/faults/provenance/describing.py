"""Turns the compiler's arithmetic back into a few words."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.trees import bare, factored, is_of_thread
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    Variable,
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

_MOST_LEAVES = 14  # deeper parts are left out until a formula has no more
_DEEPEST = 6
_SYMBOLS: dict[Operator, Symbol] = {
    Operator.MULTIPLY: "*",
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
        offset, size = self._index.offset, self._index.element_size
        if not offset or not size:
            return None
        terms = []
        for term, factor in offset.factors.items():
            inner, rest = factored(term) if factor % size else (1, term)
            if factor * inner % size and not (self._in_triton and is_of_thread(term)):
                return None
            terms.append((rest, factor * inner // size or 1))
        return self._shortened(terms, offset.constant // size)

    def part(self, value: Expression) -> Formula:
        return self._shortened([(value, 1)], 0)

    def _shortened(self, terms: Sequence[tuple[Expression, int]], constant: int) -> Formula:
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
        total = self._index.as_sum(value)
        if total.factors != {value: 1}:
            return self._sum(list(total.factors.items()), total.constant, depth - 1)
        if value.operator is Operator.LOW:
            return self._formula(value.operands[0], depth)
        if value.operator not in _SYMBOLS:
            return Unclear()
        operands = [self._formula(part, depth - 1) for part in value.operands]
        if value.operator is Operator.MULTIPLY:
            operands.sort(key=_is_stride)
        return Arithmetic(_SYMBOLS[value.operator], tuple(operands))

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

    def _sum(self, terms: Sequence[tuple[Expression, int]], constant: int, depth: int) -> Formula:
        # Products come first, as people write them. A range of Triton's takes in the other parts of a tile.
        added: list[Formula] = []
        subtracted: list[Formula] = []
        for term, factor in terms:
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
        if OfThread() in added and not any(map(_has_iterations, added)):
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


def _has_iterations(formula: Formula) -> bool:
    return any(map(_has_iterations, formula.operands)) if isinstance(formula, Arithmetic) else formula == Iterations()


def _is_stride(factor: Formula) -> bool:
    # People write a stride after what it multiplies.
    return isinstance(factor, Passed | Constant) or (isinstance(factor, Builtin) and "Dim" in factor.name)


def is_clear(formula: Formula) -> bool:
    """Whether a formula says enough to be worth reading."""
    return _leaves(formula) > 1 and _unclear_parts(formula) <= 1


def _unclear_parts(formula: Formula) -> int:
    if isinstance(formula, Arithmetic):
        return sum(map(_unclear_parts, formula.operands))
    return int(isinstance(formula, Unclear))


def _leaves(formula: Formula) -> int:
    return sum(map(_leaves, formula.operands)) if isinstance(formula, Arithmetic) else 1
