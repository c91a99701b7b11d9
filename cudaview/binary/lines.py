"""A cubin's DWARF line table, with NVIDIA's records of inlining. Only the sequence of one function is ever run."""

from __future__ import annotations

import posixpath
import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from cudaview.model.program import Place

_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL, _FUNCTION_NAME = 1, 2, 0x90, 0x91
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_PATH, _FOLDER = 1, 2  # what a field of a DWARF 5 file's row holds
_STRING, _IN_STRINGS, _UNSIGNED, _IN_PATHS = 0x08, 0x0E, 0x0F, 0x1F  # and its form
_FORM_SIZES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}
_DEEPEST = 256


class _Row(NamedTuple):
    address: int
    file: str
    line: int
    caller: int  # the row of the call that it is inlined into, counted from 1; or 0
    function: str
    stamp: tuple[int, int] = (0, 0)  # the file's time and size when it was compiled


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def fixed(self, size: int) -> int:
        return sum(self.byte() << 8 * n for n in range(size))

    def number(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self.byte()) & 0x7F) << shift
            if byte < 0x80:
                break
        return value - (0x80 << shift) if signed and byte & 0x40 else value

    def text(self) -> str:
        start, self.at = self.at, self.data.index(b"\0", self.at) + 1
        return self.data[start : self.at - 1].decode(errors="replace")


class Lines:
    """The line table of one function in a relocated image. A damaged one gives the rows before the damage."""

    def __init__(self, table: bytes, strings: bytes, start: int, paths: bytes = b"") -> None:
        # `strings` is .debug_str, and `paths` is .debug_line_str.
        self._rows: list[_Row] = []
        try:
            for row in _sequence(table, strings, paths, start):
                self._rows.append(row)
        except (LookupError, ValueError, struct.error, ZeroDivisionError):
            pass
        self._addresses = [row.address for row in self._rows]
        self.stamps = {row.file: row.stamp for row in self._rows}

    def starts(self) -> Iterator[tuple[int, int]]:
        """Gives each row's first PC and its line."""
        return ((row.address, row.line) for row in self._rows)

    def chain(self, pc: int) -> list[Place]:
        """The line of an instruction, and each line that it is inlined into. Inlined functions have mangled names."""
        chain: list[Place] = []
        number = bisect_right(self._addresses, pc)
        while 0 < number <= len(self._rows) and len(chain) < _DEEPEST and (row := self._rows[number - 1]).line > 0:
            chain.append(Place(None, row.function if row.caller else "", row.file, row.line))
            number = row.caller
        return chain


class _Header(NamedTuple):
    step: int  # bytes in the shortest instruction
    line_base: int
    line_range: int
    first_special: int  # opcode
    operand_counts: list[int]  # of each standard opcode
    files: list[str]
    stamps: dict[int, tuple[int, int]]  # by the file's number
    names_at: int  # where in .debug_str the names of inlined functions start
    end: int


def _header(table: bytes, unit: int, strings: bytes, paths: bytes) -> _Header:
    (version,) = struct.unpack_from("<H", table, unit + 4)
    if version > 5:
        raise ValueError
    cursor = _Cursor(table, unit + (8 if version == 5 else 6))
    end = cursor.fixed(4) + cursor.at
    step = cursor.byte()
    cursor.at += 2 if version >= 4 else 1
    line_base, line_range, first_special = (cursor.byte() ^ 0x80) - 0x80, cursor.byte(), cursor.byte()
    operand_counts = [0, *(cursor.byte() for _ in range(first_special - 1))]
    stamps = {}
    if version == 5:
        folders = [name for name, _ in _entries(cursor, strings, paths)]
        files = [posixpath.join(folders[0], folders[folder], name) for name, folder in _entries(cursor, strings, paths)]
    else:
        folders, files = ["", *iter(cursor.text, "")], [""]
        for name in iter(cursor.text, ""):
            files.append(posixpath.join(folders[cursor.number()], name))
            stamps[len(files) - 1] = (cursor.number(), cursor.number())
    names_at = cursor.fixed(4) if cursor.at + 4 == end else 0
    return _Header(step, line_base, line_range, first_special, operand_counts, files, stamps, names_at, end)


def _entries(cursor: _Cursor, strings: bytes, paths: bytes) -> Iterator[tuple[str, int]]:
    """The name and the folder's number of each folder or file in DWARF 5, where a table describes its own rows."""
    fields = [(cursor.number(), cursor.number()) for _ in range(cursor.byte())]
    for _ in range(cursor.number() if fields else 0):
        name, folder = "", 0
        for content, form in fields:
            if form in (_STRING, _IN_STRINGS, _IN_PATHS):
                holder = (
                    cursor if form == _STRING else _Cursor(paths if form == _IN_PATHS else strings, cursor.fixed(4))
                )
                text = holder.text()
                name = text if content == _PATH else name
            else:
                number = cursor.number() if form == _UNSIGNED else cursor.fixed(_FORM_SIZES[form])
                folder = number if content == _FOLDER else folder
        yield name, folder


def _sequence(table: bytes, strings: bytes, paths: bytes, start: int) -> Iterator[_Row]:
    at, unit = table.index(struct.pack("<3BQ", 0, 9, _SET_ADDRESS, start)), 0
    while (end := unit + 4 + struct.unpack_from("<I", table, unit)[0]) <= at:
        unit = end
    step, line_base, line_range, first_special, operand_counts, files, stamps, names_at, first = _header(
        table, unit, strings, paths
    )

    # The state may be set just before the address, so the sequence is run from the end of the one before it.
    before = table.rfind(bytes([0, 1, _END_SEQUENCE]), first, at)
    cursor = _Cursor(table, before + 3 if before >= 0 else first)
    address, file, line, caller, function = 0, 1, 1, 0, ""
    while cursor.at < end:
        if (opcode := cursor.byte()) >= first_special:
            advance, lines = divmod(opcode - first_special, line_range)
            address, line = address + advance * step, line + line_base + lines
        if opcode >= first_special or opcode == _COPY:
            yield _Row(address, files[file], line, caller, function, stamps.get(file, (0, 0)))
        elif opcode == 0:
            following, kind = cursor.number() + cursor.at, cursor.byte()
            if kind == _END_SEQUENCE:
                yield _Row(address, "", 0, 0, "")
                return
            if kind == _SET_ADDRESS:
                (address,) = struct.unpack_from("<Q", table, cursor.at)
            elif kind in (_INLINED_CALL, _FUNCTION_NAME):
                caller = cursor.number() if kind == _INLINED_CALL else caller
                function = _Cursor(strings, names_at + cursor.number()).text() if caller and strings else ""
            cursor.at = max(following, cursor.at)
        elif opcode == _ADVANCE_PC:
            address += cursor.number() * step
        elif opcode == _ADVANCE_LINE:
            line += cursor.number(signed=True)
        elif opcode == _SET_FILE:
            file = cursor.number()
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += cursor.fixed(2)
        else:
            for _ in range(operand_counts[opcode]):
                cursor.number()
