"""The operands of the instructions that move or multiply a whole tile: TMA, bulk copies, wgmma and tensor memory.

They lie in uniform registers. The layouts are read from what ptxas emits for literal operands, which the tests repeat.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from cudaview.binary.sass.operands import Descriptor, Instruction, Memory, NotUnderstood, Operand, Register

Kind = Literal["tile-copy", "bulk-copy", "tensor-map", "warpgroup-product", "tensor-product", "tensor-memory", "steal"]
Role = Literal[
    "shared-target",
    "shared-source",
    "global-target",
    "global-source",
    "mbarrier",
    "tensor-map",
    "coordinate",
    "bytes",
    "multicast",  # a bit for each block of the cluster that gets the copy
    "matrix-a",  # the shared address in a matrix descriptor
    "matrix-b",
    "tensor-memory",  # a lane in its upper half, and a column in its lower
    "instruction",  # tcgen05's descriptor of shapes and types
]
_TILE_MODIFIER = re.compile(r"[1-5]D|MULTICAST|2CTA|L2|ADD|MIN|MAX|INC|DEC|AND|OR|XOR")
_TILE_HEADS: dict[str, tuple[Role, ...]] = {  # what comes before the coordinates
    "UTMALDG": ("shared-target", "mbarrier"),
    "UTMASTG": ("shared-source",),
    "UTMAREDG": ("shared-source",),
    "UTMAPF": (),
}


class Field(NamedTuple):
    """One operand, and where in the registers it lies."""

    role: Role
    registers: tuple[str, ...]  # lowest word first
    offset: int = 0
    shift: int = 0
    bits: int = 64
    scale: int = 1

    def value(self, registers: Mapping[str, int]) -> int:
        words = (0 if name.endswith("Z") else registers[name] for name in self.registers)
        whole = sum(word << 32 * n for n, word in enumerate(words))
        value = (whole >> self.shift) % (1 << self.bits) * self.scale + self.offset
        return value - (1 << 32) if self.role == "coordinate" and value >= 1 << 31 else value


class TensorOperation(NamedTuple):
    kind: Kind
    fields: tuple[Field, ...]

    @property
    def registers(self) -> set[str]:
        return {name for field in self.fields for name in field.registers if not name.endswith("Z")}


@lru_cache(1 << 12)
def tensor_operation(instruction: Instruction) -> TensorOperation | None:
    """Decodes a TMA copy or a tensor-core instruction.

    None for any other instruction, and for a form that is not wholly understood, such as im2col.
    """
    try:
        return _operation(instruction)
    except NotUnderstood:
        return None


def _operation(instruction: Instruction) -> TensorOperation | None:
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in _TILE_HEADS:
        return TensorOperation("tile-copy", _tile_copy(instruction))
    if opcode in ("UBLKCP", "UBLKRED", "UBLKPF"):
        return TensorOperation("bulk-copy", _bulk_copy(instruction))
    if opcode == "UTMACCTL" and len(operands) == 1:
        return TensorOperation("tensor-map", (Field("tensor-map", _base(operands[0]).span(2)),))
    if opcode == "UGETNEXTWORKID" and len(operands) == 2:
        answer, barrier = (_base(operand).span(1) for operand in operands)
        return TensorOperation("steal", (Field("shared-target", answer), Field("mbarrier", barrier)))
    if opcode in ("HGMMA", "QGMMA", "IGMMA", "BGMMA"):
        return TensorOperation("warpgroup-product", _warpgroup_product(instruction))
    if re.fullmatch("UTC[HQIO]MMA", opcode) and len(operands) >= 5:
        matrices = _matrix("matrix-a", operands[0]), _matrix("matrix-b", operands[1])
        shapes = Field("instruction", _descriptor(operands[4], "idesc").register.span(1))
        return TensorOperation("tensor-product", (*matrices, _tensor_memory(operands[2]), shapes))
    if opcode in ("LDTM", "STTM") and len(operands) == 2:
        return TensorOperation("tensor-memory", (_tensor_memory(operands[1 if opcode == "LDTM" else 0]),))
    if opcode == "UTCCP" and len(operands) == 2:
        return TensorOperation("tensor-memory", (_tensor_memory(operands[0]), _matrix("matrix-a", operands[1])))
    return None


def _base(operand: Operand) -> Register:
    """The first of a run of uniform registers, which nvdisasm shows in brackets."""
    if not isinstance(operand, Memory) or operand.offset or len(operand.registers) != 1:
        raise NotUnderstood
    return _uniform(operand.registers[0])


def _uniform(operand: Operand) -> Register:
    if not isinstance(operand, Register) or operand != Register(operand.name) or not operand.uniform:
        raise NotUnderstood
    return operand


def _descriptor(operand: Operand, kind: str) -> Descriptor:
    if not isinstance(operand, Descriptor) or operand.kind != kind:
        raise NotUnderstood
    return operand


def _without_cache_policy(instruction: Instruction, count: int) -> tuple[Operand, ...]:
    operands = tuple(
        part for part in instruction.operands if not (isinstance(part, Descriptor) and part.kind == "desc")
    )
    if len(operands) != count:
        raise NotUnderstood
    return operands


def _multicast(register: Operand) -> Field:
    return Field("multicast", _uniform(register).span(1), shift=16, bits=16)


def _tile_copy(instruction: Instruction) -> tuple[Field, ...]:
    modifiers = instruction.modifiers
    ranks = [int(word.removesuffix("D")) for word in modifiers if re.fullmatch("[1-5]D", word)]
    if len(ranks) != 1 or not all(map(_TILE_MODIFIER.fullmatch, modifiers)):
        raise NotUnderstood
    run, tensor_map, *mask = _without_cache_policy(instruction, 3 if "MULTICAST" in modifiers else 2)
    roles: list[Role] = list(_TILE_HEADS[instruction.opcode])
    roles.extend("coordinate" for _ in range(ranks[0]))
    fields = [Field(role, (name,)) for role, name in zip(roles, _base(run).span(len(roles)), strict=True)]
    return (*fields, Field("tensor-map", _base(tensor_map).span(2)), *map(_multicast, mask))


def _bulk_copy(instruction: Instruction) -> tuple[Field, ...]:
    # Its first two modifiers name the spaces of the target and of the source.
    *places, count = _without_cache_policy(instruction, 2 if instruction.opcode == "UBLKPF" else 3)
    size = Field("bytes", _uniform(count).span(1), bits=16, scale=16)
    if instruction.opcode == "UBLKPF":
        return Field("global-source", _base(places[0]).span(2)), size
    target, source = map(_base, places)
    route = instruction.modifiers[:2]
    if route == ("G", "S"):
        return Field("global-target", target.span(2)), Field("shared-source", source.span(1)), size
    if route not in (("S", "G"), ("S", "S")):
        raise NotUnderstood
    address, barrier = target.span(2)
    origin = Field("global-source", source.span(2)) if "G" in route else Field("shared-source", source.span(1))
    fields = Field("shared-target", (address,)), Field("mbarrier", (barrier,)), origin, size
    return (*fields, _multicast(count)) if "MULTICAST" in instruction.modifiers else fields


def _start_of(role: Role, descriptor: tuple[str, ...]) -> Field:
    return Field(role, descriptor, bits=14, scale=16)


def _warpgroup_product(instruction: Instruction) -> tuple[Field, ...]:
    """One run of registers describes both matrices. If the first is in registers, its half of the run is idle."""
    if len(instruction.operands) < 3:
        raise NotUnderstood
    is_in_registers = isinstance(instruction.operands[1], Register)
    run = _descriptor(instruction.operands[2 if is_in_registers else 1], "gdesc").register.span(4)
    second = _start_of("matrix-b", run[2:])
    return (second,) if is_in_registers else (_start_of("matrix-a", run[:2]), second)


def _matrix(role: Role, operand: Operand) -> Field:
    if isinstance(operand, Descriptor) and operand.kind == "tmem":
        return _tensor_memory(operand)
    return _start_of(role, _descriptor(operand, "gdesc").register.span(2))


def _tensor_memory(operand: Operand) -> Field:
    place = _descriptor(operand, "tmem")
    return Field("tensor-memory", place.register.span(1), place.offset)
