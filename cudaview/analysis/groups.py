"""Threads by place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.model.census import Census, Cohort, Group, ThreadSet, ThreadSets, threads_in
from cudaview.model.frames import own_frame
from cudaview.model.gpu import Dim3, Kernel, LaneState
from cudaview.model.program import Place
from cudaview.model.waits import WaitKind


class _Likeness(NamedTuple):
    """What the cohorts of one group share."""

    kernel: int
    state: LaneState
    waits_on: WaitKind | None
    place: Place
    callers: tuple[Place, ...] | None


def stack_of(census: Census, cohort: Cohort) -> list[Place]:
    """A thread that waits is on the line of its wait, wherever its PC is."""
    innermost, *callers = (census.places.get(pc, Place(pc)) for pc in (cohort.pc, *(cohort.returns or ())))
    return [census.wait_places.get(cohort.wait, innermost) if cohort.wait else innermost, *callers]


def own_place(census: Census, cohort: Cohort) -> Place:
    stack = stack_of(census, cohort)
    return stack[own_frame(stack)]


def _likeness(census: Census, cohort: Cohort) -> _Likeness:
    place, *callers = (replace(at, pc=None) if at.line else at for at in stack_of(census, cohort))
    waits_on = cohort.wait.kind if cohort.wait else None
    return _Likeness(cohort.kernel, cohort.state, waits_on, place, None if cohort.returns is None else tuple(callers))


def grouped(census: Census) -> tuple[Group, ...]:
    """The faulted first, and then the rarest: a bug is usually in the few."""
    by_pcs = defaultdict(list)  # first, so that lines are looked up once for each stack
    for cohort in census.cohorts:
        by_pcs[cohort.kernel, cohort.state, cohort.pc, cohort.returns, cohort.wait].append(cohort)
    by_lines: defaultdict[_Likeness, list[Cohort]] = defaultdict(list)
    for cohorts in by_pcs.values():
        by_lines[_likeness(census, cohorts[0])] += cohorts
    groups = []
    for alike, cohorts in by_lines.items():
        kernel = census.kernels.get(alike.kernel)
        groups.append(
            Group(
                threads_in(cohorts),
                alike.state,
                alike.place,
                alike.callers,
                kernel.name if kernel else "",
                thread_sets(cohorts, kernel),
                sampled=cohorts[0].pc in census.sampled,
                waits_on=alike.waits_on,
                cohorts=cohorts,
            )
        )
    return _ordered(groups)


def _ordered(groups: Iterable[Group]) -> tuple[Group, ...]:
    return tuple(sorted(groups, key=lambda group: (group.state is not LaneState.FAULTED, group.threads)))


def merged(of_each_dump: Sequence[Sequence[Group]]) -> tuple[Group, ...]:
    """Each rank loads its code at its own address, so code without lines is matched by its function."""
    of_each_dump = [groups for groups in of_each_dump if groups]
    if len(of_each_dump) == 1:
        return _ordered(of_each_dump[0])
    alike: defaultdict[Hashable, list[Group]] = defaultdict(list)
    dumps: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
    for number, groups in enumerate(of_each_dump):
        for group in groups:
            stack = tuple(replace(at, pc=None) if at.function else at for at in (group.place, *(group.callers or ())))
            key = (group.state, group.waits_on, stack, group.callers is None, group.kernel)
            alike[key].append(group)
            dumps[key][number] = group.dumps
    return _ordered(_summed(same, sum(dumps[key].values())) for key, same in alike.items())


def _summed(same: Sequence[Group], dumps: int) -> Group:
    who = None if len(same) > dumps else same[0].who  # one dump had them at several PCs
    return replace(same[0], threads=sum(group.threads for group in same), dumps=dumps, who=who)


def thread_sets(cohorts: Iterable[Cohort], kernel: Kernel | None) -> ThreadSets | None:
    """Puts together the blocks that hold the same threads. None if it is not known which threads they are."""
    if not kernel:
        return None
    masks: defaultdict[Dim3, int] = defaultdict(int)
    for cohort in cohorts:
        if cohort.base is None:
            return None
        masks[cohort.block] |= cohort.mask << cohort.base
    blocks = defaultdict(list)
    for block, mask in masks.items():
        blocks[mask].append(block)
    sets = [ThreadSet(tuple(same), mask) for mask, same in blocks.items()]
    return ThreadSets(kernel, tuple(sorted(sets, key=lambda threads: -len(threads.blocks))))


def threads_on_lines(groups: Iterable[Group], path: str) -> Counter[int]:
    """A thread that is in another file counts on the line of this one that called it."""
    counts: Counter[int] = Counter()
    for group in groups:
        if line := next((at.line for at in (group.place, *(group.callers or ())) if at.is_in(path)), None):
            counts[line] += group.threads
    return counts
