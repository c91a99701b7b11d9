"""Whether a thread in a retry loop would find its wait over, were it to look now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cudaview.analysis.hangs.block import Block, BlockCohort, WaitState
from cudaview.analysis.hangs.code import FunctionCode, Reachability
from cudaview.analysis.hangs.loops import RetryLoop
from cudaview.analysis.hangs.releases import MBARRIER_SIGNALS, signals_globally
from cudaview.analysis.hangs.replay import Outcome, Replay, Replayed, inputs
from cudaview.binary.sass.accesses import access_of
from cudaview.model.c_types import pointee_size
from cudaview.model.census import threads_in
from cudaview.model.gpu import LaneSeat, bits
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import GpuState, Read, Unknown
from cudaview.model.waits import IN_BLOCK, ExternalReleaser, MbarrierWord, Wait, WaitKind

_MOST_WORDS = 32
_NEAR_ARGUMENT = 1 << 16  # bytes past a pointer, within which a flag is named by it


class Retries:
    """Judges the retry loops of one block."""

    def __init__(self, state: GpuState, code: Reachability, block: Block) -> None:
        self._state, self._code, self._block = state, code, block
        self._lane = block.members[0].cohort.first_lane
        self._windows = state.windows(self._lane.warp_seat)
        self._read: dict[Read, bytes | Unknown] = {}

    def judge(self, waiting: Mapping[BlockCohort, RetryLoop]) -> None:
        lanes = {member: self._lanes_to_replay(member, loop) for member, loop in waiting.items()}
        for loop in set(waiting.values()):
            members = [member for member in waiting if waiting[member] == loop]
            cfg = self._code.function(members[0].cohort.pc).cfg
            names = {name for member in members for name in inputs(cfg, loop, member.cohort.pc)}
            registers = self._state.registers([lane for member in members for lane in lanes[member]], names)
            replayed: dict[object, Replayed] = {}  # the lanes of a role mostly hold the same values
            for member in members:
                results = []
                for lane in lanes[member]:
                    held = registers.get(lane, {})
                    key = (member.cohort.pc, *sorted(held.items()))
                    if key not in replayed:
                        replayed[key] = Replay(cfg, loop, held, self._memory).run(member.cohort.pc)
                    results.append(replayed[key])
                self._conclude(member, loop, results)
            if loop.spans_barriers:  # only the thread that tries the lock has its address
                found = next((member.wait for member in members if member.wait and member.wait.address), None)
                for member in members:
                    member.wait = found or member.wait

    def _lanes_to_replay(self, member: BlockCohort, loop: RetryLoop) -> list[LaneSeat]:
        # One lane may have won a lock, or have a flag of its own. Its block's fate can rest on that.
        cohort = member.cohort
        access = access_of(self._code.function(cohort.pc).cfg[loop.probe])
        if loop.kind is WaitKind.LOCK or (loop.kind is WaitKind.POLL and access and access.space == "shared"):
            return [cohort.seat.lane(lane) for lane in bits(cohort.mask)]
        return [cohort.first_lane]

    def _resolved(self, space: str, address: int) -> Read:
        # A generic address is one in shared memory, or else in global memory.
        start = self._windows.shared_start
        if space == "generic" and start and 0 <= address - start <= IN_BLOCK:
            return Read(self._lane, "shared", address - start, 0)
        if space == "shared":
            return Read(self._lane, "shared", address & IN_BLOCK, 0)
        return Read(self._lane, "global", address, 0)

    def _memory(self, space: str, address: int, size: int) -> bytes | None:
        read = self._resolved(space, address)._replace(size=size)
        if read not in self._read:
            self._read[read] = self._state.memory([read])[0]
        data = self._read[read]
        return None if isinstance(data, Unknown) else data

    def _conclude(self, member: BlockCohort, loop: RetryLoop, results: Sequence[Replayed]) -> None:
        assert member.site
        outcomes = {result.outcome for result in results}
        member.wait = wait = self._wait(member, loop, results[0])
        releases = self._code.function(member.cohort.pc).releases
        if Outcome.LEAVES in outcomes and not loop.spans_barriers:
            member.wait_state = WaitState.OVER
        elif loop.kind is WaitKind.MBARRIER:
            member.wait_state = self._of_mbarrier(member, loop, wait)
        elif outcomes == {Outcome.STAYS} or (loop.kind is WaitKind.POLL and self._cannot_have_been_set(member, wait)):
            member.wait_state = WaitState.HOLDS
        else:
            member.wait_state = WaitState.DOUBTFUL
        if loop.may_give_up:
            member.external.add(ExternalReleaser.GIVING_UP)
        if loop.spans_barriers:
            member.wait_state = WaitState.DOUBTFUL
        if wait.space == "global":
            member.external.add(ExternalReleaser.ELSEWHERE)
        elif wait.space == "shared" and releases.uses_cluster:
            member.external.add(ExternalReleaser.CLUSTER)
        if releases.writes_later(member.site, wait):
            member.external.add(ExternalReleaser.COPY)

    def _word(self, address: int | None) -> MbarrierWord | None:
        data = None if address is None else self._memory("shared", address, 8)
        return MbarrierWord.decoded(data) if data else None

    def _of_mbarrier(self, member: BlockCohort, loop: RetryLoop, wait: Wait) -> WaitState:
        # A GPU may keep its mbarriers in a cache, and leave their words in shared memory as they began.
        if wait.address is None or wait.parity is None:
            return WaitState.DOUBTFUL
        function, word = self._code.function(member.cohort.pc), self._word(wait.address)
        if not word:  # nothing speaks against a thread whose first try has timed out, unless a fuller dump could
            was_left_out = self._windows.shared_size and self._memory("shared", wait.address, 8) is None
            return WaitState.HOLDS if member.cohort.pc in loop.body and not was_left_out else WaitState.DOUBTFUL
        if word.is_as_new and not self._some_word_has_changed(function):
            is_untouched = wait.parity == 0 and not self._may_have_signalled(function)
            if not is_untouched and function.releases.copies_in_bulk:
                member.external.add(ExternalReleaser.COPY)
            return WaitState.HOLDS if is_untouched else WaitState.DOUBTFUL
        member.word = word
        if word.bytes_due and not word.pending:
            member.external.add(ExternalReleaser.COPY)
        return WaitState.HOLDS if word.phase == wait.parity else WaitState.DOUBTFUL

    def _some_word_has_changed(self, function: FunctionCode) -> bool:
        # If one of the block's has, they are taken to be up to date.
        targets = filter(None, map(function.releases.target, function.cfg.named("SYNCS.EXCH")))
        words = [self._word(address) for address in sorted({at.address for at in targets})[:_MOST_WORDS]]
        return any(word and not word.is_as_new for word in words)

    def _may_have_signalled(self, function: FunctionCode) -> bool:
        """Whether any thread can have arrived at any mbarrier yet, or begun a copy that will."""
        cohorts = [member.cohort for member in self._block.members]
        if threads_in(cohorts) < self._block.kernel.block.volume or function.releases.uses_cluster:
            return True
        signals = function.cfg.having(MBARRIER_SIGNALS) | function.cfg.named("CALL")
        # A thread that stands on a signal has yet to send it, unless it has been round a loop.
        once = {pc for pc in signals if not function.leads(frozenset({pc + SASS_BYTES}), pc)}
        return any(
            cohort.returns != () or function.leads(signals - (once & {cohort.pc}), cohort.pc) for cohort in cohorts
        )

    def _cannot_have_been_set(self, member: BlockCohort, wait: Wait) -> bool:
        # For a flag that cannot be read: whether no thread of the block has been past a store that could set it.
        function = self._code.function(member.cohort.pc)
        signals = frozenset(pc for pc in function.cfg.where(signals_globally) if "CAS" not in function.cfg.text[pc])
        others = [other.cohort for other in self._block.members]
        return wait.space == "global" and not any(function.leads(signals, cohort.pc) for cohort in others)

    def _wait(self, member: BlockCohort, loop: RetryLoop, probed: Replayed) -> Wait:
        assert member.site
        function = self._code.function(member.cohort.pc)
        wait = Wait(loop.kind, member.site.pc, parity=probed.parity)
        access = access_of(function.cfg[loop.probe])
        if not access:
            return wait if loop.kind is WaitKind.REGISTERS else wait._replace(space="global")
        read = self._resolved(access.space, probed.address or 0)
        wait = wait._replace(space=read.space, address=None if probed.address is None else read.address)
        if wait.space == "global":
            return self._with_argument(wait) if wait.address else wait._replace(address=None)
        # Before sm_90, a wait for an mbarrier is a poll of the top bit of its upper word.
        tests_top_bit = any("0x80000000" in function.cfg.text[pc] for pc in loop.body)
        if loop.kind is WaitKind.POLL and tests_top_bit and function.cfg.named("ATOMS.ARRIVE", "ARRIVES"):
            wait = wait._replace(kind=WaitKind.MBARRIER, address=wait.address and wait.address & ~7)
        return self._with_symbol(member, wait)

    def _with_argument(self, wait: Wait) -> Wait:
        arguments = self._state.arguments(self._block.kernel.id)
        if isinstance(arguments, Unknown) or wait.address is None:
            return wait
        pointers = {
            int.from_bytes(given.data, "little"): n for n, given in enumerate(arguments) if len(given.data) == 8
        }
        start = max((start for start in pointers if 0 <= wait.address - start < _NEAR_ARGUMENT), default=None)
        if start is None:
            return wait
        given, offset = arguments[pointers[start]], wait.address - start
        size = pointee_size(given.type)
        element = offset // size if size and not offset % size else None
        return wait._replace(argument=pointers[start], argument_name=given.name, element=element, offset=offset)

    def _with_symbol(self, member: BlockCohort, wait: Wait) -> Wait:
        in_kernel = (member.cohort.pc, *(member.cohort.returns or ()))[-1]
        for variable in self._state.shared_variables(in_kernel):
            if wait.address is not None and 0 <= wait.address - variable.start < variable.size:
                return wait._replace(symbol=variable.name, offset=wait.address - variable.start)
        return wait
