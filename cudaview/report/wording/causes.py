"""Words for why an address is bad, and for what would mend it."""

from __future__ import annotations

import struct

from cudaview.model.facts import causes as facts
from cudaview.model.facts.causes import Flaw, Guard
from cudaview.model.formulas import Arithmetic, Array, Formula, Loaded
from cudaview.report.formulas import described, element_of, name_of, operand_text, spelled, widened
from cudaview.report.wording import Face, advises, instruction, says
from cudaview.text import counted

_SETTLE = "To tell which, keep global memory: cudaview catch --memory COMMAND"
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
    start = f"The index is {part}," if fact.is_whole_index else f"In the index, {part} is"
    if fact.exact is None:
        return f"{start} worked out in 32 bits, and it is negative. It probably overflowed."
    if not fact.is_signed:
        return f"{start} worked out in 32 unsigned bits. It wrapped round: {fact.exact:,} became {fact.wrapped:,}."
    return f"{start} worked out in 32 bits. It overflowed: {fact.exact:,} became {fact.wrapped:,}."


def _source(loaded: Loaded, otherwise: str = "the loaded value") -> str:
    return element_of(loaded.array, loaded.element) if loaded.array else otherwise


def _as_float(value: int) -> str:
    (real,) = struct.unpack("<f", struct.pack("<I", value % (1 << 32)))
    return f", which has the bits of the float {real:.3g}" if abs(value) >> 31 == 0 and 1e-4 < abs(real) < 1e4 else ""


def _was_loaded(fact: facts.WasLoaded) -> str:
    loaded, value = fact.loaded, ""
    source = _source(loaded, "shared memory" if loaded.is_shared else "memory")
    if loaded.is_shared and loaded.array:
        source += ", in shared memory"
    if fact.value is not None:
        value = f"{fact.value:#x}" if fact.is_pointer else f"{fact.value:,}{_as_float(fact.value)}"
    if not (loaded.variable or fact.is_pointer or loaded.is_shared) and loaded.array and value:
        return f"{source} is {value}."
    subject = loaded.variable or ("The pointer" if fact.is_pointer else "The index")
    return f"{subject} was loaded from {source}{f', and is {value}' if value else ''}."


def _passes_count(fact: facts.PassesCount) -> str:
    part = spelled(fact.part, fact.in_triton) if fact.part else "the index"
    count = f"{name_of(fact.count)}, which is {fact.limit:,}"
    tested = f" The kernel tests that at {fact.tested_at.file_line}, but not for this access." if fact.tested_at else ""
    if fact.value == fact.limit:
        return f"The bad lanes begin where {part} reaches {count}.{tested}"
    return f"At {fact.value:,}, {part} has passed {count}.{tested}"


def _left_its_row(fact: facts.LeftItsRow) -> str:
    return (
        f"That read had left its row: its column, {spelled(fact.column, fact.in_triton)}, is {fact.value:,}, "
        f"and the rows of {name_of(fact.table)} are only {name_of(fact.stride)} long, which is {fact.width:,}."
    )


def _breaks_alignment(fact: facts.BreaksAlignment) -> str:
    term = spelled(fact.term, fact.in_triton)
    value = "" if term == str(fact.value) else f", which is {fact.value:,},"
    return f"The term {term}{value} breaks the alignment: it is not a multiple of {fact.multiple} elements."


def _pointer(array: Array | None) -> str:
    return described(array) if array else "the pointer"


def _bad_pointer(fact: facts.BadPointer) -> str:
    pointer, value = _pointer(fact.array), f", {fact.value:#x}," if fact.value else ""
    pointer = f"The pointer {pointer}" if fact.array and fact.array.own_name else pointer[0].upper() + pointer[1:]
    return f"{pointer}{value} {_FLAWS[fact.flaw]}."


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
    if advice.is_stepped:
        return f"Widen the index that the loop steps: make it {'a tl.int64' if advice.in_triton else 'an int64_t'}."
    verb = "multiply" if any(map(_multiplies, advice.narrow)) else "add"
    casts = ", and ".join(widened(narrow, advice.in_triton) for narrow in advice.narrow)
    return f"Widen before you {verb}{'' if advice.in_triton else ', and keep the result in 64 bits'}: {casts}"


def _avoid_underflow(advice: facts.AvoidUnderflow, face: Face) -> str:
    skip = "Mask" if advice.in_triton else "Skip"
    return f"{skip} the access where {spelled(advice.part, advice.in_triton)} would be below zero."


def _add_bound(advice: facts.AddBound, face: Face) -> str:
    count = name_of(advice.count)
    test = f"{operand_text(advice.part, '+', advice.in_triton) if advice.part else '…'} < {count}"
    if advice.guard is Guard.TESTS_THE_COUNT:
        return f"The code tests against {count}, but lets this index through. The test must be: {test}"
    if not advice.in_triton:
        return f"Guard the access: if ({test})"
    return (
        f"Add a mask, since this access has none: mask={test}"
        if advice.guard is Guard.NONE
        else f"Add this bound to the mask: {test}"
    )


def _check_bounds(advice: facts.CheckBounds, face: Face) -> str:
    guard = "mask" if advice.in_triton else "bounds test"
    if advice.guard is not Guard.NONE:
        return f"Check this access's strides and its {guard} against the size of the array."
    if advice.is_just_past:
        return f"Add a {guard}, since this access has none. If it should need none, check its strides."
    return f"Check this access's strides against the size of the array. It has no {guard}."


def _fit_in_shared(advice: facts.FitInShared, face: Face) -> str:
    name, bound = name_of(advice.array), f"below {advice.elements:,}" if advice.elements else "in bounds"
    larger = f"make {name} larger" if advice.array.size else "launch with more dynamic shared memory"
    return f"Keep the index of {name} {bound}, or {larger}."


def _suspects(advice: facts.CheckLoaded) -> str:
    return " and ".join(list(dict.fromkeys(map(_source, advice.suspects)))[:4])


def _check_loaded(advice: facts.CheckLoaded, face: Face) -> str:
    guard = "mask the access" if advice.in_triton else "skip the access"
    return f"Find what wrote {_suspects(advice)}. If such a value can occur, as padding does, {guard} for it."


def _skip_sentinel(advice: facts.SkipSentinel, face: Face) -> str:
    skip = "Mask" if advice.in_triton else "Skip"
    return f"{skip} the access where {_source(advice.loaded)} equals {name_of(advice.sentinel)}, as it does here."


def _stay_in_row(advice: facts.StayInRow, face: Face) -> str:
    stray = advice.stray
    column, stride = spelled(stray.column, stray.in_triton), name_of(stray.stride)
    return f"Read {name_of(stray.table)} only where {column} < {stride}, or make its rows longer."


def _settle_by_memory(advice: facts.SettleByMemory, face: Face) -> str:
    pointer, index = _pointer(advice.array), advice.for_the_index
    if isinstance(index, facts.CheckLoaded):
        return f"Check {_suspects(index)}. If it is a valid index, check that {pointer} is still allocated. {_SETTLE}"
    return f"Check that {pointer} is still allocated, and is as long as this index needs. {_SETTLE}"


def _see_the_load(advice: facts.SeeTheLoad, face: Face) -> str:
    return f"Check {_source(advice.loaded)}. If that is not at hand, keep it: cudaview catch --memory COMMAND"


def _check_or_widen(advice: facts.CheckOrWiden, face: Face) -> str:
    widen = instruction(advice.widen, face).removesuffix(".")
    return f"Check {_source(advice.loaded)}. If it is a valid index, w{widen[1:]}. {_SETTLE}"


def _mend_pointer(advice: facts.MendPointer, face: Face) -> str:
    pointer = _pointer(advice.array)
    if advice.flaw is Flaw.NULL:
        return f"Find why {pointer} is null, or test it before this access."
    if advice.flaw is Flaw.OF_THE_HOST:
        return f"Copy the data to the GPU, and pass that copy as {pointer}."
    return f"Check that {pointer} is in this GPU's memory, and is not freed before the kernel ends."


def _align(advice: facts.Align, face: Face) -> str:
    term = advice.term
    what = f"{name_of(term.stride)} a multiple of {term.multiple}" if term and term.stride else ""
    otherwise = "drop the tl.multiple_of that promises it" if advice.in_triton else "use a narrower access"
    return f"Make {what or f'the pointer and each stride a multiple of {advice.size} bytes'}, or {otherwise}."


says(facts.IndexIs, _index_is)
says(facts.Overflowed, _overflowed)
says(facts.WasLoaded, _was_loaded)
says(facts.PassesCount, _passes_count)
says(facts.BadPointer, _bad_pointer)
says(facts.LeftItsRow, _left_its_row)
says(facts.BreaksAlignment, _breaks_alignment)
says(facts.PointerInDoubt, lambda doubt: f"Either this index is too large, or {_pointer(doubt.array)} has been freed.")
says(facts.LoadInDoubt, lambda doubt: f"Either {_source(doubt.loaded)} is garbage, or it is valid and needs 64 bits.")
says(facts.BadRange, _bad_range)

advises(facts.Widen, _widen)
advises(facts.AvoidUnderflow, _avoid_underflow)
advises(facts.AddBound, _add_bound)
advises(facts.CheckBounds, _check_bounds)
advises(facts.FitInShared, _fit_in_shared)
advises(facts.SkipSentinel, _skip_sentinel)
advises(facts.StayInRow, _stay_in_row)
advises(facts.SettleByMemory, _settle_by_memory)
advises(facts.SeeTheLoad, _see_the_load)
advises(facts.CheckOrWiden, _check_or_widen)
advises(facts.CheckLoaded, _check_loaded)
advises(facts.MendPointer, _mend_pointer)
advises(facts.Align, _align)
