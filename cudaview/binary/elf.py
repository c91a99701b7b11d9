"""The one ELF reader, for dumps, cubins and programs. It needs no NumPy, and reads only what it is asked for.

No offset or count is used unchecked, and a size that is only claimed allocates nothing.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from cudaview.binary.source import Source, Span

HEADER_SIZE = 64  # of the file's header, and of each section's
MOST_SECTIONS = 1 << 25  # eight full GPUs have about 9 million
SYMBOLS, STRINGS, SYMBOL_SECTIONS = 2, 3, 18  # types of section
ESCAPE = 0xFFFF  # SHN_XINDEX: the index is too large for 16 bits, and is kept elsewhere

_SECTION = struct.Struct("<2I8x3Q2I16x")


class Section(NamedTuple):
    name_at: int
    kind: int
    address: int
    offset: int
    size: int
    link: int
    info: int


_NO_SECTION = Section(0, 0, 0, 0, 0, 0, 0)


class Elf:
    """An ELF file, with as many sections as it really holds, which may be none."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.head = bytes(source.read(0, HEADER_SIZE))
        self.table_at = self.flags = self.header_size = self.claimed = self._names_index = 0
        if len(self.head) == HEADER_SIZE:
            fields = struct.unpack_from("<QI6x3H", self.head, 40)
            self.table_at, self.flags, self.header_size, self.claimed, self._names_index = fields
        if not self.claimed and 0 < self.table_at <= source.size - HEADER_SIZE:  # too many for the header's 16 bits
            self.claimed = Section(*_SECTION.unpack(source.read(self.table_at, HEADER_SIZE))).size
        present = min(self.claimed, max(0, source.size - self.table_at) // HEADER_SIZE) if self.table_at else 0
        self.count = present if present <= MOST_SECTIONS and self.header_size == HEADER_SIZE else 0

    @property
    def table_span(self) -> Span:
        return Span(self.table_at, HEADER_SIZE * self.count)

    @cached_property
    def table(self) -> memoryview:
        """The sections' headers, end to end."""
        return memoryview(self.source.read(*self.table_span) if self.count else b"")

    @property
    def names_index(self) -> int:
        """The section that holds the names of the sections."""
        return self.section(0).link if self._names_index == ESCAPE else self._names_index

    def section(self, index: int) -> Section:
        """An empty one, if there is none at that index."""
        if not 0 <= index < self.count:
            return _NO_SECTION
        return Section(*_SECTION.unpack_from(self.table, HEADER_SIZE * index))

    def of_kind(self, kind: int) -> Iterator[int]:
        return _positions(self._kinds, kind)

    def named(self, name: str) -> int | None:
        wanted, at = name.encode() + b"\0", -1
        while (at := self._names.find(wanted, at + 1)) >= 0:  # a name can also be the tail of another
            for index in _positions(self._name_offsets, at):
                return index
        return None

    def span(self, index: int, start: int = 0, most: int | None = None) -> Span:
        """As much of a section as the file holds."""
        section = self.section(index)
        size = min(section.size, self.source.size - section.offset) - start
        return Span(section.offset + start, max(0, size if most is None else min(size, most)))

    def data(self, index: int | None, start: int = 0, most: int | None = None) -> bytes | memoryview:
        span = Span(0, 0) if index is None else self.span(index, start, most)
        return self.source.read(*span) if span.size else b""

    def prefetch(self, indices: Iterable[int | None]) -> None:
        self.source.prefetch(self.span(index) for index in indices if index is not None)

    @cached_property
    def _names(self) -> bytes:
        return bytes(self.data(self.names_index))

    @cached_property
    def _name_offsets(self) -> bytes:
        return self._column(0)

    @cached_property
    def _kinds(self) -> bytes:
        return self._column(1)

    def _column(self, word: int) -> bytes:
        """One 32-bit field of every header. Searching these bytes is quick even among a million sections."""
        return self.table.cast("I")[word :: HEADER_SIZE // 4].tobytes() if self.count else b""


def _positions(words: bytes, value: int) -> Iterator[int]:
    wanted, at = value.to_bytes(4, "little"), -1
    while (at := words.find(wanted, at + 1)) >= 0:
        if at % 4 == 0:
            yield at // 4
