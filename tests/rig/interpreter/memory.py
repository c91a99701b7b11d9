"""Loads, stores, atomics and asynchronous copies, and the faults that they raise. A copy finishes at once."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from cudaview.binary.sass.accesses import Access, ends_of, terms_of
from cudaview.binary.sass.operands import Instruction, Memory, Predicate
from cudaview.binary.sass.semantics.effects import Effects, names, truth, variable
from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.binary.sass.semantics.expressions import TRUE
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import LOCAL_WINDOW, SHARED_WINDOW
from tests.rig.interpreter.readers import loaded_word, reader
from tests.rig.interpreter.state import (
    ILLEGAL_ADDRESS,
    LANE_NUMBERS,
    LOCAL_END,
    LOCAL_SIZE,
    MISALIGNED,
    OUT_OF_RANGE,
    Step,
    Unsupported,
    Warp,
    as_flags,
    as_mask,
    first_lane,
    lanes_in,
)

WINDOW_SIZE = 1 << 24  # of a block's shared memory, or a lane's local memory, in generic addresses


class FaultedLoad(Enum):
    """What a load writes when some of its lanes fault. What real GPUs do is not known."""

    NOTHING = "nothing"
    GOOD_LANES = "good lanes"
    ZEROS = "zeros"  # the good lanes get their values, and the others zeros
    JUNK = "junk"


@dataclass
class Piece:
    """The lanes of an access that fall in one region of memory."""

    data: np.ndarray  # the region's bytes
    lanes: int
    offsets: np.ndarray  # in the region, of each of these lanes

    def byte_indices(self, size: int) -> np.ndarray:
        return self.offsets[:, None] + _counting(size)


@cache
def _counting(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.intp)


class Region(NamedTuple):
    start: int
    size: int
    data: object  # anything that holds bytes
    stride: int = 0  # from one lane's copy of it to the next


def region(warp: Warp, space: str, place: int) -> Region | None:
    """The only stretch of memory that may hold an address."""
    if space == "generic" and 0 <= place - LOCAL_WINDOW < WINDOW_SIZE:
        return Region(LOCAL_WINDOW + LOCAL_END - LOCAL_SIZE, LOCAL_SIZE, warp.local, LOCAL_SIZE)
    if space == "local":
        return Region(LOCAL_END - LOCAL_SIZE, LOCAL_SIZE, warp.local, LOCAL_SIZE)
    window = {"shared": 0, "generic": SHARED_WINDOW}.get(space)
    if window is not None and 0 <= (rank := (place - window) // WINDOW_SIZE) < len(warp.block.cluster):
        shared = warp.block.cluster[rank].shared
        return Region(window + rank * WINDOW_SIZE, len(shared), shared)
    if space != "shared" and (allocation := warp.block.launch.machine.allocation(place)):
        start, data = allocation
        return Region(start, len(data), data)
    return None


def locate(warp: Warp, access: Access, addresses: Lanes, lanes: int) -> list[Piece]:
    """Where each lane's bytes are. A lane whose address is bad faults the warp, and is in no piece."""
    misaligned = lanes & as_mask((addresses & in_every_lane(access.size - 1)) != 0)
    pieces, outside, left = [], 0, lanes & ~misaligned
    while left:
        lane, inside = first_lane(left), 0
        if found := region(warp, access.space, int(addresses[lane])):
            offsets = addresses - in_every_lane(found.start)
            inside = left & as_mask(offsets < max(0, found.size - access.size + 1))
            if found.stride:
                offsets = offsets + LANE_NUMBERS * found.stride
            if inside:
                data = np.frombuffer(found.data, np.uint8)
                pieces.append(Piece(data, inside, offsets[as_flags(inside)].view(np.intp)))
        outside |= 1 << lane & ~inside
        left &= ~(inside | 1 << lane)
    if misaligned or outside:
        exception = MISALIGNED if misaligned else _exception_outside(access, int(addresses[first_lane(outside)]))
        used = {lane: int(addresses[lane]) for lane in lanes_in(lanes)}
        warp.raise_fault(exception, misaligned or outside, access=access, addresses=used)
    return pieces


def _exception_outside(access: Access, place: int) -> int:
    in_window = any(0 <= place - window < WINDOW_SIZE for window in (SHARED_WINDOW, LOCAL_WINDOW))
    on_chip = access.space in ("shared", "local") or (access.space == "generic" and in_window)
    return OUT_OF_RANGE if on_chip else ILLEGAL_ADDRESS


def gather(pieces: list[Piece], size: int) -> np.ndarray:
    """A row of bytes for each lane, padded to a word. A lane that is in no piece has zeros."""
    rows = np.zeros((32, max(size, 4)), np.uint8)
    for piece in pieces:
        rows[as_flags(piece.lanes), :size] = piece.data[piece.byte_indices(size)]
    return rows


def scatter(pieces: list[Piece], rows: np.ndarray, size: int) -> None:
    for piece in pieces:
        piece.data[piece.byte_indices(size)] = rows[as_flags(piece.lanes), :size]


def at(operand: Memory, space: str, size: int = 1) -> Access:
    """A read at an operand, for the instructions of which the product gives no access, or only the place."""
    return Access("reads", size, space, terms_of(operand, space in ("global", "generic")), operand.offset)


def _effects(instruction: Instruction) -> Effects:
    effects = lift(instruction)
    if effects is None:
        raise Unsupported
    return effects


def _bytes_in(register, size: int, cubin: Cubin) -> Callable[[Warp], np.ndarray]:
    """Reads a row of bytes for each lane, from consecutive registers."""
    words = [reader(variable(name), cubin) for name in register.span(max(1, size // 4))]
    return lambda warp: np.array([word(warp) for word in words], np.uint32).T.copy().view(np.uint8)


def _lanes_that_receive(warp: Warp, lanes: int, pieces: list[Piece], rows: np.ndarray) -> int:
    """The lanes whose result a load writes. For those that faulted, this may fill `rows` with junk."""
    good, machine = sum(piece.lanes for piece in pieces), warp.block.launch.machine
    if good == lanes or machine.faulted_load is FaultedLoad.ZEROS:
        return lanes
    if machine.faulted_load is FaultedLoad.JUNK:
        rows[as_flags(lanes & ~good)] = np.frombuffer(machine.chance.randbytes(rows.shape[1]), np.uint8)
        return lanes
    return good if machine.faulted_load is FaultedLoad.GOOD_LANES else 0


def load(instruction: Instruction, cubin: Cubin) -> Step:
    effects = _effects(instruction)
    (access,) = ends_of(instruction)
    place = reader(address(access), cubin)
    results = [(assignment.name, reader(assignment.value, cubin)) for assignment in effects.assignments]
    word_names = [loaded_word(offset) for offset in range(0, access.size, 4)]

    def step(warp: Warp, lanes: int) -> None:
        pieces = locate(warp, access, place(warp), lanes)
        rows = gather(pieces, access.size)
        lanes = _lanes_that_receive(warp, lanes, pieces, rows)
        warp.values.update(zip(word_names, rows.view(np.uint32).T.astype(np.uint64, order="C"), strict=True))
        for name, value in results:
            warp.write(name, value(warp), lanes)

    return step


def store(instruction: Instruction, cubin: Cubin) -> Step:
    (access,) = ends_of(instruction)
    place, rows = reader(address(access), cubin), _bytes_in(instruction.operands[1], access.size, cubin)
    return lambda warp, lanes: scatter(locate(warp, access, place(warp), lanes), rows(warp), access.size)


def move_matrices(instruction: Instruction, cubin: Cubin) -> Step:
    """LDSM and STSM. Eight lanes give the rows of each 8x8 matrix of halves, and every lane holds two of its halves."""
    loads, shape = instruction.opcode == "LDSM", instruction.modifiers[1]
    if instruction.modifiers[0] != "16" or shape not in ("M88", "MT88"):
        raise Unsupported
    register = instruction.operands[0 if loads else 1]
    held = register.span(int(instruction.modifiers[2]) if len(instruction.modifiers) > 2 else 1)
    access = ends_of(instruction)[0]
    place, row_lanes = reader(address(access), cubin), (1 << 8 * len(held)) - 1
    axes = (0, 2, 1) if shape == "MT88" else (0, 1, 2)

    def step(warp: Warp, lanes: int) -> None:
        pieces = locate(warp, access, place(warp), lanes & row_lanes)
        if loads:
            matrices = gather(pieces, 16).view(np.uint16).reshape(4, 8, 8).transpose(axes).copy()
            for name, words in zip(held, matrices.view(np.uint32).reshape(4, 32), strict=False):
                warp.write(name, words.astype(np.uint64), lanes)
        else:
            words = np.array([warp.values[name] for name in held] * (4 // len(held)), np.uint32)
            matrices = words.view(np.uint16).reshape(4, 8, 8).transpose(axes).copy()
            scatter(pieces, matrices.view(np.uint8).reshape(32, 16), 16)

    return step


def asynchronous_copy(instruction: Instruction, cubin: Cubin) -> Step:
    source, destination = ends_of(instruction)
    from_place, to_place = reader(address(source), cubin), reader(address(destination), cubin)
    wanted, size = reader(truth(source.mask) if source.mask else TRUE, cubin), source.size
    unrounded = reader(address(source._replace(is_partial=False)), cubin)

    def step(warp: Warp, lanes: int) -> None:
        reading = lanes & as_mask(wanted(warp))
        rows = gather(locate(warp, source, from_place(warp), reading), size)
        if "ZFILL" in instruction.modifiers:
            rows[_counting(size) >= size - (unrounded(warp) % size).view(np.intp)[:, None]] = 0
        scatter(locate(warp, destination, to_place(warp), lanes), rows, size)

    return step


_UPDATES = {
    "ADD": operator.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "EXCH": lambda old, given: given,
    "POPC": lambda old: old + 1,
    "INC": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "DEC": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "CAS": lambda old, expected, given: np.where(old == expected, given, old),
    "CAST": lambda old, expected, given: np.where(old == expected, given, old),
}


def _element_type(instruction: Instruction, size: int) -> str:
    if floats := re.search(r"\.F(16|32|64)", instruction.mnemonic):
        return f"f{int(floats[1]) // 8}"
    if "BF16" in instruction.mnemonic:
        raise Unsupported
    return f"i{size}" if {"S32", "S64"} & set(instruction.modifiers) else f"u{size}"


def atomic(instruction: Instruction, cubin: Cubin) -> Step:
    """The lanes take their turns from the lowest up."""
    (access,) = ends_of(instruction)
    place, size, element = reader(address(access), cubin), access.size, _element_type(instruction, access.size)
    update = next(_UPDATES[modifier] for modifier in instruction.modifiers if modifier in _UPDATES)
    split = next(n for n, operand in enumerate(instruction.operands) if isinstance(operand, Memory))
    sources = [_bytes_in(operand, size, cubin) for operand in instruction.operands[split + 1 :]]
    reports_success = "CAST" in instruction.modifiers

    def step(warp: Warp, lanes: int) -> None:
        pieces = locate(warp, access, place(warp), lanes)
        given = [source(warp)[:, :size].view(element) for source in sources]
        old = np.zeros((32, max(size, 4)), np.uint8)
        for piece in pieces:
            for lane, offset in zip(lanes_in(piece.lanes), piece.offsets.tolist(), strict=True):
                old[lane, :size] = piece.data[offset : offset + size]
                cell = piece.data[offset : offset + size].view(element)
                cell[:] = update(cell, *(values[lane] for values in given))
        lanes = _lanes_that_receive(warp, lanes, pieces, old)
        words = old.view(np.uint32).T.astype(np.uint64)
        done = in_every_lane(1)
        if reports_success:
            done = (old[:, :size].view(element) == given[0])[:, 0].astype(np.uint64)
        for result in instruction.operands[:split]:
            values = [done] if reports_success or isinstance(result, Predicate) else words
            for name, value in zip(names(result, len(values)), values, strict=False):
                warp.write(name, value, lanes)

    return step


def query_space(instruction: Instruction, cubin: Cubin) -> Step:
    """QSPC says whether a generic address is global, local, shared, or shared in the cluster."""
    result, _, operand = instruction.operands
    place = reader(address(at(operand, "generic")), cubin)

    def step(warp: Warp, lanes: int) -> None:
        window = place(warp) >> 32
        shared, local = window == SHARED_WINDOW >> 32, window == LOCAL_WINDOW >> 32
        answer = {"S": shared, "D": shared, "L": local, "G": ~(shared | local)}[instruction.modifiers[-1]]
        warp.write(result.name, answer.astype(np.uint64), lanes)

    return step


COMPILERS = {
    **dict.fromkeys(("LD", "LDG", "LDS", "LDL"), load),
    **dict.fromkeys(("ST", "STG", "STS", "STL"), store),
    **dict.fromkeys(("ATOM", "ATOMG", "ATOMS", "RED", "REDG"), atomic),
    **dict.fromkeys(("LDSM", "STSM"), move_matrices),
    "LDGSTS": asynchronous_copy,
    "QSPC": query_space,
}
