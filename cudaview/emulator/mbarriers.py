"""mbarriers, and the waits for copies that finish after their instruction has issued.

An mbarrier is a word of shared memory. Its fields are those that the compiler's own code for `mbarrier.init` builds.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

import numpy as np

from cudaview.binary.sass.operands import Instruction, Operand
from cudaview.binary.sass.semantics.effects import double_word, immediate, names, word
from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.binary.sass.semantics.memory import address
from cudaview.emulator import memory, synchronisation
from cudaview.emulator.memory import at
from cudaview.emulator.module import Module
from cudaview.emulator.readers import reader
from cudaview.emulator.state import (
    NEXT,
    OUT_OF_RANGE,
    WORD,
    Block,
    Step,
    Unsupported,
    Warp,
    as_flags,
    by_value,
    lanes_in,
    name_of,
)
from cudaview.model.gpu import lowest_bit

COUNTS, BYTES = 1 << 20, 1 << 21  # each field holds its value negated, modulo one of these


@dataclass
class Mbarrier:
    """The word of sm_90 and later, taken apart."""

    shared: bytearray
    offset: int

    def __post_init__(self) -> None:
        self.word = int.from_bytes(self.shared[self.offset : self.offset + 8], "little")
        self.expected, self.pending = -(self.word >> 1) % COUNTS, -(self.word >> 43) % COUNTS
        self.bytes, self.phase = -(self.word >> 21) % BYTES, self.word >> 63

    def update(self, arrivals: int = 0, more_bytes: int = 0) -> None:
        self.pending, self.bytes = (self.pending - arrivals) % COUNTS, (self.bytes + more_bytes) % BYTES
        if self.pending == 0 and self.bytes == 0:
            self.pending, self.phase = self.expected, self.phase ^ 1
        fields = -self.expected % COUNTS << 1 | -self.bytes % BYTES << 21 | -self.pending % COUNTS << 43
        struct.pack_into("<Q", self.shared, self.offset, fields | self.phase << 63)


def home_of(warp: Warp, place: int, size: int = 8) -> tuple[Block, int] | None:
    """The block whose shared memory an address names, and the offset there. A bad address faults the warp."""
    rank, offset = divmod(place, memory.WINDOW_SIZE)
    if rank < len(warp.block.cluster) and offset + size <= len(warp.block.shared):
        return warp.block.cluster[rank], offset
    warp.raise_fault(OUT_OF_RANGE, warp.active)
    return None


def mbarrier_at(warp: Warp, place: int) -> Mbarrier:
    home = home_of(warp, place)
    return Mbarrier(home[0].shared, home[1]) if home else Mbarrier(bytearray(8), 0)


def _write_token(warp: Warp, result: Operand, token: int, lanes: int) -> None:
    for name, value in zip(names(result, 2), (token & WORD, token >> 32), strict=False):
        warp.write(name, in_every_lane(value), lanes)


def _initialise(instruction: Instruction, module: Module) -> Step:
    _, operand, source = instruction.operands
    place, value = reader(address(at(operand, "shared")), module), reader(double_word(source), module)

    def step(warp: Warp, lanes: int) -> None:
        if home := home_of(warp, int(place(warp)[lowest_bit(lanes)])):
            block, offset = home
            fresh = struct.pack("<Q", int(value(warp)[lowest_bit(lanes)]))
            block.shared[offset : offset + 8] = block.initial_mbarriers[offset] = fresh

    return step


def _arrive(instruction: Instruction, module: Module) -> Step:
    """A modifier such as A1T0 gives the arrivals and the bytes to expect: 0, 1, or R for the last register."""
    result, operand, source = instruction.operands
    place, value = reader(address(at(operand, "shared")), module), reader(word(source), module)
    forms = {"A1T0", "A1TR", "A0TR", "ART0", "A0TX"} & set(instruction.modifiers)
    form = forms.pop() if forms else "A1TR"

    def step(warp: Warp, lanes: int) -> None:
        places, values = place(warp).tolist(), value(warp).tolist()
        for lane in lanes_in(lanes):
            amounts = {"0": 0, "1": 1, "R": values[lane], "X": -values[lane]}
            barrier, arrivals = mbarrier_at(warp, places[lane]), amounts[form[1]]
            if "OPTOUT" in instruction.modifiers:
                barrier.expected -= arrivals
            barrier.update(arrivals, amounts[form[3]])
            _write_token(warp, result, barrier.word, 1 << lane)

    return step


def _check_phase(instruction: Instruction, module: Module) -> Step:
    """It passes when the phase differs from bit 31 of the last register. Lanes that fail let the others run."""
    result, operand, source = instruction.operands
    place, parity = reader(address(at(operand, "shared")), module), reader(word(source), module)

    def step(warp: Warp, lanes: int) -> None:
        odd = sum(group for at, group in by_value(place(warp), lanes).items() if mbarrier_at(warp, at).phase)
        passed = as_flags(odd) != (parity(warp) >> 31 != 0)
        warp.write(name_of(result), passed.astype(np.uint64), lanes)
        if not passed[lowest_bit(lanes)]:
            synchronisation.let_others_run(warp)

    return step


def mbarrier_operation(instruction: Instruction, module: Module) -> Step:
    operations = {"EXCH": _initialise, "ARRIVE": _arrive, "PHASECHK": _check_phase, "CCTL": nothing}
    if instruction.modifiers[0] not in operations:
        raise Unsupported
    return operations[instruction.modifiers[0]](instruction, module)


def shared_atomic(instruction: Instruction, module: Module) -> Step:
    """sm_80 arrives with an atomic. The upper word counts up into the phase, and is then refilled from the lower."""
    if "ARRIVE" not in instruction.modifiers:
        return memory.atomic(instruction, module)
    result, operand = instruction.operands
    place = reader(address(at(operand, "shared")), module)

    def step(warp: Warp, lanes: int) -> None:
        for lane in lanes_in(lanes):
            offset = int(place(warp)[lane])
            low, high = struct.unpack_from("<2I", warp.block.shared, offset)
            _write_token(warp, result, high << 32 | low, 1 << lane)
            high = high + 1 & WORD
            if not high & WORD >> 1:
                high |= low | 1 << 30
            struct.pack_into("<I", warp.block.shared, offset + 4, high)

    return step


def commit_copies(instruction: Instruction, module: Module) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        def finish() -> None:
            warp.copies_in_flight -= 1

        warp.copies_in_flight += 1
        warp.block.launch.machine.later(finish)

    return step


def wait_for_copies(instruction: Instruction, module: Module) -> Step:
    """The warp stays on DEPBAR until few enough groups of copies are in flight. Their bytes moved at once."""
    allowed = immediate(instruction.operands[1]) if "LE" in instruction.modifiers else 0

    def step(warp: Warp, lanes: int) -> None:
        if warp.copies_in_flight > allowed:
            warp.paths[0].pc -= NEXT

    return step


def share_registers(instruction: Instruction, module: Module) -> Step:
    """USETMAXREG.TRY_ALLOC fails now and then, as it does while another warp still has the registers."""

    def step(warp: Warp, lanes: int) -> None:
        chance = warp.block.launch.machine.chance
        if "TRY_ALLOC" in instruction.modifiers:
            warp.write(name_of(instruction.operands[0]), in_every_lane(int(not chance or chance.random() < 0.3)), lanes)

    return step


def nothing(instruction: Instruction, module: Module) -> Step:
    return lambda warp, lanes: None


COMPILERS = {
    "SYNCS": mbarrier_operation,
    "ATOMS": shared_atomic,
    "LDGDEPBAR": commit_copies,
    "UTMACMDFLUSH": commit_copies,
    "DEPBAR": wait_for_copies,
    "USETMAXREG": share_registers,
    # A pipeline needs these to issue, and no wait depends on what they compute.
    **dict.fromkeys(("UTMACCTL", "UTMAPF", "UBLKPF", "ACQBULK", "PREEXIT"), nothing),
}
