"""Raw memory. -data-read-memory-bytes fails on a device, so it is read as an array in an address space."""

from __future__ import annotations

import asyncio
import re

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi.controller import Controller

_WORDS_IN_A_VALUE = 4096  # within cuda-gdb's limit on the size of one
_NOWHERE = 8  # an address that no allocation has


def _value(space: str, c_type: str, address: int, count: int) -> str:
    return f"*({'' if space == 'host' else f'@{space} '}unsigned {c_type} *){address:#x}@{count}"


async def read(mi: Controller, space: str, address: int, size: int) -> bytes:
    """Reads bytes as text, which takes one round trip and suits a few of them."""
    width, c_type = (1, "char") if (address | size) % 4 else (4, "int")

    async def piece(start: int, count: int) -> bytes:
        value = _value(space, c_type, address + start * width, count)
        text = await mi.text(f"with print elements unlimited -- with print repeats unlimited -- output/x {value}")
        numbers = re.findall(r"0x[0-9a-f]+", text)
        if len(numbers) != count or "<" in text:
            raise CommandError(f"cuda-gdb gave no values: {text[:100]}")
        return b"".join(int(number, 16).to_bytes(width, "little") for number in numbers)

    starts = range(0, size // width, _WORDS_IN_A_VALUE)
    pieces = (piece(start, min(_WORDS_IN_A_VALUE, size // width - start)) for start in starts)
    return b"".join(await asyncio.gather(*pieces))


async def copy_to_file(mi: Controller, space: str, address: int, size: int, path: str) -> None:
    """Has cuda-gdb write bytes to a file of its machine, whose path has no space in it."""
    await mi.text(f"with max-value-size unlimited -- dump binary value {path} {_value(space, 'char', address, size)}")


async def can_read(mi: Controller, space: str, address: int) -> bool:
    try:
        await read(mi, space, address, 1)
    except DebuggerGone:
        raise
    except CommandError:
        return False
    return True


async def is_global(mi: Controller, address: int) -> bool:
    """Whether a GPU has memory at an address. Until CUDA has started, cuda-gdb gives zeros for any."""
    there, anywhere = await asyncio.gather(can_read(mi, "global", address), can_read(mi, "global", _NOWHERE))
    return there and not anywhere
