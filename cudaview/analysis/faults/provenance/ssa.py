"""Puts a lane's code into SSA form: names each value, and says how it follows from earlier ones.

Every Variable here is one instruction's result, or a phi, where two paths meet. It stands for the last
such value. It is defined only when it is asked for, so the cost follows the address and not the size of the function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from cudaview.analysis.faults.provenance.cfg import Cfg, Edge, Point
from cudaview.analysis.faults.provenance.slots import stack_slots, stores_before
from cudaview.analysis.faults.provenance.trees import parts_of
from cudaview.binary.sass import decoded, registers
from cudaview.binary.sass.operands import parse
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
    select,
)
from cudaview.binary.sass.semantics.folding import substitute
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.model.program import SASS_BYTES

MOST_INSTRUCTIONS = 6000  # that are looked at, on the way back
MOST_VALUES = 2000  # that are followed
_MOST_PATHS = 32  # that lead away from a block

HAS_EXITED = Variable("has exited", 1)
_STEADY = ("SR_TID", "SR_CTAID", "SR_LANEID", "SR_Cga", "SR_SWIN")  # any other, such as a clock, may change


class Phi(NamedTuple):
    """What a register holds at the start of a block that has several paths in."""

    block: Point
    first: tuple[Variable, ...]  # from before the block
    again: tuple[Variable, ...]  # from round a loop


class _BoundMet(Exception):
    pass


def both(tests: Iterable[Expression]) -> Expression:
    result: Expression = TRUE
    for test in tests:
        result = bitwise(Operator.AND, result, test)
    return result


class Ssa:
    def __init__(self, cfg: Cfg, in_triton: bool = False) -> None:
        self.cfg, self._in_triton = cfg, in_triton
        self.met_bound = False
        self.definitions: dict[Variable, Expression] = {}  # one that is not here can only be read from a register
        self.loads: dict[Variable, Load] = {}
        self.phis: dict[Variable, Phi] = {}
        self.relayed: dict[Variable, tuple[Variable, ...]] = {}  # some thread's copy of one of these
        self.made_at: dict[Variable, Point] = {}
        self.unresolved_loops: list[Variable] = []  # for `loops` to define
        self._undefined: dict[Variable, Callable[[], Expression | None]] = {}
        self._followed = 0
        self._written: dict[int, frozenset[str]] = {}
        self._written_in: dict[Point, frozenset[str]] = {}
        self._written_before: dict[Point, frozenset[str]] = {}
        self._clobbered: dict[int, frozenset[str]] = {}

    @contextmanager
    def for_checking(self) -> Iterator[None]:
        """To meet the bound in here leaves no part of the address itself unfollowed."""
        met_bound = self.met_bound
        yield
        self.met_bound = met_bound

    # What instructions write

    def written(self, pc: int) -> frozenset[str]:
        if pc not in self._written:
            if len(self._written) >= MOST_INSTRUCTIONS:
                raise _BoundMet
            program = self.cfg.program
            if pc in program.callees and pc not in self.cfg.entered:
                self._written[pc] = self._clobbered_by(program.callees[pc])
            else:
                self._written[pc] = self._written_by(program.texts[pc])
        return self._written[pc]

    def _written_by(self, text: str) -> frozenset[str]:
        """A slot of the stack counts as a register."""
        names = registers.written(text)
        if "STL" in text:
            return frozenset(stack_slots(text) or self._every_slot)
        return names | self._every_slot if "R1" in names and self._every_slot else names

    @cached_property
    def _every_slot(self) -> frozenset[str]:
        stores = {text for text in self.cfg.program.texts.values() if "STL" in text}
        return frozenset(slot for text in stores for slot in stack_slots(text) or ())

    def registers_met(self) -> set[str]:
        """Those that the instructions looked at so remote write, leaving out any that may write them all."""
        some = (names for names in self._written.values() if len(names) < len(registers.EVERY_REGISTER))
        return set(registers.EVERY_REGISTER & set().union(*some))

    def _clobbered_by(self, routine: int | None) -> frozenset[str]:
        if routine is None:
            return registers.EVERY_REGISTER
        if routine not in self._clobbered:
            self._clobbered[routine] = registers.EVERY_REGISTER  # in case it calls itself
            self._clobbered[routine] = frozenset().union(*map(self.written, self.cfg.program.body(routine)))
        return self._clobbered[routine]

    def _written_by_block(self, block: Point) -> frozenset[str]:
        if block not in self._written_in:
            pcs = range(block.pc, self.cfg.end_of(block), SASS_BYTES)
            self._written_in[block] = frozenset().union(*map(self.written, pcs))
        return self._written_in[block]

    def _written_since_dominator(self, block: Point) -> frozenset[str]:
        if block not in self._written_before:
            between = self.cfg.leading_to(self.cfg.incoming[block], self.cfg.dominator.get(block))
            self._written_before[block] = frozenset().union(*map(self._written_by_block, between))
        return self._written_before[block]

    # Which value a register holds

    def value(self, point: Point, name: str) -> Variable:
        """What a register holds just before an instruction."""
        return self._held(self.cfg.block_of(point), point.pc, name)

    def _at_end(self, block: Point, name: str) -> Variable:
        return self._held(block, self.cfg.end_of(block), name)

    def _held(self, block: Point | None, pc: int, name: str) -> Variable:
        try:
            if block:
                return self._search(block, pc, name)
        except _BoundMet:
            self.met_bound = True
        return self._opaque(name, "lost", Point(pc, bool(block and block.after_fault)))

    def _search(self, block: Point, pc: int, name: str) -> Variable:
        cfg = self.cfg
        while True:
            for earlier in range(pc - SASS_BYTES, block.pc - 1, -SASS_BYTES):
                if name in self.written(earlier):
                    return self._named(name, "from", Point(earlier, block.after_fault), self._result)
            if block == cfg.fault:
                block, pc = Point(block.pc), block.pc
                if block not in cfg.order:
                    return _variable(name, "at entry", block)
                continue
            if name in self._written_since_dominator(block):
                return self._named(name, "merged", block, self._phi)
            if block not in cfg.dominator:
                return _variable(name, "at entry", block)
            block = cfg.dominator[block]
            pc = cfg.end_of(block)

    def _named(
        self, name: str, how: str, point: Point, define: Callable[[Variable, str, Point], Expression | None]
    ) -> Variable:
        variable = _variable(name, how, point)
        if variable not in self.made_at:
            self.made_at[variable] = point
            self._undefined[variable] = partial(define, variable, name, point)
        return variable

    def _opaque(self, name: str, how: str, point: Point) -> Variable:
        variable = _variable(name, how, point)
        self.made_at[variable] = point
        return variable

    def before(self, point: Point, expression: Expression) -> Expression:
        """An expression in an instruction's registers, as one in the values that they held."""
        return substitute(expression, lambda register: self.value(point, register.name))

    # How each value was made

    def follow(self, roots: Iterable[Expression]) -> None:
        """Defines all that these depend on, the nearest first."""
        waiting, seen = list(roots), set()
        for part in waiting:
            if part in seen:
                continue
            seen.add(part)
            if isinstance(part, Variable):
                self._define(part)
            waiting += self.sources(part)

    def inputs(self, part: Expression) -> Sequence[Expression]:
        """What a value can be worked out from."""
        if isinstance(part, Variable):
            return (self.definitions[part],) if part in self.definitions else ()
        return parts_of(part)

    def sources(self, part: Expression) -> Sequence[Expression]:
        """Its inputs, and also the address of a load and what comes round a loop."""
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
        if variable not in self._undefined:
            return
        if self._followed >= MOST_VALUES:
            self.met_bound = True
            return
        self._followed += 1
        definition = self._undefined.pop(variable)()
        if definition is not None and definition != variable:
            self.definitions[variable] = definition

    def _result(self, variable: Variable, name: str, point: Point) -> Expression | None:
        text = self.cfg.program.texts[point.pc]
        instruction = parse(text)
        if not instruction or point == self.cfg.fault:  # nobody knows what a faulted load writes
            return None
        new: Expression = self._opaque(name, "unknown", point)
        effects = lift(instruction)
        results = [assignment.value for assignment in effects.assignments if assignment.name == name] if effects else []
        if slots := stack_slots(text):
            copied = slots if instruction.opcode == "STL" else {register: slot for slot, register in slots.items()}
            results = [Variable(copied[name]) if instruction.opcode == "LDL" else register_value(copied[name])]
        if len(results) == 1:
            new = self._with_named_loads(self.before(point, results[0]), name, point)
        if not instruction.guard:
            return new
        return select(self.before(point, truth(instruction.guard)), new, self.value(point, name))

    def _with_named_loads(self, result: Expression, name: str, point: Point) -> Expression:
        """Two loads from one address, or two readings of a clock, need not give one value."""
        inner = next(iter(parts_of(result)), None)
        if isinstance(result, Load):
            loaded = Variable(_variable(name, "loaded", point).name, result.bits)
            self.made_at[loaded] = point
            if self._in_triton and result.space == "shared":
                self.relayed[loaded] = self._stored_for(result, point)
            else:
                self.loads[loaded] = result
            return loaded
        if isinstance(result, Operation) and isinstance(inner, Load):  # a narrow one, which is extended
            if point.after_fault and inner.space != "shared":  # it may have faulted too, and then written anything
                return self._opaque(name, "unknown", point)
            return Operation(result.operator, (self._with_named_loads(inner, name, point),), result.bits)
        for part in (result, inner):
            if isinstance(part, SpecialRegister) and not part.name.startswith(_STEADY):
                return self._opaque(name, "unknown", point)
        return result

    def _stored_for(self, load: Load, point: Point) -> tuple[Variable, ...]:
        """Triton uses shared memory to move a tensor among threads. Of 64 bits, a word keeps to its own half."""
        texts = self.cfg.program.texts
        is_wide = len(self.written(point.pc)) > 1
        values = []
        for pc, names in stores_before(texts, point.pc):
            alike = names[load.offset // 4 % 2 :: 2] if is_wide and len(names) > 1 else names
            values += [self.value(Point(pc, point.after_fault), name) for name in alike if name != "RZ"]
        return tuple(dict.fromkeys(values))

    def _phi(self, variable: Variable, name: str, block: Point) -> Expression | None:
        cfg = self.cfg
        onward = [edge for edge in cfg.incoming[block] if not cfg.goes_back(edge)]
        back = [edge for edge in cfg.incoming[block] if cfg.goes_back(edge)]
        first, again = ([self._at_end(edge.source, name) for edge in edges] for edges in (onward, back))
        self.phis[variable] = Phi(block, tuple(dict.fromkeys(first)), tuple(dict.fromkeys(again)))
        if not first:
            return None
        chosen: Expression = first[-1]
        for edge, value in zip(onward[:-1], first, strict=False):
            if value != chosen:
                chosen = select(self._came_by(edge, cfg.dominator[block]), value, chosen)
        if not back:
            return chosen
        start = _variable(name, "before loop", block)
        self.definitions[start], self.made_at[start] = chosen, cfg.dominator[block]
        self.phis[variable] = Phi(block, (start,), tuple(dict.fromkeys(again)))
        if all(cfg.dominates(block, edge.source) for edge in back):
            self.unresolved_loops.append(variable)
        return None

    # Which way a lane went

    def reaches(self, block: Point, since: Point | None = None) -> Expression:
        """Whether a lane came to a block, given that it passed another, or else that it started."""
        steps: list[Expression] = []
        while block != since and block in self.cfg.dominator:
            if len(self.cfg.incoming[block]) > 1 or len(self.cfg.outgoing[self.cfg.dominator[block]]) > 1:
                steps.append(self._named("P", "reached", block, self._reached_from_dominator))
            block = self.cfg.dominator[block]
        while len(steps) > 1:  # a balanced tree keeps the recursion of those who walk it shallow
            steps = [both(steps[position : position + 2]) for position in range(0, len(steps), 2)]
        return both(steps)

    def _reached_from_dominator(self, variable: Variable, name: str, block: Point) -> Expression | None:
        """A lane gets there unless it takes an edge that leads away."""
        cfg, start = self.cfg, self.cfg.dominator[block]
        onward = [edge for edge in cfg.incoming[block] if not cfg.goes_back(edge)]
        between = cfg.leading_to(onward, start) - {block} | {start}
        away = [
            edge
            for source in sorted(between)
            for edge in cfg.outgoing[source]
            if (edge.target not in between or edge.target == start) and edge.target != block
            if not (edge.target and cfg.goes_back(edge) and block not in cfg.loop(edge.target))
        ]
        if len(away) > _MOST_PATHS:
            return None
        return both(invert(self._came_by(edge, start)) for edge in away)

    def _came_by(self, edge: Edge, since: Point) -> Expression:
        return bitwise(Operator.AND, self.reaches(edge.source, since), self._takes(edge))

    def _takes(self, edge: Edge) -> Expression:
        last = Point(self.cfg.end_of(edge.source) - SASS_BYTES, edge.source.after_fault)
        control = self.cfg.program.control.get(last.pc)
        takes: Expression = TRUE
        if control and edge.jumps is not None:
            holds = self.before(last, both(map(truth, control.conditions)))
            takes = holds if edge.jumps else invert(holds)
        elif len(self.cfg.outgoing[edge.source]) > 1:
            takes = self._opaque("P", f"goes to {edge.target}", last)
        is_exit = not edge.target and decoded(self.cfg.program.texts[last.pc]).name == "EXIT"
        return bitwise(Operator.AND, takes, HAS_EXITED) if is_exit else takes


def _variable(register: str, how: str, point: Point) -> Variable:
    faulting = "after" if point.after_fault else "before"
    return Variable(f"{register} {how} {point.pc:#x} {faulting}", 1 if "P" in register else 32)
