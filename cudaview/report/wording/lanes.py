"""Words for which lane is to blame."""

from __future__ import annotations

from cudaview.model.facts import lanes as facts
from cudaview.model.state import Lack
from cudaview.report.wording import Block, advises, always, says, shows
from cudaview.text import counted, numbered, size_in_words

_ADDRESSES_IN_A_ROW = 4
_OBSTACLES = {
    facts.Obstacle.NO_ACCESS: "The GPU blames a whole warp, and nothing here picks out a lane.",
    facts.Obstacle.RAN_INTO_OTHER_CODE: (
        "No lane is blamed: the warp ran on into other code, which may have overwritten the address."
    ),
    facts.Obstacle.NO_REGISTERS: "No lane is blamed: the registers that hold the address are not known.",
    facts.Obstacle.ALL_ALIGNED: "No lane is blamed: every address is aligned.",
    facts.Obstacle.ALL_ALLOCATED: "No lane is blamed: every address lies in memory that the dump holds.",
}


def _accesses(access: facts.BadAccess, where: str) -> str:
    first, *others = access.lanes
    sentence = f"Lane {first} {access.verb} {counted(access.size, 'byte')}{where}."
    return f"{sentence} Also at fault: {numbered('lane', others)}." if others else sentence


def _at(access: facts.BadAccess, remark: str) -> str:
    return _accesses(access, f" at {access.address:#x}, {remark}")


def _beyond(offset: int, size: int) -> str:
    """Where an offset lies, for memory of some size that does not hold the whole access."""
    if offset < 0:
        return f"{size_in_words(-offset)} before the start"
    if offset > size:
        return f"{size_in_words(offset - size)} past the end"
    return "just past the end" if offset == size else "across the end"


def _outside_shared(access: facts.OutsideShared) -> str:
    memory = f"the block's {size_in_words(access.limit)} of shared memory"
    return _accesses(access, f", {_beyond(access.offset, access.limit)} of {memory}")


def _outside_buffer(access: facts.OutsideBuffer) -> str:
    buffer = access.buffer
    which = f"at {buffer.start:#x}" if access.argument is None else f"passed as argument {access.argument}"
    if access.only_nearest:
        which += ", the nearest one"
    size = size_in_words(buffer.size).replace(" bytes", "-byte")
    return _accesses(access, f", {_beyond(access.address - buffer.start, buffer.size)} of the {size} buffer {which}")


def _bounds_unknown(bounds: facts.BoundsUnknown) -> str:
    if not bounds.why:
        reason = f"The bounds of {bounds.space} memory are not known"
    elif bounds.why.lack is Lack.NOT_CAPTURED:
        reason = "Global memory was not captured"
    else:
        reason = "cuda-gdb lists no allocations"
    if bounds.one_stands_apart:
        return f"{reason}, so this rests only on its address standing apart."
    return f"No lane is blamed: no address stands apart. {reason}, so all of them may be bad."


def _addresses(table: facts.LaneAddresses) -> Block:
    cells = [f"{'>' if lane in table.blamed else ' '}{lane:>2} {address:#014x}" for lane, address in table.addresses]
    rows = (cells[first : first + _ADDRESSES_IN_A_ROW] for first in range(0, len(cells), _ADDRESSES_IN_A_ROW))
    return Block("Address of each lane", tuple("  ".join(row) for row in rows))


says(facts.BadAccess, lambda access: _accesses(access, f" at {access.address:#x}"))
says(facts.Misaligned, lambda access: _at(access, f"which is not a multiple of {access.size}"))
says(facts.ThroughNull, lambda access: _at(access, "through a null pointer"))
says(
    facts.NearNoBuffer, lambda access: _at(access, "which is near no buffer on the GPU: a host pointer, or a wild one")
)
says(facts.StandsApart, lambda access: _at(access, f"{size_in_words(access.distance)} away from every other lane"))
says(facts.OutsideShared, _outside_shared)
says(facts.OutsideBuffer, _outside_buffer)
says(facts.LaneIsThread, lambda who: f"Lane {who.lane} is thread {who.thread} of block {who.block}.")
says(facts.NoLaneBlamed, lambda none: _OBSTACLES[none.obstacle])
says(
    facts.AddressOverwritten,
    lambda lost: f"No lane is blamed: a later instruction, {lost.instruction}, may have overwritten {lost.register}.",
)
says(facts.BoundsUnknown, _bounds_unknown)
says(
    facts.OverwritesOwnAddress,
    lambda own: f"Less sure: the instruction's own result goes to {own.register}, which is part of its address.",
)
says(facts.LanesMayHaveRejoined, lambda _: "Less sure: lanes that skipped the instruction may have rejoined the warp.")
says(facts.SharedSizeInDoubt, lambda _: "Less sure: the size in the dump may leave out 1 KiB that the GPU reserves.")

shows(facts.LaneAddresses, _addresses)

advises(facts.FollowTheIndex, always("Find where that lane's index or pointer comes from."))
