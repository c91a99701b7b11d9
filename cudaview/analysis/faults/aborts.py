"""Asserts and traps: where in the user's code they are, which lanes ran them, and what they say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.faults.timeouts import time_out
from cudaview.binary.sass.cfg import Cfg, text_at
from cudaview.binary.sass.constants import fixed_value
from cudaview.binary.sass.operands import parse
from cudaview.binary.sass.ssa import Routines
from cudaview.model.claims import Advice, Claim, derived, likely, seen
from cudaview.model.exceptions import ASSERT, TRAP
from cudaview.model.facts import aborts as facts
from cudaview.model.facts.common import RebuildWithLines
from cudaview.model.facts.faults import NoInstruction, Precision, Raised, RanOn, UsualCauses
from cudaview.model.faults import Trap
from cudaview.model.findings import Finding
from cudaview.model.frames import own_line
from cudaview.model.gpu import LaneState, Warp, WarpSeat, bits, lowest_bit
from cudaview.model.program import SASS_BYTES, Place
from cudaview.model.state import GpuState, Unknown

_FEW_ASSERTS = 256  # warps that are asked about in turn; of more, it is quicker to count every thread
_DRIVER_FRAMES = 8  # that may lie between a lane and the user's call
_LONGEST_GOODBYE = 64  # instructions between a printf and its trap
_MESSAGE, _FILE, _LINE = "R4", "R6", "R8"  # the first arguments of __assertfail; vprintf too takes its text in R4


class _Assertion(NamedTuple):
    message: str
    place: Place


def with_calls(state: GpuState, traps: Sequence[Trap]) -> list[Trap]:
    """The same exceptions, with the user's call as the PC of each assert. Its lane may be in the driver's code."""
    asserts = {trap.seat: trap for trap in traps if trap.exception == ASSERT and trap.seat}
    stacks = _stacks(state, asserts) if asserts else {}
    calls = {stack: _call_among(state, stack) for stack in set(stacks.values())}
    return [
        trap._replace(pc=calls.get(stacks.get(trap.seat, ()))) if trap.seat and trap.seat in asserts else trap
        for trap in traps
    ]


def _stacks(state: GpuState, asserts: Mapping[WarpSeat, Trap]) -> dict[WarpSeat, tuple[int, ...]]:
    """The PC and the first return addresses of an asserting lane in each warp."""
    stacks = {}
    if len(asserts) > _FEW_ASSERTS:
        for cohort in state.threads().cohorts:
            if cohort.seat in asserts and cohort.state is LaneState.FAULTED and cohort.seat not in stacks:
                stacks[cohort.seat] = (cohort.pc, *(cohort.returns or ())[:_DRIVER_FRAMES])
        return stacks
    warps = state.warps(list(asserts))
    lanes = [warp.seat.lane(first_lane(asserts[warp.seat], warp)) for warp in warps]
    for warp, lane, returns in zip(warps, lanes, state.returns(lanes), strict=True):
        callers = () if isinstance(returns, Unknown) else returns[:_DRIVER_FRAMES]
        stacks[warp.seat] = (warp.lanes[lane.lane].pc or warp.pc, *callers)
    return stacks


def first_lane(trap: Trap, warp: Warp) -> int:
    """The lane whose stack shows how an exception came about."""
    return lowest_bit(trap.lanes) if trap.lanes else warp.first_lane


def _call_among(state: GpuState, stack: Sequence[int]) -> int | None:
    """The first call that passes a line's number as an assert does, or else the first call on a line of source."""
    halt, *returns = stack
    candidates = [halt - SASS_BYTES, halt, *(address - SASS_BYTES for address in returns)]
    listings, chains, on_a_line = state.listings(candidates), state.chains(candidates), []
    for pc in candidates:
        listing = listings[pc]
        if isinstance(listing, Unknown):
            if pc != halt and chains[pc][0].line:  # with no SASS, a lane is taken to be just past its call
                on_a_line.append(pc)
        elif parse(text_at(listing, pc)).opcode == "CALL":
            if _line_passed(Routines(Cfg(listing)), pc):
                return pc
            if chains[pc][0].line:
                on_a_line.append(pc)
    return next(iter(on_a_line), None)


def _line_passed(code: Routines, call: int) -> int | None:
    message, file, line = (fixed_value(code, call, register) for register in (_MESSAGE, _FILE, _LINE))
    return line.addend if message and file and line and not line.word and 0 < line.addend < 1 << 24 else None


def _text_passed(state: GpuState, code: Routines, call: int, register: str) -> str:
    """The string literal that a pair of registers points to at a call."""
    low, high = (fixed_value(code, call, name) for name in (register, f"R{int(register.removeprefix('R')) + 1}"))
    if not (low and high) or (low.word and low.addend) or bool(low.word) != bool(high.word):
        return ""
    return state.literal(call, low.word or high.addend << 32 | low.addend).strip()


def _assertion(state: GpuState, code: Routines, call: int) -> _Assertion:
    line = _line_passed(code, call)
    if not line:
        return _Assertion("", Place())
    message, file = (_text_passed(state, code, call, register) for register in (_MESSAGE, _FILE))
    return _Assertion(message, Place(file=file, line=line) if file else Place())


def explained(state: GpuState, finding: Finding, trap: Trap, warp: Warp, code: Routines) -> Finding:
    """The finding of an assert or a trap, with its lanes and its words."""
    lanes = _lanes(state, trap, warp, code)
    thread = warp.lanes[lanes[0]].thread if lanes else None
    advice: list[Advice] = [facts.CheckTheCondition()]
    claims: list[Claim] = []
    if trap.pc is not None and trap.exception == ASSERT:
        assertion = _assertion(state, code, trap.pc)
        if assertion.message:
            claims.append(seen(facts.Asserted(assertion.message)))
            finding = replace(finding, message=assertion.message)
        if assertion.place.line and not finding.place.line:  # an assert knows its line even with no line table
            place = replace(finding.place, file=assertion.place.file, line=assertion.place.line)
            finding = replace(finding, what=Raised(ASSERT, place), place=place)
    elif trap.pc is not None:
        claims += _about_the_trap(state, code, warp, trap.pc)
    if lanes:
        who = facts.WhoAborted(trap.exception == ASSERT, lanes, thread)
        claims.insert(1, derived(who) if who.is_assert else likely(who))  # only the active mask tells of a trap
    for claim in claims:
        if isinstance(claim.fact, facts.TimedOut):
            advice = [facts.FindWhoWasLate(claim.fact.on_mbarrier)]
    # The driver's own code has no lines, so only the user's call can show that a rebuild would help.
    if trap.pc is not None and not finding.place.line:
        advice.append(RebuildWithLines())
    idle = (Precision, RanOn, UsualCauses) if trap.pc is not None else (NoInstruction,)
    kept = [claim for claim in finding.claims if not isinstance(claim.fact, idle)]
    return replace(finding, claims=(*claims, *kept), advice=tuple(advice), lanes=lanes, thread=thread)


def _lanes(state: GpuState, trap: Trap, warp: Warp, code: Routines) -> tuple[int, ...]:
    # Of the lanes that stand at a guarded trap, only those whose guard holds have run it.
    lanes = tuple(lane for lane in bits(trap.lanes or warp.active) if warp.lanes[lane].pc is not None)
    lanes = tuple(lane for lane in lanes if warp.lanes[lane].exception) or lanes
    guard = code.cfg[trap.pc or 0].guard if trap.exception == TRAP else None
    if not guard or guard.is_constant:
        return lanes
    registers = state.registers([warp.seat.lane(lane) for lane in lanes], [guard.name])
    return tuple(lane for lane in lanes if guard.holds(registers.get(warp.seat.lane(lane), {})))


def _about_the_trap(state: GpuState, code: Routines, warp: Warp, pc: int) -> list[Claim]:
    claims = []
    if found := time_out(code, pc):
        poll = own_line(state.chains([found.poll])[found.poll])
        fact = facts.TimedOut(poll, found.by_clock, found.on_mbarrier)
        claims.append(derived(fact) if found.by_clock else likely(fact))
    call = _call_before(code, pc)
    if call and (text := _text_passed(state, code, call, _MESSAGE)):
        claims.append(likely(facts.Printed(text)))
    following = pc + SASS_BYTES
    if warp.pc == following and code.cfg[following].opcode == "BPT":
        claims.append(derived(facts.TrapsInARow(own_line(state.chains([following])[following]))))
    return claims


def _call_before(code: Routines, pc: int) -> int | None:
    """The last call to the driver on the only way to an instruction."""
    for _ in range(_LONGEST_GOODBYE):
        earlier = code.cfg.before(pc)
        if len(earlier) != 1:
            return None
        pc = earlier[0]
        if code.cfg[pc].opcode == "CALL":
            return pc if code.cfg.text[pc].startswith("CALL.ABS") else None
    return None
