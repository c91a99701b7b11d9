"""Tells whether a trap is how a polling loop gives up."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

from cudaview.binary import sass
from cudaview.binary.sass.flow import Flow

_LONGEST_LOOP, _LONGEST_WAY = 400, 400  # instructions: round the loop, and from its test to the trap
_CLOCK = re.compile(r"SR_(CLOCK|GLOBALTIMER)")
_SEES_OTHERS = re.compile(r"\.(STRONG|MMIO)\b|\b(LDS|ATOM[GS]?|SYNCS)\b")  # a volatile load from shared has no mark


class TimeOut(NamedTuple):
    poll: int  # the PC of the instruction that looks
    by_clock: bool  # or else by a count of tries
    on_mbarrier: bool


class _Sources(NamedTuple):
    """What some values are worked out from, within one loop."""

    loads: frozenset[int]
    has_clock: bool
    has_counter: bool


def time_out(flow: Flow, trap: int) -> TimeOut | None:
    """The time-out that ends in the trap at a PC. Every way to the trap must be one."""
    found = [_time_out_at(flow, test, trap) for test in _tests_before(flow, trap)]
    return found[0] if found and all(found) else None


def _is_test(flow: Flow, pc: int) -> bool:
    """Whether threads can go two paths from an instruction."""
    return flow.name(pc) in ("BRA", "EXIT", "RET", "BPT") and bool(_conditions(flow, pc))


def _conditions(flow: Flow, pc: int) -> set[str]:
    return {name for name in sass.read(flow.text[pc]) if "P" in name}


def _tests_before(flow: Flow, trap: int) -> list[int]:
    """The last test on each way to the trap. There are none if some way has no test."""
    tests, passed, waiting = [], {trap}, [trap]
    while waiting:
        pc = waiting.pop()
        if _is_test(flow, pc):
            tests.append(pc)
            continue
        if pc == flow.entry or len(passed) > _LONGEST_WAY:
            return []
        earlier = {at for at in flow.before(pc) if at not in passed and (_is_test(flow, at) or flow.name(at) != "BPT")}
        passed |= earlier
        waiting += earlier
    return sorted(tests)


def _time_out_at(flow: Flow, test: int, trap: int) -> TimeOut | None:
    loop = _shortest_loop(flow, test, trap)
    if not loop:
        return None
    limit = _sources(flow, loop, 0, _conditions(flow, test))
    if not limit.has_clock and (limit.loads or not limit.has_counter):
        return None
    for position, pc in enumerate(loop):
        if not _is_test(flow, pc):
            continue
        for load in sorted(_sources(flow, loop, position, _conditions(flow, pc)).loads):
            access = sass.access(flow.text[load])
            if not access or not _SEES_OTHERS.search(flow.text[load]):
                continue
            address = _sources(flow, loop, loop.index(load), access.registers)
            if not (address.loads or address.has_counter):  # it looks at the same place each time
                return TimeOut(load, limit.has_clock, access.is_mbarrier)
    return None


def _shortest_loop(flow: Flow, start: int, trap: int) -> list[int]:
    """The instructions on the shortest way from `start` back to itself, in the order in which they run."""
    onward: dict[int, int] = {}
    waiting = deque([(start, 0)])
    while waiting and start not in onward:
        pc, distance = waiting.popleft()
        for earlier in flow.before(pc):
            if earlier not in onward and (earlier != trap or trap == start) and distance < _LONGEST_LOOP:
                onward[earlier] = pc
                waiting.append((earlier, distance + 1))
    loop = [start] if start in onward else []
    while loop and onward[loop[-1]] != start:
        loop.append(onward[loop[-1]])
    return loop


def _sources(flow: Flow, loop: list[int], position: int, registers: set[str]) -> _Sources:
    """Goes backwards round the loop. A value that is still being followed on the third lap feeds on itself."""
    wanted, loads, has_clock, has_counter = set(registers), set(), False, False
    for step in range(1, 3 * len(loop) + 1):
        pc = loop[(position - step) % len(loop)]
        text = flow.text[pc]
        if not sass.written(text) & wanted:
            continue
        if not sass.decoded(text).guard:
            wanted -= sass.written(text)
        if _CLOCK.search(text):
            has_clock = True
        elif (access := sass.access(text)) and access.space != "constant":
            loads.add(pc)
        else:
            wanted |= sass.read(text)
            has_counter |= step > 2 * len(loop) and "ADD" in text
    return _Sources(frozenset(loads), has_clock, has_counter)
