"""Each lane's address at a faulting instruction, held against the memory that exists."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cudaview.analysis.patterns import outliers
from cudaview.binary import sass
from cudaview.binary.flow import Flow
from cudaview.model.claims import Claim, derived, seen
from cudaview.model.facts import lanes as facts
from cudaview.model.facts.lanes import NoLaneBlamed, Obstacle
from cudaview.model.state import Argument, Buffer, Unknown, Windows

_NULL_PAGE, _WINDOW = 1 << 16, 1 << 24
_RESERVED_SHARED = 1024  # before a block's own, which a dump's size may leave out
_NEAR = 1 << 36  # a buffer further away than this has nothing to do with an address
_MISALIGNED, _OUT_OF_RANGE, _ILLEGAL = (6, 11), (5,), (1, 10, 14, 30)

Addresses = Mapping[int, int]  # by lane


@dataclass(frozen=True)
class Memory:
    """The memory that a warp could have reached."""

    buffers: Sequence[Buffer] | Unknown
    arguments: Sequence[Argument] = ()
    windows: Windows = field(default_factory=Windows)

    def holding(self, address: int, size: int = 1) -> Buffer | None:
        if isinstance(self.buffers, Unknown):
            return None
        before = bisect_right(self.buffers, address, key=lambda buffer: buffer.start)
        return self.buffers[before - 1] if before and address + size <= self.buffers[before - 1].end else None

    def pointees(self) -> tuple[Buffer | None, ...] | None:
        """The buffer that each argument points into. None if the buffers are not known."""
        if isinstance(self.buffers, Unknown):
            return None
        return tuple(
            self.holding(int.from_bytes(argument.data, "little")) if len(argument.data) == 8 else None
            for argument in self.arguments
        )

    def space_of(self, declared: str, address: int) -> str:
        if declared != "generic":
            return declared
        for space, start in (("shared", self.windows.shared_start), ("local", self.windows.local_start)):
            if start and 0 <= address - start < _WINDOW:
                return space
        return "global"


@dataclass(frozen=True)
class Blame:
    """`lanes` is empty unless the evidence picks some out. Then the first claim says what they did."""

    claims: tuple[Claim, ...]
    lanes: tuple[int, ...] = ()
    addresses: Addresses = field(default_factory=dict)


def _nobody(obstacle: Obstacle) -> Blame:
    return Blame((derived(NoLaneBlamed(obstacle)),))


def _guilty(access: facts.BadAccess, *doubts: Claim) -> Blame:
    return Blame((derived(access), *doubts), access.lanes)


def registers_needed(text: str, exception: int) -> set[str]:
    """The registers of an instruction's address, and its guard."""
    access = sass.access(text, prefer_shared=exception in _OUT_OF_RANGE)
    if not access:
        return set()
    return access.registers | ({sass.decoded(text).guard.lstrip("!")} - {"", "PT"})


def blame(
    flow: Flow, error_pc: int, halt_pc: int, exception: int, registers: Mapping[int, Mapping[str, int]], memory: Memory
) -> Blame:
    """`registers` is by active lane, as they were where the warp halted."""
    text = flow.text.get(error_pc, "")
    access = sass.access(text, prefer_shared=exception in _OUT_OF_RANGE)
    if not access or exception not in (*_MISALIGNED, *_OUT_OF_RANGE, *_ILLEGAL):
        return _nobody(Obstacle.NO_ACCESS)
    needed, since = registers_needed(text, exception), flow.between(error_pc, halt_pc)
    if since is None or any(flow.name(pc) == "CALL" for pc in since):
        return _nobody(Obstacle.RAN_INTO_OTHER_CODE)
    for pc in sorted(since):
        if lost := sass.written(flow.text[pc]) & needed:
            return Blame((derived(facts.AddressOverwritten(flow.text[pc], min(lost))),))
    if not registers or any(needed - values.keys() for values in registers.values()):
        return _nobody(Obstacle.NO_REGISTERS)

    guard = sass.decoded(text).guard
    addresses = {lane: _address(access, values) for lane, values in registers.items() if _passes(guard, values)}
    blamed = _misaligned(access, addresses) if exception in _MISALIGNED else _out_of_bounds(access, addresses, memory)
    claims = list(blamed.claims)
    if blamed.lanes and halt_pc != error_pc and (own := sass.written(text) & access.registers):
        claims.append(derived(facts.OverwritesOwnAddress(min(own))))
    if blamed.lanes and any(flow.name(pc) in ("BSYNC", "WARPSYNC") for pc in since):
        claims.append(derived(facts.LanesMayHaveRejoined()))
    return replace(blamed, claims=tuple(claims), addresses=addresses)


def _passes(guard: str, registers: Mapping[str, int]) -> bool:
    name = guard.lstrip("!")
    return name in ("", "PT") or bool(registers[name]) != guard.startswith("!")


def _address(access: sass.Access, registers: Mapping[str, int]) -> int:
    total = access.offset
    for name, wide, scale in access.terms:
        kind = name.rstrip("0123456789")
        total += scale * (registers[name] | (registers[f"{kind}{int(name[len(kind) :]) + 1}"] << 32 if wide else 0))
    return total % (1 << 64 if access.space in ("global", "generic") else 1 << 32)


def _misaligned(access: sass.Access, addresses: Addresses) -> Blame:
    lanes = tuple(lane for lane, address in addresses.items() if address % access.size)
    if not lanes:
        return _nobody(Obstacle.ALL_ALIGNED)
    return _guilty(facts.Misaligned(lanes, access.verb, access.size, addresses[lanes[0]]))


def _out_of_bounds(access: sass.Access, addresses: Addresses, memory: Memory) -> Blame:
    spaces = {lane: memory.space_of(access.space, address) for lane, address in addresses.items()}
    in_shared = {lane: addresses[lane] for lane, space in spaces.items() if space == "shared"}
    in_global = {lane: addresses[lane] for lane, space in spaces.items() if space == "global"}
    if blamed := _outside_shared(access, in_shared, memory.windows.shared_size):
        return blamed
    if lanes := tuple(lane for lane, address in in_global.items() if address < _NULL_PAGE):
        return _guilty(facts.ThroughNull(lanes, access.verb, access.size, addresses[lanes[0]]))
    if not in_global:
        return _standing_apart(access, addresses, next(iter(spaces.values()), access.space), None)
    if isinstance(memory.buffers, Unknown):
        return _standing_apart(access, addresses, "global", memory.buffers)
    return _outside_buffers(access, in_global, memory.buffers, memory)


def _outside_shared(access: sass.Access, addresses: Addresses, limit: int | None) -> Blame | None:
    if limit is None:
        return None
    for slack in (_RESERVED_SHARED, 0):
        lanes = tuple(lane for lane, address in addresses.items() if address % _WINDOW + access.size > limit + slack)
        if lanes:
            address = addresses[lanes[0]]
            offset = (address + _WINDOW // 2) % _WINDOW - _WINDOW // 2
            outside = facts.OutsideShared(lanes, access.verb, access.size, address, offset, limit)
            return _guilty(outside) if slack else _guilty(outside, derived(facts.SharedSizeInDoubt()))
    return None


def _outside_buffers(access: sass.Access, addresses: Addresses, buffers: Sequence[Buffer], memory: Memory) -> Blame:
    """It is measured from the buffer that the other lanes use, since the nearest may have nothing to do with it."""
    homes = {lane: memory.holding(address, access.size) for lane, address in addresses.items()}
    lanes = tuple(lane for lane, home in homes.items() if not home)
    if not lanes:
        return _nobody(Obstacle.ALL_ALLOCATED)
    address, used = addresses[lanes[0]], Counter(home for home in homes.values() if home)

    def distance(buffer: Buffer) -> int:
        return max(buffer.start - address, address - buffer.end)

    buffer = max(used, key=used.__getitem__) if used else min(buffers, key=distance, default=None)
    if not buffer or (not used and distance(buffer) >= _NEAR):
        return _guilty(facts.NearNoBuffer(lanes, access.verb, access.size, address))
    pointees = memory.pointees() or ()
    argument = pointees.index(buffer) if buffer in pointees else None
    return _guilty(facts.OutsideBuffer(lanes, access.verb, access.size, address, buffer, argument, not used))


def _standing_apart(access: sass.Access, addresses: Addresses, space: str, why: Unknown | None) -> Blame:
    lanes = tuple(outliers(addresses, 1 << 14 if space == "global" else 256))
    doubt = seen(facts.BoundsUnknown(space, why, one_stands_apart=bool(lanes)))
    if not lanes:
        return Blame((doubt,))
    address = addresses[lanes[0]]
    distance = min(abs(address - other) for lane, other in addresses.items() if lane not in lanes)
    return _guilty(facts.StandsApart(lanes, access.verb, access.size, address, distance), doubt)
