"""Shares out a screen among groups of panes. The panes of a group take turns in its place, as tabs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from textual.geometry import Region, Size

from cudaview.tui.pane import Pane

Group = tuple[Pane, ...]

_LEAST_WIDTH, _LEAST_HEIGHT = 12, 2  # that moving a divider leaves to each side


class Part(NamedTuple):
    """One side of a split. It has a fixed size in `cells`, or a `share` of what those leave."""

    plan: Plan
    cells: int = 0
    share: float = 0


class Split(NamedTuple):
    side_by_side: bool
    parts: tuple[Part, ...]  # the last gets whatever is left


Plan = Group | Split


class Divider(NamedTuple):
    """The line between two parts, which the user can move: the left edge or the title of the second."""

    name: str  # made of the panes on its two sides, so that it means the same in the next session
    upright: bool
    line: Region
    moved: int  # cells from where the plan has it


def across(*parts: Part) -> Split:
    return Split(True, parts)


def down(*parts: Part) -> Split:
    return Split(False, parts)


def is_small(size: Size) -> bool:
    """Whether the room for panes is about that of an 80x24 terminal."""
    return size.width < 110 or size.height < 26


def hardware_width(size: Size) -> int:
    """The width of the column that holds the warps."""
    return 45 if size.width < 160 else 56


class Layout:
    """The region of each group of a plan, once the dividers are moved as the user has asked."""

    def __init__(self, plan: Plan, region: Region, moved: Mapping[str, int]) -> None:
        self.regions: dict[Group, Region] = {}
        self.dividers: list[Divider] = []
        self._moved = moved
        self._place(plan, region)

    def _place(self, plan: Plan, region: Region) -> None:
        if not isinstance(plan, Split):
            self.regions[plan] = region
            return
        upright = plan.side_by_side
        whole, least = (region.width, _LEAST_WIDTH) if upright else (region.height, _LEAST_HEIGHT)
        spare = max(0, whole - sum(part.cells for part in plan.parts))
        start = planned = 0
        for index, part in enumerate(plan.parts[:-1]):
            planned += part.cells or round(part.share * spare)
            later = plan.parts[index + 1 :]
            name = f"{_first_label(part.plan)}{'|' if upright else '/'}{_first_label(later[0].plan)}"
            end = min(planned + self._moved.get(name, 0), whole - least * len(later))
            end = min(max(end, start + least), whole)
            self._place(part.plan, _band(region, upright, start, end))
            self.dividers.append(Divider(name, upright, _band(region, upright, end, end + 1), end - planned))
            start = end
        self._place(plan.parts[-1].plan, _band(region, upright, start, whole))

    def divider_at(self, x: int, y: int) -> Divider | None:
        """Where an upright one crosses a title, it is the upright one."""
        there = [divider for divider in self.dividers if divider.line.contains(x, y)]
        return max(there, key=lambda divider: divider.upright, default=None)


def _band(region: Region, upright: bool, start: int, end: int) -> Region:
    if upright:
        return Region(region.x + start, region.y, end - start, region.height)
    return Region(region.x, region.y + start, region.width, end - start)


def _first_label(plan: Plan) -> str:
    return _first_label(plan.parts[0].plan) if isinstance(plan, Split) else plan[0].label
