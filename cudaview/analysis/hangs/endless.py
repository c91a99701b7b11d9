"""Loops that go round for ever: at two looks, all that decides whether they end is the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from cudaview.analysis.hangs.code import FunctionCode, Reachability
from cudaview.analysis.hangs.loops import Dependences, is_clock
from cudaview.binary.sass.accesses import is_volatile
from cudaview.binary.sass.blocks import Point
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.opcodes import Trait
from cudaview.binary.sass.operands import Instruction
from cudaview.binary.sass.registers import read, written
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.claims import Sure, derived, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Finding, InLoop, Severity
from cudaview.model.frames import own_line
from cudaview.model.gpu import Dim3
from cudaview.model.state import GpuState
from cudaview.model.waits import WaitKind

_MOST_BLOCKS, _MOST_WITNESSES = 2, 4  # of each kernel, and of each block
_MOST_COPIES = 8
_BRIEF = (WaitKind.BARRIER, WaitKind.RECONVERGENCE, WaitKind.WARP_COLLECTIVE)  # they wait only for their own block


class _Test(NamedTuple):
    """What ends a loop."""

    header: int
    branch: int
    carried: frozenset[str]  # the registers through which one iteration has a say in the next one's test


def _may_meet(one: Instruction, other: Instruction) -> bool:
    spaces = {each.row.memory[1] for each in (one, other) if each.row.memory}
    return len(spaces) == 1 or "generic" in spaces


def _test_of(function: FunctionCode, header: Point) -> _Test | None:
    """Gives None for a loop that anything outside its own registers can end: a flag, an atomic, a clock or a call."""
    ssa, cfg = function.routines.at(header.pc), function.cfg
    body = frozenset(pc for block in ssa.blocks.loop(header) for pc in ssa.blocks.pcs(block))
    loop = Dependences(cfg, body)
    parts = {*loop.exits, *loop.sources(loop.exits)}
    # What the test loads may be what the loop has stored. If that was loaded in turn, memory holds the loop's progress.
    loads = {pc for pc in body if (cfg[pc].row.memory or ("", "constant"))[1] != "constant"}
    stores = {
        pc for pc in loads if cfg[pc].has(Trait.VISIBLE) and any(_may_meet(cfg[pc], cfg[at]) for at in parts & loads)
    }
    stored = {*stores, *loop.sources(stores)}
    if any(_may_meet(cfg[pc], cfg[at]) for pc in stores for at in stored & loads - stores):
        return None
    parts |= stored
    if not loop.exits or not body.isdisjoint(cfg.callees):
        return None
    if any(is_volatile(cfg[pc]) or is_clock(cfg[pc]) or cfg[pc].opcode.startswith(("ATOM", "SYNCS")) for pc in parts):
        return None

    def is_carried(pc: int, name: str) -> bool:
        writers = set(ssa.writers(pc, name).pcs)
        return bool(writers & body and writers - body)

    carried = frozenset(name for pc in parts for name in read(cfg[pc]) if is_carried(pc, name))
    to_header = {pc for name in carried for pc in ssa.writers(header.pc, name).pcs}

    def within_an_iteration(pc: int) -> list[int]:
        return [at for name in read(cfg[pc]) for at in ssa.writers(pc, name).pcs if at in body and at not in to_header]

    # A test that reads memory or a vote directly may be on its way to the end, though no register shows it.
    direct = postorder(loop.exits, within_an_iteration)
    is_direct = not any(cfg[pc].row.memory or cfg[pc].opcode in ("B2R", "VOTE", "VOTEU", "SHFL") for pc in direct)
    return _Test(header.pc, max(loop.exits), carried) if carried and is_direct else None


def _holder(function: FunctionCode, header: int, name: str, pc: int) -> str:
    """Finds a register that has, at a PC, what `name` carries round a loop. Empty if none has."""
    code, cfg = function.routines, function.cfg
    carried = set(code.writers(header, name).pcs)

    def holds(register: str, at: int, copies_left: int) -> bool:
        writers = code.writers(at, register).pcs
        if register == name and set(writers) <= carried:
            return True
        is_copy = copies_left and len(writers) == 1 and cfg[writers[0]].mnemonic == "MOV" and not cfg[writers[0]].guard
        return bool(is_copy) and any(holds(source, writers[0], copies_left - 1) for source in read(cfg[writers[0]]))

    # A build with -G moves each variable from register to register.
    copies = (register for at in sorted(cfg.named("MOV")) if header <= at < pc for register in written(cfg[at]))
    return next((register for register in chain([name], copies) if holds(register, pc, _MOST_COPIES)), "")


def in_loops(state: GpuState, code: Reachability, census: Census) -> dict[Hashable, InLoop]:
    """Notes the first blocks of each kernel whose threads are all in one loop, or else wait for those that are."""
    blocks = defaultdict[int, defaultdict[Dim3, list[Cohort]]](lambda: defaultdict(list))
    for cohort in census.cohorts:
        blocks[cohort.kernel][cohort.block].append(cohort)
    found: dict[Hashable, InLoop] = {}
    for number in blocks.keys() & census.kernels.keys():
        for block in sorted(blocks[number], key=lambda block: block.in_order)[:_MOST_BLOCKS]:
            if loop := _in_loop(state, code, census, blocks[number][block]):
                found[census.kernels[number].grid_id, block] = loop
    return found


def _in_loop(state: GpuState, code: Reachability, census: Census, cohorts: Sequence[Cohort]) -> InLoop | None:
    function = code.function(cohorts[0].pc)
    if any(cohort.returns != () or (cohort.wait and cohort.wait.kind not in _BRIEF) for cohort in cohorts):
        return None
    if not any(
        target <= cohort.pc <= max(sources)
        for target, sources in function.cfg.jumps_to.items()
        for cohort in cohorts[:64]
    ):
        return None
    around = {pc: function.routines.at(pc).blocks.loops_around(pc) for pc in {cohort.pc for cohort in cohorts}}
    at_work = [cohort for cohort in cohorts if not cohort.wait]
    headers = around[at_work[0].pc] if at_work else max(around.values(), key=len)
    tests = [test for header in headers if (test := _test_of(function, header))]
    if not tests or len(tests) < len(headers) or any(around[cohort.pc] != headers for cohort in at_work):
        return None
    inside = [cohort for cohort in cohorts if around[cohort.pc] == headers]
    names = {name: test.header for test in tests for name in test.carried}
    witnesses = sorted(inside, key=lambda cohort: (cohort.base or 0, cohort.first_lane.lane))[:_MOST_WITNESSES]
    holders = {
        cohort: {name: _holder(function, at, name, cohort.pc) for name, at in names.items()} for cohort in witnesses
    }
    wanted = {register for of_name in holders.values() for register in of_name.values() if register}
    held, values = (
        state.registers([cohort.first_lane for cohort in witnesses], wanted),
        dict[tuple[int, int, str], int](),
    )
    for cohort, of_name in holders.items():
        lane, own = cohort.first_lane, held.get(cohort.first_lane, {})
        values |= {
            (cohort.base or 0, lane.lane, name): own[register] for name, register in of_name.items() if register in own
        }
    place, kernel = own_line(state.chains([tests[0].branch])[tests[0].branch]), census.kernels[cohorts[0].kernel]
    finding = Finding(
        "endless-loop",
        Severity.ERROR,
        facts.EndlessLoop(place, cohorts[0].block, threads_in(inside)),
        claims=(derived(facts.OnlyRegistersEndIt()), likely(facts.LoopCannotEnd())),
        advice=(facts.BoundTheLoop(),),
        sure=Sure.LIKELY,
        kernel=kernel.name,
        place=place,
        process=cohorts[0].seat.process,
        block=cohorts[0].block,
    )
    return InLoop(finding, frozenset(names), values, bool(at_work))


def endless(before: Mapping[Hashable, InLoop], now: Mapping[Hashable, InLoop], seconds: float) -> list[Finding]:
    """Gives a finding for each loop in which a block has been at work, and has got no nearer to its end."""

    def unchanged() -> Iterator[Finding]:
        for block, later in now.items():
            earlier = before.get(block)
            if (
                not earlier
                or earlier.finding.place != later.finding.place
                or not (earlier.is_at_work or later.is_at_work)
            ):
                continue
            both = earlier.values.keys() & later.values.keys()
            if {name for *_, name in both} >= later.registers and all(
                earlier.values[key] == later.values[key] for key in both
            ):
                values = {name: later.values[base, lane, name] for base, lane, name in sorted(both, reverse=True)}
                same = seen(facts.TestUnchanged(seconds, tuple(sorted(values.items()))))
                yield replace(later.finding, claims=(same, *later.finding.claims))

    return list({finding.key: finding for finding in reversed(list(unchanged()))}.values())
