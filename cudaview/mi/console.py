"""What a typed cuda-gdb command is, and whether it can be passed on."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudaview.errors import CommandError

# Each word with the length of its shortest abbreviation.
_BLOCKS = {"commands": 4, "define": 6, "document": 3, "if": 2, "while": 5}
_BLOCKS_WHEN_BARE = {"python": 2, "guile": 2}
_ASSIGNS = re.compile(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--")
_LITERALS = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


class Command(NamedTuple):
    line: str
    body: tuple[str, ...] = ()  # the rest of a block, up to and with its `end`


def split(command: str) -> tuple[str, str]:
    """The first word, and the rest."""
    match = re.match(r"\s*([!|]|[\w-]*)\s*(.*)", command, re.DOTALL)
    assert match
    return match[1], match[2].strip()


def abbreviates(word: str, full: str, shortest: int) -> bool:
    return len(word) >= shortest and full.startswith(word)


def _opens_block(line: str) -> bool:
    word, rest = split(line)
    blocks = _BLOCKS if rest else _BLOCKS | _BLOCKS_WHEN_BARE
    return any(abbreviates(word, full, shortest) for full, shortest in blocks.items())


def is_complete(lines: list[str]) -> bool:
    """Says whether some lines are whole commands.

    False while a block such as `commands` lacks its `end`. cuda-gdb would take our next commands as its body.
    """
    if split(lines[0])[0].startswith(("py", "gu")):  # their bodies have an `if` of their own
        return not _opens_block(lines[0]) or lines[-1].strip() == "end"
    return sum(_opens_block(line) - (line.strip() == "end") for line in lines) <= 0


def commands_in(script: str, name: str) -> list[Command]:
    """Splits a command file, whose `name` is for the error about a block that does not end."""
    text = script.removeprefix("\ufeff").replace("\r\n", "\n").replace("\\\n", "")
    commands: list[Command] = []
    lines: list[str] = []
    for line in text.split("\n"):
        if lines or (line.strip() and not line.lstrip().startswith("#")):
            lines.append(line)
            if (len(lines) == 1 or line.strip() == "end") and is_complete(lines):
                commands.append(Command(lines[0].strip(), tuple(lines[1:])))
                lines = []
    if lines:
        raise CommandError(f"{name}: `{lines[0].strip()}` opens a block, which needs its lines and `end`.")
    return commands


def shell_command(command: str) -> str | None:
    """Gives the shell's part of a command, to be run beside cuda-gdb, which would let it into the MI stream."""
    word, rest = split(command)
    if word == "!" or abbreviates(word, "shell", 3):
        return rest
    return f"make {rest}" if word == "make" else None


def is_quit(command: str) -> bool:
    word, _ = split(command)
    return word == "exit" or abbreviates(word, "quit", 1)


def assigns(expression: str) -> bool:
    return bool(_ASSIGNS.search(_LITERALS.sub("", expression)))


def refuse_assignment(expression: str) -> None:
    if assigns(expression):
        raise CommandError(f"`{expression}` assigns, so it would change the program each time. To compare, write ==.")
