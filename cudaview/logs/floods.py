"""Tells when a block only repeats the errors of earlier ones, so that a flood of them need not be read line by line."""

from __future__ import annotations

import re
from collections.abc import Callable

_DIGITS = b"0123456789"
_DENSE, _MOST_SHAPES = 20, 50_000  # lines with a cue in a block; different lines
_LOOKS_AGAIN = 256  # blocks. Once a flood is over, searching is quicker than comparing
# Numbers that say who speaks. Each pattern starts with its own text, which makes it quick.
_SPEAKERS = {
    b"[rank": re.compile(rb"\[rank\d+"),
    b"rank=": re.compile(rb"rank=\d+"),
    b"anks ": re.compile(rb"anks \d+"),  # a communicator's size
    b"pid=": re.compile(rb"pid=\d+"),
    b"TP": re.compile(rb"TP\d+"),
    b"\n: ": re.compile(rb"\n *\d+: "),
    b"\n[]": re.compile(rb"\n\[\d+\]"),
    b"]<std": re.compile(rb"\d+\]<std"),
    b"[default": re.compile(rb"\[default\d+"),
}


class Flood:
    def __init__(self, has_cue: Callable[[bytes], bool], numbers_matter: Callable[[bytes], bool]) -> None:
        self._has_cue, self._numbers_matter = has_cue, numbers_matter
        self._shapes: set[bytes] = set()  # lines without their digits
        self._speakers: set[bytes] = set()
        self._is_on, self._blocks = False, 0

    def repeats(self, block: bytes) -> bool:
        self._blocks += 1
        if not self._is_on or not self._blocks % _LOOKS_AGAIN:
            return False
        shapes = set(block.translate(None, _DIGITS).split(b"\n"))
        new = shapes - self._shapes
        return not (new and self._has_cue(b"\n".join(new))) and _speakers(block, shapes) <= self._speakers

    def was_read(self, block: bytes, cues: int) -> None:
        self._is_on = cues >= _DENSE and len(self._shapes) < _MOST_SHAPES
        if self._is_on:
            lines = dict(zip(block.translate(None, _DIGITS).split(b"\n"), block.split(b"\n"), strict=True))
            self._shapes |= {shape for shape in lines.keys() - self._shapes if not self._numbers_matter(lines[shape])}
            self._speakers |= _speakers(block, set(lines))


def _speakers(block: bytes, shapes: set[bytes]) -> set[bytes]:
    text = b"\n" + b"\n".join(shape.lstrip(b" ") for shape in shapes)
    return {speaker for mark, pattern in _SPEAKERS.items() if mark in text for speaker in set(pattern.findall(block))}
