"""The instructions that load, store and update memory, where each lane has an address of its own."""

from __future__ import annotations

import re

from cudaview.binary.sass.operands import Constant, Instruction, Memory, Operand, Predicate, Register
from cudaview.binary.sass.semantics.effects import (
    Access,
    Effects,
    NotUnderstood,
    assign,
    constant,
    names,
    register_pair,
    require,
    truth,
    variable,
)
from cudaview.binary.sass.semantics.expressions import (
    TRUE,
    Expression,
    Load,
    Number,
    Operator,
    Space,
    add,
    bitwise,
    extend,
    multiply,
    number,
)

_SPACES: dict[str, Space] = {"": "generic", "G": "global", "S": "shared", "L": "local"}
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "32": 4, "U32": 4, "S32": 4, "64": 8, "U64": 8, "S64": 8, "128": 16}
_FLOATS = re.compile(r"B?F(?P<bits>16|32|64)(?:x(?P<count>[248]))?")
# These choose a cache policy, an order or an atomic's operator, and change neither the address nor the size.
_NEUTRAL = re.compile(
    r"E|U|STRONG|WEAK|MMIO|CONSTANT|PRIVATE|CTA|SM|GPU|SYS|VC|EF|EL|EN|EU|LU|NA|LTC(64|128|256)B|BYPASS|ZFILL"
    r"|ADD|MIN|MAX|INC|DEC|AND|OR|XOR|EXCH|CAS|CAST|SPIN|POPC|FTZ|RN"
)


def _size(instruction: Instruction) -> int:
    sizes = []
    for modifier in instruction.modifiers:
        if modifier in _SIZES:
            sizes.append(_SIZES[modifier])
        elif floats := _FLOATS.fullmatch(modifier):
            sizes.append(int(floats["bits"]) // 8 * int(floats["count"] or 1))
        else:
            require(_NEUTRAL.fullmatch(modifier))
    require(len(sizes) <= 1)
    return sizes[0] if sizes else 4


def _space(instruction: Instruction) -> Space:
    space = _SPACES[re.sub("^(LD|ST|ATOM|RED)", "", instruction.opcode)]
    require(("E" in instruction.modifiers) == (space in ("global", "generic")))
    return space


def address(operand: Operand, space: Space) -> Expression:
    """The address that an operand gives: 64 bits in global and generic space, and 32 bits in the others."""
    if not isinstance(operand, Memory):
        raise NotUnderstood
    registers = [register for register in operand.registers if not register.is_zero]
    if space in ("shared", "local"):
        return add(*map(_scaled, registers), number(operand.offset))
    offsets = [register for register in registers if register.suffixes == ("U32",)]
    bases = [register for register in registers if register.suffixes in ((), ("64",))]
    require(len(bases) <= 1 and len(offsets) + len(bases) == len(registers))
    terms = [*map(register_pair, bases), *(extend(variable(register.name), 64) for register in offsets)]
    return add(*terms, number(operand.offset, 64))


def _scaled(register: Register) -> Expression:
    scales = {(): 1, ("X4",): 4, ("X8",): 8, ("X16",): 16}
    require(register.suffixes in scales)
    return multiply(variable(register.name), Number(scales[register.suffixes]))


def _widened(instruction: Instruction, narrow: Expression) -> Expression:
    return extend(narrow, 32, is_signed=bool({"S8", "S16"} & set(instruction.modifiers)))


def load_constant(instruction: Instruction) -> Effects:
    require(len(instruction.operands) == 2 and set(instruction.modifiers) <= set(_SIZES))
    result, source = instruction.operands
    if not isinstance(source, Constant) or source != Constant(source.bank, source.offset, source.index):
        raise NotUnderstood
    size = _size(instruction)
    words = [_widened(instruction, constant(source, 8 * min(size, 4), skip)) for skip in range(0, size, 4)]
    return Effects(tuple(assign(result, *words)))


def load(instruction: Instruction) -> Effects:
    require(len(instruction.operands) == 2)
    result, source = instruction.operands
    space, size = _space(instruction), _size(instruction)
    place = address(source, space)
    words = [_widened(instruction, Load(space, place, skip, 8 * min(size, 4))) for skip in range(0, size, 4)]
    return Effects(tuple(assign(result, *words)), (Access(space, place, size, reads=True, writes=False),))


def store(instruction: Instruction) -> Effects:
    require(len(instruction.operands) == 2)
    space = _space(instruction)
    place = address(instruction.operands[0], space)
    return Effects(accesses=(Access(space, place, _size(instruction), reads=False, writes=True),))


def atomic(instruction: Instruction) -> Effects:
    """What an atomic returns has gone from memory, so no expression gives it."""
    places = [operand for operand in instruction.operands if isinstance(operand, Memory)]
    require(len(places) == 1)
    space, size = _space(instruction), _size(instruction)
    results = instruction.operands[: instruction.operands.index(places[0])]
    words = 1 if "CAST" in instruction.modifiers else max(1, size // 4)  # CAST returns only whether it stored
    clobbered = tuple(name for result in results for name in names(result, words))
    access = Access(space, address(places[0], space), size, reads=True, writes=True)
    return Effects(accesses=(access,), clobbered=clobbered)


def asynchronous_copy(instruction: Instruction) -> Effects:
    """LDGSTS. A lane whose last predicate is false writes zeros, and reads nothing."""
    require(len(instruction.operands) in (2, 3) and "E" in instruction.modifiers)
    destination, source, *masks = instruction.operands
    require(all(isinstance(mask, Predicate) for mask in masks))
    size, mask, place = _size(instruction), truth(masks[0]) if masks else TRUE, address(source, "global")
    if "ZFILL" in instruction.modifiers:  # the address's low bits count the bytes that are zeros
        place = bitwise(Operator.AND, place, number(-size, 64))
    reading = Access("global", place, size, reads=True, writes=False, mask=mask)
    writing = Access("shared", address(destination, "shared"), size, reads=False, writes=True)
    return Effects(accesses=(reading, writing))
