"""Whom to blame for a mismatch, and for a collective that others wait in, whichever source shows it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence, Set
from typing import NamedTuple, TypeVar

from cudaview.analysis.jobs import SUBJECT
from cudaview.model.claims import Advice, Claim, Exhibit, Sure, likely
from cudaview.model.facts.hosts import HoldsUp, MayOnlyBeSlow, Who
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess
from cudaview.model.program import Place

Name = int | Who  # of a process: its rank, if it has one
T = TypeVar("T")


class Testimony(NamedTuple):
    """What one kind of evidence shows of who waits for whom."""

    waiting: Set[Name]
    outside: Set[Name] = frozenset()  # not in the collective, though other evidence may show them in another
    lagging: Set[Name] = frozenset()  # at fault, whatever else they wait in
    claims: Sequence[Claim] = ()
    doubt: Claim | None = likely(MayOnlyBeSlow())
    sure: Sure = Sure.LIKELY
    advice: tuple[Advice, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    subject: str = SUBJECT
    kernel: str = ""  # that keeps them
    place: Place = Place()
    called_at: Place | None = None  # the collective's line on the host
    inputs: tuple[str, ...] = ()
    unnamed: int | None = None  # how many wait, where the evidence may name none of them
    time: str = ""  # since when they have waited, if that was watched


def name_of(process: HostProcess) -> Name:
    if process.rank is not None:
        return process.rank
    if process.name:
        return Who(titled=(f"{process.name} (process {process.pid})",))
    return Who(dumps=(process.gpu.source,)) if process.gpu and not process.pid else Who(pids=(process.pid,))


def who(names: Iterable[Name]) -> Who:
    parts = [Who((name,)) if isinstance(name, int) else name for name in set(names)]
    return Who(
        *(tuple(sorted(item for part in parts for item in getattr(part, kind))) for kind in Who.__struct_fields__)
    )


def holding_up(outside: Iterable[T], waiting: Iterable[T]) -> set[T]:
    """Gives those that keep a collective waiting. One that waits itself, in any group, only passes the wait on."""
    return set(outside).difference(waiting)


def straggler(testimonies: Sequence[Testimony]) -> Finding | None:
    """Names those that the others wait for. The first testimony that blames anybody decides, so the surest is first."""
    waiting = {name for testimony in testimonies for name in testimony.waiting}
    suspects = ((told, holding_up(told.outside, waiting) | told.lagging) for told in testimonies)
    holding = ((told, names) for told, names in suspects if names and (waiting - names or told.unnamed is not None))
    first, blamed = next(holding, (None, set[Name]()))
    if not first:
        return None
    agreeing = [told for told in testimonies if blamed & (late := {*told.outside, *told.lagging}) or not late]
    is_stuck = any(not told.doubt for told in agreeing if told is first or told.lagging or told.time)
    on_gpu = next((told for told in agreeing if told.inputs), first)
    claims = [claim for told in sorted(agreeing, key=lambda told: not told.time) for claim in told.claims]
    return Finding(
        "straggler",
        Severity.ERROR if is_stuck else Severity.WARNING,
        HoldsUp(who(blamed), max(len(waiting - blamed), first.unnamed or 0)),
        claims=(*claims, *([first.doubt] if first.doubt and not is_stuck else ())),
        advice=next((told.advice for told in agreeing if told.time and not on_gpu.inputs), first.advice),
        exhibits=first.exhibits,
        sure=Sure.LIKELY if first.doubt else first.sure,
        subject=first.subject,
        kernel=on_gpu.kernel,
        place=on_gpu.place if on_gpu.place.line else next((told.place for told in agreeing if told.time), on_gpu.place),
        time=next((told.time for told in agreeing if told.time), ""),
        surfaced_at=first.called_at,
        ranks=who(blamed).ranks,
        waiting_ranks=who(waiting - blamed).ranks,
        inputs=first.inputs,
    )


def odd_ranks(sides: Iterable[Collection[int]], group_size: int | None = None) -> tuple[int, ...]:
    """Gives the ranks outside the side that holds most of the group. If no side does, any of them may be wrong.

    Each side is the ranks that agree. Where the group's size is not known, they are taken to be all of it.
    """
    *fewer, most = sorted(sides, key=len)
    odd = {rank for side in fewer for rank in side}
    has_majority = len(most) > max(group_size or 0, len(odd) + len(most)) / 2
    return tuple(sorted(odd if has_majority else odd | set(most)))
