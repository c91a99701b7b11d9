"""What a register holds at an instruction that no thread stands at, worked out from the code that leads there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.semantics.evaluation import Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import Leaf, SpecialRegister, Variable
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.ssa import Routines

_DEEPEST = 24  # instructions, each of which feeds the next


class Value(NamedTuple):
    """One that is not exact takes 0 for all that is unknown, which makes an element's address that of its array."""

    lanes: Lanes
    exact: bool

    @property
    def first(self) -> int:
        return int(self.lanes[0])

    @property
    def constant(self) -> int | None:
        """The value, if it is known and the same in every lane."""
        return self.first if self.exact and (self.lanes == self.lanes[0]).all() else None


_UNKNOWN = Value(in_every_lane(0), exact=False)


class StaticValues:
    def __init__(self, code: Routines, special: Mapping[str, Lanes]) -> None:
        # `special` has the special registers that are known, such as SR_TID.X.
        self._code, self._cfg, self._special = code, code.cfg, special
        self._results: dict[tuple[int, str], Value] = {}

    def before(self, pc: int, register: str, depth: int = 0) -> Value:
        writers = self._code.writers(pc, register).pcs if depth < _DEEPEST else []
        if not writers:
            return _UNKNOWN
        # Of several, the last one above sets it up, and those below move it on for a loop's next iteration.
        value = self._result(max((at for at in writers if at < pc), default=min(writers)), register, depth)
        return Value(value.lanes, value.exact and len(writers) == 1)

    def _result(self, pc: int, register: str, depth: int) -> Value:
        if (pc, register) not in self._results:
            self._results[pc, register] = _UNKNOWN  # for a value that depends on itself
            self._results[pc, register] = self._worked_out(pc, register, depth)
        return self._results[pc, register]

    def _worked_out(self, pc: int, register: str, depth: int) -> Value:
        effects = lift(self._cfg[pc])
        assigned = effects.value_of(register) if effects else None
        inputs: list[Value] = []

        def read(leaf: Leaf) -> Lanes:
            value = _UNKNOWN
            if isinstance(leaf, Variable):
                value = self.before(pc, leaf.name, depth + 1)
            elif isinstance(leaf, SpecialRegister) and leaf.name in self._special:
                value = Value(self._special[leaf.name], exact=True)
            inputs.append(value)
            return value.lanes

        lanes = evaluate(assigned, read) if assigned else None
        return _UNKNOWN if lanes is None else Value(lanes, all(value.exact for value in inputs))

    def reachable(self) -> frozenset[int] | None:
        """The instructions that can run, given the special registers. None if a jump's target is not known."""
        found = frozenset(postorder([self._cfg.entry], self._taken))
        return None if any(map(self._cfg.is_indirect, found)) else found

    def _taken(self, pc: int) -> list[int]:
        cfg, following = self._cfg, self._cfg.after(pc) or []
        guard = cfg[pc].guard if pc in cfg.control and pc not in cfg.callees else None
        if not guard or (held := self.before(pc, guard.name).constant) is None:
            return following
        return cfg.after_if_taken(pc) if guard.holds({guard.name: held}) else following[-1:]
