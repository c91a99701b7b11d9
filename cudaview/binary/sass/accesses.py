"""The memory that a lane touches in a load, a store or an atomic. A form that is not wholly understood is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from cudaview.binary.sass.operands import Constant, Instruction, Memory, Predicate, Register, parse

Verb = Literal["reads", "writes", "atomically updates"]
# A cluster address is a shared one whose top byte may name another block of the cluster.
Space = Literal["global", "generic", "shared", "local", "constant", "cluster"]

_PLAIN: dict[str, tuple[Verb, Space]] = {
    "LD": ("reads", "generic"),
    "LDG": ("reads", "global"),
    "LDGMC": ("reads", "global"),
    "LDL": ("reads", "local"),
    "LDS": ("reads", "shared"),
    "LDSM": ("reads", "shared"),
    "ST": ("writes", "generic"),
    "STG": ("writes", "global"),
    "STL": ("writes", "local"),
    "STS": ("writes", "shared"),
    "STSM": ("writes", "shared"),
    "ATOM": ("atomically updates", "generic"),
    "ATOMG": ("atomically updates", "global"),
    "ATOMS": ("atomically updates", "shared"),
    "RED": ("atomically updates", "generic"),
    "REDG": ("atomically updates", "global"),
}
_CONSTANT_LOADS = ("LDC", "LDCU", "ULDC")
_MATRIX_ROW, _MBARRIER = 16, 8  # bytes
_BITS = re.compile(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x([248]))?")
# Ordering, caching, rounding and the operation of an atomic: none changes the address or the size.
_NEUTRAL = re.compile(
    r"E|STRONG|WEAK|MMIO|CONSTANT|PRIVATE|CTA|SM|GPU|SYS|VC|E[FLNU]|LU|NA|U|E[FLN]L2|LTC(64|128|256)B|BYPASS|ZFILL|"
    r"ADD|MIN|MAX|INC|DEC|AND|OR|XOR|EXCH|CAS|CAST|SPIN|POPC|F32ADD|HPADD|FTZ|RN"
)
_MATRIX_SHAPE = re.compile(r"16\.MT?88(\.[24])?")


class Term(NamedTuple):
    register: str
    wide: bool  # with the next register as its upper half
    scale: int = 1

    @property
    def registers(self) -> tuple[str, ...]:
        return Register(self.register).span(2 if self.wide else 1)


class Access(NamedTuple):
    verb: Verb
    size: int  # in bytes, for one lane; the address must be a multiple of it
    space: Space
    terms: tuple[Term, ...]
    offset: int
    guard: Predicate | None = None
    mask: Predicate | None = None  # of a cp.async: where it is false, the lane reads nothing and stores zeros
    is_partial: bool = False  # a cp.async that keeps, in the low bits of its address, how many bytes to leave out
    is_mbarrier: bool = False

    @property
    def registers(self) -> set[str]:
        """Those that make the address."""
        return {name for term in self.terms for name in term.registers}

    @property
    def conditions(self) -> tuple[Predicate, ...]:
        """A lane touches the memory only if all of these hold. PT is left out, and !PT is not."""
        return tuple(test for test in (self.guard, self.mask) if test and (test.negated or not test.is_constant))

    def happens(self, registers: Mapping[str, int]) -> bool:
        """Whether a lane with these predicates touches the memory."""
        return all((test.is_constant or bool(registers[test.name])) != test.negated for test in self.conditions)

    def address(self, registers: Mapping[str, int]) -> int:
        """Where a lane with these registers touches the memory."""
        total = self.offset
        for term in self.terms:
            total += term.scale * sum(registers[name] << 32 * n for n, name in enumerate(term.registers))
        total %= 1 << 64 if self.space in ("global", "generic") else 1 << 32
        return total - total % self.size if self.is_partial else total


class _Refused(Exception):
    """Some part of the instruction is not understood."""


def access(text: str, prefer_shared: bool = False) -> Access | None:
    """The memory that an instruction touches. Of a cp.async it is the global end, unless told otherwise."""
    ends = accesses(text)
    if prefer_shared:
        ends = tuple(end for end in ends if end.space == "shared") or ends
    return ends[0] if ends else None


@lru_cache(1 << 14)
def accesses(text: str) -> tuple[Access, ...]:
    """Each place that an instruction touches, the main one first. `tensors` has those that work for a whole warp."""
    instruction = parse(text)
    if not instruction:
        return ()
    try:
        return tuple(end._replace(guard=instruction.guard) for end in _ends(instruction))
    except _Refused:
        return ()


def data_bytes(instruction: Instruction) -> int | None:
    """How many bytes of a lane's registers a memory instruction moves. None if a modifier is not understood."""
    if instruction.opcode in ("LDSM", "STSM"):
        shape = _MATRIX_SHAPE.fullmatch(".".join(instruction.modifiers))
        return 4 * int((shape[1] or ".1").removeprefix(".")) if shape else None
    sizes = [_BITS.fullmatch(word) for word in instruction.modifiers if not _NEUTRAL.fullmatch(word)]
    if not sizes:
        return 4
    if len(sizes) > 1 or not sizes[0]:
        return None
    return int(sizes[0][1]) // 8 * int(sizes[0][2] or 1)


def _ends(instruction: Instruction) -> list[Access]:
    opcode = instruction.opcode
    places = [operand for operand in instruction.operands if isinstance(operand, Memory)]
    if opcode in _CONSTANT_LOADS:
        return _indexed_constant(instruction)
    if opcode == "LDGSTS" and len(places) == 2:
        return _async_copy(instruction, *places)
    if len(places) != 1:
        return []
    if opcode in _PLAIN:
        verb, space = _PLAIN[opcode]
        size = _size(instruction)
        size = _MATRIX_ROW if opcode in ("LDSM", "STSM") else size
        is_long = space in ("global", "generic") and "E" in instruction.modifiers
        return [Access(verb, size, space, _terms(places[0], is_long), places[0].offset)]
    if opcode in ("STAS", "REDAS"):
        return _store_to_cluster(instruction, places[0])
    if opcode in ("SYNCS", "ARRIVES", "UTCBAR"):
        return [_mbarrier(instruction, places[0])]
    return []


def _size(instruction: Instruction) -> int:
    size = data_bytes(instruction)
    if size is None:
        raise _Refused
    return size


def _terms(place: Memory, is_long: bool) -> tuple[Term, ...]:
    terms = []
    for part in place.registers:
        if part.suffixes not in ((), ("64",), ("U32",), ("X4",), ("X8",), ("X16",)):
            raise _Refused
        suffix = "".join(part.suffixes)
        if suffix == "64" and not is_long:
            raise _Refused
        is_wide = is_long and suffix in ("", "64")
        if not part.is_zero:
            terms.append(Term(part.name, is_wide, int(suffix.removeprefix("X")) if suffix.startswith("X") else 1))
    return tuple(terms)


def _indexed_constant(instruction: Instruction) -> list[Access]:
    """Without an index, a constant is an operand like any other and cannot fault."""
    source = instruction.operands[-1] if instruction.operands else None
    if not isinstance(source, Constant) or not source.index or source.index.is_zero:
        return []
    return [Access("reads", _size(instruction), "constant", _terms(Memory((source.index,)), False), source.offset)]


def _async_copy(instruction: Instruction, target: Memory, source: Memory) -> list[Access]:
    mask = instruction.operands[2] if len(instruction.operands) == 3 else None
    if len(instruction.operands) > 3 or not isinstance(mask, Predicate | None):
        raise _Refused
    size, is_partial = _size(instruction), "ZFILL" in instruction.modifiers
    terms = _terms(source, "E" in instruction.modifiers)
    return [
        Access("reads", size, "global", terms, source.offset, mask=mask, is_partial=is_partial),
        Access("writes", size, "shared", _terms(target, False), target.offset),
    ]


def _store_to_cluster(instruction: Instruction, place: Memory) -> list[Access]:
    """Its pair of registers is no long address: the first says where to store, and the second names an mbarrier."""
    if len(place.registers) != 1 or place.registers[0].suffixes != ("64",) or place.registers[0].is_zero:
        raise _Refused
    target, barrier = place.registers[0].span(2)
    verb: Verb = "writes" if instruction.opcode == "STAS" else "atomically updates"
    store = Access(verb, _size(instruction), "cluster", (Term(target, False),), place.offset)
    if place.offset:  # whether it moves the mbarrier too is not known
        return [store]
    return [store, Access("atomically updates", _MBARRIER, "cluster", (Term(barrier, False),), 0, is_mbarrier=True)]


def _mbarrier(instruction: Instruction, place: Memory) -> Access:
    step = instruction.modifiers[0] if instruction.modifiers else ""
    verbs: dict[str, Verb] = {"PHASECHK": "reads", "EXCH": "writes", "CCTL": "writes", "ARRIVE": "atomically updates"}
    if instruction.opcode == "SYNCS" and step not in verbs:
        raise _Refused
    # An arrival that gives no result may go to another block, and so may a commit of tensor-core work.
    space: Space = "cluster" if "RED" in instruction.modifiers or instruction.opcode == "UTCBAR" else "shared"
    verb = verbs[step] if instruction.opcode == "SYNCS" else "atomically updates"
    return Access(verb, _MBARRIER, space, _terms(place, False), place.offset, is_mbarrier=True)
