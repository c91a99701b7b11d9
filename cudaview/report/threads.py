"""Sets of blocks and threads, and groups of threads, in few words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cudaview.model.census import Group, ThreadSets
from cudaview.model.gpu import Dim3, bits
from cudaview.text import counted, numbered, short_name

MOST_GROUPS = 20  # in text; JSON has them all
_MOST_SETS = 2


def spanned(noun: str, coordinates: Iterable[Dim3], extent: Dim3 | None = None) -> str:
    """Ranges of x, or for more dimensions the box that they fill."""
    points = set(coordinates)
    if all(point.y == point.z == 0 for point in points) and (not extent or extent.y == extent.z == 1):
        return numbered(noun, (point.x for point in points))
    axes = list(zip(*points, strict=True))
    low, high = Dim3(*map(min, axes)), Dim3(*map(max, axes))
    if len(points) == 1:
        return f"{noun} {low}"
    if len(points) == Dim3(high.x - low.x + 1, high.y - low.y + 1, high.z - low.z + 1).volume:
        return f"{noun}s {low} to {high}"
    return f"{counted(len(points), noun)} within {low} to {high}"


def thread_sets(who: ThreadSets) -> str:
    size, parts = who.kernel.block, []
    for blocks, mask in who.sets[:_MOST_SETS]:
        whole = mask.bit_count() == size.volume
        threads = "all threads" if whole else spanned("thread", map(size.coordinate, bits(mask)), size)
        parts.append(f"{spanned('block', blocks, who.kernel.grid)}: {threads}")
    if len(who.sets) > _MOST_SETS:
        parts.append("…")
    return "; ".join(parts)


def members(group: Group) -> str:
    """Which threads a group holds."""
    if group.dumps > 1:
        return f"in {counted(group.dumps, 'dump')}"
    who = thread_sets(group.who) if group.who else ""
    return f"{who} (callers from a sample)" if group.sampled else who


def group_lines(groups: Sequence[Group]) -> list[str]:
    lines = []
    for group in groups[:MOST_GROUPS]:
        callers = "".join(f" < {caller}" for caller in group.callers or ())
        function = f"  {short_name(group.place.function)}" if group.place.line else ""
        where = f"{group.place}{callers}{function}"
        kind = f" ({group.waits_on.value})" if group.waits_on else ""
        lines.append(f"{group.threads:>9,}  {group.state.value:<8} {where}{kind}  {members(group)}")
    if rest := groups[MOST_GROUPS:]:
        lines.append(f"{sum(group.threads for group in rest):>9,}  at {len(rest):,} other places")
    return lines
