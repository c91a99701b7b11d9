"""Which turn of a loop faulted. A warp runs on after its fault, so the turn that it halted in may be a later one."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.analysis.addresses import Judge, Verdict
from cudaview.analysis.provenance.earlier import EarlierTurns
from cudaview.analysis.provenance.memory import PAGE
from cudaview.analysis.provenance.recovery import Reading, Recovery


class Moment(NamedTuple):
    reading: Reading
    verdict: Verdict
    is_the_fault: bool  # or else the warp may have faulted some time before


def faulting_moment(recovery: Recovery, judge: Judge) -> Moment:
    latest, site, turns = recovery.latest, recovery.site, EarlierTurns(recovery)
    if not turns.in_doubt:
        is_the_fault = not site.may_be_called_again
        return Moment(latest, judge(latest, is_the_fault), is_the_fault)

    if not turns.are_counted:  # only the last turn surely ran
        return Moment(latest, judge(latest, False), False)

    readings = [latest]  # oldest first; one more than can have faulted, to hold the next against
    while len(readings) <= turns.in_doubt + 1:
        earlier = turns.reading(len(readings))
        if not earlier or _is_blind(earlier):
            break
        readings.insert(0, earlier)
    from_the_start = readings[0].turns_back == turns.made and len(site.headers) == 1 and not site.may_be_called_again
    is_complete = from_the_start or len(readings) > turns.in_doubt + 1

    for position, reading in enumerate(readings):
        verdict = judge(reading, False)
        if verdict.lanes:
            is_first = from_the_start or (position > 0 and is_complete)
            return Moment(reading, judge(reading, True) if is_first else verdict, is_first)
    if is_complete and not _is_blind(latest) and (first := _only_new_page(readings, from_the_start, judge.pointer)):
        return Moment(first, judge(first, True), True)
    return Moment(latest, Verdict(), False)


def _is_blind(reading: Reading) -> bool:
    return bool(reading.addresses) and all(address.unknown for address in reading.addresses.values())


def _pages(reading: Reading) -> set[int]:
    return {address.value // PAGE for address in reading.addresses.values() if not address.unknown}


def _only_new_page(readings: list[Reading], from_the_start: bool, pointer: int | None) -> Reading | None:
    """A turn that stays in the pages of those before it cannot be the first to fault."""
    if not all(reading.is_whole for reading in readings):
        return None
    suspects, touched = [], _pages(readings[0])
    for reading in readings[1:]:
        if _pages(reading) - touched:
            suspects.append(reading)
        touched |= _pages(reading)
    starts_at_home = pointer is not None and _pages(readings[0]) <= {pointer // PAGE}
    if from_the_start and not (suspects and starts_at_home):
        suspects.append(readings[0])
    return suspects[0] if len(suspects) == 1 else None
