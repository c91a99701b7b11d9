"""Takes apart a struct or an array as cuda-gdb prints it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from cudaview.model.numbers import number_in

# Quoted text, an operator's name and an arrow are matched first, so that they are not taken for brackets.
_MARKS = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[0-7]*)'|operator\s*[<>=,]+|->|[{}<>(),]""")
_MEMBER = re.compile(r"(?P<static>static )?(?P<name>[\w$.]+) = (?P<value>.*)", re.DOTALL)
_REFERENCE = re.compile(r"(?:\(.*?&.*?\) )?@0x[0-9a-f]+: ")
_REPEATS = re.compile(r"(?P<value>.*) <repeats (?P<times>\d+) times>", re.DOTALL)


class Item(NamedTuple):
    """A run of equal elements in an array."""

    first: int
    text: str
    times: int


def on_one_line(text: str) -> str:
    """Undoes `set print pretty`. A line break inside a string is written as an escape, so it stays."""
    if "\n" not in text:
        return text
    without_headings = re.sub(r"\n *members of .*:(?=\n)", "", text)
    return re.sub(r"\s*\n\s*", "", re.sub(r",\s*\n\s*", ", ", without_headings))


def referent(text: str) -> str:
    """Drops the address from before the value of a reference."""
    prefix = _REFERENCE.match(text)
    return text[prefix.end() :] if prefix else text


def split_at_commas(text: str) -> list[str]:
    """Splits only at those that are in no brackets or quotes."""
    pieces, depth, start = [], 0, 0
    for mark in _MARKS.finditer(text):
        if mark[0] in ("{", "<", "("):
            depth += 1
        elif mark[0] in ("}", ">", ")"):
            depth -= 1
        elif mark[0] == "," and depth == 0:
            pieces.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*pieces, text[start:].strip()]


def is_struct(text: str) -> bool:
    return bool(re.match(r"\{(static )?[\w$.]+ = |\{<(?!optimized|error|unavailable)", text)) and text.endswith("}")


def members(text: str) -> dict[str, str]:
    """Gives the members of a struct, with those of its bases and of its nameless unions. Static ones are left out."""
    found: dict[str, str] = {}
    latest = ""
    for piece in split_at_commas(text[1:-1]) if is_struct(text) else ():
        if member := _MEMBER.fullmatch(piece):
            latest = "" if member["static"] or member["name"].startswith("_vptr") else member["name"]
            if latest:
                found[latest] = member["value"]
        elif piece.startswith(("<", "{")):
            found |= members(piece[piece.find("{") :])
            latest = ""
        elif latest:  # an array of char has commas of its own, as in "ab", '\000' <repeats 13 times>
            found[latest] += f", {piece}"
    return found


def items(text: str) -> list[Item]:
    """Gives the elements of an array, as far as they were printed."""
    found, first = [], 0
    for piece in split_at_commas(text[1:-1].removesuffix("...")):
        run = _REPEATS.fullmatch(piece)
        found.append(Item(first, run["value"], int(run["times"])) if run else Item(first, piece, 1))
        first += found[-1].times
    return found


def template_arguments(text: str, template: str) -> list[str]:
    """Gives the arguments of a template, from the first place where some text names it."""
    start = text.find(f"{template}<")
    if start < 0:
        return []
    start, depth = start + len(template), 0
    for mark in _MARKS.finditer(text, start):
        depth += {"<": 1, ">": -1}.get(mark[0], 0)
        if depth == 0:
            return split_at_commas(text[start + 1 : mark.start()])
    return []


def value_of(text: str) -> Any:
    """Gives a number, a list or a dict. Any other value, and one that cuda-gdb has cut short, stays as its text."""
    if string := re.fullmatch(r'(?:0x[0-9a-f]+ (?:<.*?> )?)?"([^"\\]*)"', text):
        return string[1]
    if is_struct(text):
        return {name: value_of(member) for name, member in members(text).items()}
    if text.startswith("{") and text.endswith("}") and not text.endswith("...}"):
        return [value_of(item.text) for item in items(text) if item.text for _ in range(item.times)]
    return text if (number := number_in(text)) is None else number
