"""Why a kernel may hang. A verdict needs the code to show that the absent threads cannot come: slow ones get none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.groups import own_place
from cudaview.analysis.reach import Reach
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.claims import Claim, Sure, derived, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.faults import Trap
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.model.gpu import LANES, Kernel, LaneState, bits
from cudaview.model.program import Place

MOST_VERDICTS = 20


class _Shortfall(NamedTuple):
    """Threads wait for others that do not come. Equal shortfalls, in different blocks or warps, are one finding."""

    kernel: int
    place: Place
    present: int  # a count of threads at a barrier, or a mask of lanes at a collective
    absent: int
    elsewhere: tuple[Place, ...] = ()  # empty if the absent ones have exited
    named: int | None = None  # the mask of a collective; None at a barrier


def verdicts(census: Census, traps: Sequence[Trap] = ()) -> tuple[Finding, ...]:
    # A faulted warp that has exited would look like an early exit.
    lost_sms = {(trap.device, trap.sm) for trap in traps if trap.warp is None}
    if (None, None) in lost_sms:
        return ()
    blocks = defaultdict(list)
    for cohort in census.cohorts:
        blocks[cohort.kernel, cohort.block].append(cohort)

    reach, waiters = Reach(census), defaultdict(list)
    by_shape: dict[object, list[tuple[_Shortfall, int]]] = {}  # most blocks of a kernel are in the very same state
    for (kernel_id, _), cohorts in blocks.items():
        kernel, seat = census.kernels.get(kernel_id), cohorts[0].seat
        faulted = (seat.device, seat.sm) in lost_sms or any(cohort.state is LaneState.FAULTED for cohort in cohorts)
        if not kernel or faulted:
            continue
        shape = (kernel_id, *_shape(census, cohorts))
        if shape not in by_shape:
            found = (*_collectives(census, reach, kernel, cohorts), *_barriers(census, reach, kernel, cohorts))
            by_shape[shape] = [(shortfall, cohorts.index(waiter)) for shortfall, waiter in found]
        for shortfall, position in by_shape[shape]:
            waiters[shortfall].append(cohorts[position])

    findings = [_finding(shortfall, census.kernels[shortfall.kernel], there) for shortfall, there in waiters.items()]
    return worst_first(sorted(findings, key=lambda finding: -finding.count))[:MOST_VERDICTS]


def _shape(census: Census, cohorts: Sequence[Cohort]) -> Iterator[object]:
    """All of a block's state that a verdict can depend on."""
    first_slot, named = cohorts[0].seat.warp, census.named_lanes
    for cohort in cohorts:
        mask = named.get(cohort) if named else None
        yield cohort.seat.warp - first_slot, cohort.base, cohort.mask, cohort.state, cohort.pc, cohort.returns, mask


def _places(census: Census, cohorts: Sequence[Cohort]) -> tuple[Place, ...]:
    by_name = {str(place): place for place in (own_place(census, cohort) for cohort in cohorts)}
    return tuple(by_name[name] for name in sorted(by_name))


def _barriers(
    census: Census, reach: Reach, kernel: Kernel, cohorts: list[Cohort]
) -> Iterator[tuple[_Shortfall, Cohort]]:
    sites = defaultdict(list)
    for cohort in cohorts:
        if cohort.state is LaneState.WAITING and (barrier := reach.flow(cohort.pc).barrier_at(cohort.pc)):
            sites[barrier, cohort.returns].append(cohort)
    if not sites:
        return
    (barrier, returns), waiting = max(sites.items(), key=lambda site: threads_in(site[1]))
    waiter, waiting_warps = waiting[0], {cohort.seat for cohort in waiting}
    behind = [cohort for cohort in cohorts if cohort not in waiting and not reach.has_passed(cohort, waiter)]
    leaving = [cohort for cohort in behind if reach.is_leaving(cohort)]

    def never_comes(cohort: Cohort) -> bool:
        # Lanes of one warp must meet at the very same instruction. For another warp, any barrier may release it.
        if cohort.seat in waiting_warps and returns == ():
            return not reach.may_reach(cohort, barrier)
        return not reach.may_reach_any_barrier(cohort)

    astray = [cohort for cohort in behind if cohort not in leaving and never_comes(cohort)]
    place, present = own_place(census, waiter), threads_in(waiting)
    gone = kernel.block.volume - threads_in(cohorts) + threads_in(leaving)
    if astray:
        yield _Shortfall(kernel.id, place, present, threads_in(astray), _places(census, astray)), waiter
    elif gone > 0:
        yield _Shortfall(kernel.id, place, present, gone), waiter


def _collectives(
    census: Census, reach: Reach, kernel: Kernel, cohorts: list[Cohort]
) -> Iterator[tuple[_Shortfall, Cohort]]:
    for waiter in cohorts:
        named = census.named_lanes.get(waiter)
        if named is None or reach.flow(waiter.pc).barrier_at(waiter.pc):
            continue
        warp = [cohort for cohort in cohorts if cohort.seat == waiter.seat]
        awaited = [cohort for cohort in warp if cohort.mask & named and cohort is not waiter]
        behind = [cohort for cohort in awaited if not reach.has_passed(cohort, waiter)]
        leaving = [cohort for cohort in behind if reach.is_leaving(cohort)]
        astray = [cohort for cohort in behind if cohort not in leaving and not reach.may_reach_a_collective(cohort)]
        launched = (1 << min(LANES, max(0, kernel.block.volume - (waiter.base or 0)))) - 1
        gone = named & launched & ~sum(cohort.mask for cohort in warp if cohort not in leaving)
        place = own_place(census, waiter)
        if astray:
            absent = named & sum(cohort.mask for cohort in astray)
            yield _Shortfall(kernel.id, place, waiter.mask, absent, _places(census, astray), named), waiter
        elif gone:
            yield _Shortfall(kernel.id, place, waiter.mask, gone, named=named), waiter


def _finding(short: _Shortfall, kernel: Kernel, waiters: list[Cohort]) -> Finding:
    waiters = sorted(waiters, key=lambda cohort: (kernel.grid.position(cohort.block), cohort.base or 0))
    if short.named is None:
        return _of_barrier(short, kernel, waiters)
    return _of_collective(short, short.named, kernel, waiters)


def _of_barrier(short: _Shortfall, kernel: Kernel, waiters: list[Cohort]) -> Finding:
    first, stuck = waiters[0], bool(short.elsewhere)
    claims: list[Claim] = [derived(facts.NoPathToBarrier())] if stuck else []
    if len(waiters) > 1:
        claims.append(seen(facts.SameInBlocks(tuple(cohort.block for cohort in waiters), kernel.grid)))
    claims.append(likely(facts.BarrierCannotOpen() if stuck else facts.ExitsUsuallyCount()))
    return Finding(
        "divergent-barrier" if stuck else "exited-before-barrier",
        Severity.ERROR if stuck else Severity.WARNING,
        facts.BarrierShort(short.place, first.block, kernel.block.volume, short.present, short.absent, short.elsewhere),
        claims=tuple(claims),
        advice=(facts.MoveBarrierOutOfBranch() if stuck else facts.GuardInPlaceOfReturn(),),
        sure=Sure.DERIVED,
        count=len(waiters),
        kernel=kernel.name,
        place=short.place,
        process=first.seat.process,
        device=first.seat.device,
        sm=first.seat.sm,
        block=first.block,
    )


def _of_collective(short: _Shortfall, named: int, kernel: Kernel, waiters: list[Cohort]) -> Finding:
    first, stuck = waiters[0], bool(short.elsewhere)
    claims: list[Claim] = [derived(facts.NoPathToCollective())] if stuck else []
    claims.append(seen(facts.SameInWarps(len(waiters), first.block)))
    claims.append(likely(facts.CollectiveUndefined() if stuck else facts.ExitsUsuallyCount()))
    return Finding(
        "mask-mismatch" if stuck else "exited-before-collective",
        Severity.ERROR if stuck else Severity.WARNING,
        facts.CollectiveShort(short.place, named, short.present, short.absent, short.elsewhere),
        claims=tuple(claims),
        advice=(facts.NarrowTheMask(),),
        exhibits=(facts.LaneMasks(named, short.present),),
        sure=Sure.DERIVED,
        count=len(waiters),
        kernel=kernel.name,
        place=short.place,
        process=first.seat.process,
        device=first.seat.device,
        sm=first.seat.sm,
        warp=first.seat.warp,
        block=first.block,
        lanes=tuple(bits(short.absent)),
    )
