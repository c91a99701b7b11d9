"""The floating-point instructions, as functions of whatever holds a warp's registers.

They work in double precision, and then round. MUFU is more exact here than on a GPU.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from cudaview.binary.sass.operands import Constant, Float, Instruction, NotUnderstood, Operand, Predicate, Register
from cudaview.binary.sass.semantics.effects import double_word, float_bits, names, require, truth, word
from cudaview.binary.sass.semantics.evaluation import LANES, Lanes, in_every_lane
from cudaview.binary.sass.semantics.expressions import Expression, Number
from cudaview.binary.sass.semantics.reals import Reals, decode, encode, flushed, fused, sum_to_odd

Read = Callable[[Any], Lanes]
Reader = Callable[[Expression], Read]  # compiles an expression, for some kind of warp

_WORD, _SIGN = np.uint64(0xFFFFFFFF), np.uint64(1 << 31)
_SCALES = {"D2": 1 / 2, "D4": 1 / 4, "D8": 1 / 8, "M2": 2, "M4": 4, "M8": 8}
_ROUNDINGS = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_RELATIONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_JOINERS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_FUNCTIONS: dict[str, Callable[[Reals], Reals]] = {
    "RCP": np.reciprocal,
    "RSQ": lambda value: 1 / np.sqrt(value),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "TANH": np.tanh,
    "SIN": lambda turns: np.sin(2 * np.pi * turns),
    "COS": lambda turns: np.cos(2 * np.pi * turns),
}
_SHIFTS = {(): 0, ("B0",): 0, ("H0",): 0, ("B1",): 8, ("B2",): 16, ("H1",): 16, ("B3",): 24}
_HALVES = {(): (0, 16), ("H1_H0",): (0, 16), ("H0_H0",): (0, 0), ("H1_H1",): (16, 16)}
_MODIFIERS = re.compile(
    r"FTZ|SAT|RELU|R[NMPZ]|[DM][248]|MMA|BF16_V2|B?F(16|32|64)|TF32|[SU](8|16|32|64)|TRUNC|FLOOR|CEIL|NTZ|NAN|NUM|BF|BM|32I|"
    r"(LT|LE|GT|GE|EQ|NE)U?|AND|OR|XOR|MIN|MAX|DIVIDE|PACK_(AB|B|AB_MERGE_C)|UNPACK_B|SATFINITE|E4M3|E5M2|"
    r"RCP(64H)?|RSQ(64H)?|SQRT|EX2|LG2|TANH|SIN|COS"
)


class Source(NamedTuple):
    """One number that an instruction works on."""

    read: Callable[[Any], Reals]
    operand: Operand
    kind: str
    shift: int = 0  # in bits, from the start of its register


class Computation(NamedTuple):
    """What an instruction writes. NumPy's warnings must be off while it runs."""

    results: tuple[str, ...]
    compute: Callable[[Any], Sequence[Lanes]]
    inputs: Sequence[Sequence[Source]] = ()  # for each number that it gives, from the lowest bits up
    kind: str = ""  # of the numbers that it gives. Those of 16 bits come two to a register.


def computation(instruction: Instruction, reader: Reader) -> Computation | None:
    """Gives None for an instruction that is of another family, or is not wholly understood."""
    compile_ = _COMPILERS.get(instruction.opcode.removeprefix("U").removesuffix("32I"))
    if not compile_ or not instruction.is_understood or not all(map(_MODIFIERS.fullmatch, instruction.modifiers)):
        return None
    try:
        return compile_(instruction, reader)
    except (NotUnderstood, ValueError, LookupError):  # other operands than any known form has
        return None


def _source(operand: Operand, kind: str, reader: Reader, shift: int = 0, flushes: bool = False) -> Source:
    if isinstance(operand, Float):
        constant = np.full(LANES, operand.value)
        constant = constant if kind[0] in "SU" else decode(encode(constant, kind), kind)
        return Source(lambda warp: constant, operand, kind)
    signs = operand if isinstance(operand, Register | Constant) else Register("RZ")
    plain = replace(signs, negated=False, absolute=False, suffixes=()) if signs is operand else operand
    bits, distance = reader(double_word(plain) if kind.endswith("64") else word(plain)), np.uint64(shift)

    def read(warp: Any) -> Reals:
        values = decode(bits(warp) >> distance if shift else bits(warp), kind)
        if signs.absolute:
            values = abs(values)
        if flushes:
            values = flushed(values)
        return -values if signs.negated else values

    is_plain = not (shift or signs.absolute or flushes or signs.negated)
    return Source((lambda warp: decode(bits(warp), kind)) if is_plain else read, operand, kind, shift)


def _giving(result: Operand, compute: Read, inputs: Sequence[Sequence[Source]], kind: str) -> Computation:
    if not kind.endswith("64"):
        return Computation(names(result), lambda warp: (compute(warp),), inputs, kind)

    def both_words(warp: Any) -> tuple[Lanes, Lanes]:
        bits = compute(warp)
        return bits & _WORD, bits >> np.uint64(32)

    return Computation(names(result, 2), both_words, inputs, kind)


def _precision(instruction: Instruction) -> str:
    return "F64" if instruction.opcode.startswith("D") else "F32"


def _rule(instruction: Instruction, kind: str) -> Callable[..., Reals]:
    """Gives the sum, the product or both, clamped as the modifiers ask, and ready to be rounded."""
    modifiers, name = instruction.modifiers, next(each for each in ("ADD", "MUL", "FMA") if each in instruction.opcode)
    is_directed = not {"RM", "RP", "RZ"}.isdisjoint(modifiers)
    rules: dict[str, Callable[..., Reals]] = {
        "ADD": sum_to_odd if is_directed and kind != "F64" else operator.add,
        "MUL": operator.mul,
        "FMA": fused if kind == "F64" else lambda left, right, addend: sum_to_odd(left * right, addend),
    }
    rule, scale = rules[name], next((_SCALES[modifier] for modifier in modifiers if modifier in _SCALES), 1)
    if scale == 1 and {"SAT", "RELU", "FTZ"}.isdisjoint(modifiers):
        return rule
    return lambda *values: _clamped(scale * rule(*values), modifiers)


def _clamped(values: Reals, modifiers: Sequence[str]) -> Reals:
    values = flushed(values) if "FTZ" in modifiers else values
    if "SAT" in modifiers:
        return np.nan_to_num(values).clip(0, 1)
    return np.maximum(values, 0) if "RELU" in modifiers else values


def _arithmetic(instruction: Instruction, reader: Reader) -> Computation:
    kind, modifiers = _precision(instruction), [each for each in instruction.modifiers if each in ("RM", "RP", "RZ")]
    rule, flushes = _rule(instruction, kind), "FTZ" in instruction.modifiers
    sources = [_source(operand, kind, reader, flushes=flushes) for operand in instruction.operands[1:]]
    compute: Read = lambda warp: encode(rule(*[source.read(warp) for source in sources]), kind, modifiers)  # noqa: E731
    return _giving(instruction.operands[0], compute, [sources], kind)


def _mixed_arithmetic(instruction: Instruction, reader: Reader) -> Computation:
    """Blackwell's FHADD and FHFMA take halves, and add a float."""
    result, *halves, addend = instruction.operands
    kind, rule = "BF16" if "BF16" in instruction.modifiers else "F16", _rule(instruction, "F32")
    sources = [_source(half, kind, reader, _SHIFTS[_suffixes(half)]) for half in halves]
    sources.append(_source(addend, "F32", reader))
    return _giving(
        result, lambda warp: encode(rule(*(source.read(warp) for source in sources)), "F32"), [sources], "F32"
    )


def _suffixes(operand: Operand) -> tuple[str, ...]:
    return operand.suffixes if isinstance(operand, Register | Constant) else ()


def _paired_arithmetic(instruction: Instruction, reader: Reader) -> Computation:
    """Blackwell's FADD2, FMUL2 and FFMA2 work on two registers at once."""
    result, *operands = instruction.operands

    def half(position: int) -> Computation:
        sources = [
            replace(each, name=each.span(2)[position])
            if isinstance(each, Register) and "F32x2" in each.suffixes
            else each
            for each in operands
        ]
        return _arithmetic(Instruction(instruction.opcode[:-1], instruction.modifiers, (result, *sources)), reader)

    low, high = half(0), half(1)
    return Computation(
        names(result, 2), lambda warp: [*low.compute(warp), *high.compute(warp)], [*low.inputs, *high.inputs], "F32"
    )


def _halves(instruction: Instruction, operands: Sequence[Operand], reader: Reader) -> tuple[list[Source], list[Source]]:
    """The lower half of each operand, and the upper. A constant is spelled as its upper half and then its lower."""
    lows, highs, left, kind = [], [], list(operands), _half_kind(instruction)
    while left:
        operand = left.pop(0)
        if isinstance(operand, Float):
            highs.append(_source(operand, kind, reader))
            lows.append(_source(left.pop(0), kind, reader))
        else:
            low_shift, high_shift = _HALVES[_suffixes(operand)]
            lows.append(_source(operand, kind, reader, low_shift))
            highs.append(_source(operand, kind, reader, high_shift))
    return lows, highs


def _half_kind(instruction: Instruction) -> str:
    return "BF16" if "BF16_V2" in instruction.modifiers else "F16"


def _half_arithmetic(instruction: Instruction, reader: Reader) -> Computation:
    """Two halves at once, or with F32 one half widened."""
    result, *operands = instruction.operands
    kind, is_widened = _half_kind(instruction), "F32" in instruction.modifiers
    if isinstance(condition := operands[-1], Predicate):
        require(condition.is_constant)
        operands.pop()
    is_least = isinstance(condition, Predicate) and not condition.negated
    rule = _extreme_of(instruction, is_least) if "MNMX" in instruction.opcode else _rule(instruction, kind)
    lows, highs = _halves(instruction, operands, reader)

    def compute(warp: Any) -> Lanes:
        low = rule(*(source.read(warp) for source in lows))
        if is_widened:
            return encode(low, "F32")
        return encode(rule(*(source.read(warp) for source in highs)), kind) << np.uint64(16) | encode(low, kind)

    return _giving(result, compute, [lows] if is_widened else [lows, highs], "F32" if is_widened else kind)


def _pack(instruction: Instruction, reader: Reader) -> Computation:
    """F2FP narrows two numbers into one register, or widens two of eight bits."""
    modifiers, (result, *operands) = instruction.modifiers, instruction.operands
    kinds = [each for each in modifiers if re.fullmatch(r"B?F\d+|TF32|E\dM\d", each)]
    kind, given = kinds if len(kinds) == 2 else ("BF16" if "BF16" in kinds else "F16", "F32")
    if "UNPACK_B" in modifiers:
        require(given[0] == "E" and len(operands) == 1)
        sources = [_source(operands[0], given, reader, _SHIFTS[_suffixes(operands[0])] + shift) for shift in (8, 0)]
    else:
        require(given == "F32" and ("SATFINITE" in modifiers) == (kind[0] == "E"))
        sources = [_source(operand, given, reader) for operand in operands[: 1 if "PACK_B" in modifiers else 2]]
    width = np.uint64(8 if kind[0] == "E" else 16)
    upper = reader(word(operands[2])) if "PACK_AB_MERGE_C" in modifiers else None

    def compute(warp: Any) -> Lanes:
        bits = upper(warp) & np.uint64(0xFFFF) if upper else in_every_lane(0)
        for source in sources:
            bits = bits << width | encode(_clamped(source.read(warp), modifiers), kind, modifiers)
        return bits & _WORD

    return _giving(result, compute, [[source] for source in reversed(sources)], kind)


def _convert(instruction: Instruction, reader: Reader) -> Computation:
    result, operand = instruction.operands
    opcode, modifiers = instruction.opcode.removeprefix("U"), instruction.modifiers
    reals = [modifier for modifier in modifiers if re.fullmatch(r"B?F\d+", modifier)] or ["F32"]
    integer = next((modifier for modifier in modifiers if re.fullmatch(r"[SU]\d+", modifier)), "S32")
    given = integer if opcode.startswith("I2F") else reals[-1]
    source = _source(operand, given, reader, _SHIFTS[_suffixes(operand)], "FTZ" in modifiers and given == "F32")
    whole = next((_ROUNDINGS[modifier] for modifier in modifiers if modifier in _ROUNDINGS), np.rint)
    if opcode == "F2I":
        return _giving(result, lambda warp: _saturated(whole(source.read(warp)), integer), [[source]], integer)
    if opcode == "FRND":
        return _giving(result, lambda warp: encode(whole(source.read(warp)), reals[0]), [[source]], reals[0])
    return _giving(result, lambda warp: encode(source.read(warp), reals[0], modifiers), [[source]], reals[0])


def _saturated(values: Reals, kind: str) -> Lanes:
    limits = np.iinfo(f"{'int' if kind[0] == 'S' else 'uint'}{kind[1:]}")
    inside = np.nan_to_num(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(limits.dtype)
    whole: Lanes = np.where(values >= limits.max, limits.dtype.type(limits.max), inside).astype(np.uint64)
    return whole if limits.bits == 64 else whole & _WORD


def _special_function(instruction: Instruction, reader: Reader) -> Computation:
    (name, *kinds), (result, operand) = instruction.modifiers, instruction.operands
    function = _FUNCTIONS[name.removesuffix("64H")]
    if name.endswith("64H"):  # it takes the upper word of a double, and gives one
        upper, distance = _raw(operand, reader, "d"), np.uint64(32)
        wide = Source(lambda warp: decode(upper(warp) << distance, "F64"), operand, "F64", -32)
        return _giving(result, lambda warp: encode(function(wide.read(warp)), "F64") >> distance, [[wide]], "")
    require(kinds in ([], ["F16"]))
    kind = kinds[0] if kinds else "F32"
    source = _source(operand, kind, reader, _SHIFTS[_suffixes(operand)], flushes=name != "TANH")
    return _giving(result, lambda warp: encode(flushed(function(source.read(warp))), kind), [[source]], kind)


def _raw(operand: Operand, reader: Reader, form: str = "f") -> Read:
    """Reads a word whose bits must stay as they are, since it may be no float at all."""
    if isinstance(operand, Float) and operand.value != operand.value:
        return reader(Number(0xFFF00000 if np.signbit(operand.value) else 0x7FFFFFFF))
    if isinstance(operand, Float):
        return reader(Number(float_bits(operand, form) >> (32 if form == "d" else 0)))
    if not isinstance(operand, Register | Constant):
        return reader(word(operand))
    bits = reader(word(replace(operand, negated=False, absolute=False, suffixes=())))
    kept, flipped = _WORD ^ _SIGN * np.uint64(operand.absolute), _SIGN * np.uint64(operand.negated)
    return (lambda warp: bits(warp) & kept ^ flipped) if operand.absolute or operand.negated else bits


def _extreme_of(instruction: Instruction, is_least: bool) -> Callable[..., Reals]:
    smaller, larger = (np.minimum, np.maximum) if "NAN" in instruction.modifiers else (np.fmin, np.fmax)
    pick = smaller if is_least else larger
    return lambda first, second, *third: pick(pick(first, second), *third) if third else pick(first, second)


def _extreme(instruction: Instruction, reader: Reader) -> Computation:
    result, *operands, condition = instruction.operands
    sources = [_source(operand, "F32", reader, flushes="FTZ" in instruction.modifiers) for operand in operands]
    least, greatest = _extreme_of(instruction, is_least=True), _extreme_of(instruction, is_least=False)
    wants_least = reader(truth(condition))

    def compute(warp: Any) -> Lanes:
        values = [source.read(warp) for source in sources]
        return encode(np.where(wants_least(warp), least(*values), greatest(*values)), "F32")

    return _giving(result, compute, [sources], "F32")


def _selection(instruction: Instruction, reader: Reader) -> Computation:
    result, *operands, condition = instruction.operands
    (if_true, if_false), holds = (_raw(operand, reader) for operand in operands), reader(truth(condition))
    return _giving(result, lambda warp: np.where(holds(warp), if_true(warp), if_false(warp)), (), "")


def _relation(instruction: Instruction) -> Callable[[Reals, Reals], Lanes]:
    """A relation that ends in U also holds if either side is NaN."""
    name = next(
        each for each in instruction.modifiers if each in ("NUM", "NAN", "MIN", "MAX") or each[:2] in _RELATIONS
    )

    def holds(first: Reals, second: Reals) -> Lanes:
        if name in ("MIN", "MAX"):  # whether the first is the one to keep
            return ((first < second if name == "MIN" else first > second) | np.isnan(second)).astype(np.uint64)
        ordered = _RELATIONS[name[:2]](first, second) if name[:2] in _RELATIONS else name == "NUM"
        return np.where(np.isnan(first) | np.isnan(second), name.endswith(("U", "NAN")), ordered).astype(np.uint64)

    return holds


def _comparison(instruction: Instruction, reader: Reader) -> Computation:
    """FSET gives 1.0 or 0.0. A second predicate gets the opposite, or for MIN and MAX that both are NaN."""
    *results, left_operand, right_operand, other_operand = instruction.operands
    kind, flushes = _precision(instruction), "FTZ" in instruction.modifiers
    left, right = (_source(operand, kind, reader, flushes=flushes) for operand in (left_operand, right_operand))
    join, other, holds = _JOINERS[instruction.modifiers[-1]], reader(truth(other_operand)), _relation(instruction)
    true = np.uint64(1 if isinstance(results[0], Predicate) else 0x3F800000 if "BF" in instruction.modifiers else _WORD)
    wanted = [position for position, result in enumerate(results) if names(result)]

    def compute(warp: Any) -> list[Lanes]:
        first, second = left.read(warp), right.read(warp)
        met = [holds(first, second)]
        if 1 in wanted:
            is_extreme = instruction.modifiers[0] in ("MIN", "MAX")
            met.append((np.isnan(first) & np.isnan(second)).astype(np.uint64) if is_extreme else met[0] ^ np.uint64(1))
        return [join(met[position], other(warp)) * true for position in wanted]

    return Computation(tuple(names(results[position])[0] for position in wanted), compute, [[left, right]])


def _half_comparison(instruction: Instruction, reader: Reader) -> Computation:
    """HSETP2 gives each half a predicate, and HSET2 gives it 1.0 or all ones."""
    count = 2 if instruction.opcode == "HSETP2" else 1
    results, (*operands, other_operand) = instruction.operands[:count], instruction.operands[count:]
    sides, holds = _halves(instruction, operands, reader), _relation(instruction)
    join, other = _JOINERS[instruction.modifiers[-1]], reader(truth(other_operand))
    true = np.uint64(
        (0x3F80 if _half_kind(instruction) == "BF16" else 0x3C00) if "BF" in instruction.modifiers else 0xFFFF
    )

    def compute(warp: Any) -> list[Lanes]:
        low, high = (join(holds(first.read(warp), second.read(warp)), other(warp)) for first, second in sides)
        if count == 1:
            return [high * true << np.uint64(16) | low * true]
        return [met for met, result in zip((low, high), results, strict=True) if names(result)]

    return Computation(tuple(name for result in results for name in names(result)), compute, sides)


def _check_division(instruction: Instruction, reader: Reader) -> Computation:
    """FCHK sends a division down its slow path when an operand is very large, very small or not finite."""
    first, second = (_source(operand, "F32", reader) for operand in instruction.operands[1:])

    def compute(warp: Any) -> Lanes:
        one, other = abs(first.read(warp)), abs(second.read(warp))
        return (~((np.minimum(one, other) > 2.0**-60) & (np.maximum(one, other) < 2.0**60))).astype(np.uint64)

    return _giving(instruction.operands[0], compute, [[first, second]], "")


_COMPILERS: dict[str, Callable[[Instruction, Reader], Computation]] = {
    **dict.fromkeys(("FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA"), _arithmetic),
    **dict.fromkeys(("FADD2", "FMUL2", "FFMA2"), _paired_arithmetic),
    **dict.fromkeys(("HADD2", "HMUL2", "HFMA2", "HMNMX2", "VHMNMX"), _half_arithmetic),
    **dict.fromkeys(("I2F", "I2FP", "F2I", "F2F", "FRND"), _convert),
    **dict.fromkeys(("FSETP", "DSETP", "FSET"), _comparison),
    **dict.fromkeys(("HSETP2", "HSET2"), _half_comparison),
    **dict.fromkeys(("FMNMX", "FMNMX3"), _extreme),
    **dict.fromkeys(("FHADD", "FHFMA"), _mixed_arithmetic),
    "F2FP": _pack,
    "MUFU": _special_function,
    "FSEL": _selection,
    "FCHK": _check_division,
}
