"""The bytes of the demos' arrays, as cuda-gdb prints them for a cast address."""

from __future__ import annotations

import re
import struct
from typing import Any

from cudaview.mock.program import Program
from cudaview.mock.values import Pointer, Refused

_WIDTHS = {"char": 1, "short": 2, "int": 4, "long long": 8}


def address(program: Program, expression: str) -> int | None:
    """For the cast that finds where an array lies. A shared array is at 0."""
    if not (cast := re.fullmatch(r"\(unsigned long long\)&?\((.*)\)", expression)):
        return None
    value = program.evaluate(cast[1])
    return value.address if isinstance(value, Pointer) else 0 if isinstance(value, list) else int(value)


def words(program: Program, expression: str) -> str:
    if not (asked := re.fullmatch(r"\*\((@\w+ )?unsigned ([a-z ]+) \*\)(0x[0-9a-f]+)@(\d+)", expression)):
        raise Refused("The demo prints only arrays in hexadecimal.")
    width, start = _WIDTHS[asked[2]], int(asked[3], 16)
    end = start + width * int(asked[4])
    for variable in (
        one for level in range(len(program.frames(program.thread))) for one in program.variables(program.thread, level)
    ):
        value: Any = variable.value() if callable(variable.value) else variable.value
        array = Pointer(0, len(value), value.__getitem__) if isinstance(value, list) else value
        if isinstance(array, Pointer) and array.address <= start and end <= array.address + 4 * array.length:
            first, skip = divmod(start - array.address, 4)
            code = "<f" if "float" in variable.type else "<i"
            data = b"".join(struct.pack(code, array.element(n)) for n in range(first, -(-(end - array.address) // 4)))
            cells = (data[at : at + width] for at in range(skip, skip + end - start, width))
            return "{" + ", ".join(hex(int.from_bytes(cell, "little")) for cell in cells) + "}"
    raise Refused(f"Cannot access memory at address {start:#x}")
