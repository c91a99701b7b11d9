"""Compiles each instruction of a cubin to a closure, once, when a warp first reaches it."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cudaview.binary.sass.operands import Instruction, NotUnderstood, parse
from cudaview.binary.sass.semantics.effects import Effects, truth
from cudaview.binary.sass.semantics.floats import Computation, computation
from cudaview.binary.sass.semantics.lifting import lift
from tests.rig.cubin import Cubin
from tests.rig.interpreter import collectives, control, mbarriers, memory, synchronisation
from tests.rig.interpreter.readers import reader
from tests.rig.interpreter.state import Reader, Step, Unsupported, Warp

# These come before the product's semantics, which say nothing of waits, jumps, faults or the other lanes.
_COMPILERS = control.COMPILERS | synchronisation.COMPILERS | memory.COMPILERS | collectives.COMPILERS
_COMPILERS |= mbarriers.COMPILERS


class Compiled(NamedTuple):
    guard: Reader | None
    step: Step


_programs: WeakKeyDictionary[Cubin, dict[int, Compiled]] = WeakKeyDictionary()


def compiled_so_far(cubin: Cubin) -> dict[int, Compiled]:
    """The instructions of a cubin by address, which every machine shares and adds to."""
    return _programs.setdefault(cubin, {})


def compile_instruction(text: str, cubin: Cubin) -> Compiled:
    """An instruction that is not supported says so only if a lane runs it."""
    instruction = parse(text)
    if not instruction.is_understood:
        return Compiled(None, _refuse)
    guard = reader(truth(instruction.guard), cubin) if instruction.guard else None
    try:
        return Compiled(guard, _step(instruction, cubin))
    except (Unsupported, NotUnderstood):
        return Compiled(guard, _refuse)


def only_computes(text: str) -> bool:
    """Whether an instruction touches nothing but the registers of its own lanes."""
    instruction = parse(text)
    if instruction.opcode in _COMPILERS or instruction.opcode == "SHFL":
        return False
    effects = lift(instruction)
    return instruction.opcode == "NOP" or bool(effects and effects.assignments)


def _refuse(warp: Warp, lanes: int) -> None:
    raise Unsupported


def _step(instruction: Instruction, cubin: Cubin) -> Step:
    if instruction.opcode in _COMPILERS:
        return _COMPILERS[instruction.opcode](instruction, cubin)
    if effects := lift(instruction):
        return _assigning(effects, cubin)
    if found := computation(instruction, lambda expression: reader(expression, cubin)):
        return _computing(found)
    raise Unsupported


def _computing(found: Computation) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        with np.errstate(all="ignore"):
            values = found.compute(warp)
        for name, value in zip(found.results, values, strict=False):
            warp.write(name, value, lanes)

    return step


def _assigning(effects: Effects, cubin: Cubin) -> Step:
    if effects.clobbered:
        raise Unsupported
    names = [assignment.name for assignment in effects.assignments]
    readers = [reader(assignment.value, cubin) for assignment in effects.assignments]
    if len(names) == 1:
        (name,), (value,) = names, readers
        return lambda warp, lanes: warp.write(name, value(warp), lanes)

    def step(warp: Warp, lanes: int) -> None:
        for name, value in zip(names, [read(warp) for read in readers], strict=True):
            warp.write(name, value, lanes)

    return step
