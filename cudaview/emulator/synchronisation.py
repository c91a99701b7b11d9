"""Everything that makes lanes wait: convergence barriers, WARPSYNC, and the barriers of a block and a cluster.

Each lane has its own copy of a convergence barrier such as B0, which holds the lanes that it will wait for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cudaview.binary.sass.operands import Instruction, Predicate, Register
from cudaview.binary.sass.semantics.effects import names, truth, word
from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.emulator.module import Module
from cudaview.emulator.readers import reader
from cudaview.emulator.state import (
    ALL_LANES,
    NEXT,
    Block,
    Path,
    Step,
    Unsupported,
    Wait,
    Warp,
    as_mask,
    by_value,
    name_of,
)
from cudaview.model.gpu import lowest_bit

BETWEEN_WARPS = ("BAR", "UCGABAR_WAIT")
_VOTE, _VOTES_FOR, _VOTE_RESULT = "BAR.vote", "BAR.count", "BAR.result"  # what BAR.RED keeps among a warp's values


def wait(warp: Warp, groups: dict[int, Wait]) -> None:
    """Block each group of the active path's lanes on the instruction that is running."""
    path = warp.paths[0]
    for lanes, reason in groups.items():
        waiting = warp.split(path, lanes)
        waiting.pc -= NEXT
        waiting.wait = replace(reason, pc=waiting.pc)
    release(warp)


def release(warp: Warp) -> None:
    """Open every barrier at which all the expected lanes have arrived, now that some of this warp's wait or exit."""
    within_warp = [path for path in warp.paths if path.wait and path.wait.opcode not in BETWEEN_WARPS]
    _resume([path for path in within_warp if _has_company(warp, path, within_warp)])
    _open_block_barriers(warp.block, warp)
    if warp.cluster_arrivals or not warp.paths:
        _open_cluster_barrier(warp)


def _resume(paths: list[Path]) -> None:
    for path in paths:
        if path.wait and path.pc == path.wait.pc:
            path.pc += NEXT
            path.opened = path.wait.pc if path.wait.opcode in BETWEEN_WARPS else 0
        path.wait = None


def _resume_warps(warps: list[Warp], issuing: Warp) -> None:
    for warp in warps:
        _resume(warp.paths)
        if warp is not issuing and len(warp.paths) > 1:
            warp.follow(lowest_bit(warp.active))


def _common_wait(warp: Warp) -> Wait | None:
    """A warp arrives at a barrier once all its lanes that have not exited are there."""
    first = warp.paths[0].wait
    return first if all(path.wait == first for path in warp.paths[1:]) else None


def _open_block_barriers(block: Block, issuing: Warp) -> None:
    alive, waiting = [warp for warp in block.warps if warp.paths], defaultdict(list)
    for warp in alive:
        if (reason := _common_wait(warp)) and reason.opcode == "BAR":
            waiting[reason].append(warp)
    for reason, warps in waiting.items():
        if 32 * len(warps) + block.arrivals[reason.barrier] >= (reason.threads or 32 * len(alive)):
            del block.arrivals[reason.barrier]
            if "RED" in block.launch.module.text_at(reason.pc):
                _count_votes(warps, reason)
            _resume_warps(warps, issuing)


def _count_votes(warps: list[Warp], reason: Wait) -> None:
    votes = sum((as_mask(warp.values[_VOTE]) & warp.alive).bit_count() for warp in warps)
    voters = sum(warp.alive.bit_count() for warp in warps)
    for warp in warps:
        needed = voters if "AND" in warp.block.launch.module.text_at(reason.pc) else 1
        warp.values[_VOTES_FOR], warp.values[_VOTE_RESULT] = in_every_lane(votes), in_every_lane(int(votes >= needed))


def _open_cluster_barrier(issuing: Warp) -> None:
    alive = [warp for block in issuing.block.cluster for warp in block.warps if warp.paths]
    rounds = min((warp.cluster_arrivals for warp in alive), default=0)
    waiting = [warp for warp in alive if (reason := _common_wait(warp)) and reason.opcode == "UCGABAR_WAIT"]
    _resume_warps([warp for warp in waiting if warp.cluster_arrivals <= rounds], issuing)


def _expected(warp: Warp, path: Path) -> int:
    assert path.wait
    if path.wait.opcode == "WARPSYNC":
        return path.wait.barrier
    return warp.read(f"B{path.wait.barrier}", lowest_bit(path.lanes))


def _has_company(warp: Warp, path: Path, waiting: list[Path]) -> bool:
    expected = _expected(warp, path)
    arrived = sum(other.lanes for other in waiting if other.wait == path.wait and _expected(warp, other) == expected)
    return not expected & warp.alive & ~arrived


def _conditions(instruction: Instruction, module: Module) -> Callable[[Warp, int], int]:
    """A function that narrows a set of lanes to those in which the instruction's predicate operands hold."""
    tests = [reader(truth(operand), module) for operand in instruction.operands if isinstance(operand, Predicate)]

    def narrow(warp: Warp, lanes: int) -> int:
        for test in tests:
            lanes &= as_mask(test(warp))
        return lanes

    return narrow


def start_convergence(instruction: Instruction, module: Module) -> Step:
    name = name_of(instruction.operands[-2])
    return lambda warp, lanes: warp.write(name, in_every_lane(lanes), lanes)


def converge(instruction: Instruction, module: Module) -> Step:
    name = name_of(instruction.operands[-1])
    reason = Wait("BSYNC", int(name.removeprefix("B")))

    def step(warp: Warp, lanes: int) -> None:
        if lanes != warp.alive:
            wait(warp, dict.fromkeys(by_value(warp.values[name], lanes).values(), reason))

    return step


def leave_convergence(instruction: Instruction, module: Module) -> Step:
    name, narrow = name_of(instruction.operands[-1]), _conditions(instruction, module)

    def step(warp: Warp, lanes: int) -> None:
        for members, leaving in by_value(warp.values[name], narrow(warp, lanes)).items():
            copies = warp.values[name]
            warp.values[name] = np.where(copies == members, in_every_lane(members & ~leaving), copies)
        release(warp)

    return step


def move_barrier(instruction: Instruction, module: Module) -> Step:
    """A function saves a convergence barrier in a register, and puts it back."""
    result, source = map(name_of, instruction.operands)

    def step(warp: Warp, lanes: int) -> None:
        if result != "RZ":
            warp.write(result, in_every_lane(0) if source == "RZ" else warp.values[source], lanes)
        if "CLEAR" in instruction.modifiers:
            warp.write(source, in_every_lane(0), lanes)

    return step


def synchronise_warp(instruction: Instruction, module: Module) -> Step:
    """Lanes meet at one WARPSYNC, which is why sm_80 calls a subroutine for it. With COLLECTIVE they may be at two."""
    everyone = in_every_lane(ALL_LANES)
    named = (lambda warp: everyone) if "ALL" in instruction.modifiers else reader(word(instruction.operands[0]), module)

    def step(warp: Warp, lanes: int) -> None:
        if lanes != warp.alive:
            place = 0 if "COLLECTIVE" in instruction.modifiers else warp.pc - NEXT
            wait(warp, {group: Wait("WARPSYNC", mask, place) for mask, group in by_value(named(warp), lanes).items()})

    return step


def synchronise_block(instruction: Instruction, module: Module) -> Step:
    """With no count, BAR waits for every thread that has not exited. A count takes each warp as 32 threads."""
    if instruction.modifiers[0] not in ("SYNC", "ARV", "RED"):
        raise Unsupported
    operands = [operand for operand in instruction.operands if not isinstance(operand, Predicate)]
    numbers = [reader(word(operand), module) for operand in operands]
    packed = len(operands) == 2 and isinstance(operands[0], Register) and operands[0] == operands[1]
    vote = reader(truth(instruction.operands[-1]), module) if "RED" in instruction.modifiers else None

    def step(warp: Warp, lanes: int) -> None:
        barrier, *counts = (int(number(warp)[lowest_bit(lanes)]) for number in numbers)
        threads = counts[0] if counts else 0
        if packed:  # one register holds both
            barrier, threads = barrier & 0xF, threads >> 16
        if vote:
            warp.write(_VOTE, vote(warp), lanes)
        if "ARV" in instruction.modifiers:
            warp.block.arrivals[barrier] += 32 if lanes == warp.alive else lanes.bit_count()
            release(warp)
        else:
            wait(warp, {lanes: Wait("BAR", barrier, threads=threads)})

    return step


def read_reduction(instruction: Instruction, module: Module) -> Step:
    if instruction.modifiers != ("RESULT",):
        raise Unsupported

    def step(warp: Warp, lanes: int) -> None:
        for result in instruction.operands:
            for name in names(result):
                warp.write(name, warp.values[_VOTE_RESULT if isinstance(result, Predicate) else _VOTES_FOR], lanes)

    return step


def arrive_in_cluster(instruction: Instruction, module: Module) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        warp.cluster_arrivals += 1
        release(warp)

    return step


def wait_for_cluster(instruction: Instruction, module: Module) -> Step:
    return lambda warp, lanes: wait(warp, {lanes: Wait("UCGABAR_WAIT", 0)})


def let_others_run(warp: Warp) -> None:
    """Lanes that poll give the warp's other lanes a turn."""
    others, chance = [path for path in warp.paths[1:] if not path.wait], warp.block.launch.machine.chance
    if others:
        warp.turn = lowest_bit((chance.choice(others) if chance else others[0]).lanes)


def _stop_holding_up(warp: Warp) -> None:
    """Lanes at a BSYNC go on without those that yield, or the winner of a lock could never release it."""
    for path in warp.paths[1:]:
        if path.wait and path.wait.opcode == "BSYNC" and (members := _expected(warp, path)) & warp.active:
            name, yielding = f"B{path.wait.barrier}", members & warp.active
            warp.write(name, in_every_lane(members & ~yielding), members)
            warp.write(name, in_every_lane(yielding), yielding)
    release(warp)


def give_way(instruction: Instruction, module: Module) -> Step:
    """A sleep moves the clock, and takes no turns. One that an mbarrier can end is over at once."""
    sleeps = instruction.operands and "SYNCS" not in instruction.modifiers
    nanoseconds = reader(word(instruction.operands[0]), module) if sleeps else None

    def step(warp: Warp, lanes: int) -> None:
        machine = warp.block.launch.machine
        if nanoseconds:
            machine.clock += int(nanoseconds(warp)[lowest_bit(lanes)])
        if machine.chance or machine.habits.takes_turns:
            if not machine.chance or machine.chance.random() < 0.25:
                _stop_holding_up(warp)
            let_others_run(warp)

    return step


COMPILERS = {
    "BSSY": start_convergence,
    "BSYNC": converge,
    "BREAK": leave_convergence,
    "BMOV": move_barrier,
    "WARPSYNC": synchronise_warp,
    "BAR": synchronise_block,
    "B2R": read_reduction,
    "UCGABAR_ARV": arrive_in_cluster,
    "UCGABAR_WAIT": wait_for_cluster,
    "YIELD": give_way,
    "NANOSLEEP": give_way,
}
