"""Lifting, folding and evaluation. tests/rig/test_interpreter.py checks the same semantics on whole kernels."""

import random

import numpy as np
import pytest

from cudaview.binary.sass.accesses import accesses
from cudaview.binary.sass.operands import Predicate, parse
from cudaview.binary.sass.semantics.evaluation import evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Load,
    Number,
    Operation,
    Operator,
    Variable,
    add,
    extend,
    multiply,
    negate,
    number,
    pair,
    shift,
    signed,
)
from cudaview.binary.sass.semantics.folding import join_halves, substitute
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address
from tests.binary.test_operands import damaged

EDGES = [0, 1, 2, 31, 32, 33, 63, 64, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 1 << 32, 1 << 63, (1 << 64) - 1]
R0, R1 = Variable("R0"), Variable("R1")
POINTER, COUNT = ConstantLoad(0, 0x210, bits=64), ConstantLoad(0, 0x218, bits=64)
SIGNED_R0 = extend(R0, 64, is_signed=True)


def scaled(value, count):
    return shift(Operator.SHIFT_LEFT, value, Number(count))


# Each leaves a 64-bit value in R4 and R5, as nvcc writes it.
IDIOMS = {
    "LDC.64 R2, c[0x0][0x210]; IMAD.WIDE R4, R0, 0x4, R2": add(multiply(SIGNED_R0, Number(4, 64)), POINTER),
    "IMAD.WIDE.U32 R4, R0, R1, c[0x0][0x210]": add(multiply(extend(R0, 64), extend(R1, 64)), POINTER),
    "SHF.R.S32.HI R3, RZ, 0x1f, R0; LEA R4, P0, R0, c[0x0][0x210], 0x2;"
    "LEA.HI.X R5, R0, c[0x0][0x214], R3, 0x2, P0": add(scaled(SIGNED_R0, 2), POINTER),
    "LEA R4, P0, R0, c[0x0][0x210], 0x3; LEA.HI.X R5, R0, c[0x0][0x214], RZ, 0x3, P0": add(
        scaled(extend(R0, 64), 3), POINTER
    ),
    "IADD3 R4, P0, R0, c[0x0][0x210], RZ; LEA.HI.X.SX32 R5, R0, c[0x0][0x214], 0x1, P0": add(SIGNED_R0, POINTER),
    "IADD3 R4, P0, R0, c[0x0][0x210], RZ; IMAD.X R5, RZ, RZ, c[0x0][0x214], P0": add(POINTER, extend(R0, 64)),
    "ULDC.64 UR4, c[0x0][0x218]; IADD3 R4, P0, -UR4, c[0x0][0x210], RZ;"
    "IADD3.X R5, ~UR5, c[0x0][0x214], RZ, P0, !PT": add(negate(COUNT), POINTER),
    "LDC.64 R2, c[0x0][0x210]; IADD3 R4, P0, P1, R2, -0x10, R0; IADD3.X R5, R3, -0x1, RZ, P0, P1": add(
        POINTER, extend(R0, 64), number(-16, 64)
    ),
    "LDC.64 R2, c[0x0][0x218]; SHF.R.S32.HI R6, RZ, 0x1f, R0; IMAD R7, R6, R2, RZ; IMAD.WIDE.U32 R4, R0, R2, RZ;"
    "IMAD R7, R0, R3, R7; IMAD.IADD R5, R5, 0x1, R7": multiply(SIGNED_R0, COUNT),
    "LDC.64 R2, c[0x0][0x218]; IMAD.SHL.U32 R4, R2, 0x4, RZ; SHF.L.U64.HI R5, R2, 0x2, R3": scaled(COUNT, 2),
    "LDC.64 R2, c[0x0][0x210]; LDG.E.64 R4, desc[UR4][R2.64]": Load("global", POINTER, 0, 64),
    "LDC.64 R2, c[0x0][0x210]; IADD.64 R4, R2, 0x10": add(POINTER, Number(16, 64)),
    "HFMA2.MMA R4, -RZ, RZ, 0, 2.384185791015625e-07; CS2R.32 R5, SRZ": Number(4, 64),
}


def after(lines, result):
    """An expression in the registers after these instructions, as one in the registers before them."""
    for line in reversed(lines):
        values = {assignment.name: assignment.value for assignment in lift(parse(line)).assignments}
        result = substitute(result, lambda variable, values=values: values.get(variable.name, variable))
    return result


def random_lanes(chance, bits):
    values = [chance.choice([chance.choice(EDGES), chance.getrandbits(64)]) % (1 << bits) for _ in range(32)]
    return np.array(values, np.uint64)


def random_state(seed):
    """Gives every leaf arbitrary values, and the same ones each time. A wide leaf is its two words."""

    def word_at(address):
        return (address + seed) * 0x9E3779B1 & 0xFFFFFFFF

    def read(leaf):
        if isinstance(leaf, Load | ConstantLoad):
            place = leaf.address if isinstance(leaf, Load) else leaf.index or Number(0)
            address = evaluate(place, read) + in_every_lane(leaf.offset % (1 << 32))
            return (word_at(address) | word_at(address + 4) << 32) & in_every_lane((1 << leaf.bits) - 1)
        return random_lanes(random.Random(f"{seed}{leaf}"), leaf.bits)

    return read


@pytest.mark.parametrize("code", IDIOMS)
def test_64_bit_arithmetic_is_found_in_its_halves(code):
    halves = after(code.split(";"), pair(Variable("R4"), Variable("R5")))
    assert join_halves(halves) == IDIOMS[code]
    assert (evaluate(halves, random_state(0)) == evaluate(IDIOMS[code], random_state(0))).all()


def test_joining_keeps_the_value_of_idioms_that_are_slightly_wrong():
    chance, joined = random.Random(2), 0
    swaps = ["R0", "R1", "R2", "R3", "R4", "R5", "RZ", "P0", "P1", "0x2", "0x1f", "0x1", "~R3", "-R2", "0x214"]
    for seed in range(1500):
        code = "; ".join(chance.choices(list(IDIOMS), k=2)).replace("R0", chance.choice(["R0", "R4"]))
        for _ in range(chance.randint(0, 2)):
            code = code.replace(chance.choice(swaps), chance.choice(swaps), chance.randint(1, 2))
        lines = [line for line in code.split(";") if lift(parse(line))]
        halves = after(lines, pair(Variable("R4"), Variable("R5")))
        whole = join_halves(halves)
        joined += whole != halves
        assert (evaluate(whole, random_state(seed)) == evaluate(halves, random_state(seed))).all(), code
    assert joined > 700


def test_an_asynchronous_copy_has_two_ends_and_a_mask():
    ends = accesses(parse("@!P1 LDGSTS.E.BYPASS.128 [R1+0x800], desc[UR26][R10.64+-0x800], P3"))
    source, guard = add(pair(Variable("R10"), Variable("R11")), number(-0x800, 64)), Predicate("P1", negated=True)
    assert [(end.verb, end.space, address(end), end.size, end.conditions) for end in ends] == [
        ("reads", "global", source, 16, (guard, Predicate("P3"))),
        ("writes", "shared", add(R1, Number(0x800)), 16, (guard,)),
    ]


def test_an_atomic_has_a_size_and_clobbers_its_result():
    assert accesses(parse("REDG.E.ADD.F16x8.RN.STRONG.GPU desc[UR4][R2.64], R4"))[0].size == 16
    assert lift(parse("ATOMG.E.ADD.64.STRONG.GPU PT, R4, desc[UR4][R2.64], R6")).clobbered == ("R4", "R5")


@pytest.mark.parametrize(
    "text",
    [
        "FADD R0, R1, R2",
        "HFMA2 R7, R0, 2, 2, R7",
        "HFMA2.MMA R7, -RZ, RZ, +QNAN, 0",
        "IMAD.NEW R0, R1, R2, R3",
        "IADD3 R0, R1.H0_H0, R2, RZ",
        "IADD3 R0, R1, R2, RZ, P0, !PT",
        "PRMT.F4E R19, R58, R25, R59",
        "LDG.E.NEW R0, [R2.64]",
        "MOV R0, R1, 0x3",
        "R2UR.BROADCAST UR6, R2",
        "@P2 R2UR UR6, R2",
        "CALL.ABS.NOINC R14",
    ],
)
def test_what_is_not_wholly_understood_is_not_lifted(text):
    assert parse(text).is_understood
    assert lift(parse(text)) is None


def test_damaged_instructions_are_refused_or_give_values_of_their_width():
    chance, lines, lifted = random.Random(3), [line for code in IDIOMS for line in code.split(";")], 0
    for _ in range(6000):
        mnemonic, *operands = chance.choice(lines).replace(",", "").split()
        operands = [chance.choice([operand, chance.choice(chance.choice(lines).split()[1:])]) for operand in operands]
        text = f"{mnemonic} {', '.join(operand.rstrip(',') for operand in operands)}"
        instruction = parse(damaged(text, chance) if chance.random() < 0.3 else text)
        effects = lift(instruction)
        for assignment in effects.assignments if effects else ():
            lifted += 1
            assert assignment.value.bits == (1 if "P" in assignment.name else 32), text
            assert evaluate(assignment.value, random_state(0)).max() < 1 << assignment.value.bits, text
    assert lifted > 500


# The operators again in plain Python, where `bits` is the width of the operands.
REFERENCE = {
    Operator.ADD: lambda bits, a, b: a + b,
    Operator.MULTIPLY: lambda bits, a, b: a * b,
    Operator.NEGATE: lambda bits, a: -a,
    Operator.ABSOLUTE: lambda bits, a: abs(signed(a, bits)),
    Operator.SIGNED_MIN: lambda bits, a, b: min(signed(a, bits), signed(b, bits)),
    Operator.SIGNED_MAX: lambda bits, a, b: max(signed(a, bits), signed(b, bits)),
    Operator.UNSIGNED_MIN: lambda bits, a, b: min(a, b),
    Operator.XOR: lambda bits, a, b: a ^ b,
    Operator.NOT: lambda bits, a: ~a,
    Operator.SHIFT_LEFT: lambda bits, a, b: a << min(b, bits),
    Operator.SHIFT_RIGHT: lambda bits, a, b: a >> b,
    Operator.SIGNED_SHIFT_RIGHT: lambda bits, a, b: signed(a, bits) >> b,
    Operator.POPULATION_COUNT: lambda bits, a: bin(a).count("1"),
    Operator.SIGNED_LESS: lambda bits, a, b: signed(a, bits) < signed(b, bits),
    Operator.SIGNED_AT_MOST: lambda bits, a, b: signed(a, bits) <= signed(b, bits),
    Operator.UNSIGNED_LESS: lambda bits, a, b: a < b,
}


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("operator", REFERENCE)
def test_the_evaluator_agrees_with_plain_integers(operator, bits):
    reference = REFERENCE[operator]
    operands = tuple(Variable(name, bits) for name in reference.__code__.co_varnames[1:])
    for seed in range(20):
        read = random_state(seed)
        expected = [
            reference(bits, *row) % (1 << bits) for row in zip(*(read(o).tolist() for o in operands), strict=True)
        ]
        assert evaluate(Operation(operator, operands, bits), read).tolist() == expected


def test_a_value_that_needs_an_unknown_is_unknown():
    assert evaluate(add(R0, R1), lambda leaf: in_every_lane(1) if leaf == R0 else None) is None


def test_a_part_that_is_shared_is_worked_out_once():
    doubled = Variable("R0", 64)
    for _ in range(60):
        doubled = Operation(Operator.ADD, (doubled, doubled), 64)
    renamed = substitute(doubled, lambda variable: Variable("R1", 64))
    assert evaluate(renamed, lambda leaf: in_every_lane(1))[0] == 1 << 60
