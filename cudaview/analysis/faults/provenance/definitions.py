"""Says how each value of a lane's SSA form follows from earlier ones. A phi becomes a choice, by the way the lane went.

A value is defined only when it is asked for, so the cost follows the address and not the size of the function.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cudaview.analysis.faults.provenance.paths import FaultPaths
from cudaview.analysis.faults.provenance.trees import parts_of
from cudaview.binary.sass.accesses import data_registers, stack_slots
from cudaview.binary.sass.blocks import Edge, Point
from cudaview.binary.sass.semantics.effects import truth
from cudaview.binary.sass.semantics.effects import variable as register_value
from cudaview.binary.sass.semantics.expressions import (
    TRUE,
    Expression,
    Load,
    Operation,
    Operator,
    SpecialRegister,
    Variable,
    bitwise,
    invert,
    operands_of,
    select,
)
from cudaview.binary.sass.semantics.folding import substitute
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.ssa import Ssa, ValueKind
from cudaview.model.program import SASS_BYTES

BUDGET = 6000  # values that are followed for the address, which takes a second or two
_FOR_A_CHECK = 600  # more, for each piece of work that only checks it
_MOST_PATHS = 32  # that lead away from a block
_LONGEST_EXCHANGE = 256  # instructions, from Triton's store to shared memory to the load that takes it

HAS_EXITED = Variable("has exited", 1)
_STEADY = ("SR_TID", "SR_CTAID", "SR_LANEID", "SR_Cga", "SR_SWIN")  # any other, such as a clock, may change


class Phi(NamedTuple):
    """What a register holds at the start of a block that has several paths in."""

    block: Point
    first: tuple[Variable, ...]  # from before the block
    again: tuple[Variable, ...]  # from round a loop


def both(tests: Iterable[Expression]) -> Expression:
    result: Expression = TRUE
    for test in tests:
        result = bitwise(Operator.AND, result, test)
    return result


class GatedSsa(Ssa):
    blocks: FaultPaths

    def __init__(self, paths: FaultPaths, in_triton: bool = False) -> None:
        super().__init__(paths)
        self._budget, self.is_checking = BUDGET, False
        self.met_bound = False  # so the address has a part that was not followed
        self._in_triton = in_triton
        self.definitions: dict[Variable, Expression] = {}  # one that is not here can only be read from a register
        self.loads: dict[Variable, Load] = {}
        self.phis: dict[Variable, Phi] = {}
        self.relayed: dict[Variable, tuple[Variable, ...]] = {}  # some thread's copy of one of these
        self.unresolved_loops: list[Variable] = []  # for `induction` to define
        self._followed: set[Variable] = set()

    @contextmanager
    def for_checking(self) -> Iterator[None]:
        """Gives a small budget of its own to work that only checks the address."""
        budget, self._budget, self.is_checking = self._budget, len(self._followed) + _FOR_A_CHECK, True
        yield
        self._budget, self.is_checking = budget, False

    def _opaque(self, name: str, point: Point) -> Variable:
        return self.named(ValueKind.UNKNOWN, name, point)

    def before(self, point: Point, expression: Expression) -> Expression:
        """An expression in an instruction's registers, as one in the values that they held."""
        return substitute(expression, lambda register: self.value(point, register.name))

    # How each value was made

    def follow(self, roots: Iterable[Expression]) -> None:
        """Defines all that these are made from, the nearest first. The conditions of choices come last, as checks."""
        seen = set[Expression]()
        conditions = self._follow(list(roots), seen, puts_off=not self.is_checking)
        if conditions:
            with self.for_checking():
                self._follow(conditions, seen, puts_off=False)

    def _follow(self, waiting: list[Expression], seen: set[Expression], puts_off: bool) -> list[Expression]:
        conditions: list[Expression] = []
        for part in waiting:
            if part in seen:
                continue
            seen.add(part)
            if isinstance(part, Variable):
                self._define(part)
            choice = operands_of(part, Operator.SELECT) if puts_off else ()
            conditions += choice[:1]
            waiting += choice[1:] or self.sources(part)
        return conditions

    def inputs(self, part: Expression) -> Sequence[Expression]:
        """What a value can be worked out from."""
        if isinstance(part, Variable):
            return (self.definitions[part],) if part in self.definitions else ()
        return parts_of(part)

    def sources(self, part: Expression) -> Sequence[Expression]:
        """Gives a value's inputs, and also the address of a load and what comes round a loop."""
        if not isinstance(part, Variable):
            return parts_of(part)
        if part in self.loads:
            return (self.loads[part].address,)
        if part in self.relayed:
            return self.relayed[part]
        phi = self.phis.get(part)
        made_from = (*phi.first, *phi.again) if phi else ()
        return (self.definitions[part], *made_from) if part in self.definitions else made_from

    def _define(self, variable: Variable) -> None:
        definers = {
            ValueKind.RESULT: self._result,
            ValueKind.PHI: self._phi,
            ValueKind.REACHED: self._reached_from_dominator,
        }
        found = self.defined.get(variable)
        if not found or found.origin not in definers or variable in self._followed:
            return
        if len(self._followed) >= self._budget:
            self.met_bound |= not self.is_checking
            return
        self._followed.add(variable)
        definition = definers[found.origin](variable, found.register, found.point)
        if definition is not None and definition != variable:
            self.definitions[variable] = definition

    def _result(self, variable: Variable, name: str, point: Point) -> Expression | None:
        instruction = self.cfg[point.pc]
        if not instruction.is_understood or point == self.blocks.fault:  # nobody knows what a faulted load writes
            return None
        effects = lift(instruction)
        result = effects.value_of(name) if effects else None
        if slots := stack_slots(self.cfg[point.pc]):
            filled = {register: Variable(slot) for slot, register in slots.items()}
            result = filled[name] if instruction.opcode == "LDL" else register_value(slots[name])
        new = self._with_named_loads(self.before(point, result), name, point) if result else self._opaque(name, point)
        if not instruction.guard:
            return new
        return select(self.before(point, truth(instruction.guard)), new, self.value(point, name))

    def _with_named_loads(self, result: Expression, name: str, point: Point) -> Expression:
        # Two loads from one address, or two readings of a clock, need not give one value.
        inner = next(iter(parts_of(result)), None)
        if isinstance(result, Load):
            loaded = self.named(ValueKind.LOADED, name, point, result.bits)
            if self._in_triton and result.space == "shared":
                self.relayed[loaded] = self._stored_for(result, point)
            else:
                self.loads[loaded] = result
            return loaded
        if isinstance(result, Operation) and isinstance(inner, Load):  # a narrow one, which is extended
            if point.is_copy and inner.space != "shared":  # it may have faulted too, and then written anything
                return self._opaque(name, point)
            return Operation(result.operator, (self._with_named_loads(inner, name, point),), result.bits)
        for part in (result, inner):
            if isinstance(part, SpecialRegister) and not part.name.startswith(_STEADY):
                return self._opaque(name, point)
        return result

    def _stored_for(self, load: Load, point: Point) -> tuple[Variable, ...]:
        # Triton uses shared memory to move a tensor among threads. Of 64 bits, a word keeps to its own half.
        is_wide = len(self.written(point.pc)) > 1
        values = []
        for pc, names in self._stores_before(point.pc):
            alike = names[load.offset // 4 % 2 :: 2] if is_wide and len(names) > 1 else names
            values += [self.value(Point(pc, point.is_copy), name) for name in alike if name != "RZ"]
        return tuple(dict.fromkeys(values))

    def _stores_before(self, load: int) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Gives the stores to shared memory that the last barrier before a load waited for, with their registers."""
        has_stored = has_waited = False
        for pc in range(load - SASS_BYTES, load - _LONGEST_EXCHANGE * SASS_BYTES, -SASS_BYTES):
            opcode = self.cfg[pc].opcode
            if opcode in ("", "BRA") or (has_stored and opcode in ("BAR", "LDS")):
                return
            has_waited |= opcode in ("BAR", "WARPSYNC", "NOP")  # what is left of a barrier within one warp
            if has_waited and opcode == "STS":
                has_stored = True
                yield pc, data_registers(self.cfg[pc])

    def _phi(self, variable: Variable, name: str, block: Point) -> Expression | None:
        blocks = self.blocks
        onward = [edge for edge in blocks.incoming[block] if not blocks.goes_back(edge)]
        back = [edge for edge in blocks.incoming[block] if blocks.goes_back(edge)]
        first, again = ([self.along(edge, name) for edge in edges] for edges in (onward, back))
        self.phis[variable] = Phi(block, tuple(dict.fromkeys(first)), tuple(dict.fromkeys(again)))
        if not first:
            return None
        chosen: Expression = first[-1]
        for edge, value in zip(onward[:-1], first, strict=False):
            if value != chosen:
                chosen = select(self._came_by(edge, blocks.dominator[block]), value, chosen)
        if not back:
            return chosen
        start = self.named(ValueKind.BEFORE_LOOP, name, block)
        self.definitions[start] = chosen
        self.phis[variable] = Phi(block, (start,), tuple(dict.fromkeys(again)))
        if all(blocks.dominates(block, edge.source) for edge in back):
            self.unresolved_loops.append(variable)
        return None

    # Which way a lane went

    def reaches(self, block: Point, since: Point | None = None) -> Expression:
        """Whether a lane came to a block, given that it passed another, or else that it started."""
        steps: list[Expression] = []
        while block != since and block in self.blocks.dominator:
            if len(self.blocks.incoming[block]) > 1 or len(self.blocks.outgoing[self.blocks.dominator[block]]) > 1:
                steps.append(self.named(ValueKind.REACHED, "P", block))
            block = self.blocks.dominator[block]
        while len(steps) > 1:  # a balanced tree keeps the recursion of those who walk it shallow
            steps = [both(steps[position : position + 2]) for position in range(0, len(steps), 2)]
        return both(steps)

    def _reached_from_dominator(self, variable: Variable, name: str, block: Point) -> Expression | None:
        # A lane gets there unless it takes an edge that leads away.
        blocks, start = self.blocks, self.blocks.dominator[block]
        onward = [edge for edge in blocks.incoming[block] if not blocks.goes_back(edge)]
        between = blocks.leading_to(onward, start) - {block} | {start}
        away = [
            edge
            for source in sorted(between)
            for edge in blocks.outgoing[source]
            if (edge.target not in between or edge.target == start) and edge.target != block
            if not (edge.target and blocks.goes_back(edge) and block not in blocks.loop(edge.target))
        ]
        if len(away) > _MOST_PATHS:
            return None
        return both(invert(self._came_by(edge, start)) for edge in away)

    def _came_by(self, edge: Edge, since: Point) -> Expression:
        return bitwise(Operator.AND, self.reaches(edge.source, since), self._takes(edge))

    def _takes(self, edge: Edge) -> Expression:
        last = Point(self.blocks.end_of(edge.source) - SASS_BYTES, edge.source.is_copy)
        control = self.cfg.control.get(last.pc)
        takes: Expression = TRUE
        if control and edge.jumps is not None:
            holds = self.before(last, both(map(truth, control.conditions)))
            takes = holds if edge.jumps else invert(holds)
        elif len(self.blocks.outgoing[edge.source]) > 1:
            takes = self._opaque(f"P for {edge.target}", last)
        is_exit = not edge.target and self.cfg[last.pc].opcode == "EXIT"
        return bitwise(Operator.AND, takes, HAS_EXITED) if is_exit else takes
