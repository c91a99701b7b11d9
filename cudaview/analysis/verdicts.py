"""Why a kernel may hang. A verdict needs the code to show that the absent threads cannot come: slow ones get none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.groups import own_place, spanned
from cudaview.binary.flow import Flow
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.model.gpu import Kernel, LaneState, bits
from cudaview.model.program import SASS_BYTES, Place
from cudaview.text import counted, numbered

ONE_MOMENT = "One snapshot does not prove a hang."
_TOLERATED = "GPUs from Volta on usually count exited threads as arrived, but CUDA does not promise it."
_ONLY_LEAVING = {"EXIT", "BRA", "BSYNC", "NOP", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL", "YIELD", "MOV", "BREAK"}


class Code:
    """Questions about where a cohort can go. Each is answered once for a stack of PCs."""

    def __init__(self, census: Census) -> None:
        self._census = census
        self._flows: dict[int, Flow] = {}
        self._answers: dict[object, bool] = {}

    def flow(self, pc: int) -> Flow:
        listing = self._census.functions.get(pc, ())
        if id(listing) not in self._flows:
            self._flows[id(listing)] = Flow(listing)
        return self._flows[id(listing)]

    def _may_meet(
        self, cohort: Cohort, wanted: Callable[[Flow, int], bool], question: object, stops: bool = False
    ) -> bool:
        """True unless every instruction ahead is known, and none is wanted."""

        def answer() -> bool:
            for pc in (cohort.pc, *(cohort.returns or ())):
                flow = self.flow(pc)
                ahead = flow.reached(pc, flow.is_barrier if stops else None)
                if ahead is None or any(wanted(flow, at) for at in ahead):
                    return True
                if not any(flow.name(at) == "RET" for at in ahead):
                    return False
            return True  # it returns to callers that were not read

        key = (question, cohort.pc, cohort.returns)
        return self._answers[key] if key in self._answers else self._answers.setdefault(key, answer())

    def may_reach(self, cohort: Cohort, barrier: int) -> bool:
        return self._may_meet(cohort, lambda flow, at: at == barrier, barrier, stops=True)

    def may_reach_any_barrier(self, cohort: Cohort) -> bool:
        return self._may_meet(cohort, lambda flow, at: flow.name(at) in ("BAR", "CALL"), "barrier")

    def may_reach_a_collective(self, cohort: Cohort) -> bool:
        def is_one(flow: Flow, at: int) -> bool:
            return flow.name(at) == "CALL" or (flow.name(at) == "WARPSYNC" and flow.barrier_at(at) is None)

        return self._may_meet(cohort, is_one, "collective", stops=True)

    def is_leaving(self, cohort: Cohort) -> bool:
        """It has nothing left to do but exit."""
        return not self._may_meet(
            cohort, lambda flow, at: flow.name(at) not in _ONLY_LEAVING or at in flow.loop(at), "work"
        )

    def has_passed(self, cohort: Cohort, waiter: Cohort) -> bool:
        """Every way to it leads through the place where the other waits, which has therefore just been released."""
        key = ("passed", cohort.pc, cohort.returns, waiter.pc, waiter.returns)
        if key not in self._answers:
            ours, theirs = ([one.pc, *(pc - SASS_BYTES for pc in one.returns or ())][::-1] for one in (cohort, waiter))
            here, there = next(((a, b) for a, b in zip(ours, theirs, strict=False) if a != b), (ours[-1], theirs[-1]))
            flow = self.flow(cohort.pc if here == cohort.pc else here + SASS_BYTES)
            around = flow.reached(flow.entry, lambda at: at == there)
            self._answers[key] = around is None or here not in around
        return self._answers[key]


class _Case(NamedTuple):
    """Equal cases, in different blocks or warps, become one finding."""

    id: str
    kernel: int
    place: Place
    present: int  # a count of threads, or a mask of lanes
    absent: int
    elsewhere: tuple[str, ...]
    named: int = 0


def verdicts(census: Census) -> tuple[Finding, ...]:
    code, blocks, cases = Code(census), defaultdict(list), defaultdict(list)
    judged: dict[object, list[tuple[_Case, int]]] = {}
    for cohort in census.cohorts:
        blocks[cohort.kernel, cohort.block].append(cohort)
    for (kernel_id, _), cohorts in blocks.items():
        kernel = census.kernels.get(kernel_id)
        faulted = cohorts[0][:2] in census.faulted_sms or any(one.state is LaneState.FAULTED for one in cohorts)
        if kernel and not faulted:
            # Most blocks of a kernel are in the very same state.
            state = (
                kernel_id,
                *((*one[5:], one.slot - cohorts[0].slot, census.named_lanes.get(one)) for one in cohorts),
            )
            if state not in judged:
                found_here = (*_collectives(census, code, kernel, cohorts), *_barriers(census, code, kernel, cohorts))
                judged[state] = [(case, cohorts.index(cohort)) for case, cohort in found_here]
            for case, position in judged[state]:
                cases[case].append(cohorts[position])
    found = [
        (_of_barrier if "barrier" in case.id else _of_mask)(case, census.kernels[case.kernel], where)
        for case, where in cases.items()
    ]
    return worst_first(sorted(found, key=lambda finding: -finding.count))[:20]


def _places(census: Census, cohorts: Sequence[Cohort]) -> tuple[str, ...]:
    return tuple(sorted({str(own_place(census, cohort)) for cohort in cohorts}))


def _barriers(census: Census, code: Code, kernel: Kernel, cohorts: list[Cohort]) -> Iterator[tuple[_Case, Cohort]]:
    sites = defaultdict(list)
    for cohort in cohorts:
        if cohort.state is LaneState.WAITING and (barrier := code.flow(cohort.pc).barrier_at(cohort.pc)):
            sites[barrier, cohort.returns].append(cohort)
    if not sites:
        return
    (barrier, returns), waiting = max(sites.items(), key=lambda site: threads_in(site[1]))
    others, warps = [one for one in cohorts if one not in waiting], {one.slot for one in waiting}
    leaving = [one for one in others if code.is_leaving(one) and not code.has_passed(one, waiting[0])]

    def never_comes(cohort: Cohort) -> bool:
        # Lanes of one warp must meet at the very same instruction. For another warp, any barrier may release it.
        if cohort.slot in warps and returns == ():
            return not code.may_reach(cohort, barrier)
        return not code.may_reach_any_barrier(cohort)

    astray = [one for one in others if one not in leaving and never_comes(one) and not code.has_passed(one, waiting[0])]
    place, gone = own_place(census, waiting[0]), kernel.block.volume - threads_in(cohorts) + threads_in(leaving)
    if astray:
        yield (
            _Case(
                "divergent-barrier", kernel.id, place, threads_in(waiting), threads_in(astray), _places(census, astray)
            ),
            waiting[0],
        )
    elif gone > 0:
        yield _Case("exited-before-barrier", kernel.id, place, threads_in(waiting), gone, ()), waiting[0]


def _collectives(census: Census, code: Code, kernel: Kernel, cohorts: list[Cohort]) -> Iterator[tuple[_Case, Cohort]]:
    for cohort in cohorts:
        if (named := census.named_lanes.get(cohort)) is None or code.flow(cohort.pc).barrier_at(cohort.pc):
            continue
        warp = [one for one in cohorts if one.slot == cohort.slot]
        others = [one for one in warp if one.mask & named and one is not cohort]
        leaving = [one for one in others if code.is_leaving(one) and not code.has_passed(one, cohort)]
        astray = [
            one
            for one in others
            if one not in leaving and not code.may_reach_a_collective(one) and not code.has_passed(one, cohort)
        ]
        exist = (1 << min(32, max(0, kernel.block.volume - (cohort.base or 0)))) - 1
        gone = named & exist & ~sum(one.mask for one in warp if one not in leaving)
        case = _Case("mask-mismatch", kernel.id, own_place(census, cohort), cohort.mask, 0, (), named)
        if astray:
            yield (
                case._replace(absent=named & sum(one.mask for one in astray), elsewhere=_places(census, astray)),
                cohort,
            )
        elif gone:
            yield case._replace(id="exited-before-collective", absent=gone), cohort


def _located(case: _Case, kernel: Kernel, where: list[Cohort], summary: str, **more: object) -> Finding:
    severity = Severity.WARNING if case.id.startswith("exited") else Severity.ERROR
    first = where[0]
    at = {"kernel": kernel.name, "place": case.place, "device": first.device, "sm": first.sm, "block": first.block}
    return Finding(case.id, severity, summary, count=len(where), **at, **more)  # type: ignore[arg-type]


def _of_barrier(case: _Case, kernel: Kernel, where: list[Cohort]) -> Finding:
    total, where = kernel.block.volume, sorted(where, key=lambda cohort: cohort.block[::-1])
    rest = f"{'the other ' * (case.present + case.absent == total)}{case.absent:,}"
    seen = f"{case.present:,} of {total:,} threads of block {where[0].block} wait at {case.place}"
    same = (f"The same holds in {spanned('block', (one.block for one in where), kernel.grid)}.",) if where[1:] else ()
    if case.id == "exited-before-barrier":
        fix = "Let every thread reach the barrier: guard the work with the condition, in place of returning early."
        return _located(
            case,
            kernel,
            where,
            f"{seen}; {rest} have exited or are exiting",
            evidence=same,
            inferred=(_TOLERATED,),
            fix=fix,
        )
    return _located(
        case,
        kernel,
        where,
        f"{seen}; {rest} {'is' if case.absent == 1 else 'are'} at {', '.join(case.elsewhere[:3])}",
        evidence=("No path in the code leads from there to this barrier.", *same),
        inferred=(f"The barrier cannot open unless those threads exit. {ONE_MOMENT}",),
        fix="Move __syncthreads() out of the branch, so that every thread of the block reaches it.",
    )


def mask_strip(mask: int) -> str:
    return " ".join("".join("·■"[mask >> lane & 1] for lane in range(first, first + 8)) for first in range(0, 32, 8))


def _of_mask(case: _Case, kernel: Kernel, where: list[Cohort]) -> Finding:
    absent, exited = numbered("lane", bits(case.absent)), case.id == "exited-before-collective"
    names = f"names {counted(case.named.bit_count(), 'lane')}, and {case.present.bit_count()} are there"
    rows = (
        f"{label:<7}{mask_strip(mask)}  {mask:#010x}"
        for label, mask in (("mask", case.named), ("active", case.present))
    )
    unreachable = ("No path in the code leads from there to a collective.",) * (not exited)
    return _located(
        case,
        kernel,
        where,
        f"The mask of the warp collective at {case.place} {names}; {absent} "
        + (
            "exited"
            if exited
            else f"{'is' if case.absent.bit_count() == 1 else 'are'} at {', '.join(case.elsewhere[:3])}"
        ),
        evidence=(*unreachable, f"Seen in {counted(len(where), 'warp')}, the first in block {where[0].block}."),
        inferred=(_TOLERATED if exited else f"The result is undefined, and the warp may wait for ever. {ONE_MOMENT}",),
        exhibits=(QuotedLines("Lanes", tuple(rows)),),
        fix="Name only the lanes that take this branch: take the mask with __ballot_sync before it.",
        warp=where[0].slot,
        lanes=tuple(bits(case.absent)),
    )
