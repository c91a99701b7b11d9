"""A faulting access as expressions in a lane's SSA form. This much needs only the code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from cudaview.analysis.faults.provenance.cfg import Cfg, Point, Program
from cudaview.analysis.faults.provenance.induction import InductionVariables
from cudaview.analysis.faults.provenance.ssa import Ssa, both
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.binary.sass.accesses import Access
from cudaview.binary.sass.semantics.effects import truth, variable
from cudaview.binary.sass.semantics.expressions import (
    Expression,
    Number,
    Operation,
    Operator,
    Variable,
    add,
    bitwise,
    extend,
    multiply,
    number,
    operands_of,
    pair,
)
from cudaview.model.program import SASS_BYTES, Instruction
from cudaview.model.state import GpuState, Unknown

_DEEPEST_CALLS, _MOST_CHAINS = 8, 4


class AccessSite:
    def __init__(self, cfg: Cfg, access: Access, in_triton: bool = False) -> None:
        self.cfg, self.access, self.in_triton = cfg, access, in_triton
        self.ssa = ssa = Ssa(cfg, in_triton)
        self.loops = InductionVariables(ssa)
        self.address = ssa.before(cfg.fault, _address(access))
        self.wanted = ssa.before(cfg.fault, both(map(truth, access.conditions)))  # its guard and its mask
        block = cfg.block_of(Point(cfg.fault.pc))
        self.reached = ssa.reaches(block) if block else Variable("reached", 1)
        self.loops.follow([self.address, self.wanted])
        with ssa.for_checking():
            self.loops.follow([self.reached])

    @cached_property
    def sources(self) -> list[Expression]:
        """All that goes into the address, or into whether a lane uses it."""
        return walk([self.address, self.wanted, self.reached], self.ssa.sources)

    @cached_property
    def roots(self) -> list[Expression]:
        """The values that are worth finding: those of the access, and of each load that goes into it."""
        loads = [part for part in self.sources if isinstance(part, Variable) and part in self.ssa.loads]
        return [self.address, self.wanted, self.reached, *loads, *(self.ssa.loads[load].address for load in loads)]

    @cached_property
    def headers(self) -> list[Point]:
        """Of the loops round the access, innermost first."""
        return self.cfg.loops_around_fault()

    @property
    def may_be_called_again(self) -> bool:
        program = self.cfg.program
        return any(len(program.calls_to(routine)) > 1 for routine in self.cfg.entered.values())

    def estimates(self, roots: Sequence[Expression]) -> set[Expression]:
        """The values on the way to a quotient, which a real GPU may round otherwise than we do. A choice ends them."""
        found: set[Expression] = set()
        for part in walk(roots, self.ssa.inputs):
            if (isinstance(part, Operation) and part.operator is Operator.RECIPROCAL) or (
                not operands_of(part, Operator.SELECT) and not found.isdisjoint(self.ssa.inputs(part))
            ):
                found.add(part)
        return found


def _address(access: Access) -> Expression:
    bits = 64 if access.space in ("global", "generic") else 32
    terms: list[Expression] = [number(access.offset, bits)]
    for term in access.terms:
        words = [variable(name) for name in term.registers]
        terms.append(multiply(pair(*words) if term.wide else extend(words[0], bits), Number(term.scale, bits)))
    total = add(*terms)
    return bitwise(Operator.AND, total, number(-access.size, bits)) if access.is_partial else total


def cfgs_to(state: GpuState, fault: int, stack: Sequence[int]) -> Iterator[Cfg]:
    """The CFG for each chain of calls that can have led to a fault, the likeliest first.

    `stack` is where a lane halted, and then its return addresses. It may have called or returned since the fault.
    """
    stack = stack[:_DEEPEST_CALLS]
    program = _program(state.listings([fault, *stack]))
    for calls in islice(_chains_of_calls(program, [fault], stack), _MOST_CHAINS):
        yield Cfg(program, fault, calls)


def _chains_of_calls(program: Program, frames: list[int], stack: Sequence[int]) -> Iterator[list[int]]:
    """Gives each chain of calls that can lead to a fault.

    `frames` has the fault, and the calls that are known so far.
    """
    routine, routines = program.routine(frames[-1]), [program.routine(pc) for pc in stack]
    callers = program.calls_to(routine)
    if routine in routines[:-1]:  # the lane is still in this function, or is in it again
        callers.insert(0, stack[routines.index(routine) + 1] - SASS_BYTES)
    elif routine not in routines and not callers:  # a call to another section does not name its target
        unnamed = [call for call in program.calls_to(None) if program.routine(call) in routines]
        callers = unnamed if len(unnamed) == 1 else []
    entered = [program.routine(pc) for pc in frames]
    callers = [
        call for call in dict.fromkeys(callers) if call in program.callees and program.routine(call) not in entered
    ]
    if not callers or len(frames) > _DEEPEST_CALLS:
        yield frames[1:]
        return
    for call in callers:
        yield from _chains_of_calls(program, [*frames, call], stack)


def _program(listings: Mapping[int, Sequence[Instruction] | Unknown]) -> Program:
    distinct = {id(listing): listing for listing in listings.values() if listing and not isinstance(listing, Unknown)}
    texts = {at.place.pc: at.text for listing in distinct.values() for at in listing if at.place.pc is not None}
    return Program(texts, {listing[0].place.pc or 0 for listing in distinct.values()})
