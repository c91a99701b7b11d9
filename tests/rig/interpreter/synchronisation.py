"""Everything that makes lanes wait: convergence barriers, WARPSYNC and the block's barrier.

Each lane has its own copy of a convergence barrier such as B0, which holds the lanes that it will wait for.
"""

from __future__ import annotations

import numpy as np

from cudaview.binary.operands import Instruction, Predicate
from cudaview.binary.semantics.effects import truth, word
from cudaview.binary.semantics.evaluation import in_every_lane
from tests.rig.cubin import Cubin
from tests.rig.interpreter.readers import reader
from tests.rig.interpreter.state import (
    ALL_LANES,
    NEXT,
    Path,
    Step,
    Unsupported,
    Wait,
    Warp,
    as_mask,
    by_value,
    first_lane,
)


def wait(warp: Warp, groups: dict[int, Wait]) -> None:
    """Block each group of the active path's lanes on the instruction that is running."""
    path = warp.paths[0]
    for lanes, reason in groups.items():
        waiting = warp.split(path, lanes)
        waiting.pc, waiting.wait = waiting.pc - NEXT, reason
    release(warp)


def release(warp: Warp) -> None:
    """Open every barrier at which all the expected lanes have arrived, now that some of this warp's wait or exit."""
    within_warp = [path for path in warp.paths if path.wait and path.wait.opcode != "BAR"]
    _resume([path for path in within_warp if _has_company(warp, path, within_warp)])
    in_block = [path for member in warp.block.warps for path in member.paths]
    waits = {path.wait for path in in_block}
    if len(waits) == 1 and (common := waits.pop()) and common.opcode == "BAR":
        _resume(in_block)
        for member in warp.block.warps:
            if member is not warp and len(member.paths) > 1:
                member.follow(first_lane(member.active))


def _resume(paths: list[Path]) -> None:
    for path in paths:
        path.pc, path.wait = path.pc + NEXT, None


def _expected(warp: Warp, path: Path) -> int:
    if path.wait.opcode == "WARPSYNC":
        return path.wait.barrier
    return warp.read(f"B{path.wait.barrier}", first_lane(path.lanes))


def _has_company(warp: Warp, path: Path, waiting: list[Path]) -> bool:
    expected = _expected(warp, path)
    arrived = sum(other.lanes for other in waiting if other.wait == path.wait and _expected(warp, other) == expected)
    return not expected & warp.alive & ~arrived


def _conditions(instruction: Instruction, cubin: Cubin):
    """A function that narrows a set of lanes to those in which the instruction's predicate operands hold."""
    tests = [reader(truth(operand), cubin) for operand in instruction.operands if isinstance(operand, Predicate)]

    def narrow(warp: Warp, lanes: int) -> int:
        for test in tests:
            lanes &= as_mask(test(warp))
        return lanes

    return narrow


def start_convergence(instruction: Instruction, cubin: Cubin) -> Step:
    name = instruction.operands[-2].name
    return lambda warp, lanes: warp.write(name, in_every_lane(lanes), lanes)


def converge(instruction: Instruction, cubin: Cubin) -> Step:
    name = instruction.operands[-1].name
    reason = Wait("BSYNC", int(name.removeprefix("B")))

    def step(warp: Warp, lanes: int) -> None:
        if lanes != warp.alive:
            wait(warp, dict.fromkeys(by_value(warp.values[name], lanes).values(), reason))

    return step


def leave_convergence(instruction: Instruction, cubin: Cubin) -> Step:
    name, narrow = instruction.operands[-1].name, _conditions(instruction, cubin)

    def step(warp: Warp, lanes: int) -> None:
        for members, leaving in by_value(warp.values[name], narrow(warp, lanes)).items():
            copies = warp.values[name]
            warp.values[name] = np.where(copies == members, in_every_lane(members & ~leaving), copies)
        release(warp)

    return step


def move_barrier(instruction: Instruction, cubin: Cubin) -> Step:
    """A function saves a convergence barrier in a register, and puts it back."""
    result, source = (operand.name for operand in instruction.operands)

    def step(warp: Warp, lanes: int) -> None:
        if result != "RZ":
            warp.write(result, in_every_lane(0) if source == "RZ" else warp.values[source], lanes)
        if "CLEAR" in instruction.modifiers:
            warp.write(source, in_every_lane(0), lanes)

    return step


def synchronise_warp(instruction: Instruction, cubin: Cubin) -> Step:
    """Lanes meet at one WARPSYNC, which is why sm_80 calls a subroutine for it. With COLLECTIVE they may be at two."""
    everyone = in_every_lane(ALL_LANES)
    named = (lambda warp: everyone) if "ALL" in instruction.modifiers else reader(word(instruction.operands[0]), cubin)

    def step(warp: Warp, lanes: int) -> None:
        if lanes != warp.alive:
            place = 0 if "COLLECTIVE" in instruction.modifiers else warp.pc - NEXT
            wait(warp, {group: Wait("WARPSYNC", mask, place) for mask, group in by_value(named(warp), lanes).items()})

    return step


def synchronise_block(instruction: Instruction, cubin: Cubin) -> Step:
    """BAR.SYNC with no count waits for every thread of the block that has not exited."""
    if "SYNC" not in instruction.modifiers or len(instruction.operands) != 1:
        raise Unsupported
    barrier = reader(word(instruction.operands[0]), cubin)
    return lambda warp, lanes: wait(warp, {lanes: Wait("BAR", int(barrier(warp)[first_lane(lanes)]))})


def give_way(instruction: Instruction, cubin: Cubin) -> Step:
    """Lanes that poll let the warp's other lanes run. A sleep moves the clock, and takes no turns."""
    nanoseconds = reader(word(instruction.operands[0]), cubin) if instruction.operands else None

    def step(warp: Warp, lanes: int) -> None:
        machine = warp.block.launch.machine
        if nanoseconds:
            machine.clock += int(nanoseconds(warp)[first_lane(lanes)])
        others = [path for path in warp.paths[1:] if not path.wait]
        if others and machine.chance:
            warp.follow(first_lane(machine.chance.choice(others).lanes))

    return step


COMPILERS = {
    "BSSY": start_convergence,
    "BSYNC": converge,
    "BREAK": leave_convergence,
    "BMOV": move_barrier,
    "WARPSYNC": synchronise_warp,
    "BAR": synchronise_block,
    "YIELD": give_way,
    "NANOSLEEP": give_way,
}
