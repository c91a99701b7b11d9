"""Which warps to show, by state, kernel, block and line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.errors import CommandError
from cudaview.model.census import Group
from cudaview.model.gpu import Dim3, LaneState, WarpSeat

EXAMPLE = "waiting, kernel gather, block 1,0, line 15"
_STATES = "|".join(state.value for state in LaneState if state not in (LaneState.EXITED, LaneState.UNUSED))
_TERM = re.compile(
    rf"[\s,]*(?:(?:state\s+)?(?P<state>{_STATES})|kernel\s+(?P<kernel>[^\s,]+)|line\s+(?P<line>\d+)"
    r"|block\s+\(?(?P<block>\d+(?:,\s?\d+){0,2})\)?)[\s,]*"
)


class Filter:
    """What the user typed, such as `waiting, line 15`. An empty one lets every warp pass."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        if _TERM.sub("", self.text):
            raise CommandError(f"Write any of: {EXAMPLE}.")
        terms: dict[str, str] = {}
        for term in _TERM.finditer(self.text):
            terms |= {name: value for name, value in term.groupdict().items() if value}
        self._state = LaneState(terms["state"]) if "state" in terms else None
        self._kernel = terms.get("kernel", "")
        self._line = int(terms["line"]) if "line" in terms else None
        self._block = Dim3(*map(int, terms["block"].split(","))) if "block" in terms else None
        self._groups: Sequence[Group] | None = None  # those that `_seats` was worked out from
        self._seats: set[WarpSeat] = set()

    def seats(self, groups: Sequence[Group] | None) -> set[WarpSeat] | None:
        """The warps with a lane that meets every term. None if all are to be shown."""
        if not self.text or groups is None:
            return None
        if groups is not self._groups:
            cohorts = (cohort for group in groups if self._accepts(group) for cohort in group.cohorts)
            self._groups = groups
            self._seats = {cohort.seat for cohort in cohorts if self._block in (None, cohort.block)}
        return self._seats

    def _accepts(self, group: Group) -> bool:
        if self._state not in (None, group.state) or self._kernel not in group.kernel:
            return False
        return self._line is None or any(place.line == self._line for place in (group.place, *(group.callers or ())))
