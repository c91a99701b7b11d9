"""The bytes of the demos' arrays, as cuda-gdb prints them for a cast address."""

from __future__ import annotations

import re
import struct

from cudaview.mock.program import Program
from cudaview.mock.values import ELEMENT_SIZE, Pointer, Refused
from cudaview.mock.variables import parameters

_ARGUMENTS = 0x160  # where they start in the constant bank of sm_80
_WIDTHS = {"char": 1, "short": 2, "int": 4, "long long": 8}
_ARRAY_CAST = re.compile(r"\*\((?:@\w+ )?unsigned (?P<type>[a-z ]+) \*\)(?P<address>0x[0-9a-f]+)@(?P<count>\d+)")


def address(program: Program, expression: str) -> int | None:
    """Answers the cast with which cudaview asks where an array lies. It is None for any other expression."""
    cast = re.fullmatch(r"\(unsigned long long\)&?\((.*)\)", expression)
    if not cast:
        return None
    value = program.evaluate(cast[1])
    if isinstance(value, list):  # an array in shared memory
        return 0
    return value.address if isinstance(value, Pointer) else int(value)


def words(program: Program, expression: str) -> str:
    """Answers `output/x *(unsigned TYPE *)ADDRESS@COUNT`."""
    cast = _ARRAY_CAST.fullmatch(expression)
    if not cast:
        raise Refused("The demo prints only arrays in hexadecimal.")
    width = _WIDTHS[cast["type"]]
    start, size = int(cast["address"], 16), width * int(cast["count"])
    if "@parameter" in expression:
        data = (bytes(_ARGUMENTS) + parameters(program.kernel, program.blocks)).ljust(4096, b"\0")[start : start + size]
    else:
        data = _read(program, start, size)
    cells = (int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))
    return "{" + ", ".join(map(hex, cells)) + "}"


def _read(program: Program, start: int, size: int) -> bytes:
    """Takes the bytes from whichever array on the stack holds them all, or from an mbarrier."""
    grid, thread, mbarriers = program.grid, program.thread, program.recording.mbarriers
    if grid and thread is not None and grid.is_in_loop(thread // 32) and size <= len(mbarriers.get(start, b"")):
        return mbarriers[start][:size]
    for level in range(len(program.frames(program.thread))):
        for variable in program.variables(program.thread, level):
            array = variable.read()
            if isinstance(array, list):
                array = Pointer(0, len(array), array.__getitem__)
            if isinstance(array, Pointer) and array.address <= start and start + size <= array.end:
                first, skipped = divmod(start - array.address, ELEMENT_SIZE)
                count = (skipped + size + ELEMENT_SIZE - 1) // ELEMENT_SIZE
                layout = "<f" if "float" in variable.type else "<i"
                data = b"".join(struct.pack(layout, array.element(index)) for index in range(first, first + count))
                return data[skipped : skipped + size]
    raise Refused(f"Cannot access memory at address {start:#x}")
