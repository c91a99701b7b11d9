"""Reads a process's variables from its own memory, where setproctitle has moved them to make room for its title."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Callable
from functools import cache

from cudaview.binary.elf import Elf
from cudaview.errors import FileShrank
from cudaview.machine.base import Machine

_PAGE, _POINTER = 4096, 8
_MOST_VARIABLES, _LONGEST_VARIABLE = 4096, 1 << 17
_DYNAMIC_SYMBOLS = 11  # a type of section
_FIXED = b"\2\0"  # a type of file: one that is not position-independent
_SYMBOL = struct.Struct("<I2xHQ8x")
_LIBC = re.compile(r"/(libc\.so|libc-[\d.]+\.so|ld-musl)[^/]*$")


def in_memory(machine: Machine, pid: int) -> list[str]:
    """Gives each as NAME=VALUE. It takes the right to trace the process, and does not stop it."""
    page = cache(lambda number: machine.read(f"/proc/{pid}/mem", _PAGE, number * _PAGE))

    def pointer_at(address: int) -> int:
        return int.from_bytes(page(address // _PAGE)[address % _PAGE :][:_POINTER], "little")

    entries: list[str] = []
    with contextlib.suppress(OSError, ValueError, OverflowError, FileShrank):
        table = pointer_at(address) if (address := _address_of_environ(machine, pid)) else 0
        while table and len(entries) < _MOST_VARIABLES and (entry := pointer_at(table + _POINTER * len(entries))):
            entries.append(_text_at(entry, page))
    return entries


def _text_at(address: int, page: Callable[[int], bytes]) -> str:
    number, data = address // _PAGE, page(address // _PAGE)[address % _PAGE :]
    while 0 not in data and len(data) < _LONGEST_VARIABLE and (more := page(number := number + 1)):
        data += more
    return data.partition(b"\0")[0].decode(errors="replace")


def _address_of_environ(machine: Machine, pid: int) -> int:
    """A program that uses the variable has a copy of its own, which libc then uses too."""
    program = machine.links(f"/proc/{pid}/exe").get(f"/proc/{pid}/exe")
    firsts = re.findall(r"(?m)^(\w+)-\w+ \S+ 0+ \S+ \d+ +(/.*)$", machine.text(f"/proc/{pid}/maps"))
    files = [(start, f"/proc/{pid}/exe") for start, path in firsts if path == program][:1]
    files += [(start, f"/proc/{pid}/root{path}") for start, path in firsts if _LIBC.search(path)][:1]
    for start, path in files:
        elf = Elf(machine.open(path))
        if value := _defined(elf, b"environ") or _defined(elf, b"__environ"):
            return value if elf.head[16:18] == _FIXED else int(start, 16) + value
    return 0


def _defined(elf: Elf, name: bytes) -> int:
    """The value of a dynamic symbol that a file defines, or 0."""
    for index in elf.of_kind(_DYNAMIC_SYMBOLS):
        names, table = bytes(elf.data(elf.section(index).link)), elf.data(index)
        for name_at, section, value in _SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size]):
            if section and names.startswith(name + b"\0", name_at):
                return int(value)
    return 0
