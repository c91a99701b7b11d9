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
_DEEPEST = 256


class _Row(NamedTuple):
    address: int
    file: str
    line: int
    caller: int  # the row of the call that it is inlined into, counted from 1; or 0
    function: str


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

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
    """Of the function at an address in a relocated image. A damaged table gives the rows before the damage."""

    def __init__(self, table: bytes, strings: bytes, start: int) -> None:
        self._rows: list[_Row] = []
        try:
            for row in _sequence(table, strings, start):
                self._rows.append(row)
        except (IndexError, ValueError, struct.error, ZeroDivisionError):
            pass
        self._addresses = [row.address for row in self._rows]

    def chain(self, pc: int) -> list[Place]:
        """The line of an instruction, and each line that it is inlined into. Inlined functions have mangled names."""
        chain: list[Place] = []
        number = bisect_right(self._addresses, pc)
        while 0 < number <= len(self._rows) and len(chain) < _DEEPEST and (row := self._rows[number - 1]).line > 0:
            chain.append(Place(None, row.function if row.caller else "", row.file, row.line))
            number = row.caller
        return chain


def _sequence(table: bytes, strings: bytes, start: int) -> Iterator[_Row]:
    at, unit = table.index(struct.pack("<3BQ", 0, 9, _SET_ADDRESS, start)), 0
    while (end := unit + 4 + struct.unpack_from("<I", table, unit)[0]) <= at:
        unit = end
    version, header_size = struct.unpack_from("<HI", table, unit + 4)
    if version > 4:
        return
    cursor = _Cursor(table, unit + 10)
    step = cursor.byte()
    cursor.at += 1 + (version == 4)
    line_base, line_range, first_special = (cursor.byte() ^ 0x80) - 0x80, cursor.byte(), cursor.byte()
    operand_counts = [0, *(cursor.byte() for _ in range(first_special - 1))]
    folders, files = ["", *iter(cursor.text, "")], [""]
    for name in iter(cursor.text, ""):
        files.append(posixpath.join(folders[cursor.number()], name))
        cursor.number(), cursor.number()
    has_names = cursor.at + 4 == unit + 10 + header_size
    names_at = struct.unpack_from("<I", table, cursor.at)[0] if has_names else 0

    # The state may be set just before the address, so the sequence is run from the end of the one before it.
    before = table.rfind(bytes([0, 1, _END_SEQUENCE]), unit + 10 + header_size, at)
    cursor.at = before + 3 if before >= 0 else unit + 10 + header_size
    address, file, line, caller, function = 0, 1, 1, 0, ""
    while cursor.at < end:
        if (opcode := cursor.byte()) >= first_special:
            advance, lines = divmod(opcode - first_special, line_range)
            address, line = address + advance * step, line + line_base + lines
        if opcode >= first_special or opcode == _COPY:
            yield _Row(address, files[file], line, caller, function)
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
            address += cursor.byte() | cursor.byte() << 8
        else:
            for _ in range(operand_counts[opcode]):
                cursor.number()
