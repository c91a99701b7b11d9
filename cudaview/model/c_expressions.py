"""Parses C expressions, for where there is no cuda-gdb to evaluate them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.model.arrays import element_named, plain_type

_TOKEN = re.compile(
    r"0x[0-9a-fA-F]+\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*|[$@]?\w+(?:::\w+)*|&&|\|\||[<>=!]=|<<|>>|\S"
)
_LEVELS = [level.split() for level in ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")]
_DEEPEST = 40  # brackets and prefixes


class Node(NamedTuple):
    """`operator` is one of C's, or else number, name, call or cast. With one operand it is a prefix."""

    operator: str
    operands: tuple[Node, ...] = ()
    text: str = ""  # a literal, a name, a member or a type


@lru_cache(256)
def parse(text: str) -> Node:
    parser = _Parser(text)
    whole = parser.choice()
    parser.expect("")
    return whole


class _Parser:
    def __init__(self, text: str) -> None:
        self._left: list[str] = ["", *reversed(_TOKEN.findall(text))]  # the next token is last
        self._depth = 0

    def _takes(self, *tokens: str) -> str:
        return self._left.pop() if self._left[-1] in tokens else ""

    def expect(self, pattern: str) -> str:
        if not re.fullmatch(pattern, self._left[-1]):
            raise CommandError(f"A syntax error in expression, near `{' '.join(reversed(self._left)).strip()}'.")
        return self._left.pop()

    def choice(self) -> Node:
        condition = self._binary(0)
        if not self._takes("?"):
            return condition
        if_true = self.choice()
        self.expect(":")
        return Node("?", (condition, if_true, self.choice()))

    def _binary(self, level: int) -> Node:
        if level == len(_LEVELS):
            return self._unary()
        left = self._binary(level + 1)
        while operator := self._takes(*_LEVELS[level]):
            left = Node(operator, (left, self._binary(level + 1)))
        return left

    def _unary(self) -> Node:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise CommandError("The expression is nested too deeply.")
        if operator := self._takes("-", "!", "~", "*", "&"):
            value = Node(operator, (self._unary(),))
        elif declared := self._cast():
            value = Node("cast", (self._unary(),), declared)
        else:
            value = self._postfix(self._primary())
        self._depth -= 1
        return value

    def _cast(self) -> str:
        words = re.match(r"\( ((?:[\w@:]+ )+(?:\* )?)\)", " ".join(self._left[:-9:-1]))
        if not words or not element_named(plain_type(words[1].rstrip("* "))):
            return ""
        del self._left[-len(words[0].split()) :]
        return words[1].strip()

    def _postfix(self, value: Node) -> Node:
        while operator := self._takes(".", "["):
            if operator == ".":
                value = Node(".", (value,), self.expect(r"\w+"))
            else:
                value = Node("[", (value, self.choice()))
                self.expect(r"\]")
        return value

    def _primary(self) -> Node:
        token = self.expect(r"\(|\.?[\w$].*")
        if token[0] in "0123456789.":
            return Node("number", text=token)
        if token != "(" and not self._takes("("):
            return Node("name", text=token)
        inner = self.choice()
        self.expect(r"\)")
        return inner if token == "(" else Node("call", (inner,), token)


def number_in(literal: str) -> int | float:
    """Reads a literal, without its suffix."""
    try:
        if re.fullmatch(r"(0x[0-9a-f]+|\d+)[ul]*", literal := literal.lower()):
            return int(digits := literal.rstrip("ul"), 8 if re.match(r"0\d", digits) else 0)
        return float(literal.removesuffix("f"))
    except ValueError:
        raise CommandError(f'Invalid number "{literal}".') from None
