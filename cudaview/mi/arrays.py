"""Finds the array that an expression names: its address, its space, its type and its shape."""

from __future__ import annotations

import asyncio
import itertools
import math
import re
from typing import NamedTuple

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import containers, data, printed
from cudaview.mi.containers import Holder, Items
from cudaview.mi.questions import Questions
from cudaview.mi.spelling import Symbols
from cudaview.mi.values import ValueReader
from cudaview.model.arrays import (
    ELEMENTS,
    MOST_BYTES,
    MOST_DIMENSIONS,
    Array,
    ArrayRequest,
    element_named,
    plain_type,
)
from cudaview.text import counted, size_in_words

DEFAULT_COUNT = 256  # behind a pointer
_MOST_CUTS = 12  # an x may be a letter of a name, so each is tried both ways


class Storage(NamedTuple):
    """What an expression says of the memory that it names."""

    start: str  # an expression for its address
    element: str  # the type of an element, with its address space
    sizes: tuple[int, ...] = ()
    bytes: int = 0
    whole: str = ""  # the expression's own type, if it is no array

    @property
    def is_extern_shared(self) -> bool:
        return "@shared" in self.element and not (self.bytes or self.whole)


class Locator:
    """Works in the thread and the frame that cuda-gdb has in focus."""

    def __init__(self, questions: Questions, symbols: Symbols, on_device: bool) -> None:
        self._questions, self._symbols, self._on_device = questions, symbols, on_device

    async def storage(self, expression: str) -> Storage:
        """A container or a plain wrapper stands for its elements."""
        if shared := self._symbols.shared.get(expression):
            sizes = tuple(int(size) for size in re.findall(r"\[(\d+)\]", shared.declared))
            fits = shared.size and math.prod(sizes) * (shared.element_size or 0) == shared.size
            element = f"@shared {plain_type(shared.declared) or 'bytes'}"
            return Storage(str(shared.start), element, sizes if fits else (), shared.size)
        spelling = self._symbols.spelled(self._symbols.wrapped_pointer(expression))
        found = await self._storage(await data.spelled(self._questions, spelling.text, self._on_device), expression)
        return found._replace(element=f"@generic {spelling.element}") if spelling.element else found

    async def _storage(self, expression: str, written: str) -> Storage:
        questions, values = self._questions, ValueReader(self._questions)
        container, declared = await asyncio.gather(values.container(expression), questions.type_of(expression))
        if isinstance(container, Holder) and container.pointer:
            expression, declared = container.pointer, await questions.type_of(container.pointer)
        elif isinstance(container, Items):
            size, element = await asyncio.gather(questions.count(container.size), questions.layout_of(container.at(0)))
            if not size:
                raise CommandError(f"`{written}` is empty.")
            bytes_each = await questions.count(f"sizeof({container.at(0)})")
            return Storage(f"&{container.at(0)}", element, (size,), size * bytes_each)
        elif printed.is_struct(text := await values.raw(expression)) and (member := containers.wrapped_member(text)):
            return await self._storage(f"({expression}).{member}", written)
        declared = re.sub(r"<.*>", "<>", declared)
        target, pointer, _ = declared.partition("*")
        if pointer or "[" not in declared:
            return Storage(
                f"({expression})", await self._resolved(f"*({expression})", target) if pointer else "", whole=declared
            )
        sizes = tuple(int(size or 0) for size in re.findall(r"\[(\d*)\]", declared))
        element = await self._resolved(f"({expression}){'[0]' * len(sizes)}", declared)
        size = await questions.count(f"sizeof({expression})") if all(sizes) else 0
        return Storage(f"&({expression})", element, sizes, size)

    async def _resolved(self, first: str, declared: str) -> str:
        """Sees through an alias, such as `real` or a template's `T`."""
        if element_named(plain_type(declared)):
            return declared
        resolved = plain_type((await self._questions.layout_of(first)).partition("{")[0])
        return " ".join([*re.findall(r"@\w+", declared), resolved]) if element_named(resolved) else declared

    async def array(self, request: ArrayRequest, storage: Storage) -> Array:
        """Fills in what a request leaves open. The space stays empty where the type does not tell it."""
        address = await self._address(storage)
        own_element, sizes = element_named(plain_type(storage.element)), storage.sizes
        if not (element := request.element or own_element):
            what = f"is a {storage.whole}" if storage.whole else f"holds {storage.element.partition('{')[0].strip()}"
            raise CommandError(f"`{request.expression}` {what}. Add one of these types: {', '.join(ELEMENTS)}.")
        if storage.bytes and (element != own_element or not sizes or not all(sizes)):  # the same bytes, as another type
            sizes = (max(1, storage.bytes // ELEMENTS[element].size),)
        shape = await self._numbers(request.shape, least=1) or (sizes if all(sizes) else ())
        strides = await self._numbers(request.strides, least=0)
        if strides and len(strides) != len(shape):
            raise CommandError(f"There are {counted(len(strides), 'stride')} for {counted(len(shape), 'dimension')}.")
        if math.prod(shape) * ELEMENTS[element].size > MOST_BYTES or len(shape) > MOST_DIMENSIONS:
            raise CommandError(
                f"That is more than {size_in_words(MOST_BYTES)} or {MOST_DIMENSIONS} dimensions, the limits."
            )
        space = re.search(r"@(global|shared|local|constant)", f"{storage.element} {storage.start}")
        return Array(
            request.expression,
            element,
            shape or (DEFAULT_COUNT,),
            request.space or (space[1] if space else ""),
            address,
            strides,
            is_open_ended=not shape,
        )

    async def _address(self, storage: Storage) -> int:
        return int(re.sub(r"\(.*\) ", "", await self._questions.printed(f"(unsigned long long){storage.start}")))

    async def _numbers(self, text: str, least: int) -> tuple[int, ...]:
        """Evaluates the parts of `M,N` or `MxN`. Of the ways to cut the latter, that with the fewest cuts wins."""
        if not text:
            return ()
        if "," in text or re.fullmatch(r"[1-9]\d*(x\d+)*", text):
            ways = [[part for part in re.split("," if "," in text else "x", text) if part]]
        else:
            cuts = [cut.start() for cut in re.finditer(r"(?<=.)x(?=.)", text)][:_MOST_CUTS]
            chosen = (each for count in range(len(cuts) + 1) for each in itertools.combinations(cuts, count))
            ways = [[text[a + 1 : b] for a, b in itertools.pairwise((-1, *each, len(text)))] for each in chosen]
        parts = list({part: None for way in ways for part in way})
        values = dict(zip(parts, await asyncio.gather(*map(self._number, parts)), strict=True))
        best = min(ways, key=lambda way: sum(len(part) for part in way if isinstance(values[part], str)))
        for part in best:
            if isinstance(value := values[part], str) or value < least:
                why = value if isinstance(value, str) else f"`{part}` is {value}."
                raise CommandError(f"`{text}` is no {'shape' if least else 'list of strides'}. {why}")
        return tuple(int(values[part]) for part in best)

    async def _number(self, expression: str) -> int | str:
        """Gives a whole number, or why there is none."""
        try:
            spelling = self._symbols.spelled(expression).text
            return await self._questions.count(await data.spelled(self._questions, spelling, self._on_device))
        except DebuggerGone:
            raise
        except CommandError as error:
            return self._symbols.explained(str(error))
