"""The memory that a lane touches in a load, a store or an atomic. A form that is not wholly understood is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from cudaview.binary.sass.opcodes import Space, Trait, Verb
from cudaview.binary.sass.operands import Constant, Instruction, Memory, NotUnderstood, Predicate, Register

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

    def address(self, registers: Mapping[str, int]) -> int:
        """Where a lane with these registers touches the memory."""
        total = self.offset
        for term in self.terms:
            total += term.scale * sum(registers[name] << 32 * n for n, name in enumerate(term.registers))
        total %= 1 << 64 if self.space in ("global", "generic") else 1 << 32
        return total - total % self.size if self.is_partial else total


def access_of(instruction: Instruction, prefer_shared: bool = False) -> Access | None:
    """The memory that an instruction touches. Of a cp.async it is the global end, unless told otherwise."""
    ends = accesses(instruction)
    if prefer_shared:
        ends = tuple(end for end in ends if end.space == "shared") or ends
    return ends[0] if ends else None


@lru_cache(1 << 14)
def accesses(instruction: Instruction) -> tuple[Access, ...]:
    """Each place that an instruction touches, the main one first. `tensors` has those that work for a whole warp."""
    try:
        return tuple(end._replace(guard=instruction.guard) for end in ends_of(instruction))
    except NotUnderstood:
        return ()


def data_registers(instruction: Instruction) -> tuple[str, ...]:
    """Gives the registers that a plain load fills, or that a plain store empties."""
    place, data = access_of(instruction), [operand for operand in instruction.operands if isinstance(operand, Register)]
    return data[0].span(max(1, place.size // 4)) if place and len(data) == 1 else ()


def stack_slots(instruction: Instruction) -> dict[str, str]:
    """Gives the register of each slot, for a load or a store of whole words at a fixed place on the stack."""
    place = access_of(instruction)
    if not place or place.space != "local" or place.terms != (Term("R1", False),) or place.size < 4:
        return {}
    return {f"slot {place.offset + 4 * position}": name for position, name in enumerate(data_registers(instruction))}


def is_volatile(instruction: Instruction) -> bool:
    """Whether an access is marked as one that other threads may see, or change. One to shared memory never is."""
    return not {"STRONG", "MMIO"}.isdisjoint(instruction.modifiers)


def data_bytes(instruction: Instruction) -> int:
    """Gives how many bytes of a lane's registers a memory instruction moves."""
    if instruction.opcode in ("LDSM", "STSM"):
        if not (shape := _MATRIX_SHAPE.fullmatch(".".join(instruction.modifiers))):
            raise NotUnderstood
        return 4 * int((shape[1] or ".1").removeprefix("."))
    sizes = [_BITS.fullmatch(word) for word in instruction.modifiers if not _NEUTRAL.fullmatch(word)]
    if not sizes:
        return 4
    if len(sizes) > 1 or not sizes[0]:
        raise NotUnderstood
    return int(sizes[0][1]) // 8 * int(sizes[0][2] or 1)


def ends_of(instruction: Instruction) -> list[Access]:
    """As `accesses`, without the guard. It raises where that gives nothing for a form that is not understood."""
    places = [operand for operand in instruction.operands if isinstance(operand, Memory)]
    if not instruction.row.memory:
        return []
    verb, space = instruction.row.memory
    if space == "constant":
        return _indexed_constant(instruction)
    if len(places) != 1 + (instruction.opcode == "LDGSTS"):
        raise NotUnderstood
    if len(places) == 2:
        return _async_copy(instruction, *places)
    (place,) = places
    if instruction.has(Trait.COUNTS_BYTES):
        return _store_to_cluster(instruction, verb, place)
    if instruction.row.widths != "data":
        space = "cluster" if "RED" in instruction.modifiers else space  # an arrival with no result may go there
        return [Access(verb, _MBARRIER, space, terms_of(place, False), place.offset, is_mbarrier=True)]
    size, is_long = data_bytes(instruction), space in ("global", "generic") and "E" in instruction.modifiers
    size = _MATRIX_ROW if instruction.opcode in ("LDSM", "STSM") else size
    return [Access(verb, size, space, terms_of(place, is_long), place.offset)]


def terms_of(place: Memory, is_long: bool) -> tuple[Term, ...]:
    terms = []
    for part in place.registers:
        suffix = ".".join(part.suffixes)
        if suffix not in ("", "64", "U32", "X4", "X8", "X16") or (suffix == "64" and not is_long):
            raise NotUnderstood
        if not part.is_zero:
            scale = int(suffix.removeprefix("X")) if suffix.startswith("X") else 1
            terms.append(Term(part.name, is_long and suffix in ("", "64"), scale))
    return tuple(terms)


def _indexed_constant(instruction: Instruction) -> list[Access]:
    # Without an index, a constant is an operand like any other and cannot fault.
    source = instruction.operands[-1] if instruction.operands else None
    if not isinstance(source, Constant) or not source.index or source.index.is_zero:
        return []
    return [
        Access("reads", data_bytes(instruction), "constant", terms_of(Memory((source.index,)), False), source.offset)
    ]


def _async_copy(instruction: Instruction, target: Memory, source: Memory) -> list[Access]:
    mask = instruction.operands[2] if len(instruction.operands) == 3 else None
    if len(instruction.operands) > 3 or not isinstance(mask, Predicate | None):
        raise NotUnderstood
    size, is_partial = data_bytes(instruction), "ZFILL" in instruction.modifiers
    terms = terms_of(source, "E" in instruction.modifiers)
    return [
        Access("reads", size, "global", terms, source.offset, mask=mask, is_partial=is_partial),
        Access("writes", size, "shared", terms_of(target, False), target.offset),
    ]


def _store_to_cluster(instruction: Instruction, verb: Verb, place: Memory) -> list[Access]:
    # Its pair of registers is no long address: the first says where to store, and the second names an mbarrier.
    if len(place.registers) != 1 or place.registers[0].suffixes != ("64",) or place.registers[0].is_zero:
        raise NotUnderstood
    target, barrier = place.registers[0].span(2)
    store = Access(verb, data_bytes(instruction), "cluster", (Term(target, False),), place.offset)
    if place.offset:  # whether it moves the mbarrier too is not known
        return [store]
    return [store, Access("atomically updates", _MBARRIER, "cluster", (Term(barrier, False),), 0, is_mbarrier=True)]
