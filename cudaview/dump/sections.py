"""A dump's sections and tables in NumPy, since a full GPU has 700,000 of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.elf import STRINGS, Elf
from cudaview.binary.source import Source, Span
from cudaview.dump.layout import LAYOUTS, Kind

Numbers = NDArray[np.int64]

_LARGEST_ROW, _LONGEST_STRING, _MOST_STRINGS = 4096, 1024, 1 << 20
_KNOWN_BYTES = max(offset + width for layout in LAYOUTS.values() for offset, width in layout.fields.values())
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


def among(values: NDArray[Any], wanted: Sequence[int] | NDArray[Any]) -> NDArray[np.bool_]:
    """Which values are wanted. `np.isin` says the same, but first spends 15 ms on importing `numpy.ma`."""
    ordered = np.sort(np.asarray(wanted, np.int64))
    if not len(ordered):
        return np.zeros(len(values), np.bool_)
    nearest = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.asarray(ordered[nearest] == values)


class Sections:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.headers = np.frombuffer(elf.table, _HEADER)
        self.kinds = np.ascontiguousarray(self.headers["kind"])
        self.sizes = np.ascontiguousarray(self.headers["size"])
        self._of: dict[int, Numbers] = {}
        self._filled: dict[Kind, Numbers] = {}
        self._links: dict[Kind, Numbers] = {}
        self._tables: dict[Kind, Table] = {}

    def are_whole(self, indices: Numbers | slice) -> NDArray[np.bool_]:
        """Which of some sections lie inside the file."""
        offsets, sizes, limit = self.headers["offset"][indices], self.sizes[indices], self.elf.source.size
        return np.asarray((sizes == 0) | ((sizes <= limit) & (offsets <= limit - sizes)))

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
        if kind not in self._filled:
            self._filled[kind] = self.of(kind)[self.sizes[self.of(kind)] > 0]
        return self._filled[kind]

    def children(self, kind: Kind, table: Table, rows: Sequence[int]) -> list[int | None]:
        """The section of a kind that hangs from each of these rows, if one does."""
        parents = [table.home(row) for row in rows]
        found = self.of(kind)[among(self.links(kind), list({section for section, _ in parents}))]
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
        indices = indices[(self.sizes[indices] > 0) & self.are_whole(indices)]
        indices = indices[~among(indices, self.unsound(kind))]
        return np.asarray(indices[np.cumsum(self.sizes[indices]) <= self.elf.source.size])

    def table(self, kind: Kind) -> Table:
        if not self._tables:
            self._fetch_tables()
        if kind not in self._tables:
            self._tables[kind] = Table(self, kind, self.filled(kind))
        return self._tables[kind]

    def _fetch_tables(self) -> None:
        # Every diagnosis reads them all, with their strings and the kernels' arguments.
        if self.elf.source.is_remote:
            tables = [self.readable(kind, self.of(kind)) for kind in LAYOUTS]
            others = np.append(self.of(Kind.PARAMETERS), self.of(STRINGS)[self.of(STRINGS) == self._strings])
            self.prefetch(np.concatenate([*tables, others[self.sizes[others] <= _MOST_STRINGS]]))

    def prefetch(self, indices: Sequence[int] | Numbers) -> None:
        """Fetches many small sections of a remote dump, in few ranges."""
        if not (self.elf.source.is_remote and len(indices)):
            return
        wanted = np.asarray(indices, np.int64)
        headers = np.sort(self.headers[wanted[self.are_whole(wanted) & (self.sizes[wanted] > 0)]], order="offset")
        starts = headers["offset"].astype(np.int64)
        ends = np.maximum.accumulate(starts + headers["size"].astype(np.int64))
        bulk = np.sort(self.headers["offset"][among(self.kinds, _BULK)].astype(np.int64))
        bulk_between = np.searchsorted(bulk, starts[1:]) > np.searchsorted(bulk, ends[:-1])
        apart = (starts[1:] - ends[:-1] > _GAP) | bulk_between
        firsts, lasts = np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:])
        self.elf.source.prefetch(map(Span, firsts.tolist(), (lasts - firsts).tolist()))


def _rows(source: Source, offsets: Numbers, counts: Numbers, widths: Numbers) -> NDArray[np.uint8]:
    """The bytes of every row of some tables. A driver writes all of one kind with one width."""
    pieces = list(map(source.read, offsets.tolist(), (counts * widths).tolist()))
    if len(set(widths.tolist())) == 1:
        return np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, widths[0])
    rows = np.zeros((counts.sum(), _KNOWN_BYTES), np.uint8)
    for piece, end, count, width in zip(pieces, np.cumsum(counts), counts, widths, strict=True):
        rows[end - count : end, :width] = np.frombuffer(piece, np.uint8).reshape(-1, width)[:, :_KNOWN_BYTES]
    return rows


class Table:
    """The rows of several tables of one kind, end to end. Indexing by a field's name gives a column."""

    def __init__(self, sections: Sections, kind: Kind, indices: Numbers) -> None:
        self._fields = LAYOUTS[kind].fields
        self.indices = sections.readable(kind, indices)
        self._headers = sections.headers[self.indices]
        offsets, sizes, widths = (self._headers[name].astype(np.int64) for name in ("offset", "size", "row_size"))
        self._counts = sizes // widths
        self._firsts = np.cumsum(self._counts) - self._counts
        self._rows = _rows(sections.elf.source, offsets, self._counts, widths)
        self._columns: dict[str, Numbers] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> Numbers:
        """A field that this driver did not write is 0. Handles and addresses lose their top bit, so as to be signed."""
        if name not in self._columns:
            offset, width = self._fields[name]
            if offset + width > self._rows.shape[1]:
                return np.zeros(len(self), np.int64)
            values = self._rows[:, offset : offset + width].view(f"<u{width}")[:, 0].astype(np.int64)
            self._columns[name] = values & np.iinfo(np.int64).max if width == 8 else values
        return self._columns[name]

    def home(self, row: int) -> tuple[int, int]:
        """The section that holds a row, and the row's position there."""
        table = int(np.searchsorted(self._firsts, row, side="right")) - 1
        return int(self.indices[table]), row - int(self._firsts[table])

    def rows_named_by(self, headers: NDArray[np.void]) -> Numbers:
        """The row that each of these sections hangs from, or -1."""
        if not len(self):
            return np.full(len(headers), -1)
        link, info = headers["link"].astype(np.int64), headers["info"].astype(np.int64)
        at = np.minimum(np.searchsorted(self.indices, link), len(self.indices) - 1)
        return np.where((self.indices[at] == link) & (info < self._counts[at]), self._firsts[at] + info, -1)

    def parents_in(self, parent: Table) -> Numbers:
        """Gives, for each table, the parent's row that it hangs from, or -1."""
        return parent.rows_named_by(self._headers)

    def rows_in(self, parent: Table) -> Numbers:
        """The same, for each row."""
        return np.repeat(self.parents_in(parent), self._counts)

    def rows_of(self, tables: Numbers) -> Numbers:
        spans = zip(self._firsts[tables].tolist(), self._counts[tables].tolist(), strict=True)
        return np.array([row for first, count in spans for row in range(first, first + count)], np.int64)
