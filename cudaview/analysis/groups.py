"""Threads by place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cudaview.model.census import Census, Cohort, Group, threads_in
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Dim3, Kernel, LaneState, bits
from cudaview.model.program import Place
from cudaview.text import counted, numbered


def stack_of(census: Census, cohort: Cohort) -> list[Place]:
    return [census.places.get(pc, Place(pc)) for pc in (cohort.pc, *(cohort.returns or ()))]


def own_place(census: Census, cohort: Cohort) -> Place:
    stack = stack_of(census, cohort)
    return stack[own_frame(stack)]


def grouped(census: Census) -> tuple[Group, ...]:
    """The faulted first, and then the rarest: a bug is usually in the few."""
    exact = defaultdict(list)
    for cohort in census.cohorts:
        exact[cohort.kernel, cohort.state, cohort.pc, cohort.returns].append(cohort)
    by_line: defaultdict[tuple[int, LaneState, tuple[Place, ...], bool], list[Cohort]] = defaultdict(list)
    for (kernel_id, state, _, returns), cohorts in exact.items():
        lines = tuple(replace(place, pc=None) if place.line else place for place in stack_of(census, cohorts[0]))
        by_line[kernel_id, state, lines, returns is None] += cohorts
    groups = []
    for (kernel_id, state, (place, *callers), unread), cohorts in by_line.items():
        kernel = census.kernels.get(kernel_id)
        threads, name = threads_in(cohorts), kernel.name if kernel else ""
        sampled = " (callers from a sample)" * any(cohort.pc in census.sampled for cohort in cohorts[:1])
        groups.append(
            Group(
                threads, state, place, None if unread else tuple(callers), name, who(cohorts, kernel) + sampled, cohorts
            )
        )
    return _ordered(groups)


def _ordered(groups: Iterable[Group]) -> tuple[Group, ...]:
    return tuple(sorted(groups, key=lambda group: (group.state is not LaneState.FAULTED, group.threads)))


def merged(of_each_dump: Sequence[Sequence[Group]]) -> tuple[Group, ...]:
    alike = defaultdict(list)
    for group in (group for groups in of_each_dump for group in groups):
        alike[group.state, group.place, group.callers, group.kernel].append(group)
    return _ordered(
        replace(same[0], threads=sum(one.threads for one in same), who=f"in {counted(len(same), 'dump')}")
        if same[1:]
        else same[0]
        for same in alike.values()
    )


def who(cohorts: Iterable[Cohort], kernel: Kernel | None) -> str:
    """Blocks that hold the same threads are named together."""
    threads: defaultdict[Dim3, int] = defaultdict(int)
    for cohort in cohorts:
        if cohort.base is None or not kernel:
            return ""
        threads[cohort.block] |= cohort.mask << cohort.base
    blocks = defaultdict(list)
    for block, mask in threads.items():
        blocks[mask].append(block)
    assert kernel
    parts = [
        f"{spanned('block', same, kernel.grid)}: "
        + (
            "all threads"
            if mask.bit_count() == kernel.block.volume
            else spanned("thread", map(kernel.block.coordinate, bits(mask)), kernel.block)
        )
        for mask, same in sorted(blocks.items(), key=lambda pair: -len(pair[1]))[:2]
    ]
    return "; ".join(parts) + "; …" * (len(blocks) > 2)


def spanned(noun: str, coordinates: Iterable[Dim3], extent: Dim3 | None = None) -> str:
    """Ranges of x, or for more dimensions the box that they fill."""
    points = set(coordinates)
    if all(point.y == point.z == 0 for point in points) and (not extent or extent.y == extent.z == 1):
        return numbered(noun, (point.x for point in points))
    low, high = (Dim3(*map(pick, zip(*points, strict=True))) for pick in (min, max))
    if len(points) == 1:
        return f"{noun} {low}"
    full = Dim3(*(b - a + 1 for a, b in zip(low, high, strict=True))).volume == len(points)
    return f"{noun}s {low} to {high}" if full else f"{counted(len(points), noun)} within {low} to {high}"


def threads_on_lines(groups: Iterable[Group], path: str) -> Counter[int]:
    """A thread that is in another file counts on the line of this one that called it."""
    counts: Counter[int] = Counter()
    for group in groups:
        if line := next((at.line for at in (group.place, *(group.callers or ())) if at.is_in(path)), None):
            counts[line] += group.threads
    return counts
