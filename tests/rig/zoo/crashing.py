"""Runs a bug until it faults, lets the warps run on as real ones do, and takes the dump."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import NamedTuple

from cudaview.binary.sass.operands import parse
from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.emulator.state import ASSERT, NEXT, TRAP, Warp, as_mask, lanes_in
from cudaview.model.gpu import lowest_bit
from tests.rig import dumpfile
from tests.rig.interpreter.capture import captured, error_pc
from tests.rig.interpreter.machine import Machine
from tests.rig.zoo.placement import Placement
from tests.rig.zoo.planting import Bug
from tests.rig.zoo.truth import Truth, truth_of
from tests.rig.zoo.variation import KEPT, LONGEST_GAP, Variation

HEAP = 0x7F20_0000_0000
PATIENCE = 200_000  # instructions within which a bug must fault
SCRATCH_REGISTERS = range(4, 16)  # which a called function need not keep


class Crash(NamedTuple):
    dump: dumpfile.Dump
    truth: Truth
    variation: Variation
    placement: Placement


def crash(bug: Bug, variation: Variation) -> Crash:
    chance = random.Random(variation.seed)
    placement = Placement(bug, HEAP + (chance.randrange(1 << 14) << 21), chance, variation.pooled)
    gpu = launched(placement, variation)
    gpu.run(PATIENCE)
    assert gpu.faulted, f"{bug.name} did not fault"
    faulted = _run_on(gpu, variation, chance)
    truth = truth_of(placement, faulted)
    for warp in faulted:
        _halt(warp, variation, chance)
    dump = replace(captured(gpu, KEPT[variation.kept]), driver=variation.driver, banked=variation.banked)
    for warp in faulted:
        _record_exception(dump, warp, variation)
    return Crash(dump, truth, variation, placement)


def launched(placement: Placement, variation: Variation) -> Machine:
    bug, gpu = placement.bug, Machine(variation.seed)
    gpu.faulted_load = variation.faulted_load
    for mapping in placement.mappings:
        start = mapping.start if len(mapping.buffers) > 1 else placement.addresses[mapping.buffers[0].name]
        gpu.allocate(start, mapping.start + mapping.size - start)
        for buffer in mapping.buffers:
            if contents := placement.contents(buffer):
                gpu.view(placement.addresses[buffer.name], len(contents))[:] = contents
    cubin, shared = bug.build()
    entry, params = cubin.entry(bug.kernel), bytearray()
    for (offset, size), argument in zip(cubin.parameters(entry), placement.arguments(), strict=True):
        assert len(argument) == size, f"{bug.name} has an argument of the wrong type"
        params += bytes(offset - len(params)) + argument
    gpu.launch(cubin, entry, bug.grid, bug.block, bytes(params), shared, only=bug.blocks)
    return gpu


def _run_on(gpu: Machine, variation: Variation, chance: random.Random) -> list[Warp]:
    """Every warp goes on for a while. Gives those that faulted, each of which has then run its own gap."""
    (first,) = [warp for warp in gpu.warps.values() if warp.fault]
    left = {first: _start_gap(first, variation.gap)}
    for _ in range(LONGEST_GAP if variation.most_faults > 1 else variation.gap):
        for warp in list(gpu.warps.values()):
            if warp in left:
                if left[warp] > 0 and _may_go_on(warp, variation):
                    left[warp] -= 1
                    gpu.step(warp)
            elif warp.ready:
                gpu.step(warp)
                if warp.fault and len(left) < variation.most_faults:
                    left[warp] = _start_gap(warp, chance.choice([variation.gap, chance.randint(0, variation.gap)]))
                elif warp.fault:
                    _rewind(warp)
                    warp.fault, warp.broken = None, False  # the GPU stopped before this warp got so far
    return list(left)


def _start_gap(warp: Warp, gap: int) -> int:
    """How many more instructions a warp that has just faulted may issue. An assert or a trap stops it at once."""
    if warp.exception in (ASSERT, TRAP):
        return 0
    if gap == 0:
        _rewind(warp)
    warp.halted = False
    return gap - 1


def _rewind(warp: Warp) -> None:
    """Put a warp that has just faulted back on the instruction, with its registers as they were."""
    for lane in lanes_in(warp.fault.active):
        warp.split(warp.path_of(lane), 1 << lane).pc = warp.fault.pc
    warp.values.clear()
    warp.values.update(warp.fault.values)
    warp.follow(lowest_bit(warp.fault.active))


def _may_go_on(warp: Warp, variation: Variation) -> bool:
    """A faulted warp does not get as far as an assert or a trap, and as a rule it halts on its last EXIT."""
    if not warp.ready:
        return False
    instruction = parse(warp.block.launch.cubin.code[warp.pc].text)
    running = warp.active
    if instruction.guard:
        holds = -1 if instruction.guard.is_constant else as_mask(warp.values[instruction.guard.name])
        running &= ~holds if instruction.guard.negated else holds
    if instruction.opcode == "EXIT":
        return variation.warp_exits or running != warp.alive
    return not running or instruction.mnemonic not in ("BPT.TRAP", "CALL.ABS.NOINC")


def _halt(warp: Warp, variation: Variation, chance: random.Random) -> None:
    """Leave a faulted warp's lanes where this variation's GPU would."""
    if warp.exception == TRAP and variation.trap_pc == "on":
        _rewind(warp)
    elif warp.exception == ASSERT and variation.assert_pc == "in the driver":
        path = warp.paths[0]
        for lane in lanes_in(path.lanes):
            warp.returns[lane] = (path.pc + NEXT, *warp.returns[lane])
        path.pc = warp.block.launch.cubin.externals["__assertfail"] + 0x2A0
        for number in SCRATCH_REGISTERS:
            warp.write(f"R{number}", in_every_lane(chance.getrandbits(32)), path.lanes)
    elif warp.exception not in (ASSERT, TRAP) and variation.other_path_active and warp.paths:
        warp.paths.insert(0, warp.paths.pop())


def _record_exception(dump: dumpfile.Dump, warp: Warp, variation: Variation) -> None:
    """Say where the exception shows: on which lanes, or only on the SM."""
    if warp.exception in (ASSERT, TRAP):
        return
    block = next((block for block in dump.blocks if block.index == warp.block.index), None)
    if block is None:
        dump.blocks.append(block := dumpfile.Block(warp.sm, warp.block.index, {}))
    written = block.warps.setdefault(warp.position, dumpfile.Warp({}, error_pc=error_pc(warp)))
    written.exception = warp.exception
    for number, lane in written.lanes.items():
        is_left_out = variation.exception_on == "active lanes" and not written.active >> number & 1
        if is_left_out or variation.exception_on == "the SM":
            lane.exception = 0
