"""Each lane's address at a faulting instruction, held against the memory that exists."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudaview.analysis.patterns import outliers
from cudaview.binary import sass
from cudaview.binary.flow import Flow
from cudaview.text import counted, numbered, size_in_words

_NULL_PAGE, _WINDOW = 1 << 16, 1 << 24
_RESERVED_SHARED = 1024  # before a block's own, which a dump's size may leave out
_MISALIGNED, _OUT_OF_RANGE, _ILLEGAL = (6, 11), (5,), (1, 10, 14, 30)


class Buffer(NamedTuple):
    start: int
    size: int


@dataclass(frozen=True)
class Memory:
    buffers: Sequence[Buffer] | None = None  # in order; None if global memory was not captured
    pointers: Mapping[int, int] = field(default_factory=dict)  # the kernel's 64-bit arguments, by position
    shared_size: int | None = None
    shared_window: int = 0
    local_window: int = 0
    why_no_buffers: str = "Global memory was not captured"

    def holding(self, address: int, size: int = 1) -> Buffer | None:
        buffers = self.buffers or ()
        at = bisect_right(buffers, (address, 1 << 64)) - 1
        return buffers[at] if at >= 0 and address + size <= sum(buffers[at]) else None

    def name(self, buffer: Buffer) -> str:
        passed = next((n for n, pointer in self.pointers.items() if self.holding(pointer) == buffer), None)
        which = f"at {buffer.start:#x}" if passed is None else f"passed as argument {passed}"
        return f"the {size_in_words(buffer.size).replace(' bytes', '-byte')} buffer {which}"


@dataclass(frozen=True)
class Blame:
    """`lanes` is empty unless the evidence picks some out."""

    verdict: str = ""
    lanes: tuple[int, ...] = ()
    addresses: Mapping[int, int] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()


def registers_needed(text: str, exception: int) -> set[str]:
    """Those of an instruction's address, and its guard."""
    access = sass.access(text, prefer_shared=exception in _OUT_OF_RANGE)
    return access.registers | {sass.decoded(text).guard.lstrip("!")} - {"", "PT"} if access else set()


def blame(
    flow: Flow, error_pc: int, halt_pc: int, exception: int, registers: Mapping[int, Mapping[str, int]], memory: Memory
) -> Blame:
    """`registers` is by active lane, as they were where the warp halted."""
    text = flow.text.get(error_pc, "")
    access = sass.access(text, prefer_shared=exception in _OUT_OF_RANGE)
    if not access or exception not in (*_MISALIGNED, *_OUT_OF_RANGE, *_ILLEGAL):
        return Blame()
    guard, needed, since = sass.decoded(text).guard, registers_needed(text, exception), flow.between(error_pc, halt_pc)
    predicate = needed - access.registers
    if since is None or any(flow.name(pc) == "CALL" for pc in since):
        return Blame(
            caveats=("No lane is blamed: the warp ran on into other code, which may have overwritten the address.",)
        )
    for pc in sorted(since):
        if lost := sass.written(flow.text[pc]) & needed:
            return Blame(
                caveats=(f"No lane is blamed: a later instruction, {flow.text[pc]}, may have overwritten {min(lost)}.",)
            )
    if not registers or any(needed - values.keys() for values in registers.values()):
        return Blame(caveats=("No lane is blamed: the dump lacks the registers that hold the address.",))

    ran = {n: regs for n, regs in registers.items() if all(bool(regs[name]) != (guard[0] == "!") for name in predicate)}
    addresses = {lane: _address(access, values) for lane, values in ran.items()}
    verdict, lanes, caveats = _judged(access, addresses, exception, memory)
    if lanes and halt_pc != error_pc and (own := sass.written(text) & access.registers):
        caveats.append(f"Less sure: the instruction's own result goes to {min(own)}, which is part of its address.")
    if lanes and any(flow.name(pc) in ("BSYNC", "WARPSYNC") for pc in since):
        caveats.append("Less sure: lanes that skipped the instruction may have rejoined the warp since.")
    return Blame(verdict, tuple(lanes), addresses, tuple(caveats))


def _address(access: sass.Access, registers: Mapping[str, int]) -> int:
    total = access.offset
    for name, wide, scale in access.terms:
        kind = name.rstrip("0123456789")
        total += scale * (registers[name] | (registers[f"{kind}{int(name[len(kind) :]) + 1}"] << 32 if wide else 0))
    return total % (1 << 64 if access.space in ("global", "generic") else 1 << 32)


def _judged(
    access: sass.Access, addresses: Mapping[int, int], exception: int, memory: Memory
) -> tuple[str, list[int], list[str]]:
    def saying(lanes: list[int], where: str) -> str:
        others = f" Also at fault: {numbered('lane', lanes[1:])}." if lanes[1:] else ""
        return f"Lane {lanes[0]} {access.verb} {counted(access.size, 'byte')}{where}.{others}"

    if exception in _MISALIGNED:
        if lanes := [lane for lane, address in addresses.items() if address % access.size]:
            return saying(lanes, f" at {addresses[lanes[0]]:#x}, which is not a multiple of {access.size}"), lanes, []
        return "", [], ["No lane is blamed: every address is aligned."]

    spaces = {lane: _space(access.space, address, memory) for lane, address in addresses.items()}
    shared = {lane: addresses[lane] % _WINDOW for lane, space in spaces.items() if space == "shared"}
    far = {lane: addresses[lane] for lane, space in spaces.items() if space == "global"}
    if shared and (limit := memory.shared_size) is not None:
        for slack in (_RESERVED_SHARED, 0):
            if lanes := [lane for lane, offset in shared.items() if offset + access.size > limit + slack]:
                offset = shared[lanes[0]]
                where = (
                    f"{size_in_words(_WINDOW - offset)} before the start"
                    if offset >= _WINDOW // 2
                    else _past(offset - limit)
                )
                doubt = ["Less sure: the size in the dump may leave out 1 KiB that the GPU reserves."] * (not slack)
                return saying(lanes, f", {where} of the block's {size_in_words(limit)} of shared memory"), lanes, doubt
    if lanes := [lane for lane, address in far.items() if address < _NULL_PAGE]:
        return saying(lanes, f" at {far[lanes[0]]:#x}, through a null pointer"), lanes, []
    if far and memory.buffers is not None:
        homes = {lane: memory.holding(address, access.size) for lane, address in far.items()}
        if lanes := [lane for lane, home in homes.items() if not home]:
            return saying(lanes, _outside(far[lanes[0]], Counter(filter(None, homes.values())), memory)), lanes, []
        return "", [], ["No lane is blamed: every address lies in memory that the dump holds."]

    unknown = (
        memory.why_no_buffers if far else f"The bounds of {next(iter(spaces.values()), 'that')} memory are not known"
    )
    if lanes := outliers(addresses, 1 << 14 if far else 256):
        distance = min(abs(addresses[lanes[0]] - address) for lane, address in addresses.items() if lane not in lanes)
        where = f" at {addresses[lanes[0]]:#x}, {size_in_words(distance)} away from every other lane"
        return saying(lanes, where), lanes, [f"{unknown}, so this rests only on its address standing apart."]
    return "", [], [f"No lane is blamed: no address stands apart. {unknown}, so all of them may be bad."]


def _space(declared: str, address: int, memory: Memory) -> str:
    if declared != "generic":
        return declared
    windows = {"shared": memory.shared_window, "local": memory.local_window}
    return next((space for space, start in windows.items() if start and 0 <= address - start < _WINDOW), "global")


def _past(distance: int) -> str:
    return (
        f"{size_in_words(distance)} past the end"
        if distance > 0
        else "across the end"
        if distance
        else "just past the end"
    )


def _outside(address: int, used_by_others: Counter[Buffer], memory: Memory) -> str:
    """It is measured from the buffer that the other lanes use, since the nearest may have nothing to do with it."""
    nearest = min(memory.buffers or (), key=lambda one: max(one.start - address, address - sum(one)), default=None)
    if used_by_others:
        buffer, relation = used_by_others.most_common(1)[0][0], ""
    elif nearest and max(nearest.start - address, address - sum(nearest)) < 1 << 36:
        buffer, relation = nearest, ", the nearest one"
    else:
        return f" at {address:#x}, which is near no buffer on the GPU: a host pointer, or a wild one"
    where = (
        f"{size_in_words(buffer.start - address)} before the start"
        if address < buffer.start
        else _past(address - sum(buffer))
    )
    return f", {where} of {memory.name(buffer)}{relation}"
