"""The loads that an index comes from: which element each one read, and what it held."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cudaview.analysis.faults.limits import left_its_row
from cudaview.analysis.faults.provenance.bits import ZERO
from cudaview.analysis.faults.provenance.describing import Describer
from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.memory import PAGE, MemoryProbe
from cudaview.analysis.faults.provenance.shared import index_of
from cudaview.binary.sass.semantics.expressions import Variable, signed
from cudaview.binary.signatures import loaded_into
from cudaview.model.accesses import IndexFrom
from cudaview.model.facts.causes import LeftItsRow, WasLoaded
from cudaview.model.formulas import Loaded, Passed, Shared
from cudaview.model.state import GpuState

WILD_INDEX = 1 << 27  # a loaded value as large as this is the bug, whatever it then overflows
_MOST_TOLD = 3
_DOMINATES = 64  # times all the rest
_LARGEST_SENTINEL = 1024  # such as -1 for padding, or -100 for a label to ignore


class Loads:
    def __init__(self, state: GpuState, index: Index, memory: MemoryProbe) -> None:
        self._state, self._index, self._memory = state, index, memory
        self._site, self._origins = index.site, index.origins
        self._sources: dict[Variable, tuple[Index, Loaded]] = {}
        self.all = self._origins.loads(index.address)

    def _source(self, word: Variable) -> tuple[Index, Loaded]:
        if word not in self._sources:
            load, pc, size = self._site.ssa.loads[word], self._site.ssa.defined[word].point.pc, self._width(word)
            source = index_of(self._state, self._memory, self._site, self._origins, pc, load.address, load.space, size)
            array, offset = source.array, source.offset_of(self._origins.value(load.address))
            is_current = offset is not None and self._origins.is_of_this_iteration(word, self._index.address)
            element = ((offset or 0) + load.offset) // (source.element_size or size) if is_current else None
            variable = loaded_into(self._state.source_line(pc), array.own_name) if array and array.own_name else ""
            self._sources[word] = (
                source,
                Loaded(array, element, variable, load.space == "shared" or isinstance(array, Shared)),
            )
        return self._sources[word]

    def described(self, word: Variable) -> Loaded:
        return self._source(word)[1]

    def _width(self, word: Variable) -> int:
        is_pointer = bool(self._index.pointer and self._index.pointer.upper_word)
        return 8 if is_pointer or Variable(word.name, 64) in self._index.wide_loads else word.bits // 8

    def value(self, word: Variable) -> int | None:
        wide = Variable(word.name, 64)
        value = self._origins.value(word) if wide not in self._index.wide_loads else None
        value = self._index.value(wide if wide in self._index.wide_loads else word) if value is None else value
        if value is None or not self._origins.is_of_this_iteration(word, self._index.address):
            return None
        is_unsigned = re.search(r"unsigned|uint|size_t", self._origins.launch.type_of(self.described(word).array))
        return value if is_unsigned else signed(value, 8 * self._width(word))

    def least_value(self, word: Variable) -> int:
        """Gives the value nearest to zero that has the low bits which are known."""
        value, bits = int(self._index.solver[word].value[self._origins.lane]), self._low_bits_known(word)
        return signed(value % (1 << bits), bits) if bits else 0

    def _low_bits_known(self, word: Variable) -> int:
        unknown = int(self._index.solver[word].unknown[self._origins.lane])
        return (unknown & -unknown).bit_length() - 1 if unknown else word.bits

    def seems_negative(self, word: Variable) -> bool:
        # Its top bits may be lost. Then it is taken for a sentinel, or else any positive value that fits is wild.
        value, bits = self.least_value(word), self._low_bits_known(word)
        return value < 0 and (value >= -_LARGEST_SENTINEL or value + (1 << bits) >= WILD_INDEX)

    def culprit(self) -> Variable | None:
        """Picks the one load, or of several the one that is negative or that alone takes the address so far."""
        loads, index = self.all, self._index
        if len({self.described(load) for load in loads}) == 1 and (len(loads) == 1 or self.described(loads[0]).array):
            return loads[0]
        values = {load: value for load in loads if (value := self.value(load)) is not None}
        if negative := [load for load in values if values[load] < 0]:
            return negative[0] if len(negative) == 1 else None
        offset = index.offset_of(index.value(index.whole)) or 0
        leaves = {load: wide if (wide := Variable(load.name, 64)) in index.wide_loads else load for load in values}
        left = {load: offset + index.what_if(index.whole, leaf, ZERO)[0] for load, leaf in leaves.items()}
        far = [load for load in values if abs(offset) > PAGE and abs(left[load]) < abs(offset) // _DOMINATES]
        # Of the factors of one product, each would bring the address home.
        largest = sorted(far, key=values.__getitem__)[-2:]
        return largest[-1] if len(far) == 1 or (far and values[largest[1]] > _DOMINATES * values[largest[0]]) else None

    def told(self, loads: Sequence[Variable]) -> list[WasLoaded]:
        return list(dict.fromkeys(WasLoaded(self.described(load), self.value(load)) for load in loads))[:_MOST_TOLD]

    def strays(self) -> Iterator[tuple[Variable, LeftItsRow]]:
        """Gives each load whose own index had left its row."""
        for load in self.all:
            source, loaded = self._source(load)
            if loaded.element is not None and (found := left_its_row(source, Describer(source, self.described))):
                yield load, found

    def index_from(self, load: Variable | None) -> IndexFrom | None:
        array, element = (self.described(load).array, self.described(load).element) if load else (None, None)
        return (
            IndexFrom(argument=array.position, name=array.own_name, element=element)
            if isinstance(array, Passed)
            else None
        )
