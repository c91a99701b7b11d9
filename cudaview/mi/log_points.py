"""What cudaview does at a breakpoint itself, and the message of a log point, such as `i is {i}`.

cuda-gdb's dprintf speaks for one thread of all those that stand at it, and it can neither count launches nor test a
condition on an optimised kernel's arguments. So those are plain breakpoints, whose commands hold a note and never run.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi import console

_PIECE = re.compile(r"\{\{|\}\}|\{(?P<expression>[^{}]*)\}")
_PRINTF = re.compile(r'(?P<format>"(?:[^"\\]|\\.)*")\s*,?(?P<values>.*)', re.DOTALL)
_NOTE = "echo cudaview "


class Note(NamedTuple):
    message: str = ""
    condition: str = ""
    launch: int | None = None

    def as_commands(self) -> tuple[str, ...]:
        return ("if 0", _NOTE + json.dumps(self), "end") if any(self) else ()


def note_in(commands: Sequence[str]) -> Note | None:
    is_ours = len(commands) == 3 and commands[0] == "if 0" and commands[1].startswith(_NOTE)
    return Note(*json.loads(commands[1].removeprefix(_NOTE))) if is_ours else None


def printf_parts(message: str) -> tuple[str, str] | None:
    """Gives the format and the values of a message that is the arguments of a printf."""
    parts = _PRINTF.fullmatch(message)
    return (parts["format"], parts["values"].strip()) if parts else None


def expressions_in(message: str) -> tuple[str, ...]:
    """Raises CommandError for one that is empty, or that assigns."""
    pieces = () if printf_parts(message) else _PIECE.finditer(message)
    expressions = [piece["expression"].strip() for piece in pieces if piece["expression"] is not None]
    for expression in expressions:
        if not expression:
            raise CommandError("{} needs an expression in it. For a brace itself, write {{ or }}.")
        console.refuse_assignment(expression)
    return tuple(dict.fromkeys(expressions))


def filled(message: str, values: Mapping[str, str]) -> str:
    return _PIECE.sub(lambda at: at[0][0] if at["expression"] is None else values[at["expression"].strip()], message)
