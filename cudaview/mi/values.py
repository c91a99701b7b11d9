"""Values as people want to read them: a reference as what it names, and a container as its elements."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import containers, printed
from cudaview.mi.containers import Bits, Container, Damaged, Holder, Items, Nodes
from cudaview.mi.questions import Questions, whatis
from cudaview.model.arrays import element_named
from cudaview.model.program import Variable
from cudaview.text import counted

MOST_CHILDREN = 256
_NUMBERS_SHOWN, _OTHERS_SHOWN = 200, 8  # on one line. The first is cuda-gdb's own limit for an array
_DEEPEST = 3  # containers within each other, on one line
TOO_LARGE = "max-value-size"  # is in cuda-gdb's refusal to fetch a value of over 64 KiB
DAMAGED = "<not constructed yet, or damaged>"
_MEMBER_IN_LAYOUT = re.compile(r"^    (?!static |typedef )\S.*?(\w+)(?:\[\d+\])*(?: : \d+)?;$", re.MULTILINE)


class _Part(NamedTuple):
    name: str
    expression: str
    text: str | None = None  # if it was printed with the whole
    like: str = ""  # an expression of the same type, so that a row of elements costs one question


class _Parts(NamedTuple):
    listed: list[_Part]
    omitted: int = 0


class ValueReader:
    """Reads values for display. Only the elements that are shown are read, so a large one costs no more."""

    def __init__(self, questions: Questions, opened: Collection[tuple[str, str]] = ()) -> None:
        # `opened` has the paths of the variables whose parts are wanted.
        self._questions, self._opened = questions, opened

    async def raw(self, expression: str) -> str:
        """Gives cuda-gdb's text. A value that is too large for that is put together from its first parts."""
        try:
            return await self._questions.printed(expression)
        except CommandError as error:
            if TOO_LARGE not in str(error):
                raise
        layout = await self._questions.layout_of(expression)
        if layout.endswith("]"):
            first = await self._slice(containers.fixed_array(f"({expression})"), _NUMBERS_SHOWN)
            return _marked_as_cut(first)
        names = _MEMBER_IN_LAYOUT.findall(layout)
        texts = await asyncio.gather(*(self.raw(f"({expression}).{name}") for name in names))
        return "{" + ", ".join(f"{name} = {text}" for name, text in zip(names, texts, strict=True)) + "}"

    async def container(self, expression: str) -> Container | None:
        try:
            return containers.recognised(await self.raw(expression), expression)
        except DebuggerGone:
            raise
        except CommandError:
            return None

    async def text(self, expression: str) -> str:
        """Gives a value on one line. Raises CommandError."""
        return await self._readable(await self.raw(expression), expression, 0)

    async def variable(self, listed: Variable, text: str | None = None) -> Variable:
        """Gives a variable its value, and its parts if it is opened. `text` is cuda-gdb's, if that is at hand."""
        expression = listed.expression
        try:
            if text is None or (expression and text.startswith("<error reading")):
                text = await self.raw(expression)
            text = printed.referent(text)
            value = await self._readable(text, expression, 0) if expression else text
        except CommandError as error:
            return replace(listed, value=str(error), error=True, path=None)
        if not (expression and listed.path and _has_parts(text, value, listed.type)):
            return replace(listed, value=value, path=None)
        if listed.path not in self._opened:
            return replace(listed, value=value)
        try:
            parts = await self._parts(text, expression, listed.type)
        except CommandError as error:
            return replace(listed, value=value, children=(Variable("", str(error), error=True),))
        children = await asyncio.gather(*(self._child(listed.path, part) for part in parts.listed))
        return replace(listed, value=value, children=tuple(children), omitted=parts.omitted)

    async def _child(self, parent: tuple[str, str], part: _Part) -> Variable:
        root, way = parent
        declared = asyncio.ensure_future(self._questions.type_of(part.like or part.expression))
        text = part.text
        if text is None:
            try:
                text = await self.raw(part.expression)
            except CommandError as error:
                text = f"<{error}>"
        listed = Variable(part.name, "", await declared, (root, f"{way}.{part.name}"), expression=part.expression)
        return await self.variable(listed, text)

    # On one line

    async def _readable(self, text: str, expression: str, depth: int) -> str:
        text = printed.referent(text)
        if not text.startswith("{") or not containers.SIGNS.search(text):
            return text
        if (container := containers.recognised(text, expression)) is not None:
            try:
                return await self._summary(container, depth)
            except DebuggerGone:
                raise
            except CommandError as error:
                return DAMAGED if "Cannot access memory" in str(error) else f"<{error}>"
        if printed.is_struct(text):
            members = printed.members(text)
            values = (self._readable(member, f"({expression}).{name}", depth) for name, member in members.items())
            named = zip(members, await asyncio.gather(*values), strict=True)
            return "{" + ", ".join(f"{name} = {value}" for name, value in named) + "}"
        return await self._readable_array(text, f"({expression})", depth)

    async def _readable_array(self, text: str, start: str, depth: int) -> str:
        runs = printed.items(text)
        shown = runs[:_OTHERS_SHOWN]
        values = await asyncio.gather(*(self._readable(run.text, f"{start}[{run.first}]", depth) for run in shown))
        pieces = (
            f"{value} <repeats {run.times} times>" if run.times > 1 else value
            for run, value in zip(shown, values, strict=True)
        )
        whole = "{" + ", ".join(pieces) + "}"
        return _marked_as_cut(whole) if len(runs) > len(shown) or text.endswith("...}") else whole

    async def _summary(self, container: Container, depth: int) -> str:
        if isinstance(container, Damaged):
            return DAMAGED
        if isinstance(container, Holder):
            return await self._held(container, depth)
        is_text = isinstance(container, Items) and container.is_text
        if container.size == "0":
            return '""' if is_text else "{}"
        if depth >= _DEEPEST and not is_text:
            return "{...}"
        is_numeric = isinstance(container, Items) and (not container.element or element_named(container.element))
        most = _NUMBERS_SHOWN if is_numeric else _OTHERS_SHOWN
        size, first = await asyncio.gather(
            self._questions.count(container.size), self._first(container, most, depth + 1), return_exceptions=True
        )
        if size == 0:
            return "{}"
        if isinstance(size, BaseException):
            raise size
        if isinstance(first, BaseException):
            raise first
        if size <= most and not first.endswith("...}"):
            return first
        return f"{counted(size, 'character' if is_text else 'item')}: {_marked_as_cut(first)}"

    async def _held(self, holder: Holder, depth: int) -> str:
        if not holder.held:
            return "nullptr" if holder.pointer else "nullopt"
        if holder.pointer and depth >= _DEEPEST:
            return holder.address
        value = await self._readable(await self.raw(holder.held), holder.held, depth + 1)
        return f"{holder.address} -> {value}" if holder.pointer else value

    async def _first(self, container: Items | Bits | Nodes, most: int, depth: int) -> str:
        if isinstance(container, Items):
            text = await self._slice(container, most)
            is_plain = container.is_text or not containers.SIGNS.search(text)
            return text if is_plain else await self._readable_array(text, container.start, depth)
        parts = (await self._elements(container, most)).listed

        async def written(part: _Part) -> str:
            value = await self._readable(await self.raw(part.expression), part.expression, depth)
            return f"{part.name} = {value}" if isinstance(container, Nodes) and container.has_keys else value

        return "{" + ", ".join(await asyncio.gather(*map(written, parts))) + "}"

    async def _slice(self, items: Items, most: int) -> str:
        # cuda-gdb works out the count, so that it need not be asked for first.
        count = (
            min(int(items.size), most) if items.size.isdecimal() else f"({items.size} < {most} ? {items.size} : {most})"
        )
        try:
            return await self._questions.printed(f"{items.at(0)}@{count}")
        except CommandError as error:
            if TOO_LARGE not in str(error):
                raise
        return f"{{{await self.raw(items.at(0))}...}}"

    # Opened

    async def _parts(self, text: str, expression: str, declared: str) -> _Parts:
        container = containers.recognised(text, expression)
        if isinstance(container, Items | Bits | Nodes):
            return await self._elements(container, MOST_CHILDREN)
        if printed.is_struct(text) and not isinstance(container, Holder):
            members = printed.members(text).items()
            return _Parts([_Part(name, f"({expression}).{name}", member) for name, member in members])
        if not isinstance(container, Holder) and not text.startswith("0x"):
            length = re.search(r"^[^<(]*?\[(\d+)\]", declared)
            array = containers.fixed_array(f"({expression})")
            return await self._elements(array._replace(size=length[1]) if length else array, MOST_CHILDREN)
        target = container.held if isinstance(container, Holder) else f"*({expression})"
        inside = await self.raw(target)
        if inside.startswith("{"):
            return await self._parts(inside, target, "")
        return _Parts([_Part("*", target, inside)])

    async def _elements(self, container: Items | Bits | Nodes, most: int) -> _Parts:
        size = await self._questions.count(container.size)
        if not isinstance(container, Nodes):
            listed = [_Part(f"[{n}]", container.at(n), like=container.at(0)) for n in range(min(size, most))]
            return _Parts(listed, size - len(listed))
        elements = await self.nodes(container, most)
        if container.has_keys:
            keys = await asyncio.gather(*(self.text(f"{element}.first") for element in elements))
            listed = [_Part(f"[{key}]", f"{element}.second") for key, element in zip(keys, elements, strict=True)]
        else:
            listed = [_Part(f"[{n}]", element) for n, element in enumerate(elements)]
        return _Parts([part._replace(like=listed[0].expression) for part in listed], size - len(listed))

    async def nodes(self, container: Nodes, most: int) -> list[str]:
        """Gives an expression for each of the first elements. cuda-gdb follows the links, in one round trip."""
        if (await self._questions.ask(whatis(container.element_at("0")))).error:
            # Before 13, cuda-gdb knows a template's instance only by its name without the namespace.
            container = container._replace(element=re.sub(r"^(const )?(\w+::)+", "", container.element))
        addresses = re.findall(r"at (0x[0-9a-f]+)", await self._questions.script(container.walk(most)))
        return [container.element_at(address) for address in addresses]


def _marked_as_cut(text: str) -> str:
    if text.endswith(("...", "...}")):
        return text
    return f"{text[:-1]}...}}" if text.endswith("}") else f"{text}..."


def _has_parts(text: str, value: str, declared: str) -> bool:
    if value in ("{}", "nullptr", "nullopt", "0x0") or value.startswith("<"):
        return False
    if text.startswith("0x"):
        return "*" in declared and not re.search(r"\bvoid \*|\(\*\)\(", declared)
    return text.endswith("}") or declared.endswith("]")
