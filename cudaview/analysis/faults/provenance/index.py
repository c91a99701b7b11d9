"""One lane's address as a pointer and an index."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudaview.analysis.faults.provenance.origin import Origins, Pointer
from cudaview.analysis.faults.provenance.propagation import Propagation
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import (
    EXTENSIONS,
    Sum,
    as_sum,
    bare,
    factored,
    is_of_thread,
    lower_word,
    parts_of,
    walk,
)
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
from cudaview.model.formulas import Passed

_WIDEST_SCALAR = 8
_LARGEST_STRUCT = 256  # a longer step is more likely a row
_SIZES = {
    1: r"char|bool|u?int8_t|__nv_fp8_\w+|c10::Float8_\w+",
    2: r"short( int)?|u?int16_t|(__)?half|(__)?nv_bfloat16|(c10|at)::(Half|BFloat16)|cutlass::(half|bfloat16)_t",
    4: r"|int|float|u?int32_t|(__)?half2|(__)?nv_bfloat162",
    8: r"long( long)?( int)?|double|u?int64_t|size_t|(float|u?int)2|.*\*",
    16: r"(float|u?int)4|double2",
}


class Overflow(NamedTuple):
    part: Expression  # of 32 bits
    is_signed: bool
    wrapped: int
    exact: int | None


def declared_size(pointer_type: str) -> int | None:
    """The size of what a pointer points to, if that is a plain type."""
    target, star, _ = pointer_type.rpartition("*")
    plain = re.sub(r"\b(const|volatile|unsigned|signed|__restrict__)\b", "", target).strip()
    return next((size for size, names in _SIZES.items() if star and re.fullmatch(names, plain)), None)


class Index:
    def __init__(self, site: AccessSite, origins: Origins, address: Expression, size: int) -> None:
        # `size` is that of the access.
        self.site, self.origins, self._address, self._size = site, origins, address, size
        self.pointer: Pointer | None = origins.pointer(address)

    @property
    def array(self) -> Passed | None:
        if not self.pointer or self.pointer.argument is None:
            return None
        return self.origins.launch.passed_at(self.pointer.offset, 8)

    @cached_property
    def wide_loads(self) -> dict[Variable, tuple[Variable, Variable]]:
        return self.origins.wide_loads(self._address)

    @cached_property
    def _whole(self) -> Expression:
        origins, definitions = self.origins, self.site.ssa.definitions
        estimates = self.site.estimates([self._address])

        def is_quotient(value: Variable) -> bool:
            return not estimates.isdisjoint(walk([definitions[value]])) and value not in estimates

        def decided(condition: Expression) -> int | None:
            return origins.solver[condition].of_lane(origins.lane)

        whole = Propagation(self.site.ssa, is_quotient, decided, self.wide_loads)(self._address)
        rounded = operands_of(whole, Operator.AND)
        return rounded[0] if rounded and self.site.access.is_partial else whole

    @cached_property
    def solver(self) -> Solver:
        """The values of the address's parts as they are written out, which no one register need have held."""
        known = self.origins.solver
        solver = Solver([self._whole], parts_of, known.evaluate)
        for part in solver.order:
            if isinstance(part, Variable):
                solver.learn(part, known[part])
        for whole, words in self.wide_loads.items():
            solver.learn(whole, known.evaluate(pair(*words)))
        solver.learn(self._whole, known.evaluate(self._address))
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
        total, base = self.as_sum(self._whole), ConstantLoad(0, self.pointer.offset, None, 64)
        return total.without(base) if total.factors.get(base) == 1 else None

    @property
    def _declared(self) -> str:
        array = self.array
        return self.origins.launch.arguments[array.position].type if array and array.field_at is None else ""

    @property
    def is_of_structs(self) -> bool:
        """Whether the array holds structs, whose size nothing but -G records."""
        declared = self._declared
        return declared.endswith("*") and not re.search(r"\bvoid\b", declared) and not declared_size(declared)

    @cached_property
    def element_size(self) -> int | None:
        """The bytes in an element, from the argument's type, or else from what the code multiplies its index by."""
        array, is_struct = self.array, self.is_of_structs
        if size := declared_size(self._declared):
            return size
        if stored := self._as_stored():
            return stored.element_size
        if not array or (self.offset and not self.offset.factors):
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
        stored = [next(iter(relayed.get(word, ())), None) for word in walk([self._whole]) if isinstance(word, Variable)]
        if self.offset or len(stored) != 2 or not stored[0] or not stored[1]:
            return None
        return Index(self.site, self.origins, pair(stored[0], stored[1]), self._size)

    def _scale_of_lower_word(self) -> int | None:
        # This multiplies out the index's own factors too, so it tells only if it is less than the access's size.
        factors = as_sum(lower_word(self._whole)).factors
        scale = math.gcd(self._size, *(factor for term, factor in factors.items() if factor != 1))
        return scale if scale < self._size or self._size == 1 else None

    # Overflow

    def overflows(self) -> Iterator[Overflow]:
        """Each 32-bit part of the index that wrapped round to its harm, or is negative and may have."""
        for part in walk(self.offset.factors if self.offset else ()):
            if not isinstance(part, Operation) or part.operator not in EXTENSIONS or part.bits != 64:
                continue
            if self.offset and self.offset.factors.get(part) == 1 and (self.element_size or 1) > 1:
                continue  # it counts bytes, so it is the lower word of the compiler's own arithmetic
            (narrow,), is_signed = part.operands, part.operator is Operator.SIGN_EXTEND
            value = self.value(narrow)
            if operands_of(narrow, Operator.LOW):  # half of a product in 64 bits
                continue
            if narrow.bits != 32 or value is None or not value >> 31 or not isinstance(narrow, Operation):
                continue
            wrapped, exact = signed(value) if is_signed else value, self._exact(narrow)
            if exact != wrapped and (is_signed or exact is not None):
                yield Overflow(narrow, is_signed, wrapped, exact)

    def _exact(self, expression: Expression) -> int | None:
        """What arithmetic would have given with no limit to its width."""
        total = self.as_sum(expression)
        exact = total.constant
        for term, factor in total.factors.items():
            factors = operands_of(term, Operator.MULTIPLY)
            values = [*map(self._exact, factors)] if factors else [self.signed_value(term)]
            if None in values:
                return None
            exact += factor * math.prod(value or 0 for value in values)
        return exact

    def signed_value(self, part: Expression) -> int | None:
        value = self.value(part)
        return None if value is None else signed(value, part.bits)

    def counted_parts(self) -> Iterator[Expression]:
        """The parts of the index that are multiplied by an argument, as a row is by its stride."""
        for part in walk(self.offset.factors if self.offset else ()):
            factors = [bare(factor) for factor in operands_of(part, Operator.MULTIPLY)]
            if any(isinstance(factor, ConstantLoad) and not self.origins.launch.builtin(factor) for factor in factors):
                yield from (factor for factor in factors if not isinstance(factor, ConstantLoad | Number))


def _may_be_in_bytes(term: Expression) -> bool:
    # The compiler can fold the size of an element into a thread's own part, or into a mask.
    masked = operands_of(bare(term), Operator.AND)
    return is_of_thread(term) or (bool(masked) and isinstance(masked[1], Number) and masked[1].value % 2 == 0)


def _is_leftover(term: Expression) -> bool:
    """Whether a term is a piece of 64-bit arithmetic that was not joined up."""
    return bool(operands_of(term, Operator.PAIR) or operands_of(bare(term), Operator.LOW)) and not is_of_thread(term)
