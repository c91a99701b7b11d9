"""Finds the values of the SSA form from the few that are known, and notices where they contradict one another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from cudaview.analysis.faults.provenance.bits import ZERO, Bits, backwards, forwards, known, nothing, ones
from cudaview.analysis.faults.provenance.trees import Parts, parts_of, walk
from cudaview.binary.sass.semantics.evaluation import LANES, in_every_lane
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, Load, Number, Operation, Variable

_MOST_ROUNDS = 8

Given = Callable[[Expression], Bits | None]  # the value of an id or a constant
Flags = NDArray[np.bool_]  # one for each lane


class Solver:
    def __init__(self, roots: Iterable[Expression], inputs: Parts, given: Given) -> None:
        # It starts with all that follows from the ids and the constants.
        self._inputs, self._given = inputs, given
        self._known: dict[Expression, Bits] = {}
        self.order = walk(roots, self._inputs)
        self._clock = 0
        self._changed_at: dict[Expression, int] = {}
        self._visited_at: dict[tuple[Expression, bool], int] = {}
        self.contradicted: Flags = np.zeros(LANES, np.bool_)
        for part in self.order:
            if (value := self._leaf(part)) is not None:
                self.learn(part, value)
        self.go_forwards()

    def go_forwards(self) -> None:
        self._pass(self.order, is_forwards=True)

    def _leaf(self, part: Expression) -> Bits | None:
        if isinstance(part, Number):
            return known(in_every_lane(part.value))
        return None if isinstance(part, Operation | Variable | Load) else self._given(part)

    def __getitem__(self, part: Expression) -> Bits:
        return self._known.get(part) or nothing(part.bits)

    def evaluate(self, expression: Expression) -> Bits:
        """What is known of any expression in the SSA form's values. It draws no new conclusion."""
        values: dict[Expression, Bits] = {}
        for part in walk([expression], lambda part: () if self[part].unknown is ZERO else parts_of(part)):
            value = self._known.get(part) or self._leaf(part)
            if isinstance(part, Operation) and (not value or value.unknown is not ZERO):
                fresh = forwards(part, [values[operand] for operand in part.operands])
                value = _combined(value, fresh) if value else fresh
            values[part] = value or nothing(part.bits)
        return values[expression]

    def learn(self, part: Expression, new: Bits) -> None:
        """Where the new bits contradict the old, the old stay."""
        old = self._known.get(part)
        if old:
            self.contradicted = self.contradicted | ((old.value ^ new.value) & ~(old.unknown | new.unknown) != 0)
            if old.unknown is ZERO or not (old.unknown & ~new.unknown).any():
                return
            new = _combined(old, new)
        elif new.unknown is not ZERO and (new.unknown == ones(part.bits)).all():
            return
        self._clock += 1
        self._known[part], self._changed_at[part] = known(new.value) if new.is_whole else new, self._clock

    def solve(self) -> None:
        for _ in range(_MOST_ROUNDS):
            started = self._clock
            self._pass(reversed(self.order), is_forwards=False)
            self.go_forwards()
            if self._clock == started:
                return

    def _pass(self, order: Iterable[Expression], is_forwards: bool) -> None:
        changed_at = self._changed_at
        for part in order:
            inputs = self._inputs(part)
            if not inputs or (not is_forwards and part not in self._known):
                continue
            latest = max(changed_at.get(value, 0) for value in (inputs if is_forwards else (part, *inputs)))
            if latest > self._visited_at.get((part, is_forwards), 0):
                self._visited_at[part, is_forwards] = latest
                (self._forwards if is_forwards else self._backwards)(part, inputs)

    def _forwards(self, part: Expression, inputs: Sequence[Expression]) -> None:
        values = [self[value] for value in inputs]
        if isinstance(part, Operation):
            self.learn(part, forwards(part, values))
        elif isinstance(part, Variable):
            self.learn(part, values[0])
        elif isinstance(part, ConstantLoad) and values[0].is_whole and np.ptp(values[0].value) == 0:
            offset = (part.offset + int(values[0].value.flat[0])) & 0xFFFFFFFF
            self.learn(part, self._given(ConstantLoad(part.bank, offset, None, part.bits)) or nothing(part.bits))

    def _backwards(self, part: Expression, inputs: Sequence[Expression]) -> None:
        if isinstance(part, Variable):
            self.learn(inputs[0], self[part])
        elif isinstance(part, Operation):
            for position, found in backwards(part, self[part], [self[value] for value in inputs]):
                self.learn(inputs[position], found)


def _combined(old: Bits, new: Bits) -> Bits:
    return Bits(old.value | (new.value & old.unknown), old.unknown & new.unknown)
