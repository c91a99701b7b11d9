"""Which waits of a block can never end: those whose every releaser is in such a wait too."""

from __future__ import annotations

from collections.abc import Callable, Collection

from cudaview.analysis.hangs.block import Block, BlockCohort
from cudaview.analysis.hangs.code import Reachability
from cudaview.analysis.hangs.sites import BLOCK_BARRIERS
from cudaview.model.gpu import LANES
from cudaview.model.waits import WaitKind


def stuck_in(code: Reachability, block: Block, holds: Callable[[BlockCohort], bool]) -> list[BlockCohort]:
    """Finds the cohorts of a block whose waits can never end.

    `holds` says whether to take a wait as one that only the block's own threads can end.
    """
    stuck = [member for member in block.members if member.wait and holds(member)]
    while True:
        free = [member for member in block.members if member not in stuck]
        still = [member for member in stuck if not _can_be_released(code, block, member, free)]
        if len(still) == len(stuck):
            return stuck
        stuck = still


def _can_be_released(code: Reachability, block: Block, member: BlockCohort, free: Collection[BlockCohort]) -> bool:
    wait = member.wait
    assert wait
    if member.needs:
        return all(other in free and can_arrive_or_exit(code, other) for other in member.needs)
    if wait.threads == LANES * block.warp_count and free:  # a GPU may count their exits, as it does with no count
        return True
    # While this cohort waits, no barrier of the whole block can open, unless it has arrived at one.
    past_barriers = wait.kind in BLOCK_BARRIERS or bool(code.candidates(member.cohort.pc).behind)
    if wait.kind is WaitKind.CLUSTER_BARRIER:
        return bool(free)
    return any(
        code.may_reach(other.cohort, lambda function: function.releases.possible(wait), past_barriers) for other in free
    )


def can_arrive_or_exit(code: Reachability, member: BlockCohort) -> bool:
    """Says whether a cohort can still come to a barrier or end.

    False only for a cohort in a loop that has no way out.
    """
    return code.may_reach(member.cohort, lambda function: function.cfg.named("BAR", "WARPSYNC", "EXIT", "BPT"))
