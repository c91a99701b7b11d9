"""The instructions of a function that could end each kind of wait."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cudaview.analysis.hangs.sites import BLOCK_BARRIERS, WaitSite, barrier_operands
from cudaview.binary.sass.accesses import accesses
from cudaview.binary.sass.flow import Flow
from cudaview.model.waits import IN_BLOCK, Wait, WaitKind

if TYPE_CHECKING:
    from cudaview.analysis.hangs.values import Values

_ARRIVALS = r"SYNCS\.ARRIVE|ATOMS\.ARRIVE|ARRIVES|UTCBAR|STAS|REDAS|UGETNEXTWORKID"
_BULK_COPIES = r"UTMALDG|UBLKCP|UBLKRED"
MBARRIER_SIGNALS = f"{_ARRIVALS}|{_BULK_COPIES}"
_OF_KIND = {
    WaitKind.CLUSTER_BARRIER: r"UCGABAR_ARV",
    WaitKind.WARP_COLLECTIVE: r"WARPSYNC",
    WaitKind.REGISTERS: r"USETMAXREG\.DEALLOC",
}
_SHARED_WRITES = rf"STS|ST\b|ATOMS|ATOM\b|RED\b|LDGSTS|{MBARRIER_SIGNALS}"
# A flag in global memory is set by a volatile or atomic access. Ordinary stores are results.
GLOBAL_SIGNALS = r"STG?\.\S*(STRONG|MMIO)|ATOMG?\b|REDG?\b"


class Target(NamedTuple):
    """The shared address that an instruction touches: exactly, or else the start of the array that it indexes."""

    address: int
    exact: bool


class Releases:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._matches: dict[str, frozenset[int]] = {}
        self._barriers: dict[int | None, frozenset[int]] = {}
        self._targets: dict[int, Target | None] = {}

    def matching(self, mnemonics: str) -> frozenset[int]:
        if mnemonics not in self._matches:
            self._matches[mnemonics] = self._flow.matching(mnemonics)
        return self._matches[mnemonics]

    @cached_property
    def _values(self) -> Values:
        # Imported here, since most dumps never need the meaning of an instruction.
        from cudaview.analysis.hangs.values import Values
        from cudaview.binary.sass.semantics.evaluation import in_every_lane

        return Values(self._flow, {"SR_CgaCtaId": in_every_lane(0)})

    @property
    def uses_cluster(self) -> bool:
        """Blocks that touch each other's shared memory must first meet at the cluster's barrier."""
        return bool(self.matching("UCGABAR"))

    @property
    def copies_in_bulk(self) -> bool:
        return bool(self.matching(f"{_BULK_COPIES}|STAS|REDAS|UGETNEXTWORKID"))

    def writes_later(self, site: WaitSite, wait: Wait) -> bool:
        """Whether a copy or a multiplication may arrive at an mbarrier when it ends, leaving no trace until then."""
        deferred = self.matching(r"ARRIVES|UTCBAR")
        if wait.kind is not WaitKind.MBARRIER or not deferred:
            return False
        return any(not self.target(pc) for pc in deferred) or bool(deferred & self.aimed(site, wait))

    def barriers(self, barrier: int | None) -> frozenset[int]:
        """Each BAR that may be for this id."""

        def may_be(pc: int) -> bool:
            operands = barrier_operands(self._flow.text[pc])
            return (
                barrier is None or not operands or not operands[0].startswith("0x") or int(operands[0], 16) == barrier
            )

        if barrier not in self._barriers:
            self._barriers[barrier] = frozenset(filter(may_be, self.matching(r"BAR\b")))
        return self._barriers[barrier]

    def possible(self, wait: Wait) -> frozenset[int]:
        """All that might release a wait, whatever their addresses. A verdict rests on these."""
        if wait.kind in BLOCK_BARRIERS:
            return self.barriers(wait.barrier)
        if wait.kind is WaitKind.MBARRIER:
            return self.matching(rf"{MBARRIER_SIGNALS}|SYNCS\.EXCH")
        if wait.kind in (WaitKind.POLL, WaitKind.LOCK):
            return self.matching(_SHARED_WRITES if wait.space == "shared" else GLOBAL_SIGNALS)
        return self.matching(_OF_KIND[wait.kind]) if wait.kind in _OF_KIND else frozenset()

    def aimed(self, site: WaitSite, wait: Wait) -> frozenset[int]:
        """Those that seem to be meant for this very wait. They are only told to the user."""
        if not site.loop or wait.kind is WaitKind.REGISTERS:
            return self.possible(wait)
        candidates = self.matching(_ARRIVALS) if wait.kind is WaitKind.MBARRIER else self.possible(wait)
        candidates -= site.loop.body
        if wait.space != "shared":
            return frozenset(pc for pc in candidates if "CAS" not in self._flow.text[pc])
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
        candidates = self.matching(_ARRIVALS) if wait.kind is WaitKind.MBARRIER else self.possible(wait)
        return frozenset(pc for pc in candidates if not (target := self.target(pc)) or not target.exact)

    def target(self, pc: int) -> Target | None:
        if pc not in self._targets:
            self._targets[pc] = self._target(pc)
        return self._targets[pc]

    def _target(self, pc: int) -> Target | None:
        ends = [end for end in accesses(self._flow.text[pc]) if end.space in ("shared", "cluster")]
        if not ends:
            return None
        values = {name: self._values.before(pc, name) for name in ends[-1].registers}
        address = ends[-1].address({name: value.first for name, value in values.items()})
        return Target(address & IN_BLOCK, all(value.constant is not None for value in values.values()))
