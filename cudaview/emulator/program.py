"""Compiles each instruction of a module to a closure, once, when a warp first reaches it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cudaview.binary.sass.operands import Instruction, NotUnderstood, parse
from cudaview.binary.sass.semantics.effects import Effects, truth
from cudaview.binary.sass.semantics.floats import Computation, computation
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.emulator import collectives, control, mbarriers, memory, products, synchronisation, tensors
from cudaview.emulator.module import Module
from cudaview.emulator.readers import reader
from cudaview.emulator.state import Reader, Step, Unsupported, Warp

# These come before the product's semantics, which say nothing of waits, jumps, faults or the other lanes.
_COMPILERS: dict[str, Callable[[Instruction, Module], Step]] = {
    opcode: compile_
    for family in (control, synchronisation, memory, collectives, mbarriers, tensors, products)
    for opcode, compile_ in family.COMPILERS.items()
}


class Compiled(NamedTuple):
    guard: Reader | None
    step: Step


_programs: WeakKeyDictionary[Module, dict[int, Compiled]] = WeakKeyDictionary()


def compiled_so_far(module: Module) -> dict[int, Compiled]:
    """The instructions of a module by address, which every machine shares and adds to."""
    return _programs.setdefault(module, {})


def compile_instruction(text: str, module: Module) -> Compiled:
    """An instruction that is not supported says so only if a lane runs it."""
    instruction = parse(text)
    if not instruction.is_understood:
        return Compiled(None, _refuse)
    guard = reader(truth(instruction.guard), module) if instruction.guard else None
    try:
        return Compiled(guard, _step(instruction, module))
    except (Unsupported, NotUnderstood, ValueError, LookupError, StopIteration):  # other operands than it expects
        return Compiled(guard, _refuse)


def only_computes(text: str) -> bool:
    """Whether an instruction touches nothing but the registers of its own lanes."""
    instruction = parse(text)
    if instruction.opcode in _COMPILERS or instruction.opcode == "SHFL":
        return False
    effects = lift(instruction)
    return instruction.opcode == "NOP" or bool(effects and effects.assignments)


def is_lanewise(instruction: Instruction) -> bool:
    """Whether an instruction runs on the semantics of single lanes, which hold for any number of warps."""
    return instruction.opcode not in _COMPILERS


def _refuse(warp: Warp, lanes: int) -> None:
    raise Unsupported


def _step(instruction: Instruction, module: Module) -> Step:
    if instruction.opcode in _COMPILERS:
        return _COMPILERS[instruction.opcode](instruction, module)
    if effects := lift(instruction):
        return _assigning(effects, module)
    if found := computation(instruction, lambda expression: reader(expression, module)):
        return _computing(found)
    raise Unsupported


def _computing(found: Computation) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        for name, value in zip(found.results, found.compute(warp), strict=False):
            warp.write(name, value, lanes)

    return step


def _assigning(effects: Effects, module: Module) -> Step:
    if effects.clobbered:
        raise Unsupported
    names = [assignment.name for assignment in effects.assignments]
    readers = [reader(assignment.value, module) for assignment in effects.assignments]
    if len(names) == 1:
        (name,), (value,) = names, readers
        return lambda warp, lanes: warp.write(name, value(warp), lanes)

    def step(warp: Warp, lanes: int) -> None:
        for name, value in zip(names, [read(warp) for read in readers], strict=True):
            warp.write(name, value, lanes)

    return step
