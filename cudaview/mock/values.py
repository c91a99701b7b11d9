"""C values and expressions. A struct is a dict, an array is a list, and a pointer is a Pointer."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cudaview.errors import CommandError
from cudaview.model.c_expressions import Node, number_in, parse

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
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{"||": lambda a, b: bool(a or b), "&&": lambda a, b: bool(a and b)},
    **{"|": operator.or_, "^": operator.xor, "&": operator.and_, "<<": lambda a, b: a << b % 64, ">>": operator.rshift},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
}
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
    try:
        return _compiled(parse(text))
    except CommandError as error:
        raise Refused(str(error)) from error
    except RecursionError as error:
        raise Refused("The expression is too long.") from error


def _compiled(node: Node) -> Compiled:
    operands = [_compiled(operand) for operand in node.operands]
    match node:
        case Node("number", _, literal):
            number = number_in(literal)
            return lambda scope: number
        case Node("name", _, name):
            return operator.itemgetter(name)
        case Node(".", _, member):
            return _applied(operator.itemgetter(member), *operands)
        case Node("["):
            return _applied(element, *operands)
        case Node("call", _, "sizeof"):
            return _applied(_size, *operands)
        case Node(prefix, [_]) if prefix in _PREFIXES:
            return _applied(_PREFIXES[prefix], *operands)
        case Node(infix, [_, _]):
            return _applied(_numeric(_BINARY[infix]), *operands)
    raise Refused(f"The demo cannot evaluate `{node.text or node.operator}'.")


def _size(value: Any) -> int:
    if isinstance(value, list | dict):
        return ELEMENT_SIZE * len(value)
    return 8 if isinstance(value, Pointer) else ELEMENT_SIZE


def _applied(function: Callable[..., Any], *operands: Compiled) -> Compiled:
    return lambda scope: function(*(operand(scope) for operand in operands))


def _numeric(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Keeps an operator to numbers. Python would repeat or join the tuples and lists that stand for other values."""

    def checked(a: Any, b: Any) -> Any:
        if not (isinstance(a, int | float) and isinstance(b, int | float)):
            raise TypeError
        return function(a, b)

    return checked
