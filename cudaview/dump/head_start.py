"""Starts nvdisasm on a dump's running kernel before NumPy is imported, so that the two slowest things overlap.

It only guesses: the reader asks again for what it needs, and finds the work under way.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from itertools import islice

from cudaview.binary.code import disassemble
from cudaview.binary.cubin import Cubin
from cudaview.binary.elf import Elf
from cudaview.binary.source import Mapped, Part
from cudaview.dump.layout import LAYOUTS, Kind

_MOST_SECTIONS = 1 << 22
_LONGEST_TABLE = 1 << 20
_WARPS_SAMPLED = 8


def begin(path: str) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy starts sooner without them
    with contextlib.suppress(OSError):  # the reader will say what is wrong
        dump = Elf(Mapped(path))
        if dump.count <= _MOST_SECTIONS:
            _begin(dump)


def _begin(dump: Elf) -> None:
    grids = next((index for index in dump.of_kind(Kind.GRID) if dump.section(index).size), None)
    fields = LAYOUTS[Kind.GRID].fields
    entry, module = (bytes(dump.data(grids, *fields[name])) for name in ("entry", "module"))
    for table in dump.of_kind(Kind.MODULE):
        row = bytes(dump.data(table, 0, _LONGEST_TABLE)).find(module) // 8
        for index in dump.of_kind(Kind.RELOCATED_CUBIN) if row >= 0 else ():
            image = dump.section(index)
            if (image.link, image.info) == (table, row):
                cubin = Cubin(Part(dump.source, dump.span(index)))
                pcs = {int.from_bytes(entry, "little"), *_some_pcs(dump)}
                disassemble(cubin, {function for pc in pcs for function in cubin.holding(pc)[:1]})
                return


def _some_pcs(dump: Elf) -> Iterator[int]:
    """Where the first few warps are. A kernel may be only a stub that calls the function that does the work."""
    for lanes in islice(dump.of_kind(Kind.LANE), _WARPS_SAMPLED):
        yield int.from_bytes(dump.data(lanes, *LAYOUTS[Kind.LANE].fields["pc"]), "little")
