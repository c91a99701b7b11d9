"""The waits of a whole GPU. Most blocks of a kernel are in the very same state, so only a few are examined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from cudaview.analysis.hangs.block import Block, WaitState
from cudaview.analysis.hangs.code import Reachability
from cudaview.analysis.hangs.examine import examined
from cudaview.analysis.hangs.sites import WaitSite
from cudaview.model.census import Census, Cohort
from cudaview.model.gpu import Dim3, Kernel, LaneState
from cudaview.model.state import GpuState
from cudaview.model.waits import Wait, WaitKind

MOST_EXAMINED = 48  # blocks
_MOST_BUSY_EXAMINED = 12  # of those, blocks in which some thread is at work
_SAMPLE = 4  # blocks from the start of a set of equal ones, which covers a cluster, and as many from the rest


@dataclass
class AlikeBlocks:
    """Blocks whose threads stand at the same waits."""

    kernel: Kernel
    all_wait: bool
    any_waits: bool
    blocks: list[list[Cohort]] = field(default_factory=list)
    examined: list[Block] = field(default_factory=list)  # the first block, and then any others of a sample
    is_uniform: bool = True  # the sample agreed

    @property
    def is_idle(self) -> bool:
        return self.all_wait and self.is_uniform and all(block.is_idle for block in self.examined)


class Survey:
    def __init__(self, state: GpuState, census: Census) -> None:
        self.code = Reachability(state, census)
        self._state, self._census = state, census
        self._wait_keys = {pc: self._wait_key(pc) for pc in {cohort.pc for cohort in census.cohorts}}
        self.states: dict[tuple[int, Dim3], Hashable] = {}  # of each block, by its kernel and index
        self.is_whole = True  # no block has faulted, or is of a kernel that is not known
        self.classes = self._classes()
        self._examine()
        self._settle_cluster_barriers()

    @property
    def blocks(self) -> list[Block]:
        return [block for alike in self.classes for block in alike.examined]

    @property
    def kernels(self) -> list[Kernel]:
        return sorted({alike.kernel for alike in self.classes}, key=lambda kernel: kernel.id)

    def is_idle(self, kernel: Kernel) -> bool:
        """Whether every thread of a kernel is in a wait that is not known to be over."""
        return self.is_whole and all(alike.is_idle for alike in self.classes if alike.kernel == kernel)

    def _site(self, pc: int) -> WaitSite | None:
        here, behind = self.code.candidates(pc)
        return here or behind

    def _wait_key(self, pc: int) -> Hashable:
        # The same for all the PCs of one wait.
        site = self._site(pc)
        return (site.pc, site.position) if site else pc

    def _classes(self) -> list[AlikeBlocks]:
        # A faulted warp that has exited would look like an early exit.
        lost_sms = {(trap.device, trap.sm) for trap in self._state.traps() if trap.warp is None}
        blocks = defaultdict(list)
        for cohort in self._census.cohorts:
            blocks[cohort.kernel, cohort.block].append(cohort)
        classes: dict[Hashable, AlikeBlocks] = {}
        for (kernel_id, index), cohorts in blocks.items():
            kernel, seat = self._census.kernels.get(kernel_id), cohorts[0].seat
            is_lost = (seat.device, seat.sm) in lost_sms or (None, None) in lost_sms
            if not kernel or is_lost or any(cohort.state is LaneState.FAULTED for cohort in cohorts):
                self.is_whole = False
                continue
            masks: defaultdict[Hashable, int] = defaultdict(int)
            for cohort in cohorts:
                masks[cohort.base, self._wait_keys[cohort.pc], cohort.returns] |= cohort.mask
            key = self.states[kernel_id, index] = (kernel_id, frozenset(masks.items()))
            if key not in classes:
                sites = [self._site(cohort.pc) for cohort in cohorts]
                classes[key] = AlikeBlocks(kernel, all(sites), any(sites))
            classes[key].blocks.append(cohorts)
        for alike in classes.values():
            alike.blocks.sort(key=lambda cohorts: cohorts[0].block.in_order)
        return sorted(classes.values(), key=_priority)

    def _examine(self) -> None:
        spent = busy = 0
        for alike in self.classes:
            busy += not alike.all_wait
            if not alike.any_waits or spent >= MOST_EXAMINED or busy > _MOST_BUSY_EXAMINED:
                continue
            first = examined(self._state, self.code, alike.kernel, alike.blocks[0])
            sample = _sample(len(alike.blocks)) if first.is_idle else [0]
            others = [examined(self._state, self.code, alike.kernel, alike.blocks[number]) for number in sample[1:]]
            alike.is_uniform = all(_outcome(other) == _outcome(first) for other in others)
            alike.examined = [first, *others]
            if alike.is_uniform:
                first.stands_for += [cohorts[0].block for n, cohorts in enumerate(alike.blocks) if n not in sample]
            spent += len(sample)

    def _settle_cluster_barriers(self) -> None:
        # A cluster's barrier has not opened, if some thread of the kernel cannot have come to it yet.
        for kernel in self.kernels:
            members = [member for block in self.blocks if block.kernel == kernel for member in block.members]
            waiting = [member for member in members if member.kind is WaitKind.CLUSTER_BARRIER]
            if waiting and not all(self._is_past_an_arrival(member.cohort) for member in members):
                for member in waiting:
                    if member.wait_state is WaitState.DOUBTFUL:
                        member.wait_state = WaitState.HOLDS

    def _is_past_an_arrival(self, cohort: Cohort) -> bool:
        function = self.code.function(cohort.pc)
        return cohort.returns != () or function.leads(function.cfg.named("UCGABAR_ARV", "CALL"), cohort.pc)

    def marked(self) -> list[Cohort]:
        """The census's cohorts, with each that waits in the waiting state."""
        plain = {pc: self._evident_wait(pc) for pc in self._wait_keys}
        found: dict[tuple[int, Dim3], dict[Hashable, Wait | None]] = {}
        for alike in self.classes:
            for block in alike.examined:
                waits: dict[Hashable, Wait | None] = {
                    (member.cohort.base, self._wait_keys[member.cohort.pc]): member.wait and member.wait.bare
                    for member in block.members
                }
                found |= dict.fromkeys(((alike.kernel.id, index) for index in block.stands_for), waits)
        cohorts = []
        for cohort in self._census.cohorts:
            wait = plain[cohort.pc]
            if in_block := found.get((cohort.kernel, cohort.block)):
                wait = in_block.get((cohort.base, self._wait_keys[cohort.pc]), wait)
            is_marked = wait and cohort.state is not LaneState.FAULTED
            cohorts.append(cohort.waiting_in(wait) if wait and is_marked else cohort)
        return cohorts

    def _evident_wait(self, pc: int) -> Wait | None:
        """What to say of a thread whose block has not been examined."""
        site = self._site(pc)
        if not site or site.kind is WaitKind.RECONVERGENCE:
            return None
        is_sure = self.code.candidates(pc).here or self.code.function(pc).dominates(site.pc, pc)
        return Wait(site.kind, site.pc) if is_sure else None


def _priority(alike: AlikeBlocks) -> tuple[object, ...]:
    return not alike.all_wait, -len(alike.blocks), alike.kernel.id, alike.blocks[0][0].block.in_order


def _sample(count: int) -> Sequence[int]:
    rest = range(_SAMPLE, count)
    return [*range(min(count, _SAMPLE)), *rest[:: -max(1, -(-len(rest) // _SAMPLE))]]


def _outcome(block: Block) -> set[Hashable]:
    return {(member.warp, member.kind, member.wait_state, frozenset(member.external)) for member in block.members}
