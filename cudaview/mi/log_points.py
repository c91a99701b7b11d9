"""A log point's message, such as `i is {i}`, as a printf of cuda-gdb's, and back.

cuda-gdb's own dprintf speaks for one thread of all those that stand at it. So a log point is a plain breakpoint, whose
commands hold the printf and never run it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import console
from cudaview.mi.syntax import quote

_PIECE = re.compile(r"\{\{|\}\}|\{(?P<expression>[^{}]*)\}|.", re.DOTALL)
_ANY_VALUE, _ANY_NUMBER = "%V", "%.17g"  # 12.4 has only the second
_PRINTF = re.compile(r'printf\s+(?P<arguments>"(?P<format>(?:[^"\\]|\\.)*)"\s*,?(?P<values>.*))', re.DOTALL)


class Printf(NamedTuple):
    format: str
    values: list[str]


def as_commands(printf: Printf) -> tuple[str, ...]:
    return ("if 0", ",".join([f"printf {quote(printf.format)}".replace("\\012", "\\n"), *printf.values]), "end")


def printf_in(commands: Sequence[str]) -> str:
    """The printf of a log point's commands. It is empty for any other breakpoint's."""
    is_ours = len(commands) == 3 and commands[0] == "if 0" and commands[1].startswith("printf ")
    return commands[1] if is_ours else ""


def printf_for(message: str, prints_any_value: bool) -> Printf:
    if raw := _PRINTF.fullmatch(f"printf {message}"):  # the values can stay one argument, since commas part them
        text = raw["format"].encode("latin-1", "backslashreplace").decode("unicode_escape")
        return Printf(text, [raw["values"]] if raw["values"].strip() else [])
    pieces, values = [], []
    for piece in _PIECE.finditer(message):
        expression = piece["expression"]
        if expression is None:
            pieces.append(piece[0][0].replace("%", "%%"))
            continue
        if not expression.strip():
            raise CommandError("{} needs an expression in it. For a brace itself, write {{ or }}.")
        console.refuse_assignment(expression)
        pieces.append(_ANY_VALUE if prints_any_value else _ANY_NUMBER)
        values.append(f"({expression})" if prints_any_value else f"(double)({expression})")
    return Printf("".join(pieces) + "\n", values)


def message_in(command: str) -> str:
    """Gives the message that a printf was made from. Of any other, it gives the arguments, with their quotes."""
    call = _PRINTF.fullmatch(command)
    if not call:
        return command
    text, values = call["format"], _bracketed(call["values"].replace("(double)(", "("))
    places = [piece for piece in re.findall(r"%%|%V|%\.17g|%", text) if piece != "%%"]
    is_ours = text.endswith("\\n") and "%" not in places and values is not None and len(values) == len(places)
    if not is_ours or values is None or re.search(r'\\[^"\\]', text.removesuffix("\\n").replace("\\\\", "")):
        return call["arguments"]
    remaining = iter(values)

    def restored(piece: re.Match[str]) -> str:
        if piece[0] in (_ANY_VALUE, _ANY_NUMBER):
            return f"{{{next(remaining)}}}"
        return 2 * piece[0] if piece[0] in "{}" else piece[0][1]

    return re.sub(r'%%|%V|%\.17g|\\["\\]|[{}]', restored, text.removesuffix("\\n"))


def _bracketed(text: str) -> list[str] | None:
    """Takes apart `(a),(f(b, c))`. Gives None for any list whose items are not each in brackets."""
    items, depth, start = [], 0, 0
    for position, character in enumerate(text):
        if character == "(":
            start = start if depth else position + 1
            depth += 1
        elif character == ")":
            depth -= 1
            if depth == 0:
                items.append(text[start:position])
    return items if ",".join(f"({item})" for item in items) == text else None
