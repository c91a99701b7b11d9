"""Arithmetic on values of which only some bits are known: it is never wrong, and it keeps what it should."""

import random

import numpy as np
import pytest

from cudaview.analysis.faults.provenance import bits
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import as_sum, factored, is_of_thread, lower_word, parts_of
from cudaview.binary.sass.semantics.evaluation import function_of, in_every_lane
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Number,
    Operation,
    Operator,
    SpecialRegister,
    Variable,
    add,
    extend,
    low,
    multiply,
    negate,
    pair,
    shift,
)

ALL = 0xFFFFFFFF
# The width of the result, and then of each operand.
WIDTHS = {
    **dict.fromkeys(("ADD", "MULTIPLY", "AND", "OR", "XOR", "SHIFT_LEFT", "SHIFT_RIGHT"), (32, 32, 32)),
    **dict.fromkeys(("SIGNED_SHIFT_RIGHT", "SIGNED_MIN"), (32, 32, 32)),
    **dict.fromkeys(("NEGATE", "NOT"), (32, 32)),
    **dict.fromkeys(("ZERO_EXTEND", "SIGN_EXTEND"), (64, 32)),
    **dict.fromkeys(("LOW", "HIGH"), (32, 64)),
    "PAIR": (64, 32, 32),
    "SELECT": (32, 1, 32, 32),
    "EQUAL": (1, 32, 32),
}
A, B, TID = Variable("a"), Variable("b"), SpecialRegister("SR_TID.X")


def operation(name):
    result, *operands = WIDTHS[name]
    return Operation(Operator[name], tuple(Variable(f"v{n}", width) for n, width in enumerate(operands)), result)


def partly(value, unknown=0, width=32):
    return bits.masked(in_every_lane(value), in_every_lane(unknown), width)


def first_lane(found):
    return int(found.value[0]), int(found.unknown[0])


@pytest.mark.parametrize("name", WIDTHS)
def test_no_known_bit_is_wrong_in_either_direction(name):
    chance, whole = random.Random(1), operation(name)

    def lanes(width, *choices):
        drawn = (chance.choice([chance.getrandbits(64), *choices]) % (1 << width) for _ in range(32))
        return np.array([*drawn], np.uint64)

    def is_true_of(found, truth):
        return not ((found.value ^ truth) & ~found.unknown).any()

    for _ in range(60):
        truths = [lanes(operand.bits, 0, 1, 4, 12, 31) for operand in whole.operands]
        result = function_of(whole)(*truths)
        hidden = [lanes(part.bits, 0, 0, -1, 0xF0, -256) for part in (*whole.operands, whole)]
        *operands, seen = map(bits.masked, (*truths, result), hidden, (*WIDTHS[name][1:], whole.bits))
        assert is_true_of(bits.forwards(whole, operands), result)
        assert all(is_true_of(found, truths[at]) for at, found in bits.backwards(whole, seen, operands))


@pytest.mark.parametrize(
    ("name", "operands", "result"),
    [
        ("ADD", [(0x3, 0x100), (0x4, 0)], (0x7, 0xFFFFFF00)),
        ("MULTIPLY", [(0, ALL), (12, 0)], (0, ALL - 3)),
        ("MULTIPLY", [(8, 0), (1, 0x10)], (8, 0xFFFFFF80)),
        ("AND", [(0, ALL), (0x1F, 0)], (0, 0x1F)),
        ("OR", [(0, ALL), (0x1F, 0)], (0x1F, ALL - 0x1F)),
        ("XOR", [(0x1, 0x10), (0x3, 0)], (0x2, 0x10)),
        ("SHIFT_LEFT", [(1, 0x2), (4, 0)], (0x10, 0x20)),
        ("SHIFT_LEFT", [(1, 0), (4, 1)], (0, ALL)),
        ("SELECT", [(0, 1), (0x11, 0), (0x13, 0)], (0x11, 0x2)),
        ("SELECT", [(1, 0), (0x11, 0), (0, ALL)], (0x11, 0)),
        ("PAIR", [(0, ALL), (7, 0)], (7 << 32, ALL)),
        ("SIGNED_MIN", [(0, 1), (7, 0)], (0, ALL)),
    ],
)
def test_what_is_known_of_a_result(name, operands, result):
    known = [partly(*operand, width) for operand, width in zip(operands, WIDTHS[name][1:], strict=True)]
    assert first_lane(bits.forwards(operation(name), known)) == result


@pytest.mark.parametrize(
    ("name", "result", "operands", "found"),
    [
        ("ADD", 10, [None, 3], (7, 0)),
        ("NEGATE", ALL, [None], (1, 0)),
        ("NOT", 0, [None], (ALL, 0)),
        ("XOR", 6, [3, None], (5, 0)),
        ("AND", 0x5, [None, 0xF], (0x5, ALL - 0xF)),
        ("OR", 0x1F, [None, 0xF], (0x10, 0xF)),
        ("MULTIPLY", 12 * 0x1234567, [None, 12], (0x1234567, 0xC0000000)),
        ("MULTIPLY", 0x7FFFFFFF * 77 & ALL, [77, None], (0x7FFFFFFF, 0)),
        ("MULTIPLY", 0, [None, 0], (0, ALL)),
        ("SHIFT_LEFT", 0x50, [None, 4], (5, 0xF0000000)),
        ("SHIFT_RIGHT", 5, [None, 4], (0x50, 0xF)),
        ("SIGNED_SHIFT_RIGHT", 5, [None, 4], (0x50, 0xF)),
        ("SHIFT_RIGHT", 5, [0x50, None], None),
        ("SIGN_EXTEND", 5, [None], (5, 0)),
        ("LOW", 5, [None], (5, ALL << 32)),
        ("HIGH", 5, [None], (5 << 32, ALL)),
        ("PAIR", 5 << 32 | 7, [None, 5], (7, 0)),
        ("PAIR", 5 << 32 | 7, [7, None], (5, 0)),
        ("SELECT", 5, [1, None, 9], (5, 0)),
        ("SELECT", 5, [0, None, 5], (0, ALL)),
        ("SELECT", 5, [0, 9, None], (5, 0)),
        ("SELECT", 5, [None, 5, 9], (1, 0)),
        ("SELECT", 9, [None, 5, 9], (0, 0)),
        ("SELECT", 5, [None, 5, 5], (0, 1)),
    ],
)
def test_what_a_result_tells_of_its_missing_operand(name, result, operands, found):
    whole = operation(name)
    known = [
        bits.nothing(part.bits) if value is None else bits.known(in_every_lane(value))
        for value, part in zip(operands, whole.operands, strict=True)
    ]
    told = dict(bits.backwards(whole, bits.known(in_every_lane(result)), known))
    assert {at: first_lane(value) for at, value in told.items()} == ({operands.index(None): found} if found else {})


def test_the_solver_reads_a_constant_by_its_index_and_notices_a_contradiction():
    indexed, total = ConstantLoad(0, 0x210, A), add(A, Number(1))
    solver = Solver([indexed, total], parts_of, {ConstantLoad(0, 0x208): partly(77)}.get)
    solver.learn(total, partly(-7 & ALL))
    solver.solve()
    assert (solver[indexed].of_lane(0), solver.contradicted.any()) == (77, False)
    solver.learn(A, bits.by_lane({3: 5}, 32))
    assert np.flatnonzero(solver.contradicted).tolist() == [3] and solver[A].of_lane(3) == -8 & ALL


def test_taking_an_expression_apart():
    total = as_sum(add(shift(Operator.SHIFT_LEFT, add(A, Number(1)), Number(3)), negate(B), multiply(B, Number(3))))
    assert (total.factors, total.constant) == ({A: 8, B: 2}, 8)
    assert as_sum(add(A, negate(A), Number(ALL))) == ({}, -1, 32)
    wide_a, wide_b = extend(A, 64), extend(B, 64)
    assert factored(multiply(multiply(wide_a, Number(4, 64)), wide_b)) == (4, multiply(wide_a, wide_b))
    assert factored(multiply(multiply(A, Number(4)), B))[0] == 1
    assert lower_word(add(pair(A, B), multiply(wide_b, Number(4, 64)))) == add(A, multiply(B, Number(4)))
    assert lower_word(extend(low(A, 16), 64)) == low(extend(low(A, 16), 64))
    assert is_of_thread(multiply(TID, Number(4))) and not is_of_thread(add(TID, SpecialRegister("SR_CTAID.X")))
