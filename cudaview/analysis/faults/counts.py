"""Finds the integer argument, such as `n`, that a bad index has just passed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from cudaview.analysis.faults.addresses import MOST_MEMORY
from cudaview.analysis.faults.provenance.describing import Describer
from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.memory import PAGE
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression
from cudaview.model.facts.causes import PassesCount
from cudaview.model.formulas import Passed

_NOT_A_COUNT = re.compile(r"\*|float|double|half|bool")


def counts(index: Index) -> Iterator[tuple[Passed, int]]:
    """Each argument that may be the length of an array, with its value. One that the index is made from is not."""
    strides = _arguments_in(index, [index.site.address])
    for position, argument in enumerate(index.origins.launch.arguments):
        value, count = int.from_bytes(argument.data, "little", signed=True), Passed(position, argument.name)
        is_integer = len(argument.data) in (4, 8) and not _NOT_A_COUNT.search(argument.type)
        if is_integer and 1 < value < MOST_MEMORY and count not in strides:
            yield count, value


def _arguments_in(index: Index, roots: Sequence[Expression]) -> set[Passed | None]:
    constants = (part for part in walk(roots, index.site.ssa.inputs) if isinstance(part, ConstantLoad))
    found = set()
    for constant in constants:
        # A build with -G reaches its arguments through a register.
        further = index.origins.value(constant.index) if constant.index else 0
        if constant.bank == 0 and further is not None:
            found.add(index.origins.launch.passed_at(constant.offset + further, 4))
    return found


class Counts:
    def __init__(self, index: Index, describer: Describer) -> None:
        self._index, self._describer = index, describer

    def is_tested(self, count: Passed) -> bool:
        """Whether an argument has a say in which lanes make the access."""
        return count in _arguments_in(self._index, [self._index.site.wanted, self._index.site.reached])

    def passed(self, guilty: Sequence[int], innocent: Sequence[int]) -> PassesCount | None:
        """Finds a count that the index has passed, or else one of its parts that has a stride, such as a row."""
        index, size = self._index, self._index.element_size
        start = index.pointer.value if index.pointer and index.array else None
        if not size or start is None:
            return None
        addresses, lanes = index.origins.solver[index.site.address], (*guilty, *innocent)
        elements = {lane: (address - start) // size for lane in lanes if (address := addresses.of_lane(lane))}
        if found := self._passed(None, elements, guilty, slack=PAGE // size):
            return found
        for part in index.counted_parts():
            values = index.solver.evaluate(part)
            known = {lane: value for lane in lanes if (value := values.of_lane(lane)) is not None}
            if found := self._passed(part, known, guilty, slack=0):
                return found
        return None

    def _passed(
        self, part: Expression | None, values: Mapping[int, int], guilty: Sequence[int], slack: int
    ) -> PassesCount | None:
        # The largest count that the guilty lanes have passed. Others may be past it by `slack` and not fault.
        if not values.keys() >= set(guilty):
            return None
        least = min(values[lane] for lane in guilty)
        most_innocent = max((value for lane, value in values.items() if lane not in guilty), default=0)
        for count, limit in sorted(counts(self._index), key=lambda counted: -counted[1]):
            fits = limit <= least < 2 * limit and (most_innocent < limit or least - limit <= slack)
            if fits and not (part and self.is_tested(count)):
                formula = self._describer.part(part) if part else None
                return PassesCount(formula, least, count, limit, self._index.site.in_triton)
        return None
