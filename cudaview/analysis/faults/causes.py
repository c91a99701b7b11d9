"""Why a lane's address is bad: its pointer, or an index that overflowed, was loaded, or ran too far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from cudaview.analysis.faults.addresses import NULL_PAGES
from cudaview.analysis.faults.bounds import AllocationEnd
from cudaview.analysis.faults.limits import Limits
from cudaview.analysis.faults.loads import WILD_INDEX, Loads
from cudaview.analysis.faults.overflow import Overflow, overflows, to_widen
from cudaview.analysis.faults.provenance.describing import Describer, has_iterations, is_clear, is_whole
from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.launch import MOST_MEMORY
from cudaview.analysis.faults.provenance.memory import PAGE, MemoryProbe
from cudaview.analysis.faults.provenance.trees import bare, walk
from cudaview.analysis.patterns import outliers
from cudaview.binary.sass.semantics.expressions import Expression, Operator, Variable, operands_of
from cudaview.model.accesses import AccessCause, IndexFrom
from cudaview.model.claims import Advice, Claim, Sure, derived, likely
from cudaview.model.facts import causes as facts
from cudaview.model.facts.causes import Flaw
from cudaview.model.formulas import Arithmetic, Loaded, Passed, Shared
from cudaview.model.state import GpuState

_HOST_HEAP, _HOST_STACK = range(0x5500 << 32, 0x5700 << 32), range(0x7FFC << 32, 0x8000 << 32)  # on x86-64
_ALIGNMENT = 256  # of every allocation
_LEAST_WRAP = 1 << 29  # nearer to zero, a negative index is as likely as one that went nearly all the way round
_JUST_PAST = 1 << 14  # bytes into a page. A freed pointer would seldom fault first so near to where one begins.
_JUST_OVERFLOWED = 1 << 32  # a sound index passes 2^31 on its way up, and garbage lands anywhere


@dataclass
class Explanation:
    cause: AccessCause | None = None
    claims: list[Claim] = field(default_factory=list)
    advice: Advice | None = None
    index_from: IndexFrom | None = None


class Explainer:
    def __init__(self, state: GpuState, index: Index, memory: MemoryProbe) -> None:
        self._index, self._memory, self._origins = index, memory, index.origins
        self._site, self._in_triton = index.site, index.site.in_triton
        self._loads = Loads(state, index, memory)
        self._describer = Describer(index, self._loads.described)
        self._limits = Limits(state, index, self._describer, memory)

    def misaligned(self) -> Explanation:
        pointer, array, size = self._index.pointer, self._index.array, self._site.access.size
        if pointer and pointer.value and pointer.value % size:
            claims = [derived(facts.BadPointer(array, pointer.value, Flaw.MISALIGNED))]
            return Explanation(AccessCause.MISALIGNED, claims, facts.Align(size, self._in_triton))
        term = self._misaligning_term()
        claims = [*self._index_claims(), *([derived(term)] if term else ())]
        return Explanation(AccessCause.MISALIGNED, claims, facts.Align(size, self._in_triton, term))

    def _misaligning_term(self) -> facts.BreaksAlignment | None:
        index, size, terms = self._index, self._site.access.size, self._index.terms()
        if not terms or not index.element_size or size <= index.element_size:
            return None
        (parts, constant), multiple = terms, size // index.element_size
        if len(parts) == 1 and parts[0][1] == 1:  # it was added up in 32 bits
            total = index.as_sum(bare(parts[0][0]))
            parts, constant = list(total.factors.items()), constant + total.constant
        values = {(term, factor): index.signed_value(term) for term, factor in parts if factor % multiple}
        odd = [
            (term, value * term[1])
            for term, value in values.items()
            if value is not None and value * term[1] % multiple
        ]
        if None in values.values() or len(odd) + bool(constant % multiple) != 1:
            return None
        formula = self._describer.sum([term for term, _ in odd], 0 if odd else constant)
        factors = formula.operands if isinstance(formula, Arithmetic) and formula.operator == "*" else [formula]
        strides = [factor for factor in factors if isinstance(factor, Passed)]
        stride = strides[0] if len(strides) == 1 else None
        return facts.BreaksAlignment(formula, odd[0][1] if odd else constant, multiple, stride, self._in_triton)

    def unblamed(self) -> Explanation:
        """What the code and the arguments say, whichever lane was at fault, with what all lanes loaded just once."""
        pointer, loads = self._index.pointer, self._loads
        if self._index.array and (explanation := self._bad_pointer()):
            return explanation
        if pointer and pointer.upper_word:
            sources = dict.fromkeys(loads.described(load).array for load in loads.all)
            return Explanation(
                claims=[derived(facts.WasLoaded(Loaded(array), None, True)) for array in sources if array][:1]
            )
        once = [load for load in loads.all if self._is_the_warps(load)]
        others = dict.fromkeys(loads.described(load).array for load in loads.all if load not in once)
        told = [*loads.told(once), *(facts.WasLoaded(Loaded(array), None) for array in others if array)]
        explanation = Explanation(claims=[*map(derived, told[:3])])
        wild = [load for load in once if not 0 <= (loads.value(load) or 0) < WILD_INDEX]
        if len(wild) == 1:
            explanation.advice = facts.CheckLoaded((loads.described(wild[0]),), self._in_triton)
            explanation.cause, explanation.index_from = AccessCause.INDEX_LOADED, loads.index_from(wild[0])
        elif len(told) == 1 and told[0].value is None:
            explanation.advice = facts.SeeTheLoad(told[0].loaded)
        return explanation

    def _is_the_warps(self, load: Variable) -> bool:
        """Says whether a value was loaded before any loop, and from one place by every lane."""
        address = self._origins.solver.evaluate(self._site.ssa.loads[load].address)
        return self._origins.is_loaded_once(load) and address.is_whole and len(set(address.value.tolist())) == 1

    def out_of_bounds(self, guilty: Sequence[int], innocent: Sequence[int], ends: AllocationEnd | None) -> Explanation:
        """Explains the first guilty lane's address, beside those of the innocent lanes that made the access."""
        index, address = self._index, self._origins.value(self._site.address)
        is_global = self._memory.space_of(self._site.access.space, address or 0) == "global"
        if explanation := self._bad_pointer():
            return explanation
        if (
            is_global
            and (not index.pointer or index.pointer.value is None)
            and address is not None
            and address < NULL_PAGES
        ):
            return self._with_flaw(Flaw.NULL, Sure.LIKELY)
        for overflow in overflows(index):
            if explanation := self._overflowed(overflow):
                return explanation
        passes = self._limits.passed(guilty, innocent)
        if not passes and self._faults_at_home(guilty, innocent, ends):
            return self._with_flaw(Flaw.FAULTS_AT_ITS_START, Sure.LIKELY)
        if is_global and not index.array:
            return Explanation()
        claims = [*self._index_claims(), *map(derived, self._loads.told(self._loads.all))]
        if passes and (explanation := self._lacks_a_bound(*passes, claims)):
            return explanation
        in_doubt = not passes and self._may_be_freed(guilty, innocent, ends)
        if self._loads.all:
            return self._loaded_badly([*claims, *([likely(passes[1])] if passes else ())], in_doubt)
        if not self._origins.is_wholly_known(self._site.address, self._site.loops.iterations.values()):
            return Explanation(claims=claims)
        advice = self._general_advice(address)
        if in_doubt:
            return Explanation(
                None, [*claims, derived(facts.PointerInDoubt(index.array))], facts.SettleByMemory(advice, index.array)
            )
        return Explanation(AccessCause.INDEX_COMPUTED, claims, advice)

    def _general_advice(self, address: int | None) -> Advice:
        array, size, formula = self._index.array, self._index.element_size, self._describer.whole()
        offset = self._index.offset_of(address)
        if formula and is_clear(formula) and offset is not None and -PAGE < offset < 0:
            return facts.AvoidUnderflow(formula, self._in_triton)
        if isinstance(array, Shared):
            return facts.FitInShared(array, array.size // size if array.size and size else None)
        return facts.CheckBounds(self._limits.guard(), (address or 0) % PAGE < _JUST_PAST, self._in_triton)

    def _lacks_a_bound(self, value: Expression, passes: facts.PassesCount, claims: list[Claim]) -> Explanation | None:
        """A loaded value is innocent if the part that passed its bound has none in it, or has only sound ones."""
        names = {part.name for part in walk([value]) if isinstance(part, Variable)}
        inside = [load for load in self._loads.all if load.name in names]
        if any(held is None or not 0 <= held < passes.limit for held in map(self._loads.value, inside)):
            return None
        whole = self._describer.whole()
        part = passes.part or (whole if whole and is_whole(whole) else None)
        advice = facts.AddBound(part, passes.count, self._limits.guard(passes.count), self._in_triton)
        cause = AccessCause.INDEX_LOADED if inside else AccessCause.INDEX_COMPUTED
        return Explanation(
            cause, [*claims, likely(passes)], advice, self._loads.index_from(inside[0] if len(inside) == 1 else None)
        )

    def _loaded_badly(self, claims: list[Claim], in_doubt: bool) -> Explanation:
        loads, culprit = self._loads, self._loads.culprit()
        lost = [load for load in loads.all if loads.value(load) is None]
        suspects = tuple(dict.fromkeys(map(loads.described, [culprit] if culprit else lost or loads.all)))
        advice: Advice = facts.CheckLoaded(suspects, self._in_triton)
        value = loads.value(culprit) if culprit else None
        same = [
            passed for passed, held in self._origins.launch.integers.items() if held == value and value and value < 0
        ]
        if stray := next((found for found in loads.strays() if culprit in (None, found[0])), None):
            culprit, advice = stray[0], facts.StayInRow(stray[1])
            claims.append(likely(stray[1]))
        elif culprit and same:
            advice = facts.SkipSentinel(loads.described(culprit), same[0], self._in_triton)
        elif in_doubt:
            claims.append(derived(facts.PointerInDoubt(self._index.array)))
            return Explanation(None, claims, facts.SettleByMemory(advice, self._index.array), loads.index_from(culprit))
        return Explanation(AccessCause.INDEX_LOADED, claims, advice, loads.index_from(culprit))

    # The pointer

    def _with_flaw(self, flaw: Flaw, sure: Sure) -> Explanation:
        pointer, array = self._index.pointer, self._index.array
        claims = [Claim(facts.BadPointer(array, pointer.value if pointer else None, flaw), sure)]
        lower = self._origins.word_before(pointer.upper_word) if pointer and pointer.upper_word else None
        if lower:
            claims.append(derived(facts.WasLoaded(self._loads.described(lower), None, is_pointer=True)))
        cause = AccessCause.NULL_POINTER if flaw is Flaw.NULL else AccessCause.BAD_POINTER
        return Explanation(cause, claims, facts.MendPointer(array, flaw), self._loads.index_from(lower))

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
        return address is not None and address >= pointer and address // PAGE == pointer // PAGE

    def _may_be_freed(self, guilty: Sequence[int], innocent: Sequence[int], ends: AllocationEnd | None) -> bool:
        """Says whether nothing shows that the pointer is good, or that the index is bad."""
        pointer, address = self._global_pointer(), self._origins.value(self._site.address)
        if pointer is None or address is None or self._memory.mapped([pointer]) is not None:
            return False
        if (
            not 0 <= address - pointer < MOST_MEMORY
            or innocent
            or (ends and ends.last_good)
            or self._is_past_a_neighbour(address)
        ):
            return False
        if any(abs(self._loads.least_value(load)) >= WILD_INDEX for load in self._loads.all):
            return False
        element = (address - pointer) // (self._index.element_size or 1)
        return address % PAGE >= _JUST_PAST or (address - pointer > PAGE and self._limits.may_hold(element))

    def _is_past_a_neighbour(self, address: int) -> bool:
        # One that is nearer than a page may be a view of the same array, as the values of a cache are beside its keys.
        pointer = self._global_pointer() or 0
        neighbour = self._origins.launch.next_pointer(pointer + PAGE)
        return bool(neighbour and neighbour[1] <= address)

    # The index

    def _index_claims(self) -> list[Claim]:
        formula = self._describer.whole()
        if not formula or not is_clear(formula):
            return []
        counters = (count for count in self._site.loops.iterations.values() if count in self._index.solver.order)
        iterations = [*map(self._origins.value, counters)]
        return [derived(facts.IndexIs(formula, self._in_triton, iterations[0] if len(iterations) == 1 else None))]

    def _overflowed(self, overflow: Overflow) -> Explanation | None:
        """Explains an overflow, unless its index was wild already, so that widening would not mend it."""
        inside = [load for load in self._loads.all if load in walk([overflow.part])]
        terms, is_sound = to_widen(self._index, overflow), self._is_sound(overflow, inside)
        if is_sound is False or (
            overflow.exact is None and not any(by != 1 or operands_of(term, Operator.MULTIPLY) for term, by in terms)
        ):
            return None
        part = self._describer.part(overflow.part)
        is_index = part == self._describer.whole()
        fact = facts.Overflowed(part, is_index, overflow.is_signed, overflow.wrapped, overflow.exact, self._in_triton)
        claims = [] if is_index else self._index_claims()
        claims += [likely(fact) if overflow.exact is None else derived(fact), *map(derived, self._loads.told(inside))]
        narrow = tuple(self._describer.sum([term], 0) for term in terms) or (part,)
        advice: Advice = facts.Widen(narrow, any(map(has_iterations, narrow)), self._in_triton)
        index_from = self._loads.index_from(inside[0]) if len(inside) == 1 else None
        if overflow.exact is not None and overflow.exact < 0:
            advice = facts.AvoidUnderflow(part, self._in_triton)
        elif is_sound is None:
            loaded = self._loads.described(inside[0]) if len(inside) == 1 else Loaded(None)
            return Explanation(
                None, [*claims, derived(facts.LoadInDoubt(loaded))], facts.CheckOrWiden(loaded, advice), index_from
            )
        return Explanation(AccessCause.INDEX_OVERFLOW, claims, advice, index_from)

    def _is_sound(self, overflow: Overflow, loads: Sequence[Variable]) -> bool | None:
        """Says whether the access would be in bounds with wider arithmetic. None if either may be so."""
        values, exact = [self._loads.least_value(load) for load in loads], overflow.exact
        if exact is None:
            if overflow.wrapped >= (-_LEAST_WRAP if loads else -PAGE) or any(map(self._loads.seems_negative, loads)):
                return False
        elif any(value < 0 for value in values):
            return False
        elif exact < 0:
            return not overflow.is_signed
        least = overflow.wrapped + (1 << 32) if exact is None else exact
        address = self._origins.value(self._site.address)
        start = address - overflow.wrapped * overflow.bytes_each if address else self._global_pointer()
        mended = start and start + least * overflow.bytes_each
        if least * overflow.bytes_each >= MOST_MEMORY or any(value >= WILD_INDEX for value in values if exact):
            return False
        if not loads:
            return True
        if mended and (is_mapped := self._memory.mapped([mended % (1 << 64)])):
            return is_mapped[0]
        if mended and self._is_past_a_neighbour(mended):
            return False
        has_room = mended and self._origins.launch.next_pointer(mended)
        return True if has_room or (exact and exact < _JUST_OVERFLOWED) else None
