"""From a faulted warp to its guilty lanes, the argument and element that they used, and the cause."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cudaview.analysis.addresses import Judge, nearest
from cudaview.analysis.causes import Explainer, Explanation
from cudaview.analysis.provenance import history
from cudaview.analysis.provenance.index import Index
from cudaview.analysis.provenance.launch import Ids, Launch
from cudaview.analysis.provenance.memory import Memory
from cudaview.analysis.provenance.origin import Origins
from cudaview.analysis.provenance.recovery import Address, Recovery, Trust
from cudaview.analysis.provenance.site import Site, routes_to
from cudaview.analysis.turns import Moment, faulting_moment
from cudaview.binary import accesses
from cudaview.binary.semantics.expressions import signed
from cudaview.model.accesses import Access
from cudaview.model.claims import Claim, derived, likely, seen
from cudaview.model.exceptions import Cause
from cudaview.model.facts import lanes as facts
from cudaview.model.facts.faults import Arguments, CompareLanes, UsualCauses
from cudaview.model.facts.lanes import NoLaneBlamed, Obstacle, Target
from cudaview.model.findings import Finding
from cudaview.model.frames import is_triton
from cudaview.model.gpu import LANES, Warp
from cudaview.model.state import GpuState, Unknown

_FIRST_TO_RESERVE_SHARED = 90


@dataclass(frozen=True)
class _Case:
    """One way that the warp may have come to the instruction, with what follows from it."""

    recovery: Recovery
    moment: Moment
    index: Index


def blamed(state: GpuState, finding: Finding, warp: Warp, access: accesses.Access, kind: Cause) -> Finding:
    """The finding of a fault at an exact PC, with all that its address adds."""
    kernel, arguments = state.kernels()[warp.kernel], state.arguments(warp.kernel)
    architecture = next((device.architecture for device in state.devices() if device.index == warp.device), "")
    launch = Launch(kernel, () if isinstance(arguments, Unknown) else arguments, architecture)
    memory = Memory(state, warp.seat.lane(warp.first_lane))
    memory.calibrate(launch.pointers())
    in_triton = is_triton(finding.kernel, finding.place.file)
    cases = _cases(state, finding.place.pc or 0, in_triton, warp, access, kind, launch, memory)
    case = next(cases)
    if not case.moment.verdict.lanes:
        case = next((other for other in cases if other.moment.verdict.lanes), case)
    explanation = _explanation(Explainer(state, case.recovery.site, case.index, memory, in_triton), case, kind)
    return _told(finding, warp, case, explanation, in_triton)


def _cases(
    state: GpuState,
    pc: int,
    in_triton: bool,
    warp: Warp,
    access: accesses.Access,
    kind: Cause,
    launch: Launch,
    memory: Memory,
) -> Iterator[_Case]:
    (returns,) = state.returns([warp.seat.lane(warp.first_lane)])
    ids = Ids(launch, [warp.block], [warp.base(launch.kernel) or 0])
    for routes in routes_to(state, pc, [warp.pc, *(() if isinstance(returns, Unknown) else returns)]):
        site = Site(routes, access, in_triton)
        recovery = Recovery(state, site, warp, ids, memory)
        latest = recovery.latest
        lanes = [*latest.addresses] or [warp.first_lane]
        indices = [
            Index(site, Origins(site.history, recovery.values(latest), launch, lane), site.address, access.size)
            for lane in lanes
        ]
        index = indices[0]
        is_shared_by_all = index.array and all(other.pointer == index.pointer for other in indices)
        pointer = index.pointer.value if index.pointer and is_shared_by_all else None
        reserves_shared = launch.capability >= _FIRST_TO_RESERVE_SHARED
        judge = Judge(
            access,
            kind is Cause.MISALIGNED,
            memory,
            pointer,
            index.array if is_shared_by_all else None,
            reserves_shared,
        )
        moment = faulting_moment(recovery, judge)
        lane = next(iter(moment.verdict.lanes or moment.reading.addresses), warp.first_lane)
        origins = Origins(site.history, recovery.values(moment.reading), launch, lane)
        yield _Case(recovery, moment, Index(site, origins, site.address, access.size))


def _explanation(explainer: Explainer, case: _Case, kind: Cause) -> Explanation:
    guilty = case.moment.verdict.lanes
    if case.recovery.trust is Trust.REGISTERS_ALONE:
        return explainer.from_the_exception(kind is Cause.MISALIGNED)
    if kind is Cause.MISALIGNED:
        return explainer.misaligned()
    if not guilty:
        return explainer.unblamed()
    return explainer.out_of_bounds(guilty, [lane for lane in case.moment.reading.addresses if lane not in guilty])


def _target(lane: int, address: Address, index: Index) -> Target:
    exact = None if address.unknown else address.value
    pointer = index.pointer.value if index.pointer and index.array else None
    closest = None if pointer is None else nearest(address, pointer)
    if pointer is None or closest is None or (address.unknown and closest == pointer):
        return Target(lane, exact)
    offset, size = signed((closest - pointer) % (1 << 64), 64), index.element_size
    return Target(lane, exact, offset, offset // size if size and exact is not None else None)


def _told(finding: Finding, warp: Warp, case: _Case, explanation: Explanation, in_triton: bool) -> Finding:
    (reading, verdict, is_the_fault), index, access = case.moment, case.index, case.recovery.site.access
    lanes, array = verdict.lanes, index.array
    targets = {lane: _target(lane, address, index) for lane, address in sorted(reading.addresses.items())}
    # With no lane to blame, those that surely ran the instruction are told of, unless they may have run it since.
    shown = lanes or tuple(lane for lane in targets if lane not in reading.doubtful and is_the_fault)
    first = targets[shown[0]] if shown else Target(0, None)
    claims: list[Claim] = []
    if lanes or first.address is not None:
        told = tuple(targets[lane] for lane in shown)
        claims.append(derived(facts.Accessed(told, access.verb, access.size, array, len(shown) == LANES, bool(lanes))))
    elif array:
        claims.append(derived(facts.ThroughArgument(access.verb, array)))
    thread = warp.lanes[lanes[0]].thread if lanes else None
    sure_of_lanes = [claim for claim in verdict.claims if not isinstance(claim.fact, facts.BoundsUnknown)]
    claims += [*sure_of_lanes, *explanation.claims]
    if thread:
        claims.append(seen(facts.LaneIsThread(lanes[0], thread, warp.block, in_triton)))
    claims += [claim for claim in verdict.claims if claim not in sure_of_lanes]
    claims += _doubts(case)
    claims += [claim for claim in finding.claims if not (explanation.cause and isinstance(claim.fact, UsualCauses))]

    exhibits = finding.exhibits
    if (lanes or is_the_fault) and any(target.address is not None for target in targets.values()):
        table = facts.LaneAddresses(tuple(targets.values()), lanes, array)
        exhibits = tuple(sorted((*exhibits, table), key=lambda exhibit: isinstance(exhibit, Arguments)))
    advice = explanation.advice or (facts.FollowTheIndex() if lanes else CompareLanes())
    return replace(
        finding,
        claims=tuple(claims),
        advice=(advice, *finding.advice) if explanation.advice else finding.advice or (advice,),
        exhibits=exhibits,
        thread=thread,
        lanes=lanes,
        address=first.address if lanes else None,
        access=Access(
            argument=array.position if array else None,
            name=array.name if array and array.field_at is None else "",
            offset=first.offset if first.address is not None else None,
            element=first.element,
            size=access.size,
            writes=access.verb != "reads",
        ),
        cause=explanation.cause,
        index_from=explanation.index_from,
    )


def _doubts(case: _Case) -> Iterator[Claim]:
    """How the addresses were come by, and what kept them from saying more."""
    recovery, (reading, verdict, is_the_fault) = case.recovery, case.moment
    if verdict.lanes:
        if reading.is_unwritten:
            yield likely(facts.LoadWroteNothing())
        elif reading.turns_back or recovery.lost_register:
            again = facts.WorkedOutAgain(reading.turns_back, reading.used_memory)
            yield likely(again) if reading.turns_back or reading.used_memory else derived(again)
        if not is_the_fault:
            yield derived(facts.MayHaveFaultedSooner())
    elif not verdict.claims:
        yield derived(_obstacle(case))
    if recovery.trust is not Trust.EVERYTHING:
        yield derived(facts.RegistersDisagree())
    if recovery.site.history.met_bound:
        yield seen(facts.SearchStopped(history.MOST_INSTRUCTIONS, history.MOST_VALUES))


def _obstacle(case: _Case) -> NoLaneBlamed | facts.AddressOverwritten:
    recovery = case.recovery
    is_known = not any(address.unknown for address in case.moment.reading.addresses.values())
    if recovery.ran_into_other_code and not is_known:
        return NoLaneBlamed(Obstacle.RAN_INTO_OTHER_CODE)
    if recovery.lost_register and not is_known:
        return facts.AddressOverwritten(recovery.lost_register)
    return NoLaneBlamed(Obstacle.NO_REGISTERS if case.moment.is_the_fault else Obstacle.RAN_AGAIN)
