"""The pointer that an address starts from, and the loads that its index comes from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from cudaview.analysis.faults.provenance.definitions import GatedSsa
from cudaview.analysis.faults.provenance.launch import LEAST_POINTER, PAST_POINTERS, Launch
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Number,
    Operation,
    Operator,
    Variable,
    operands_of,
)
from cudaview.model.c_types import INTEGER

_USUAL_POINTER = 1 << 40


class Pointer(NamedTuple):
    """A kernel's argument or a field of one, or else a pointer that was loaded."""

    value: int | None
    argument: int | None = None
    offset: int = 0  # in constant bank 0
    upper_word: Variable | None = None  # of one that was loaded


class _Rank(IntEnum):
    """Of the terms of a sum, the one that ranks highest is the pointer."""

    NONE = 0
    MAY_BE_NULL = 1  # an argument of no known type, which is too small for an address
    LOADED = 2
    LOOKS_LIKE_ONE = 3
    DECLARED = 4
    ITSELF = 5  # as it was on the iteration before


class _Guess(NamedTuple):
    rank: _Rank
    pointer: Pointer | None = None  # None if there are several


class Origins:
    """Reads the SSA form as one lane lived it."""

    def __init__(self, ssa: GatedSsa, solver: Solver, launch: Launch, lane: int) -> None:
        self.ssa, self.solver, self.launch, self.lane = ssa, solver, launch, lane

    def value(self, expression: Expression) -> int | None:
        return self.solver.evaluate(expression).of_lane(self.lane)

    def _taken(self, part: Expression) -> Sequence[Expression]:
        """What a value was made from, leaving out the conditions of choices and what they did not choose."""
        if choice := operands_of(part, Operator.SELECT):
            holds = self.solver[choice[0]].of_lane(self.lane)
            return choice[1:] if holds is None else (choice[1] if holds else choice[2],)
        if isinstance(part, Variable) and part not in self.ssa.definitions and part not in self.ssa.loads:
            return self.ssa.sources(part)
        return self.ssa.inputs(part)

    # The pointer

    def pointer(self, address: Expression) -> Pointer | None:
        """Finds the pointer in an address, by following the upper word: only a pointer is added to that unscaled."""
        guesses: dict[Expression, _Guess] = {}
        for part in walk([address], self._added):
            below = [guesses.get(source, _Guess(_Rank.ITSELF)) for source in self._added(part)]
            if not below:
                guesses[part] = self._leaf(part)
            elif isinstance(part, Operation) and part.operator is not Operator.SELECT:
                best = max(guess.rank for guess in below)
                guesses[part] = _agreed([guess for guess in below if guess.rank == best])
            else:
                guesses[part] = _agreed([guess for guess in below if guess.rank is not _Rank.ITSELF] or below)
        return guesses[address].pointer if address.bits == 64 else None

    def _added(self, part: Expression) -> Sequence[Expression]:
        if isinstance(part, Variable) or operands_of(part, Operator.SELECT):
            return self._taken(part)
        if not isinstance(part, Operation):
            return ()
        if part.operator is Operator.PAIR:
            return part.operands[1:]
        is_rounded = part.operator is Operator.AND and isinstance(part.operands[1], Number) and part.bits == 64
        return part.operands if is_rounded or part.operator in (Operator.ADD, Operator.HIGH) else ()

    def _leaf(self, part: Expression) -> _Guess:
        if isinstance(part, Variable) and part in self.ssa.loads:
            return self._loaded(part)
        if not isinstance(part, ConstantLoad) or part.bank:
            return _Guess(_Rank.NONE)
        index = self.value(part.index) if part.index else 0
        start = part.offset + (index or 0) + part.bits // 8 - 8
        position, value = self.launch.argument_at(start, 8), self.launch.constant(start, 8)
        if index is None or position is None or value is None or start % 8:
            return _Guess(_Rank.NONE)
        declared, pointer = self.launch.type_of(self.launch.passed_at(start, 8)), Pointer(value, position, start)
        if declared.endswith("*"):
            return _Guess(_Rank.DECLARED, pointer)
        if _USUAL_POINTER <= value < PAST_POINTERS:
            return _Guess(_Rank.LOOKS_LIKE_ONE, pointer)
        could_be = not value or LEAST_POINTER <= value < PAST_POINTERS
        is_integer = INTEGER.fullmatch(declared)
        return _Guess(_Rank.MAY_BE_NULL, pointer) if could_be and not is_integer else _Guess(_Rank.NONE)

    def _loaded(self, upper: Variable) -> _Guess:
        if self.ssa.loads[upper].offset % 8 != 4:
            return _Guess(_Rank.NONE)
        lower = self.word_before(upper)
        words = [self.value(word) if word else None for word in (lower, upper)]
        value = None if words[0] is None or words[1] is None else words[1] << 32 | words[0]
        return _Guess(_Rank.LOADED, Pointer(value, upper_word=upper))

    def word_before(self, upper: Variable) -> Variable | None:
        """The word that one instruction loaded just below another."""
        loads, defined = self.ssa.loads, self.ssa.defined
        siblings = (word for word in loads if defined[word].point == defined[upper].point)
        return next((word for word in siblings if loads[word].offset == loads[upper].offset - 4), None)

    def wide_loads(self, expression: Expression) -> dict[Variable, tuple[Variable, Variable]]:
        """A name for each value of 64 bits that was loaded, with its two words."""
        words = [part for part in walk([expression], self._taken) if isinstance(part, Variable)]
        uppers = [word for word in words if word in self.ssa.loads and self.ssa.loads[word].offset % 8 == 4]
        pairs = [(lower, upper) for upper in uppers if (lower := self.word_before(upper)) and lower in words]
        return {Variable(lower.name, 64): (lower, upper) for lower, upper in pairs}

    # The index

    def loads(self, expression: Expression) -> list[Variable]:
        """The loads that a value is made from. Of one that has two words, the lower stands for both."""
        words = [part for part in walk([expression], self._taken) if isinstance(part, Variable)]
        uppers = {upper for _, upper in self.wide_loads(expression).values()}
        return [word for word in words if word in self.ssa.loads and word not in uppers]

    def is_of_this_iteration(self, load: Variable, address: Expression) -> bool:
        """A value that came round a loop was loaded from an address that has moved on since."""
        if load in walk([address], self.ssa.inputs):
            return True
        own = walk([address], lambda part: () if part in self.ssa.relayed else self.ssa.sources(part))
        return self.is_loaded_once(load) and load in own

    def is_loaded_once(self, load: Variable) -> bool:
        point = self.ssa.defined[load].point
        return not (point.is_copy or self.ssa.blocks.entered or self.ssa.blocks.loops_around(point.pc))

    def is_wholly_known(self, expression: Expression, iterations: Collection[Variable]) -> bool:
        """Whether nothing but ids, constants, loads and iterations of loops go into a value."""
        parts = walk([expression], self._taken)
        leaves = (part for part in parts if isinstance(part, Variable) and not self._taken(part))
        return all(leaf in self.ssa.loads or leaf in iterations for leaf in leaves)


def _agreed(guesses: Sequence[_Guess]) -> _Guess:
    return guesses[0] if len(set(guesses)) == 1 else _Guess(max(guess.rank for guess in guesses))
