"""Raw memory. -data-read-memory-bytes fails on a device, so it is read as an array in an address space."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import data
from cudaview.mi.containers import Holder, Items
from cudaview.mi.controller import Controller
from cudaview.mi.questions import Questions
from cudaview.mi.values import ValueReader
from cudaview.model.arrays import ELEMENTS, MOST_BYTES, Array, element_named, plain_type
from cudaview.text import size_in_words

DEFAULT_COUNT = 256  # behind a pointer
_UNSIGNED = {1: "char", 2: "short", 4: "int", 8: "long long"}


class _Memory(NamedTuple):
    """What an expression says of the memory that it names."""

    start: str  # an expression for its address
    element: str  # the type of an element, with its address space
    sizes: tuple[int, ...] = ()
    bytes: int = 0
    whole: str = ""  # the expression's own type, if it is no array


async def located(mi: Controller, array: Array, on_device: bool) -> Array:
    """Fills in what a request leaves open. A container stands for its elements."""
    questions = Questions(mi)
    expression = await data.spelled(questions, array.expression, on_device)
    container, declared = await asyncio.gather(
        ValueReader(questions).container(expression), questions.type_of(expression)
    )
    if isinstance(container, Holder) and container.pointer:
        expression, declared = container.pointer, await questions.type_of(container.pointer)
    elif isinstance(container, Items):
        size, element = await asyncio.gather(questions.count(container.size), questions.layout_of(container.at(0)))
        if not size:
            raise CommandError(f"`{array.expression}` is empty.")
        bytes_each = await questions.count(f"sizeof({container.at(0)})")
        return await _described(
            questions, array, _Memory(f"&{container.at(0)}", element, (size,), size * bytes_each), on_device
        )
    elif not declared:
        await questions.printed(expression)  # which says what is wrong with it
    target, pointer, _ = declared.partition("*")
    if pointer or "[" not in declared:
        return await _described(
            questions, array, _Memory(f"({expression})", target if pointer else "", whole=declared), on_device
        )
    sizes = tuple(map(int, re.findall(r"\[(\d+)\]", declared)))
    size = await questions.count(f"sizeof({expression})") if array.element and all(sizes) else 0
    return await _described(questions, array, _Memory(f"&({expression})", declared, sizes, size), on_device)


async def _described(questions: Questions, array: Array, memory: _Memory, on_device: bool) -> Array:
    address = await questions.printed(f"(unsigned long long){memory.start}")
    own_element, sizes = element_named(plain_type(memory.element)), memory.sizes
    if not (element := array.element or own_element):
        what = f"is a {memory.whole}" if memory.whole else f"holds {memory.element.partition('{')[0].strip()}"
        raise CommandError(f"`{array.expression}` {what}. Add one of these types: {', '.join(ELEMENTS)}.")
    space = re.search(r"@(global|shared|local|constant|generic)", f"{memory.element} {memory.start}")
    if memory.bytes and element != own_element:  # the same bytes, as another type
        sizes = (max(1, memory.bytes // ELEMENTS[element].size),)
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
    """Reads elements, in pieces that fit cuda-gdb's limit on the size of a value."""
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
