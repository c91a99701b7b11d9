"""C values and expressions."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple


class Refused(Exception):
    """Becomes an MI error."""


class Pointer(NamedTuple):
    address: int
    length: int = 0
    element: Callable[[int], Any] = lambda index: 0


def shown(value: Any) -> str:
    if isinstance(value, Pointer):
        return f"{value.address:#x}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {shown(part)}" for name, part in value.items()) + "}"
    if isinstance(value, list):
        if len(set(value)) == 1:
            return f"{{{shown(value[0])} <repeats {len(value)} times>}}"
        return "{" + ", ".join(map(shown, value[:200])) + ("...}" if len(value) > 200 else "}")
    return str(value).lower() if isinstance(value, bool) else f"{value:.9g}" if isinstance(value, float) else str(value)


def element(of: Any, index: int) -> Any:
    if isinstance(of, Pointer):
        if not 0 <= index < of.length:
            raise Refused(f"Cannot access memory at address {of.address + 4 * index:#x}")
        return of.element(index)
    return of[index if index >= 0 else len(of)]


def _divide(a: Any, b: Any) -> Any:
    return a / b if isinstance(a + b, float) else math.trunc(a / b)


Scope = Mapping[str, Any]
Compiled = Callable[[Scope], Any]
_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
]
_PREFIXES: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "!": operator.not_, "*": lambda a: element(a, 0)}


def evaluate(text: str, scope: Scope) -> Any:
    try:
        return compiled(text)(scope)
    except KeyError as error:
        raise Refused(f'No symbol "{error.args[0]}" in current context.') from error
    except ZeroDivisionError as error:
        raise Refused("Division by zero") from error
    except (TypeError, IndexError, ValueError, RecursionError) as error:
        raise Refused(f"The demo cannot evaluate `{text}'.") from error


@lru_cache(64)
def compiled(text: str) -> Compiled:
    tokens = ["", *reversed(re.findall(r"0x[0-9a-fA-F]+|\d+\.?\d*|\$?\w+|&&|\|\||[<>=!]=|<<|>>|\S", text))]

    def expect(pattern: str) -> str:
        if not re.fullmatch(pattern, tokens[-1]):
            raise Refused(f"A syntax error in expression, near `{' '.join(reversed(tokens)).strip()}'.")
        return tokens.pop()

    def applied(function: Callable[..., Any], *operands: Compiled) -> Compiled:
        return lambda scope: function(*(operand(scope) for operand in operands))

    def binary(level: int = 0) -> Compiled:
        if level == len(_LEVELS):
            return unary()
        left = binary(level + 1)
        while tokens[-1] in _LEVELS[level]:
            function = _LEVELS[level][tokens.pop()]
            left = applied(_numeric(function), left, binary(level + 1))
        return left

    def unary() -> Compiled:
        if tokens[-1] in _PREFIXES:
            return applied(_PREFIXES[tokens.pop()], unary())
        token = expect(r"\(|[\w$][\w.]*")
        if token == "(":
            value = binary()
            expect(r"\)")
        elif token[0].isdigit():
            value = applied(lambda: float(token) if "." in token else int(token, 0))
        else:
            value = operator.itemgetter(token)
        while tokens[-1] in (".", "["):
            if tokens.pop() == ".":
                value = applied(operator.itemgetter(expect(r"\w+")), value)
            else:
                value = applied(element, value, binary())
                expect(r"\]")
        return value

    whole = binary()
    expect("")
    return whole


def _numeric(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Python would repeat or join the tuples and lists that stand for pointers and arrays."""

    def checked(a: Any, b: Any) -> Any:
        if not (isinstance(a, int | float) and isinstance(b, int | float)):
            raise TypeError
        return function(a, b)

    return checked
