"""Whether a thread that stands at a barrier still waits there.

A barrier that has just opened looks like one that never will. So it is taken to hold only if the driver says so, or
if some thread that it needs cannot have come to it yet.
"""

from __future__ import annotations

from collections.abc import Mapping

from cudaview.analysis.hangs.block import Block, BlockCohort, WaitState
from cudaview.analysis.hangs.code import FunctionCode, Reachability
from cudaview.analysis.hangs.sites import BLOCK_BARRIERS, PcPosition, WaitSite
from cudaview.binary.sass.barriers import named_values
from cudaview.binary.sass.registers import read, written
from cudaview.model.gpu import LANES
from cudaview.model.program import SASS_BYTES
from cudaview.model.waits import Wait, WaitKind

Registers = Mapping[str, int]


def _skipping_branch(function: FunctionCode, site: WaitSite, pc: int) -> int | None:
    """The one branch that leads round a barrier to the instructions just after it."""
    between = range(site.pc + SASS_BYTES, pc + SASS_BYTES, SASS_BYTES)
    branches = [branch for target in between for branch in function.cfg.jumps_to.get(target, ())]
    return branches[0] if len(branches) == 1 and branches[0] < site.pc else None


def registers_needed(function: FunctionCode, site: WaitSite, pc: int) -> set[str]:
    branch = _skipping_branch(function, site, pc)
    return {name for at in (site.pc, branch) if at for name in read(function.cfg[at])}


def _as_they_were(function: FunctionCode, earlier: int, pc: int, registers: Registers) -> Registers:
    """The registers that no instruction has changed between an earlier one and a PC."""
    changed = {name for at in range(earlier, pc, SASS_BYTES) for name in written(function.cfg[at])}
    return {name: value for name, value in registers.items() if name not in changed}


def _guard_held(function: FunctionCode, earlier: int, pc: int, registers: Registers) -> bool | None:
    guard = function.cfg[earlier].guard
    return guard.holds(_as_they_were(function, earlier, pc, registers)) if guard else True


def has_arrived(function: FunctionCode, site: WaitSite, pc: int, registers: Registers) -> bool | None:
    """Whether a thread takes part in the barrier at which it stands, and has not been led round it. None if unsure."""
    cfg, takes_part = function.cfg, _guard_held(function, site.pc, pc, registers)
    if site.position is not PcPosition.PAST or takes_part is False or function.dominates(site.pc, pc):
        return takes_part
    branch = _skipping_branch(function, site, pc)
    if branch is None or not cfg[branch].guard or len(cfg.after_if_taken(branch)) > 1:
        return None
    was_taken = _guard_held(function, branch, pc, registers)
    return None if was_taken is None else not was_taken and takes_part


def barrier_wait(function: FunctionCode, site: WaitSite, pc: int, registers: Registers) -> Wait:
    """Reads a barrier's id and count, which are numbers or lie in registers."""
    operands = named_values(function.cfg[site.pc])
    known = {"RZ": 0, **_as_they_were(function, min(site.pc, pc), max(site.pc, pc), registers)}
    barrier, count, *_ = *(known.get(name) if isinstance(name, str) else name for name in operands), None, None
    if operands[:1] == operands[1:2] and isinstance(next(iter(operands), 0), str):  # one register holds both
        count = count and count >> 16
        barrier = barrier if count else None
    return Wait(site.kind, site.pc, barrier=None if barrier is None else barrier & 0xF, threads=count or None)


class Barriers:
    """Judges the barriers of one block."""

    def __init__(self, code: Reachability, block: Block) -> None:
        self._code, self._block = code, block

    def hold(self, member: BlockCohort, wait: Wait) -> WaitState:
        """Tells from the code alone whether a barrier still holds a cohort that has arrived."""
        if wait.kind is WaitKind.NAMED_BARRIER:
            return self._of_named(member, wait)
        if wait.kind is WaitKind.CLUSTER_BARRIER:
            return WaitState.DOUBTFUL  # only the whole kernel can tell
        absent = self.absent(member, wait)
        if not absent or any(self._is_beyond(other, member, wait) for other in absent):
            return WaitState.OVER
        is_coming = member.site and member.site.pc == wait.pc and member.site.position is PcPosition.BEFORE
        if is_coming or not all(self._may_have_arrived(other, member, wait) for other in absent):
            return WaitState.HOLDS
        return WaitState.DOUBTFUL

    def absent(self, member: BlockCohort, wait: Wait) -> list[BlockCohort]:
        """The cohorts that are not at the same barrier. Those that have exited count as arrived."""
        return [other for other in self._block.members if other is not member and not _meets(other, member, wait)]

    def _is_beyond(self, other: BlockCohort, member: BlockCohort, wait: Wait) -> bool:
        """Whether a thread has been through this barrier, which is run only once, so that it has opened."""
        if other.cohort.returns != () or member.cohort.returns != ():
            return False
        function = self._code.function(member.cohort.pc)
        is_in_a_loop = function.leads(frozenset({wait.pc + SASS_BYTES}), wait.pc)
        is_guarded = function.cfg[wait.pc].guard
        return not is_in_a_loop and not is_guarded and function.dominates(wait.pc, other.cohort.pc)

    def _may_have_arrived(self, other: BlockCohort, member: BlockCohort, wait: Wait) -> bool:
        """Whether a thread can have come from this barrier, or from one in another branch that pairs with it."""
        fork = self._code.fork(member.cohort, wait.pc, other.cohort)
        if not fork:
            return True
        function = fork.function
        partners = function.releases.barriers(wait.barrier) | function.cfg.named("CALL")
        partners -= self._code.skipped(other.cohort) if partners & function.guarded_barriers else set()
        if wait.kind is WaitKind.BARRIER:  # one that every thread must pass first paired with itself
            partners = frozenset(pc for pc in partners if not function.dominates(pc, fork.ours))
        return function.leads(partners, fork.theirs)

    def _of_named(self, member: BlockCohort, wait: Wait) -> WaitState:
        # It counts whole warps. One that only arrives, or that has exited, may have been counted already.
        if wait.threads is None or wait.barrier is None:
            return WaitState.DOUBTFUL
        members, absent = self._block.members, self.absent(member, wait)
        counted = {other.warp for other in members if other not in absent}
        if LANES * len(counted) >= wait.threads:
            is_split = any(other.warp == member.warp for other in absent)
            return WaitState.DOUBTFUL if is_split else WaitState.OVER
        counted |= {other.warp for other in absent if self._may_have_arrived(other, member, wait)}
        exited = sorted(set(range(self._block.warp_count)) - {other.warp for other in members})
        while LANES * len(counted) < wait.threads <= LANES * (len(counted) + len(exited)):
            warp = exited.pop()
            if self._can_run_barrier(warp, member, wait):
                counted.add(warp)
        return WaitState.HOLDS if LANES * len(counted) < wait.threads else WaitState.DOUBTFUL

    def _can_run_barrier(self, warp: int, member: BlockCohort, wait: Wait) -> bool:
        """Whether the branches on the thread's index let a warp come to a barrier with this id."""
        if member.cohort.returns != ():
            return True
        function = self._code.function(member.cohort.pc)
        reachable = function.by_thread_id(self._block.kernel, warp).reachable()
        wanted = function.releases.barriers(wait.barrier) | function.cfg.named("CALL")
        return reachable is None or not reachable.isdisjoint(wanted)


def _meets(other: BlockCohort, member: BlockCohort, wait: Wait) -> bool:
    if not other.site or not other.wait or other.kind not in BLOCK_BARRIERS:
        return False
    positions = {found.site.position for found in (other, member) if found.site}
    if other.warp == member.warp and positions == {PcPosition.BEFORE} and other.wait.pc != wait.pc:
        return False  # the lanes of a warp must meet at the very same WARPSYNC
    return None in (other.wait.barrier, wait.barrier) or other.wait.barrier == wait.barrier
