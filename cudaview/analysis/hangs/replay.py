"""Runs one thread's retry loop on paper, to learn what it probes and whether it would go round again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from cudaview.analysis.hangs.loops import RetryLoop
from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.opcodes import Transfer
from cudaview.binary.sass.operands import Instruction, Register
from cudaview.binary.sass.registers import read, written
from cudaview.binary.sass.semantics.evaluation import Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import Leaf, Load, Variable
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.model.waits import IN_BLOCK, WaitKind

_MOST_STEPS = 600
_WORD = 0xFFFFFFFF

Memory = Callable[[str, int, int], bytes | None]  # from a space, an address and a size


class Outcome(Enum):
    LEAVES = auto()
    STAYS = auto()
    UNKNOWN = auto()


class Replayed(NamedTuple):
    outcome: Outcome
    space: str = ""
    address: int | None = None
    parity: int | None = None


def inputs(cfg: Cfg, loop: RetryLoop, start: int) -> set[str]:
    """The registers that a replay from a PC needs."""
    way_in = () if start in loop.body else cfg.straight_from(start)
    return {name for pc in (*way_in, *loop.body) for name in read(cfg[pc])}


class Replay:
    def __init__(self, cfg: Cfg, loop: RetryLoop, registers: Mapping[str, int], memory: Memory) -> None:
        self._cfg, self._loop, self._memory = cfg, loop, memory
        self._registers = dict(registers)  # one that is not known is left out
        self._probed = Replayed(Outcome.UNKNOWN)

    def run(self, start: int) -> Replayed:
        """Follows the thread from a PC until it leaves the loop, or comes to its probe for a second time."""
        cfg, body = self._cfg, self._loop.body
        allowed = body if start in body else body.union(cfg.straight_from(start))
        pc, probes, is_sure = start, 0, True
        for _ in range(_MOST_STEPS):
            probes += pc == self._loop.probe
            if probes > 1:
                return self._probed._replace(outcome=Outcome.STAYS if is_sure else Outcome.UNKNOWN)
            ways = self._step(pc)
            inside = [way for way in ways if way in allowed]
            if not inside:
                return self._probed._replace(outcome=Outcome.LEAVES if is_sure else Outcome.UNKNOWN)
            # A choice within the loop is only how long to sleep. A way out that may be taken is a doubt.
            is_sure = is_sure and len(inside) == len(ways)
            pc = inside[-1]
        return self._probed

    def _step(self, pc: int) -> list[int]:
        """Runs an instruction, and gives each PC that may come next. 0 is the thread's end."""
        instruction, control, following = self._cfg[pc], self._cfg.control.get(pc), self._cfg.after(pc) or []
        if not instruction.is_understood:
            self._registers.clear()
            return [*following, 0]
        held = [
            test.holds(self._registers) for test in (control.conditions if control else [instruction.guard]) if test
        ]
        if False in held:
            if pc == self._loop.probe:
                self._note_probe(instruction)
            return following[-1:]
        if control and control.transfer is not Transfer.CALL:
            target = self._cfg.target(pc) or 0
            return [target] if None not in held and not control.is_undecided else [target, *following[-1:]]
        results = self._results(pc, instruction)
        for name in written(instruction):
            self._registers.pop(name, None)
        if None not in held:
            self._registers |= results
        return following

    def _results(self, pc: int, instruction: Instruction) -> dict[str, int]:
        effects, is_probe = lift(instruction), pc == self._loop.probe or instruction.row.wait is WaitKind.MBARRIER
        probed = self._note_probe(instruction) if is_probe else None
        if not effects:  # as for an mbarrier, whose word is not to be relied on
            return {}
        if probed and effects.clobbered:  # an atomic returns what was there
            data = self._read(probed.space, probed.address, 4)
            words = [name for name in effects.clobbered if name.startswith("R")]
            return {words[0]: data} if data is not None and len(words) == 1 else {}
        values = {found.name: evaluate(found.value, self._leaf) for found in effects.assignments}
        return {name: int(lanes[0]) for name, lanes in values.items() if lanes is not None}

    def _note_probe(self, instruction: Instruction) -> Replayed | None:
        access = access_of(instruction)
        if not access:
            return None
        address = access.address(self._registers) if access.registers <= self._registers.keys() else None
        if address is not None and access.space == "shared":
            address &= IN_BLOCK
        parity, phase = None, instruction.operands[-1]
        if access.is_mbarrier and isinstance(phase, Register):
            held = 0 if phase.is_zero else self._registers.get(phase.name)
            parity = None if held is None else (held & _WORD) >> 31
        self._probed = Replayed(Outcome.UNKNOWN, access.space, address, parity)
        return self._probed

    def _read(self, space: str, address: int | None, size: int) -> int | None:
        data = None if address is None else self._memory(space, address, size)
        return None if data is None else int.from_bytes(data, "little")

    def _leaf(self, leaf: Leaf) -> Lanes | None:
        value = None
        if isinstance(leaf, Variable):
            value = self._registers.get(leaf.name)
        elif isinstance(leaf, Load) and (address := evaluate(leaf.address, self._leaf)) is not None:
            value = self._read(leaf.space, int(address[0]) + leaf.offset, leaf.bits // 8)
        return None if value is None else in_every_lane(value)
