"""Branches, calls, exits, traps and asserts."""

from __future__ import annotations

from cudaview.binary.sass.operands import Immediate, Instruction, Predicate, Register
from cudaview.binary.sass.semantics.effects import double_word, truth, word
from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.binary.sass.semantics.expressions import Number
from cudaview.emulator import synchronisation
from cudaview.emulator.module import Module, target_of
from cudaview.emulator.readers import reader
from cudaview.emulator.state import (
    ASSERT,
    NEXT,
    TRAP,
    WORD,
    Step,
    Unsupported,
    Warp,
    as_mask,
    by_value,
    lanes_in,
    operand_as,
)
from cudaview.model.gpu import lowest_bit


def _jump(warp: Warp, targets: dict[int, int]) -> None:
    """Send lanes of the active path to each target."""
    path = warp.paths[0]
    for target, lanes in targets.items():
        warp.split(path, lanes).pc = target


def branch(instruction: Instruction, module: Module) -> Step:
    *conditions, label = instruction.operands
    target, modifiers = target_of(label, module), instruction.modifiers
    if {"DIV", "CONV"} & set(modifiers):
        return _branch_on_divergence(instruction, target, module)
    tests = [reader(truth(condition), module) for condition in conditions]

    def step(warp: Warp, lanes: int) -> None:
        for test in tests:
            lanes &= as_mask(test(warp))
        if lanes:
            _jump(warp, {target: warp.active if "ANY" in modifiers else lanes})

    return step


def _branch_on_divergence(instruction: Instruction, target: int, module: Module) -> Step:
    """BRA.DIV is taken unless all the lanes that a collective names are here, and BRA.CONV if they are."""
    masks = [reader(word(operand), module) for operand in instruction.operands if isinstance(operand, Register)]
    tests = [reader(truth(operand), module) for operand in instruction.operands if isinstance(operand, Predicate)]

    def step(warp: Warp, lanes: int) -> None:
        named = int(masks[0](warp)[0]) if masks else WORD
        here = lanes
        for test in tests:
            here &= ~as_mask(test(warp)) if "DIV" in instruction.modifiers else as_mask(test(warp))
        converged = here == lanes and not named & warp.alive & ~lanes
        if converged == ("CONV" in instruction.modifiers):
            _jump(warp, {target: lanes})

    return step


def indirect_branch(instruction: Instruction, module: Module) -> Step:
    register, offset = instruction.operands
    distance = reader(double_word(register), module)
    if not isinstance(offset, Immediate):
        raise Unsupported

    def step(warp: Warp, lanes: int) -> None:
        groups = by_value(distance(warp), lanes)
        _jump(warp, {(warp.pc + offset.value + value) % (1 << 64): group for value, group in groups.items()})

    return step


def call(instruction: Instruction, module: Module) -> Step:
    operand, *base = instruction.operands
    start = target_of(base[0], module) if base else 0
    target = reader(
        double_word(operand) if isinstance(operand, Register) else Number(target_of(operand, module), 64), module
    )
    externals = {address: name for name, address in module.externals.items()}

    def step(warp: Warp, lanes: int) -> None:
        targets = {start + value: group for value, group in by_value(target(warp), lanes).items()}
        external = externals.get(next(iter(targets)))
        if instruction.guard and list(targets) == [warp.pc + NEXT]:
            _jump(warp, targets)  # sm_80 leaves a long loop this way, and never returns
        elif external == "__assertfail":
            _fail_assert(warp, lanes)
        elif external is None:
            for lane in lanes_in(lanes):
                warp.returns[lane] = (warp.pc, *warp.returns[lane])
            _jump(warp, targets)
        elif external != "vprintf":  # what a kernel prints is dropped
            raise Unsupported

    return step


def text_at(warp: Warp, register: int, lane: int) -> str:
    """The C string to which a pair of registers points."""
    place = warp.read(f"R{register}", lane) | warp.read(f"R{register + 1}", lane) << 32
    start, data = warp.block.launch.machine.allocation(place) or (place, b"")
    return bytes(data[place - start :]).partition(b"\0")[0].decode()


def _fail_assert(warp: Warp, lanes: int) -> None:
    """The lanes stop at the call, since the driver's own code is not here to run."""
    warp.raise_fault(ASSERT, lanes, message=text_at(warp, 4, lowest_bit(lanes)))
    _jump(warp, {warp.pc - NEXT: lanes})
    warp.halted = True


def return_(instruction: Instruction, module: Module) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        targets: dict[int, int] = {}
        for lane in lanes_in(lanes):
            target, warp.returns[lane] = warp.returns[lane][0], warp.returns[lane][1:]
            targets[target] = targets.get(target, 0) | 1 << lane
        _jump(warp, targets)

    return step


def load_pc(instruction: Instruction, module: Module) -> Step:
    result, *labels = instruction.operands
    low, high = operand_as(Register, result).span(2)

    def step(warp: Warp, lanes: int) -> None:
        pc = target_of(labels[0], module) if labels else warp.pc - NEXT
        warp.write(low, in_every_lane(pc & WORD), lanes)
        warp.write(high, in_every_lane(pc >> 32), lanes)

    return step


def exit_(instruction: Instruction, module: Module) -> Step:
    tests = [reader(truth(operand), module) for operand in instruction.operands]

    def step(warp: Warp, lanes: int) -> None:
        for test in tests:
            lanes &= as_mask(test(warp))
        if lanes:
            warp.paths.remove(warp.split(warp.paths[0], lanes))
            synchronisation.release(warp)

    return step


def trap(instruction: Instruction, module: Module) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        warp.raise_fault(TRAP, lanes)
        warp.broken = warp.halted = True

    return step


COMPILERS = {
    "BRA": branch,
    "BRX": indirect_branch,
    "BRXU": indirect_branch,
    "CALL": call,
    "RET": return_,
    "LEPC": load_pc,
    "EXIT": exit_,
    "BPT": trap,
}
