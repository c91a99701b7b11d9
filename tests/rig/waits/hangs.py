"""The planted hangs. Each says who waits where, and what one snapshot can honestly conclude."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cudaview.model.waits import ExternalReleaser, WaitKind
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.machine import Machine
from tests.rig.waits.programs import DEBUG, CutlassGemm, Program

DIVERGENT, MASK, DEADLOCK = "divergent-barrier", "mask-mismatch", "block-deadlock"
BARRIER, NAMED, MBARRIER = WaitKind.BARRIER, WaitKind.NAMED_BARRIER, WaitKind.MBARRIER
POLL, LOCK = WaitKind.POLL, WaitKind.LOCK
QUIET_ROUNDS, ROUND = 3, 40  # it is stuck once no warp has been anywhere new for so many rounds of so many steps each


class Role(NamedTuple):
    label: str  # the source marks the line of the wait with "KERNEL: LABEL"
    warps: tuple[int, ...]  # by their position in the block
    kind: WaitKind
    block: int | None = None  # None for every block that is still there
    some_of: bool = False  # which of these warps are left depends on the order in which they ran


@dataclass(frozen=True)
class Hang:
    program: Program
    verdict: str | None  # the id of the finding. None: something outside the block could end the wait.
    roles: tuple[Role, ...]
    doubt: ExternalReleaser | None = (
        None  # what one snapshot cannot rule out. With a verdict, it may be withheld for this.
    )

    @property
    def name(self) -> str:
        return self.program.name

    def line(self, role: Role) -> int | None:
        """The user's line, which is among the frames of the wait. None if every frame is a library's."""
        lines = self.program.source.read_text().splitlines()
        mark = f" {self.program.kernel}: {role.label}"
        return next((number for number, text in enumerate(lines, 1) if text.endswith(mark)), None)

    def stuck(self, habits: Habits = Habits(), seed: int = 0) -> Machine:  # noqa: B008
        """The machine, once nothing more will happen. Run it on for a second snapshot."""
        gpu = self.program.launched(habits, seed)
        progress, quiet = None, 0
        while quiet < QUIET_ROUNDS and gpu.run(habits.copy_time + 10 * ROUND * len(gpu.warps)):
            before, progress = progress, _progress(gpu)
            quiet = quiet + 1 if progress == before else 0
        assert gpu.warps, f"{self.name} finished"
        assert not gpu.faults, gpu.faults
        return gpu


def _progress(gpu: Machine) -> object:
    """It is the same at two moments only if no thread has exited and no memory has changed."""
    blocks = dict.fromkeys(warp.block for warp in gpu.warps.values())
    memories = [*gpu.memory.values(), *(block.shared for block in blocks)]
    return [warp.alive for warp in gpu.warps.values()], [bytes(data) for data in memories]


def _hangs(
    program: Program, builds: str, verdict: str | None, *roles: Role, doubt: ExternalReleaser | None = None
) -> Iterable[Hang]:
    """`builds` has a word such as 90 or 80-G for each."""
    for build in builds.split():
        arch, _, debug = build.partition("-")
        built = replace(program, arch=f"sm_{arch}", flags=DEBUG if debug else program.flags)
        yield Hang(built, verdict, roles, doubt)


def _anywhere(kernel: str, **launch: int) -> Program:
    return Program("hangs.cu", kernel, **launch)


def _hopper(kernel: str, **launch: int) -> Program:
    return Program("hopper_hangs.cu", kernel, **launch)


ALL_FOUR = (0, 1, 2, 3)
PRODUCER, CONSUMERS = Role("producer", (0,), MBARRIER), Role("consumers", (1, 2, 3), MBARRIER)
ELSEWHERE, COPY = ExternalReleaser.ELSEWHERE, ExternalReleaser.COPY

# fmt: off
_HANGS = [
    *_hangs(_anywhere("barrier_in_branch", block=64), "80 90 80-G", DIVERGENT,
            Role("barrier", (0,), BARRIER), Role("poll", (1,), POLL), doubt=ELSEWHERE),
    *_hangs(_anywhere("barrier_in_odd_lanes", block=64), "80 90 100", DIVERGENT,
            Role("barrier", (0, 1), BARRIER), Role("poll", (0, 1), POLL)),
    *_hangs(_anywhere("break_before_barrier", block=64, n=40), "75 80 120", DIVERGENT,
            Role("barrier", (0, 1), BARRIER)),
    *_hangs(_anywhere("continue_before_barrier", block=64), "86 90", DIVERGENT, Role("barrier", (0, 1), BARRIER)),
    *_hangs(_anywhere("halves_wait_first"), "89 90", DEADLOCK,
            Role("first", (0, 1), NAMED), Role("second", (2, 3), NAMED)),
    *_hangs(_anywhere("named_wrong_count"), "80 90", DEADLOCK, Role("barrier", ALL_FOUR, NAMED)),
    *_hangs(_anywhere("named_wrong_id"), "90 100 80-G", DEADLOCK,
            Role("loader", (0,), NAMED), Role("workers", (1, 2, 3), NAMED)),
    *_hangs(_anywhere("named_missing_arrive", block=96), "80 90", DEADLOCK,
            Role("loader", (0,), NAMED), Role("workers", (1, 2), NAMED)),
    *_hangs(_anywhere("wrong_mask", block=64, n=16), "80 90 80-G", MASK,
            Role("shuffle", (0, 1), WaitKind.WARP_COLLECTIVE), Role("barrier", (0, 1), BARRIER)),
    *_hangs(_anywhere("wrong_mask_in_a_loop", block=64), "86", MASK,
            Role("shuffle", (0, 1), WaitKind.WARP_COLLECTIVE), Role("barrier", (0, 1), BARRIER)),
    *_hangs(_anywhere("lock_never_released"), "80 90", None,
            Role("lock", ALL_FOUR, LOCK, some_of=True), doubt=ELSEWHERE),
    *_hangs(_anywhere("flag_never_set"), "90 100", None,
            Role("poll", (0,), POLL), Role("barrier", ALL_FOUR, BARRIER), doubt=ELSEWHERE),
    *_hangs(_anywhere("grid_barrier_short", block=64, grid=3), "90", None,
            Role("poll", (0,), POLL), Role("barrier", (0, 1), BARRIER), doubt=ELSEWHERE),
    *_hangs(_anywhere("one_shot_all_reduce", n=4), "90", None,
            Role("poll", (0,), POLL), Role("barrier", ALL_FOUR, BARRIER), doubt=ELSEWHERE),
    *_hangs(_anywhere("shared_flag_never_set"), "80 90", DEADLOCK, Role("poll", (1, 2, 3), POLL)),
    *_hangs(_anywhere("return_before_cuda_barrier"), "80 90", DEADLOCK, Role("wait", (0, 1, 2), MBARRIER)),
    *_hangs(_hopper("wrong_phase"), "90 100 90-G", DEADLOCK, PRODUCER, CONSUMERS, doubt=COPY),
    *_hangs(_hopper("wrong_init_count", grid=2), "90 100", DEADLOCK, PRODUCER, CONSUMERS, doubt=COPY),
    *_hangs(_hopper("missing_arrive"), "90", DEADLOCK, PRODUCER, CONSUMERS),
    *_hangs(_hopper("wrong_expected_bytes"), "90 100", DEADLOCK, PRODUCER, CONSUMERS, doubt=COPY),
    *_hangs(_hopper("producer_stops_early"), "90", DEADLOCK, CONSUMERS, doubt=COPY),
    *_hangs(_hopper("two_barrier_cycle"), "90 100 90-G", DEADLOCK,
            Role("first", (0, 1), MBARRIER), Role("second", (2, 3), MBARRIER)),
    *_hangs(_hopper("one_arrival_short"), "90", DEADLOCK, Role("wait", ALL_FOUR, MBARRIER)),
    *_hangs(_hopper("syncthreads_in_consumers"), "90 100", DEADLOCK, PRODUCER, Role("consumers", (1, 2, 3), BARRIER)),
    *_hangs(_hopper("cluster_sync_in_one_block", block=64, grid=2, cluster=2), "90 100", None,
            Role("cluster", (0, 1), WaitKind.CLUSTER_BARRIER, block=0), Role("signal", (0, 1), MBARRIER, block=1),
            doubt=ExternalReleaser.CLUSTER),
    *_hangs(Program("kernels.py", "triton_lock_kept", grid=2), "80 90", None,
            Role("lock", ALL_FOUR, LOCK), doubt=ELSEWHERE),
    *_hangs(Program("kernels.py", "triton_signal_never_sent"), "90", None,
            Role("poll", ALL_FOUR, POLL), doubt=ELSEWHERE),
    # The box of A's tensor map is half of what the kernel was built for, so no stage ever fills.
    *_hangs(CutlassGemm(rows_of_a=64), "90", DEADLOCK,
            PRODUCER, Role("consumers", tuple(range(4, 12)), MBARRIER), doubt=COPY),
]
# fmt: on
HANGS = {hang.name: hang for hang in _HANGS}
