"""The little that is needed of a cubin's ELF: its functions, their lines, and the parameters of its kernels."""

from __future__ import annotations

import ctypes
import hashlib
import re
import struct
import sys
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from cudaview.binary.lines import Lines

_SYMBOLS, _FUNCTION = 2, 2
_PARAMETER = re.compile(rb"\x04[\x17\x45]\x0c\x00....(..)(..)(....)", re.DOTALL)  # EIATTR_KPARAM_INFO and its V2


class Function(NamedTuple):
    start: int
    size: int
    name: str
    number: int  # in the symbol table
    section: int


class Cubin:
    """One that is damaged has no functions."""

    def __init__(self, image: bytes | memoryview) -> None:
        self.image = image
        self._headers: list[tuple[int, ...]] = []
        self._names_index = 0
        self._by_name: dict[str, bytes] = {}
        self._lines: dict[Function, Lines] = {}
        if len(image) >= 64 and image[:4] == b"\x7fELF":
            table_at, count, self._names_index = struct.unpack_from("<Q12xHH", image, 40)
            table = image[table_at : table_at + 64 * count]
            self._headers = list(struct.iter_unpack("<II16xQQI20x", table[: len(table) // 64 * 64]))

    def _data(self, index: int) -> bytes:
        _, _, offset, size, _ = self._headers[index] if index < len(self._headers) else (0,) * 5
        return bytes(self.image[offset : offset + size])

    def _named(self, name: str) -> bytes:
        if name not in self._by_name:
            names, wanted = self._data(self._names_index), name.encode() + b"\0"
            found = (self._data(n) for n, header in enumerate(self._headers) if names.startswith(wanted, header[0]))
            self._by_name[name] = next(found, b"")
        return self._by_name[name]

    def lines(self, function: Function) -> Lines:
        if function not in self._lines:
            self._lines[function] = Lines(self._named(".debug_line"), self._named(".debug_str"), function.start)
        return self._lines[function]

    @cached_property
    def functions(self) -> list[Function]:
        """By address. Of those that share a section, the one that fills it comes first."""
        index = next((n for n, header in enumerate(self._headers) if header[1] == _SYMBOLS), len(self._headers))
        table = self._data(index)
        names = self._data(self._headers[index][4]) if table else b""
        found = [
            Function(value, size, _text(names, name), number, section)
            for number, (name, info, section, value, size) in enumerate(
                struct.iter_unpack("<IBxHQQ", table[: len(table) // 24 * 24])
            )
            if info & 15 == _FUNCTION and size and section
        ]
        return sorted(found, key=lambda function: (function.start, -function.size))

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.image).digest()

    def holding(self, pc: int) -> list[Function]:
        """The outermost first: a function can have others inside its section."""
        return [function for function in self.functions if 0 <= pc - function.start < function.size]

    def parameters(self, kernel: str) -> list[tuple[int, int]]:
        """The offset and size of each."""
        found = set()
        for record in _PARAMETER.finditer(self._named(f".nv.info.{kernel}")):
            ordinal, offset, packed = (int.from_bytes(part, "little") for part in record.groups())
            found.add((ordinal, offset, packed >> 18 if record[0][1] == 0x17 else packed & 0xFFFF))
        return [(offset, size) for _, offset, size in sorted(found)]


def _text(table: bytes, start: int) -> str:
    return table[start : start + (1 << 14)].partition(b"\0")[0].decode(errors="replace")


@cache
def _cxx_runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    library.__cxa_demangle.restype = ctypes.c_char_p
    return library


@lru_cache(4096)
def demangled(symbol: str) -> str:
    name = symbol.rpartition("$")[2]  # $kernel$function is a function's copy inside a kernel
    if not name.startswith("_Z") or len(name) > 4096:
        return name or symbol
    plain = _cxx_runtime().__cxa_demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    return plain[: 1 << 14].decode(errors="replace") if plain else name
