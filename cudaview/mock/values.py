"""C values and expressions. A struct is a dict, an array is a list, and a pointer is a Pointer."""

from __future__ import annotations

import math
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

ELEMENT_SIZE = 4  # the demos' arrays hold only ints and floats
_MOST_SHOWN = 200  # elements, as in gdb


class Refused(Exception):
    """A command that fails. The server turns it into an MI error."""


class Pointer(NamedTuple):
    address: int
    length: int = 0
    element: Callable[[int], Any] = lambda index: 0

    @property
    def end(self) -> int:
        return self.address + ELEMENT_SIZE * self.length


def shown(value: Any) -> str:
    """Writes a value as gdb does."""
    if isinstance(value, Pointer):
        return f"{value.address:#x}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {shown(part)}" for name, part in value.items()) + "}"
    if isinstance(value, list):
        if len(set(value)) == 1:
            return f"{{{shown(value[0])} <repeats {len(value)} times>}}"
        more = "..." if len(value) > _MOST_SHOWN else ""
        return "{" + ", ".join(map(shown, value[:_MOST_SHOWN])) + more + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def element(array: Any, index: int) -> Any:
    if isinstance(array, Pointer):
        if not 0 <= index < array.length:
            raise Refused(f"Cannot access memory at address {array.address + ELEMENT_SIZE * index:#x}")
        return array.element(index)
    if index < 0:  # Python would count from the end
        raise IndexError(index)
    return array[index]


def _divide(a: Any, b: Any) -> Any:
    return a / b if isinstance(a + b, float) else math.trunc(a / b)


Scope = Mapping[str, Any]
Compiled = Callable[[Scope], Any]
_TOKEN = re.compile(r"0x[0-9a-fA-F]+|\d+(?:u|\.\d*)?|\$?\w+|&&|\|\||[<>=!]=|<<|>>|\S")
# The binary operators, from those that bind most loosely.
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
    """Parses an expression once, since a breakpoint's condition is evaluated in every thread."""
    parser = _Parser(text)
    whole = parser.binary()
    parser.expect("")
    return whole


class _Parser:
    """Turns C into a function of a scope, by recursive descent."""

    def __init__(self, text: str) -> None:
        self._tokens: deque[str] = deque(_TOKEN.findall(text))
        self._tokens.append("")  # marks the end

    def _peek(self) -> str:
        return self._tokens[0]

    def _take(self) -> str:
        return self._tokens.popleft()

    def expect(self, pattern: str) -> str:
        if not re.fullmatch(pattern, self._peek()):
            raise Refused(f"A syntax error in expression, near `{' '.join(self._tokens).strip()}'.")
        return self._take()

    def binary(self, level: int = 0) -> Compiled:
        if level == len(_LEVELS):
            return self._unary()
        left = self.binary(level + 1)
        while self._peek() in _LEVELS[level]:
            function = _LEVELS[level][self._take()]
            left = _applied(_numeric(function), left, self.binary(level + 1))
        return left

    def _unary(self) -> Compiled:
        if self._peek() in _PREFIXES:
            function = _PREFIXES[self._take()]
            return _applied(function, self._unary())
        value = self._primary()
        while self._peek() in (".", "["):
            if self._take() == ".":
                value = _applied(operator.itemgetter(self.expect(r"\w+")), value)
            else:
                value = _applied(element, value, self.binary())
                self.expect(r"\]")
        return value

    def _primary(self) -> Compiled:
        token = self.expect(r"\(|[\w$][\w.]*")
        if token == "(":
            inner = self.binary()
            self.expect(r"\)")
            return inner
        if token[0].isdigit():
            return lambda scope: float(token) if "." in token else int(token.rstrip("u"), 0)
        return lambda scope: scope[token]


def _applied(function: Callable[..., Any], *operands: Compiled) -> Compiled:
    return lambda scope: function(*(operand(scope) for operand in operands))


def _numeric(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Keeps an operator to numbers. Python would repeat or join the tuples and lists that stand for other values."""

    def checked(a: Any, b: Any) -> Any:
        if not (isinstance(a, int | float) and isinstance(b, int | float)):
            raise TypeError
        return function(a, b)

    return checked
