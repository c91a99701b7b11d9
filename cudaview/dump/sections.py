"""The ELF container. No offset, count or link is used unchecked, and a size that is only claimed allocates nothing."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cudaview.dump.layout import LAYOUTS, Kind

MOST_SECTIONS = 1 << 25  # eight full GPUs have about 9 million
Numbers = NDArray[np.int64]
Read = Callable[[int, int], bytes | memoryview]  # offset and size

_HEADER = np.dtype(
    {
        "names": ["kind", "address", "offset", "size", "link", "info", "row_size"],
        "formats": ["<u4", "<u8", "<u8", "<u8", "<u4", "<u4", "<u8"],
        "offsets": [4, 16, 24, 32, 40, 44, 56],
        "itemsize": 64,
    }
)


class Sections:
    """Holds as many section headers as the file really has, which may be none."""

    def __init__(self, read: Read, size: int, most: int = MOST_SECTIONS) -> None:
        self.read, self.size = read, size
        self.head = bytes(read(0, 64))
        self.table_at = self.claimed = self.header_size = 0
        if len(self.head) == 64:
            self.table_at, self.header_size, self.claimed = struct.unpack_from("<Q10xHH", self.head, 40)
        if not self.claimed and 0 < self.table_at <= size - 64:  # too many for the header's 16 bits
            (self.claimed,) = struct.unpack("<Q", read(self.table_at + 32, 8))
        self.present = min(self.claimed, max(0, size - self.table_at) // 64) if self.table_at else 0
        count = self.present if self.present <= most and self.header_size == 64 else 0
        self.headers = np.frombuffer(read(self.table_at, 64 * count) if count else b"", _HEADER)
        self.kinds = np.ascontiguousarray(self.headers["kind"])
        self.sizes = np.ascontiguousarray(self.headers["size"])
        self._of: dict[Kind, Numbers] = {}
        self._tables: dict[Kind, Table] = {}

    @classmethod
    def mapped(cls, path: str) -> Sections:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"")
        return cls(lambda offset, length: view[offset : offset + length], size)

    @cached_property
    def whole(self) -> NDArray[np.bool_]:
        """Which sections lie inside the file."""
        offset, size = self.headers["offset"], self.sizes
        inside: NDArray[np.bool_] = (size == 0) | ((size <= self.size) & (offset <= self.size - size))
        return inside

    def of(self, kind: Kind) -> Numbers:
        if kind not in self._of:
            self._of[kind] = np.flatnonzero(self.kinds == kind)
        return self._of[kind]

    def filled(self, kind: Kind) -> Numbers:
        """Most lanes have an empty table of calls."""
        return np.asarray(self.of(kind)[self.sizes[self.of(kind)] > 0])

    def data(self, index: int, start: int = 0, most: int | None = None) -> bytes | memoryview:
        """As much of a section as the file holds."""
        offset, size = int(self.headers["offset"][index]), int(self.headers["size"][index])
        length = min(size - start, self.size - offset - start, size if most is None else most)
        return self.read(offset + start, length) if length > 0 else b""

    def children(self, kind: Kind, parent: int) -> dict[int, int]:
        """The sections of a kind that hang from a table, by its row."""
        found = self.of(kind)
        found = found[self.headers["link"][found] == parent]
        return dict(zip(self.headers["info"][found].tolist(), found.tolist(), strict=True))

    def string(self, offset: int) -> str:
        names_of_sections = int.from_bytes(self.head[62:], "little")
        table = next((index for index in self.of(Kind.STRINGS)[:2].tolist() if index != names_of_sections), None)
        text = b"" if table is None else bytes(self.data(table, offset, 1024))
        return text.partition(b"\0")[0].decode(errors="replace")

    def unsound(self, kind: Kind) -> Numbers:
        """Tables whose rows are too small, too large or too many."""
        found, layout = self.filled(kind), LAYOUTS[kind]
        size, row = self.sizes[found], self.headers["row_size"][found]
        wrong = (row < layout.smallest_row) | (row > 4096) | (size // np.maximum(row, 1) > layout.most_rows)
        return np.asarray(found[wrong])

    def table(self, kind: Kind) -> Table:
        if kind not in self._tables:
            self._tables[kind] = Table(self, kind, self.filled(kind))
        return self._tables[kind]


class Table:
    """The rows of several tables of one kind, end to end. Indexing by a field's name gives a column."""

    def __init__(self, sections: Sections, kind: Kind, indices: Numbers) -> None:
        self._fields = LAYOUTS[kind].fields
        indices = indices[(sections.sizes[indices] > 0) & sections.whole[indices]]
        indices = indices[~np.isin(indices, sections.unsound(kind))] if len(indices) else indices
        # Tables that overlap could add up to any size.
        self.indices = indices[np.cumsum(sections.sizes[indices]) <= sections.size]
        self._headers = sections.headers[self.indices]
        offsets, sizes, widths = (self._headers[name].astype(np.int64) for name in ("offset", "size", "row_size"))
        self._bytes = b"".join([*map(sections.read, offsets.tolist(), sizes.tolist()), bytes(128)])
        self._counts = sizes // widths
        self._firsts = np.cumsum(self._counts) - self._counts
        self._owner = np.repeat(np.arange(len(sizes)), self._counts)
        self.row = np.arange(len(self._owner)) - self._firsts[self._owner]
        self._widths = widths[self._owner]
        self._starts = (np.cumsum(sizes) - sizes)[self._owner] + self.row * self._widths
        self._columns: dict[str, Numbers] = {}

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, name: str) -> Numbers:
        """A field that this driver did not write is 0. Handles and addresses lose their top bit, so as to be signed."""
        if name not in self._columns:
            offset, width = self._fields[name]
            at_any_byte = np.ndarray(len(self._bytes) - width + 1, f"<u{width}", self._bytes, strides=(1,))
            values = at_any_byte[offset:][self._starts].astype(np.int64)
            values &= np.iinfo(np.int64).max
            values[self._widths < offset + width] = 0
            self._columns[name] = values
        return self._columns[name]

    def section(self, row: int) -> int:
        return int(self.indices[self._owner[row]])

    def rows_named_by(self, headers: NDArray[np.void]) -> Numbers:
        """The row that each of these sections hangs from, or -1."""
        if not len(self):
            return np.full(len(headers), -1)
        link, info = headers["link"].astype(np.int64), headers["info"].astype(np.int64)
        at = np.minimum(np.searchsorted(self.indices, link), len(self.indices) - 1)
        return np.where((self.indices[at] == link) & (info < self._counts[at]), self._firsts[at] + info, -1)

    def rows_in(self, parent: Table) -> Numbers:
        """For each row, the parent's row that its table hangs from, or -1."""
        return parent.rows_named_by(self._headers)[self._owner]
