"""Tells from an allocator's figures why GPU memory ran out."""

from __future__ import annotations

from cudaview.model.claims import Claim, derived, likely, seen
from cudaview.model.facts.out_of_memory import MemoryInUse, Shortage, WhyShort
from cudaview.model.logs.programs import MemoryFigures, MemoryUser

_CONTEXT = 2 << 30  # what a process's context and libraries may take beside its allocator
_MUCH = 0.1  # of the GPU


def memory_claims(figures: MemoryFigures) -> list[Claim]:
    claims = [seen(MemoryInUse(figures))] if figures.allocated or (figures.free and figures.total) else []
    why = why_short(figures)
    is_certain = why.shortage in (Shortage.LARGER_THAN_GPU, Shortage.CAPPED, Shortage.NO_FIGURES) or why.holder
    return [*claims, derived(why) if is_certain else likely(why)]


def why_short(figures: MemoryFigures) -> WhyShort:
    if not (figures.asked and figures.total and figures.free):
        return WhyShort(Shortage.NO_FIGURES)
    asked, total, free = figures.asked.bytes, figures.total.bytes, figures.free.bytes
    live = figures.allocated.bytes if figures.allocated else 0
    reserved = figures.reserved or live
    if asked > total:
        return WhyShort(Shortage.LARGER_THAN_GPU)
    if figures.allowed and figures.allowed.bytes < total and reserved + asked > figures.allowed.bytes and free >= asked:
        return WhyShort(Shortage.CAPPED, figures.allowed.bytes)
    if free >= asked:
        return WhyShort(Shortage.REFUSED)

    lacking, own = asked - free, _own_process(figures, reserved)
    others = [process for process in figures.processes if process is not own]
    own_size = figures.own or (own.size if own else None)
    elsewhere = total - free - (own_size.bytes if own_size else reserved)
    margin = 0 if own_size or not reserved else _CONTEXT
    if elsewhere - margin >= max(lacking, _MUCH * total):
        largest = max(others, key=lambda process: process.size.bytes, default=None)
        is_the_one = largest and own_size and largest.size.bytes >= elsewhere / 2
        return WhyShort(Shortage.HELD_BY_OTHERS, elsewhere, largest if is_the_one else None)
    if reserved - live >= max(lacking, _MUCH * total):
        return WhyShort(Shortage.FRAGMENTED, reserved - live)
    return WhyShort(Shortage.FULL)


def _own_process(figures: MemoryFigures, reserved: int) -> MemoryUser | None:
    # In a container PyTorch does not know its own pid, and lists itself as if it were another process.
    if figures.own:
        return None
    large_enough = [process for process in figures.processes if process.size.bytes >= 0.99 * reserved]
    return min(large_enough, key=lambda process: process.size.bytes, default=None)
