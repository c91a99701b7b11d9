"""Which values have changed since the stop before."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

from cudaview.model.program import Variable


class Changes:
    """Marks the values that differ from what the same thread and frame held at the stop before."""

    def __init__(self) -> None:
        self._before: dict[Hashable, str] = {}
        self._now: dict[Hashable, str] = {}

    def next_stop(self) -> None:
        self._before, self._now = self._now, {}

    def forget(self) -> None:
        self._before, self._now = {}, {}

    def marked(self, scope: Hashable, variables: Iterable[Variable]) -> tuple[Variable, ...]:
        result, seen = [], set()
        for variable in variables:
            key = (scope, variable.name, variable.name in seen)
            seen.add(variable.name)
            self._now[key] = variable.value
            changed = self._before.get(key, variable.value) != variable.value
            children = variable.children and self.marked(key, variable.children)
            result.append(replace(variable, changed=changed, children=children))
        return tuple(result)
