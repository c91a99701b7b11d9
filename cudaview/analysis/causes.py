"""Why a lane's address is bad: its pointer, or an index that overflowed, was loaded, or ran too far."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cudaview.analysis.addresses import MOST_MEMORY, NULL_PAGES, PAGE
from cudaview.analysis.provenance.index import Describer, Index, Overflow, is_clear, passed_at
from cudaview.analysis.provenance.memory import SMALLEST_PAGE, Memory
from cudaview.analysis.provenance.origin import Origins
from cudaview.analysis.provenance.site import Site
from cudaview.analysis.provenance.trees import walk
from cudaview.binary.semantics.expressions import ConstantLoad, Expression, Variable, signed
from cudaview.model.accesses import AccessCause, IndexFrom
from cudaview.model.claims import Advice, Claim, Sure, derived, likely
from cudaview.model.facts import causes as facts
from cudaview.model.facts.causes import Flaw
from cudaview.model.formulas import Arithmetic, Formula, Loaded, Passed, Turns
from cudaview.model.state import GpuState

_HOST_MEMORY = (range(0x5500_0000_0000, 0x5700_0000_0000), range(0x7FFC_0000_0000, 0x8000_0000_0000))  # on x86-64
_MOST_LOADS = 3  # that are told of
_LARGEST_SENTINEL = 1024  # such as -1 for padding, or -100 for a label to ignore
_WILD_INDEX = 1 << 27  # a loaded value as large as this is the bug, whatever it then overflows
_NOT_A_COUNT = re.compile(r"\*|float|double|half|bool")
_ASSIGNMENT = r"\s*(?:[\w:<>]+[\s*]+)*?(\w+)\s*=\s*(?:tl\.load\(\s*{0}\b|(?:__ldg\(&)?{0}\[)"


@dataclass
class Explanation:
    cause: AccessCause | None = None
    claims: list[Claim] = field(default_factory=list)
    advice: Advice | None = None
    index_from: IndexFrom | None = None


class Explainer:
    def __init__(self, state: GpuState, site: Site, index: Index, memory: Memory, in_triton: bool) -> None:
        self._state, self._site, self._index, self._memory, self._in_triton = state, site, index, memory, in_triton
        self._origins: Origins = index.origins
        self._describer = Describer(site, index.origins.launch, in_triton, self._loaded)
        self._sources: dict[Variable, Loaded] = {}

    def misaligned(self) -> Explanation:
        size, pointer, claims = self._site.access.size, self._index.pointer, self._index_claims()
        if pointer and pointer.value and pointer.value % size:
            claims = [derived(facts.BadPointer(self._index.array, pointer.value, Flaw.MISALIGNED))]
        return Explanation(AccessCause.MISALIGNED, claims, facts.Align(size, self._in_triton))

    def from_the_exception(self, is_misaligned: bool) -> Explanation:
        """All that can be said where the registers and the code disagree."""
        if is_misaligned:
            return Explanation(AccessCause.MISALIGNED, advice=facts.Align(self._site.access.size, self._in_triton))
        return Explanation()

    def unblamed(self) -> Explanation:
        """What the code and the arguments alone say."""
        pointer = self._index.pointer
        if pointer and self._index.array and self._flaw()[0] in (Flaw.NULL, Flaw.OF_THE_HOST, Flaw.UNMAPPED):
            return self.bad_pointer() or Explanation()
        arrays = dict.fromkeys(
            self._loaded(load).array for load in self._origins.loads(self._site.address)[:_MOST_LOADS]
        )
        is_pointer = bool(pointer and pointer.upper_word)
        return Explanation(
            claims=[derived(facts.WasLoaded(Loaded(array), None, is_pointer)) for array in arrays if array]
        )

    def out_of_bounds(self, guilty: Sequence[int], innocent: Sequence[int]) -> Explanation:
        """The lanes are those that made the access. The one that is explained is the first that is guilty."""
        if explanation := self.bad_pointer():
            return explanation
        pointer = self._index.pointer
        if self._site.access.space in ("global", "generic") and (not pointer or pointer.upper_word):
            return Explanation()
        loads = self._origins.loads(self._site.address)
        if explanation := self._overflowed(loads):
            return explanation
        if loads:
            culprit = self._culprit(loads)
            advice = facts.CheckLoaded(self._loaded(culprit) if culprit else Loaded(None), self._in_triton)
            claims = [*self._index_claims(), *self._load_claims(loads)]
            return Explanation(AccessCause.INDEX_LOADED, claims, advice, self._index_from(culprit))
        if not self._origins.is_wholly_known(self._site.address, self._site.loops.turns.values()):
            return Explanation(claims=self._index_claims())
        passes = self._passes_count(guilty, innocent)
        claims = [*self._index_claims(), *([likely(passes)] if passes else [])]
        count = passes.count if passes else None
        bound = facts.AddBound(count, count is not None and self._is_tested(count), self._in_triton)
        return Explanation(AccessCause.INDEX_COMPUTED, claims, bound)

    # The pointer

    def bad_pointer(self) -> Explanation | None:
        flaw, sure = self._flaw()
        if not flaw:
            return None
        pointer, array = self._index.pointer, self._index.array
        claims = [Claim(facts.BadPointer(array, pointer.value if pointer else None, flaw), sure)]
        lower = self._origins.word_before(pointer.upper_word) if pointer and pointer.upper_word else None
        if lower:
            claims.append(derived(facts.WasLoaded(self._loaded(lower), None, is_pointer=True)))
        cause = AccessCause.NULL_POINTER if flaw is Flaw.NULL else AccessCause.BAD_POINTER
        return Explanation(cause, claims, facts.MendPointer(array, flaw), self._index_from(lower))

    def _flaw(self) -> tuple[Flaw | None, Sure]:
        pointer, address = self._index.pointer, self._origins.value(self._site.address)
        if self._site.access.space not in ("global", "generic"):
            return None, Sure.DERIVED
        if not pointer or pointer.value is None:
            return Flaw.NULL if address is not None and address < NULL_PAGES else None, Sure.LIKELY
        value = pointer.value
        if value < NULL_PAGES:
            return Flaw.NULL, Sure.LIKELY if value else Sure.DERIVED
        if self._memory.space_of(self._site.access.space, value) != "global":
            return None, Sure.DERIVED
        is_mapped = self._memory.mapped([value])
        if is_mapped == [True]:
            return None, Sure.DERIVED
        if any(value in stretch for stretch in _HOST_MEMORY) and not self._others_look_alike(value):
            return Flaw.OF_THE_HOST, Sure.LIKELY
        if is_mapped:
            return Flaw.UNMAPPED, Sure.DERIVED
        if address is not None and address // SMALLEST_PAGE == value // SMALLEST_PAGE:
            return Flaw.FAULTS_AT_ITS_START, Sure.DERIVED
        return None, Sure.DERIVED

    def _others_look_alike(self, value: int) -> bool:
        """With addresses not randomised, as under a debugger, the GPU's memory lies just below the host's stack."""
        return value >> 40 == 0x7F and not value % 256

    # Loads

    def _loaded(self, word: Variable) -> Loaded:
        if word not in self._sources:
            history, load = self._site.history, self._site.history.loads[word]
            size = self._width(word)
            source = Index(self._site, self._origins, load.address, size)
            array, element, address = source.array, None, self._origins.value(load.address)
            pointer = source.pointer.value if source.pointer else None
            if pointer is not None and address is not None and self._origins.is_of_this_turn(word, self._site.address):
                element = signed((address + load.offset - pointer) % (1 << 64), 64) // (source.element_size or size)
            line = self._state.source_line(history.made_at[word].pc) if array and array.name else ""
            assigned = re.match(_ASSIGNMENT.format(re.escape(array.name)), line[:200]) if array else None
            self._sources[word] = Loaded(array, element, assigned[1] if assigned else "")
        return self._sources[word]

    def _width(self, word: Variable) -> int:
        is_pointer = bool(self._index.pointer and self._index.pointer.upper_word)
        return 8 if is_pointer or Variable(word.name, 64) in self._index.wide_loads else word.bits // 8

    def _loaded_value(self, word: Variable) -> int | None:
        wide = Variable(word.name, 64)
        value = self._index.value(wide) if wide in self._index.wide_loads else self._value(word)
        if value is None or not self._origins.is_of_this_turn(word, self._site.address):
            return None
        array = self._loaded(word).array
        declared = self._origins.launch.arguments[array.position].type if array else ""
        is_unsigned = re.search(r"unsigned|uint|size_t", declared)
        return value if is_unsigned else signed(value, 8 * self._width(word))

    def _value(self, word: Variable) -> int | None:
        value = self._origins.value(word)
        return self._index.value(word) if value is None else value

    def _culprit(self, loads: Sequence[Variable]) -> Variable | None:
        """Of several loads, the one whose value is negative, or far larger than the others."""
        if len({self._loaded(load) for load in loads}) == 1 and (len(loads) == 1 or self._loaded(loads[0]).array):
            return loads[0]
        values = {load: value for load in loads if (value := self._loaded_value(load)) is not None}
        if len(values) < len(loads):
            return None
        if negative := [load for load in loads if values[load] < 0]:
            return negative[0] if len(negative) == 1 else None
        *_, second, largest = sorted(loads, key=values.__getitem__)
        return largest if values[largest] > max(1024 * values[second], PAGE // 8) else None

    def _load_claims(self, loads: Sequence[Variable]) -> list[Claim]:
        told = dict.fromkeys(facts.WasLoaded(self._loaded(load), self._loaded_value(load)) for load in loads)
        return [*map(derived, told)][:_MOST_LOADS]

    def _index_from(self, load: Variable | None) -> IndexFrom | None:
        loaded = self._loaded(load) if load else None
        if not loaded or not loaded.array:
            return None
        name = loaded.array.name if loaded.array.field_at is None else ""
        return IndexFrom(argument=loaded.array.position, name=name, element=loaded.element)

    # The index

    def _index_claims(self) -> list[Claim]:
        formula = self._index.formula(self._describer)
        if not formula or not is_clear(formula):
            return []
        turns = [
            self._origins.value(count) for count in self._site.loops.turns.values() if count in self._index.solver.order
        ]
        return [derived(facts.IndexIs(formula, self._in_triton, turns[0] if len(turns) == 1 else None))]

    def _overflowed(self, loads: Sequence[Variable]) -> Explanation | None:
        overflow = next(filter(self._is_the_bug, self._index.overflows()), None)
        if not overflow:
            return None
        part = self._index.formula_of(overflow.part, self._describer)
        is_whole = part == self._index.formula(self._describer)
        fact = facts.Overflowed(part, is_whole, overflow.is_signed, overflow.wrapped, overflow.exact, self._in_triton)
        inside = [load for load in loads if load in walk([overflow.part])]
        claims = [] if is_whole else self._index_claims()
        claims += [likely(fact) if overflow.exact is None else derived(fact), *self._load_claims(inside)]
        advice: Advice = facts.Widen(_first_product(part) or part, self._in_triton)
        if overflow.exact is not None and overflow.exact < 0:
            advice = facts.AvoidUnderflow(part, self._in_triton)
        index_from = self._index_from(inside[0]) if len(inside) == 1 else None
        return Explanation(AccessCause.INDEX_OVERFLOW, claims, advice, index_from)

    def _is_the_bug(self, overflow: Overflow) -> bool:
        """An index that was wild already overflows too, and widening would not mend it."""
        loads = [
            part for part in walk([overflow.part]) if isinstance(part, Variable) and part in self._site.history.loads
        ]
        values = [self._least_value(load) for load in loads]
        if overflow.exact is None:
            is_product = _first_product(self._index.formula_of(overflow.part, self._describer)) is not None
            return (
                is_product and overflow.wrapped < -PAGE and not any(-_LARGEST_SENTINEL <= value < 0 for value in values)
            )
        if any(value < 0 for value in values):
            return False
        if overflow.exact < 0:
            return not overflow.is_signed
        size, pointer = self._index.element_size or 1, self._index.pointer
        address = self._origins.value(self._site.address)
        if loads and address is not None and pointer:
            is_mapped = self._memory.mapped([(address + (overflow.exact - overflow.wrapped) * size) % (1 << 64)])
            if is_mapped is not None:
                return is_mapped[0]
        return overflow.exact * size < MOST_MEMORY and all(value < _WILD_INDEX for value in values)

    def _least_value(self, load: Variable) -> int:
        """Of the values that fit the low bits which are known, the nearest to zero."""
        value, unknown = (int(lanes[self._origins.lane]) for lanes in self._index.solver[load])
        bits = (unknown & -unknown).bit_length() - 1 if unknown else load.bits
        return signed(value % (1 << bits), bits) if bits else 0

    def _counts(self) -> Iterator[tuple[Passed, int]]:
        for position, argument in enumerate(self._origins.launch.arguments):
            value = int.from_bytes(argument.data, "little", signed=True)
            if len(argument.data) in (4, 8) and 1 < value < MOST_MEMORY and not _NOT_A_COUNT.search(argument.type):
                yield Passed(position, argument.name), value

    def _passes_count(self, guilty: Sequence[int], innocent: Sequence[int]) -> facts.PassesCount | None:
        """The count that the guilty lanes have only just passed, and that the others are below."""
        index, size, pointer = self._index, self._index.element_size, self._index.pointer
        if not size or not pointer or pointer.value is None:
            return None
        addresses = self._origins.solver[self._site.address]
        elements = {
            lane: (address - pointer.value) // size
            for lane in (*guilty, *innocent)
            if (address := addresses.of_lane(lane))
        }
        candidates: list[tuple[Expression | None, dict[int, int]]] = [(None, elements)]
        for part in index.counted_parts():
            values = index.solver.evaluate(part)
            candidates.append((part, {lane: value for lane in elements if (value := values.of_lane(lane)) is not None}))
        strides = self._arguments_in([self._site.address])
        for counted, by_lane in candidates:
            if not by_lane.keys() >= set(guilty):
                continue
            least, most_innocent = (
                min(by_lane[lane] for lane in guilty),
                max((by_lane.get(lane, 0) for lane in innocent), default=0),
            )
            reach = PAGE // size if counted is None else 0
            fitting = [
                (limit, count)
                for count, limit in self._counts()
                if count not in strides
                and not (counted and self._is_tested(count))
                and limit <= least < 2 * limit
                and (most_innocent < limit or least - limit <= reach)
            ]
            if fitting:
                limit, count = max(fitting, key=lambda fit: fit[0])
                formula = index.formula_of(counted, self._describer) if counted else None
                return facts.PassesCount(formula, least, count, limit, self._in_triton)
        return None

    def _arguments_in(self, roots: Sequence[Expression]) -> set[Passed | None]:
        parts = walk(roots, self._site.history.inputs)
        return {
            passed_at(self._origins.launch, part.offset, 4)
            for part in parts
            if isinstance(part, ConstantLoad) and not part.bank
        }

    def _is_tested(self, count: Passed) -> bool:
        return count in self._arguments_in([self._site.wanted, self._site.reached])


def _first_product(formula: Formula) -> Formula | None:
    """That of a loop's turns is the compiler's own, and stands for a sum in the source."""
    if not isinstance(formula, Arithmetic):
        return None
    if formula.operator == "*" and Turns() not in formula.operands:
        return formula
    return next(filter(None, map(_first_product, formula.operands)), None)
