"""From a faulted warp to its guilty lanes, the argument and element that they used, and the cause."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from cudaview.analysis.faults.addresses import AddressCheck, nearest
from cudaview.analysis.faults.bounds import AllocationEnd, allocation_end
from cudaview.analysis.faults.causes import Explainer, Explanation
from cudaview.analysis.faults.iterations import FaultingIteration, faulting_iteration
from cudaview.analysis.faults.limits import counts
from cudaview.analysis.faults.loads import WILD_INDEX
from cudaview.analysis.faults.provenance import definitions
from cudaview.analysis.faults.provenance.index import Index
from cudaview.analysis.faults.provenance.launch import Ids, Launch
from cudaview.analysis.faults.provenance.memory import PAGE, MemoryProbe
from cudaview.analysis.faults.provenance.origin import Origins, Pointer
from cudaview.analysis.faults.provenance.paths import paths_to
from cudaview.analysis.faults.provenance.recovery import Execution, Recovery, Trust
from cudaview.analysis.faults.provenance.shared import index_of
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.analysis.faults.provenance.trees import bare
from cudaview.binary.sass import accesses
from cudaview.model.accesses import Access
from cudaview.model.claims import Claim, derived, likely, seen
from cudaview.model.facts import lanes as facts
from cudaview.model.facts.causes import BadRange
from cudaview.model.facts.faults import Arguments, CompareLanes, UsualCauses
from cudaview.model.facts.lanes import NoLaneBlamed, Obstacle, Target
from cudaview.model.findings import Finding
from cudaview.model.formulas import Passed, Shared
from cudaview.model.frames import is_triton
from cudaview.model.gpu import LANES, Kernel, Warp
from cudaview.model.state import GpuState, Unknown

_FIRST_TO_RESERVE_SHARED = 90
_LEAST_CEILING = 1 << 28  # bytes. Arguments may be slices of one array, such as the layers of a cache.


@dataclass(frozen=True)
class _Case:
    """One way that the warp may have come to the instruction, with what follows from it."""

    recovery: Recovery
    faulting: FaultingIteration
    index: Index  # of the first lane that is told of
    ends: AllocationEnd | None


class Blame:
    """Adds to the finding of a fault at an exact PC all that its address shows."""

    def __init__(
        self, state: GpuState, finding: Finding, kernel: Kernel, access: accesses.Access, is_misaligned: bool
    ) -> None:
        self._state, self._finding, self._access, self._is_misaligned = state, finding, access, is_misaligned
        arguments = state.arguments(kernel.id)
        architecture = next((device.architecture for device in state.devices() if device.index == kernel.device), "")
        self._launch = Launch(kernel, () if isinstance(arguments, Unknown) else arguments, architecture)
        self._in_triton = is_triton(finding.kernel, finding.place.file)
        self._memory = MemoryProbe(state, None)

    def _sites(self, stack: list[int]) -> Iterator[AccessSite]:
        for paths in paths_to(self._state, self._finding.place.pc or 0, stack):
            yield AccessSite(paths, self._access, self._in_triton)

    def without_a_warp(self) -> Finding:
        """Explains a fault whose warp has exited, from the code and the arguments alone."""
        site, *others = self._sites([])
        solver = Solver(site.roots, site.ssa.inputs, self._launch.given)
        index = self._index(site, solver, 0)
        if others or not index.array:
            return self._finding
        explainer = Explainer(self._state, index, self._memory)
        explanation = explainer.misaligned() if self._is_misaligned else explainer.unblamed()
        claims = [derived(facts.ThroughArgument(self._access.verb, index.array)), *explanation.claims]
        return self._told(claims, explanation, index, Target(0, None))

    def of(self, warp: Warp) -> Finding:
        first_lane = warp.seat.lane(warp.first_lane)
        self._memory = memory = MemoryProbe(self._state, first_lane)
        memory.calibrate(self._launch.pointers())
        (returns,) = self._state.returns([first_lane])
        sites = self._sites([warp.pc, *(() if isinstance(returns, Unknown) else returns)])
        cases = (self._case(site, warp, memory) for site in sites)
        case = next(cases)
        if not case.faulting.bad.lanes:
            case = next((other for other in cases if other.faulting.bad.lanes), case)
        return self._told_of_warp(warp, case, self._explanation(case, memory))

    # Reasoning

    def _index(self, site: AccessSite, values: Solver, lane: int) -> Index:
        origins, access = Origins(site.ssa, values, self._launch, lane), self._access
        return index_of(
            self._state, self._memory, site, origins, site.paths.fault.pc, site.address, access.space, access.size
        )

    def _pointers(self, recovery: Recovery, execution: Execution) -> dict[int, Pointer | None]:
        # Lanes can choose between pointers.
        site, values, lanes = recovery.site, recovery.values(execution), execution.addresses or recovery.candidates
        return {lane: Origins(site.ssa, values, self._launch, lane).pointer(site.address) for lane in lanes}

    def _case(self, site: AccessSite, warp: Warp, memory: MemoryProbe) -> _Case:
        launch = self._launch
        recovery = Recovery(self._state, site, warp, Ids(launch, [warp.block], [warp.base(launch.kernel) or 0]), memory)
        pointers = self._pointers(recovery, recovery.latest)
        check = AddressCheck(self._access, self._is_misaligned, memory, launch.capability >= _FIRST_TO_RESERVE_SHARED)
        index, ends = self._index(site, recovery.values(recovery.latest), next(iter(pointers), 0)), None
        start = index.pointer.value if index.pointer and index.array and len(set(pointers.values())) == 1 else None
        if start is not None:
            check = replace(check, pointer=start, array=index.array)
        if start and not self._is_misaligned and memory.mapped([start]) is None:
            ends = allocation_end(self._state, site, launch, start) if recovery.trust is Trust.EVERYTHING else None
            limits = tuple(start + count * (index.element_size or 0) for count in counts(index).values())
            check = replace(
                check, first_bad=ends.first_bad if ends else None, limits=limits, ceiling=_ceiling(index, start)
            )
        faulting = faulting_iteration(recovery, check)
        lane = next(iter(_told_lanes(faulting) or faulting.execution.addresses), warp.first_lane)
        return _Case(recovery, faulting, self._index(site, recovery.values(faulting.execution), lane), ends)

    def _explanation(self, case: _Case, memory: MemoryProbe) -> Explanation:
        explainer, guilty = Explainer(self._state, case.index, memory), case.faulting.bad.lanes
        if self._is_misaligned:
            return explainer.misaligned()
        if not guilty or case.recovery.trust is Trust.REGISTERS_ALONE:
            return explainer.unblamed()
        innocent = [lane for lane in case.faulting.execution.addresses if lane not in guilty]
        return explainer.out_of_bounds(guilty, innocent, case.ends)

    # Telling

    def _targets(self, case: _Case) -> dict[int, Target]:
        execution, index = case.faulting.execution, case.index
        pointers, targets = self._pointers(case.recovery, execution), {}
        for lane, address in sorted(execution.addresses.items()):
            exact = None if address.unknown else address.value
            start = index.pointer.value if index.pointer and index.array and pointers[lane] == index.pointer else None
            closest = None if start is None else nearest(address, start)
            offset, size = index.offset_of(exact if isinstance(index.array, Shared) else closest), index.element_size
            if offset is None or (address.unknown and not offset):
                targets[lane] = Target(lane, exact)
            else:
                targets[lane] = Target(lane, exact, offset, offset // size if size and exact is not None else None)
        return targets

    def _told_of_warp(self, warp: Warp, case: _Case, explanation: Explanation) -> Finding:
        bad, array, verb = case.faulting.bad, case.index.array, self._access.verb
        targets, lanes = self._targets(case), bad.lanes
        told = tuple(targets[lane] for lane in _told_lanes(case.faulting))
        first = told[0] if told else Target(0, None)
        claims: list[Claim] = []
        if lanes or first.address is not None:
            claims.append(
                derived(facts.Accessed(told, verb, self._access.size, array, len(told) == LANES, bool(lanes)))
            )
        elif array:
            claims.append(derived(facts.ThroughArgument(verb, array)))
        # What is wrong comes first, and then how it is known.
        grounds = [claim for claim in bad.claims if isinstance(claim.fact, facts.BoundsUnknown)]
        claims += [_in_terms_of(case.index, first, claim) for claim in bad.claims if claim not in grounds]
        claims += [*explanation.claims, *_bad_range(case)]
        if first.element is not None and case.index.is_of_structs:
            grounds.append(likely(facts.ElementSizeTaken(case.index.element_size or 0)))
        thread = warp.lanes[lanes[0]].thread if lanes else None
        if thread:
            claims.append(seen(facts.LaneIsThread(lanes[0], thread, warp.block, self._in_triton)))
        claims += [*grounds, *_doubts(case)]
        if latest := _far_in_latest_iteration(case, targets):
            access = facts.Accessed(latest, verb, self._access.size, array, len(latest) == LANES, False)
            claims.append(derived(facts.LatestAccess(access)))
        finding = self._told(claims, explanation, case.index, first)

        exhibits = list(finding.exhibits)
        if told and any(target.address is not None for target in targets.values()):
            are_latest = any(isinstance(claim.fact, facts.MayHaveFaultedSooner) for claim in claims)
            exhibits.append(facts.LaneAddresses(tuple(targets.values()), lanes, array, are_latest))
            exhibits.sort(key=lambda exhibit: isinstance(exhibit, Arguments))
        return replace(
            finding,
            advice=finding.advice or (facts.FollowTheIndex() if lanes else CompareLanes(),),
            exhibits=tuple(exhibits),
            thread=thread,
            lanes=lanes,
            address=first.address if lanes else None,
        )

    def _told(self, claims: list[Claim], explanation: Explanation, index: Index, first: Target) -> Finding:
        finding, array = self._finding, index.array
        others = [claim for claim in finding.claims if not (explanation.cause and isinstance(claim.fact, UsualCauses))]
        access = Access(
            argument=array.position if isinstance(array, Passed) else None,
            name=array.own_name if array else "",
            offset=None if first.address is None else first.offset,
            element=first.element,
            size=self._access.size,
            writes=self._access.verb != "reads",
        )
        return replace(
            finding,
            claims=(*claims, *others),
            advice=(explanation.advice, *finding.advice) if explanation.advice else finding.advice,
            access=access,
            cause=explanation.cause,
            index_from=explanation.index_from,
        )


def _ceiling(index: Index, start: int) -> int | None:
    """Gives the address of the next array, if that is far enough to be no view of this one, or else of a wild index."""
    neighbour, terms = index.origins.launch.next_pointer(start + PAGE), index.terms()
    if terms and len(terms[0]) == 1 and terms[0][0][1] == 1 and bare(terms[0][0][0]) in index.site.ssa.loads:
        return start + WILD_INDEX * (index.element_size or 1)
    return max(neighbour[1], start + _LEAST_CEILING) if neighbour else None


def _in_terms_of(index: Index, first: Target, claim: Claim) -> Claim:
    """Tells of the end of a shared array, in place of the end of all shared memory."""
    array = index.array
    if (
        isinstance(claim.fact, facts.OutsideShared)
        and isinstance(array, Shared)
        and array.size
        and first.offset is not None
    ):
        return derived(facts.OutsideArray(array, first.offset, index.element_size))
    return claim


def _told_lanes(faulting: FaultingIteration) -> tuple[int, ...]:
    """The guilty lanes. With none, those that surely ran the instruction, unless they may have run it since."""
    execution = faulting.execution
    if faulting.bad.lanes or not faulting.is_the_fault or faulting.bad.clears_all:
        return faulting.bad.lanes
    return tuple(sorted(execution.addresses.keys() - execution.doubtful))


def _far_in_latest_iteration(case: _Case, targets: Mapping[int, Target]) -> tuple[Target, ...]:
    """Gives the lanes that surely went far from their argument in the latest iteration, if the bad one is unknown."""
    execution, bad, is_the_fault = case.faulting
    if bad.lanes or bad.clears_all or is_the_fault or case.recovery.trust is not Trust.EVERYTHING:
        return ()
    sure = (target for lane, target in targets.items() if target.address is not None and lane not in execution.doubtful)
    return tuple(target for target in sure if abs(target.offset or 0) >= PAGE)


def _bad_range(case: _Case) -> Iterator[Claim]:
    ends, index = case.ends, case.index
    if ends and index.array and index.element_size and index.pointer and index.pointer.value:
        start, size = index.pointer.value, index.element_size
        last_good = None if ends.last_good is None else (ends.last_good - start) // size
        first_bad = (ends.first_bad - start) // size
        yield likely(BadRange(index.array, last_good, first_bad, ends.healthy_warps, ends.faulted_warps))


def _doubts(case: _Case) -> Iterator[Claim]:
    """How the addresses were come by, and what kept them from saying more."""
    recovery, (execution, bad, is_the_fault) = case.recovery, case.faulting
    if bad.lanes:
        if execution.is_unwritten:
            yield likely(facts.LoadWroteNothing())
        elif execution.iterations_back or recovery.live.lost_register:
            again = facts.WorkedOutAgain(execution.iterations_back, execution.used_memory)
            yield likely(again) if execution.iterations_back or execution.used_memory else derived(again)
        if not is_the_fault:
            yield derived(facts.MayHaveFaultedSooner())
    elif not bad.claims:
        yield derived(_obstacle(case))
    if recovery.trust is not Trust.EVERYTHING:
        yield derived(facts.RegistersDisagree())
    if recovery.site.ssa.met_bound:
        yield seen(facts.SearchStopped(definitions.BUDGET))


def _obstacle(case: _Case) -> NoLaneBlamed | facts.AddressOverwritten:
    live, is_whole = case.recovery.live, case.faulting.execution.is_whole
    if not live.halts and not is_whole:
        return NoLaneBlamed(Obstacle.RAN_INTO_OTHER_CODE)
    if live.lost_register and not is_whole:
        return facts.AddressOverwritten(live.lost_register)
    return NoLaneBlamed(Obstacle.NO_REGISTERS if case.faulting.is_the_fault else Obstacle.RAN_AGAIN)
