"""What the common messages of Python, its libraries and compilers mean, from messages.tsv."""

from __future__ import annotations

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Message(NamedTuple):
    name: str
    action: str  # for a scheduler. Empty where the message does not tell
    pattern: str  # its first group that matches stands for `{}` in the words
    meaning: str
    fix: str


@cache
def _table() -> dict[str, Message]:
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        return {row["name"]: Message(**row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


def message_named(name: str) -> Message:
    return _table()[name]


def message_in(text: str) -> tuple[Message, str] | None:
    """Gives the first row that matches, and what it names."""
    for message in _table().values():
        if match := re.search(message.pattern, text):
            return message, next(filter(None, match.groups()), "")
    return None
