"""Floating point, worked out in double precision and then rounded. MUFU is more exact here than on a GPU."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from cudaview.binary.sass.operands import Constant, Float, Instruction, Operand, Predicate, Register
from cudaview.binary.sass.semantics.effects import double_word, names, truth, word
from cudaview.binary.sass.semantics.evaluation import Lanes, as_floats, in_every_lane
from tests.rig.cubin import Cubin
from tests.rig.interpreter.readers import reader
from tests.rig.interpreter.state import WORD, Step, Unsupported, Warp

Reals = np.ndarray
Source = Callable[[Warp], Reals]
_SPARE_REGISTERS = ("R256", "R257")  # past the last real one
_ARITHMETIC = {"ADD": operator.add, "MUL": operator.mul, "FMA": lambda a, b, c: a * b + c}
_SCALES = {"D2": 1 / 2, "D4": 1 / 4, "D8": 1 / 8, "M2": 2, "M4": 4, "M8": 8}
_ROUNDINGS = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_RELATIONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_JOINERS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_FUNCTIONS = {
    "RCP": np.reciprocal,
    "RSQ": lambda value: 1 / np.sqrt(value),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "TANH": np.tanh,
    "SIN": lambda turns: np.sin(2 * np.pi * turns),
    "COS": lambda turns: np.cos(2 * np.pi * turns),
}


def decode(bits: Lanes, kind: str) -> Reals:
    """The values of the low bits. `kind` is F16, BF16, F32, F64, or an integer type such as S32."""
    if kind == "BF16":
        return as_floats(bits << 16).astype(np.float64)
    size = int(kind[1:]) // 8
    return bits.astype(f"u{size}").view({"F": "f", "S": "i", "U": "u"}[kind[0]] + str(size)).astype(np.float64)


def encode(values: Reals, kind: str, modifiers: tuple[str, ...] = ()) -> Lanes:
    if kind == "BF16":
        bits = encode(values, "F32")
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF
    size = int(kind[1:]) // 8
    rounded = values.astype(f"f{size}")
    directions = {"RM": -np.inf, "RP": np.inf, "RZ": 0.0}
    for towards in (directions[modifier] for modifier in modifiers if modifier in directions):
        overshot = (rounded != values) & ((rounded < values) == (values < towards))
        rounded = np.where(overshot, np.nextafter(rounded, rounded.dtype.type(towards)), rounded)
    return rounded.view(f"u{size}").astype(np.uint64)


def _source(operand: Operand, kind: str, cubin: Cubin, shift: int = 0) -> Source:
    if isinstance(operand, Float):
        constant = np.full(32, operand.value)
        return lambda warp: constant
    signs = operand if isinstance(operand, Register | Constant) else Register("RZ")
    plain = replace(operand, negated=False, absolute=False, suffixes=()) if signs is operand else operand
    bits = reader(double_word(plain) if kind.endswith("64") else word(plain), cubin)

    def read(warp: Warp) -> Reals:
        values = decode(bits(warp) >> shift, kind)
        if signs.absolute:
            values = abs(values)
        return -values if signs.negated else values

    return read


def _writing(result: Operand, compute: Callable[[Warp], Lanes], kind: str = "F32") -> Step:
    targets = names(result, 2 if kind.endswith("64") else 1)

    def step(warp: Warp, lanes: int) -> None:
        with np.errstate(all="ignore"):
            bits = compute(warp)
        for position, name in enumerate(targets):
            warp.write(name, bits >> 32 * position & WORD, lanes)

    return step


def _precision(instruction: Instruction) -> str:
    return "F64" if instruction.opcode.startswith("D") else "F32"


def _clamped(values: Reals, modifiers: tuple[str, ...]) -> Reals:
    if "SAT" in modifiers:
        return np.nan_to_num(values).clip(0, 1)
    return np.maximum(values, 0) if "RELU" in modifiers else values


def arithmetic(instruction: Instruction, cubin: Cubin) -> Step:
    kind, modifiers, rule = _precision(instruction), instruction.modifiers, _ARITHMETIC[instruction.opcode[-3:]]
    sources = [_source(operand, kind, cubin) for operand in instruction.operands[1:]]
    scale = next((_SCALES[modifier] for modifier in modifiers if modifier in _SCALES), 1)

    def compute(warp: Warp) -> Lanes:
        return encode(_clamped(scale * rule(*(source(warp) for source in sources)), modifiers), kind, modifiers)

    return _writing(instruction.operands[0], compute, kind)


def mixed_arithmetic(instruction: Instruction, cubin: Cubin) -> Step:
    """Blackwell's FHADD and FHFMA take halves, and add a float."""
    result, *halves, addend = instruction.operands
    kind, shifts = "BF16" if "BF16" in instruction.modifiers else "F16", {(): 0, ("H0",): 0, ("H1",): 16}
    sources = [_source(half, kind, cubin, shifts[half.suffixes]) for half in halves] + [_source(addend, "F32", cubin)]
    rule = _ARITHMETIC[instruction.opcode[-3:]]
    return _writing(result, lambda warp: encode(rule(*(source(warp) for source in sources)), "F32"))


def paired_arithmetic(instruction: Instruction, cubin: Cubin) -> Step:
    """Blackwell's FADD2, FMUL2 and FFMA2 work on two registers at once."""
    result, *operands = instruction.operands
    steps = []
    for position, spare in enumerate(_SPARE_REGISTERS):
        sources = [
            replace(operand, name=operand.span(2)[position]) if "F32x2" in getattr(operand, "suffixes", ()) else operand
            for operand in operands
        ]
        half = Instruction(instruction.opcode[:-1], instruction.modifiers, (Register(spare), *sources))
        steps.append(arithmetic(half, cubin))

    def step(warp: Warp, lanes: int) -> None:
        for work_out in steps:
            work_out(warp, lanes)
        for name, spare in zip(names(result, 2), _SPARE_REGISTERS, strict=False):
            warp.write(name, warp.values.pop(spare), lanes)

    return step


def _halves(operands: list[Operand], kind: str, cubin: Cubin) -> tuple[list[Source], list[Source]]:
    """The lower half of each operand, and the upper. A constant is spelled as its upper half and then its lower."""
    lows, highs = [], []
    while operands:
        operand = operands.pop(0)
        if isinstance(operand, Float):
            highs.append(_source(operand, kind, cubin))
            lows.append(_source(operands.pop(0), kind, cubin))
            continue
        selectors = {(): (0, 16), ("H0_H0",): (0, 0), ("H1_H1",): (16, 16)}
        if operand.suffixes not in selectors:
            raise Unsupported
        low_shift, high_shift = selectors[operand.suffixes]
        lows.append(_source(operand, kind, cubin, low_shift))
        highs.append(_source(operand, kind, cubin, high_shift))
    return lows, highs


def half_arithmetic(instruction: Instruction, cubin: Cubin) -> Step:
    """Two halves at once, or with F32 one half widened."""
    result, *operands = instruction.operands
    modifiers, kind = instruction.modifiers, "BF16" if "BF16_V2" in instruction.modifiers else "F16"
    if "MNMX" in instruction.opcode:
        condition = operands.pop()
        if not condition.is_constant:
            raise Unsupported
        rule = _extreme_of(instruction, is_least=not condition.negated)
    else:
        rule = _ARITHMETIC[instruction.opcode[1:-1]]
    lows, highs = _halves(operands, kind, cubin)

    def compute(warp: Warp) -> Lanes:
        low, high = (_clamped(rule(*(source(warp) for source in half)), modifiers) for half in (lows, highs))
        return encode(low, "F32") if "F32" in modifiers else encode(high, kind) << 16 | encode(low, kind)

    return _writing(result, compute)


def pack_halves(instruction: Instruction, cubin: Cubin) -> Step:
    if "PACK_AB" not in instruction.modifiers:
        raise Unsupported
    kind = "BF16" if "BF16" in instruction.modifiers else "F16"
    high, low = (_source(operand, "F32", cubin) for operand in instruction.operands[1:])
    return _writing(instruction.operands[0], lambda warp: encode(high(warp), kind) << 16 | encode(low(warp), kind))


def convert(instruction: Instruction, cubin: Cubin) -> Step:
    result, operand = instruction.operands
    opcode, modifiers = instruction.opcode.removeprefix("U"), instruction.modifiers
    reals = [modifier for modifier in modifiers if re.fullmatch(r"B?F\d+", modifier)] or ["F32"]
    integer = next((modifier for modifier in modifiers if re.fullmatch(r"[SU]\d+", modifier)), "S32")
    shifts = {(): 0, ("B0",): 0, ("B1",): 8, ("B2",): 16, ("H1",): 16, ("B3",): 24}
    shift = shifts[getattr(operand, "suffixes", ())]
    source = _source(operand, integer if opcode.startswith("I2F") else reals[-1], cubin, shift)
    whole = next((_ROUNDINGS[modifier] for modifier in modifiers if modifier in _ROUNDINGS), np.rint)
    if opcode == "F2I":
        return _writing(result, lambda warp: _saturated(whole(source(warp)), integer), integer)
    if opcode == "FRND":
        return _writing(result, lambda warp: encode(whole(source(warp)), reals[0]), reals[0])
    return _writing(result, lambda warp: encode(source(warp), reals[0], modifiers), reals[0])


def _saturated(values: Reals, kind: str) -> Lanes:
    limits = np.iinfo(f"{'int' if kind[0] == 'S' else 'uint'}{kind[1:]}")
    whole = [min(max(int(value), limits.min), limits.max) for value in np.nan_to_num(values).tolist()]
    return np.array([value % (1 << 64) for value in whole], np.uint64)


def special_function(instruction: Instruction, cubin: Cubin) -> Step:
    if instruction.modifiers[0] not in _FUNCTIONS or len(instruction.modifiers) > 1:
        raise Unsupported
    function, source = _FUNCTIONS[instruction.modifiers[0]], _source(instruction.operands[1], "F32", cubin)
    return _writing(instruction.operands[0], lambda warp: encode(function(source(warp)), "F32"))


def _extreme_of(instruction: Instruction, is_least: bool) -> Callable[..., Reals]:
    smaller, larger = (np.minimum, np.maximum) if "NAN" in instruction.modifiers else (np.fmin, np.fmax)
    return lambda *values: (smaller if is_least else larger).reduce(values)


def extreme(instruction: Instruction, cubin: Cubin) -> Step:
    result, *operands, condition = instruction.operands
    sources, wants_least = [_source(operand, "F32", cubin) for operand in operands], reader(truth(condition), cubin)
    least, greatest = _extreme_of(instruction, is_least=True), _extreme_of(instruction, is_least=False)

    def compute(warp: Warp) -> Lanes:
        values = [source(warp) for source in sources]
        return encode(np.where(wants_least(warp), least(*values), greatest(*values)), "F32")

    return _writing(result, compute)


def selection(instruction: Instruction, cubin: Cubin) -> Step:
    result, *operands, condition = instruction.operands
    if_true, if_false = (_source(operand, "F32", cubin) for operand in operands)
    holds = reader(truth(condition), cubin)
    return _writing(result, lambda warp: encode(np.where(holds(warp), if_true(warp), if_false(warp)), "F32"))


def comparison(instruction: Instruction, cubin: Cubin) -> Step:
    """A relation that ends in U also holds if either side is NaN. FSET gives 1.0 or 0.0 in a register."""
    result, *_, left_operand, right_operand, other_operand = instruction.operands
    name = next(modifier for modifier in instruction.modifiers if modifier != "BF")
    if name not in ("NUM", "NAN") and name[:2] not in _RELATIONS:
        raise Unsupported
    left, right = (_source(operand, _precision(instruction), cubin) for operand in (left_operand, right_operand))
    join, other = _JOINERS[instruction.modifiers[-1]], reader(truth(other_operand), cubin)
    true = in_every_lane(1 if isinstance(result, Predicate) else 0x3F800000)

    def compute(warp: Warp) -> Lanes:
        first, second = left(warp), right(warp)
        ordered = _RELATIONS[name[:2]](first, second) if name[:2] in _RELATIONS else name == "NUM"
        holds = np.where(np.isnan(first) | np.isnan(second), name.endswith(("U", "NAN")), ordered)
        return join(holds.astype(np.uint64), other(warp)) * true

    return _writing(result, compute)


def check_division(instruction: Instruction, cubin: Cubin) -> Step:
    """FCHK sends a division down its slow path when an operand is very large, very small or not finite."""
    sources = [_source(operand, "F32", cubin) for operand in instruction.operands[1:]]

    def compute(warp: Warp) -> Lanes:
        sizes = abs(np.array([source(warp) for source in sources]))
        return (~((sizes > 2.0**-60) & (sizes < 2.0**60)).all(axis=0)).astype(np.uint64)

    return _writing(instruction.operands[0], compute)


COMPILERS = {
    **dict.fromkeys(("FADD", "FMUL", "FFMA", "UFADD", "UFMUL", "UFFMA", "DADD", "DMUL", "DFMA"), arithmetic),
    **dict.fromkeys(("FADD2", "FMUL2", "FFMA2"), paired_arithmetic),
    **dict.fromkeys(("HADD2", "HMUL2", "HFMA2", "HMNMX2", "VHMNMX"), half_arithmetic),
    **dict.fromkeys(("I2F", "I2FP", "UI2F", "UI2FP", "F2I", "F2F", "FRND"), convert),
    **dict.fromkeys(("FSETP", "DSETP", "FSET"), comparison),
    **dict.fromkeys(("FMNMX", "FMNMX3"), extreme),
    **dict.fromkeys(("FHADD", "FHFMA"), mixed_arithmetic),
    "F2FP": pack_halves,
    "MUFU": special_function,
    "FSEL": selection,
    "FCHK": check_division,
}
