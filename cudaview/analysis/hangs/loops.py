"""Retry loops: those that do nothing but try an mbarrier, a flag or a lock again."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from cudaview.binary.sass.accesses import is_volatile
from cudaview.binary.sass.blocks import Blocks
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.opcodes import Trait
from cudaview.binary.sass.operands import Instruction, Register, Special
from cudaview.binary.sass.registers import read
from cudaview.binary.sass.ssa import Ssa
from cudaview.model.program import SASS_BYTES
from cudaview.model.waits import WaitKind

_LONGEST_LOOP = 200 * SASS_BYTES
_LOADS = ("LD", "LDG", "LDGMC", "LDS")


class RetryLoop(NamedTuple):
    kind: WaitKind
    probe: int  # the instruction that looks whether the wait is over
    body: frozenset[int]
    may_give_up: bool  # a counter or a clock can end it too
    spans_barriers: bool = False  # one thread tries a lock and tells the rest of its block, as Triton's do


def probe_kind(instruction: Instruction) -> WaitKind | None:
    """Says what an instruction would wait for, if a loop repeated it."""
    if instruction.row.wait in (WaitKind.MBARRIER, WaitKind.REGISTERS):
        return instruction.row.wait
    update = set(instruction.modifiers if instruction.opcode.startswith("ATOM") else ())
    if update & {"CAS", "EXCH"}:
        return WaitKind.LOCK
    changes_nothing = update & {"ADD", "OR"} and instruction.operands[-1:] == (Register("RZ"),)
    return WaitKind.POLL if instruction.opcode in _LOADS or changes_nothing else None


def is_ordinary_load(instruction: Instruction) -> bool:
    return instruction.opcode in _LOADS and not is_volatile(instruction)


def is_clock(instruction: Instruction) -> bool:
    names = (operand.name for operand in instruction.operands if isinstance(operand, Special))
    return any(name.startswith(("SR_CLOCK", "SR_GLOBALTIMER")) for name in names)


def _has_effect(instruction: Instruction) -> bool:
    return instruction.has(Trait.VISIBLE) and not probe_kind(instruction)


class Dependences:
    """What the instructions of one loop are computed from, in this iteration or an earlier one."""

    def __init__(self, cfg: Cfg, body: frozenset[int], through_branches: bool = True) -> None:
        ssa, branches = Ssa(Blocks(cfg, min(body), within=body)), body & cfg.control.keys()
        self.exits = {pc for pc in branches if any(successor.pc not in body for successor in cfg.successors(pc))}
        skips = {pc: cfg.target(pc) or 0 for pc in branches - self.exits if cfg.after(pc) != [cfg.target(pc)]}

        @cache
        def inputs(pc: int) -> set[int]:
            skipping = (branch for branch, target in skips.items() if through_branches and branch < pc < target)
            return {*skipping, *(at for name in read(cfg[pc]) for at in ssa.writers(pc, name).pcs)}

        self._cfg, self._inputs = cfg, inputs

    def sources(self, pcs: Iterable[int]) -> list[int]:
        """Gives the backward slice of some instructions."""
        return postorder([source for pc in pcs for source in self._inputs(pc)], self._inputs)

    def varies(self, pcs: Iterable[int]) -> bool:
        """Whether some instructions depend on a clock, or on a value that each iteration computes from the last."""
        computing = (pc for pc in self.sources(pcs) if "MOV" not in self._cfg[pc].mnemonic)
        return any(is_clock(self._cfg[pc]) or pc in self.sources([pc]) for pc in computing)


class RetryLoops:
    """The retry loops of one function."""

    def __init__(self, cfg: Cfg) -> None:
        self._cfg = cfg
        jumps = ((target, pc) for target, sources in cfg.jumps_to.items() for pc in sources)
        spans = [range(head, end + SASS_BYTES, SASS_BYTES) for head, end in jumps if 0 <= end - head < _LONGEST_LOOP]
        self._spans = sorted(spans, key=len)
        self._found: dict[range, RetryLoop | None] = {}

    def holding(self, pc: int) -> RetryLoop | None:
        for span in self._spans:
            if pc in span:
                if span not in self._found:
                    self._found[span] = self._in_span(span)
                loop = self._found[span]
                if loop and pc in loop.body:
                    return loop
        return None

    def _in_span(self, span: range) -> RetryLoop | None:
        cfg = self._cfg
        probes = {pc: kind for pc in span if (kind := probe_kind(cfg[pc]))}
        quiet = frozenset(pc for pc in span if not _has_effect(cfg[pc])) if probes else frozenset()
        for probe in sorted(probes, key=lambda pc: is_ordinary_load(cfg[pc])):
            # A loop round another loop is not the wait: the inner one is.
            inner = (other for other in self._spans if probe in other and len(other) < len(span))
            if any(cfg.cycle(probe, quiet.intersection(other)) for other in inner):
                continue
            body = cfg.cycle(probe, quiet)
            if (
                loop := self._retry(probes[probe], probe, body)
                if span[-1] in body
                else self._lock_of_block(probe, span)
            ):
                return loop
        return None

    def _retry(self, kind: WaitKind, probe: int, body: frozenset[int]) -> RetryLoop | None:
        """Accepts a loop that probes the same thing at each iteration, and goes on or not by what it finds."""
        loop = Dependences(self._cfg, body)
        if probe not in loop.sources(loop.exits) or loop.varies([probe]):
            return None
        may_give_up = loop.varies(loop.exits)
        if may_give_up and is_ordinary_load(self._cfg[probe]):  # it only counts up to a bound that lies in memory
            return None
        return RetryLoop(kind, probe, body, may_give_up)

    def _lock_of_block(self, probe: int, span: range) -> RetryLoop | None:
        cfg = self._cfg
        if cfg[probe].opcode != "ATOMG" or "CAS" not in cfg[probe].modifiers:
            return None
        effects, body = {cfg[pc].opcode for pc in span if _has_effect(cfg[pc])}, cfg.cycle(probe, frozenset(span))
        if effects != {"BAR", "STS"} or not body or Dependences(cfg, body).varies([probe]):
            return None
        return RetryLoop(WaitKind.LOCK, probe, body, may_give_up=False, spans_barriers=True)
