"""The registers that an instruction reads and writes. One that is not understood may read and write them all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

from cudaview.binary.sass import accesses
from cudaview.binary.sass.operands import (
    Constant,
    Descriptor,
    Immediate,
    Instruction,
    Keyword,
    Memory,
    NotUnderstood,
    Operand,
    Predicate,
    Register,
    parse,
)
from cudaview.binary.sass.tensors import tensor_operation

_PREDICATES = 7
EVERY_REGISTER = frozenset(
    f"{kind}{number}"
    for kind, count in {"R": 255, "UR": 255, "P": _PREDICATES, "UP": _PREDICATES}.items()
    for number in range(count)
)


# The mnemonic, and each operand that may be a result. In the forms that are left out, a later mask has a say too.
_RESULTS = re.compile(
    r"(?:@\S+ )?(?!\S*(?:R2U?P|256|MMA))([A-Z][\w.]*(?:[ ,]+U?P\w\b){0,2}(?:[ ,]+U?R[\w.]+)?(?:[ ,]+U?P\w\b){0,2})"
)
_by_results: dict[str, frozenset[str]] = {}
_LONG_INTEGER = ("64", "S64", "U64")


class _Effect(NamedTuple):
    read: frozenset[str]
    written: frozenset[str]


def written(instruction: Instruction) -> frozenset[str]:
    """What an instruction may write. For a call, this leaves out what the function that it calls may write."""
    return _effect(instruction).written


def written_by(text: str) -> frozenset[str]:
    """As `written`, without parsing each line of a long listing: those that begin alike write the same."""
    results = _RESULTS.match(text)
    key = results[1] if results else text
    if key not in _by_results:
        _by_results[key] = written(parse(text))
    return _by_results[key]


def read(instruction: Instruction) -> frozenset[str]:
    """What an instruction may read, with its guard."""
    return _effect(instruction).read


@lru_cache(1 << 16)
def _effect(instruction: Instruction) -> _Effect:
    try:
        return _understood_effect(instruction)
    except NotUnderstood:
        return _Effect(EVERY_REGISTER, EVERY_REGISTER)


def _understood_effect(instruction: Instruction) -> _Effect:
    if not instruction.is_understood:
        raise NotUnderstood
    count = _result_count(instruction)
    widths = _widths(instruction)
    results: set[str] = set()
    sources = _address_registers(instruction)
    for position, operand in enumerate(instruction.operands):
        names = results if position < count else sources
        if isinstance(operand, Register):
            width = next(widths)
            names.update(operand.span(2 if {"64", "F32x2"} & set(operand.suffixes) else width))
        else:
            names.update(_named_in(operand, instruction))
    if instruction.guard:
        sources.add(instruction.guard.name)
    return _Effect(EVERY_REGISTER & sources, EVERY_REGISTER & results)


def _result_count(instruction: Instruction) -> int:
    """How many of the first operands are results."""
    has_halves = instruction.opcode == "LDG" and "256" in instruction.modifiers
    results = re.match("p?rr" if has_halves else instruction.row.results, "".join(map(_letter, instruction.operands)))
    if not results:
        raise NotUnderstood
    return results.end()


def _letter(operand: Operand) -> str:
    if isinstance(operand, Predicate):
        return "p"
    return "r" if isinstance(operand, Register) else "-"


def _named_in(operand: Operand, instruction: Instruction) -> tuple[str, ...]:
    """The registers of any operand but a plain register or an address."""
    if isinstance(operand, Predicate):
        return (operand.name,)
    if isinstance(operand, Constant):
        bank = operand.bank.span(2) if isinstance(operand.bank, Register) else ()
        return (*bank, *(operand.index.span(1) if operand.index else ()))
    if isinstance(operand, Memory):
        return operand.descriptor.span(2) if operand.descriptor else ()
    if isinstance(operand, Descriptor):
        matrices = 4 if instruction.opcode.endswith("GMMA") else 2
        return operand.register.span({"desc": 2, "gdesc": matrices}.get(operand.kind, 1))
    if isinstance(operand, Keyword) and operand.text in ("PR", "UPR"):
        last = instruction.operands[-1]
        chosen = last.value if isinstance(last, Immediate) else -1
        return tuple(f"{operand.text.removesuffix('R')}{n}" for n in range(_PREDICATES) if chosen >> n & 1)
    return ()


def _address_registers(instruction: Instruction) -> set[str]:
    places = [operand for operand in instruction.operands if isinstance(operand, Memory)]
    if not places:
        return set()
    if ends := accesses.accesses(instruction):
        pairs = (part.span(2) for place in places for part in place.registers if "64" in part.suffixes)
        return set().union(*(end.registers for end in ends), *pairs)
    if operation := tensor_operation(instruction):
        return operation.registers
    if instruction.opcode not in ("CCTL", "CCTLL", "QSPC"):  # these name an address, and touch nothing there
        raise NotUnderstood
    is_long = "E" in instruction.modifiers
    parts = [part for place in places for part in place.registers]
    return {name for part in parts for name in part.span(2 if is_long and "U32" not in part.suffixes else 1)}


def _widths(instruction: Instruction) -> Iterator[int]:
    """Gives how many words each register operand has, in order."""
    *first, rest = _width_pattern(instruction)
    return chain(first, repeat(rest))


def _width_pattern(instruction: Instruction) -> tuple[int, ...]:
    modifiers = instruction.modifiers
    words = 2 if any(word in _LONG_INTEGER for word in modifiers) else 1
    match instruction.row.widths:
        case tuple(widths):
            return widths
        case "word":
            return (words,)
        case "match":
            return 1, words
        case "clock":
            return (1 if "32" in modifiers else 2,)
        case "data":
            size = accesses.data_bytes(instruction)
            return (min(max(size // 4, 1), 4),) if size != 32 else _halves(instruction)
        case "multiply":
            is_wide = "WIDE" in modifiers
            return _multiply_widths(instruction, 2 if is_wide else 1) if is_wide or "HI" in modifiers else (1,)
        case "convert":
            floats = [2 if word == "F64" else 1 for word in modifiers if re.fullmatch("B?F(16|32|64)", word)] or [1]
            from_to = {"F2I": (words, floats[0]), "I2F": (floats[0], words)}
            return from_to.get(instruction.opcode.removeprefix("U"), (floats[0], floats[-1]))
        case "product":
            return _product_widths(instruction)
        case "tensor memory":
            return (_tensor_memory_words(modifiers),)
    raise NotUnderstood


def _halves(instruction: Instruction) -> tuple[int, ...]:
    # An access of 32 bytes names two halves, the upper first. A mask may leave out words at either end of each.
    last = instruction.operands[-1] if instruction.operands else None
    words = last.value if isinstance(last, Immediate) else 0xFF
    return tuple(len(f"{half:04b}".strip("0")) for half in (words >> 4 & 0xF, words & 0xF))


def _multiply_widths(instruction: Instruction, result: int) -> tuple[int, ...]:
    """The addend, which is the last value, has two words. A factor need not be a register."""
    values = [operand for operand in instruction.operands if not isinstance(operand, Predicate)]
    if len(values) != 4:
        raise NotUnderstood
    return tuple(width for width, value in zip((result, 1, 1, 2), values, strict=True) if isinstance(value, Register))


def _tensor_memory_words(modifiers: tuple[str, ...]) -> int:
    words = 1
    for word in modifiers:
        if re.fullmatch("x[0-9]{1,3}", word):
            words *= int(word.removeprefix("x"))
        elif word in ("16dp128bit", "16dp256bit"):
            words *= 2 if word == "16dp128bit" else 4
        elif not re.fullmatch(r"32dp32bit|16dp64bit|16dp32bit_t\d+_t\d+|(UN)?PACK16BIT|EXPAND16BIT", word):
            raise NotUnderstood
    return min(words, 255)


def _product_widths(instruction: Instruction) -> tuple[int, ...]:
    # D = A * B + C. Each matrix is spread evenly over a warp, or over the four warps of a warpgroup.
    opcode, (shape, *types) = instruction.opcode, instruction.modifiers or ("",)
    sides = re.fullmatch(r"(16|8|64)x?(8|[0-9]{2,3}(?=x))x?([0-9]{1,3})", shape)
    if not sides or "SP" in types or not (types or opcode == "DMMA"):
        raise NotUnderstood
    rows, columns, depth = map(int, sides.groups())
    if opcode.endswith("GMMA"):
        total = min(columns // (4 if types[0] == "F16" else 2), 255)
        is_in_registers = len(instruction.operands) > 1 and isinstance(instruction.operands[1], Register)
        return (total, 4, total) if is_in_registers else (total,)
    is_fp8 = rows == 16 and types[:1] == ["F32"] and set(types[1:]) <= {"E4M3", "E5M2"}
    if opcode == "DMMA":
        factor_bits, total_bits = 64, 64
    elif opcode == "HMMA" and rows == 16:
        factor_bits, total_bits = 32 if "TF32" in types else 16, 16 if types[0] == "F16" else 32
    elif (opcode == "IMMA" and types[0] in ("S8", "U8")) or (opcode == "QMMA" and is_fp8):
        factor_bits, total_bits = 8, 32
    else:
        raise NotUnderstood
    warp_bits = 32 * 32
    total = rows * columns * total_bits // warp_bits
    return total, rows * depth * factor_bits // warp_bits, depth * columns * factor_bits // warp_bits, total
