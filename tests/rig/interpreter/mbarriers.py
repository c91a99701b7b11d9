"""mbarriers, and the copies that finish after their instruction has issued.

An mbarrier is a word of shared memory. Its fields are those that the compiler's own code for `mbarrier.init` builds.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

import numpy as np

from cudaview.binary.sass.operands import Instruction, Memory, Register
from cudaview.binary.sass.semantics.effects import double_word, names, word
from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.binary.sass.semantics.memory import address
from tests.rig.cubin import Cubin
from tests.rig.interpreter import memory, synchronisation
from tests.rig.interpreter.memory import at
from tests.rig.interpreter.readers import reader
from tests.rig.interpreter.state import (
    ILLEGAL_ADDRESS,
    NEXT,
    OUT_OF_RANGE,
    WORD,
    Block,
    Step,
    Unsupported,
    Warp,
    as_flags,
    by_value,
    first_lane,
    lanes_in,
)

COUNTS, BYTES = 1 << 20, 1 << 21  # each field holds its value negated, modulo one of these
BOX_BYTES = 64  # where a tensor map says how much one copy moves


@dataclass
class Mbarrier:
    """The word of sm_90 and later, taken apart."""

    shared: bytearray
    offset: int

    def __post_init__(self) -> None:
        (self.word,) = struct.unpack_from("<Q", self.shared, self.offset)
        self.expected, self.pending = -(self.word >> 1) % COUNTS, -(self.word >> 43) % COUNTS
        self.bytes, self.phase = -(self.word >> 21) % BYTES, self.word >> 63

    def update(self, arrivals: int = 0, more_bytes: int = 0) -> None:
        self.pending, self.bytes = (self.pending - arrivals) % COUNTS, (self.bytes + more_bytes) % BYTES
        if self.pending == 0 and self.bytes == 0:
            self.pending, self.phase = self.expected, self.phase ^ 1
        fields = -self.expected % COUNTS << 1 | -self.bytes % BYTES << 21 | -self.pending % COUNTS << 43
        struct.pack_into("<Q", self.shared, self.offset, fields | self.phase << 63)


def _home(warp: Warp, place: int, size: int = 8) -> tuple[Block, int] | None:
    """The block whose shared memory an address names, and the offset there. A bad address faults the warp."""
    rank, offset = divmod(place, memory.WINDOW_SIZE)
    if rank < len(warp.block.cluster) and offset + size <= len(warp.block.shared):
        return warp.block.cluster[rank], offset
    warp.raise_fault(OUT_OF_RANGE, warp.active)
    return None


def _mbarrier(warp: Warp, place: int) -> Mbarrier:
    home = _home(warp, place)
    return Mbarrier(home[0].shared, home[1]) if home else Mbarrier(bytearray(8), 0)


def _write_token(warp: Warp, result: Register, token: int, lanes: int) -> None:
    for name, value in zip(names(result, 2), (token & WORD, token >> 32), strict=False):
        warp.write(name, in_every_lane(value), lanes)


def _initialise(instruction: Instruction, cubin: Cubin) -> Step:
    _, operand, source = instruction.operands
    place, value = reader(address(at(operand, "shared")), cubin), reader(double_word(source), cubin)

    def step(warp: Warp, lanes: int) -> None:
        if home := _home(warp, int(place(warp)[first_lane(lanes)])):
            block, offset = home
            fresh = struct.pack("<Q", int(value(warp)[first_lane(lanes)]))
            block.shared[offset : offset + 8] = block.initial_mbarriers[offset] = fresh

    return step


def _arrive(instruction: Instruction, cubin: Cubin) -> Step:
    """A modifier such as A1T0 gives the arrivals and the bytes to expect: 0, 1, or R for the last register."""
    result, operand, source = instruction.operands
    place, value = reader(address(at(operand, "shared")), cubin), reader(word(source), cubin)
    forms = {"A1T0", "A1TR", "A0TR", "ART0", "A0TX"} & set(instruction.modifiers)
    form = forms.pop() if forms else "A1TR"

    def step(warp: Warp, lanes: int) -> None:
        places, values = place(warp).tolist(), value(warp).tolist()
        for lane in lanes_in(lanes):
            amounts = {"0": 0, "1": 1, "R": values[lane], "X": -values[lane]}
            barrier, arrivals = _mbarrier(warp, places[lane]), amounts[form[1]]
            if "OPTOUT" in instruction.modifiers:
                barrier.expected -= arrivals
            barrier.update(arrivals, amounts[form[3]])
            _write_token(warp, result, barrier.word, 1 << lane)

    return step


def _check_phase(instruction: Instruction, cubin: Cubin) -> Step:
    """It passes when the phase differs from bit 31 of the last register. Lanes that fail let the others run."""
    result, operand, source = instruction.operands
    place, parity = reader(address(at(operand, "shared")), cubin), reader(word(source), cubin)

    def step(warp: Warp, lanes: int) -> None:
        odd = sum(group for at, group in by_value(place(warp), lanes).items() if _mbarrier(warp, at).phase)
        passed = as_flags(odd) != (parity(warp) >> 31 != 0)
        warp.write(result.name, passed.astype(np.uint64), lanes)
        if not passed[first_lane(lanes)]:
            synchronisation.let_others_run(warp)

    return step


def mbarrier_operation(instruction: Instruction, cubin: Cubin) -> Step:
    operations = {"EXCH": _initialise, "ARRIVE": _arrive, "PHASECHK": _check_phase, "CCTL": nothing}
    if instruction.modifiers[0] not in operations:
        raise Unsupported
    return operations[instruction.modifiers[0]](instruction, cubin)


def shared_atomic(instruction: Instruction, cubin: Cubin) -> Step:
    """sm_80 arrives with an atomic. The upper word counts up into the phase, and is then refilled from the lower."""
    if "ARRIVE" not in instruction.modifiers:
        return memory.atomic(instruction, cubin)
    result, operand = instruction.operands
    place = reader(address(at(operand, "shared")), cubin)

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


def _uniform(warp: Warp, operand: Memory | Register, count: int = 2) -> list[int]:
    register = operand.registers[0] if isinstance(operand, Memory) else operand
    return [warp.read(name, 0) for name in register.span(count)]


def _global_bytes(warp: Warp, operand: Memory, size: int, skip: int = 0) -> memoryview | None:
    low, high = _uniform(warp, operand)
    place = (high << 32 | low) + skip
    start, data = warp.block.launch.machine.allocation(place) or (place, b"")
    if place - start + size <= len(data):
        return memoryview(data)[place - start : place - start + size]
    access = at(operand, "global", size)
    warp.raise_fault(ILLEGAL_ADDRESS, warp.active, access=access, addresses=(place,) * 32)
    return None


def _deliver(warp: Warp, destination: int, barrier: int, data: bytes) -> None:
    """Some time later, the bytes are in shared memory and the mbarrier has counted them."""
    home = _home(warp, destination, len(data))

    def finish() -> None:
        block, offset = home
        block.shared[offset : offset + len(data)] = data
        _mbarrier(warp, barrier).update(more_bytes=-len(data))

    if home:
        warp.block.launch.machine.later(finish)


def bulk_copy(instruction: Instruction, cubin: Cubin) -> Step:
    """The shared address is followed by the mbarrier's, and the size is in units of 16 bytes."""
    if instruction.modifiers not in (("S", "G"), ("G", "S")):
        raise Unsupported
    destination, source, units = instruction.operands

    def load(warp: Warp, lanes: int) -> None:
        if data := _global_bytes(warp, source, 16 * warp.read(units.name, 0)):
            _deliver(warp, *_uniform(warp, destination), bytes(data))

    def store(warp: Warp, lanes: int) -> None:
        size = 16 * warp.read(units.name, 0)
        home, room = _home(warp, _uniform(warp, source)[0], size), _global_bytes(warp, destination, size)
        if home and room:
            room[:] = home[0].shared[home[1] : home[1] + size]

    return load if instruction.modifiers[0] == "S" else store


def tensor_load(instruction: Instruction, cubin: Cubin) -> Step:
    """Only its effect on the mbarrier is true to life. The tile arrives as zeros."""
    destination, tensor_map, *others = instruction.operands

    def step(warp: Warp, lanes: int) -> None:
        size = _global_bytes(warp, tensor_map, 4, BOX_BYTES)
        if size is None:
            return
        tile, (place, barrier) = bytes(int.from_bytes(size, "little")), _uniform(warp, destination)
        if "MULTICAST" not in instruction.modifiers:
            _deliver(warp, place, barrier, tile)
            return
        for rank in lanes_in(warp.read(others[0].name, 0) >> 16):
            window = rank * memory.WINDOW_SIZE
            _deliver(warp, window + place % memory.WINDOW_SIZE, window + barrier % memory.WINDOW_SIZE, tile)

    return step


def commit_copies(instruction: Instruction, cubin: Cubin) -> Step:
    def step(warp: Warp, lanes: int) -> None:
        def finish() -> None:
            warp.copies_in_flight -= 1

        warp.copies_in_flight += 1
        warp.block.launch.machine.later(finish)

    return step


def wait_for_copies(instruction: Instruction, cubin: Cubin) -> Step:
    """The warp stays on DEPBAR until few enough groups of copies are in flight. Their bytes moved at once."""
    allowed = instruction.operands[1].value if "LE" in instruction.modifiers else 0

    def step(warp: Warp, lanes: int) -> None:
        if warp.copies_in_flight > allowed:
            warp.paths[0].pc -= NEXT

    return step


def share_registers(instruction: Instruction, cubin: Cubin) -> Step:
    """USETMAXREG.TRY_ALLOC fails now and then, as it does while another warp still has the registers."""

    def step(warp: Warp, lanes: int) -> None:
        chance = warp.block.launch.machine.chance
        if "TRY_ALLOC" in instruction.modifiers:
            warp.write(instruction.operands[0].name, in_every_lane(int(not chance or chance.random() < 0.3)), lanes)

    return step


def nothing(instruction: Instruction, cubin: Cubin) -> Step:
    return lambda warp, lanes: None


COMPILERS = {
    "SYNCS": mbarrier_operation,
    "ATOMS": shared_atomic,
    "UBLKCP": bulk_copy,
    "UTMALDG": tensor_load,
    "LDGDEPBAR": commit_copies,
    "UTMACMDFLUSH": commit_copies,
    "DEPBAR": wait_for_copies,
    "USETMAXREG": share_registers,
    # A pipeline needs these to issue, and no wait depends on what they compute.
    **dict.fromkeys(("UTMACCTL", "UTMASTG", "WARPGROUP", "HGMMA", "ACQBULK", "PREEXIT"), nothing),
}
