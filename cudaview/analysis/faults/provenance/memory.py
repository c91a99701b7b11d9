"""The memory that a warp could have reached, asked about sparingly: live, each read is a command."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from cudaview.model.gpu import LaneSeat
from cudaview.model.state import Buffer, GpuState, Lack, Read, Unknown, Windows, buffer_holding

PAGE = 2 << 20  # in which a GPU maps its own memory
SMALLEST_PAGE = 4096  # addresses that share one of these are all mapped, or none is
WINDOW = 1 << 24  # of shared or of local memory, among generic addresses
MOST_LIVE_READS = 128
_MOST_READS = 4096  # of a dump


class MemoryProbe:
    def __init__(self, state: GpuState, lane: LaneSeat | None) -> None:
        # With no lane to see it by, nothing can be read.
        self._state, self._lane = state, lane
        self.buffers, self.windows = state.allocations(), state.windows(lane.warp_seat) if lane else Windows()
        self._is_live = isinstance(self.buffers, Unknown) and self.buffers.lack is Lack.NOT_OFFERED
        self._reads_left = MOST_LIVE_READS if self._is_live else _MOST_READS
        self._read: dict[Read, bytes | Unknown] = {}
        self._readable: dict[int, bool] = {}  # by page
        self._reads_can_succeed = False

    def holding(self, address: int, size: int = 1) -> Buffer | None:
        return None if isinstance(self.buffers, Unknown) else buffer_holding(self.buffers, address, size)

    def space_of(self, declared: str, address: int) -> str:
        if declared != "generic":
            return declared
        for space, start in (("shared", self.windows.shared_start), ("local", self.windows.local_start)):
            if start and 0 <= address - start < WINDOW:
                return space
        return "global"

    def _fetch(self, reads: Iterable[Read]) -> None:
        new = [read for read in dict.fromkeys(reads) if read not in self._read][: self._reads_left]
        self._reads_left -= len(new)
        if new:
            self._read |= zip(new, self._state.memory(new), strict=True)

    def words(self, space: str, places: Mapping[int, int], size: int) -> dict[int, int]:
        """The integer at each lane's place, where that can be read. Places in one page are read at once."""
        if space == "generic":
            space = "global"
        if (
            not self._lane
            or space == "local"
            or (space == "global" and isinstance(self.buffers, Unknown) and not self._is_live)
        ):
            return {}
        spans: dict[object, tuple[int, int]] = {}
        for place in places.values():
            first, last = spans.get(self._stretch(place), (place, place))
            spans[self._stretch(place)] = min(first, place), max(last, place)
        reads = {key: Read(self._lane, space, first, last - first + size) for key, (first, last) in spans.items()}
        self._fetch(reads.values())
        reads = {key: read for key, read in reads.items() if not self._may_be_blanked(read)}
        words = {}
        for lane, place in places.items():
            read = reads.get(self._stretch(place))
            if read and isinstance(data := self._read.get(read), bytes):
                words[lane] = int.from_bytes(data[place - read.address :][:size], "little")
        return words

    def _may_be_blanked(self, read: Read) -> bool:
        # In a dump the driver writes zeros for global memory that it cannot read, and marks nothing.
        data, buffer = self._read.get(read), self.holding(read.address)
        if read.space != "global" or not buffer or not isinstance(data, bytes) or any(data):
            return False
        page = read.address - read.address % SMALLEST_PAGE
        start, end = max(page, buffer.start), min(page + SMALLEST_PAGE, buffer.end)
        self._fetch([around := Read(read.lane, "global", start, end - start)])
        return not (isinstance(data := self._read.get(around), bytes) and any(data))

    def _stretch(self, place: int) -> object:
        return place // SMALLEST_PAGE, self.holding(place)

    def calibrate(self, pointers: Sequence[int]) -> None:
        """Reads some pointers that should be good, since a failed read tells something only if others work."""
        if self._is_live:
            self._probe(pointers)

    def _probe(self, addresses: Iterable[int]) -> None:
        if not self._lane:
            return
        pages = {address // SMALLEST_PAGE: address for address in sorted(addresses, reverse=True)}
        reads = {page: Read(self._lane, "global", at, 1) for page, at in pages.items() if page not in self._readable}
        self._fetch(reads.values())
        self._readable |= {
            page: isinstance(self._read[read], bytes) for page, read in reads.items() if read in self._read
        }
        self._reads_can_succeed = any(self._readable.values())

    def mapped(self, addresses: Sequence[int], size: int = 1) -> list[bool] | None:
        """Whether global memory lies at each address. None if that cannot be told."""
        if not isinstance(self.buffers, Unknown):
            return [bool(self.holding(address, size)) for address in addresses]
        if not self._reads_can_succeed:
            return None
        self._probe(addresses)
        pages = [address // SMALLEST_PAGE for address in addresses]
        return [self._readable[page] for page in pages] if self._readable.keys() >= set(pages) else None
