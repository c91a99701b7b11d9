"""Loads, stores, atomics and asynchronous copies, and the faults that they raise. A copy finishes at once."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.sass.accesses import Access, data_bytes, ends_of, is_volatile, terms_of
from cudaview.binary.sass.opcodes import Space
from cudaview.binary.sass.operands import Instruction, Memory, Operand, Predicate, Register
from cudaview.binary.sass.semantics.effects import Effects, names, truth
from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.binary.sass.semantics.expressions import TRUE
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address
from cudaview.emulator.module import Module
from cudaview.emulator.readers import LOADED, reader
from cudaview.emulator.state import (
    ILLEGAL_ADDRESS,
    LOCAL_END,
    LOCAL_SIZE,
    LOCAL_WINDOW,
    MISALIGNED,
    OUT_OF_RANGE,
    PARAMETER_WINDOW,
    SHARED_WINDOW,
    Bytes,
    Flags,
    Offsets,
    Step,
    Unsupported,
    Warp,
    as_flags,
    name_of,
    numbers_in,
    operand_as,
)
from cudaview.model.gpu import lowest_bit

WINDOW_SIZE = 1 << 24  # of a block's shared memory, or a lane's local memory, in generic addresses


class FaultedLoad(Enum):
    """What a load writes when some of its lanes fault. What real GPUs do is not known."""

    NOTHING = "nothing"
    GOOD_LANES = "good lanes"
    ZEROS = "zeros"  # the good lanes get their values, and the others zeros
    JUNK = "junk"


class Region(NamedTuple):
    space: str  # global, shared, local or parameter
    start: int
    size: int
    data: Any  # anything that holds bytes
    stride: int = 0  # from one thread's copy of it to the next


class Piece(NamedTuple):
    """The part of an access that falls in one region of memory."""

    warp: Warp
    region: Region
    lanes: Offsets  # their numbers. For a tile, they number its elements.
    offsets: Offsets  # in the region, of each of them
    size: int

    def cells(self, data: Any = None) -> NDArray[np.void]:
        """The region, or another buffer of its length, in units of this access."""
        data = self.region.data if data is None else data
        return np.frombuffer(data, _cell(self.size), len(data) // self.size)

    @property
    def addresses(self) -> Offsets:
        """Those of global memory are generic. The others count from the start of the block's."""
        return self.offsets + (self.region.start if self.region.space == "global" else 0)

    def tell(self, listener: Listener | None) -> None:
        if listener:
            listener(self)


Listener = Callable[[Piece], None]


@cache
def _cell(size: int) -> np.dtype[np.void]:
    return np.dtype(f"V{size}")


def region(warp: Warp, space: str, place: int) -> Region | None:
    """The only stretch of memory that may hold an address."""
    block = warp.block
    if space == "local" or (space == "generic" and 0 <= place - LOCAL_WINDOW < WINDOW_SIZE):
        start = LOCAL_END - LOCAL_SIZE + (0 if space == "local" else LOCAL_WINDOW)
        return Region("local", start, LOCAL_SIZE, block.local.reshape(-1), LOCAL_SIZE)
    window = 0 if space == "shared" else SHARED_WINDOW
    if space != "global" and 0 <= (rank := (place - window) // WINDOW_SIZE) < len(block.cluster):
        shared = block.cluster[rank].shared
        return Region("shared", window + rank * WINDOW_SIZE, len(shared), shared)
    if space == "shared":
        return None
    if 0 <= place - PARAMETER_WINDOW < WINDOW_SIZE:
        return Region("parameter", PARAMETER_WINDOW, len(block.launch.params), block.launch.params)
    allocation = block.launch.machine.allocation(place)
    return allocation and Region("global", allocation[0], len(allocation[1]), allocation[1])


def locate(warp: Warp, access: Access, addresses: Lanes, lanes: int) -> list[Piece]:
    """Where each lane's bytes are. A lane whose address is bad faults the warp, and is in no piece."""
    numbers, addresses = numbers_in(lanes), warp.spread(addresses).reshape(-1)
    places = (addresses if len(numbers) == len(addresses) else addresses[numbers]).view(np.intp)
    pieces = pieces_at(warp, access.space, numbers, places, access.size)
    if sum(len(piece.lanes) for piece in pieces) < len(numbers):
        used = dict(zip(numbers.tolist(), places.view(np.uint64).tolist(), strict=True))
        misaligned = sum(1 << lane for lane, place in used.items() if place % access.size)
        outside = lanes & ~_lanes_of(pieces)
        exception = MISALIGNED if misaligned else _exception_outside(access, used[lowest_bit(outside)])
        warp.raise_fault(exception, misaligned or outside, access=access, addresses=used)
    return pieces


def pieces_at(warp: Warp, space: str, numbers: Offsets, places: Offsets, size: int) -> list[Piece]:
    """Sorts addresses into regions. It leaves out those that are misaligned, or are in none."""
    bits, shared = int(np.bitwise_or.reduce(places)), warp.block.cluster[0].shared
    if bits % size:
        numbers, places = numbers[places % size == 0], places[places % size == 0]
    elif space == "shared" and 0 <= bits <= len(shared) - size and len(places):  # the commonest, at once
        return [Piece(warp, Region("shared", 0, len(shared), shared), numbers, places, size)]
    pieces: list[Piece] = []
    while len(places):
        fits: Flags | bool = False
        if found := region(warp, space, int(places[0]) % (1 << 64)):
            offsets, limit = places - found.start, max(0, found.size - size + 1)
            if not found.stride and np.maximum.reduce(offsets.view(np.uint64)) < limit:
                return [*pieces, Piece(warp, found, numbers, offsets, size)]
            if (fits := offsets.view(np.uint64) < limit).any():
                offsets = offsets + (numbers + 32 * warp.position) * found.stride
                pieces.append(Piece(warp, found, numbers[fits], offsets[fits], size))
        inside = (places == places[0]) | fits
        numbers, places = numbers[~inside], places[~inside]
    return pieces


def _lanes_of(pieces: list[Piece]) -> int:
    return sum(1 << lane for piece in pieces for lane in piece.lanes.tolist())


def _exception_outside(access: Access, place: int) -> int:
    in_window = any(0 <= place - window < WINDOW_SIZE for window in (SHARED_WINDOW, LOCAL_WINDOW))
    on_chip = access.space in ("shared", "local") or (access.space == "generic" and in_window)
    return OUT_OF_RANGE if on_chip else ILLEGAL_ADDRESS


def gather(pieces: list[Piece], count: int, size: int) -> Bytes:
    """A row of bytes for each of so many lanes. A lane that is in no piece has zeros."""
    rows = None if pieces and len(pieces[0].lanes) == count else np.zeros(count, _cell(size))
    for piece in pieces:
        cells = piece.cells().take(piece.offsets // size)
        if rows is None:
            rows = cells
        else:
            rows[piece.lanes] = cells
        piece.tell(piece.warp.block.launch.machine.on_load)
    assert rows is not None
    return rows.view(np.uint8).reshape(count, size)


def scatter(pieces: list[Piece], rows: Bytes) -> None:
    for piece in pieces:
        if piece.region.space == "parameter":
            raise Unsupported
        cells = np.ascontiguousarray(rows[:, : piece.size]).view(_cell(piece.size))[:, 0]
        piece.cells()[piece.offsets // piece.size] = cells[piece.lanes]
        piece.tell(piece.warp.block.launch.machine.on_store)


def bytes_in(warp: Warp, registers: Sequence[str]) -> Bytes:
    """A row of bytes for each lane, from some registers."""
    words = np.zeros((*warp.shape, len(registers)), np.uint32)
    for position, name in enumerate(registers):
        if name[-1] != "Z":
            words[..., position] = warp.values[name]
    return words.reshape(-1, len(registers)).view(np.uint8)


def as_words(warp: Warp, rows: Bytes) -> Lanes:
    """Turns a row of bytes for each lane into the values of consecutive registers."""
    words = rows.view(f"u{min(4, rows.shape[1])}")
    return words.T.astype(np.uint64, order="C").reshape(-1, *warp.shape)


def at(operand: Operand, space: Space, size: int = 1) -> Access:
    """A read at an operand, for the instructions of which the product gives no access, or only the place."""
    place = operand_as(Memory, operand)
    return Access("reads", size, space, terms_of(place, space in ("global", "generic")), place.offset)


def _effects(instruction: Instruction) -> Effects:
    effects = lift(instruction)
    if effects is None:
        raise Unsupported
    return effects


def _held_in(register: Operand, size: int) -> tuple[str, ...]:
    return operand_as(Register, register).span(max(1, size // 4))


def _lanes_that_receive(warp: Warp, lanes: int, pieces: list[Piece], rows: Bytes) -> int:
    """The lanes whose result a load writes. For those that faulted, this may fill `rows` with junk."""
    machine = warp.block.launch.machine
    if not warp.fault or (good := _lanes_of(pieces)) == lanes or machine.faulted_load is FaultedLoad.ZEROS:
        return lanes
    if machine.faulted_load is FaultedLoad.JUNK and machine.chance:
        junk = machine.chance.randbytes(max(4, rows.shape[1]))
        rows[as_flags(lanes & ~good)] = np.frombuffer(junk, np.uint8, rows.shape[1])
        return lanes
    return good if machine.faulted_load is FaultedLoad.GOOD_LANES else 0


def load(instruction: Instruction, module: Module) -> Step:
    effects = _effects(instruction)
    (access,) = ends_of(instruction)
    # `volatile` gives STRONG.SYS. The other scopes may be only hints for the cache, as .ca and .cg are.
    place, is_polling = reader(address(access), module), is_volatile(instruction) and "SYS" in instruction.modifiers
    results = [assignment.name for assignment in effects.assignments]
    widened = reader(effects.assignments[0].value, module) if results and access.size < 4 else None

    def step(warp: Warp, lanes: int) -> None:
        addresses = warp.spread(place(warp))
        pieces = locate(warp, access, addresses, lanes)
        if is_polling and any(piece.region.space == "global" for piece in pieces):
            warp.block.launch.machine.meets_other_blocks()
        rows = gather(pieces, addresses.size, access.size)
        lanes, words = _lanes_that_receive(warp, lanes, pieces, rows), list(as_words(warp, rows))
        if widened:
            warp.values[LOADED] = words[0]
            words = [widened(warp)]
        for name, value in zip(results, words, strict=False):
            warp.write(name, value, lanes)

    return step


def store(instruction: Instruction, module: Module) -> Step:
    (access,) = ends_of(instruction)
    place, held = reader(address(access), module), _held_in(instruction.operands[1], access.size)
    return lambda warp, lanes: scatter(locate(warp, access, place(warp), lanes), bytes_in(warp, held))


@cache
def matrix_halves(count: int, is_transposed: bool) -> Offsets:
    """For each lane and each half of its registers, which half of the 32 rows of LDSM or STSM that is."""
    halves = np.arange(256).reshape(4, 8, 8).transpose((0, 2, 1) if is_transposed else (0, 1, 2))
    return halves.reshape(4, 32, 2)[:count].transpose(1, 0, 2).reshape(32, -1)


def move_matrices(instruction: Instruction, module: Module) -> Step:
    """LDSM and STSM. Eight lanes give the rows of each 8x8 matrix of halves, and every lane holds two of its halves."""
    loads, shape = instruction.opcode == "LDSM", instruction.modifiers[1]
    held = _held_in(instruction.operands[0 if loads else 1], data_bytes(instruction))
    access, halves = ends_of(instruction)[0], matrix_halves(len(held), shape == "MT88").reshape(-1)
    place = reader(address(access), module)
    row_lanes = sum((1 << 8 * len(held)) - 1 << 32 * position for position in range(32))

    def step(warp: Warp, lanes: int) -> None:
        addresses = warp.spread(place(warp))
        pieces = locate(warp, access, addresses, lanes & row_lanes)
        if loads:
            rows = gather(pieces, addresses.size, 16).view(np.uint16).reshape(-1, 256).take(halves, axis=1)
            for name, words in zip(held, as_words(warp, rows.view(np.uint8).reshape(addresses.size, -1)), strict=True):
                warp.write(name, words, lanes)
        else:
            rows = np.zeros((addresses.size // 32, 256), np.uint16)
            rows[:, halves] = bytes_in(warp, held).view(np.uint16).reshape(len(rows), -1)
            scatter(pieces, rows.view(np.uint8).reshape(-1, 16))

    return step


def transpose_matrix(instruction: Instruction, module: Module) -> Step:
    if instruction.modifiers != ("16", "MT88"):
        raise Unsupported
    (result, source), halves = map(name_of, instruction.operands), matrix_halves(1, True).reshape(-1)

    def step(warp: Warp, lanes: int) -> None:
        moved = bytes_in(warp, [source]).view(np.uint16).reshape(-1, 64).take(halves, axis=1)
        warp.write(result, as_words(warp, moved.view(np.uint8).reshape(-1, 4))[0], lanes)

    return step


def asynchronous_copy(instruction: Instruction, module: Module) -> Step:
    source, destination = ends_of(instruction)
    from_place, to_place = reader(address(source), module), reader(address(destination), module)
    wanted, size = reader(truth(source.mask) if source.mask else TRUE, module), source.size
    unrounded = reader(address(source._replace(is_partial=False)), module)

    def step(warp: Warp, lanes: int) -> None:
        reading, addresses = lanes & warp.mask(wanted(warp)), warp.spread(from_place(warp))
        rows = gather(locate(warp, source, addresses, reading), addresses.size, size)
        if "ZFILL" in instruction.modifiers:
            rows[np.arange(size) >= size - warp.spread(unrounded(warp)).view(np.intp).reshape(-1, 1) % size] = 0
        scatter(locate(warp, destination, to_place(warp), lanes), rows)

    return step


_UPDATES: dict[str, Callable[..., Any]] = {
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


def atomic(instruction: Instruction, module: Module) -> Step:
    """The lanes take their turns from the lowest up."""
    (access,) = ends_of(instruction)
    place, size, element = reader(address(access), module), access.size, _element_type(instruction, access.size)
    update = next(_UPDATES[modifier] for modifier in instruction.modifiers if modifier in _UPDATES)
    split = next(n for n, operand in enumerate(instruction.operands) if isinstance(operand, Memory))
    sources = [_held_in(operand, size) for operand in instruction.operands[split + 1 :]]
    reports_success, gives_old = "CAST" in instruction.modifiers, any(map(names, instruction.operands[:split]))

    def step(warp: Warp, lanes: int) -> None:
        pieces = locate(warp, access, place(warp), lanes)
        given = [bytes_in(warp, source)[:, :size].view(element) for source in sources]
        old = np.zeros((32, max(size, 4)), np.uint8)
        machine = warp.block.launch.machine
        for piece in pieces:
            if gives_old and piece.region.space == "global":
                machine.meets_other_blocks()
            data = np.frombuffer(piece.region.data, np.uint8)
            for lane, offset in zip(piece.lanes.tolist(), piece.offsets.tolist(), strict=True):
                old[lane, :size] = data[offset : offset + size]
                cell = data[offset : offset + size].view(element)
                cell[:] = update(cell, *(values[lane] for values in given))
            piece.tell(machine.on_load)
            piece.tell(machine.on_store)
        lanes = _lanes_that_receive(warp, lanes, pieces, old)
        words = old.view(np.uint32).T.astype(np.uint64)
        done = in_every_lane(1)
        if reports_success:
            done = (old[:, :size].view(element) == given[0])[:, 0].astype(np.uint64)
        for result in instruction.operands[:split]:
            values = [done] if reports_success or isinstance(result, Predicate) else list(words)
            for name, value in zip(names(result, len(values)), values, strict=False):
                warp.write(name, value, lanes)

    return step


def query_space(instruction: Instruction, module: Module) -> Step:
    """QSPC says whether a generic address is global, local, shared, or shared in the cluster."""
    result, _, operand = instruction.operands
    place = reader(address(at(operand, "generic")), module)

    def step(warp: Warp, lanes: int) -> None:
        window = place(warp) >> 32
        shared, local = window == SHARED_WINDOW >> 32, window == LOCAL_WINDOW >> 32
        answer = {"S": shared, "D": shared, "L": local, "G": ~(shared | local)}[instruction.modifiers[-1]]
        warp.write(name_of(result), answer.astype(np.uint64), lanes)

    return step


COMPILERS = {
    **dict.fromkeys(("LD", "LDG", "LDS", "LDL"), load),
    **dict.fromkeys(("ST", "STG", "STS", "STL"), store),
    **dict.fromkeys(("ATOM", "ATOMG", "ATOMS", "RED", "REDG"), atomic),
    **dict.fromkeys(("LDSM", "STSM"), move_matrices),
    "MOVM": transpose_matrix,
    "LDGSTS": asynchronous_copy,
    "QSPC": query_space,
}
