"""An address as a pointer and an index, in one lane, and that index as a formula."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from cudaview.analysis.provenance.launch import Launch
from cudaview.analysis.provenance.origin import Origins, Pointer
from cudaview.analysis.provenance.site import Site
from cudaview.analysis.provenance.solver import Solver
from cudaview.analysis.provenance.trees import Sum, as_sum, lower_word, parts_of, walk
from cudaview.analysis.provenance.unfolding import Unfolding
from cudaview.binary.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    SpecialRegister,
    Variable,
    operands_of,
    pair,
    signed,
)
from cudaview.model import formulas
from cudaview.model.formulas import Arithmetic, Formula, Passed

_MOST_LEAVES = 14  # in a formula; deeper parts are left out until it has no more
_DEEPEST_FORMULA = 6
_WIDEST_SCALAR = 8
_EXTENSIONS = (Operator.SIGN_EXTEND, Operator.ZERO_EXTEND)
_SIZES = {
    1: r"char|bool|u?int8_t|__nv_fp8_\w+|c10::Float8_\w+",
    2: r"short( int)?|u?int16_t|(__)?half|(__)?nv_bfloat16|(c10|at)::(Half|BFloat16)|cutlass::(half|bfloat16)_t",
    4: r"|int|float|u?int32_t|(__)?half2|(__)?nv_bfloat162",
    8: r"long( long)?( int)?|double|u?int64_t|size_t|(float|u?int)2|.*\*",
    16: r"(float|u?int)4|double2",
}
_SYMBOLS: dict[Operator, formulas.Symbol] = {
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


def passed_at(launch: Launch, offset: int, size: int) -> Passed | None:
    position = launch.argument_at(offset, size)
    if position is None:
        return None
    argument = launch.arguments[position]
    is_field = len(argument.data) > _WIDEST_SCALAR or offset != argument.offset
    return Passed(position, argument.name, offset - argument.offset if is_field else None)


class Index:
    def __init__(self, site: Site, origins: Origins, address: Expression, size: int) -> None:
        """`size` is that of the access."""
        self._site, self.origins, self._address, self._size = site, origins, address, size
        self.pointer: Pointer | None = origins.pointer(address)

    @property
    def array(self) -> Passed | None:
        if not self.pointer or self.pointer.argument is None:
            return None
        return passed_at(self.origins.launch, self.pointer.offset, 8)

    @cached_property
    def wide_loads(self) -> dict[Variable, tuple[Variable, Variable]]:
        return self.origins.wide_loads(self._address)

    @cached_property
    def _whole(self) -> Expression:
        origins, definitions = self.origins, self._site.history.definitions
        estimates = self._site.estimates([self._address])

        def is_quotient(value: Variable) -> bool:
            return not estimates.isdisjoint(walk([definitions[value]])) and value not in estimates

        def decided(condition: Expression) -> int | None:
            return origins.solver[condition].of_lane(origins.lane)

        whole = Unfolding(self._site.history, is_quotient, decided, self.wide_loads)(self._address)
        return (
            operands_of(whole, Operator.AND)[0]
            if self._site.access.is_partial and operands_of(whole, Operator.AND)
            else whole
        )

    @cached_property
    def solver(self) -> Solver:
        """It knows the parts of the address as they are written out, which no one register need have held."""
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

    def _sum(self, expression: Expression) -> Sum:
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
        total, base = self._sum(self._whole), ConstantLoad(0, self.pointer.offset, None, 64)
        return total.without(base) if total.factors.get(base) == 1 else None

    @cached_property
    def element_size(self) -> int | None:
        """From the argument's type, or else from what the code multiplies its index by."""
        array = self.array
        declared = self.origins.launch.arguments[array.position].type if array and array.field_at is None else ""
        if size := declared_size(declared):
            return size
        if stored := self._as_stored():
            return stored.element_size
        is_struct = declared.endswith("*") and not re.search(r"\bvoid\b", declared)
        if not array or (self.offset and not self.offset.factors):
            return None
        if not self.offset or any(map(_is_leftover, self.offset.factors)):
            return None if is_struct else self._scale_of_lower_word()
        scales = {term: abs(factor) * _inner_factor(term) for term, factor in self.offset.factors.items()}
        # The compiler can work a thread's own part out in bytes.
        telling = {term: scale for term, scale in scales.items() if scale > 1 or not _is_of_thread(term)}
        scale = math.gcd(*telling.values())
        if is_struct:
            return scale or None
        size = math.gcd(scale, self._size)
        is_witnessed = any(scale == size and not _is_of_thread(term) for term, scale in telling.items())
        return size if size == 1 or (size <= _WIDEST_SCALAR and is_witnessed) or (scale and size <= 4) else None

    def _as_stored(self) -> Index | None:
        """The address as some thread worked it out, if it then came through shared memory."""
        relayed = self._site.history.relayed
        stored = [next(iter(relayed.get(word, ())), None) for word in walk([self._whole]) if isinstance(word, Variable)]
        if self.offset or len(stored) != 2 or not stored[0] or not stored[1]:
            return None
        return Index(self._site, self.origins, pair(stored[0], stored[1]), self._size)

    def _scale_of_lower_word(self) -> int | None:
        """This multiplies out the index's own factors too, so it tells only if it is less than the access's size."""
        factors = as_sum(lower_word(self._whole)).factors
        scale = math.gcd(self._size, *(factor for term, factor in factors.items() if factor != 1))
        return scale if scale < self._size or self._size == 1 else None

    # Overflow

    def overflows(self) -> Iterator[Overflow]:
        """Each 32-bit part of the index that wrapped round to its harm, or is negative and may have."""
        for part in walk(self.offset.factors if self.offset else ()):
            if not isinstance(part, Operation) or part.operator not in _EXTENSIONS or part.bits != 64:
                continue
            (narrow,), is_signed = part.operands, part.operator is Operator.SIGN_EXTEND
            value = self.value(narrow)
            if narrow.bits != 32 or value is None or not value >> 31 or not isinstance(narrow, Operation):
                continue
            wrapped, exact = signed(value) if is_signed else value, self._exact(narrow)
            if exact != wrapped and (is_signed or exact is not None):
                yield Overflow(narrow, is_signed, wrapped, exact)

    def _exact(self, expression: Expression) -> int | None:
        """What arithmetic would have given with no limit to its width."""
        total = self._sum(expression)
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
            factors = [_bare(factor) for factor in operands_of(part, Operator.MULTIPLY)]
            if any(isinstance(factor, ConstantLoad) and not self.origins.launch.builtin(factor) for factor in factors):
                yield from (factor for factor in factors if not isinstance(factor, ConstantLoad | Number))

    # As a formula

    def formula(self, describer: Describer) -> Formula | None:
        offset, size = self.offset, self.element_size
        if not offset or not size:
            return None
        factors = {}
        for term, factor in offset.factors.items():
            inner = _inner_factor(term) if factor % size else 1
            if factor * inner % size and not (self._site.in_triton and _is_of_thread(term)):
                return None
            factors[term] = factor * inner // size or 1, inner
        return describer.of_terms(
            [(term, *scales) for term, scales in factors.items()], offset.constant // size, self._sum
        )

    def formula_of(self, part: Expression, describer: Describer) -> Formula:
        return describer.of_terms([(part, 1, 1)], 0, self._sum)


def _bare(value: Expression) -> Expression:
    """Without the widening round it."""
    while isinstance(value, Operation) and value.operator in _EXTENSIONS:
        value = value.operands[0]
    return value


def _is_leftover(term: Expression) -> bool:
    """Whether a term is a piece of 64-bit arithmetic that was not joined up."""
    return bool(operands_of(term, Operator.PAIR) or operands_of(_bare(term), Operator.LOW)) and not _is_of_thread(term)


def _inner_factor(term: Expression) -> int:
    """A constant factor inside a 64-bit product, as where a loop's step is a stride times the element's size."""
    if term.bits != 64 or not (factors := operands_of(term, Operator.MULTIPLY)):
        return 1
    sums = map(as_sum, factors)
    return math.prod(math.gcd(total.constant, *total.factors.values()) or 1 for total in sums)


class Describer:
    """Turns the compiler's arithmetic back into a few words."""

    def __init__(self, site: Site, launch: Launch, in_triton: bool, loaded: Callable[[Variable], Formula]) -> None:
        self._site, self._launch, self._in_triton, self._loaded = site, launch, in_triton, loaded
        self._sum: Callable[[Expression], Sum] = as_sum

    def of_terms(
        self, terms: list[tuple[Expression, int, int]], constant: int, sum_of: Callable[[Expression], Sum]
    ) -> Formula:
        self._sum = sum_of
        formula: Formula = formulas.Unclear()
        for depth in range(_DEEPEST_FORMULA, 0, -1):
            parts = [(self._divided(term, inner, depth), factor) for term, factor, inner in terms]
            formula = self._added(parts, constant)
            if _leaves(formula) <= _MOST_LEAVES:
                break
        return formula

    def _divided(self, term: Expression, inner: int, depth: int) -> Formula:
        if inner == 1:
            return self._formula(term, depth)
        factors = []
        for total in map(as_sum, operands_of(term, Operator.MULTIPLY)):
            common = math.gcd(total.constant, *total.factors.values()) or 1
            reduced = Sum(
                {part: factor // common for part, factor in total.factors.items()}, total.constant // common, 64
            )
            factors.append(self._formula(reduced.expression(), depth))
        return Arithmetic("*", tuple(factors))

    def _formula(self, value: Expression, depth: int) -> Formula:
        value = _bare(value)
        if not isinstance(value, Operation):
            return self._leaf(value)
        if self._in_triton and _is_of_thread(value):
            return formulas.OfThread()
        if depth <= 0:
            return formulas.OfThread() if _is_of_thread(value) else formulas.Unclear()
        total = self._sum(value)
        if total.factors != {value: 1}:
            parts = [(self._formula(term, depth - 1), factor) for term, factor in total.factors.items()]
            return self._added(parts, total.constant)
        if value.operator in _SYMBOLS:
            operands = [self._formula(part, depth - 1) for part in value.operands]
            if value.operator is Operator.MULTIPLY:
                operands.sort(key=_is_stride)
            return Arithmetic(_SYMBOLS[value.operator], tuple(operands))
        return self._formula(value.operands[0], depth) if value.operator is Operator.LOW else formulas.Unclear()

    def _leaf(self, leaf: Expression) -> Formula:
        if isinstance(leaf, Number):
            return formulas.Constant(signed(leaf.value, leaf.bits))
        if name := self._launch.builtin(leaf):
            return formulas.OfThread() if self._in_triton and _is_of_thread(leaf) else formulas.Builtin(name)
        if isinstance(leaf, ConstantLoad) and not leaf.bank and not leaf.index:
            return passed_at(self._launch, leaf.offset, leaf.bits // 8) or formulas.Unclear()
        if isinstance(leaf, Variable):
            word = Variable(leaf.name, min(leaf.bits, 32))  # a wide load has the name of its lower word
            if word in self._site.history.loads:
                return self._loaded(word)
        return formulas.Turns() if leaf in self._site.loops.turns.values() else formulas.Unclear()

    def _added(self, parts: list[tuple[Formula, int]], constant: int) -> Formula:
        """The largest strides come first, as people write them. Triton's ranges take up what is added to them."""
        added: list[Formula] = []
        subtracted: list[Formula] = []
        for part, factor in parts:
            if abs(factor) != 1 and not (self._in_triton and isinstance(part, formulas.OfThread)):
                part = Arithmetic("*", (part, formulas.Constant(abs(factor))))
            is_sum = isinstance(part, Arithmetic) and part.operator == "+" and factor > 0
            (added if factor > 0 else subtracted).extend(
                part.operands if isinstance(part, Arithmetic) and is_sum else [part]
            )
        if self._in_triton and formulas.OfThread() in added:
            added = [
                *(part for part in added if not isinstance(part, formulas.OfThread | formulas.Constant)),
                formulas.OfThread(),
            ]
            constant = min(constant, 0)
        added.sort(key=lambda part: not isinstance(part, Arithmetic))
        if constant:
            (added if constant > 0 else subtracted).append(formulas.Constant(abs(constant)))
        total = added[0] if len(added) == 1 else Arithmetic("+", tuple(added))
        if not added:
            return Arithmetic("-", (formulas.Constant(0), *subtracted)) if subtracted else formulas.Constant(0)
        return Arithmetic("-", (total, *subtracted)) if subtracted else total


def _is_of_thread(value: Expression) -> bool:
    leaves = [part for part in walk([value]) if not parts_of(part) and not isinstance(part, Number)]
    return all(isinstance(leaf, SpecialRegister) and leaf.name.startswith(("SR_TID", "SR_LANEID")) for leaf in leaves)


def _is_stride(factor: Formula) -> bool:
    """People write a stride after what it multiplies."""
    is_shape = isinstance(factor, formulas.Builtin) and "Dim" in factor.name
    return is_shape or isinstance(factor, Passed | formulas.Constant)


def is_clear(formula: Formula) -> bool:
    """Whether enough of a formula is known for it to be worth reading."""
    return _leaves(formula) > 1 and _unclear_parts(formula) <= 1


def _unclear_parts(formula: Formula) -> int:
    if isinstance(formula, Arithmetic):
        return sum(map(_unclear_parts, formula.operands))
    return int(isinstance(formula, formulas.Unclear))


def _leaves(formula: Formula) -> int:
    return sum(map(_leaves, formula.operands)) if isinstance(formula, Arithmetic) else 1
