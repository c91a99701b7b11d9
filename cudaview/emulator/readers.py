"""Compiles the product's expressions into closures that read a warp, so that no text is looked at twice."""

from __future__ import annotations

import numpy as np

from cudaview.binary.sass.semantics.evaluation import Lanes, function_of, in_every_lane
from cudaview.binary.sass.semantics.expressions import (
    ConstantLoad,
    Expression,
    Load,
    Number,
    Operation,
    SpecialRegister,
    Symbol,
)
from cudaview.emulator.module import Module
from cudaview.emulator.state import WORD, Reader, Warp

_CLOCKS = ("SR_CLOCKLO", "SR_GLOBALTIMERLO")
LOADED = "loaded"  # the name under which a load leaves its bytes, for the expression that widens them


def reader(expression: Expression, module: Module) -> Reader:
    if isinstance(expression, Operation):
        return _operation(expression, module)
    if isinstance(expression, Number):
        lanes = in_every_lane(expression.value)
        return lambda warp: lanes
    if isinstance(expression, Symbol):
        return reader(Number(module.address_of(expression.label or expression.name), 64), module)
    if isinstance(expression, ConstantLoad):
        return _constant(expression, module)
    if isinstance(expression, SpecialRegister) and expression.name in _CLOCKS:
        return lambda warp: np.full(32, warp.block.launch.machine.time() % (1 << expression.bits), np.uint64)
    name = LOADED if isinstance(expression, Load) else expression.name
    return lambda warp: warp.values[name]


def _operation(operation: Operation, module: Module) -> Reader:
    function, operands = function_of(operation), [reader(operand, module) for operand in operation.operands]
    if len(operands) == 1:
        (only,) = operands
        return lambda warp: function(only(warp))
    if len(operands) == 2:
        left, right = operands
        return lambda warp: function(left(warp), right(warp))
    return lambda warp: function(*[operand(warp) for operand in operands])


def _constant(load: ConstantLoad, module: Module) -> Reader:
    size = load.bits // 8

    def at(warp: Warp, offset: int) -> int:
        return warp.block.launch.constant(load.bank, offset, size)

    if load.index is None:
        return lambda warp: in_every_lane(at(warp, load.offset))
    index = reader(load.index, module)

    def indexed(warp: Warp) -> Lanes:
        are_active, values = warp.flags(warp.active), np.zeros(warp.shape, np.uint64)
        skips, places = np.unique(warp.spread(index(warp))[are_active], return_inverse=True)
        words = [at(warp, skip + load.offset & WORD) for skip in skips.tolist()]
        values[are_active] = np.array(words, np.uint64)[places]
        return values

    return indexed
