"""One lane's address as a pointer and an index."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cached_property

from cudaview.analysis.faults.provenance.division import divisions
from cudaview.analysis.faults.provenance.origin import Origins, Pointer
from cudaview.analysis.faults.provenance.propagation import Propagation
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import (
    Sum,
    Term,
    as_sum,
    bare,
    factored,
    is_of_thread,
    lower_word,
    parts_of,
    walk,
)
from cudaview.binary.sass.semantics.evaluation import Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    Variable,
    operands_of,
    pair,
    signed,
)
from cudaview.model.c_types import pointee_size
from cudaview.model.formulas import Array

_WIDEST_SCALAR = 8
_LARGEST_STRUCT = 256  # a longer step is more likely a row


class Index:
    def __init__(self, site: AccessSite, origins: Origins, address: Expression, size: int) -> None:
        # `size` is that of the access.
        self.site, self.origins, self.address, self._size = site, origins, address, size

    @cached_property
    def pointer(self) -> Pointer | None:
        return self.origins.pointer(self.address)

    @property
    def array(self) -> Array | None:
        if not self.pointer or self.pointer.argument is None:
            return None
        return self.origins.launch.passed_at(self.pointer.offset, 8)

    def offset_of(self, address: int | None) -> int | None:
        """Gives the bytes from the array's start to an address, if both are known."""
        if address is None or not self.array or not self.pointer or self.pointer.value is None:
            return None
        return signed((address - self.pointer.value) % (1 << 64), 64)

    @cached_property
    def wide_loads(self) -> dict[Variable, tuple[Variable, Variable]]:
        return self.origins.wide_loads(self.address)

    @cached_property
    def _divisions(self) -> dict[Variable, Expression]:
        return divisions(self.site.ssa, self.origins.solver, self.address)

    @cached_property
    def written_out(self) -> Propagation:
        """Writes any value in terms of ids, arguments and loads, as this lane made it."""
        origins, definitions = self.origins, self.site.ssa.definitions
        estimates = self.site.estimates([self.address])

        def is_other_quotient(value: Variable) -> bool:
            is_quotient = not estimates.isdisjoint(walk([definitions[value]])) and value not in estimates
            return is_quotient and value not in self._divisions

        def decided(condition: Expression) -> int | None:
            return origins.solver[condition].of_lane(origins.lane)

        return Propagation(self.site.ssa, is_other_quotient, decided, self.wide_loads, self._divisions)

    @cached_property
    def whole(self) -> Expression:
        whole = self.written_out(self.address)
        rounded = operands_of(whole, Operator.AND)
        return rounded[0] if rounded and self.site.access.is_partial else whole

    @cached_property
    def solver(self) -> Solver:
        """The values of the address's parts as they are written out, which no one register need have held."""
        known = self.origins.solver
        solver = Solver([self.whole], parts_of, known.evaluate)
        for part in solver.order:
            if isinstance(part, Variable):
                solver.learn(part, known[part])
        for word in self._divisions:
            solver.learn(self.written_out(word), known[word])
        for whole, words in self.wide_loads.items():
            solver.learn(whole, known.evaluate(pair(*words)))
        solver.learn(self.whole, known.evaluate(self.address))
        solver.solve()
        return solver

    def value(self, part: Expression) -> int | None:
        return self.solver.evaluate(part).of_lane(self.origins.lane)

    def as_sum(self, expression: Expression) -> Sum:
        """An OR of bits that do not overlap counts as an addition."""

        def only_adds(operation: Operation) -> bool:
            if operation.operator is not Operator.OR:
                return False
            left, right = (self.solver.evaluate(operand) for operand in operation.operands)
            return not ((left.value | left.unknown) & (right.value | right.unknown)).any()

        return as_sum(expression, only_adds)

    @cached_property
    def offset(self) -> Sum | None:
        """The bytes that are added to the argument. None if the arithmetic could not be told apart from it."""
        if not self.pointer or self.pointer.argument is None:
            return None
        total, base = self.as_sum(self.whole), ConstantLoad(0, self.pointer.offset, None, 64)
        return total.without(base) if total.factors.get(base) == 1 else None

    @property
    def _declared(self) -> str:
        return self.origins.launch.type_of(self.array)

    @property
    def is_of_structs(self) -> bool:
        """Whether the array holds structs, whose size nothing but -G records."""
        declared = self._declared
        return declared.endswith("*") and not re.search(r"\bvoid\b", declared) and not pointee_size(declared)

    @cached_property
    def element_size(self) -> int | None:
        """The bytes in an element, from the argument's type, or else from what the code multiplies its index by."""
        array, is_struct = self.array, self.is_of_structs
        if size := pointee_size(self._declared):
            return size
        if stored := self._as_stored():
            return stored.element_size
        if not array or (self.offset and not self.offset.factors) or self.site.ssa.met_bound:
            return None
        if not self.offset or any(map(_is_leftover, self.offset.factors)):
            return None if is_struct else self._scale_of_lower_word()
        scales = {}
        for term, factor in self.offset.factors.items():
            inner, _ = factored(term)
            scales[term] = abs(factor) * inner
        telling = {term: scale for term, scale in scales.items() if scale > 1 or not _may_be_in_bytes(term)}
        scale = math.gcd(*telling.values())
        if is_struct:
            # A row's width is folded into the size, unless it was multiplied in 32 bits.
            is_narrow = all(bare(term).bits <= 32 for term in scales)
            return scale if is_narrow and 0 < scale <= _LARGEST_STRUCT else None
        size = math.gcd(scale, self._size)
        if size == 1 or (size <= _WIDEST_SCALAR and size in telling.values()):
            return size
        # With a part in bytes, one float looks just like four fp8 values.
        return size if size <= 4 and telling == scales and self.site.in_triton else None

    def _as_stored(self) -> Index | None:
        """The address as some thread worked it out, if it then came through shared memory."""
        relayed = self.site.ssa.relayed
        stored = [next(iter(relayed.get(word, ())), None) for word in walk([self.whole]) if isinstance(word, Variable)]
        if self.offset or len(stored) != 2 or not stored[0] or not stored[1]:
            return None
        return Index(self.site, self.origins, pair(stored[0], stored[1]), self._size)

    def _scale_of_lower_word(self) -> int | None:
        # This multiplies out the index's own factors too, so it tells only if it is less than the access's size.
        factors = as_sum(lower_word(self.whole)).factors
        scale = math.gcd(self._size, *(factor for term, factor in factors.items() if factor != 1))
        return scale if scale < self._size or self._size == 1 else None

    def signed_value(self, part: Expression) -> int | None:
        value = self.value(part)
        return None if value is None else signed(value, part.bits)

    def what_if(self, value: Expression, leaf: Expression, instead: Lanes) -> list[int]:
        """Gives how far a value would move, for each other value of one leaf. What is not known is taken as 0."""

        def held(part: Expression) -> Lanes:
            return in_every_lane(int(self.solver.evaluate(part).value[self.origins.lane]))

        now, moved = evaluate(value, held), evaluate(value, lambda part: instead if part == leaf else held(part))
        assert now is not None and moved is not None
        return [signed(change % (1 << value.bits), value.bits) for change in (moved - now).tolist()]

    def is_argument(self, value: Expression) -> bool:
        value = bare(value)
        return isinstance(value, ConstantLoad) and not self.origins.launch.builtin(value)

    def strided(self) -> Iterator[tuple[Expression, Expression]]:
        """Gives each part of the index that is multiplied by an argument, as a row is, with that stride."""
        for part in walk(self.offset.factors if self.offset else ()):
            factors = [bare(factor) for factor in operands_of(part, Operator.MULTIPLY)]
            for row, stride in (factors, factors[::-1]) if factors else ():
                if self.is_argument(stride) and not isinstance(row, ConstantLoad | Number):
                    yield row, stride

    def terms(self) -> tuple[list[Term], int] | None:
        """Gives the terms of the index and its constant, in elements. None if the offset is not made of whole ones."""
        offset, size = self.offset, self.element_size
        if not offset or not size:
            return None
        terms = []
        for term, factor in offset.factors.items():
            inner, rest = factored(term) if factor % size else (1, term)
            if factor * inner % size and not (self.site.in_triton and is_of_thread(term)):
                return None
            terms.append((rest, factor * inner // size or 1))
        return terms, offset.constant // size


def _may_be_in_bytes(term: Expression) -> bool:
    # The compiler can fold the size of an element into a thread's own part, or into a mask.
    masked = operands_of(bare(term), Operator.AND)
    return is_of_thread(term) or (bool(masked) and isinstance(masked[1], Number) and masked[1].value % 2 == 0)


def _is_leftover(term: Expression) -> bool:
    """Whether a term is a piece of 64-bit arithmetic that was not joined up."""
    return bool(operands_of(term, Operator.PAIR) or operands_of(bare(term), Operator.LOW)) and not is_of_thread(term)
