"""The instructions that add, multiply and compare integers. A uniform instruction computes as its plain twin does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from cudaview.binary.sass.operands import Immediate, Instruction, NotUnderstood, Operand, Predicate, Register
from cudaview.binary.sass.semantics.effects import (
    Assignment,
    allow_modifiers,
    assign,
    double_word,
    immediate,
    lifts,
    require,
    truth,
    word,
)
from cudaview.binary.sass.semantics.expressions import (
    FALSE,
    TRUE,
    Expression,
    Number,
    Operation,
    Operator,
    add,
    apply,
    bitwise,
    compare,
    extend,
    high,
    invert,
    is_number,
    low,
    multiply,
    negate,
    pair,
    select,
    shift,
)


class _Layout(Struct, frozen=True):
    """The operands of an instruction of the form `result, predicates out, sources, predicates in`."""

    result: Operand
    predicates_out: Sequence[Operand]
    sources: Sequence[Operand]
    predicates_in: Sequence[Operand]


class _Term(Struct, frozen=True):
    """One term of a sum. The sign is kept apart, since subtracting zero sets a carry and adding it does not."""

    value: Expression
    subtracted: bool = False


def _layout(instruction: Instruction) -> _Layout:
    require(instruction.operands)
    result, *rest = instruction.operands
    predicates_out = list(takewhile(lambda operand: isinstance(operand, Predicate), rest))
    rest = rest[len(predicates_out) :]
    sources = list(takewhile(lambda operand: not isinstance(operand, Predicate), rest))
    return _Layout(result, predicates_out, sources, rest[len(sources) :])


def _term(operand: Operand) -> _Term:
    if not isinstance(operand, Predicate) and getattr(operand, "negated", False):
        return _Term(word(replace(operand, negated=False)), subtracted=True)
    return _Term(word(operand))


def _carries_in(instruction: Instruction, layout: _Layout, bits: int = 32) -> list[Expression]:
    require(bool(layout.predicates_in) == ("X" in instruction.modifiers))
    return [extend(truth(predicate), bits) for predicate in layout.predicates_in]


def _sum(instruction: Instruction, layout: _Layout, terms: list[_Term]) -> list[Assignment]:
    """Adds words, with the carries that the instruction takes and gives."""
    terms = [*terms, *map(_Term, _carries_in(instruction, layout))]
    total = add(*(negate(term.value) if term.subtracted else term.value for term in terms))
    assignments = assign(layout.result, total)
    addends: list[Expression] = []
    for term in terms:
        if term.subtracted:
            addends += [invert(term.value), Number(1)]
        elif not is_number(term.value, 0):
            addends.append(term.value)
    require(len(layout.predicates_out) <= 2)
    for predicate, operator in zip(layout.predicates_out, (Operator.CARRY, Operator.SECOND_CARRY), strict=False):
        assignments += assign(predicate, compare(operator, *addends) if len(addends) > 1 else FALSE)
    return assignments


@lifts("IADD3 UIADD3 IADD UIADD VIADD UVIADD")
def addition(instruction: Instruction) -> list[Assignment]:
    allow_modifiers(instruction, "X 64")
    layout = _layout(instruction)
    require(len(layout.sources) == (3 if instruction.opcode.endswith("3") else 2))
    if "64" not in instruction.modifiers:
        return _sum(instruction, layout, [_term(source) for source in layout.sources])
    require(all(truth(predicate) == TRUE for predicate in layout.predicates_out))
    return assign(layout.result, add(*map(double_word, layout.sources), *_carries_in(instruction, layout, 64)))


@lifts("IMAD UIMAD")
def multiply_add(instruction: Instruction) -> list[Assignment]:
    """Lifts IMAD. MOV, SHL and IADD only say which operands are trivial. WIDE and HI add a pair of registers."""
    allow_modifiers(instruction, "MOV SHL IADD U32 X WIDE HI")
    layout = _layout(instruction)
    require(len(layout.sources) == 3)
    left, right, addend = layout.sources
    if not {"WIDE", "HI"} & set(instruction.modifiers):
        return _sum(instruction, layout, [_Term(multiply(word(left), word(right))), _term(addend)])
    require(not isinstance(addend, Immediate) or 0 <= addend.value < 1 << 31)
    is_signed = "U32" not in instruction.modifiers
    product = multiply(extend(word(left), 64, is_signed=is_signed), extend(word(right), 64, is_signed=is_signed))
    total = add(product, double_word(addend), *_carries_in(instruction, layout, 64))
    assignments = assign(layout.result, high(total) if "HI" in instruction.modifiers else total)
    for predicate in layout.predicates_out:
        require(len(layout.predicates_out) == 1 and not layout.predicates_in and not getattr(addend, "negated", False))
        assignments += assign(predicate, compare(Operator.UNSIGNED_LESS, total, product))
    return assignments


@lifts("IMUL")
def multiplication(instruction: Instruction) -> list[Assignment]:
    allow_modifiers(instruction, "U32 WIDE")
    return multiply_add(replace(instruction, operands=(*instruction.operands, Register("RZ"))))


@lifts("LEA ULEA")
def shift_add(instruction: Instruction) -> list[Assignment]:
    """Lifts LEA, which shifts its first source and adds its second. HI takes the upper word of a 64-bit shift."""
    allow_modifiers(instruction, "HI X SX32")
    layout, modifiers = _layout(instruction), instruction.modifiers
    has_upper_word = "HI" in modifiers and "SX32" not in modifiers
    require(len(layout.sources) == (4 if has_upper_word else 3))
    scaled, addend, *upper_word, count = layout.sources
    if not isinstance(scaled, Register) or immediate(count) > 31:
        raise NotUnderstood
    value = word(replace(scaled, negated=False, inverted=False))
    if has_upper_word:
        value = pair(value, word(upper_word[0]))
    elif "HI" in modifiers:
        value = extend(value, 64, is_signed=True)
    shifted = shift(Operator.SHIFT_LEFT, value, word(count))
    if "HI" in modifiers:
        shifted = high(shifted)
    if scaled.inverted:
        shifted = invert(shifted)
    return _sum(instruction, layout, [_Term(shifted, scaled.negated), _term(addend)])


@lifts("IMNMX UIMNMX VIMNMX UVIMNMX VIMNMX3 VIADDMNMX")
def extreme(instruction: Instruction) -> list[Assignment]:
    """The least source if the last predicate is true, or else the greatest. VIADDMNMX adds two of them first."""
    if {"S64", "U64"} & set(instruction.modifiers):
        return _wide_extreme(instruction)
    allow_modifiers(instruction, "U32 S32 RELU")
    layout = _layout(instruction)
    require(len(layout.predicates_in) == 1 and len(layout.sources) in (2, 3))
    require(all(truth(predicate) == TRUE for predicate in layout.predicates_out))
    values = [word(source) for source in layout.sources]
    if instruction.opcode.endswith("ADDMNMX"):
        require(len(values) == 3)
        values = [add(values[0], values[1]), values[2]]
    least, greatest = Operator.SIGNED_MIN, Operator.SIGNED_MAX
    if "U32" in instruction.modifiers:
        least, greatest = Operator.UNSIGNED_MIN, Operator.UNSIGNED_MAX
    result = select(truth(layout.predicates_in[0]), _fold(least, values), _fold(greatest, values))
    if "RELU" in instruction.modifiers:
        result = apply(Operator.SIGNED_MAX, result, Number(0))
    return assign(layout.result, result)


def _wide_extreme(instruction: Instruction) -> list[Assignment]:
    # On sm_120. What its two predicates out, and its last one in, would do is not known.
    require(len(instruction.operands) == 7 and len(instruction.modifiers) == 1)
    first, second, result, left, right, wants_least, last = instruction.operands
    require(truth(first) == truth(second) == TRUE and truth(last) == FALSE)
    sign = "SIGNED" if "S64" in instruction.modifiers else "UNSIGNED"
    least, greatest = (
        apply(Operator[f"{sign}_{end}"], double_word(left), double_word(right)) for end in ("MIN", "MAX")
    )
    value = select(truth(wants_least), least, greatest)
    return assign(result, low(value), high(value))


def _fold(operator: Operator, values: list[Expression]) -> Expression:
    return reduce(lambda left, right: apply(operator, left, right), values)


@lifts("ISETP UISETP")
def comparison(instruction: Instruction) -> list[Assignment]:
    """Lifts ISETP. With EX it compares upper words, and where they are equal the last predicate holds the answer."""
    modifiers = instruction.modifiers
    require(len(instruction.operands) == (6 if "EX" in modifiers else 5))
    result, opposite, left, right, other, *lower_answer = instruction.operands
    require(len(modifiers) >= 2 and set(modifiers[1:]) <= {"U32", "U64", "S64", "AND", "OR", "XOR", "EX"})
    read = double_word if {"U64", "S64"} & set(modifiers) else word
    holds = _relation(modifiers[0], read(left), read(right), is_signed=not {"U32", "U64"} & set(modifiers))
    if lower_answer:
        holds = select(compare(Operator.EQUAL, read(left), read(right)), truth(lower_answer[0]), holds)
    joiners = [Operator[modifier] for modifier in modifiers if modifier in ("AND", "OR", "XOR")]
    require(len(joiners) == 1)
    return [
        *assign(result, bitwise(joiners[0], holds, truth(other))),
        *assign(opposite, bitwise(joiners[0], invert(holds), truth(other))),
    ]


def _relation(name: str, left: Expression, right: Expression, is_signed: bool) -> Expression:
    less = Operator.SIGNED_LESS if is_signed else Operator.UNSIGNED_LESS
    at_most = Operator.SIGNED_AT_MOST if is_signed else Operator.UNSIGNED_AT_MOST
    if name in ("GT", "GE"):
        left, right = right, left
    operators = {"EQ": Operator.EQUAL, "NE": Operator.NOT_EQUAL, "LT": less, "GT": less, "LE": at_most, "GE": at_most}
    require(name in operators)
    return compare(operators[name], left, right)


@lifts("IABS UIABS")
def absolute(instruction: Instruction) -> list[Assignment]:
    require(not instruction.modifiers and len(instruction.operands) == 2)
    result, source = instruction.operands
    return assign(result, apply(Operator.ABSOLUTE, word(source)))


@lifts("I2F UI2F MUFU F2I UF2I")
def division_step(instruction: Instruction) -> list[Assignment]:
    """The three floating-point instructions that an integer division starts with."""
    require(len(instruction.operands) == 2)
    result, source = instruction.operands
    require(not any(getattr(source, sign, False) for sign in ("negated", "inverted", "absolute")))
    match instruction.mnemonic.removeprefix("U"):
        case "I2F.U32.RP":
            value: Expression = Operation(Operator.UNSIGNED_TO_FLOAT, (word(source),), 32)
        case "I2F.U64.RP":
            value = Operation(Operator.UNSIGNED_TO_FLOAT, (double_word(source),), 32)
        case "I2F.RP":
            value = Operation(Operator.SIGNED_TO_FLOAT, (word(source),), 32)
        case "MUFU.RCP":
            value = apply(Operator.RECIPROCAL, word(source))
        case "F2I.FTZ.U32.TRUNC.NTZ":
            value = Operation(Operator.TO_UNSIGNED, (word(source),), 32)
        case "F2I.U64.TRUNC":
            value = Operation(Operator.TO_UNSIGNED, (word(source),), 64)
        case _:
            raise NotUnderstood
    return assign(result, value)
