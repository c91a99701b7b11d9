"""What an instruction does, from its text. Where the text leaves doubt, the answer is the cautious one."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from cudaview.binary.sass.accesses import Access as Access
from cudaview.binary.sass.accesses import Term as Term
from cudaview.binary.sass.accesses import access as access
from cudaview.binary.sass.registers import read as read
from cudaview.binary.sass.registers import written as written


class Decoded(NamedTuple):
    guard: str  # such as !P0
    name: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


@lru_cache(1 << 16)
def decoded(text: str) -> Decoded:
    match = re.match(r"\s*(?:@(\S+)\s+)?([\w.]*)\s*(.*)", text)
    assert match
    name, *modifiers = match[2].split(".")
    operands = tuple(filter(None, re.split(r",\s*", match[3].replace(".reuse", "").strip())))
    return Decoded(match[1] or "", name, tuple(modifiers), operands)


def is_block_barrier(text: str) -> bool:
    """One that waits for the whole block. BAR.ARV, a guarded one and one with a count of threads need not."""
    guard, name, modifiers, operands = decoded(text)
    counts = [operand for operand in operands if "P" not in operand]
    return name == "BAR" and not guard and modifiers[:1] in (("SYNC",), ("RED",)) and len(counts) == 1


def blocks(text: str) -> bool:
    return bool(re.match(r"(BAR\.(SYNC|RED)|WARPSYNC)\b", text))


def lane_mask(text: str) -> int | str | None:
    """The lanes that a WARPSYNC names: a number, or the register that holds it."""
    _, name, modifiers, operands = decoded(text)
    if name != "WARPSYNC":
        return None
    if "ALL" in modifiers:
        return 0xFFFFFFFF
    first = operands[0] if operands else ""
    return int(first, 16) if re.fullmatch("0x[0-9a-f]+", first) else first if re.fullmatch(r"R\d+", first) else None
