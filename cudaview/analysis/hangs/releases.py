"""The instructions of a function that could end each kind of wait."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cudaview.analysis.hangs.sites import BLOCK_BARRIERS, WaitSite
from cudaview.binary.sass.accesses import accesses, is_volatile
from cudaview.binary.sass.barriers import named_values
from cudaview.binary.sass.opcodes import Trait
from cudaview.binary.sass.operands import Instruction
from cudaview.binary.sass.ssa import Routines
from cudaview.model.waits import IN_BLOCK, Wait, WaitKind

if TYPE_CHECKING:
    from cudaview.analysis.hangs.values import StaticValues

MBARRIER_SIGNALS = Trait.ARRIVES | Trait.COUNTS_BYTES
_OF_KIND = {
    WaitKind.CLUSTER_BARRIER: "UCGABAR_ARV",
    WaitKind.WARP_COLLECTIVE: "WARPSYNC",
    WaitKind.REGISTERS: "USETMAXREG.DEALLOC",
}


def _writes_shared(instruction: Instruction) -> bool:
    verb, space = instruction.row.memory or ("reads", "")
    is_plain = instruction.opcode != "SYNCS" and verb != "reads" and space in ("shared", "generic")
    return is_plain or instruction.has(MBARRIER_SIGNALS)


def signals_globally(instruction: Instruction) -> bool:
    """Whether an instruction may set a flag in global memory. Ordinary stores are results."""
    verb, space = instruction.row.memory or ("reads", "")
    return space in ("global", "generic") and (is_volatile(instruction) if verb == "writes" else verb != "reads")


class Target(NamedTuple):
    """The shared address that an instruction touches: exactly, or else the start of the array that it indexes."""

    address: int
    exact: bool


class Releases:
    def __init__(self, code: Routines) -> None:
        self._code, self._cfg = code, code.cfg
        self._barriers: dict[int | None, frozenset[int]] = {}
        self._targets: dict[int, Target | None] = {}

    @cached_property
    def _values(self) -> StaticValues:
        # Imported here, since most dumps never need the meaning of an instruction.
        from cudaview.analysis.hangs.values import StaticValues
        from cudaview.binary.sass.semantics.evaluation import in_every_lane

        return StaticValues(self._code, {"SR_CgaCtaId": in_every_lane(0)})

    @property
    def uses_cluster(self) -> bool:
        """Whether blocks may touch each other's shared memory, for which they must meet at the cluster's barrier."""
        return bool(self._cfg.named("UCGABAR_ARV", "UCGABAR_WAIT"))

    @property
    def copies_in_bulk(self) -> bool:
        return bool(self._cfg.having(Trait.COUNTS_BYTES))

    def writes_later(self, site: WaitSite, wait: Wait) -> bool:
        """Whether a copy or a multiplication may arrive at an mbarrier when it ends, leaving no trace until then."""
        deferred = self._cfg.having(Trait.DEFERRED)
        if wait.kind is not WaitKind.MBARRIER or not deferred:
            return False
        return any(not self.target(pc) for pc in deferred) or bool(deferred & self.aimed(site, wait))

    def barriers(self, barrier: int | None) -> frozenset[int]:
        """Each BAR that may be for this id."""

        def may_be(pc: int) -> bool:
            named, *_ = named_values(self._cfg[pc]) or [""]
            return barrier is None or isinstance(named, str) or named == barrier

        if barrier not in self._barriers:
            self._barriers[barrier] = frozenset(filter(may_be, self._cfg.named("BAR")))
        return self._barriers[barrier]

    def possible(self, wait: Wait) -> frozenset[int]:
        """All that might release a wait, whatever their addresses. A verdict rests on these."""
        if wait.kind in BLOCK_BARRIERS:
            return self.barriers(wait.barrier)
        if wait.kind is WaitKind.MBARRIER:
            return self._cfg.having(MBARRIER_SIGNALS) | self._cfg.named("SYNCS.EXCH")
        if wait.kind in (WaitKind.POLL, WaitKind.LOCK):
            return self._cfg.where(_writes_shared if wait.space == "shared" else signals_globally)
        return self._cfg.named(_OF_KIND[wait.kind]) if wait.kind in _OF_KIND else frozenset()

    def aimed(self, site: WaitSite, wait: Wait) -> frozenset[int]:
        """Those that seem to be meant for this very wait. They are only told to the user."""
        if not site.loop or wait.kind is WaitKind.REGISTERS:
            return self.possible(wait)
        candidates = self._direct(wait) - site.loop.body
        if wait.space != "shared":
            return frozenset(pc for pc in candidates if "CAS" not in self._cfg.text[pc])
        probed = self.target(site.loop.probe)
        address = wait.address or (probed.address if probed else 0)
        array = probed.address & ~7 if probed and wait.kind is WaitKind.MBARRIER else address
        targets = {pc: target for pc in candidates if (target := self.target(pc))}
        same = {pc for pc, at in targets.items() if at.address == address or (not at.exact and at.address == array)}
        if same or wait.kind is not WaitKind.MBARRIER or not probed or probed.exact:
            return frozenset(same)
        # The wait is on a stage of a pipeline, whose array starts at or below it.
        starts = {pc: at.address for pc, at in targets.items() if not at.exact and at.address <= address}
        return frozenset(pc for pc, start in starts.items() if start == max(starts.values()))

    def unmatched(self, wait: Wait) -> frozenset[int]:
        """Those that might release a wait in shared memory, though their addresses do not show it."""
        if wait.space != "shared":
            return frozenset()
        return frozenset(pc for pc in self._direct(wait) if not (target := self.target(pc)) or not target.exact)

    def _direct(self, wait: Wait) -> frozenset[int]:
        """As `possible`, without the copies, which do not name their mbarrier as an address."""
        return self._cfg.having(Trait.ARRIVES) if wait.kind is WaitKind.MBARRIER else self.possible(wait)

    def target(self, pc: int) -> Target | None:
        if pc not in self._targets:
            self._targets[pc] = self._target(pc)
        return self._targets[pc]

    def _target(self, pc: int) -> Target | None:
        ends = [end for end in accesses(self._cfg[pc]) if end.space in ("shared", "cluster")]
        if not ends:
            return None
        values = {name: self._values.before(pc, name) for name in ends[-1].registers}
        address = ends[-1].address({name: value.first for name, value in values.items()})
        return Target(address & IN_BLOCK, all(value.constant is not None for value in values.values()))
