"""Writes a value out as one expression, with its 64-bit arithmetic joined up again."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping

from cudaview.analysis.faults.provenance.definitions import GatedSsa
from cudaview.analysis.faults.provenance.trees import parts_of
from cudaview.binary.sass.semantics.expressions import Expression, Operator, Variable, high, low, operands_of
from cudaview.binary.sass.semantics.folding import join_halves, substitute

# Past these, a value stays a name. Those who walk the result recurse, and may meet a shared part many times.
_DEEPEST, _LARGEST = 60, 4000


class Propagation:
    def __init__(
        self,
        ssa: GatedSsa,
        stays: Callable[[Variable], bool],
        decided: Callable[[Expression], int | None] = lambda _: None,
        wide: Mapping[Variable, tuple[Variable, Variable]] | None = None,
        meant: Mapping[Variable, Expression] | None = None,
    ) -> None:
        # `stays` picks values to leave as names. `decided` gives the truth of a condition, where that is known.
        # `wide` gives a name to each pair of words that is known to be one value, so that they are joined as that.
        # `meant` has definitions to take in place of the code's own.
        self._definitions = ChainMap(dict(meant), ssa.definitions) if meant else ssa.definitions
        self._stays, self._decided = stays, decided
        self._unfolded: dict[Variable, Expression] = {}
        self._halves: dict[Expression, Expression] = {}
        for whole, (lower, upper) in (wide or {}).items():
            self._halves |= {lower: low(whole), upper: high(whole)}
        self._shapes: dict[Expression, tuple[int, int]] = {}

    def __call__(self, expression: Expression) -> Expression:
        return join_halves(self._substituted(expression, 0))

    def _substituted(self, expression: Expression, depth: int) -> Expression:
        return substitute(expression, lambda variable: self._variable(variable, depth))

    def _variable(self, variable: Variable, depth: int) -> Expression:
        if variable not in self._unfolded:
            definition = self._definition(variable) if depth < _DEEPEST // 2 else variable
            if isinstance(definition, Variable):
                whole = self._halves.get(definition, definition)
            else:
                whole = self._substituted(definition, depth + 1)
            height, size = self._shape(whole)
            self._unfolded[variable] = whole if height <= _DEEPEST and size <= _LARGEST else variable
        return self._unfolded[variable]

    def _definition(self, value: Expression) -> Expression:
        # It looks through copies, and through choices that are decided.
        definitions = self._definitions
        for _ in range(_LARGEST):
            while (choice := operands_of(value, Operator.SELECT)) and (holds := self._decided(choice[0])) is not None:
                value = choice[1] if holds else choice[2]
            if not isinstance(value, Variable) or value not in definitions or self._stays(value):
                break
            value = definitions[value]
        return value

    def _shape(self, expression: Expression) -> tuple[int, int]:
        # Its height and its size, as a tree.
        if expression not in self._shapes:
            shapes = [self._shape(part) for part in parts_of(expression)]
            tallest = max((height for height, _ in shapes), default=0)
            self._shapes[expression] = tallest + 1, sum(size for _, size in shapes) + 1
        return self._shapes[expression]
