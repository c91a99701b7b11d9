"""What an instruction does, from its text. Where the text leaves doubt, the answer is the cautious one."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_WRITES_NOTHING = re.compile(
    r"(ST[GLS]?|REDG?|LDGSTS|BRA|BRX|JMP|CALL|RET|EXIT|BAR|BSSY|BSYNC|BREAK|WARPSYNC|NOP|YIELD|MEMBAR|ERRBAR|CGAERRBAR"
    r"|DEPBAR|LDGDEPBAR|NANOSLEEP|CCTL|ENDCOLLECTIVE)$"
)
_ACCESS = re.compile(r"(?:(?P<reads>LD)|(?P<writes>ST)|ATOM|RED)(?P<space>[GLS]?)(?:M|STS)?$")
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "S64": 8, "U64": 8, "128": 16, "256": 32}
_SPACES = {"": "generic", "G": "global", "L": "local", "S": "shared"}
_REGISTER = re.compile(r"\b(U?[RP])(\d+)(\.64)?")


class Decoded(NamedTuple):
    guard: str  # such as !P0
    name: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


class Term(NamedTuple):
    register: str
    wide: bool  # with the next register as its upper half
    scale: int = 1


class Access(NamedTuple):
    verb: str
    size: int
    space: str
    terms: tuple[Term, ...]
    offset: int

    @property
    def registers(self) -> set[str]:
        return {name for term in self.terms for name in _span(term.register, 1 + term.wide)}


@lru_cache(1 << 16)
def decoded(text: str) -> Decoded:
    match = re.match(r"\s*(?:@(\S+)\s+)?([\w.]*)\s*(.*)", text)
    assert match
    name, *modifiers = match[2].split(".")
    operands = tuple(filter(None, re.split(r",\s*", match[3].replace(".reuse", "").strip())))
    return Decoded(match[1] or "", name, tuple(modifiers), operands)


def _span(register: str, count: int) -> list[str]:
    kind = register.rstrip("0123456789")
    return [f"{kind}{int(register[len(kind) :]) + n}" for n in range(count)]


def access(text: str, prefer_shared: bool = False) -> Access | None:
    """The memory that a load, store or atomic touches. An asynchronous copy has a global end and a shared one."""
    _, name, modifiers, operands = decoded(text)
    places = [found[1] for operand in operands if (found := re.search(r"\[([^\[\]]*)\]$", operand))]
    if not (kind := _ACCESS.match(name)) or not places:
        return None
    verb = "reads" if kind["reads"] else "writes" if kind["writes"] else "atomically updates"
    space, place = _SPACES[kind["space"]], places[-1]
    if name == "LDGSTS" and prefer_shared:
        verb, space, place = "writes", "shared", places[0]
    size = 16 if name in ("LDSM", "STSM") else next((_SIZES[one] for one in modifiers if one in _SIZES), 4)
    size *= next((int(one[-1]) for one in modifiers if re.fullmatch(r"F32x[24]", one)), 1)
    terms, offset, parts = [], 0, place.split("+")
    is_long = space in ("generic", "global") and "E" in modifiers
    for part in parts:
        if re.fullmatch(r"-?0x[0-9a-f]+", part):
            offset += int(part, 16)
        elif term := re.fullmatch(r"(U?R\d{1,3})(?:\.(64|U32|X(?:4|8|16)))?", part):
            others_long = term[1][0] == "U" and any(re.fullmatch(r"R\d+(\.64)?", other) for other in parts)
            scale = int(term[2][1:]) if term[2] and term[2][0] == "X" else 1
            terms.append(Term(term[1], term[2] == "64" or (is_long and not term[2] and not others_long), scale))
        elif not re.match(r"U?RZ", part):
            return None
    return Access(verb, size, space, tuple(terms), offset)


def _width(name: str, modifiers: tuple[str, ...]) -> int:
    if "GMMA" in name or name == "LDTM":
        return 256
    if "256" in modifiers:
        return 8
    if "128" in modifiers or name.endswith("MMA") or name in ("LDSM", "TEX", "TLD", "TLD4", "TXD", "SULD"):
        return 4
    doubles = name in ("DADD", "DMUL", "DFMA") or (name == "CS2R" and "32" not in modifiers)
    return 2 if doubles or (name != "SHF" and {"64", "WIDE", "F64", "S64", "U64"} & set(modifiers)) else 1


def _destinations(text: str) -> int:
    """How many of the first operands are results: predicates, a register, and then the predicates of its carry."""
    _, name, _, operands = decoded(text)
    kinds = "".join(
        "p" if re.fullmatch(r"U?P[\dT]", one) else "r" if re.fullmatch(r"U?R(\d+|Z)", one) else "-" for one in operands
    )
    if _WRITES_NOTHING.match(name):
        return 0
    results = re.match("p{1,2}" if name.endswith(("SETP", "PLOP3")) else "p{0,2}r?p{0,2}", kinds)
    return results.end() if results else 0


def written(text: str) -> set[str]:
    _, name, modifiers, operands = decoded(text)
    if name == "R2P":
        return set(_span("P0", 7))
    results = [one for one in operands[: _destinations(text)] if one[-1].isdigit()]
    return {part for one in results for part in _span(one, _width(name, modifiers) if "R" in one else 1)}


def read(text: str) -> set[str]:
    guard, name, modifiers, operands = decoded(text)
    width = 1 if _ACCESS.match(name) else min(2, _width(name, modifiers))
    sources = _REGISTER.findall(" ".join([guard, *operands[_destinations(text) :]]))
    named = {part for kind, n, pair in sources for part in _span(kind + n, 2 if pair else width if "R" in kind else 1)}
    return named | (touched.registers if (touched := access(text)) else set())


def is_block_barrier(text: str) -> bool:
    """One that waits for the whole block. BAR.ARV, a guarded one and one with a count of threads need not."""
    guard, name, modifiers, operands = decoded(text)
    counts = [operand for operand in operands if "P" not in operand]
    return name == "BAR" and not guard and modifiers[:1] in (("SYNC",), ("RED",)) and len(counts) == 1


def blocks(text: str) -> bool:
    return bool(re.match(r"(BAR\.(SYNC|RED)|WARPSYNC)\b", text))


def lane_mask(text: str) -> int | str | None:
    """The lanes that a WARPSYNC names: a number, or the register that holds it."""
    guard, name, modifiers, operands = decoded(text)
    if name != "WARPSYNC" or guard:
        return None
    if "ALL" in modifiers:
        return 0xFFFFFFFF
    first = operands[0] if operands else ""
    return int(first, 16) if re.fullmatch("0x[0-9a-f]+", first) else first if re.fullmatch(r"R\d+", first) else None
