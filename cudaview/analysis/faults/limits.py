"""Finds the bound that a bad index has passed, among the kernel's own tests or else among its integer arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cudaview.analysis.faults.provenance.describing import Describer
from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.launch import MOST_MEMORY
from cudaview.analysis.faults.provenance.memory import PAGE, MemoryProbe
from cudaview.analysis.faults.provenance.trees import Sum, bare, walk
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    SpecialRegister,
    Variable,
    apply,
    operands_of,
    signed,
)
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.model.facts.causes import Guard, LeftItsRow, PassesCount
from cudaview.model.formulas import Formula, Passed, Written
from cudaview.model.state import GpuState

_MOST_TESTS = 48  # the nearest to the fault
_LESS, _AT_MOST = (Operator.SIGNED_LESS, Operator.UNSIGNED_LESS), (Operator.SIGNED_AT_MOST, Operator.UNSIGNED_AT_MOST)
_STRIDE = re.compile(r"(?i)stride|pitch|^ld")
_STEPS_BACK = np.array([*range(1, 9), *(size << power for power in range(2, 14) for size in (3, 4))], np.uint64)

Passing = tuple[Expression, PassesCount]  # a part of the index, and the count that it has passed


def counts(index: Index) -> dict[Passed, int]:
    """Gives each argument that may be the length of an array. One that the index is made from is not."""
    parts = walk([index.address], index.site.ssa.inputs)
    strides = {_passed(index, part) for part in parts if isinstance(part, ConstantLoad)}
    return {
        passed: n
        for passed, n in index.origins.launch.integers.items()
        if 1 < n < MOST_MEMORY and passed not in strides
    }


def _passed(index: Index, value: Expression) -> Passed | None:
    value = bare(next(iter(operands_of(value, Operator.LOW)), value))
    if not isinstance(value, ConstantLoad) or value.bank:
        return None
    further = index.origins.value(value.index) if value.index else 0  # a build with -G uses a register
    return None if further is None else index.origins.launch.passed_at(value.offset + further, 4)


class _Part(NamedTuple):
    """Something that the index is made from."""

    value: Expression
    formula: Formula | None  # None for the whole index


class _Test(NamedTuple):
    """A comparison with an argument."""

    value: Expression
    bound: Passed
    is_strict: bool  # it parts the values below the count from the rest


def _column(index: Index, describer: Describer) -> _Part | None:
    """Gives what is left of an index without its rows: the terms that no argument multiplies."""
    terms, offset = index.terms(), index.offset
    if not terms or not offset or not index.element_size:
        return None
    (whole, constant), scale = terms, index.element_size
    if len(whole) == 1 and whole[0][1] == 1:  # it was added up in 32 bits
        offset, scale = index.as_sum(bare(whole[0][0])), 1
        whole, constant = list(offset.factors.items()), constant + offset.constant
    kept = [
        (term, in_bytes)
        for term, in_bytes in zip(whole, offset.factors.items(), strict=True)
        if not any(map(index.is_argument, walk([term[0]])))
    ]
    if not kept or len(kept) == len(whole):
        return None
    in_bytes = Sum(dict(in_bytes for _, in_bytes in kept), constant * scale, offset.bits).expression()
    return _Part(
        apply(Operator.QUOTIENT, in_bytes, Number(scale, offset.bits)),
        describer.sum([term for term, _ in kept], constant),
    )


def left_its_row(index: Index, describer: Describer) -> LeftItsRow | None:
    """Says whether an index into a table with one stride has a column that is not below that stride."""
    strides, column = {_passed(index, stride) for _, stride in index.strided()}, _column(index, describer)
    if (
        len(strides) != 1
        or not column
        or not column.formula
        or any(part in index.site.ssa.loads for part in walk([column.value]))
    ):
        return None
    stride, value = strides.pop(), index.signed_value(column.value)
    width = index.origins.launch.integers.get(stride, 0) if stride else 0
    if not (stride and index.array and value and 1 < width <= value):
        return None
    return LeftItsRow(index.array, column.formula, value, stride, width, index.site.in_triton)


class Limits:
    def __init__(self, state: GpuState, index: Index, describer: Describer, memory: MemoryProbe) -> None:
        self._state, self._index, self._describer, self._memory = state, index, describer, memory
        self._site, self._integers = index.site, index.origins.launch.integers

    def _varying(self, value: Expression) -> set[Expression]:
        return {part for part in walk([value]) if isinstance(part, Variable | SpecialRegister)}

    def _tests_in(self, values: Sequence[Expression]) -> Iterator[_Test]:
        for part in values:
            if isinstance(part, Operation) and part.operator in (*_LESS, *_AT_MOST):
                left, right = map(self._index.written_out, part.operands)
                for value, bound, is_strict in (
                    (left, right, part.operator in _LESS),
                    (right, left, part.operator in _AT_MOST),
                ):
                    if (count := _passed(self._index, bound)) and self._varying(value):
                        yield _Test(value, count, is_strict)

    @cached_property
    def _conditions(self) -> list[Expression]:
        """All that has a say in which lanes make the access."""
        return walk([self._site.wanted, self._site.reached], self._site.ssa.inputs)

    def guard(self, count: Passed | None = None) -> Guard:
        if count in {test.bound for test in self._tests_in(self._conditions)}:
            return Guard.TESTS_THE_COUNT
        launch = self._index.origins.launch
        free = (
            part
            for part in self._conditions
            if isinstance(part, Variable | SpecialRegister) and not self._site.ssa.inputs(part)
        )
        is_guarded = self._site.access.conditions or any(
            launch.builtin(part) or part in self._site.ssa.loads for part in free
        )
        # The compiler drops a mask that always holds.
        is_written = self._site.in_triton and re.search(
            r"mask\b(?!\s*=\s*None)", self._state.source_line(self._site.paths.fault.pc)
        )
        return Guard.OTHER if is_guarded or is_written else Guard.NONE

    def passed(self, guilty: Sequence[int], innocent: Sequence[int]) -> Passing | None:
        """Finds a count that the index has passed, or else one of its parts, such as a row or a column."""
        index, size = self._index, self._index.element_size
        if not size or not index.pointer or index.pointer.value is None or not index.array:
            return None
        if tested := self._tested_elsewhere(guilty):
            return tested
        start = Number(-index.pointer.value % (1 << 64), 64)
        whole = _Part(apply(Operator.QUOTIENT, apply(Operator.ADD, index.whole, start), Number(size, 64)), None)
        rows = (_Part(row, self._describer.part(row)) for row, _ in index.strided())
        found = (
            self._past_an_argument(part, guilty, innocent)
            for part in (whole, *rows, _column(index, self._describer))
            if part
        )
        return next(filter(None, found), None)

    def _values(self, value: Expression, lanes: Sequence[int]) -> list[int]:
        known = self._index.solver.evaluate(value)
        return [signed(held, value.bits) for lane in lanes if (held := known.of_lane(lane)) is not None]

    def _past_an_argument(self, part: _Part, guilty: Sequence[int], innocent: Sequence[int]) -> Passing | None:
        # The largest count that the guilty lanes have passed. Others may be a little past it, and not fault.
        values, slack = self._values(part.value, guilty), PAGE // (self._index.element_size or 1)
        if len(values) < len(guilty):
            return None
        least, most_innocent = min(values), max(self._values(part.value, innocent), default=0)
        is_row = part.formula and not operands_of(part.value, Operator.QUOTIENT)
        candidates = counts(self._index)
        if part.formula and not is_row:  # a column ends at the latest where its row does
            candidates = {passed: n for passed, n in self._integers.items() if n > 1}
        for count, limit in sorted(candidates.items(), key=lambda pair: self._preference(*pair)):
            fits = limit <= least < 2 * limit and (most_innocent < limit or (not is_row and least - limit <= slack))
            is_own_test = part.formula and self.guard(count) is Guard.TESTS_THE_COUNT
            if fits and not is_own_test and (not part.formula or self._mends(part.value, limit)):
                return part.value, PassesCount(part.formula, least, count, limit, self._site.in_triton)
        return None

    def _preference(self, count: Passed, limit: int) -> tuple[object, ...]:
        return bool(_STRIDE.search(count.own_name)), -limit, count not in counts(self._index)

    def _tested_elsewhere(self, guilty: Sequence[int]) -> Passing | None:
        """Finds a test that the kernel makes for another access, which the guilty lanes would have failed."""
        own = {(test.bound, frozenset(self._varying(test.value))): test for test in self._tests_in(self._conditions)}
        found, in_address = [], self._varying(self._index.whole)
        for pc, test in self._other_tests():
            varying, limit = self._varying(test.value), self._integers.get(test.bound, 0)
            is_new = test.is_strict and varying <= in_address and (test.bound, frozenset(varying)) not in own
            values = self._values(test.value, guilty) if is_new else []
            if len(values) == len(guilty) and 0 < limit <= min(values) and (end := self._mends(test.value, limit)):
                found.append((-end, min(values) - limit, pc, test))
        if not found:
            return None
        _, excess, pc, (value, count, _) = min(found, key=lambda each: each[:3])
        written = re.search(
            rf"(?:[=(&,]|if|and) *\(*(\w+(?:\[[:, Noe]+\])?) < {re.escape(count.own_name)}\b",
            self._state.source_line(pc),
        )
        formula = Written(written[1]) if written and count.own_name else self._describer.part(value)
        place, limit = self._state.chains([pc])[pc][0], self._integers[count]
        return value, PassesCount(
            formula, limit + excess, count, limit, self._site.in_triton, place if place.line else None
        )

    def _other_tests(self) -> Iterator[tuple[int, _Test]]:
        site, paths = self._site, self._site.paths
        found = []
        for pc in sorted(paths.cfg.named("ISETP", "UISETP"), key=lambda pc: abs(pc - paths.fault.pc))[:_MOST_TESTS]:
            is_later = paths.block_of(Point(pc, is_copy=True)) and not paths.dominates(Point(pc), Point(paths.fault.pc))
            point, effects = Point(pc, bool(is_later)), lift(paths.cfg[pc])
            if effects and effects.assignments and paths.block_of(point) and "EX" not in paths.cfg[pc].modifiers:
                parts = walk([effects.assignments[0].value])
                tests = (part for part in parts if isinstance(part, Operation) and part.operator in (*_LESS, *_AT_MOST))
                found += [(pc, site.ssa.before(point, test)) for test in tests]
        with site.ssa.for_checking():
            site.loops.follow([test for _, test in found])
        return ((pc, test) for pc, comparison in found for test in self._tests_in([comparison]))

    def _mends(self, value: Expression, limit: int) -> int:
        """Tries a bound on earlier threads, blocks and iterations. Gives the highest address that it lets through.

        That is 0 unless they all lie in memory, or else below the page that faulted.
        """
        index, passing = self._index, list[int]()
        bad, now = index.value(index.whole), index.signed_value(value)
        for leaf in self._varying(value) if bad and now is not None else ():
            held = np.uint64(index.value(leaf) or 0)
            moves = (index.what_if(part, leaf, held - np.minimum(held, _STEPS_BACK)) for part in (value, index.whole))
            passing += [(bad or 0) + by for change, by in zip(*moves, strict=True) if 0 <= (now or 0) + change < limit]
        highest = max(passing, default=0)
        is_mapped = self._memory.mapped([highest])
        return highest if bad and (is_mapped[0] if is_mapped else highest // PAGE < bad // PAGE) else 0

    def may_hold(self, element: int) -> bool:
        """Says whether the arguments allow an array this long, as one count or as the product of two."""
        values = [value for value in self._integers.values() if 1 < value < MOST_MEMORY]
        return any(element < size for size in (*values, *(left * right for left, right in combinations(values, 2))))
