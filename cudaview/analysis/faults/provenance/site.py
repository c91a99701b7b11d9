"""A faulting access as expressions in a lane's SSA form. This much needs only the code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from cudaview.analysis.faults.provenance.copies import forward_arguments
from cudaview.analysis.faults.provenance.definitions import GatedSsa, both
from cudaview.analysis.faults.provenance.induction import InductionVariables
from cudaview.analysis.faults.provenance.paths import FaultPaths
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.binary.sass.accesses import Access
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.semantics.effects import truth
from cudaview.binary.sass.semantics.expressions import (
    Expression,
    Operation,
    Operator,
    Variable,
    operands_of,
)
from cudaview.binary.sass.semantics.memory import address


class AccessSite:
    def __init__(self, paths: FaultPaths, access: Access, in_triton: bool = False) -> None:
        self.paths, self.access, self.in_triton = paths, access, in_triton
        self.ssa = ssa = GatedSsa(paths, in_triton)
        self.loops = InductionVariables(ssa)
        self.address = ssa.before(paths.fault, address(access))
        self.wanted = ssa.before(paths.fault, both(map(truth, access.conditions)))  # its guard and its mask
        block = paths.block_of(Point(paths.fault.pc))
        self.reached = ssa.reaches(block) if block else Variable("reached", 1)
        self.loops.follow([self.address, self.wanted])
        forward_arguments(ssa)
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
        """The headers of the loops round the access, innermost first."""
        return self.paths.loops_around(self.paths.fault.pc)

    @property
    def may_be_called_again(self) -> bool:
        return any(len(self.paths.cfg.calls_to(routine)) > 1 for routine in self.paths.entered.values())

    def estimates(self, roots: Sequence[Expression]) -> set[Expression]:
        """The values on the way to a quotient, which a real GPU may round otherwise than we do. A choice ends them."""
        found: set[Expression] = set()
        for part in walk(roots, self.ssa.inputs):
            if (isinstance(part, Operation) and part.operator is Operator.RECIPROCAL) or (
                not operands_of(part, Operator.SELECT) and not found.isdisjoint(self.ssa.inputs(part))
            ):
                found.add(part)
        return found
