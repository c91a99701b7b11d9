"""Follows a value of a recording back by one instruction at a time, through registers, other lanes and memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from cudaview.binary.sass import registers
from cudaview.binary.sass.accesses import data_bytes, data_registers
from cudaview.binary.sass.operands import Constant, Float, Instruction, Memory, Operand, Register
from cudaview.binary.sass.semantics.effects import constant, truth
from cudaview.binary.sass.semantics.evaluation import Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Expression, Leaf, Operation, Operator, Variable
from cudaview.binary.sass.semantics.floats import Computation, Source, computation
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.reals import bytes_of, decode, encode
from cudaview.emulator import products
from cudaview.emulator.history import History
from cudaview.emulator.memory import matrix_halves
from cudaview.emulator.recording import Recording, Touch, of_thread
from cudaview.emulator.state import WORD, lanes_in
from cudaview.model.gpu import lowest_bit

LITERAL, BANK = "literal", "c"
SPACES = ("global", "shared", "local", "parameter")


class Held(NamedTuple):
    """A value, and where a thread found it before a turn. A double is followed by its upper word."""

    turn: int
    thread: int
    home: str  # a register, a space, a constant bank such as c0, or LITERAL
    offset: int  # in bytes
    size: int
    kind: str  # as SASS has it, or empty if it is not known
    bits: int

    @classmethod
    def in_memory(cls, turn: int, space: str, address: int, kind: str, data: bytes) -> Held:
        upper = 4 * (kind == "F64")
        return cls(turn, 0, space, address + upper, min(len(data), 4), kind, int.from_bytes(data, "little"))

    @property
    def number(self) -> float:
        return _number(self.bits, self.kind or f"S{8 * self.size}")

    @property
    def is_real(self) -> bool:
        return self.kind[:1] not in "SU"

    def at(self, turn: int, thread: int, home: str, offset: int) -> Held:
        return Held(turn, thread, home, offset, self.size, self.kind, self.bits)


@lru_cache(1 << 12)
def _number(bits: int, kind: str) -> float:
    with np.errstate(all="ignore"):
        return float(decode(np.array([bits], np.uint64), kind)[0])


class How(Enum):
    MOVED = auto()  # unchanged, from its one input
    COMPUTED = auto()
    GIVEN = auto()  # it was there before the block began: in global memory, a constant bank, or the code
    UNWRITTEN = auto()  # nothing has set it


class Step(NamedTuple):
    """What put a value where it was found."""

    held: Held
    how: How
    turn: int
    thread: int
    inputs: tuple[Held, ...] = ()
    signs: tuple[int, ...] = ()  # of the inputs of a floating-point instruction
    kind: str = ""  # of what it gives, if the instruction tells
    choices: tuple[tuple[int, bool], ...] = ()  # each turn at which a predicate picked or masked it, with its value


class Dataflow:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.history = recording, History(recording)
        self.step = lru_cache(1 << 17)(self._step)

    def register(self, turn: int, thread: int, name: str, kind: str = "", offset: int = 0) -> Held:
        if name.endswith("Z"):
            return Held(turn, thread, LITERAL, 0, 4, kind, 0)
        before, size = self.recording.frame(turn).before, bytes_of(kind) if kind else 4
        bits = of_thread(before[name], thread)
        if size == 8 and offset >= 0:
            name = Register(name).span(2)[1]
            bits |= of_thread(before[name], thread) << 32
        bits = bits << 32 if offset < 0 else bits >> 8 * offset & (1 << 8 * size) - 1
        return Held(turn, thread, name, max(offset, 0), min(size, 4), kind, bits)

    def made(self, held: Held) -> Step:
        """Goes back past every move."""
        *_, last = self.path(held)
        return last

    def path(self, held: Held) -> Iterator[Step]:
        while True:
            yield (step := self.step(held))
            if step.how is not How.MOVED:
                return
            (held,) = step.inputs

    def lanes(self, expression: Expression, turn: int, thread: int, changed: Mapping[str, int] = {}) -> Lanes:
        """Gives an expression's value in a thread's warp before a turn, with some bits of its registers flipped."""
        before, launch = self.recording.frame(turn).before, self.recording.block.launch

        def read(leaf: Leaf) -> Lanes:
            if isinstance(leaf, ConstantLoad):
                return in_every_lane(launch.constant(leaf.bank, self._offset_of(leaf, turn, thread), leaf.bits // 8))
            name = getattr(leaf, "name", "")
            value = before.get(name, in_every_lane(0))
            value = value[thread // 32] if value.ndim == 2 else value
            return value ^ np.uint64(changed[name]) if name in changed else value

        with np.errstate(all="ignore"):
            found = evaluate(expression, read)
        assert found is not None
        return found

    def value(self, expression: Expression, turn: int, thread: int) -> int:
        return int(self.lanes(expression, turn, thread)[thread % 32])

    def _offset_of(self, load: ConstantLoad, turn: int, thread: int) -> int:
        return load.offset + (self.value(load.index, turn, thread) if load.index else 0) & WORD

    # One step

    def _step(self, held: Held) -> Step:
        if held.home in SPACES:
            return self._stored(held)
        if held.home == LITERAL or held.home.startswith((BANK, "SR_")):
            return Step(held, How.GIVEN, held.turn, held.thread)
        turn, masked = self.history.writer(held.turn, held.thread, held.home)
        step = Step(held, How.UNWRITTEN, held.turn, held.thread) if turn is None else self._written(held, turn)
        return step._replace(choices=(*step.choices, *((each, False) for each in masked))) if masked else step

    def _written(self, held: Held, turn: int) -> Step:
        instruction, thread = self.recording.instruction(turn), held.thread
        if held.home[0] == "U":
            thread = thread // 32 * 32 + lowest_bit(self.recording.turn(turn).ran >> thread // 32 * 32 & WORD)
        step = Step(held, How.COMPUTED, turn, thread, choices=((turn, True),) if instruction.guard else ())
        opcode = instruction.opcode
        if opcode in ("LD", "LDG", "LDS", "LDL", "LDSM"):
            return self._loaded(step, instruction)
        if opcode in products.MULTIPLIES:
            return self._multiplied(step, instruction)
        if opcode == "MOVM":
            lane, half = divmod(int(matrix_halves(1, True)[thread % 32, held.offset // 2]), 2)
            return _moved(step, _name(instruction.operands[1]), 2 * half, thread // 32 * 32 + lane)
        if opcode == "R2UR" and "P" not in held.home:
            return _moved(step, _name(instruction.operands[-1]), held.offset)
        is_opaque = opcode == "MUFU" or (instruction.row.memory and opcode[:3] not in ("LDC", "ULD"))
        effects = None if is_opaque else lift(instruction)
        if effects and (expression := effects.value_of(held.home)) is not None:
            return self._evaluated(step, expression, instruction)
        if found := arithmetic(instruction):
            return self._computed(step, found, instruction)
        names, ran = sorted(registers.read(instruction)), self.recording.turn(turn).ran >> thread // 32 * 32 & WORD
        threads = [thread // 32 * 32 + lane for lane in lanes_in(ran)] if "REDUX" in opcode else [thread]
        kind = "F32" if "F32" in instruction.modifiers and "REDUX" in opcode else ""
        inputs = (self.register(turn, each, name, kind) for name in names if name[0] == "R" for each in threads)
        return step._replace(inputs=tuple(inputs), kind=kind)

    def _loaded(self, step: Step, instruction: Instruction) -> Step:
        held, thread, slot = step.held, step.thread, step.thread
        names = _register(instruction.operands[0]).span(max(1, data_bytes(instruction) // 4))
        byte = 4 * names.index(held.home) + held.offset
        if instruction.opcode == "LDSM":
            halves = matrix_halves(len(names), instruction.modifiers[1] == "MT88")
            lane, column = divmod(int(halves[thread % 32, byte // 2]), 8)
            slot, byte = thread // 32 * 32 + lane, 2 * column + byte % 2
        found = _touched_by(self.recording.frame(step.turn).loads, slot)
        if not found or byte >= found[2]:
            return _moved(step, LITERAL, 0)
        space, address, size = found
        if held.size > size - byte:  # it was widened, as an integer
            narrow = Held(step.turn, thread, space, address + byte, size, "", held.bits & (1 << 8 * size) - 1)
            return step._replace(how=How.MOVED, inputs=(narrow,))
        return _moved(step, space, address + byte)

    def _stored(self, held: Held) -> Step:
        for turn in self.history.stores_near(held.turn, held.home, held.offset):
            for touch in reversed(self.recording.frame(turn).stores):
                bytes_in = held.offset - touch.addresses
                rows = np.flatnonzero((bytes_in >= 0) & (bytes_in < touch.data.shape[1]))
                if touch.space == held.home and len(rows):
                    return self._by_store(held, turn, int(touch.slots[rows[-1]]), int(bytes_in[rows[-1]]))
        how = How.GIVEN if held.home in ("global", "parameter") else How.UNWRITTEN
        return Step(held, how, held.turn, held.thread)

    def _by_store(self, held: Held, turn: int, slot: int, byte: int) -> Step:
        instruction, is_tile = self.recording.instruction(turn), self.recording.instruction(turn).opcode[0] == "U"
        thread = lowest_bit(self.recording.turn(turn).ran) if is_tile else slot
        step = Step(held, How.MOVED, turn, thread)
        if is_tile or instruction.opcode == "LDGSTS":
            found = _touched_by(self.recording.frame(turn).loads, slot)
            step = step._replace(choices=((turn, bool(found)),))
            return _moved(step, found[0], found[1] + byte) if found else _moved(step, LITERAL, 0)
        if instruction.opcode == "STSM":
            names = _register(instruction.operands[1]).span(data_bytes(instruction) // 4)
            halves = matrix_halves(len(names), instruction.modifiers[1] == "MT88")
            lane, half = np.argwhere(halves == slot % 32 * 8 + byte // 2)[0].tolist()
            return _moved(step, names[half // 2], half % 2 * 2 + byte % 2, slot // 32 * 32 + lane)
        if instruction.opcode.startswith("ST"):
            return _moved(step, data_registers(instruction)[byte // 4], byte % 4)
        place = next(n for n, operand in enumerate(instruction.operands) if isinstance(operand, Memory))
        given = [_register(each).span(4)[byte // 4] for each in instruction.operands[place + 1 :]]
        offset = -4 if held.kind == "F64" else byte % 4
        inputs = tuple(self.register(turn, thread, name, held.kind, offset) for name in given)
        return step._replace(how=How.COMPUTED, inputs=inputs, kind=held.kind)  # an atomic, with this thread's share

    def _evaluated(self, step: Step, expression: Expression, instruction: Instruction) -> Step:
        """An integer instruction may only shift or pick bytes. Flipping a byte of an input shows where that goes."""
        held, turn, thread = step.held, step.turn, step.thread
        while isinstance(expression, Operation) and expression.operator in (Operator.SELECT, Operator.FROM_LANE):
            if expression.operator is Operator.FROM_LANE:
                thread = thread // 32 * 32 + self.value(expression.operands[1], turn, thread) % 32
                expression = expression.operands[0]
                continue
            holds = bool(self.value(expression.operands[0], turn, thread))
            step, expression = step._replace(choices=(*step.choices, (turn, holds))), expression.operands[2 - holds]
        if isinstance(expression, Variable):
            return _moved(step, expression.name, held.offset, thread)
        leaves = leaves_of(expression)
        if not leaves:
            return _moved(step, LITERAL, 0)
        if isinstance(leaves[0], ConstantLoad) and instruction.opcode.removeprefix("U") in ("MOV", "LDC", "LDCU"):
            high = 4 * (isinstance(expression, Operation) and expression.operator is Operator.HIGH)
            return _moved(
                step, f"{BANK}{leaves[0].bank}", self._offset_of(leaves[0], turn, thread) + high + held.offset
            )
        names = [leaf.name for leaf in leaves if isinstance(leaf, Variable) and leaf.bits > 1]
        wanted = [held]
        if held.kind == "F32" and not held.bits & 0xFFFF:
            wanted.append(held._replace(offset=2, size=2, kind="BF16", bits=held.bits >> 16))
        for part in wanted if expression.bits > 1 else ():
            ones, result = (1 << 8 * part.size) - 1, self.value(expression, turn, thread)
            for name in names:
                whole = self.value(Variable(name), turn, thread)
                for offset in range(0, 4, part.size):
                    if (whole >> 8 * offset ^ result >> 8 * part.offset) & ones:
                        continue
                    flipped = int(self.lanes(expression, turn, thread, {name: ones << 8 * offset})[thread % 32])
                    if (flipped ^ result) >> 8 * part.offset & ones == ones:
                        return step._replace(how=How.MOVED, inputs=(part.at(turn, thread, name, offset),))
        keeps_kind = held.is_real and held.kind != "F64" and instruction.opcode.removeprefix("U") == "LOP3"
        kind, offset = (held.kind, held.offset) if keeps_kind else ("", 0)
        return step._replace(inputs=tuple(self.leaf(leaf, turn, thread, kind, offset) for leaf in leaves))

    def leaf(self, leaf: Leaf, turn: int, thread: int, kind: str = "", offset: int = 0) -> Held:
        if isinstance(leaf, Variable):
            return self.register(turn, thread, leaf.name, *(() if leaf.bits == 1 else (kind, offset)))
        if isinstance(leaf, ConstantLoad):
            size, place = bytes_of(kind) if kind else 4, self._offset_of(leaf, turn, thread) + offset
            bits = self.recording.block.launch.constant(leaf.bank, place, size)
            return Held(turn, thread, f"{BANK}{leaf.bank}", place, min(size, 4), kind, bits)
        return Held(turn, thread, getattr(leaf, "name", LITERAL), 0, 4, "", self.value(leaf, turn, thread) & WORD)

    def _computed(self, step: Step, found: Computation, instruction: Instruction) -> Step:
        held, turn, thread, operands = step.held, step.turn, step.thread, instruction.operands
        if instruction.opcode.endswith("FSEL"):
            holds = bool(self.value(truth(operands[-1]), turn, thread))
            step, chosen = step._replace(choices=(*step.choices, (turn, holds))), operands[2 - holds]
            if isinstance(chosen, Register) and not (chosen.negated or chosen.absolute):
                return _moved(step, chosen.name, held.offset)
            if not isinstance(chosen, Register | Constant):
                return _moved(step, LITERAL, 0)
            return step._replace(inputs=(self.operand(turn, thread, chosen, "F32", 0),), kind="F32")
        if "PACK_AB_MERGE_C" in instruction.modifiers and held.offset >= 2:
            return _moved(step, _name(operands[3]), held.offset - 2)
        size, groups = bytes_of(found.kind) if found.kind else 4, found.inputs
        if len(groups) > 1 and held.size <= size:
            groups = groups[(4 * found.results.index(held.home) + held.offset) // size :][:1]
        sources: list[Source] = [source for group in groups for source in group]
        inputs = tuple(self.operand(turn, thread, each.operand, each.kind, each.shift // 8) for each in sources)
        signs = tuple(_sign(each.operand, value) for each, value in zip(sources, inputs, strict=True))
        return step._replace(inputs=inputs, signs=signs, kind=found.kind if held.size <= size else "")

    def operand(self, turn: int, thread: int, operand: Operand, kind: str, offset: int) -> Held:
        if isinstance(operand, Register):
            return self.register(turn, thread, operand.name, kind, offset)
        if isinstance(operand, Constant):
            return self.leaf(leaves_of(constant(operand))[0], turn, thread, kind, max(offset, 0))
        value = np.array([getattr(operand, "value", 0)], float)
        with np.errstate(all="ignore"):
            is_real = isinstance(operand, Float) and kind[0] not in "SU"
            return Held(turn, thread, LITERAL, 0, 4, kind, int(encode(value, kind)[0] if is_real else value[0]) % 2**64)

    def _multiplied(self, step: Step, instruction: Instruction) -> Step:
        """Gives each element of A's row with that of B's, and then the addend."""
        held, turn, first = step.held, step.turn, step.thread // 32 * 32
        a, b, c, d, adds = products.product(instruction)
        own = (4 * d.registers.index(held.home) + held.offset) // bytes_of(d.kind)
        row, column = np.argwhere(d.layout == step.thread % 32 * (d.layout.size // 32) + own)[0].tolist()

        def elements(matrix: products.Matrix, row: int, first_row: int = 0) -> Iterator[Held]:
            size = bytes_of(matrix.kind)
            if matrix.is_in_shared:
                shared, words = self.recording.frame(turn).shared, map(Variable, matrix.registers)
                for at in matrix.offsets([self.value(each, turn, first) for each in words], first_row)[row].tolist():
                    bits = int.from_bytes(shared[at : at + size], "little")
                    yield Held(turn, step.thread, "shared", at, size, matrix.kind, bits)
                return
            for place in matrix.layout[row, [column] if matrix is c else slice(None)].tolist():
                lane, own = divmod(place, matrix.layout.size // 32)
                yield self.register(turn, first + lane, matrix.registers[own * size // 4], matrix.kind, own * size % 4)

        pairs = zip(elements(a, row, 16 * (first // 32 % 4)), elements(b, column), strict=True)
        addend = elements(c, row) if self.value(truth(adds), turn, first) else ()
        return step._replace(inputs=(*(each for pair in pairs for each in pair), *addend), kind=d.kind)


@lru_cache(1 << 14)
def arithmetic(instruction: Instruction) -> Computation | None:
    """Gives the inputs and the results of a floating-point instruction. It cannot be run."""
    return computation(instruction, lambda expression: lambda warp: in_every_lane(0))


@cache
def leaves_of(expression: Expression) -> tuple[Leaf, ...]:
    if isinstance(expression, Operation):
        return tuple({leaf: None for operand in expression.operands for leaf in leaves_of(operand)})
    return (expression,) if isinstance(expression, Leaf) else ()


def _moved(step: Step, home: str, offset: int, thread: int | None = None) -> Step:
    source = step.held.at(step.turn, step.thread if thread is None else thread, home, offset)
    return step._replace(how=How.MOVED, inputs=(source._replace(home=LITERAL) if home.endswith("Z") else source,))


def _touched_by(touches: list[Touch], slot: int) -> tuple[str, int, int] | None:
    """Gives the space, the address and the size of one thread's access."""
    for touch in touches:
        if len(rows := np.flatnonzero(touch.slots == slot)):
            return touch.space, int(touch.addresses[rows[0]]), touch.data.shape[1]
    return None


def _sign(operand: Operand, value: Held) -> int:
    if not isinstance(operand, Register | Constant):
        return 1
    return (-1 if operand.negated else 1) * (-1 if operand.absolute and value.number < 0 else 1)


def _register(operand: Operand) -> Register:
    return operand if isinstance(operand, Register) else Register("RZ")


def _name(operand: Operand) -> str:
    return _register(operand).name
