"""Which lanes' addresses are bad: by the memory that exists, or else by where they lie from their argument."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import median

from cudaview.analysis.faults.provenance.launch import MOST_MEMORY
from cudaview.analysis.faults.provenance.memory import PAGE, SMALLEST_PAGE, WINDOW, MemoryProbe
from cudaview.analysis.faults.provenance.recovery import Address, Execution
from cudaview.analysis.patterns import outliers
from cudaview.binary.sass.accesses import Access
from cudaview.binary.sass.semantics.expressions import signed
from cudaview.model.claims import Claim, Sure, derived, likely, seen
from cudaview.model.facts import lanes as facts
from cudaview.model.facts.lanes import Ground, NoLaneBlamed, Obstacle
from cudaview.model.formulas import Array
from cudaview.model.state import Lack, Unknown

NULL_PAGES = 1 << 16
_RESERVED_SHARED = 1024  # before a block's own from sm_90 on, and a dump's size may leave it out
_WORD = 0xFFFFFFFF
_LEAST_SPREAD, _LEAST_LOCAL_SPREAD = 1 << 14, 256  # bytes, for `outliers`
_ALLOCATION_ALIGNMENT = 256


@dataclass(frozen=True)
class BadLanes:
    """The lanes whose addresses are bad, and why. `lanes` is empty unless the evidence picks some out."""

    claims: tuple[Claim, ...] = ()
    lanes: tuple[int, ...] = ()
    clears_all: bool = False  # every address is known to be good


def _nobody(obstacle: Obstacle, clears_all: bool = False) -> BadLanes:
    return BadLanes((derived(NoLaneBlamed(obstacle)),), clears_all=clears_all)


def nearest(address: Address, pointer: int) -> int | None:
    """The address closest to a pointer that has the known half, or None if neither half is known."""
    if not address.unknown:
        return address.value
    if not address.unknown & _WORD:
        return (pointer + signed((address.value - pointer) & _WORD)) % (1 << 64)
    if address.unknown <= _WORD:
        return min(max(pointer, address.value), address.value | address.unknown)
    return None


@dataclass(frozen=True)
class AddressCheck:
    access: Access
    is_misaligned: bool  # which the exception says
    memory: MemoryProbe
    reserves_shared: bool  # the GPU keeps the first of a block's shared memory for itself
    array: Array | None = None  # the argument that every lane's address starts from
    pointer: int | None = None  # its value
    first_bad: int | None = None  # an address above the argument at which another warp faulted
    limits: tuple[int, ...] = ()  # where the array would end, if an integer argument were its length
    ceiling: int | None = None  # an address that the array can hardly reach

    def __call__(self, execution: Execution, has_faulted: bool) -> BadLanes:
        """Picks out the bad lanes. With `has_faulted`, some lane of this execution is known to be bad."""
        if not execution.addresses:
            return _nobody(Obstacle.NO_LANE_RAN, clears_all=True)
        sure = {lane: address for lane, address in execution.addresses.items() if lane not in execution.doubtful}
        bad = self._judged(sure, has_faulted and not execution.doubtful) if sure else BadLanes(clears_all=True)
        if bad.lanes or not execution.doubtful:
            return bad
        # A lane that is masked may point anywhere. It is blamed only if it alone can have faulted.
        everyone = self._judged(execution.addresses, has_faulted)
        exact = {lane for lane, address in execution.addresses.items() if not address.unknown}
        if everyone.clears_all or (has_faulted and len(everyone.lanes) == 1 and exact == execution.addresses.keys()):
            return everyone
        if has_faulted and everyone.lanes and execution.doubtful.isdisjoint(everyone.lanes):
            return everyone
        return _nobody(Obstacle.MASK_LOST) if everyone.lanes else everyone

    def _judged(self, addresses: Mapping[int, Address], has_faulted: bool) -> BadLanes:
        if self.is_misaligned:
            return self._misaligned(addresses)
        exact = {lane: address.value for lane, address in addresses.items() if not address.unknown}
        spaces = {lane: self.memory.space_of(self.access.space, address) for lane, address in exact.items()}
        in_shared = {lane: exact[lane] for lane, space in spaces.items() if space == "shared"}
        if bad := self._outside_shared(in_shared):
            return bad
        if self.access.space not in ("global", "generic") or (spaces and "global" not in spaces.values()):
            return self._on_the_chip(
                exact, next(iter(spaces.values()), self.access.space), has_faulted and len(addresses) == 1
            )
        in_global = {lane: address for lane, address in addresses.items() if spaces.get(lane, "global") == "global"}
        if null := tuple(lane for lane in in_global if self._is_null(exact.get(lane))):
            return BadLanes((), null)
        return self._unmapped(in_global) or self._by_distance(in_global, has_faulted)

    def _is_null(self, address: int | None) -> bool:
        return (self.pointer == 0 and (address or 0) < 1 << 32) or (address is not None and address < NULL_PAGES)

    def _misaligned(self, addresses: Mapping[int, Address]) -> BadLanes:
        low_bits = self.access.size - 1
        lanes = tuple(lane for lane, address in addresses.items() if address.value & low_bits)
        if lanes:
            first = addresses[lanes[0]]
            return BadLanes(
                (derived(facts.Misaligned(None if first.unknown else first.value, self.access.size)),), lanes
            )
        if any(address.unknown & low_bits for address in addresses.values()):
            return BadLanes()
        return _nobody(Obstacle.ALL_ALIGNED, clears_all=True)

    # Shared and local memory

    def _outside_shared(self, addresses: Mapping[int, int]) -> BadLanes | None:
        limit = self.memory.windows.shared_size
        if limit is None:
            return None
        offsets = {lane: signed(address % WINDOW, WINDOW.bit_length() - 1) for lane, address in addresses.items()}
        lanes = tuple(lane for lane, offset in offsets.items() if not 0 <= offset <= limit - self.access.size)
        if not lanes:
            return None
        start = _RESERVED_SHARED if self.reserves_shared and limit > _RESERVED_SHARED else 0
        claims = [derived(facts.OutsideShared(offsets[lanes[0]] - start, limit - start))]
        if close := tuple(lane for lane in lanes if 0 <= offsets[lane] <= limit + _RESERVED_SHARED - self.access.size):
            claims.append(likely(facts.SharedSizeInDoubt(close)))
        return BadLanes(tuple(claims), lanes)

    def _on_the_chip(self, addresses: Mapping[int, int], space: str, is_only_lane: bool) -> BadLanes:
        if not addresses:
            return BadLanes()
        if is_only_lane:
            return BadLanes((derived(facts.BoundsUnknown(space, None, Ground.ONLY_LANE)),), tuple(addresses))
        # The lowest address is likelier to be the start of an array than a wild one, unless it lies before the window.
        middle = median(addresses.values())
        apart = outliers(addresses, _LEAST_LOCAL_SPREAD)
        lanes = tuple(
            lane for lane in apart if addresses[lane] > middle or addresses[lane] // WINDOW != middle // WINDOW
        )
        if not lanes:
            return BadLanes((seen(facts.BoundsUnknown(space, None, None)),))
        return BadLanes((likely(facts.BoundsUnknown(space, None, Ground.STANDS_APART)),), lanes)

    # Global memory, where it can be told what exists

    def _closest(self, addresses: Mapping[int, Address]) -> dict[int, int]:
        """Each lane's address, or the most innocent one that fits the half that is left."""
        if self.pointer is None:
            return {lane: address.value for lane, address in addresses.items() if not address.unknown}
        closest = {lane: nearest(address, self.pointer) for lane, address in addresses.items()}
        return {lane: address for lane, address in closest.items() if address is not None}

    def _unmapped(self, addresses: Mapping[int, Address]) -> BadLanes | None:
        memory, closest = self.memory, self._closest(addresses)
        is_mapped = memory.mapped(list(closest.values()), self.access.size)
        if is_mapped is None or not closest:
            return None
        lanes = tuple(lane for lane, held in zip(closest, is_mapped, strict=True) if not held)
        home = memory.holding(self.pointer) if self.pointer else None
        if not home or home.size > _WORD >> 1:  # then the other half of an address might still bring it home
            lanes = tuple(lane for lane in lanes if not addresses[lane].unknown)
        if not lanes:
            if any(address.unknown for address in addresses.values()):
                return None
            return _nobody(Obstacle.ALL_ALLOCATED, clears_all=True)
        if self.pointer is None:  # the nearest buffer may have nothing to do with it
            used = Counter(filter(None, map(memory.holding, closest.values())))
            home = max(used, key=used.__getitem__, default=None)
        if home and not addresses[lanes[0]].unknown:
            return BadLanes(
                (
                    derived(
                        facts.OutsideBuffer(signed((closest[lanes[0]] - home.start) % (1 << 64), 64), home, self.array)
                    ),
                ),
                lanes,
            )
        return BadLanes((derived(facts.Unmapped(isinstance(memory.buffers, Unknown))),), lanes)

    # Global memory, where it cannot

    def _by_distance(self, addresses: Mapping[int, Address], has_faulted: bool) -> BadLanes:
        closest, buffers = self._closest(addresses), self.memory.buffers
        exact = {lane: address for lane, address in closest.items() if not addresses[lane].unknown}
        why = buffers if isinstance(buffers, Unknown) else Unknown(Lack.NOT_CAPTURED)

        def blamed(lanes: Collection[int], ground: Ground, sure: Sure = Sure.LIKELY) -> BadLanes:
            pages = {exact[lane] // SMALLEST_PAGE for lane in lanes if lane in exact}
            with_neighbours = {*lanes, *(lane for lane in exact if exact[lane] // SMALLEST_PAGE in pages)}
            return BadLanes((Claim(facts.BoundsUnknown("global", why, ground), sure),), tuple(sorted(with_neighbours)))

        is_decisive = has_faulted and exact.keys() == addresses.keys()
        if has_faulted and len(addresses) == 1:
            return blamed(addresses, Ground.ONLY_LANE, Sure.DERIVED)
        if is_decisive and len({address // SMALLEST_PAGE for address in exact.values()}) == 1:
            if past := self._past_a_limit(exact):
                return BadLanes((likely(facts.BoundsUnknown("global", why, Ground.PAST_A_COUNT)),), past)
            return blamed(exact, Ground.ONE_PAGE, Sure.DERIVED)
        apart = self._standing_apart(closest)
        if far := self._far_out(exact):
            return blamed({*far, *apart}, Ground.FAR_OUT)
        if apart:
            return blamed(apart, Ground.STANDS_APART)
        if is_decisive and (farthest := self._farthest(exact)):
            beyond = [lane for lane, address in exact.items() if self.first_bad and address >= self.first_bad]
            return blamed({*farthest, *beyond}, Ground.FARTHEST)
        if beyond := [lane for lane, address in exact.items() if self.ceiling and address >= self.ceiling]:
            return blamed(beyond, Ground.PAST_ANOTHER)
        return BadLanes((seen(facts.BoundsUnknown("global", why, None)),) if is_decisive else ())

    def _past_a_limit(self, addresses: Mapping[int, int]) -> tuple[int, ...]:
        """Where an array seems to end among the lanes, those that are inside it are not the ones to look at."""
        within = [limit for limit in self.limits if min(addresses.values()) < limit <= max(addresses.values())]
        return tuple(lane for lane, address in addresses.items() if within and address >= max(within))

    def _far_out(self, addresses: Mapping[int, int]) -> list[int]:
        if self.pointer is None:
            return []
        offsets = {lane: signed((address - self.pointer) % (1 << 64), 64) for lane, address in addresses.items()}
        return [lane for lane, offset in offsets.items() if not -PAGE <= offset < MOST_MEMORY]

    def _standing_apart(self, closest: Mapping[int, int]) -> list[int]:
        """A lane that is nearer its argument than the others are is innocent, however lonely."""
        apart = outliers(closest, _LEAST_SPREAD)
        if not apart:
            return []
        middle, pointer = median(closest.values()), self.pointer
        if pointer is not None:
            return [lane for lane in apart if abs(closest[lane] - pointer) > max(abs(middle - pointer), PAGE)]
        return [lane for lane in apart if closest[lane] > middle or closest[lane] % _ALLOCATION_ALIGNMENT]

    def _farthest(self, addresses: Mapping[int, int]) -> list[int]:
        """The lanes in the page that lies farthest from the argument. Whatever else is mapped, that one is not."""
        pages = {address // PAGE for address in addresses.values()}
        if self.pointer is None:
            return list(addresses) if len(pages) == 1 else []
        home = self.pointer // PAGE
        if min(pages) < home < max(pages):
            return []
        size = SMALLEST_PAGE if pages == {home} else PAGE  # the host's pinned memory is mapped in small pages
        pointer = self.pointer
        farthest = max(addresses.values(), key=lambda address: abs(address // size - pointer // size))
        return [lane for lane, address in addresses.items() if address // size == farthest // size]
