"""Shares out a screen among groups of panes. The panes of a group take turns in its place, as tabs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from textual.geometry import Region, Size

from cudaview.tui.pane import Pane

Group = tuple[Pane, ...]


class Part(NamedTuple):
    """One side of a split. It has a fixed size in `cells`, or a `share` of what those leave."""

    plan: Plan
    cells: int = 0
    share: float = 0


class Split(NamedTuple):
    side_by_side: bool
    parts: tuple[Part, ...]  # the last gets whatever is left


Plan = Group | Split


def across(*parts: Part) -> Split:
    return Split(True, parts)


def down(*parts: Part) -> Split:
    return Split(False, parts)


def is_small(size: Size) -> bool:
    """Whether the room for panes is about that of an 80x24 terminal."""
    return size.width < 110 or size.height < 28


def hardware_width(size: Size) -> int:
    """The width of the column that holds the warps."""
    if size.width < 110:
        return 44
    return 48 if size.width < 160 else 56


def placed(plan: Plan, region: Region) -> Iterator[tuple[Group, Region]]:
    """Each group of a plan, with its part of the region."""
    if not isinstance(plan, Split):
        yield plan, region
        return
    whole = region.width if plan.side_by_side else region.height
    spare = max(0, whole - sum(part.cells for part in plan.parts))
    start = 0
    for part in plan.parts:
        cells = whole - start
        if part is not plan.parts[-1]:
            cells = min(cells, part.cells or round(part.share * spare))
        if plan.side_by_side:
            yield from placed(part.plan, Region(region.x + start, region.y, cells, region.height))
        else:
            yield from placed(part.plan, Region(region.x, region.y + start, region.width, cells))
        start += cells
