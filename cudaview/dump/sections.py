"""A dump's sections and tables in NumPy, since a full GPU has 700,000 of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.elf import STRINGS, Elf
from cudaview.binary.source import Span
from cudaview.dump.layout import LAYOUTS, Kind

Numbers = NDArray[np.int64]

_LARGEST_ROW, _LONGEST_STRING, _MOST_STRINGS = 4096, 1024, 1 << 20
_GAP = 1 << 14  # bytes between two sections. Up to here, fetching them costs less than asking for another range.
_BULK = (Kind.GLOBAL, Kind.MANAGED, Kind.CUBIN, Kind.RELOCATED_CUBIN)  # never fetched to fill a gap
_HEADER = np.dtype(
    {
        "names": ["kind", "address", "offset", "size", "link", "info", "row_size"],
        "formats": ["<u4", "<u8", "<u8", "<u8", "<u4", "<u4", "<u8"],
        "offsets": [4, 16, 24, 32, 40, 44, 56],
        "itemsize": 64,
    }
)


class Sections:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.headers = np.frombuffer(elf.table, _HEADER)
        self.kinds = np.ascontiguousarray(self.headers["kind"])
        self.sizes = np.ascontiguousarray(self.headers["size"])
        self._of: dict[int, Numbers] = {}
        self._links: dict[Kind, Numbers] = {}
        self._tables: dict[Kind, Table] = {}

    @cached_property
    def whole(self) -> NDArray[np.bool_]:
        """Which sections lie inside the file."""
        offsets, sizes, limit = self.headers["offset"], self.sizes, self.elf.source.size
        inside: NDArray[np.bool_] = (sizes == 0) | ((sizes <= limit) & (offsets <= limit - sizes))
        return inside

    def of(self, kind: int) -> Numbers:
        if kind not in self._of:
            self._of[kind] = np.flatnonzero(self.kinds == kind)
        return self._of[kind]

    def links(self, kind: Kind) -> Numbers:
        """The table that each section of a kind hangs from."""
        if kind not in self._links:
            self._links[kind] = self.headers["link"][self.of(kind)].astype(np.int64)
        return self._links[kind]

    def filled(self, kind: Kind) -> Numbers:
        """The sections of a kind that are not empty. Most lanes have an empty table of calls."""
        return np.asarray(self.of(kind)[self.sizes[self.of(kind)] > 0])

    def children(self, kind: Kind, table: Table, rows: Sequence[int]) -> list[int | None]:
        """The section of a kind that hangs from each of these rows, if one does."""
        parents = [(table.section(row), int(table.row[row])) for row in rows]
        found = self.of(kind)[np.isin(self.links(kind), list({section for section, _ in parents}))]
        headers = self.headers[found]
        keys = zip(headers["link"].tolist(), headers["info"].tolist(), strict=True)
        by_parent = dict(zip(keys, found.tolist(), strict=True))
        return [by_parent.get(parent) for parent in parents]

    @cached_property
    def _strings(self) -> int | None:
        return next((index for index in self.of(STRINGS)[:2].tolist() if index != self.elf.names_index), None)

    def string(self, offset: int) -> str:
        text = bytes(self.elf.data(self._strings, offset, _LONGEST_STRING))
        return text.partition(b"\0")[0].decode(errors="replace")

    def unsound(self, kind: Kind) -> Numbers:
        """The tables whose rows are too small, too large or too many."""
        found, layout = self.filled(kind), LAYOUTS[kind]
        size, row = self.sizes[found], self.headers["row_size"][found]
        wrong = (row < layout.smallest_row) | (row > _LARGEST_ROW) | (size // np.maximum(row, 1) > layout.most_rows)
        return np.asarray(found[wrong])

    def readable(self, kind: Kind, indices: Numbers) -> Numbers:
        """Those of some tables that are whole and sound. Tables that overlap could add up to any size."""
        indices = indices[(self.sizes[indices] > 0) & self.whole[indices]]
        indices = indices[~np.isin(indices, self.unsound(kind))]
        return np.asarray(indices[np.cumsum(self.sizes[indices]) <= self.elf.source.size])

    def table(self, kind: Kind) -> Table:
        if not self._tables:
            self._fetch_tables()
        if kind not in self._tables:
            self._tables[kind] = Table(self, kind, self.filled(kind))
        return self._tables[kind]

    def _fetch_tables(self) -> None:
        """Every diagnosis reads them all, with their strings and the kernels' arguments."""
        if self.elf.source.is_far:
            tables = [self.readable(kind, self.of(kind)) for kind in LAYOUTS]
            others = np.append(self.of(Kind.PARAMETERS), self.of(STRINGS)[self.of(STRINGS) == self._strings])
            self.prefetch(np.concatenate([*tables, others[self.sizes[others] <= _MOST_STRINGS]]))

    def prefetch(self, indices: Sequence[int] | Numbers) -> None:
        """Fetches many small sections of a far dump, in few ranges."""
        if not (self.elf.source.is_far and len(indices)):
            return
        wanted = np.asarray(indices, np.int64)
        headers = np.sort(self.headers[wanted[self.whole[wanted] & (self.sizes[wanted] > 0)]], order="offset")
        starts = headers["offset"].astype(np.int64)
        ends = np.maximum.accumulate(starts + headers["size"].astype(np.int64))
        bulk = np.sort(self.headers["offset"][np.isin(self.kinds, _BULK)].astype(np.int64))
        bulk_between = np.searchsorted(bulk, starts[1:]) > np.searchsorted(bulk, ends[:-1])
        apart = (starts[1:] - ends[:-1] > _GAP) | bulk_between
        firsts, lasts = np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:])
        self.elf.source.prefetch(map(Span, firsts.tolist(), (lasts - firsts).tolist()))


class Table:
    """The rows of several tables of one kind, end to end. Indexing by a field's name gives a column."""

    def __init__(self, sections: Sections, kind: Kind, indices: Numbers) -> None:
        self._fields = LAYOUTS[kind].fields
        self.indices = sections.readable(kind, indices)
        self._headers = sections.headers[self.indices]
        offsets, sizes, widths = (self._headers[name].astype(np.int64) for name in ("offset", "size", "row_size"))
        self._bytes = b"".join([*map(sections.elf.source.read, offsets.tolist(), sizes.tolist()), bytes(128)])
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

    def rows_under(self, parent: Table) -> dict[int, list[range]]:
        """The rows that hang from each row of the parent."""
        under, parents = defaultdict(list), parent.rows_named_by(self._headers).tolist()
        for row, first, count in zip(parents, self._firsts.tolist(), self._counts.tolist(), strict=True):
            under[row].append(range(first, first + count))
        return under
