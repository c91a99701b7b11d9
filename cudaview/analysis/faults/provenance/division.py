"""Recognises division and remainder, which a GPU works out by long sequences that differ with each compiler.

So no sequence is matched. The code is run on made-up values, and a register that then always equals a quotient is one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from cudaview.analysis.faults.provenance.bits import Bits, known, ones
from cudaview.analysis.faults.provenance.definitions import GatedSsa
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import bare, parts_of, walk
from cudaview.binary.sass.semantics.evaluation import LANES, Lanes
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
)

_SAMPLES = (4, LANES)
_ARGUMENT_BITS, _THREAD_BITS, _OTHER_BITS = 6, 10, 20  # so that products stay within a word
_LEAST_MAGIC, _LARGEST_DIVISOR = 1 << 24, 1 << 20
_PREPARED_BYTES = 16
_TO_FLOAT = (Operator.SIGNED_TO_FLOAT, Operator.UNSIGNED_TO_FLOAT)


def divisions(ssa: GatedSsa, actual: Solver, address: Expression) -> dict[Variable, Expression]:
    """Gives a quotient or a remainder for each value under an address that is one."""
    order = walk([address], ssa.inputs)
    operations = [part for part in order if isinstance(part, Operation)]
    # A stride is multiplied in just the same way, but is not followed by a shift that is an argument too.
    shifts = (count for part in operations for count in operands_of(part, Operator.SHIFT_RIGHT)[1:])
    has_shift = any(not isinstance(count, Number) for count in shifts)
    prepared = list(dict.fromkeys(_prepared(ssa, operations))) if has_shift else []
    divisors = [*prepared, *_by_reciprocal(operations), *map(Number, sorted(set(_by_magic(operations, actual))))]
    if not divisors:
        return {}
    samples = _sampled(ssa, actual, [*prepared, *order], prepared)
    words = [part for part in order if isinstance(part, Variable) and part in samples and part.bits == 32]
    earliest: dict[bytes, Expression] = {}  # abs(x) is sampled as x, which comes first
    for part in (part for part in order if part in samples and part.bits == 32 and not isinstance(part, Operation)):
        earliest.setdefault(samples[part].tobytes(), part)
    results: dict[bytes, list[Expression]] = {}
    for divisor in (divisor for divisor in divisors if isinstance(divisor, Number) or divisor in samples):
        by = np.uint64(divisor.value) if isinstance(divisor, Number) else np.maximum(samples[divisor], np.uint64(1))
        named = (
            divisor if isinstance(divisor, Number | ConstantLoad) else earliest.get(samples[divisor].tobytes(), divisor)
        )
        for dividend in earliest.values() if named.bits == 32 else ():
            quotient, remainder = np.divmod(samples[dividend], by)
            for operator, result in ((Operator.QUOTIENT, quotient), (Operator.REMAINDER, remainder)):
                if np.ptp(quotient) and np.ptp(result):
                    results.setdefault(result.tobytes(), []).append(apply(operator, dividend, named))
    return dict(_matches(ssa, actual, {word: results.get(samples[word].tobytes(), []) for word in words}))


def _matches(
    ssa: GatedSsa, actual: Solver, candidates: Mapping[Variable, Sequence[Expression]]
) -> Iterator[tuple[Variable, Expression]]:
    for word, results in candidates.items():
        under = {part: at for at, part in enumerate(walk(ssa.inputs(word), ssa.inputs))} if results else {}
        fitting = [
            each
            for each in results
            if all(at in under or isinstance(at, Number | ConstantLoad) for at in parts_of(each))
        ]
        # The divisor is the last that was made, and the dividend the first: x less a multiple of d leaves the same.
        for result in sorted(
            fitting, key=lambda each: (-under.get(parts_of(each)[1], 0), under.get(parts_of(each)[0], 0))
        )[:1]:
            held, meant = actual[word], actual.evaluate(result)
            if not ((held.value ^ meant.value) & ~(held.unknown | meant.unknown)).any():
                yield word, result


def _by_reciprocal(operations: Sequence[Operation]) -> list[Expression]:
    """Gives each value that is made a float, as a divisor is before its reciprocal is taken."""
    floats = (part.operands[0] for part in operations if part.operator in _TO_FLOAT)
    return list(dict.fromkeys(next(iter(operands_of(value, Operator.PAIR)), value) for value in floats))


def _prepared(ssa: GatedSsa, operations: Sequence[Operation]) -> Iterator[ConstantLoad]:
    """Gives each argument that may be a divisor whose multiplier and shift the host has put after it.

    PyTorch's IntDivider, CUTLASS's FastDivmod and FlashInfer's uint_fastdiv are all laid out so.
    """
    uppers = walk(part.operands[0] for part in operations if part.operator is Operator.HIGH)
    for factor in (bare(factor) for part in uppers for factor in operands_of(part, Operator.MULTIPLY)):
        while isinstance(factor, Variable) and factor in ssa.definitions:
            factor = ssa.definitions[factor]
        if isinstance(factor, ConstantLoad) and not factor.index and factor.bits == 32:
            yield ConstantLoad(factor.bank, factor.offset - 4)


def _by_magic(operations: Sequence[Operation], actual: Solver) -> Iterator[int]:
    """Gives each d for which the code multiplies by nearly 2^k / d, or rounds a shift towards zero."""
    shifts = {
        count.value
        for part in operations
        for count in operands_of(part, Operator.SIGNED_SHIFT_RIGHT)[1:]
        if isinstance(count, Number)
    }
    if 31 in shifts:
        yield from (1 << count for count in shifts - {31} if count < 31)
    for factor in (factor for part in operations for factor in operands_of(part, Operator.MULTIPLY)):
        value = actual.evaluate(factor)
        if (
            value.is_whole
            and not np.ptp(value.value)
            and (magic := int(value.value.flat[0]) & 0xFFFFFFFF) >= _LEAST_MAGIC
        ):
            yield from _divisors_for(magic)


@cache
def _divisors_for(magic: int) -> list[int]:
    ratios = ((1 << power) / whole for power in range(32, 54) for whole in (magic, magic + (1 << 32)))
    near = (round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 2 * ratio / magic)
    return [divisor for divisor in near if 2 < divisor < _LARGEST_DIVISOR and divisor & divisor - 1]


def _sampled(
    ssa: GatedSsa, actual: Solver, order: Sequence[Expression], prepared: Sequence[ConstantLoad]
) -> dict[Expression, Lanes]:
    chance = np.random.default_rng(0)

    @cache
    def made_up(name: object, bits: int) -> Lanes:
        return np.exp2(chance.uniform(1, bits, _SAMPLES)).astype(np.uint64)

    def is_zero(part: Expression) -> bool:
        value = actual.evaluate(part)
        return value.is_whole and not value.value.any()

    def word(bank: int, offset: int) -> Lanes:
        if any(0 <= offset - divisor.offset < _PREPARED_BYTES for divisor in prepared):
            return actual.evaluate(ConstantLoad(bank, offset)).value
        # The upper word of a small number stays zero, or the code would take its slow path.
        return made_up((bank, offset), _ARGUMENT_BITS) * np.uint64(not is_zero(ConstantLoad(bank, offset)))

    def given(leaf: Expression) -> Bits | None:
        if isinstance(leaf, ConstantLoad):
            upper = word(leaf.bank, leaf.offset + 4) << np.uint64(32) if leaf.bits == 64 else np.uint64(0)
            return None if leaf.index else known(word(leaf.bank, leaf.offset) | upper)
        is_thread = isinstance(leaf, SpecialRegister) and "TID" in leaf.name
        return known(made_up(leaf, _THREAD_BITS if is_thread else _OTHER_BITS))

    solver = Solver([*prepared, order[-1]], ssa.inputs, given)
    for part in (part for part in order if isinstance(part, Variable) and not ssa.inputs(part)):
        is_upper = part in ssa.loads and ssa.loads[part].offset % 8 and is_zero(part)
        solver.learn(part, known(made_up(part, _OTHER_BITS) * np.uint64(not is_upper) & ones(part.bits)))
    solver.go_forwards()
    return {part: np.broadcast_to(solver[part].value, _SAMPLES) for part in order if solver[part].is_whole}
