"""Words for which lanes are to blame, and where they read or wrote."""

from __future__ import annotations

from cudaview.model.facts import lanes as facts
from cudaview.model.facts.lanes import Ground, Obstacle, Target
from cudaview.model.formulas import Array
from cudaview.model.state import Lack
from cudaview.report.formulas import described, element_of, name_of
from cudaview.report.wording import TextBlock, advises, always, says, shows
from cudaview.text import counted, numbered, size_in_words

_WIDEST_ROW = 72
_SHORT = 10_000  # bytes
_NEARBY = 1 << 16  # bytes within which lanes are told of together
_OBSTACLES = {
    Obstacle.NO_ACCESS: "The GPU blames a whole warp, and nothing here picks out a lane.",
    Obstacle.RAN_INTO_OTHER_CODE: (
        "No lane is blamed: the warp ran on into other code, which may have overwritten the address."
    ),
    Obstacle.NO_REGISTERS: "No lane is blamed: the registers that hold the address are not known.",
    Obstacle.NO_LANE_RAN: "No lane is blamed: none of those that are left seems to have run the instruction.",
    Obstacle.MASK_LOST: "No lane is blamed: the predicate that chose the lanes has been overwritten.",
    Obstacle.ALL_ALIGNED: "No lane is blamed: every address is aligned.",
    Obstacle.ALL_ALLOCATED: "No lane is blamed: every address lies in memory that exists.",
    Obstacle.RAN_AGAIN: "No lane is blamed: the warp may have run the instruction again since it faulted.",
}
_GROUNDS = {
    Ground.ONLY_LANE: "but no other lane made the access",
    Ground.ONE_PAGE: "but these addresses share a page, so they are all bad",
    Ground.FAR_OUT: "so this rests on how far the address lies from its argument",
    Ground.PAST_ANOTHER: "so this rests on the address lying further on than its array can be long",
    Ground.STANDS_APART: "so this rests on the address standing apart from those of the other lanes",
    Ground.PAST_A_COUNT: "so the lanes that have passed an integer argument are blamed",
    Ground.FARTHEST: "so the lanes that reach farthest are blamed, and others may be bad too",
}


def _length(size: int) -> str:
    # A short one is given exactly, since it may show the size of the slip.
    return counted(size, "byte") if size < _SHORT and size % 1024 else size_in_words(size)


def _distance(offset: int, array: Array) -> str:
    if not offset:
        return f"at the start of {described(array)}"
    return f"{_length(abs(offset))} {'before' if offset < 0 else 'after the start of'} {described(array)}"


def _through(array: Array) -> str:
    return element_of(array, None) + ("" if array.own_name else f", through {described(array)}")


def _where(access: facts.Accessed, first: Target, last: Target) -> str:
    """What is read or written, from the first of some lanes to the last."""
    array, size = access.array, counted(access.size, "byte")
    if array and first.offset is None and first.address is None:
        return _through(array)
    if not array or first.offset is None:
        return size if first.address is None else f"{size} at {first.address:#x}"
    if first.address is None:
        return f"{element_of(array, None)}, at least {size_in_words(abs(first.offset))} from {described(array)}"
    if first.element is None:
        return f"{size}, {_distance(first.offset, array)}"
    until = f" to {element_of(array, last.element)}" if last.element not in (None, first.element) else ""
    return f"{element_of(array, first.element)}{until}, {_distance(first.offset, array)}"


def _accessed(access: facts.Accessed) -> str:
    first, *others = access.targets
    addresses = [target.address for target in access.targets if target.address is not None]
    is_in_order = len(addresses) == len(access.targets) and addresses == sorted(addresses)
    if others and is_in_order and addresses[-1] - addresses[0] < _NEARBY and first.element is not None:
        where = _where(access, first, others[-1])
        if access.is_every_lane:
            return f"Every lane {access.verb} {where}."
        lanes = numbered("Lane", [target.lane for target in access.targets])
        return f"{lanes} {access.verb.removesuffix('s')} {where}."
    sentence = f"Lane {first.lane} {access.verb} {_where(access, first, first)}."
    if not others or not access.are_guilty:
        return sentence
    rest = "all the other lanes" if access.is_every_lane else numbered("lane", [target.lane for target in others])
    return f"{sentence} Also at fault: {rest}."


def _misaligned(access: facts.Misaligned) -> str:
    address = "The address" if access.address is None else f"The address, {access.address:#x},"
    return f"{address} is not a multiple of {access.size}, which is the size of the access."


def _beyond(offset: int, size: int) -> str:
    """Where an offset lies, for memory of some size that does not hold the whole access."""
    if offset < 0:
        return f"{_length(-offset)} before the start"
    if offset > size:
        return f"{_length(offset - size)} past the end"
    return "just past the end" if offset == size else "across the end"


def _outside_shared(access: facts.OutsideShared) -> str:
    memory = f"the block's {size_in_words(access.limit)} of shared memory"
    return f"That is {_beyond(access.offset, access.limit)} of {memory}."


def _outside_array(access: facts.OutsideArray) -> str:
    array, size = access.array, access.array.size
    elements = f", or {counted(size // access.element_size, 'element')}" if access.element_size else ""
    beyond = f"That is {_beyond(access.offset, size)} of {name_of(array)}"
    return f"{beyond}, which has {_length(size)} of shared memory{elements}."


def _outside_buffer(access: facts.OutsideBuffer) -> str:
    size = size_in_words(access.buffer.size).replace(" bytes", "-byte")
    which = f"{described(access.array)} points into" if access.array else "the other lanes use"
    return f"That is {_beyond(access.offset, access.buffer.size)} of the {size} allocation that {which}."


def _bounds_unknown(bounds: facts.BoundsUnknown) -> str:
    if not bounds.why:
        reason = f"The bounds of {bounds.space} memory are not known"
    elif bounds.why.lack is Lack.NOT_CAPTURED:
        reason = "Global memory was not captured"
    else:
        reason = "cuda-gdb lists no allocations"
    if bounds.ground:
        return f"{reason}, {_GROUNDS[bounds.ground]}."
    return f"No lane is blamed: no address stands apart. {reason}, so all of them may be bad."


def _worked_out_again(again: facts.WorkedOutAgain) -> str:
    sources = "the other registers, and from memory as it is now" if again.used_memory else "the other registers"
    if again.iterations_back:
        iterations = "once" if again.iterations_back == 1 else f"{again.iterations_back} times"
        return (
            f"The warp has gone round its loop {iterations} since the fault. The address is worked back from {sources}."
        )
    return f"The address has been overwritten. It is recomputed from {sources}."


def _thread(who: facts.LaneIsThread) -> str:
    return f"Lane {who.lane} is thread {who.thread} of {'program' if who.is_program else 'block'} {who.block}."


def lane_cell(target: Target) -> str:
    """A lane's element, or else its address."""
    if target.element is not None:
        return f"[{target.element:,}]"
    return "?" if target.address is None else f"{target.address:#x}"


def _addresses(table: facts.LaneAddresses) -> TextBlock:
    width = max(len(lane_cell(target)) for target in table.targets)
    cells = [
        f"{'>' if target.lane in table.blamed else ' '}{target.lane:>2} {lane_cell(target):<{width}}"
        for target in table.targets
    ]
    in_a_row = 8 if 8 * (width + 5) <= _WIDEST_ROW else 4
    rows = tuple(" ".join(cells[first : first + in_a_row]).rstrip() for first in range(0, len(cells), in_a_row))
    when = ", the last time that it came here" if table.are_latest else ""
    if table.array and any(target.element is not None for target in table.targets):
        return TextBlock(f"Element of {name_of(table.array)} in each lane{when}", rows)
    return TextBlock(f"Address of each lane{when}", rows)


says(facts.Accessed, _accessed)
says(facts.ThroughArgument, lambda access: f"The instruction {access.verb} {_through(access.array)}.")
says(facts.OutsideArray, _outside_array)
says(facts.Misaligned, _misaligned)
says(facts.OutsideShared, _outside_shared)
says(facts.OutsideBuffer, _outside_buffer)
says(facts.Unmapped, lambda gap: "cuda-gdb can read nothing there." if gap.is_live else "No allocation lies there.")
says(facts.BoundsUnknown, _bounds_unknown)
says(facts.LaneIsThread, _thread)
says(facts.NoLaneBlamed, lambda none: _OBSTACLES[none.obstacle])
says(
    facts.AddressOverwritten,
    lambda lost: (
        f"No lane is blamed: {lost.register} may have been overwritten, and the other registers do not give its value."
    ),
)
says(facts.WorkedOutAgain, _worked_out_again)
says(
    facts.LoadWroteNothing,
    lambda _: "The load's result was to replace its address. The other lanes still hold theirs, so it wrote nothing.",
)
says(
    facts.ElementSizeTaken,
    lambda taken: f"An element is taken to be {taken.size} bytes, the step of the index.",
)
says(
    facts.LatestAccess,
    lambda latest: f"Its latest iteration, which need not be the bad one: {_accessed(latest.access)}",
)
says(facts.MayHaveFaultedSooner, lambda _: "The warp may have run this instruction before, and faulted then too.")
says(
    facts.RegistersDisagree,
    lambda _: "Some registers contradict the code, so only those of the access itself were used.",
)
says(
    facts.SearchStopped,
    lambda bound: f"The address is made from more than {bound.values:,} values, and the rest were not followed.",
)
says(
    facts.SharedSizeInDoubt,
    lambda doubt: f"Less sure of {numbered('lane', doubt.lanes)}: the size may leave out 1 KiB that the GPU reserves.",
)

shows(facts.LaneAddresses, _addresses)

advises(facts.FollowTheIndex, always("Find where that lane's index or pointer comes from."))
