"""Verdicts on blocks, as findings."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.analysis.hangs.block import Block, BlockCohort
from cudaview.analysis.hangs.lines import WaitLines
from cudaview.model.census import threads_in
from cudaview.model.claims import Advice, Claim, Sure, derived, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import Kernel, bits
from cudaview.model.program import Place
from cudaview.model.waits import ExternalReleaser, Role, WaitKind

_MOST_ROLES_TOLD = 6
_WITHIN_A_WARP = (WaitKind.RECONVERGENCE, WaitKind.WARP_COLLECTIVE)


class BlockFinding(NamedTuple):
    """A verdict on one block. Those that are alike, in any blocks, become one finding."""

    finding: Finding
    block: Block
    likeness: Hashable


def merged(cases: Sequence[BlockFinding]) -> Finding:
    first = min(cases, key=lambda case: case.block.stands_for[0].in_order)
    blocks = sorted((index for case in cases for index in case.block.stands_for), key=lambda index: index.in_order)
    claims = list(first.finding.claims)
    position = next((n for n, claim in enumerate(claims) if claim.sure is Sure.LIKELY), len(claims))
    if first.finding.fact(facts.CollectiveShort):
        claims.insert(position, seen(facts.SameInWarps(len(blocks), blocks[0])))
    elif len(blocks) > 1:
        claims.insert(position, seen(facts.SameInBlocks(tuple(blocks), first.block.kernel.grid)))
    return replace(first.finding, claims=tuple(claims), count=len(blocks))


def _in_block(finding: Finding, block: Block, first: BlockCohort) -> Finding:
    seat = first.cohort.seat
    return replace(
        finding,
        kernel=block.kernel.name,
        process=seat.process,
        device=seat.device,
        sm=seat.sm,
        block=first.cohort.block,
    )


def _places(lines: WaitLines, members: Sequence[BlockCohort]) -> tuple[Place, ...]:
    by_name = {str(place): place for place in (lines.of(member)[0] for member in members)}
    return tuple(by_name[name] for name in sorted(by_name))


def _place_of_wait(lines: WaitLines, member: BlockCohort) -> Place:
    return replace(lines.of(member)[0], pc=member.wait.pc if member.wait else member.cohort.pc)


def divergent_barrier(
    lines: WaitLines, block: Block, waiting: Sequence[BlockCohort], astray: Sequence[BlockCohort]
) -> BlockFinding:
    first, place = waiting[0], _place_of_wait(lines, waiting[0])
    present, absent = (threads_in(member.cohort for member in members) for members in (waiting, astray))
    elsewhere, have_left = _places(lines, astray), any(member.is_parted for member in astray)
    finding = Finding(
        "divergent-barrier",
        Severity.ERROR,
        facts.BarrierShort(place, first.cohort.block, block.kernel.block.volume, present, absent, elsewhere),
        claims=(
            derived(facts.LeftTheBarrier() if have_left else facts.NoPathToBarrier()),
            likely(facts.BarrierCannotOpen()),
        ),
        advice=(facts.StayForTheBarrier() if have_left else facts.MoveBarrierOutOfBranch(),),
        sure=Sure.DERIVED,
        place=place,
    )
    return BlockFinding(_in_block(finding, block, first), block, (block.kernel, place, present, absent, elsewhere))


def mask_mismatch(lines: WaitLines, block: Block, waiter: BlockCohort, astray: Sequence[BlockCohort]) -> BlockFinding:
    assert waiter.wait and waiter.wait.mask is not None
    named, place = waiter.wait.mask, _place_of_wait(lines, waiter)
    absent = named & sum(member.cohort.mask for member in astray)
    short = facts.CollectiveShort(place, named, waiter.cohort.mask, absent, _places(lines, astray))
    finding = Finding(
        "mask-mismatch",
        Severity.ERROR,
        short,
        claims=(derived(facts.NoPathToCollective()), likely(facts.CollectiveUndefined())),
        advice=(facts.NarrowTheMask(),),
        exhibits=(facts.LaneMasks(named, short.present),),
        sure=Sure.DERIVED,
        place=place,
        warp=waiter.cohort.seat.warp,
        lanes=tuple(bits(absent)),
    )
    return BlockFinding(_in_block(finding, block, waiter), block, (block.kernel, short))


def _told(roles: Sequence[Role]) -> list[Role]:
    # The waits that are worth a sentence, with the likeliest cause first: one that no one signals.
    waiting = [role for role in roles if role.wait and role.wait.kind not in _WITHIN_A_WARP]
    return sorted(waiting or [role for role in roles if role.wait], key=_blamelessness)[:_MOST_ROLES_TOLD]


def _blamelessness(role: Role) -> tuple[bool, bool]:
    kind = role.wait.kind if role.wait else None
    return kind in (WaitKind.BARRIER, WaitKind.CLUSTER_BARRIER), bool(role.releasers)


def _at_role(finding: Finding, role: Role) -> Finding:
    lane = role.first_lane
    return replace(
        finding,
        kernel=role.kernel.name,
        place=replace(role.place, pc=role.wait.pc if role.wait else None),
        inlined_at=role.callers,
        process=lane.process,
        device=lane.device,
        sm=lane.sm,
        block=role.blocks[0],
    )


def deadlock(
    block: Block, roles: Sequence[Role], stuck: Collection[BlockCohort], bystanders: Sequence[Role], is_settled: bool
) -> BlockFinding:
    """Describes a block's deadlock. `bystanders` are the roles of other blocks, which wait at the cluster's barrier."""
    told = _told([role for role in roles if role.stuck])
    kinds = {member.kind for member in stuck}
    claims = [derived(facts.RoleWaits(role)) if role.is_exact else likely(facts.RoleWaits(role)) for role in told]
    if exited := tuple(sorted(set(range(block.warp_count)) - {member.warp for member in block.members})):
        claims.append(seen(facts.WarpsExited(exited)))
    claims += [seen(facts.ClusterWaits(role)) for role in bystanders[:1]]
    claims += _about_mbarriers(stuck, is_settled)
    advice: list[Advice] = []
    if WaitKind.NAMED_BARRIER in kinds:
        advice.append(facts.MatchTheCount())
    if WaitKind.MBARRIER in kinds:
        advice.append(facts.MatchTheArrivals())
    finding = Finding(
        "block-deadlock",
        Severity.ERROR,
        facts.Deadlocked(block.stands_for[0], tuple(told)),
        claims=tuple(claims),
        advice=tuple(advice or [facts.BreakTheCycle()]),
        sure=Sure.LIKELY if is_settled or WaitKind.MBARRIER in kinds else Sure.DERIVED,
    )
    return BlockFinding(_at_role(finding, told[0]), block, tuple(role.likeness for role in told))


def _about_mbarriers(stuck: Collection[BlockCohort], is_settled: bool) -> list[Claim]:
    waiting = {member.wait.address: member for member in stuck if member.wait and member.kind is WaitKind.MBARRIER}
    counts = [
        facts.MbarrierCounts(member.wait, member.word) for member in waiting.values() if member.wait and member.word
    ]
    claims = [likely(fact) for fact in counts[:_MOST_ROLES_TOLD]]
    if waiting and not is_settled:
        claims.append(likely(facts.OneLookAtMbarriers()))
    return claims


def all_waiting(kernel: Kernel, roles: Sequence[Role]) -> Finding | None:
    """Describes a kernel in which every thread waits, though something may yet release it."""
    ours = [role for role in roles if role.kernel == kernel]
    if not ours:
        return None
    told = _told([role for role in ours if role.blocks == ours[0].blocks])
    external = tuple(kind for kind in ExternalReleaser if any(kind in role.external for role in ours))
    finding = Finding(
        "all-waiting",
        Severity.NOTE,
        facts.AllWaiting(kernel.name, tuple(told)),
        claims=(*(likely(facts.RoleWaits(role)) for role in told), likely(facts.OneLookCannotTell(external))),
        advice=(facts.LookAgain(),),
    )
    return _at_role(finding, told[0])
