"""The values that a kernel was given, as people read them."""

from __future__ import annotations

import struct

from cudaview.model.arrays import ELEMENTS, element_named, plain_type
from cudaview.model.c_types import INTEGER
from cudaview.model.reals import SMALL_FLOATS
from cudaview.model.state import Argument

_MOST_BYTES = 32


def element_of(argument: Argument) -> str:
    """Gives the key of ELEMENTS for an argument that is a plain number. It is empty for any other."""
    element = element_named(plain_type(argument.type))
    return element if element and ELEMENTS[element].size == len(argument.data) else ""


def number_of(argument: Argument) -> int | float | None:
    element, data = element_of(argument), argument.data
    if element in SMALL_FLOATS:
        return SMALL_FLOATS[element].value(int.from_bytes(data, "little"))
    if element in ("float", "double"):
        return float(struct.unpack("<f" if element == "float" else "<d", data)[0])
    if element or INTEGER.fullmatch(argument.type):
        return int.from_bytes(data, "little", signed=not (element or argument.type).startswith("u"))
    return None


def value_text(argument: Argument) -> str:
    """Writes a number as a number, and anything else in hexadecimal."""
    number, data = number_of(argument), argument.data
    if number is not None:
        return f"{number:.{17 if len(data) == 8 else 9}g}" if isinstance(number, float) else str(number)
    if len(data) > _MOST_BYTES:
        return f"{data[:_MOST_BYTES].hex(' ', -4)} … ({len(data)} bytes)"
    return data.hex(" ", -4) if len(data) > 8 else hex(int.from_bytes(data, "little"))
