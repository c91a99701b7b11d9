"""Learns what each cohort of one block waits on, and whether that wait still holds."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.analysis.hangs import barriers
from cudaview.analysis.hangs.block import Block, BlockCohort, WaitState
from cudaview.analysis.hangs.code import Reachability
from cudaview.analysis.hangs.sites import PcPosition, WaitSite
from cudaview.binary.sass.barriers import barrier_kind, lane_mask
from cudaview.model.census import Cohort
from cudaview.model.gpu import LANES, Kernel
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Unknown
from cudaview.model.waits import ExternalReleaser, Wait, WaitKind

_END_BY_THEMSELVES = (WaitKind.SLEEP, WaitKind.ASYNC_COPY, WaitKind.TENSOR_CORE)


def examined(state: GpuState, code: Reachability, kernel: Kernel, cohorts: Sequence[Cohort]) -> Block:
    slots = sorted({cohort.seat.warp for cohort in cohorts})
    members = [
        BlockCohort(cohort, slots.index(cohort.seat.warp) if cohort.base is None else cohort.base // LANES)
        for cohort in cohorts
    ]
    block = Block(kernel, sorted(members, key=lambda member: member.warp), [cohorts[0].block])
    _Examination(state, code, block).run()
    return block


class _Examination:
    def __init__(self, state: GpuState, code: Reachability, block: Block) -> None:
        self._state, self._code, self._block = state, code, block
        self._barriers = barriers.Barriers(code, block)
        self._registers = self._read_registers()

    def _read_registers(self) -> dict[BlockCohort, barriers.Registers]:
        """Those that barriers and collectives name. Most name none."""
        needs = {}
        for member in self._block.members:
            pc = member.cohort.pc
            function, sites = self._code.function(pc), filter(None, self._code.candidates(pc))
            names = {name for site in sites if not site.loop for name in barriers.registers_needed(function, site, pc)}
            if names:
                needs[member] = names
        lanes = [member.cohort.first_lane for member in needs]
        values = self._state.registers(lanes, set().union(*needs.values())) if needs else {}
        return {member: values.get(member.cohort.first_lane, {}) for member in self._block.members}

    def run(self) -> None:
        members = self._block.members
        for member in members:
            here, behind = self._code.candidates(member.cohort.pc)
            self._place(member, here or behind)
        for member in members:
            self._prefer_barrier_behind(member)
        self._judge_barriers([member for member in members if self._is_at_barrier(member)])
        if retrying := {member: member.site.loop for member in members if member.site and member.site.loop}:
            from cudaview.analysis.hangs.retries import Retries  # most dumps never need an instruction's meaning

            Retries(self._state, self._code, self._block).judge(retrying)
        for member in members:
            if member.kind is WaitKind.WARP_COLLECTIVE:
                self._judge_collective(member)
            elif member.kind is WaitKind.EARLIER_KERNEL:
                member.wait_state, member.external = WaitState.DOUBTFUL, {ExternalReleaser.ELSEWHERE}
            elif member.kind in _END_BY_THEMSELVES:
                member.external.add(ExternalReleaser.ITSELF)
        for member in members:
            if member.kind is WaitKind.RECONVERGENCE:
                self._judge_reconvergence(member)
            elif member.site and member.site.position is PcPosition.PAST and member.wait_state is WaitState.OVER:
                member.set_to_work()

    def _is_at_barrier(self, member: BlockCohort) -> bool:
        site = member.site
        return bool(site and barrier_kind(self._code.function(member.cohort.pc).cfg[site.pc]))

    def _has_arrived(self, member: BlockCohort, site: WaitSite) -> bool | None:
        pc = member.cohort.pc
        return barriers.has_arrived(self._code.function(pc), site, pc, self._registers[member])

    def _barrier_wait(self, member: BlockCohort, site: WaitSite) -> Wait:
        pc = member.cohort.pc
        return barriers.barrier_wait(self._code.function(pc), site, pc, self._registers[member])

    def _place(self, member: BlockCohort, site: WaitSite | None) -> None:
        if not site or (site.position is PcPosition.PAST and self._has_arrived(member, site) is False):
            return
        member.site = site
        member.wait = self._barrier_wait(member, site) if self._is_at_barrier(member) else Wait(site.kind, site.pc)

    def _prefer_barrier_behind(self, member: BlockCohort) -> None:
        # A PC on one wait can be just past a barrier too. If that barrier has not opened, the thread is there.
        here, behind = self._code.candidates(member.cohort.pc)
        if not here or not behind:
            return
        has_arrived = self._has_arrived(member, behind)
        hold = self._barriers.hold(member, self._barrier_wait(member, behind))
        if here.position is PcPosition.BEFORE and not self._block.warp_of(member):  # a WARPSYNC holds no whole warp
            is_behind = has_arrived is not False and hold is not WaitState.OVER
        elif has_arrived:
            is_behind = hold is WaitState.HOLDS or (bool(here.loop) and self._is_blocked(member))
        else:
            is_behind = False
        if is_behind:
            self._place(member, behind)

    def _is_blocked(self, member: BlockCohort) -> bool:
        return self._state.blocked([member.cohort.first_lane]) == [True]

    def _judge_barriers(self, members: Sequence[BlockCohort]) -> None:
        for member in members:
            assert member.site and member.wait
            arrived = self._has_arrived(member, member.site)
            member.wait_state = self._barriers.hold(member, member.wait)
            if not arrived and member.wait_state is WaitState.HOLDS:
                member.wait_state = WaitState.DOUBTFUL
            if member.kind is WaitKind.BARRIER:
                member.needs = self._barriers.absent(member, member.wait)
            elif member.kind is WaitKind.CLUSTER_BARRIER:
                member.external.add(ExternalReleaser.CLUSTER)
        self._ask_driver([member for member in members if member.wait_state is WaitState.DOUBTFUL])

    def _ask_driver(self, doubtful: Sequence[BlockCohort]) -> None:
        answers = self._state.blocked([member.cohort.first_lane for member in doubtful]) if doubtful else ()
        for member, is_blocked in zip(doubtful, answers, strict=True):
            if not isinstance(is_blocked, Unknown):
                member.wait_state = WaitState.HOLDS if is_blocked else WaitState.OVER

    def _judge_collective(self, member: BlockCohort) -> None:
        # Lanes that have exited are not waited for, and lanes may meet at two different collectives.
        assert member.wait
        cohort = member.cohort
        operand = lane_mask(self._code.function(cohort.pc).cfg[cohort.pc])
        mask = self._registers[member].get(operand) if isinstance(operand, str) else operand
        member.wait = member.wait._replace(mask=mask)
        others = [other for other in self._block.warp_of(member) if other.kind is not WaitKind.WARP_COLLECTIVE]
        member.needs = [other for other in others if mask is None or other.cohort.mask & mask]
        if member.needs:
            is_sure = mask is not None and not all(self._has_passed(other, member) for other in member.needs)
            member.wait_state = WaitState.HOLDS if is_sure else WaitState.DOUBTFUL
            member.is_parted = is_sure and all(self._has_skipped_its_barrier(member, other) for other in member.needs)

    def _has_skipped_its_barrier(self, member: BlockCohort, other: BlockCohort) -> bool:
        # The others would come straight to this collective, so it is their barrier that is in the branch.
        fork = self._code.fork(member.cohort, member.cohort.pc, other.cohort)
        if not fork or not other.site or other.kind is not WaitKind.BARRIER or fork.theirs != other.cohort.pc:
            return False
        cfg = fork.function.cfg  # a collective has a second form, for a warp that is whole
        ahead = (
            cfg.reached(other.site.pc + SASS_BYTES, cfg.named("SHFL", "VOTE", "MATCH", "REDUX") | {fork.ours})
            or frozenset()
        )
        return fork.ours in ahead and ahead.isdisjoint(fork.function.block_barriers)

    def _has_passed(self, other: BlockCohort, member: BlockCohort) -> bool:
        fork = self._code.fork(member.cohort, member.cohort.pc, other.cohort)
        return not fork or fork.function.dominates(fork.ours, fork.theirs)

    def _judge_reconvergence(self, member: BlockCohort) -> None:
        # It counts as a wait only while the other lanes wait too. A GPU lets it go on if those yield.
        here = frozenset({member.cohort.pc})
        others = [other for other in self._block.warp_of(member) if other.cohort.pc != member.cohort.pc]
        coming = [other for other in others if self._code.may_reach(other.cohort, lambda function: here)]
        member.needs = [
            other for other in coming if other.wait_state is not WaitState.OVER and other.kind is not member.kind
        ]
        if left_behind := [other for other in others if self._is_left_at_a_barrier(other, member)]:
            member.is_parted, member.needs = True, left_behind
            for each in (member, *left_behind):
                each.wait_state = WaitState.HOLDS
                each.needs = each.needs or [member]
        elif not member.needs:
            member.set_to_work()
        else:
            member.wait_state = WaitState.HOLDS if any(map(self._never_yields, member.needs)) else WaitState.DOUBTFUL

    def _is_left_at_a_barrier(self, other: BlockCohort, member: BlockCohort) -> bool:
        # A warp runs a barrier as one, so lanes that are already where the branch ends cannot have been through it.
        function, site = self._code.function(member.cohort.pc), other.site
        if (
            not site
            or other.kind is not WaitKind.BARRIER
            or member.cohort.returns is None
            or other.cohort.returns != member.cohort.returns
        ):
            return False
        is_there = site.position is not PcPosition.PAST or self._has_arrived(other, site)
        return (
            bool(is_there) and site.pc in function.block_barriers and function.holds_inside(member.cohort.pc, site.pc)
        )

    def _never_yields(self, member: BlockCohort) -> bool:
        cfg, loop = self._code.function(member.cohort.pc).cfg, member.site and member.site.loop
        return bool(loop and (loop.kind is WaitKind.MBARRIER or loop.body.isdisjoint(cfg.named("YIELD"))))
