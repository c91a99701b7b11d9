"""The warps that a loop is about to visit, so that an expression can be read in many of them at once."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.gpu import LaneSeat, Warp, WarpSeat
from cudaview.model.program import Variable

_WARPS_AT_ONCE = 32


class Itinerary:
    """Values that are read ahead for a loop. It is dropped when anything in the program may have changed."""

    def __init__(self, warps: Sequence[Warp] = ()) -> None:
        self._warps = warps
        self._positions = {warp.seat: position for position, warp in enumerate(warps)}
        self._asked: set[str] = set()
        self.values: dict[tuple[str, WarpSeat], dict[int, Variable]] = {}  # by lane, read ahead
        self.firsts: dict[tuple[str, LaneSeat], Variable] = {}  # in the first lane of each warp

    def to_read(self, expression: str, seat: WarpSeat) -> list[Warp]:
        """Gives a warp, and those after it that stand where it does. They come only with an expression that has been
        asked for before, since one that has a loop's counter in it is new each time.
        """
        if seat not in self._positions:
            return []
        first, count = self._positions[seat], _WARPS_AT_ONCE if expression in self._asked else 1
        self._asked.add(expression)
        place = self._warps[first].pc, self._warps[first].kernel
        return [warp for warp in self._warps[first : first + count] if (warp.pc, warp.kernel) == place]
