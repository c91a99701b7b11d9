"""Writes the numbers in a value another way. It works on cuda-gdb's text, so it needs no query and suits a dump too."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.model.arrays import ELEMENTS, element_named, plain_type
from cudaview.model.program import Format, Variable
from cudaview.model.reals import SMALL_FLOATS

_REALS = (Format.FLOAT, Format.HALF, Format.BFLOAT16, Format.FP8_E4M3, Format.FP8_E5M2)
_OF_REGISTERS = (Format.NATURAL, Format.DECIMAL, *_REALS, Format.BINARY)
_OF_POINTERS = (Format.NATURAL, Format.DECIMAL, Format.BINARY)
_OF_NUMBERS = (Format.NATURAL, Format.HEX, Format.BINARY)
_OF_WATCHES = (Format.NATURAL, Format.HEX, Format.BINARY, *_REALS)
_AS = re.compile(r"(?P<expression>.*\S)\s+as\s+(?P<format>\w+)\s*")
# A count, and what is quoted or in angle brackets, is matched first, so that its digits are left alone.
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|<[^>]*>|^[\d,]+ \w+:"""
    r"|(?<![\w.])(?P<number>-?(?:0x[0-9a-f]+|\d[\d.]*(?:e[-+]?\d+)?|inf))\b"
)
_FLOAT_CODES = {"half": "<e", "float": "<f", "double": "<d"}  # for the struct module
_SIGNIFICANT_DIGITS = {32: 9, 64: 17}


def _is_register(variable: Variable) -> bool:
    return variable.expression == f"${variable.name}"


def asked_for(text: str) -> tuple[str, Format]:
    """Splits `$R4 as half` into an expression and a format. Raises CommandError."""
    if not (parts := _AS.fullmatch(text)):
        return text, Format.NATURAL
    names = [each.value for each in Format]
    if (name := element_named(parts["format"]) or parts["format"]) not in names:
        raise CommandError(f"`{parts['format']}` is no format. Use one of {', '.join(names[1:])}.")
    return parts["expression"], Format(name)


def following(variable: Variable) -> Format:
    """Gives the format that comes after a variable's present one."""
    if _is_register(variable):
        cycle: tuple[Format, ...] = _OF_REGISTERS
    else:
        cycle = _OF_POINTERS if "*" in variable.type else _OF_WATCHES if variable.is_watch else _OF_NUMBERS
    position = cycle.index(variable.format) if variable.format in cycle else 0
    return cycle[(position + 1) % len(cycle)]


def formatted(variable: Variable, chosen: Mapping[str, Format], inherited: Format = Format.NATURAL) -> Variable:
    """Gives a variable and its parts the formats that were chosen for them, or else the one that they ask for."""
    wanted = chosen.get(variable.key, inherited if variable.format is Format.NATURAL else variable.format)
    children = variable.children and tuple(formatted(child, chosen, wanted) for child in variable.children)
    value = variable.value if variable.error or wanted is Format.NATURAL else _rewritten(variable, wanted)
    return replace(variable, value=value, format=wanted, children=children)


def like(model: Variable, value: Variable) -> Variable:
    """Writes another thread's value of an expression in the same format."""
    if model.format is Format.NATURAL or value.error:
        return value
    return replace(value, value=_rewritten(replace(model, value=value.value), model.format))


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

    value = re.sub(r" '(?:[^'\\]|\\.\d*)'$", "", variable.value) if wanted in _REALS else variable.value
    return _TOKEN.sub(written, value)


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
    if wanted in _REALS and width < (SMALL_FLOATS[wanted.value].bits if wanted.value in SMALL_FLOATS else 32):
        return f"<it has only {width} bits>"
    if kind := SMALL_FLOATS.get(wanted.value):  # packed, the lowest first
        reals = [f"{kind.value(bits >> shift):.5g}" for shift in range(0, width, kind.bits)]
        return reals[0] if len(reals) == 1 else "{" + ", ".join(reals) + "}"
    if wanted is Format.FLOAT:
        (real,) = struct.unpack("<f" if width == 32 else "<d", bits.to_bytes(width // 8, "little"))
        return f"{real:.{_SIGNIFICANT_DIGITS[width]}g}"
    if wanted is Format.DECIMAL and not element:
        return str(bits - (1 << width) if bits >> (width - 1) else bits)
    return number
