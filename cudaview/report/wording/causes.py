"""Words for why an address is bad, and for what would mend it."""

from __future__ import annotations

from cudaview.model.facts import causes as facts
from cudaview.model.facts.causes import Flaw
from cudaview.model.formulas import Arithmetic, Formula, Passed
from cudaview.report.formulas import described, element_of, name_of, spelled, widened
from cudaview.report.wording import Face, advises, says
from cudaview.text import counted

_FLAWS = {
    Flaw.NULL: "is null",
    Flaw.UNMAPPED: "points into no allocation: it was freed, or is not the GPU's",
    Flaw.OF_THE_HOST: "looks like an address of the host's heap or stack",
    Flaw.FAULTS_AT_ITS_START: "faults in the very page that it points into: it was freed, or is not this GPU's",
    Flaw.MISALIGNED: "is itself not aligned to that size",
}


def _index_is(fact: facts.IndexIs) -> str:
    iteration = "" if fact.iteration is None else f", with iteration = {fact.iteration:,}"
    return f"The index is {spelled(fact.index, fact.in_triton)}{iteration}."


def _overflowed(fact: facts.Overflowed) -> str:
    part = spelled(fact.part, fact.in_triton)
    start = f"The index is {part}," if fact.is_whole_index else f"Of that, {part} is"
    if fact.exact is None:
        return f"{start} worked out in 32 bits, and it is negative. It probably overflowed."
    if not fact.is_signed:
        return f"{start} worked out in 32 unsigned bits. It wrapped round: {fact.exact:,} became {fact.wrapped:,}."
    return f"{start} worked out in 32 bits. It overflowed: {fact.exact:,} became {fact.wrapped:,}."


def _was_loaded(fact: facts.WasLoaded) -> str:
    loaded, value = fact.loaded, ""
    source = element_of(loaded.array, loaded.element) if loaded.array else "memory"
    if fact.value is not None:
        value = f"{fact.value:#x}" if fact.is_pointer else f"{fact.value:,}"
    if not loaded.variable and not fact.is_pointer and loaded.array and value:
        return f"{source} is {value}."
    subject = loaded.variable or ("The pointer" if fact.is_pointer else "The index")
    return f"{subject} was loaded from {source}{f', and is {value}' if value else ''}."


def _passes_count(fact: facts.PassesCount) -> str:
    part = spelled(fact.part, fact.in_triton) if fact.part else "the index"
    count = name_of(fact.count)
    if fact.value == fact.limit:
        return f"The bad lanes begin where {part} reaches {count}, which is {fact.limit:,}."
    return f"At {fact.value:,}, {part} has passed {count}, which is {fact.limit:,}."


def _pointer(array: Passed | None) -> str:
    if not array:
        return "the pointer"
    return f"{described(array)} ({array.name})" if array.name and array.field_at is None else described(array)


def _bad_pointer(fact: facts.BadPointer) -> str:
    pointer, value = _pointer(fact.array), f", {fact.value:#x}," if fact.value else ""
    return f"{pointer[0].upper()}{pointer[1:]}{value} {_FLAWS[fact.flaw]}."


def _bad_range(fact: facts.BadRange) -> str:
    faulted = f"{counted(fact.faulted_warps, 'warp')} that faulted"
    if fact.last_good is None:
        return f"Going by {faulted}, the bad range begins no later than {element_of(fact.array, fact.first_bad)}."
    return (
        f"Going by {counted(fact.healthy_warps, 'warp')} that got past here and {faulted}, the bad range begins "
        f"after {element_of(fact.array, fact.last_good)} and no later than {element_of(fact.array, fact.first_bad)}."
    )


def _multiplies(formula: Formula) -> bool:
    return isinstance(formula, Arithmetic) and (formula.operator == "*" or _multiplies(formula.operands[0]))


def _widen(advice: facts.Widen, face: Face) -> str:
    verb = "multiply" if _multiplies(advice.narrow) else "add"
    return f"Widen before you {verb}: {widened(advice.narrow, advice.in_triton)}"


def _avoid_underflow(advice: facts.AvoidUnderflow, face: Face) -> str:
    skip = "Mask" if advice.in_triton else "Skip"
    return f"{skip} the access where {spelled(advice.part, advice.in_triton)} would be below zero."


def _add_bound(advice: facts.AddBound, face: Face) -> str:
    if not advice.count:
        bound = "its mask" if advice.in_triton else "its bounds test"
        return f"Check this access's strides and {bound} against the size of the array."
    count = name_of(advice.count)
    if advice.is_tested:
        return f"The code tests against {count}, but lets this index through. Test the index itself against {count}."
    return f"Mask the access: mask=… < {count}" if advice.in_triton else f"Guard the access: if (… < {count})"


def _check_loaded(advice: facts.CheckLoaded, face: Face) -> str:
    loaded = advice.loaded
    source = element_of(loaded.array, loaded.element) if loaded.array else "that value"
    guard = "mask the access" if advice.in_triton else "skip the access"
    return f"Find what wrote {source}. If such a value can occur, as padding does, {guard} for it."


def _mend_pointer(advice: facts.MendPointer, face: Face) -> str:
    pointer = _pointer(advice.array)
    if advice.flaw is Flaw.NULL:
        return f"Find why {pointer} is null, or test it before this access."
    if advice.flaw is Flaw.OF_THE_HOST:
        return f"Copy the data to the GPU, and pass that copy as {pointer}."
    return f"Check that {pointer} is in this GPU's memory, and is not freed before the kernel ends."


def _align(advice: facts.Align, face: Face) -> str:
    otherwise = "drop the tl.multiple_of that promises it" if advice.in_triton else "use a narrower access"
    return f"Make the pointer and each stride a multiple of {advice.size} bytes, or {otherwise}."


says(facts.IndexIs, _index_is)
says(facts.Overflowed, _overflowed)
says(facts.WasLoaded, _was_loaded)
says(facts.PassesCount, _passes_count)
says(facts.BadPointer, _bad_pointer)
says(facts.PointerInDoubt, lambda doubt: f"It would look the same if {_pointer(doubt.array)} had been freed.")
says(facts.BadRange, _bad_range)

advises(facts.Widen, _widen)
advises(facts.AvoidUnderflow, _avoid_underflow)
advises(facts.AddBound, _add_bound)
advises(facts.CheckLoaded, _check_loaded)
advises(facts.MendPointer, _mend_pointer)
advises(facts.Align, _align)
