"""Compiles the product's expressions into closures that read a warp, so that no text is looked at twice."""

from __future__ import annotations

import numpy as np

from cudaview.binary.sass.semantics.evaluation import function_of, in_every_lane
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Load,
    Number,
    Operation,
    SpecialRegister,
    Symbol,
)
from tests.rig.cubin import Cubin
from tests.rig.interpreter.state import WORD, Reader, Warp

_CLOCKS = ("SR_CLOCKLO", "SR_GLOBALTIMERLO")


def loaded_word(offset: int) -> str:
    """The name under which a load leaves each of its words, for the instruction's assignments to find."""
    return f"loaded+{offset}"


def reader(expression: Expression, cubin: Cubin) -> Reader:
    if isinstance(expression, Operation):
        return _operation(expression, cubin)
    if isinstance(expression, Number):
        lanes = in_every_lane(expression.value)
        return lambda warp: lanes
    if isinstance(expression, Symbol):
        return reader(Number(cubin.address_of(expression.label or expression.name), 64), cubin)
    if isinstance(expression, ConstantLoad):
        return _constant(expression, cubin)
    if isinstance(expression, SpecialRegister) and expression.name in _CLOCKS:
        return lambda warp: np.full(32, warp.block.launch.machine.clock % (1 << expression.bits), np.uint64)
    name = loaded_word(expression.offset) if isinstance(expression, Load) else expression.name
    return lambda warp: warp.values[name]


def _operation(operation: Operation, cubin: Cubin) -> Reader:
    function, operands = function_of(operation), [reader(operand, cubin) for operand in operation.operands]
    if len(operands) == 1:
        (only,) = operands
        return lambda warp: function(only(warp))
    if len(operands) == 2:
        left, right = operands
        return lambda warp: function(left(warp), right(warp))
    return lambda warp: function(*[operand(warp) for operand in operands])


def _constant(load: ConstantLoad, cubin: Cubin) -> Reader:
    """A read past the end of a bank gives zeros."""
    size = load.bits // 8

    def at(warp: Warp, offset: int) -> int:
        return int.from_bytes(warp.block.launch.banks[load.bank][offset : offset + size], "little")

    if load.index is None:
        return lambda warp: in_every_lane(at(warp, load.offset))
    index = reader(load.index, cubin)
    return lambda warp: np.array([at(warp, skip + load.offset & WORD) for skip in index(warp).tolist()], np.uint64)
