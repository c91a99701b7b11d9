"""What is true of a crash, from the bug's planting and the interpreter's record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cudaview.binary.sass.semantics.expressions import signed
from cudaview.emulator import state
from tests.rig.dumpfile import coordinates
from tests.rig.zoo import planting
from tests.rig.zoo.placement import Placement

FINDINGS = {
    state.ILLEGAL_ADDRESS: planting.ILLEGAL,
    state.MISALIGNED: planting.MISALIGNED,
    state.OUT_OF_RANGE: planting.OUT_OF_RANGE,
    state.ASSERT: planting.ASSERT,
    state.TRAP: planting.TRAP,
}


class IndexFrom(NamedTuple):
    argument: int
    name: str
    element: int


@dataclass(frozen=True)
class FaultedWarp:
    """One warp's fault. The dictionaries are by lane, for each lane that made the access."""

    sm: int
    slot: int
    block: tuple[int, int, int]
    threads: dict[int, tuple[int, int, int]]  # of every lane that was at the instruction
    pc: int
    lanes: tuple[int, ...]  # the guilty ones
    size: int | None  # of the access, in bytes
    writes: bool | None  # an atomic writes
    addresses: dict[int, int]
    offsets: dict[int, int]  # signed bytes from the argument; empty if the address came from none
    elements: dict[int, int]  # the same in the argument's own type, rounded down
    exited: bool
    again: tuple[dict[int, int], ...] = ()  # the bad addresses of each later time that it ran the instruction


@dataclass(frozen=True)
class Truth:
    finding: str  # its id
    file: str  # the name alone
    line: int  # the user's own; an atomic or an assert may have a header's line inside it
    argument: int | None  # its position; for a field of a struct, the struct's
    name: str  # of the argument, or of the field
    element_size: int | None
    cause: str
    other_causes: tuple[str, ...]  # these are true as well, though they say less
    index_from: IndexFrom | None
    message: str
    times_out: bool
    warps: tuple[FaultedWarp, ...]  # in the order in which they faulted

    def warp(self, sm: int, slot: int) -> FaultedWarp | None:
        return next((warp for warp in self.warps if (warp.sm, warp.slot) == (sm, slot)), None)


def other_causes(bug: planting.Bug) -> tuple[str, ...]:
    if bug.cause == "index-overflow":
        return ("index-loaded",) if bug.index_from else ("index-computed",)
    return ("bad-pointer",) if bug.cause == "null-pointer" else ()


def truth_of(placement: Placement, faulted: list[state.Warp]) -> Truth:
    bug = placement.bug
    position, pointer = bug.member(bug.pointer) if bug.pointer else (None, None)
    element_size = np.dtype(pointer.type).itemsize if pointer else None
    base = placement.value(pointer) if pointer else None
    index_from = IndexFrom(bug.member(bug.index_from.name)[0], *bug.index_from) if bug.index_from else None
    for warp in faulted:
        assert (FINDINGS.get(warp.exception), warp.fault.message) == (bug.finding, bug.message), warp.fault
    return Truth(
        finding=bug.finding,
        file=bug.path.name,
        line=bug.line,
        argument=position,
        name=bug.pointer,
        element_size=element_size,
        cause=bug.cause,
        other_causes=other_causes(bug),
        index_from=index_from,
        message=bug.message,
        times_out=bug.times_out,
        warps=tuple(
            _faulted_warp(warp, base, element_size, isinstance(pointer, planting.InShared)) for warp in faulted
        ),
    )


def _faulted_warp(warp: state.Warp, base: int | None, element_size: int | None, is_shared: bool) -> FaultedWarp:
    fault, launch = warp.fault, warp.block.launch
    offsets = {}
    if base is not None:
        bits = 32 if fault.access.space == "shared" else 24 if is_shared else 64
        offsets = {lane: signed((address - base) % (1 << bits), bits) for lane, address in fault.addresses.items()}
    return FaultedWarp(
        sm=warp.sm,
        slot=warp.slot,
        block=coordinates(warp.block.index, launch.grid),
        threads={lane: coordinates(32 * warp.position + lane, launch.block) for lane in state.lanes_in(fault.active)},
        pc=fault.pc,
        lanes=state.lanes_in(fault.guilty),
        size=fault.access and fault.access.size,
        writes=fault.access and fault.access.verb != "reads",
        addresses=fault.addresses,
        offsets=offsets,
        elements={lane: offset // element_size for lane, offset in offsets.items()},
        exited=not warp.paths,
        again=tuple(fault.again),
    )
