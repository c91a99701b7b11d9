"""The allocations in a dump, and the arguments of its kernels."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

import numpy as np

from cudaview.analysis.addresses import Buffer, Memory
from cudaview.dump.gpu import GpuDump
from cudaview.dump.layout import SKIPPED_GLOBAL_MEMORY, Kind
from cudaview.text import size_in_words

_LARGEST_PARAMETERS = 1 << 15


class Argument(NamedTuple):
    type: str  # empty for an extern "C" kernel, whose name has no types
    data: bytes

    def shown(self, memory: Memory) -> str:
        size, number = len(self.data), int.from_bytes(self.data, "little")
        if self.type in ("float", "double") and size in (4, 8):
            return f"{struct.unpack('<f' if size == 4 else '<d', self.data)[0]:.9g}"
        if re.fullmatch(r"(unsigned |signed )?(char|short|int|long|long long|bool)", self.type):
            return str(int.from_bytes(self.data, "little", signed=not self.type.startswith("unsigned")))
        if size > 8:
            return self.data[:32].hex(" ", -4) + f" … ({size} bytes)" * (size > 32)
        if size == 8 and (buffer := memory.holding(number)):
            into = f"{size_in_words(number - buffer.start)} into " * (number > buffer.start)
            return f"{number:#x}  ({into}a buffer of {size_in_words(buffer.size)})"
        lost = self.type.endswith("*") and number and memory.buffers is not None
        return f"{number:#x}" + "  (in no buffer of the dump)" * bool(lost)


def _memory_sections(dump: GpuDump) -> np.typing.NDArray[np.int64]:
    return np.concatenate([dump.sections.of(Kind.GLOBAL), dump.sections.of(Kind.MANAGED)])


def _parameter_bytes(dump: GpuDump, kernel: int) -> bytes:
    if section := dump.child(Kind.PARAMETERS, dump.grids, kernel):
        return bytes(dump.sections.data(section, 0, _LARGEST_PARAMETERS))
    banks, indices = dump.sections.table(Kind.CONSTANT_BANK), _memory_sections(dump)
    for row in np.flatnonzero((banks.rows_in(dump.grids) == kernel) & (banks["bank"] == 0))[:1]:
        address, headers = (
            int(banks["address"][row]) + int(dump.grids["parameters_at"][kernel]),
            dump.sections.headers[indices],
        )
        for index, start, size in zip(
            indices.tolist(), headers["address"].tolist(), headers["size"].tolist(), strict=True
        ):
            if 0 <= address - start < size:
                return bytes(dump.sections.data(index, address - start, _LARGEST_PARAMETERS))
    return b""


def parameter_types(signature: str) -> list[str]:
    types, depth, end = [], 0, len(signature) - 1
    for at in range(end, -1, -1) if signature.endswith(")") else ():
        depth += (signature[at] in ")>]}") - (signature[at] in "(<[{")
        if depth == 0 or (depth == 1 and signature[at] == ","):
            types.append(signature[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return [one for one in reversed(types) if one]


def arguments(dump: GpuDump, kernel: int) -> list[Argument] | None:
    """None if they were not captured."""
    if not (known := dump.kernel(kernel)) or not (home := dump.code.home(int(dump.grids["entry"][kernel]))):
        return None
    layout, data, types = (
        home[0].parameters(home[1][0].name),
        _parameter_bytes(dump, kernel),
        parameter_types(known.name),
    )
    if any(offset + size > len(data) for offset, size in layout):
        return None
    types = types if len(types) == len(layout) else [""] * len(layout)
    return [Argument(name, data[offset : offset + size]) for name, (offset, size) in zip(types, layout, strict=True)]


def memory_seen_by(dump: GpuDump, warp: int, passed: list[Argument]) -> Memory:
    sections, block = dump.sections, int(dump.block_of_warp[warp])
    headers, banks = (
        sections.headers[_memory_sections(dump)],
        set(sections.table(Kind.CONSTANT_BANK)["address"].tolist()),
    )
    buffers = sorted(map(Buffer, headers["address"].tolist(), headers["size"].tolist()))
    skipped = (sections.table(Kind.METADATA)["flags"] & SKIPPED_GLOBAL_MEMORY).any()
    captured = not skipped and any(buffer.start not in banks for buffer in buffers)
    shared = dump.child(Kind.SHARED, dump.blocks, block)
    shared_size = max(int(dump.warp_table["shared_size"][warp]), int(sections.headers["size"][shared]) if shared else 0)
    contexts, kernel = sections.table(Kind.CONTEXT), dump.homes[block][0]
    ours = np.flatnonzero(contexts["id"] == dump.grids["context"][kernel]) if kernel >= 0 else np.empty(0, int)
    windows = [int(contexts[name][ours[0]]) if len(ours) else 0 for name in ("shared_window", "local_window")]
    pointers = {n: int.from_bytes(one.data, "little") for n, one in enumerate(passed) if len(one.data) == 8}
    return Memory(buffers if captured else None, pointers, shared_size or None, windows[0], windows[1])
