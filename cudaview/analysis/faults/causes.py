"""Why a lane's address is bad: its pointer, or an index that overflowed, was loaded, or ran too far."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cudaview.analysis.faults.addresses import MOST_MEMORY, NULL_PAGES
from cudaview.analysis.faults.bounds import AllocationEnd
from cudaview.analysis.faults.counts import Counts
from cudaview.analysis.faults.provenance.describing import Describer, is_clear
from cudaview.analysis.faults.provenance.index import Index, Overflow
from cudaview.analysis.faults.provenance.memory import PAGE, MemoryProbe
from cudaview.analysis.faults.provenance.origin import Origins
from cudaview.analysis.faults.provenance.trees import walk
from cudaview.analysis.patterns import outliers
from cudaview.binary.sass.semantics.expressions import Variable, signed
from cudaview.binary.signatures import loaded_into
from cudaview.model.accesses import AccessCause, IndexFrom
from cudaview.model.claims import Advice, Claim, Sure, derived, likely
from cudaview.model.facts import causes as facts
from cudaview.model.facts.causes import Flaw
from cudaview.model.formulas import Arithmetic, Formula, Iterations, Loaded
from cudaview.model.state import GpuState

_HOST_HEAP, _HOST_STACK = range(0x5500 << 32, 0x5700 << 32), range(0x7FFC << 32, 0x8000 << 32)  # on x86-64
_ALIGNMENT = 256  # of every allocation
_MOST_LOADS = 3  # that are told of
_LARGEST_SENTINEL = 1024  # such as -1 for padding, or -100 for a label to ignore
_LEAST_WRAP = 1 << 29  # nearer to zero, a negative index is as likely as one that went nearly all the way round
_WILD_INDEX = 1 << 27  # a loaded value as large as this is the bug, whatever it then overflows


@dataclass
class Explanation:
    cause: AccessCause | None = None
    claims: list[Claim] = field(default_factory=list)
    advice: Advice | None = None
    index_from: IndexFrom | None = None


class Explainer:
    def __init__(self, state: GpuState, index: Index, memory: MemoryProbe) -> None:
        self._state, self._index, self._memory = state, index, memory
        self._site, self._in_triton = index.site, index.site.in_triton
        self._origins: Origins = index.origins
        self._describer = Describer(index, self._loaded)
        self._counts = Counts(index, self._describer)
        self._sources: dict[Variable, Loaded] = {}

    def unblamed(self, is_misaligned: bool) -> Explanation:
        """What the exception, the code and the arguments say, whichever lane was at fault."""
        pointer, array, size = self._index.pointer, self._index.array, self._site.access.size
        if is_misaligned:
            claims = self._index_claims()
            if pointer and pointer.value and pointer.value % size:
                claims = [derived(facts.BadPointer(array, pointer.value, Flaw.MISALIGNED))]
            return Explanation(AccessCause.MISALIGNED, claims, facts.Align(size, self._in_triton))
        if array and (explanation := self._bad_pointer()):
            return explanation
        sources = dict.fromkeys(self._loaded(load).array for load in self._origins.loads(self._site.address))
        is_pointer = bool(pointer and pointer.upper_word)
        told = [facts.WasLoaded(Loaded(source), None, is_pointer) for source in sources if source]
        return Explanation(claims=[derived(fact) for fact in told[:_MOST_LOADS]])

    def out_of_bounds(self, guilty: Sequence[int], innocent: Sequence[int], ends: AllocationEnd | None) -> Explanation:
        """Explains the first guilty lane's address, beside those of the innocent lanes that made the access."""
        pointer, address = self._index.pointer, self._origins.value(self._site.address)
        is_global = self._site.access.space in ("global", "generic")
        if explanation := self._bad_pointer():
            return explanation
        if is_global and (not pointer or pointer.value is None) and address is not None and address < NULL_PAGES:
            return self._with_flaw(Flaw.NULL, Sure.LIKELY)
        loads = self._origins.loads(self._site.address)
        if explanation := self._overflowed(loads):
            return explanation

        passes = None if loads else self._counts.passed(guilty, innocent)
        if not passes and self._faults_at_home(guilty, innocent, ends):
            return self._with_flaw(Flaw.FAULTS_AT_ITS_START, Sure.LIKELY)
        if is_global and not self._index.array:
            return Explanation()
        claims = [*self._index_claims(), *self._load_claims(loads)]
        if passes:
            claims.append(likely(passes))
        elif self._may_be_freed(guilty, innocent, ends):
            claims.append(derived(facts.PointerInDoubt(self._index.array)))
        if loads:
            culprit = self._culprit(loads)
            advice = facts.CheckLoaded(self._loaded(culprit) if culprit else Loaded(None), self._in_triton)
            return Explanation(AccessCause.INDEX_LOADED, claims, advice, self._index_from(culprit))
        if not self._origins.is_wholly_known(self._site.address, self._site.loops.iterations.values()):
            return Explanation(claims=claims)
        count = passes.count if passes else None
        bound = facts.AddBound(count, count is not None and self._counts.is_tested(count), self._in_triton)
        return Explanation(AccessCause.INDEX_COMPUTED, claims, bound)

    # The pointer

    def _with_flaw(self, flaw: Flaw, sure: Sure) -> Explanation:
        pointer, array = self._index.pointer, self._index.array
        claims = [Claim(facts.BadPointer(array, pointer.value if pointer else None, flaw), sure)]
        lower = self._origins.word_before(pointer.upper_word) if pointer and pointer.upper_word else None
        if lower:
            claims.append(derived(facts.WasLoaded(self._loaded(lower), None, is_pointer=True)))
        cause = AccessCause.NULL_POINTER if flaw is Flaw.NULL else AccessCause.BAD_POINTER
        return Explanation(cause, claims, facts.MendPointer(array, flaw), self._index_from(lower))

    def _global_pointer(self) -> int | None:
        value = self._index.pointer.value if self._index.pointer else None
        return (
            value if value is not None and self._memory.space_of(self._site.access.space, value) == "global" else None
        )

    def _bad_pointer(self) -> Explanation | None:
        """A pointer that is bad whatever the index is."""
        value = self._global_pointer()
        if value is None:
            return None
        if value < NULL_PAGES:
            return self._with_flaw(Flaw.NULL, Sure.LIKELY if value else Sure.DERIVED)
        is_mapped = self._memory.mapped([value])
        if is_mapped == [True]:
            return None
        # With addresses not randomised, as under a debugger, the GPU's memory lies just below the host's stack.
        if value in _HOST_HEAP or (value in _HOST_STACK and value % _ALIGNMENT and not self._has_neighbours(value)):
            return self._with_flaw(Flaw.OF_THE_HOST, Sure.LIKELY)
        return self._with_flaw(Flaw.UNMAPPED, Sure.DERIVED) if is_mapped else None

    def _has_neighbours(self, pointer: int) -> bool:
        others = (other for other in self._origins.launch.pointers() if other != pointer and not other % _ALIGNMENT)
        return any(other in _HOST_STACK for other in others)

    def _stand_apart(self, guilty: Sequence[int], innocent: Sequence[int]) -> bool:
        addresses = self._origins.solver[self._site.address]
        return guilty[0] in outliers({lane: int(addresses.value[lane]) for lane in (*guilty, *innocent)}, _ALIGNMENT)

    def _faults_at_home(self, guilty: Sequence[int], innocent: Sequence[int], ends: AllocationEnd | None) -> bool:
        """A GPU maps whole pages, so an access in the pointer's own page faults only if the pointer is bad."""
        pointer = self._global_pointer()
        if pointer is None or self._memory.mapped([pointer]) is not None or self._stand_apart(guilty, innocent):
            return False
        address = ends.first_bad if ends else self._origins.value(self._site.address)
        return address is not None and address // PAGE == pointer // PAGE

    def _may_be_freed(self, guilty: Sequence[int], innocent: Sequence[int], ends: AllocationEnd | None) -> bool:
        """Whether nothing shows that the pointer is good, or that the index is wild."""
        pointer, address = self._global_pointer(), self._origins.value(self._site.address)
        if pointer is None or address is None or self._memory.mapped([pointer]) is not None:
            return False
        is_vouched_for = bool(ends and ends.last_good) or self._stand_apart(guilty, innocent)
        return 0 <= address - pointer < MOST_MEMORY and not is_vouched_for

    # Loads

    def _loaded(self, word: Variable) -> Loaded:
        if word not in self._sources:
            ssa, load = self._site.ssa, self._site.ssa.loads[word]
            size = self._width(word)
            source = Index(self._site, self._origins, load.address, size)
            array, element, address = source.array, None, self._origins.value(load.address)
            pointer = source.pointer.value if source.pointer else None
            if (
                pointer is not None
                and address is not None
                and self._origins.is_of_this_iteration(word, self._site.address)
            ):
                element = signed((address + load.offset - pointer) % (1 << 64), 64) // (source.element_size or size)
            line = self._state.source_line(ssa.defined[word].point.pc) if array and array.name else ""
            self._sources[word] = Loaded(array, element, loaded_into(line, array.name) if array else "")
        return self._sources[word]

    def _width(self, word: Variable) -> int:
        is_pointer = bool(self._index.pointer and self._index.pointer.upper_word)
        return 8 if is_pointer or Variable(word.name, 64) in self._index.wide_loads else word.bits // 8

    def _loaded_value(self, word: Variable) -> int | None:
        wide = Variable(word.name, 64)
        value = self._index.value(wide) if wide in self._index.wide_loads else self._value(word)
        if value is None or not self._origins.is_of_this_iteration(word, self._site.address):
            return None
        array = self._loaded(word).array
        declared = self._origins.launch.arguments[array.position].type if array else ""
        is_unsigned = re.search(r"unsigned|uint|size_t", declared)
        return value if is_unsigned else signed(value, 8 * self._width(word))

    def _value(self, word: Variable) -> int | None:
        value = self._origins.value(word)
        return self._index.value(word) if value is None else value

    def _culprit(self, loads: Sequence[Variable]) -> Variable | None:
        # Of several loads, the one whose value is negative, or far larger than the others.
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
        formula = self._describer.whole()
        if not formula or not is_clear(formula):
            return []
        iterations = [
            self._origins.value(count)
            for count in self._site.loops.iterations.values()
            if count in self._index.solver.order
        ]
        return [derived(facts.IndexIs(formula, self._in_triton, iterations[0] if len(iterations) == 1 else None))]

    def _overflowed(self, loads: Sequence[Variable]) -> Explanation | None:
        overflow = next(filter(self._is_the_bug, self._index.overflows()), None)
        if not overflow:
            return None
        part = self._describer.part(overflow.part)
        is_whole = part == self._describer.whole()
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
        loads = [part for part in walk([overflow.part]) if isinstance(part, Variable) and part in self._site.ssa.loads]
        values = [self._least_value(load) for load in loads]
        if overflow.exact is None:
            is_product = _first_product(self._describer.part(overflow.part)) is not None
            is_far = overflow.wrapped < (-_LEAST_WRAP if loads else -PAGE)
            return is_product and is_far and not any(map(self._seems_negative, loads))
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

    def _seems_negative(self, load: Variable) -> bool:
        # Its top bits may be lost. Then it is taken for a sentinel, or else any positive value that fits is wild.
        value, bits = self._least_value(load), self._low_bits_known(load)
        return value < 0 and (value >= -_LARGEST_SENTINEL or value + (1 << bits) >= _WILD_INDEX)

    def _least_value(self, load: Variable) -> int:
        # Of the values that fit the low bits which are known, the nearest to zero.
        value, bits = int(self._index.solver[load].value[self._origins.lane]), self._low_bits_known(load)
        return signed(value % (1 << bits), bits) if bits else 0

    def _low_bits_known(self, load: Variable) -> int:
        unknown = int(self._index.solver[load].unknown[self._origins.lane])
        return (unknown & -unknown).bit_length() - 1 if unknown else load.bits


def _first_product(formula: Formula) -> Formula | None:
    """That of a loop's iterations is the compiler's own, and stands for a sum in the source."""
    if not isinstance(formula, Arithmetic):
        return None
    if formula.operator == "*" and Iterations() not in formula.operands:
        return formula
    return next(filter(None, map(_first_product, formula.operands)), None)
