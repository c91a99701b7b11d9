"""Instructions whose result depends on which lanes run them together. Shuffles are in the product's semantics."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from cudaview.binary.sass.operands import Instruction, Predicate
from cudaview.binary.sass.semantics.effects import double_word, names, truth, word
from cudaview.binary.sass.semantics.evaluation import as_floats, in_every_lane
from cudaview.binary.sass.semantics.expressions import signed
from cudaview.emulator.module import Module
from cudaview.emulator.readers import reader
from cudaview.emulator.state import (
    WORD,
    Reader,
    Step,
    Unsupported,
    Warp,
    as_flags,
    as_mask,
    by_value,
    lanes_in,
    name_of,
)
from cudaview.model.gpu import lowest_bit


def vote(instruction: Instruction, module: Module) -> Step:
    *results, source = instruction.operands
    ballot_of, rule = reader(truth(source), module), instruction.modifiers[0]

    def step(warp: Warp, lanes: int) -> None:
        ballot = lanes & as_mask(ballot_of(warp))
        verdict = {"ANY": ballot != 0, "ALL": ballot == lanes, "EQ": ballot in (0, lanes)}[rule]
        for result in results:
            for name in names(result):
                warp.write(name, in_every_lane(int(verdict) if isinstance(result, Predicate) else ballot), lanes)

    return step


def match(instruction: Instruction, module: Module) -> Step:
    if "ANY" not in instruction.modifiers:
        raise Unsupported
    result, source = instruction.operands
    value = reader(double_word(source) if "U64" in instruction.modifiers else word(source), module)

    def step(warp: Warp, lanes: int) -> None:
        for group in by_value(value(warp), lanes).values():
            warp.write(name_of(result), in_every_lane(group), group)

    return step


def reduction(instruction: Instruction, module: Module) -> Step:
    result, source = instruction.operands
    value, modifiers = reader(word(source), module), instruction.modifiers
    if "F32" in modifiers:
        return _float_reduction(instruction, value)
    rules: dict[str, Callable[[int, int], int]] = {
        "SUM": operator.add,
        "MIN": min,
        "MAX": max,
        "OR": operator.or_,
        "XOR": operator.xor,
    }
    rule = next((rules[modifier] for modifier in modifiers if modifier in rules), operator.and_)

    def step(warp: Warp, lanes: int) -> None:
        values = value(warp)[as_flags(lanes)].tolist()
        total = reduce(rule, map(signed, values) if "S32" in modifiers else values)
        warp.write(name_of(result), in_every_lane(total & WORD), lanes)

    return step


def _float_reduction(instruction: Instruction, value: Reader) -> Step:
    if instruction.modifiers not in (("MIN", "F32"), ("MAX", "F32")):
        raise Unsupported
    rule = np.fmin if "MIN" in instruction.modifiers else np.fmax

    def step(warp: Warp, lanes: int) -> None:
        total = rule.reduce(as_floats(value(warp))[as_flags(lanes)])
        warp.write(name_of(instruction.operands[0]), in_every_lane(int(total.view(np.uint32))), lanes)

    return step


def elect(instruction: Instruction, module: Module) -> Step:
    chosen, number, _ = instruction.operands

    def step(warp: Warp, lanes: int) -> None:
        for name in names(chosen):
            warp.write(name, as_flags(1 << lowest_bit(lanes)).astype(np.uint64), lanes)
        for name in names(number):
            warp.write(name, in_every_lane(lowest_bit(lanes)), lanes)

    return step


def to_uniform(instruction: Instruction, module: Module) -> Step:
    """R2UR takes the first lane's value. A leading predicate learns which lanes hold another."""
    *differs, result, source = instruction.operands
    value = reader(word(source), module)

    def step(warp: Warp, lanes: int) -> None:
        values = value(warp)
        first = int(values[lanes_in(lanes)[0]])
        warp.write(name_of(result), in_every_lane(first), lanes)
        for name in names(differs[0]) if differs else ():
            earlier = warp.values[name] if "OR" in instruction.modifiers else in_every_lane(0)
            warp.write(name, earlier | (values != first), lanes)

    return step


COMPILERS = {
    "VOTE": vote,
    "VOTEU": vote,
    "MATCH": match,
    "REDUX": reduction,
    "CREDUX": reduction,
    "ELECT": elect,
    "R2UR": to_uniform,
}
