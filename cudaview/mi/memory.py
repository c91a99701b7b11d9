"""Raw memory. -data-read-memory-bytes fails on a device, so it is read as an array in an address space."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace

from cudaview.errors import CommandError
from cudaview.mi import data
from cudaview.mi.controller import Controller
from cudaview.model.arrays import ELEMENTS, MOST_BYTES, Array, element_named, plain_type
from cudaview.text import size_in_words

DEFAULT_COUNT = 256  # behind a pointer
_UNSIGNED = {1: "char", 2: "short", 4: "int", 8: "long long"}


async def located(mi: Controller, array: Array, on_device: bool) -> Array:
    declared = (await mi.text(f"whatis {array.expression}")).removeprefix("type = ").strip()
    target, pointer, _ = declared.partition("*")
    sizes = () if pointer else tuple(map(int, re.findall(r"\[(\d+)\]", declared)))
    is_array = "[" in declared and not pointer
    address = await data.evaluate(mi, f"(unsigned long long){'&' if is_array else ''}({array.expression})")
    name = plain_type(target)
    if not (element := array.element or (element_named(name) if pointer or is_array else "")):
        raise CommandError(f"`{array.expression}` is a {declared}. Add one of these types: {', '.join(ELEMENTS)}.")
    space = re.search(r"@(global|shared|local|constant|generic)", target) if pointer or is_array else None
    if sizes and element != element_named(name):  # the same bytes, as another type
        size = int(await data.evaluate(mi, f"sizeof({array.expression})"))
        sizes = (max(1, size // Array("", element).item_size),)
    elif len(sizes) > 2:
        sizes = (Array("", shape=sizes[:-1]).count, sizes[-1])
    found = replace(
        array,
        element=element,
        shape=array.shape or (sizes if all(sizes) else ()) or (DEFAULT_COUNT,),
        space=array.space or (space[1] if space else "generic" if on_device else "host"),
        address=int(re.sub(r"\(.*\) ", "", address)),
    )
    if found.count * found.item_size > MOST_BYTES:
        raise CommandError(f"That is more than {size_in_words(MOST_BYTES)}, which is the limit.")
    return found


async def read(mi: Controller, array: Array, first: int, count: int) -> bytes:
    """In pieces that fit cuda-gdb's limit on the size of a value."""
    size, space = array.item_size, "" if array.space == "host" else f"@{array.space} "

    async def piece(start: int, length: int) -> bytes:
        value = f"*({space}unsigned {_UNSIGNED[size]} *){array.address + start * size:#x}@{length}"
        text = await mi.text(f"with print elements unlimited -- with print repeats unlimited -- output/x {value}")
        numbers = re.findall(r"0x[0-9a-f]+", text)
        if len(numbers) != length or "<" in text:
            raise CommandError(f"cuda-gdb gave no values: {text[:100]}")
        return b"".join(int(number, 16).to_bytes(size, "little") for number in numbers)

    starts = range(first, first + count, 4096)
    return b"".join(await asyncio.gather(*(piece(start, min(4096, first + count - start)) for start in starts)))
