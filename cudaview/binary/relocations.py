"""Tells that two functions are one, loaded at different addresses, and gives the text of one from the other's.

The driver writes addresses into the code: halves of them into MOV and UMOV, and whole ones into absolute calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudaview.model.program import SASS_BYTES

_MOV, _UMOV, _CALL_ABS = 0x802, 0x882, 0x943  # the low 12 bits, in the forms that take a number
_LOW_BYTES = {opcode & 0xFF for opcode in (_MOV, _UMOV, _CALL_ABS)}
_KNOWN_ARCHITECTURES = range(70, 130)


class _Field(NamedTuple):
    """Some bits of an instruction that hold some bits of its number."""

    start: int
    width: int
    shift: int  # where they go in the number

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.start


_IMMEDIATE = (_Field(32, 32, 0),)
_TARGET_BEFORE_HOPPER = (_Field(34, 46, 2),)
_TARGET = (_Field(16, 8, 2), _Field(34, 46, 10))


class Skeleton(NamedTuple):
    """A function's bytes, apart from the numbers that could be addresses."""

    code: bytes  # with zeros in their place
    numbers: dict[int, int]  # by the instruction's position


def skeleton(architecture: int, code: bytes) -> Skeleton:
    if architecture not in _KNOWN_ARCHITECTURES:
        return Skeleton(code, {})
    target = _TARGET if architecture >= 90 else _TARGET_BEFORE_HOPPER
    fields_of = {_MOV: _IMMEDIATE, _UMOV: _IMMEDIATE, _CALL_ABS: target}
    bare, numbers = bytearray(code), dict[int, int]()
    for position, low_byte in enumerate(code[: len(code) - SASS_BYTES + 1 : SASS_BYTES]):
        if low_byte not in _LOW_BYTES:
            continue
        place = slice(position * SASS_BYTES, (position + 1) * SASS_BYTES)
        word = int.from_bytes(code[place], "little")
        for field in fields_of.get(word & 0xFFF, ()):
            numbers[position] = numbers.get(position, 0) | (word & field.mask) >> field.start << field.shift
            word &= ~field.mask
        bare[place] = word.to_bytes(SASS_BYTES, "little")
    return Skeleton(bytes(bare), numbers)


def renumbered(texts: Sequence[str], old: dict[int, int], new: dict[int, int]) -> dict[int, str] | None:
    """The texts that differ in another copy. None unless each ends with the number that we read, and has no other."""
    changed = {}
    for position, number in new.items():
        if number != old[position]:
            before, _, last = texts[position].rpartition(" ")
            if last != hex(old[position]) or "0x" in before:
                return None
            changed[position] = f"{before} {number:#x}"
    return changed
