"""What a thread waits for, and the roles of a block: who waits on what, and who could release it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from cudaview.model.gpu import Dim3, Kernel, LaneSeat
from cudaview.model.program import Place

IN_BLOCK = 0xFFFFFF  # the top byte of a shared address names a block of the cluster


class WaitKind(Enum):
    """What a thread can wait for. Each value is a `waits_on` of the JSON report."""

    __hash__ = object.__hash__  # Enum's own is slow, and there is a wait for every warp of a GPU

    BARRIER = "barrier"  # for every thread of the block
    NAMED_BARRIER = "named-barrier"  # for a count of threads
    CLUSTER_BARRIER = "cluster-barrier"
    WARP_COLLECTIVE = "warp-collective"
    RECONVERGENCE = "reconvergence"  # for the lanes of its warp that took another branch
    MBARRIER = "mbarrier"
    POLL = "poll"  # a loop that reads a flag until it changes
    LOCK = "lock"  # a loop that tries an atomic until it succeeds
    SLEEP = "sleep"
    ASYNC_COPY = "async-copy"
    TENSOR_CORE = "tensor-core"  # for a warpgroup's matrix multiplication
    REGISTERS = "registers"  # setmaxnreg waits for other warps to give theirs up
    EARLIER_KERNEL = "earlier-kernel"  # a programmatic dependent launch


class Wait(NamedTuple):
    """One wait, with its object. What is not known, or does not apply to its kind, is left empty."""

    kind: WaitKind
    pc: int  # of the wait itself. A thread's own PC may be past it, or in its retry loop.
    barrier: int | None = None  # the id of a block's barrier
    threads: int | None = None  # that a named barrier waits for
    mask: int | None = None  # of the lanes that a warp collective names
    space: str = ""  # of the address: shared or global
    address: int | None = None  # of an mbarrier, a flag or a lock
    parity: int | None = None  # of the phase whose end an mbarrier's waiter needs
    symbol: str = ""  # the variable that holds the address
    argument: int | None = None  # or else the position of the kernel's argument that points there
    argument_name: str = ""
    element: int | None = None  # of that argument
    offset: int = 0  # in bytes, from the symbol or the argument
    saved_as: str = ""  # its object in words, which is all that a saved report keeps

    @property
    def bare(self) -> Wait:
        """The wait without its object, which may differ from block to block."""
        return Wait(self.kind, self.pc)


class MbarrierWord(NamedTuple):
    """An mbarrier in shared memory, from sm_90 on. The layout is not documented, and the word may be stale."""

    expected: int
    pending: int
    bytes_due: int
    phase: int

    @property
    def is_as_new(self) -> bool:
        return self.pending == self.expected and not self.bytes_due and not self.phase

    @classmethod
    def decoded(cls, data: bytes) -> MbarrierWord | None:
        """Decodes an mbarrier's word. None if these bytes cannot be an mbarrier."""
        word, field = int.from_bytes(data, "little"), (1 << 20) - 1
        signed_bytes = (word >> 21 & field) - (word >> 21 & field + 1)  # which sign means due is not known
        found = cls(-(word >> 1) & field, -(word >> 43) & field, abs(signed_bytes), word >> 63)
        return found if 0 < found.expected <= 1 << 15 and found.pending <= 1 << 15 else None


class ExternalReleaser(Enum):
    """What may release a wait, other than the warps of its own block."""

    ITSELF = "itself"  # a sleep or a copy ends with no one's help
    COPY = "copy"  # an asynchronous copy or multiplication that may be in flight
    GIVING_UP = "giving-up"  # its loop also ends on a count or a clock
    CLUSTER = "cluster"  # another block of the cluster
    ELSEWHERE = "elsewhere"  # another block, another kernel, the host or another GPU
    UNREAD_CODE = "unread-code"  # some warp can go where the code could not be followed


class Releaser(NamedTuple):
    """Warps of the same block that can still reach an instruction that would release a wait."""

    warps: tuple[int, ...]  # by their position in the block
    place: Place  # of that instruction


@dataclass(frozen=True)
class Role:
    """A row of the Waits table: the warps of a block that do the same thing, and the blocks that are alike."""

    kernel: Kernel
    blocks: tuple[Dim3, ...]
    warps: tuple[int, ...]  # by their position in the block
    threads: int  # in each block
    wait: Wait | None  # None if they are at work
    place: Place  # the line of the wait, or of the work
    first_lane: LaneSeat  # in the first block: where to go to look at it
    callers: tuple[Place, ...] = ()  # the outer frames, innermost first, with those that are inlined
    releasers: tuple[Releaser, ...] = ()
    external: tuple[ExternalReleaser, ...] = ()
    stuck: bool = False  # whoever could release it is stuck too, or there is no one
    is_over: bool = False  # it has been released, and has yet to move on
    ranks: tuple[int, ...] = ()
    unnamed_blocks: int = 0  # a saved report names only the first

    @property
    def likeness(self) -> Hashable:
        """What is equal for the same role in another block or rank."""
        return self.kernel.name, self.warps, self.threads, self.wait and self.wait.kind, str(self.place), self.stuck

    @property
    def is_exact(self) -> bool:
        """Whether its releasers follow from the code. Those of an address are matched by the array that holds it."""
        return not self.wait or not self.wait.space
