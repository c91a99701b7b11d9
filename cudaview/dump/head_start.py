"""Starts nvdisasm on a dump's running kernel before NumPy is imported, so that the two slowest things overlap.

It only guesses: the reader asks again for what it needs, and finds the work under way.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator

from cudaview.binary import disassembly
from cudaview.binary.cubin import Cubin
from cudaview.dump.layout import LAYOUTS, Kind

_MOST_SECTIONS = 1 << 22


def begin(path: str) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy starts sooner without them
    with (
        contextlib.suppress(OSError, ValueError, TypeError, OverflowError, struct.error, StopIteration),
        open(path, "rb") as file,
    ):
        _begin(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))


def _begin(data: memoryview) -> None:
    table_at, count = struct.unpack_from("<Q12xH", data, 40)
    count = count or struct.unpack_from("<Q", data, table_at + 32)[0]
    kinds = data[table_at : table_at + 64 * min(count, _MOST_SECTIONS)].cast("I")[1::16].tobytes()

    def sections(kind: Kind) -> Iterator[tuple[int, memoryview, tuple[int, int]]]:
        at = -1
        while (at := kinds.find(struct.pack("<I", kind), at + 1)) >= 0:
            offset, size, link, info = struct.unpack_from("<2Q2I", data, table_at + 16 * (at - at % 4) + 24)
            if size and not at % 4:
                yield at // 4, data[offset : offset + size], (link, info)

    _, grids, _ = next(sections(Kind.GRID))
    entry, module = (grids[at : at + 8] for at in (LAYOUTS[Kind.GRID].fields[name][0] for name in ("entry", "module")))
    rows = {(index, bytes(table[: 1 << 20]).find(module) // 8) for index, table, _ in sections(Kind.MODULE)}
    cubin = Cubin(
        next(
            bytes(image[: disassembly.SMALL_CUBIN + 1])
            for _, image, parent in sections(Kind.RELOCATED_CUBIN)
            if parent in rows
        )
    )
    # In a large module, the first run should cover every function that holds a thread.
    if len(cubin.image) <= disassembly.SMALL_CUBIN:
        disassembly.start(cubin, set(cubin.holding(int.from_bytes(entry, "little"))[:1]))
