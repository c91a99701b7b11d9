"""Where a bug's buffers lie, on the interpreter and on a real GPU alike.

A GPU maps memory in pages of 2 MiB, and faults only outside them. So each buffer ends where its last page does, with
nothing mapped after it, and a bug that goes backwards goes further than a page.
"""

from __future__ import annotations

import random
from typing import NamedTuple

import numpy as np

from cudaview.emulator.launch import RESERVED_SHARED
from tests.rig.zoo.planting import LARGE, Argument, Buffer, Bug, Fields, InShared, Pointer, Scalar, Table, leaves

PAGE = 2 << 20
ALIGNMENT = 512  # of neighbours in a pool, as PyTorch's allocator has it


class Mapping(NamedTuple):
    """Whole pages, and the buffers in them."""

    start: int
    size: int
    buffers: tuple[Buffer | Table, ...]


def _size(buffer: Buffer | Table) -> int:
    size = 8 * len(buffer.targets) if isinstance(buffer, Table) else buffer.size
    assert size % 16 == 0, f"{buffer.name} could not both start on 16 bytes and end with its page"
    return size


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Placement:
    """With `pooled`, the small buffers share one page, which the guilty one ends."""

    def __init__(self, bug: Bug, start: int, chance: random.Random, pooled: bool = False) -> None:
        self.bug, self.addresses, self.mappings = bug, dict[str, int](), list[Mapping]()
        buffers = [member for _, member in bug.members() if isinstance(member, Buffer | Table)]
        buffers += [target for table in buffers if isinstance(table, Table) for target in table.targets if target]
        chance.shuffle(buffers)
        # An index that wraps round faults only in the lowest of several huge arrays. In the others it hits a neighbour.
        huge = [buffer for buffer in buffers if _size(buffer) > 1 << 32]
        in_order = iter(sorted(huge, key=lambda buffer: buffer.name != bug.pointer))
        buffers = [next(in_order) if buffer in huge else buffer for buffer in buffers]
        small = [buffer for buffer in buffers if pooled and _size(buffer) <= LARGE]
        pool = sorted(small, key=lambda buffer: buffer.name == bug.pointer)
        groups = [[buffer] for buffer in buffers if buffer not in pool]
        for group in [*groups, pool] if pool else groups:
            start += chance.randint(16, 64) * PAGE
            size = _rounded_up(sum(_size(buffer) + 2 * ALIGNMENT for buffer in group), PAGE)
            self.mappings.append(Mapping(start, size, tuple(group)))
            address = start = start + size
            for buffer in reversed(group):
                address -= _size(buffer)
                if buffer is not group[-1]:
                    address -= address % ALIGNMENT
                self.addresses[buffer.name] = address
        self.end = start + 16 * PAGE

    def contents(self, buffer: Buffer | Table) -> bytes | None:
        """What a buffer starts with. A large one has nothing in particular."""
        if isinstance(buffer, Table):
            return np.array([self.addresses[target.name] if target else 0 for target in buffer.targets], "u8").tobytes()
        return buffer.contents() if buffer.size <= LARGE else None

    def value(self, pointer: Argument | InShared) -> int:
        if isinstance(pointer, InShared):
            return pointer.start + RESERVED_SHARED * (self.bug.build().cubin.major >= 9)
        return pointer.address if isinstance(pointer, Pointer) else self.addresses[pointer.name]

    def _bytes(self, argument: Argument) -> bytes:
        if isinstance(argument, Scalar):
            return np.array(argument.value, argument.type).tobytes()
        if not isinstance(argument, Fields):
            return self.value(argument).to_bytes(8, "little")
        packed, members = b"", [self._bytes(member) for member in leaves(argument)]
        for member in members:
            packed += bytes(-len(packed) % len(member)) + member
        return packed + bytes(-len(packed) % max(map(len, members)))

    def arguments(self) -> list[bytes]:
        """Each of the kernel's parameters. Triton adds two pointers of its own."""
        scratch = [bytes(8), bytes(8)] if self.bug.is_triton else []
        return [*map(self._bytes, self.bug.arguments), *scratch]
