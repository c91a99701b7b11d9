"""A launch as it was taken from a GPU: all that it takes to run any of its blocks again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin
from cudaview.binary.literals import called_through_bank, relocations
from cudaview.emulator.launch import Shape
from cudaview.emulator.state import Unsupported
from cudaview.model.frames import own_line
from cudaview.model.gpu import Device, Kernel
from cudaview.model.program import SASS_BYTES, Chain, Listing
from cudaview.model.rewinds import LaunchName
from cudaview.model.state import Argument, Unknown

CHUNK = 1 << 16  # global memory is fetched in pieces that cross no multiple of this
MOST_MEMORY = 1 << 28
_LOW_WORD, _HIGH_WORD = 56, 57  # kinds of relocation
Fetch = Callable[
    [int], tuple[int, bytes] | None
]  # gives what can be read of the chunk round an address, with its start


class LoadedModule:
    """A `Module` on a relocated cubin."""

    def __init__(self, cubin: Cubin, code: Code, paths: Mapping[str, str] = {}) -> None:
        # `paths` has cuda-gdb's name for each source file.
        self.cubin, self.code, self._paths = cubin, code, paths
        self.externals: Mapping[str, int] = called_through_bank(cubin)
        self._relocations = cache(partial(relocations, cubin))
        self.chain, self.text_at = cache(self._chain), cache(self._text_at)

    @property
    def major(self) -> int:
        return self.cubin.architecture // 10

    def listing(self, pc: int) -> Listing | Unknown:
        return self.code.listings([pc])[pc]

    def _text_at(self, pc: int) -> str:
        listing = self.listing(pc)
        if isinstance(listing, Unknown) or not (home := self.code.home(pc)):
            return ""
        text = listing.texts[(pc - listing.pcs.start) // SASS_BYTES]
        found = self._relocations(f".text.{home.outer.name}").get(pc - home.outer.start)
        if not found or not text.endswith(" 0x0"):  # a driver may leave the image's code as it was compiled
            return text
        if not (address := found.symbol.address + found.addend) or not found.symbol.section:
            address = self.externals.get(self.cubin.name_of(found.symbol), 0)
        part = {_LOW_WORD: address & 0xFFFFFFFF, _HIGH_WORD: address >> 32}.get(found.kind, address)
        return f"{text[:-3]}{part:#x}" if address else "an address that the driver fills in"

    def address_of(self, name: str) -> int:
        raise Unsupported

    def _chain(self, pc: int) -> Chain:
        return tuple(replace(place, file=self._paths.get(place.file, place.file)) for place in self.code.chain(pc))

    def line_at(self, pc: int) -> tuple[str, int | None]:
        place = own_line(self.chain(pc))
        return place.file, place.line


class TooMuchMemory(Exception):
    pass


class GlobalMemory:
    """The parts of a GPU's memory that have been asked for. They never change."""

    def __init__(self, fetch: Fetch = lambda address: None) -> None:
        self.fetch = fetch
        self.pieces: dict[int, bytes] = {}
        self._by_chunk: dict[int, list[int]] = {}
        self._size = 0

    def add(self, start: int, data: bytes) -> None:
        for first in (start, *range(start - start % CHUNK + CHUNK, start + len(data), CHUNK)):
            self.pieces[first] = data[first - start : first - start - first % CHUNK + CHUNK]
            self._by_chunk.setdefault(first // CHUNK, []).append(first)
        self._size += len(data)

    def seal(self) -> None:
        """Comes when the GPU is no longer there to be asked."""
        self.fetch = lambda address: None

    def holding(self, address: int) -> int | None:
        """Gives the start of the piece that has an address."""
        for start in self._by_chunk.get(address // CHUNK, ()):
            if 0 <= address - start < len(self.pieces[start]):
                return start
        if self._size >= MOST_MEMORY:
            raise TooMuchMemory
        found = self.fetch(address)
        if found:
            self.add(*found)
        return found[0] if found else None


@dataclass(frozen=True)
class Captured:
    module: LoadedModule
    kernel: Kernel
    device: Device
    shape: Shape
    banks: Mapping[int, bytes]  # the constant banks that could be read
    arguments: Sequence[Argument]
    number: int | None = None  # which launch of its kernel it is
    is_from_start: bool = False  # its memory is as the launch found it, and not as some later moment has it
    memory: GlobalMemory = field(default_factory=GlobalMemory)

    @property
    def name(self) -> LaunchName:
        return LaunchName(self.kernel.name, self.number)
