"""Finds a loop's induction variables, so that any one of them gives the others, and gives earlier iterations too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from cudaview.analysis.faults.provenance.definitions import GatedSsa
from cudaview.analysis.faults.provenance.propagation import Propagation
from cudaview.analysis.faults.provenance.trees import as_sum, walk
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.semantics.expressions import (
    Expression,
    Operator,
    Variable,
    add,
    extend,
    high,
    low,
    multiply,
    operands_of,
    pair,
)
from cudaview.binary.sass.ssa import ValueKind


class InductionVariables:
    def __init__(self, ssa: GatedSsa) -> None:
        self._ssa = ssa
        self.iterations: dict[Point, Variable] = {}  # by a loop's header, how many whole iterations a lane has made
        self.steps: dict[tuple[Variable, ...], Expression] = {}  # by the one word or the two that are stepped
        self._bodies: dict[Point, set[Point]] = {}
        self._paired: set[Variable] = set()
        self._around = set(ssa.blocks.loops_around(ssa.blocks.fault.pc))

    def follow(self, roots: Iterable[Expression]) -> None:
        """As `Ssa.follow`, and it defines each stepped value as its start plus the iterations times its step."""
        ssa = self._ssa
        ssa.follow(roots)
        while ssa.unresolved_loops:
            word = ssa.unresolved_loops.pop()
            # Another loop's counter can tell nothing of an address that does not use it.
            header = ssa.phis[word].block
            is_of_use = not ssa.is_checking or header in self._around or header in self.iterations
            if word not in self._paired and is_of_use:
                self._resolve(word)

    def changes_in(self, header: Point, value: Expression) -> bool:
        """Whether a value is made anew on each iteration of a loop."""
        if header not in self._bodies:
            self._bodies[header] = self._ssa.blocks.loop(header)
        if not isinstance(value, Variable):
            return False
        if value == self.iterations.get(header):
            return True
        made = self._ssa.defined.get(value)
        if not made or made.origin is ValueKind.ENTRY:
            return False
        block = self._ssa.blocks.dominator[made.point] if made.origin is ValueKind.BEFORE_LOOP else made.point
        return self._ssa.blocks.block_of(block) in self._bodies[header]

    def _resolve(self, word: Variable) -> None:
        ssa, phi = self._ssa, self._ssa.phis[word]
        if len(phi.again) != 1 or word.bits != 32 or not self._steps_itself(word):
            return
        if self._define((word,)):
            return
        # The upper word of a pointer takes a carry from its lower word.
        for other in walk([Propagation(ssa, partial(self._stays, phi.block))(phi.again[0])]):
            if isinstance(other, Variable) and other != word and other.bits == 32 and other in ssa.phis:
                lower = ssa.phis[other]
                if lower.block == phi.block and len(lower.again) == 1 and self._define((other, word)):
                    self._paired.add(other)
                    return

    def _steps_itself(self, word: Variable) -> bool:
        """Says quickly whether a value's next one is made from it with no choice on the way."""
        ssa, phi = self._ssa, self._ssa.phis[word]

        def parts(part: Expression) -> Sequence[Expression]:
            stops = self._stays(phi.block, part) if isinstance(part, Variable) else operands_of(part, Operator.SELECT)
            return () if stops else ssa.inputs(part)

        return word in walk(phi.again, parts)

    def _stays(self, header: Point, value: Variable) -> bool:
        is_carried = value in self._ssa.phis and bool(self._ssa.phis[value].again)
        return is_carried or not self.changes_in(header, value)

    def _define(self, words: tuple[Variable, ...]) -> bool:
        ssa = self._ssa
        phis = [ssa.phis[word] for word in words]
        header, whole, wide = phis[0].block, words[0], {}
        if len(words) == 2:
            whole = Variable("the pair", 64)
            wide[whole] = words[0], words[1]
        unfolded = Propagation(ssa, partial(self._stays, header), wide=wide)
        next_iteration = as_sum(unfolded(joined(phi.again[0] for phi in phis)))
        step = next_iteration.without(whole).expression()
        is_even = not any(part == whole or self.changes_in(header, part) for part in walk([step]))
        if next_iteration.factors.get(whole) != 1 or not is_even:
            return False
        iterations = self.iterations.setdefault(header, Variable(f"iterations {header}"))
        value = add(joined(phi.first[0] for phi in phis), multiply(extend(iterations, whole.bits), step))
        self.steps[words] = step
        ssa.definitions |= zip(words, (low(value), high(value)) if len(words) == 2 else (value,), strict=True)
        return True


def joined(words: Iterable[Expression]) -> Expression:
    """The value of one word, or of two."""
    lower, *upper = words
    return pair(lower, upper[0]) if upper else lower
