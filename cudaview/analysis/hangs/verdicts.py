"""Why a kernel may hang. A verdict needs the code to show that no one can come: slow threads get none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cudaview.analysis.hangs import findings, roles
from cudaview.analysis.hangs.block import Block, BlockCohort, WaitState
from cudaview.analysis.hangs.code import FunctionCode
from cudaview.analysis.hangs.deadlock import can_arrive_or_exit, stuck_in
from cudaview.analysis.hangs.findings import BlockFinding
from cudaview.analysis.hangs.lines import WaitLines
from cudaview.analysis.hangs.releases import signals_globally
from cudaview.analysis.hangs.sites import PcPosition
from cudaview.analysis.hangs.survey import Survey
from cudaview.model.census import threads_in
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.model.gpu import Kernel
from cudaview.model.waits import ExternalReleaser, Role, WaitKind

MOST_VERDICTS = 20
# A barrier is simply divergent if the absent threads are in one of these, or in an endless loop.
_ASTRAY_IN = (None, WaitKind.POLL, WaitKind.LOCK, WaitKind.BARRIER, WaitKind.RECONVERGENCE)


class Verdicts(NamedTuple):
    findings: tuple[Finding, ...]
    roles: tuple[Role, ...]


class BlockVerdicts:
    def __init__(self, survey: Survey, lines: WaitLines) -> None:
        self._survey, self._code, self._lines = survey, survey.code, lines

    def at_this_moment(self) -> Verdicts:
        def holds(member: BlockCohort) -> bool:
            return member.wait_state is WaitState.HOLDS and member.external <= {ExternalReleaser.CLUSTER}

        verdicts = self._verdicts(holds, is_settled=False)
        judged = {finding.kernel for finding in errors(verdicts.findings)}
        idle = [kernel for kernel in self._survey.kernels if kernel.name not in judged and self._survey.is_idle(kernel)]
        notes = [findings.all_waiting(kernel, verdicts.roles) for kernel in idle]
        return verdicts._replace(findings=(*verdicts.findings, *filter(None, notes)))

    def if_nothing_moves(self) -> Verdicts:
        """What a second look that finds the same would show: no copy is in flight, and no barrier has just opened."""

        def holds(member: BlockCohort) -> bool:
            return member.wait_state is not WaitState.OVER and member.external <= {
                ExternalReleaser.CLUSTER,
                ExternalReleaser.COPY,
            }

        return self._verdicts(holds, is_settled=True)

    def _verdicts(self, holds: Callable[[BlockCohort], bool], is_settled: bool) -> Verdicts:
        cases, table = defaultdict(list), list[list[Role]]()
        for kernel in self._survey.kernels:
            stuck_of = self._stuck_in_kernel(kernel, holds)
            roles_of = {block: roles.roles_in(self._code, self._lines, block, stuck_of[block]) for block in stuck_of}
            bystanders = [block for block, stuck in stuck_of.items() if stuck and _only_wait_for_cluster(stuck)]
            waiting_too = roles.merged(roles_of[block] for block in bystanders)
            for block, stuck in stuck_of.items():
                found = [*self._mask_mismatches(block), *self._divergent_barrier(block)]
                if stuck and not found and block not in bystanders:
                    found = [findings.deadlock(block, roles_of[block], stuck, waiting_too, is_settled)]
                for case in found:
                    cases[case.likeness].append(case)
            table += roles_of.values()
        merged = sorted(map(findings.merged, cases.values()), key=lambda finding: -finding.count)
        return Verdicts(worst_first(merged)[:MOST_VERDICTS], roles.merged(table))

    def _stuck_in_kernel(self, kernel: Kernel, holds: Callable[[BlockCohort], bool]) -> dict[Block, list[BlockCohort]]:
        # Some waits count only while the rest of the kernel stands still too.
        classes = [alike for alike in self._survey.classes if alike.kernel == kernel]
        stuck = {block: stuck_in(self._code, block, holds) for alike in classes for block in alike.examined}
        # A block that is at work may signal the others of its cluster, and shows that mbarriers' words may be stale.
        is_seen = all(alike.is_uniform and (alike.examined or alike.all_wait) for alike in classes)
        all_stuck = is_seen and all(len(members) == len(block.members) for block, members in stuck.items())
        all_stuck = all_stuck and not all(map(_only_wait_for_cluster, stuck.values()))
        none_advances = is_seen and all(members or block.is_idle for block, members in stuck.items())

        def still_holds(member: BlockCohort) -> bool:
            if ExternalReleaser.CLUSTER in member.external:
                return all_stuck and holds(member)
            return holds(member) and (none_advances or member.kind is not WaitKind.MBARRIER)

        return {block: members and stuck_in(self._code, block, still_holds) for block, members in stuck.items()}

    # Threads that have gone another way

    @cached_property
    def _unhelped(self) -> dict[Block, list[BlockCohort]]:
        """The cohorts that stay where they are, unless the host or another GPU sets a flag."""

        def holds(member: BlockCohort) -> bool:
            waits = member.wait_state is WaitState.HOLDS or member.kind is WaitKind.RECONVERGENCE
            return waits and member.external <= {ExternalReleaser.ELSEWHERE}

        return {block: stuck_in(self._code, block, holds) for block in self._survey.blocks}

    @cached_property
    def _some_block_may_signal(self) -> bool:
        free = [
            member.cohort for block, stuck in self._unhelped.items() for member in block.members if member not in stuck
        ]
        unseen = (alike for alike in self._survey.classes if not alike.examined or not alike.is_uniform)
        free += [cohort for alike in unseen for cohort in alike.blocks[0]]
        distinct = {(cohort.pc, cohort.returns): cohort for cohort in free}.values()
        return any(self._code.may_reach(cohort, lambda at: at.cfg.where(signals_globally)) for cohort in distinct)

    def _stays_away(self, block: Block, member: BlockCohort) -> bool:
        if member not in self._unhelped[block]:
            return not member.wait and not can_arrive_or_exit(self._code, member)
        return all(self._stays_put(other) for other in (member, *member.needs))

    def _stays_put(self, member: BlockCohort) -> bool:
        return ExternalReleaser.ELSEWHERE not in member.external or not self._some_block_may_signal

    def _divergent_barrier(self, block: Block) -> Iterator[BlockFinding]:
        sites = defaultdict(list)
        for member in self._unhelped[block]:
            if member.wait and member.kind is WaitKind.BARRIER:
                sites[member.wait.pc, member.cohort.returns].append(member)
        if not sites:
            return
        waiting = max(sites.values(), key=lambda members: threads_in(member.cohort for member in members))
        absent = list(dict.fromkeys(other for member in waiting for other in member.needs))
        astray = [other for other in absent if self._stays_away(block, other) and not self._may_come(other, waiting)]
        causes = [cause for other in astray for cause in (other, *other.needs) if cause not in waiting]
        if astray and all(cause.kind in _ASTRAY_IN or cause.is_parted for cause in causes):
            yield findings.divergent_barrier(self._lines, block, waiting, astray)

    def _may_come(self, member: BlockCohort, waiting: Sequence[BlockCohort]) -> bool:
        # Lanes of one warp must meet at the very same instruction. For another warp, any barrier may do.
        first = waiting[0]
        if member.is_parted:
            return False
        if first.wait and first.cohort.returns == () and any(other.warp == member.warp for other in waiting):
            if member.site and member.site.position is PcPosition.BEFORE:
                return member.site.pc == first.wait.pc
            barrier = frozenset({first.wait.pc})
            return self._code.may_reach(member.cohort, lambda function: barrier, past_barriers=False)
        return self._code.may_reach(member.cohort, lambda function: function.releases.barriers(None))

    def _mask_mismatches(self, block: Block) -> Iterator[BlockFinding]:
        for member in self._unhelped[block]:
            if member.kind is WaitKind.WARP_COLLECTIVE and not member.is_parted:
                astray = [other for other in member.needs if self._misses_collective(block, other)]
                if astray:
                    yield findings.mask_mismatch(self._lines, block, member, astray)

    def _misses_collective(self, block: Block, member: BlockCohort) -> bool:
        def collectives(function: FunctionCode) -> frozenset[int]:
            sites = filter(None, map(function.sites.at, function.cfg.named("WARPSYNC")))
            return frozenset(site.pc for site in sites if site.kind is WaitKind.WARP_COLLECTIVE)

        if not self._stays_away(block, member):
            return False
        return member.kind is WaitKind.BARRIER or not self._code.may_reach(member.cohort, collectives, False)


def _only_wait_for_cluster(members: Sequence[BlockCohort]) -> bool:
    return all(member.kind in (WaitKind.CLUSTER_BARRIER, WaitKind.RECONVERGENCE) for member in members)
