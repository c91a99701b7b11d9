"""Rewrites `v[1]`, `v.size()`, `*p` and `p->x` on containers as expressions over their members.

cuda-gdb would have to call these in the program. Most are never compiled, a dump runs none, and a map's [] inserts.
"""

from __future__ import annotations

import asyncio
import re
from collections import deque
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import printed
from cudaview.mi.containers import Bits, Damaged, Holder, Items, Nodes, wrapped_member
from cudaview.mi.questions import Questions
from cudaview.mi.values import ValueReader
from cudaview.model.numbers import number_in
from cudaview.text import counted

MOST_KEYS_SEARCHED = 2_000
_METHODS = "size|length|empty|data|front|back|at|get|value|has_value"
_MAY_NEED_IT = re.compile(rf"\[|->|(^|[^\w\s)\]])\s*\*\s*[\w(]|\.({_METHODS})\(")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\.|->)\s*\w+|(?:[\w$]|::)+|\s+|.""", re.DOTALL)
_STARTS_OPERAND = re.compile(r"[\w$(]|::")
_EFFECTS = re.compile(rf"\b(?!(?:{_METHODS})\()\w+\(|\+\+|--")


def may_need_rewriting(expression: str, on_device: bool) -> bool:
    return bool(_MAY_NEED_IT.search(expression) or (on_device and re.search(r"\w\(", expression)))


def _cannot_call(wrapper: str, operator: str, member: str) -> str:
    return f"cuda-gdb cannot call operator{operator} here. Index the elements themselves: {wrapper}.{member}[…]"


class _Operand(NamedTuple):
    text: str
    has_effects: bool = False  # then it must be evaluated only once, so it cannot be looked at first


def _tokens(expression: str) -> deque[str]:
    """All that is between a pair of brackets is one token, with the brackets."""
    tokens: deque[str] = deque()
    group, depth = "", 0
    for token in _TOKEN.findall(expression):
        group += token
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token, 0)
        if depth <= 0:
            tokens.append(group)
            group, depth = "", 0
    tokens.append(group)  # the rest of a bracket that is never closed, or else nothing, which marks the end
    return tokens


def _is_group(token: str, brackets: str) -> bool:
    return token[:1] + token[-1:] == brackets


class Rewriter:
    def __init__(self, questions: Questions, on_device: bool) -> None:
        self._questions, self._values, self._on_device = questions, ValueReader(questions), on_device

    async def rewritten(self, expression: str) -> str:
        """Leaves alone whatever it does not understand, for cuda-gdb to judge. Raises CommandError."""
        if not may_need_rewriting(expression, self._on_device):
            return expression
        tokens, pieces, follows_operand = _tokens(expression), [], False
        while len(tokens) > 1:
            if _STARTS_OPERAND.match(tokens[0]) or (tokens[0] == "*" and not follows_operand):
                pieces.append((await self._operand(tokens)).text)
                follows_operand = True
            else:
                pieces.append(tokens.popleft())
                follows_operand &= pieces[-1].isspace()
        return "".join([*pieces, *tokens])

    async def _operand(self, tokens: deque[str]) -> _Operand:
        """Takes a name or a bracket from the front, with the stars before it and all that is applied to it."""
        if len(tokens) == 1 or not (tokens[0] == "*" or _STARTS_OPERAND.match(tokens[0])):
            return _Operand("", has_effects=True)
        first = tokens.popleft()
        if first == "*":
            pointer = await self._operand(tokens)
            return pointer._replace(text=await self._applied(pointer, "value") or f"*{pointer.text}")
        operand = _Operand(first)
        if _is_group(first, "()"):
            operand = _Operand(f"({await self.rewritten(first[1:-1])})", bool(_EFFECTS.search(first)))
        while len(tokens) > 1 and tokens[0].startswith((".", "->", "[", "(")):
            operand = await self._with_suffix(operand, tokens)
        return operand

    async def _with_suffix(self, operand: _Operand, tokens: deque[str]) -> _Operand:
        token = tokens.popleft()
        if token.startswith("->") and (held := await self._applied(operand, "value")):
            operand, token = operand._replace(text=held), token.replace("->", ".")
        method = ""
        if re.fullmatch(rf"\.({_METHODS})", token) and _is_group(tokens[0], "()"):
            method, token = token, tokens.popleft()
        if token.startswith((".", "->")):
            return operand._replace(text=operand.text + token)
        inside, is_index = await self.rewritten(token[1:-1]), token.startswith("[")
        operand = operand._replace(has_effects=operand.has_effects or bool(_EFFECTS.search(token)))
        if (method or is_index) and (applied := await self._applied(operand, method[1:] or "at", inside)):
            return _Operand(applied)
        if self._on_device and not (method or is_index) and (member := (await self._wrapped(operand))[0]):
            raise CommandError(_cannot_call(operand.text, "()", member))
        return _Operand(f"{operand.text}{method}{token[0]}{inside}{token[-1]}", operand.has_effects or not is_index)

    async def _applied(self, operand: _Operand, method: str, argument: str = "") -> str:
        """Gives the expression for a container's method. It is empty for any other operand or method."""
        container = None if operand.has_effects else await self._values.container(operand.text)
        if isinstance(container, Damaged):
            raise CommandError("That container is not constructed yet, or is damaged.")
        if isinstance(container, Holder):
            return _of_holder(container, method, argument)
        if container:
            return await self._of_collection(container, method, argument)
        # On the host, a wrapper's own operator can be called.
        member, is_alone = await self._wrapped(operand) if method == "at" and self._on_device else ("", False)
        if member and not is_alone:  # the other members may be strides
            raise CommandError(_cannot_call(operand.text, "[]", member))
        return member and f"{operand.text}.{member}[{argument}]"

    async def _wrapped(self, operand: _Operand) -> tuple[str, bool]:
        """Gives the array or the pointer in a plain wrapper, and whether that is all it has."""
        try:
            text = "" if operand.has_effects else await self._values.raw(operand.text)
        except CommandError:
            return "", False
        return wrapped_member(text), len(printed.members(text)) == 1

    async def _of_collection(self, container: Items | Bits | Nodes, method: str, argument: str) -> str:
        if method in ("size", "length"):
            return container.size
        if method == "empty":
            return f"({container.size} == 0)"
        if isinstance(container, Nodes):
            return await self._looked_up(container, argument) if method == "at" and container.has_keys else ""
        if method == "data":
            return f"(&{container.at(0)})"
        index = {"at": argument, "front": "0", "back": f"{container.size} - 1"}.get(method)
        if index is None:
            return ""
        size, position = await asyncio.gather(self._questions.count(container.size), self._questions.count(index))
        if not 0 <= position < size:
            raise CommandError(f"There is no [{position}]: it has {counted(size, 'item')}.")
        return container.at(index)

    async def _looked_up(self, container: Nodes, key: str) -> str:
        elements = await self._values.nodes(container, MOST_KEYS_SEARCHED)
        wanted = key.strip() if key.strip().startswith('"') else await self._values.text(key)
        keys = await asyncio.gather(*(self._values.text(f"{element}.first") for element in elements))
        for element, candidate in zip(elements, keys, strict=True):
            if candidate == wanted or (number_in(wanted) is not None and number_in(candidate) == number_in(wanted)):
                return f"{element}.second"
        if int(container.size) > len(elements):
            raise CommandError(f"{wanted} is not among the first {len(elements):,} keys, which is the limit.")
        raise CommandError(f"It has no key {wanted}.")


def _of_holder(holder: Holder, method: str, argument: str) -> str:
    if method == "value" and not holder.held:
        raise CommandError("That pointer is null." if holder.pointer else "That optional is empty.")
    if method == "at" and holder.pointer:  # it points to an array
        return f"{holder.pointer}[{argument}]"
    return {"value": holder.held, "get": holder.pointer, "has_value": "true" if holder.held else "false"}.get(
        method, ""
    )
