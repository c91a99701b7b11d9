"""Groups the warps of a block by what they do, and says who could release each role."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from cudaview.analysis.hangs.block import Block, BlockCohort, WaitState, warps_of
from cudaview.analysis.hangs.code import Ahead, Reachability
from cudaview.analysis.hangs.lines import WaitLines
from cudaview.model.census import threads_in
from cudaview.model.program import Place
from cudaview.model.waits import ExternalReleaser, Releaser, Role, WaitKind


def roles_in(code: Reachability, lines: WaitLines, block: Block, stuck: Collection[BlockCohort]) -> list[Role]:
    """Groups a block's cohorts into roles, in the order of their warps."""
    alike: defaultdict[Hashable, list[BlockCohort]] = defaultdict(list)
    for member in block.members:
        wait = member.wait and member.wait._replace(pc=0)  # an unrolled loop has one wait at several PCs
        alike[wait, lines.of(member), member in stuck, member.wait_state is WaitState.OVER].append(member)
    teams = list(alike.values())
    return [_role(code, lines, block, team, teams, team[0] in stuck) for team in teams]


def _role(
    code: Reachability,
    lines: WaitLines,
    block: Block,
    team: list[BlockCohort],
    teams: list[list[BlockCohort]],
    stuck: bool,
) -> Role:
    first = team[0]
    place, *callers = lines.of(first)
    role = Role(
        block.kernel,
        tuple(block.stands_for),
        warps_of(team),
        threads_in(member.cohort for member in team),
        first.wait,
        place,
        first.cohort.first_lane,
        tuple(callers),
        stuck=stuck,
        is_over=bool(first.wait)
        and first.wait_state is WaitState.OVER
        and ExternalReleaser.ITSELF not in first.external,
    )
    if not first.wait or role.is_over:
        return role
    external = set() if stuck else set().union(*(member.external for member in team))
    signalling: defaultdict[Place, list[BlockCohort]] = defaultdict(list)
    for other in teams:
        if first.needs:
            if needed := [member for member in other if any(member in waiter.needs for waiter in team)]:
                signalling[lines.of(needed[0])[0]] += needed
        elif ExternalReleaser.ITSELF not in external and not _waits_alike(other[0], first):
            ahead = _signals_ahead(code, first, other[0])
            if ahead.found:
                later = [pc for pc in ahead.found if pc >= other[0].cohort.pc]
                signalling[lines.at(min(later or ahead.found))[0]] += other
            elif not ahead.is_whole:
                external.add(ExternalReleaser.UNREAD_CODE)
    releasers = tuple(Releaser(warps_of(members), place) for place, members in signalling.items())
    return replace(role, releasers=releasers, external=tuple(kind for kind in ExternalReleaser if kind in external))


def _signals_ahead(code: Reachability, waiter: BlockCohort, other: BlockCohort) -> Ahead:
    site, wait, own = waiter.site, waiter.wait, code.function(waiter.cohort.pc)
    assert site and wait
    ahead = code.ahead(other.cohort, lambda at: at.releases.aimed(site, wait) if at is own else frozenset())
    # An address is matched only within one function, and one that is not exact may yet be this one.
    is_here = waiter.cohort.returns == other.cohort.returns == ()
    unmatched = code.ahead(other.cohort, lambda at: at.releases.unmatched(wait))
    return ahead._replace(is_whole=ahead.is_whole and is_here and not unmatched.found)


def _waits_alike(other: BlockCohort, waiter: BlockCohort) -> bool:
    """Those that want the same lock, or that only wait for the waiter, are not named as its releasers."""
    is_rival = waiter.kind is other.kind is WaitKind.LOCK
    return other is waiter or is_rival or (waiter.kind is WaitKind.LOCK and other.kind is WaitKind.RECONVERGENCE)


def merged(roles_of_each_block: Iterable[Sequence[Role]]) -> tuple[Role, ...]:
    """Puts together the blocks whose roles are the same. The address and parity shown are those of the first."""
    alike: defaultdict[Hashable, list[Sequence[Role]]] = defaultdict(list)
    for roles in roles_of_each_block:
        if any(role.wait for role in roles):
            alike[tuple(role.likeness for role in roles)].append(roles)
    table = []
    for same in sorted(alike.values(), key=lambda same: not any(role.stuck for role in same[0])):
        first = min(same, key=lambda roles: roles[0].blocks[0].in_order)
        blocks = sorted({block for roles in same for block in roles[0].blocks}, key=lambda block: block.in_order)
        table += [replace(role, blocks=tuple(blocks)) for role in first]
    return tuple(table)
