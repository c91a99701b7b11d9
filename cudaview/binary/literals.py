"""The string literals of a cubin, such as the text of an assert. They need none of the GPU's memory."""

from __future__ import annotations

import struct
from typing import NamedTuple

from cudaview.binary.cubin import Cubin, Symbol
from cudaview.model.state import BankWord

LONGEST_LITERAL = 1024
_VARIABLE = 1  # a type of symbol
_NO_BYTES = 8  # a type of section
_LOWEST_ADDRESS = 1 << 16


def literal(cubin: Cubin, pointer: BankWord | int) -> str:
    """The text at an address, or at the address that a word of a constant bank holds. Empty if there is none."""
    if isinstance(pointer, BankWord):
        if symbol := _relocated_by(cubin, pointer):
            return _text(cubin, symbol, 0)
        bank = cubin.elf.named(f".nv.constant{pointer.bank}")
        pointer = int.from_bytes(cubin.elf.data(bank, pointer.offset, 8), "little")
    for symbol in cubin.symbols if pointer >= _LOWEST_ADDRESS else ():
        if symbol.kind == _VARIABLE and 0 <= pointer - symbol.address < symbol.size:
            return _text(cubin, symbol, pointer - symbol.address)
    return ""


def called_through_bank(cubin: Cubin) -> dict[str, int]:
    """Gives the addresses of the driver's own functions, such as vprintf, as constant bank 4 has them."""
    bank, found = cubin.section(".nv.constant4"), {}
    for offset, (_, symbol, _) in relocations(cubin, ".nv.constant4").items():
        if not symbol.section and (address := int.from_bytes(bank[offset : offset + 8], "little")):
            found[cubin.name_of(symbol)] = address
    return found


class Relocated(NamedTuple):
    kind: int
    symbol: Symbol
    addend: int


def relocations(cubin: Cubin, section: str) -> dict[int, Relocated]:
    """Gives the places of a section that the driver fills in, by their offsets."""
    found = {}
    for prefix, layout in ((".rel", struct.Struct("<QII")), (".rela", struct.Struct("<QIIq"))):
        table = cubin.section(prefix + section)
        for offset, kind, number, *addend in layout.iter_unpack(table[: len(table) - len(table) % layout.size]):
            if number < len(cubin.symbols):
                found[offset] = Relocated(kind, cubin.symbols[number], sum(addend))
    return found


def _relocated_by(cubin: Cubin, word: BankWord) -> Symbol | None:
    found = relocations(cubin, f".nv.constant{word.bank}").get(word.offset)
    return found.symbol if found and not found.addend else None


def _text(cubin: Cubin, symbol: Symbol, skip: int) -> str:
    # The driver may have given the symbol, its section, both or neither an address.
    section = cubin.elf.section(symbol.section)
    if symbol.kind != _VARIABLE or section.kind == _NO_BYTES:
        return ""
    start = symbol.address
    if start >= section.size:
        neighbours = (other for other in cubin.symbols if other.section == symbol.section and other.kind == _VARIABLE)
        start -= section.address or min(other.address for other in neighbours)
    data = cubin.elf.data(symbol.section, start + skip, min(symbol.size - skip, LONGEST_LITERAL)) if start >= 0 else b""
    return bytes(data).partition(b"\0")[0].decode(errors="replace")
