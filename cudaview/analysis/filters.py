"""Which warps to show, by state, kernel, block and line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.errors import CommandError
from cudaview.model.census import Group
from cudaview.model.gpu import Dim3, LaneState

EXAMPLE = "waiting, kernel gather, block 1,0, line 15"
_STATES = "|".join(state.value for state in LaneState if state not in (LaneState.EXITED, LaneState.UNUSED))
_TERM = re.compile(
    rf"[\s,]*(?:(?:state\s+)?(?P<state>{_STATES})|kernel\s+(?P<kernel>[^\s,]+)|line\s+(?P<line>\d+)"
    r"|block\s+\(?(?P<block>\d+(?:,\s?\d+){0,2})\)?)[\s,]*"
)


class Filter:
    def __init__(self, text: str = "") -> None:
        self.text, self._terms = text.strip(), dict[str, str]()
        if _TERM.sub("", self.text):
            raise CommandError(f"Write any of: {EXAMPLE}.")
        for term in _TERM.finditer(self.text):
            self._terms |= {key: value for key, value in term.groupdict().items() if value}
        self._cached: tuple[object, set[tuple[int, int, int]]] = (None, set())

    def seats(self, groups: Sequence[Group] | None) -> set[tuple[int, int, int]] | None:
        """The warps with a lane that meets every term. None if all are to be shown."""
        if not self._terms or groups is None:
            return None
        if self._cached[0] is not groups:
            block = Dim3(*map(int, self._terms["block"].split(","))) if "block" in self._terms else None
            cohorts = (cohort for group in groups if self._wants(group) for cohort in group.cohorts)
            self._cached = (groups, {cohort[:3] for cohort in cohorts if block in (None, cohort.block)})
        return self._cached[1]

    def _wants(self, group: Group) -> bool:
        terms, lines = self._terms, {str(place.line) for place in (group.place, *(group.callers or ()))}
        in_state = terms.get("state", group.state.value) == group.state.value
        return in_state and terms.get("kernel", "") in group.kernel and terms.get("line", next(iter(lines))) in lines
