"""What two looks at one process show together: two interrupts, or two dumps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice

from cudaview.analysis.groups import own_place, thread_sets
from cudaview.analysis.hangs.block import BlockCohort
from cudaview.analysis.hangs.endless import endless
from cudaview.analysis.hangs.survey import Survey
from cudaview.analysis.hangs.verdicts import BlockVerdicts
from cudaview.binary.sass.operands import Register
from cudaview.binary.sass.registers import written
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.claims import Sure, derived, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Diagnosis, Finding, Severity, Standstill, errors, worst_first
from cudaview.model.state import GpuState
from cudaview.model.waits import Role, WaitKind

LEAST_GAP = 0.2  # seconds of running, below which a second look shows nothing
_COUNTING = ("IADD3", "UIADD3", "VIADD", "IADD", "IMAD.IADD", "IMAD.MOV", "MOV", "UMOV", "SEL", "USEL")
_MOST_WITNESSES = 3  # threads whose registers are compared


def standstill(state: GpuState, survey: Survey, verdicts: BlockVerdicts) -> Standstill | None:
    """Records the state that a second look is compared with. None unless every thread of the GPU waits."""
    if not survey.is_whole or not survey.classes or not all(map(survey.is_idle, survey.kernels)):
        return None
    members = [member for block in survey.blocks for member in block.members]
    objects = frozenset((member.cohort.block, member.warp, member.wait) for member in members)
    witnesses = list({member.wait and member.wait.pc: member for member in reversed(members)}.values())
    progress = tuple(_progress(state, survey, member) for member in witnesses[-_MOST_WITNESSES:])
    launches = {number: kernel.grid_id for number, kernel in state.kernels().items()}  # a number is one look's own
    settled = verdicts.if_nothing_moves()
    return Standstill((launches, survey.states, objects, progress), settled.findings, settled.roles)


def _progress(state: GpuState, survey: Survey, member: BlockCohort) -> Hashable:
    """Gives a thread's registers outside its retry loop, which tell one iteration of a pipeline from the next."""
    cfg, lane = survey.code.function(member.cohort.pc).cfg, member.cohort.first_lane
    loop = member.site.loop.body if member.site and member.site.loop else ()
    results = (cfg[pc].operands[:1] for pc in cfg.named(*_COUNTING))
    names = {first.name for result in results for first in result if isinstance(first, Register) and not first.is_zero}
    names -= {name for pc in loop for name in written(cfg[pc])}
    return frozenset(state.registers([lane], names).get(lane, {}).items()) if names else None


def compared(before: Diagnosis, now: Diagnosis, seconds: float) -> Diagnosis:
    """The later diagnosis, with what the earlier one adds to it."""
    if seconds < LEAST_GAP or not before.census or not now.census:
        return now
    if not (before.standstill and now.standstill and before.standstill.state == now.standstill.state):
        if loops := endless(before.loops, now.loops, seconds):
            return replace(now, hangs=worst_first([*loops, *errors(now.hangs)]))
        moved = _moved(before.census, now.census, seconds)
        verdicts = [found for found in before.hangs if found.severity is not Severity.NOTE]
        if verdicts and not errors(now.hangs) and not moved.finished and _is_still_so(before, now, moved):
            return replace(now, hangs=tuple(verdicts))
        told = (_claiming(finding, moved) if finding.fact(facts.AllWaiting) else finding for finding in now.hangs)
        return replace(now, hangs=tuple(told), moved=moved)
    unmoved = facts.NothingMoved(seconds)
    stuck = [_claiming(finding, unmoved) for finding in now.standstill.findings]
    hangs = worst_first([*stuck, *_spins(now.census, now.standstill.roles, seconds)])
    return replace(now, hangs=hangs or now.hangs, waits=now.standstill.roles)


def _is_still_so(before: Diagnosis, now: Diagnosis, moved: facts.Moved) -> bool:
    """Says whether a look that proves nothing itself also shows nothing against an earlier verdict."""
    if before.loops and before.loops.keys() == now.loops.keys():
        pairs = ((before.loops[block].values, now.loops[block].values) for block in now.loops)
        return all(earlier[key] == later[key] for earlier, later in pairs for key in earlier.keys() & later.keys())
    return not moved.changed and not (before.standstill and now.standstill)


def _claiming(finding: Finding, fact: facts.Moved | facts.NothingMoved) -> Finding:
    return replace(finding, claims=(seen(fact), *finding.claims))


def _moved(before: Census, now: Census, seconds: float) -> facts.Moved:
    def blocks(census: Census) -> dict[Hashable, set[Hashable]]:
        found: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        for cohort in census.cohorts:
            kernel = census.kernels.get(cohort.kernel)
            found[(kernel and kernel.grid_id) or cohort.kernel, cohort.block].add(
                (cohort.base, cohort.wait or cohort.pc)
            )
        return found

    earlier, later = blocks(before), blocks(now)
    changed = sum(1 for block, places in earlier.items() if later.get(block, places) != places)
    return facts.Moved(seconds, len(earlier), len(earlier.keys() - later.keys()), changed)


def _spins(census: Census, roles: Sequence[Role], seconds: float) -> list[Finding]:
    """The polls of flags and locks in which threads have stayed."""
    polling = defaultdict(list)
    for cohort in census.cohorts:
        if cohort.wait and cohort.wait.kind in (WaitKind.POLL, WaitKind.LOCK):
            polling[cohort.kernel, cohort.wait].append(cohort)
    return [_spin(census, cohorts, roles, seconds) for cohorts in polling.values()]


def _spin(census: Census, cohorts: Sequence[Cohort], roles: Sequence[Role], seconds: float) -> Finding:
    kernel, place = census.kernels.get(cohorts[0].kernel), own_place(census, cohorts[0])
    polling = (role for role in roles if role.wait and role.wait.bare == cohorts[0].wait and role.wait.address)
    return Finding(
        "spin",
        Severity.WARNING,
        facts.Spinning(place, threads_in(cohorts)),
        claims=(
            seen(facts.InLoopTwice(seconds, thread_sets(cohorts, kernel))),
            *(derived(facts.RoleWaits(role)) for role in islice(polling, 1)),
            derived(facts.LoopOnlyPolls()),
            likely(facts.OnlyOthersCanEndIt()),
        ),
        advice=(facts.FindTheWriter(),),
        sure=Sure.DERIVED,
        kernel=kernel.name if kernel else "",
        place=place,
        process=cohorts[0].seat.process,
        block=cohorts[0].block,
    )
