"""The tensor cores: mma and Hopper's wgmma. They work in double precision and round once, which a GPU does not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from cudaview.binary.sass.operands import Barrier, Descriptor, Instruction, Predicate, Register
from cudaview.binary.sass.semantics.effects import truth
from cudaview.binary.sass.semantics.reals import Reals, bytes_of, decode, encode
from cudaview.emulator.memory import as_words, bytes_in
from cudaview.emulator.module import Module
from cudaview.emulator.readers import reader
from cudaview.emulator.state import NEXT, OUT_OF_RANGE, WORD, Offsets, Step, Unsupported, Warp, operand_as
from cudaview.emulator.tensors import swizzled

MULTIPLIES = ("HMMA", "QMMA", "IMMA", "DMMA", "HGMMA", "QGMMA", "IGMMA")
_KIND = re.compile(r"B?F16|F32|TF32|E4M3|E5M2|[SU]8")


class Matrix(NamedTuple):
    """An operand, as rows by columns. B is transposed, so that a row of A goes with a row of B."""

    kind: str
    registers: tuple[str, ...]  # that hold it, or else its descriptor
    layout: Offsets  # of each element, its place among the warp's: the lane, times those in a lane, plus its own
    is_in_shared: bool = False
    is_transposed: bool = False  # in shared memory, where K then has the long stride
    sign: int = 1

    def offsets(self, descriptor: Sequence[int], first_row: int) -> Offsets:
        """Where each element is in shared memory, from the values of its registers."""
        (low, high), (rows, depth) = descriptor, self.layout.shape
        return _offsets(high << 32 | low, first_row, rows, depth, bytes_of(self.kind), self.is_transposed)

    def read(self, warp: Warp) -> Reals:
        """Gives it for each warp, from registers."""
        cells = bytes_in(warp, self.registers).view(f"u{bytes_of(self.kind)}").reshape(-1, self.layout.size)
        return self.sign * decode(cells.take(self.layout, axis=1).astype(np.uint64), self.kind)


class Product(NamedTuple):
    """D = A * B + C, for one warp."""

    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    adds: Predicate = Predicate("PT")  # or else C is left out


@lru_cache(1 << 10)
def _offsets(descriptor: int, first: int, count: int, depth: int, size: int, is_transposed: bool) -> Offsets:
    start, leading, stride = (16 * (descriptor >> shift & 0x3FFF) for shift in (0, 16, 32))
    if descriptor >> 49 & 7:
        raise Unsupported("a matrix descriptor with a base offset")
    swizzle = (0, 128, 64, 32)[descriptor >> 62]
    (row, k), width = np.ogrid[first : first + count, :depth], swizzle or 16
    # Eight lines of `width` bytes lie together. A line runs along K, unless the matrix is transposed.
    line, along = (k, row * size) if is_transposed else (row, k * size)
    if is_transposed and not swizzle:
        leading, stride = stride, leading
    return swizzled(start + line // 8 * stride + line % 8 * width + along // width * leading + along % width, swizzle)


@cache
def _layout(role: str, rows: int, columns: int, size: int) -> Offsets:
    """The fragments of PTX's manual. Four lanes share a row, and eight rows fill a warp."""
    row, column = np.ogrid[:rows, :columns]
    run = 2 if role == "c" else max(1, 4 // size)  # the elements of a row that a lane has side by side
    own = (column // (4 * run) * (rows // 8) + row // 8) * run + column % run
    lane = row % 8 * 4 + column // run % 4
    return np.asarray(lane * (rows * columns // 32) + own)


@lru_cache(1 << 12)
def product(instruction: Instruction) -> Product:
    shape, *modifiers = (each for each in instruction.modifiers if each != "SAT")
    sides = re.fullmatch(r"(16|8|64)x?(8|\d{2,3}(?=x))x?(\d{1,2})", shape)
    if not sides or not all(map(_KIND.fullmatch, modifiers)):
        raise Unsupported
    rows, columns, depth = min(16, int(sides[1])), int(sides[2]), int(sides[3])
    total, *factors = {"D": ["F64", "F64"], "I": ["S32", *modifiers]}.get(instruction.opcode[0], modifiers)
    first, second = (factors or ["F16"])[0], (factors or ["F16"])[-1]

    def held(role: str, register: object, kind: str, rows: int, columns: int) -> Matrix:
        assert isinstance(register, Register)
        names, layout = (
            register.span(rows * columns * bytes_of(kind) // 128),
            _layout(role, rows, columns, bytes_of(kind)),
        )
        return Matrix(kind, names, layout, sign=-1 if register.negated else 1)

    d, *operands = (operand for operand in instruction.operands if not isinstance(operand, Barrier))
    result = held("c", operand_as(Register, d), total, rows, columns)
    if not instruction.opcode.endswith("GMMA"):
        a, b, c = (operand_as(Register, operand) for operand in operands)
        matrices = held("a", a, first, rows, depth), held("b", b, second, columns, depth)
        return Product(*matrices, held("c", c, total, rows, columns), result)
    own = operands.pop(0) if isinstance(operands[0], Register) else None
    descriptors, addend, *adds = operands
    if not isinstance(descriptors, Descriptor) or not all(isinstance(each, Predicate) for each in adds):
        raise Unsupported

    def described(letter: str, names: tuple[str, ...], kind: str, rows: int) -> Matrix:
        flips, sign = f"tnsp{letter}" in descriptors.suffixes, -1 if f"neg{letter}" in descriptors.suffixes else 1
        return Matrix(kind, names, np.zeros((rows, depth), np.intp), True, flips, sign)

    run = descriptors.register.span(4)
    return Product(
        held("a", own, first, rows, depth) if own else described("A", run[:2], first, rows),
        described("B", run[2:], second, columns),
        held("c", operand_as(Register, addend), total, rows, columns),
        result,
        *(each for each in adds if isinstance(each, Predicate)),
    )


def _factor(matrix: Matrix, warp: Warp, lanes: int, is_first: bool) -> Reals:
    if not matrix.is_in_shared:
        return matrix.read(warp)
    size, shared, read = bytes_of(matrix.kind), warp.block.shared, dict[int, Reals]()
    cells, whole = (
        np.frombuffer(shared, f"u{size}", len(shared) // size),
        np.zeros((np.prod(warp.shape) // 32, *matrix.layout.shape)),
    )
    for member in warp.warps_of(lanes):
        descriptor = [member.read(name, 0) for name in matrix.registers]
        offsets = matrix.offsets(descriptor, 16 * (member.position % 4) if is_first else 0)
        if id(offsets) not in read:
            if offsets.max() >= len(shared):
                warp.raise_fault(OUT_OF_RANGE, lanes)
            read[id(offsets)] = matrix.sign * decode(
                cells.take(offsets // size, mode="clip").astype(np.uint64), matrix.kind
            )
        whole[member.position - warp.position] = read[id(offsets)]
    return whole


def multiply(instruction: Instruction, module: Module) -> Step:
    a, b, c, d, condition = product(instruction)
    adds, order = reader(truth(condition), module), np.argsort(d.layout, axis=None)

    def step(warp: Warp, lanes: int) -> None:
        total = _factor(a, warp, lanes, True) @ _factor(b, warp, lanes, False).transpose(0, 2, 1)
        if c.registers[0] != "RZ":
            total += np.where(warp.spread(adds(warp)).reshape(-1, 32)[:, :1, None], c.read(warp), 0)
        ordered = total.reshape(len(total), -1).take(order, axis=1)
        if "SAT" in instruction.modifiers:
            ordered = ordered.clip(-(2**31), 2**31 - 1)
        bits = ordered.astype(np.int64) & WORD if d.kind == "S32" else encode(ordered, d.kind)
        rows = bits.astype(f"u{bytes_of(d.kind)}").view(np.uint8).reshape(32 * len(total), -1)
        for name, value in zip(d.registers, as_words(warp, rows), strict=True):
            warp.write(name, value, lanes)
        for member in warp.warps_of(lanes) if b.is_in_shared else ():
            member.products += 1

    return step


def wait_for_warpgroup(instruction: Instruction, module: Module) -> Step:
    """A wgmma is the work of four warps, so none sees its end before the others have issued it."""

    def step(warp: Warp, lanes: int) -> None:
        first = warp.position // 4 * 4
        if any(other.paths and other.products < warp.products for other in warp.block.warps[first : first + 4]):
            warp.paths[0].pc -= NEXT

    return step if "DEPBAR" in instruction.modifiers else lambda warp, lanes: None


COMPILERS = {
    **dict.fromkeys(MULTIPLIES, multiply),
    "WARPGROUP": wait_for_warpgroup,
}
