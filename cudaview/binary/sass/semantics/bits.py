"""The instructions that move values, and those that work on their bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product

from cudaview.binary.sass.operands import (
    Float,
    Immediate,
    Instruction,
    Keyword,
    NotUnderstood,
    Operand,
    Predicate,
    Register,
    Special,
)
from cudaview.binary.sass.semantics.effects import (
    Assignment,
    allow_modifiers,
    assign,
    double_word,
    float_bits,
    immediate,
    lifts,
    require,
    truth,
    variable,
    word,
)
from cudaview.binary.sass.semantics.expressions import (
    TRUE,
    Expression,
    Number,
    Operation,
    Operator,
    SpecialRegister,
    add,
    apply,
    bitwise,
    compare,
    extend,
    high,
    invert,
    low,
    negate,
    number,
    pair,
    select,
    shift,
)

PREDICATES = 7


def _operands(instruction: Instruction, count: int, modifiers: str = "") -> Sequence[Operand]:
    allow_modifiers(instruction, modifiers)
    require(len(instruction.operands) == count)
    return instruction.operands


@lifts("MOV UMOV R2UR")
def move(instruction: Instruction) -> list[Assignment]:
    """Lifts MOV, and R2UR, whose source the compiler knows to be the same in every active lane."""
    result, source = _operands(instruction, 2, "64 32")
    if instruction.opcode == "R2UR" and instruction.guard:
        require(instruction.guard.name.startswith("U"))  # else some lanes give their value to the others
    return assign(result, double_word(source) if "64" in instruction.modifiers else word(source))


@lifts("HFMA2")
def move_halves(instruction: Instruction) -> list[Assignment]:
    """Lifts a move of two halves.

    `HFMA2.MMA R0, -RZ, RZ, a, b` moves a constant, which it spells as two half-precision numbers.
    """
    result, left, right, upper, lower = _operands(instruction, 5, "MMA")
    require(left == Register("RZ", negated=True) and right == Register("RZ"))
    return assign(result, Number(float_bits(upper, "e") << 16 | float_bits(lower, "e")))


@lifts("S2R S2UR CS2R CS2UR")
def read_special(instruction: Instruction) -> list[Assignment]:
    result, source = _operands(instruction, 2, "32")
    if not isinstance(source, Special):
        raise NotUnderstood
    bits = 64 if instruction.opcode.startswith("CS2") and not instruction.modifiers else 32
    return assign(result, Number(0, bits) if source.name == "SRZ" else SpecialRegister(source.name, bits))


@lifts("SEL USEL")
def selection(instruction: Instruction) -> list[Assignment]:
    result, if_true, if_false, condition = _operands(instruction, 4, "64")
    read = double_word if instruction.modifiers else word
    return assign(result, select(truth(condition), read(if_true), read(if_false)))


@lifts("FSEL")
def float_selection(instruction: Instruction) -> list[Assignment]:
    """Lifts FSEL, which also serves to choose between integers."""

    def read(source: Operand) -> Expression:
        require(not getattr(source, "negated", False) and not getattr(source, "absolute", False))
        return Number(float_bits(source, "f")) if isinstance(source, Float) else word(source)

    result, if_true, if_false, condition = _operands(instruction, 4)
    return assign(result, select(truth(condition), read(if_true), read(if_false)))


@lifts("SHF USHF")
def funnel_shift(instruction: Instruction) -> list[Assignment]:
    """Lifts SHF, which shifts two words as one, and keeps the lower, or with HI the upper. W wraps a large count."""
    result, lower, count_operand, upper = _operands(instruction, 4, "L R W U32 S32 U64 S64 HI")
    modifiers, count = set(instruction.modifiers), word(count_operand)
    require(len(modifiers & {"L", "R"}) == 1)
    limit = 64 if modifiers & {"U64", "S64"} else 32
    if "W" in modifiers:
        count = bitwise(Operator.AND, count, Number(limit - 1))
    right = Operator.SIGNED_SHIFT_RIGHT if modifiers & {"S32", "S64"} else Operator.SHIFT_RIGHT
    operator = Operator.SHIFT_LEFT if "L" in modifiers else right
    if "L" in modifiers and "HI" not in modifiers:
        return assign(result, shift(operator, word(lower), count))
    if "R" in modifiers and "HI" in modifiers:
        return assign(result, shift(operator, word(upper), count))
    if limit == 32 and not (isinstance(count, Number) and count.value <= limit):
        count = apply(Operator.UNSIGNED_MIN, count, Number(limit))
    shifted = shift(operator, pair(word(lower), word(upper)), count)
    return assign(result, high(shifted) if "HI" in modifiers else low(shifted))


@lifts("LOP3 ULOP3")
def logic(instruction: Instruction) -> list[Assignment]:
    """Lifts LOP3, a truth table of three words. A leading predicate learns whether any bit of the result is set."""
    require(instruction.modifiers == ("LUT",) and len(instruction.operands) in (6, 7))
    *any_set, result, first, second, third, table, other = instruction.operands
    value = _formula(immediate(table), [word(first), word(second), word(third)])
    assignments = assign(result, value)
    for predicate in any_set:
        is_set = compare(Operator.NOT_EQUAL, value, Number(0))
        assignments += assign(predicate, bitwise(Operator.OR, is_set, truth(other)))
    return assignments


@lifts("PLOP3 UPLOP3")
def predicate_logic(instruction: Instruction) -> list[Assignment]:
    result, second_result, first, second, third, table, _ = _operands(instruction, 7, "LUT")
    require(truth(second_result) == TRUE)
    return assign(result, _formula(immediate(table), [truth(first), truth(second), truth(third)]))


def _formula(table: int, inputs: list[Expression]) -> Expression:
    """A short formula for a truth table. The first input is the highest bit of the table's index."""
    require(table < 256)
    rows = product((False, True), repeat=len(inputs))
    return _expand({row: bool(table >> index & 1) for index, row in enumerate(rows)}, inputs, inputs[0].bits)


def _expand(outputs: dict[tuple[bool, ...], bool], inputs: list[Expression], bits: int) -> Expression:
    """Splits the table on one input, and prefer an input that a single operator joins to the rest."""
    if len(set(outputs.values())) == 1:
        return number(-1 if any(outputs.values()) else 0, bits)
    for position, chosen in enumerate(inputs):
        others = inputs[:position] + inputs[position + 1 :]
        if_clear, if_set = (
            {row[:position] + row[position + 1 :]: output for row, output in outputs.items() if row[position] == state}
            for state in (False, True)
        )
        if if_clear == if_set:
            return _expand(if_set, others, bits)
        if not any(if_clear.values()):
            return bitwise(Operator.AND, chosen, _expand(if_set, others, bits))
        if not any(if_set.values()):
            return bitwise(Operator.AND, invert(chosen), _expand(if_clear, others, bits))
        if all(if_set.values()):
            return bitwise(Operator.OR, chosen, _expand(if_clear, others, bits))
        if all(if_clear.values()):
            return bitwise(Operator.OR, invert(chosen), _expand(if_set, others, bits))
        if all(if_set[row] != if_clear[row] for row in if_set):
            return bitwise(Operator.XOR, chosen, _expand(if_clear, others, bits))
    where_set = bitwise(Operator.AND, chosen, _expand(if_set, others, bits))
    where_clear = bitwise(Operator.AND, invert(chosen), _expand(if_clear, others, bits))
    return bitwise(Operator.OR, where_set, where_clear)


@lifts("PRMT UPRMT")
def permute(instruction: Instruction) -> list[Assignment]:
    """Lifts PRMT, which picks four bytes of two words. It is also how a char or a short is widened."""
    result, first, selectors, second = _operands(instruction, 4)
    if selectors in (Immediate(0x8880), Immediate(0x9910)):
        narrow = low(word(first), 8 if selectors == Immediate(0x8880) else 16)
        return assign(result, extend(narrow, 32, is_signed=True))
    if second == Register("RZ") and selectors in (Immediate(0x7770), Immediate(0x7710), Immediate(0x7610)):
        return assign(result, extend(low(word(first), 8 if selectors == Immediate(0x7770) else 16), 32))
    return assign(result, Operation(Operator.PERMUTE_BYTES, (pair(word(first), word(second)), word(selectors)), 32))


@lifts("SGXT USGXT")
def extend_field(instruction: Instruction) -> list[Assignment]:
    """Lifts SGXT, which keeps the low bits of a word, and extends them."""
    result, source, width = _operands(instruction, 3, "U32")
    is_signed = not instruction.modifiers
    if isinstance(width, Immediate) and width.value > 1:
        return assign(result, extend(low(word(source), min(width.value, 32)), 32, is_signed=is_signed))
    spare = add(Number(32), negate(apply(Operator.UNSIGNED_MIN, word(width), Number(32))))
    back = Operator.SIGNED_SHIFT_RIGHT if is_signed else Operator.SHIFT_RIGHT
    return assign(result, shift(back, shift(Operator.SHIFT_LEFT, word(source), spare), spare))


@lifts("BMSK UBMSK")
def bit_mask(instruction: Instruction) -> list[Assignment]:
    result, position, width = _operands(instruction, 3)
    ones = invert(shift(Operator.SHIFT_LEFT, number(-1), word(width)))
    return assign(result, shift(Operator.SHIFT_LEFT, ones, word(position)))


@lifts("POPC UPOPC")
def population_count(instruction: Instruction) -> list[Assignment]:
    result, source = _operands(instruction, 2)
    return assign(result, apply(Operator.POPULATION_COUNT, word(source)))


@lifts("BREV UBREV")
def reverse_bits(instruction: Instruction) -> list[Assignment]:
    result, source = _operands(instruction, 2)
    return assign(result, apply(Operator.REVERSE_BITS, word(source)))


@lifts("FLO UFLO")
def find_leading_one(instruction: Instruction) -> list[Assignment]:
    """Lifts FLO, which gives the bit's position, or with SH its distance from the top."""
    result, source = _operands(instruction, 2, "U32 SH")
    require("U32" in instruction.modifiers)
    position = apply(Operator.HIGHEST_BIT, word(source))
    if "SH" in instruction.modifiers:
        is_zero = compare(Operator.EQUAL, word(source), Number(0))
        position = select(is_zero, number(-1), add(Number(31), negate(position)))
    return assign(result, position)


def _chosen_predicates(bank: Operand, mask: Operand) -> dict[int, str]:
    if not isinstance(bank, Keyword) or bank.text not in ("PR", "UPR") or immediate(mask) >> PREDICATES:
        raise NotUnderstood
    return {n: f"{bank.text.removesuffix('R')}{n}" for n in range(PREDICATES) if immediate(mask) >> n & 1}


def _byte_shift(selectors: tuple[str, ...]) -> int:
    shifts = {(): 0, ("B0",): 0, ("B1",): 8, ("B2",): 16, ("B3",): 24}
    require(selectors in shifts)
    return shifts[selectors]


@lifts("P2R UP2UR")
def pack_predicates(instruction: Instruction) -> list[Assignment]:
    result, bank, background, mask = _operands(instruction, 4, "B0 B1 B2 B3")
    first_bit = _byte_shift(instruction.modifiers)
    parts = [bitwise(Operator.AND, word(background), number(~(immediate(mask) << first_bit)))]
    for n, name in _chosen_predicates(bank, mask).items():
        parts.append(shift(Operator.SHIFT_LEFT, extend(variable(name), 32), Number(first_bit + n)))
    return assign(result, reduce(lambda left, right: bitwise(Operator.OR, left, right), parts))


@lifts("R2P UR2UP")
def unpack_predicates(instruction: Instruction) -> list[Assignment]:
    bank, source, mask = _operands(instruction, 3)
    if not isinstance(source, Register) or source != Register(source.name, suffixes=source.suffixes):
        raise NotUnderstood
    assignments = []
    for n, name in _chosen_predicates(bank, mask).items():
        bit = bitwise(Operator.AND, variable(source.name), Number(1 << _byte_shift(source.suffixes) + n))
        assignments += assign(Predicate(name), compare(Operator.NOT_EQUAL, bit, Number(0)))
    return assignments


@lifts("SHFL")
def shuffle(instruction: Instruction) -> list[Assignment]:
    """Lifts SHFL as PTX defines shfl.sync. The last operand holds the highest lane, and the mask of segments."""
    in_range, result, source, step, limits = _operands(instruction, 5, "IDX UP DOWN BFLY")
    require(len(instruction.modifiers) == 1)
    mode, lane = instruction.modifiers[0], SpecialRegister("SR_LANEID")
    distance = bitwise(Operator.AND, word(step), Number(31))
    segment = bitwise(Operator.AND, shift(Operator.SHIFT_RIGHT, word(limits), Number(8)), Number(31))
    within = bitwise(Operator.XOR, segment, Number(31))
    first_lane = bitwise(Operator.AND, lane, segment)
    bound = bitwise(Operator.OR, first_lane, bitwise(Operator.AND, word(limits), within))
    wanted = {
        "IDX": bitwise(Operator.OR, first_lane, bitwise(Operator.AND, distance, within)),
        "UP": add(lane, negate(distance)),
        "DOWN": add(lane, distance),
        "BFLY": bitwise(Operator.XOR, lane, distance),
    }[mode]
    smaller, larger = (bound, wanted) if mode == "UP" else (wanted, bound)
    valid = compare(Operator.SIGNED_AT_MOST, smaller, larger)
    value = apply(Operator.FROM_LANE, word(source), select(valid, wanted, lane))
    return [*assign(result, value), *assign(in_range, valid)]
