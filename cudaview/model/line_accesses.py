"""What each lane of a warp loads and stores on one line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from cudaview.model.arrays import number_text


class Touched(NamedTuple):
    """The elements of one lane in one access."""

    first: int  # an index, or an address if the array is not known
    values: tuple[int | float, ...] | None  # None if they are not known yet, or cannot be read
    length: int = 1


class LineAccess(NamedTuple):
    verb: str  # reads, writes or updates
    array: str  # empty if it is not known
    is_done: bool  # then its values are those in memory now
    lanes: Mapping[int, Touched | None]  # None for one that is masked. One that is left out is not known.
    is_typed: bool = True  # or else its values are only bits

    @property
    def title(self) -> str:
        verb = (
            {"reads": "has read", "writes": "has written"}.get(self.verb, "has updated") if self.is_done else self.verb
        )
        return f"{verb} {self.array or 'memory'}"

    def place(self, lane: int) -> str:
        if lane not in self.lanes or not (touched := self.lanes[lane]):
            return "masked" if lane in self.lanes else "?"
        if not self.array:
            return hex(touched.first)
        return f"{self.array}[{touched.first}{f'..{touched.first + touched.length - 1}' * (touched.length > 1)}]"

    def value(self, lane: int) -> str:
        if not (touched := self.lanes.get(lane)):
            return ""
        values = touched.values or ()
        return " ".join(number_text(each, 5) if self.is_typed else hex(int(each)) for each in values) or "?"
