"""Writes the numbers in a value another way. It works on cuda-gdb's text, so it needs no query and suits a dump too."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import replace

from cudaview.model.arrays import ELEMENTS, element_named, plain_type
from cudaview.model.program import Format, Variable

_OF_REGISTERS = (Format.NATURAL, Format.DECIMAL, Format.FLOAT, Format.BINARY)
_OF_POINTERS = (Format.NATURAL, Format.DECIMAL, Format.BINARY)
_OF_NUMBERS = (Format.NATURAL, Format.HEX, Format.BINARY)
# A count, and what is quoted or in angle brackets, is matched first, so that its digits are left alone.
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|<[^>]*>|^[\d,]+ \w+:"""
    r"|(?<![\w.])(?P<number>-?(?:0x[0-9a-f]+|\d[\d.]*(?:e[-+]?\d+)?|inf))\b"
)
_FLOAT_CODES = {"half": "<e", "float": "<f", "double": "<d"}  # for the struct module
_SIGNIFICANT_DIGITS = {32: 9, 64: 17}


def _is_register(variable: Variable) -> bool:
    return variable.expression == f"${variable.name}"


def following(variable: Variable) -> Format:
    """Gives the format that comes after a variable's present one."""
    if _is_register(variable):
        cycle: tuple[Format, ...] = _OF_REGISTERS
    else:
        cycle = _OF_POINTERS if "*" in variable.type else _OF_NUMBERS
    position = cycle.index(variable.format) if variable.format in cycle else 0
    return cycle[(position + 1) % len(cycle)]


def formatted(variable: Variable, chosen: Mapping[str, Format], inherited: Format = Format.NATURAL) -> Variable:
    """Gives a variable and its parts the formats that were chosen for their expressions."""
    wanted = chosen.get(variable.expression, inherited)
    children = variable.children and tuple(formatted(child, chosen, wanted) for child in variable.children)
    value = variable.value if variable.error or wanted is Format.NATURAL else _rewritten(variable, wanted)
    return replace(variable, value=value, format=wanted, children=children)


def _rewritten(variable: Variable, wanted: Format) -> str:
    is_scalar = "*" in variable.type or _is_register(variable)
    held = re.search(r"(?:vector|array)<([\w ]+)[,>]", variable.type)
    element = "" if is_scalar else element_named(held[1] if held else plain_type(variable.type))
    if not element and "{" in variable.value:  # the types of a struct's members are known only once it is expanded
        return variable.value

    def written(token: re.Match[str]) -> str:
        if not token["number"]:
            return token[0]
        return _written(token["number"], element, wanted, is_wide=is_scalar and not variable.name[:1].isupper())

    return _TOKEN.sub(written, variable.value)


def _written(number: str, element: str, wanted: Format, is_wide: bool) -> str:
    """Writes one number in a format.

    `is_wide` is for pointers and the host's registers. Those of a GPU have 32 bits, and names in capitals.
    """
    if element in _FLOAT_CODES:
        raw = struct.pack(_FLOAT_CODES[element], float(number))
        value, width = int.from_bytes(raw, "little"), 8 * len(raw)
    elif re.fullmatch(r"-?(0x[0-9a-f]+|0|[1-9]\d*)", number) and (not element or "int" in element):
        value = int(number, 0)
        fits_a_word = not is_wide and -(1 << 31) <= value < 1 << 32
        width = 8 * ELEMENTS[element].size if element else (32 if fits_a_word else 64)
    else:
        return number
    bits = value % (1 << width)
    if wanted is Format.HEX:
        return f"{bits:#x}"
    if wanted is Format.BINARY:
        return f"{bits:#_b}"
    if wanted is Format.FLOAT and width in _SIGNIFICANT_DIGITS:
        (real,) = struct.unpack("<f" if width == 32 else "<d", bits.to_bytes(width // 8, "little"))
        return f"{real:.{_SIGNIFICANT_DIGITS[width]}g}"
    if wanted is Format.DECIMAL and not element:
        return str(bits - (1 << width) if bits >> (width - 1) else bits)
    return number
