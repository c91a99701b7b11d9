"""TMA and bulk copies, which move a whole tile between global and shared memory."""

from __future__ import annotations

from functools import reduce

import numpy as np

from cudaview.binary.sass.operands import Instruction
from cudaview.binary.sass.tensors import tensor_operation
from cudaview.emulator.mbarriers import home_of, mbarrier_at
from cudaview.emulator.memory import WINDOW_SIZE, Piece, gather, pieces_at, scatter
from cudaview.emulator.module import Module
from cudaview.emulator.state import ILLEGAL_ADDRESS, Bytes, Offsets, Step, Unsupported, Warp, lanes_in
from cudaview.model.tensor_maps import TENSOR_MAP_BYTES, tensor_map

_UNIT = 16  # bytes, of a bulk copy
_FILLS_WITH_NANS = 1 << 15  # among a tensor map's flags


def swizzled(offsets: Offsets, width: int) -> Offsets:
    """Where shared memory has these bytes, with a swizzle of so many bytes or of 0."""
    return offsets ^ (offsets >> 7 & width // 16 - 1) << 4 if width else offsets


def _operands(instruction: Instruction, warp: Warp) -> dict[str, list[int]]:
    operation, found = tensor_operation(instruction), dict[str, list[int]]()
    assert operation
    registers = {name: warp.read(name, 0) for name in operation.registers}
    for field in operation.fields:
        found.setdefault(field.role, []).append(field.value(registers))
    return found


def _in_global(warp: Warp, numbers: Offsets, places: Offsets, size: int) -> list[Piece]:
    pieces = pieces_at(warp, "global", numbers, places, size)
    if sum(len(piece.lanes) for piece in pieces) < len(numbers):
        warp.raise_fault(ILLEGAL_ADDRESS, warp.active)
    return pieces


def _tile(warp: Warp, operands: dict[str, list[int]]) -> tuple[list[Piece], int, int, int]:
    """Gives the part of a copy that lies in global memory, its count of elements, their size, and the swizzle."""
    if "tensor-map" not in operands:
        units = np.arange(operands["bytes"][0] // _UNIT)
        (start,) = operands.get("global-source") or operands["global-target"]
        return _in_global(warp, units, start + _UNIT * units, _UNIT), len(units), _UNIT, 0
    units = np.arange(TENSOR_MAP_BYTES // _UNIT)
    pieces = _in_global(warp, units, operands["tensor-map"][0] + _UNIT * units, _UNIT)
    data = b"".join(piece.cells()[piece.offsets // _UNIT].tobytes() for piece in pieces).ljust(TENSOR_MAP_BYTES, b"\0")
    tensor, flags = tensor_map(data), int.from_bytes(data[8:12], "little")
    if not (tensor and tensor.element_size and tensor.is_plain) or flags & _FILLS_WITH_NANS:
        raise Unsupported("a tensor map of a kind that is not known")
    size = tensor.element_size
    along = [first + np.arange(side) for first, side in zip(operands["coordinate"], tensor.box, strict=True)]
    steps = [indices * stride for indices, stride in zip(along, (size, *tensor.strides), strict=True)]
    inside = [(indices >= 0) & (indices < limit) for indices, limit in zip(along, tensor.sizes, strict=True)]
    places = reduce(np.add.outer, reversed(steps)).reshape(-1) + tensor.address
    numbers = np.flatnonzero(reduce(np.logical_and.outer, reversed(inside)))
    return _in_global(warp, numbers, places[numbers], size), len(places), size, tensor.swizzle


def _in_shared(warp: Warp, start: int, count: int, size: int, swizzle: int) -> list[Piece]:
    numbers, is_there = np.arange(count), home_of(warp, start, count * size)
    return pieces_at(warp, "shared", numbers, swizzled(start + size * numbers, swizzle), size) if is_there else []


def _deliver(warp: Warp, pieces: list[Piece], rows: Bytes, barrier: int) -> None:
    """Some time later, the bytes are in shared memory and the mbarrier has counted them."""

    def finish() -> None:
        scatter(pieces, rows)
        mbarrier_at(warp, barrier).update(more_bytes=-rows.size)

    if pieces:
        warp.block.launch.machine.later(finish)


def copy(instruction: Instruction, module: Module) -> Step:
    if not tensor_operation(instruction) or instruction.modifiers[:2] == ("S", "S") or "2CTA" in instruction.modifiers:
        raise Unsupported

    def step(warp: Warp, lanes: int) -> None:
        operands = _operands(instruction, warp)
        far, count, size, swizzle = _tile(warp, operands)
        if "shared-source" in operands:
            scatter(far, gather(_in_shared(warp, operands["shared-source"][0], count, size, swizzle), count, size))
            return
        rows, ends = gather(far, count, size), [(operands["shared-target"][0], operands["mbarrier"][0])]
        if "multicast" in operands:
            (start, barrier), windows = ends[0], (rank * WINDOW_SIZE for rank in lanes_in(operands["multicast"][0]))
            ends = [(window + start % WINDOW_SIZE, window + barrier % WINDOW_SIZE) for window in windows]
        for start, barrier in ends:
            _deliver(warp, _in_shared(warp, start, count, size, swizzle), rows, barrier)

    return step


COMPILERS = dict.fromkeys(("UTMALDG", "UTMASTG", "UBLKCP"), copy)
