"""Threads that make no progress between two samples of a live kernel."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from cudaview.analysis.groups import own_place, thread_sets
from cudaview.analysis.reach import Reach
from cudaview.binary import sass
from cudaview.binary.flow import Flow
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.claims import Sure, derived, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import LaneState

_LONGEST_POLL = 200  # instructions


def only_polls(flow: Flow, loop: frozenset[int]) -> bool:
    """It reads memory, stores nothing, reads no clock, and carries no changing register from one turn to the next."""
    texts = [flow.text[pc] for pc in sorted(loop)]
    verbs = {touched.verb for text in texts if (touched := sass.access(text)) and ".CAS" not in text}
    polls = any(sass.access(text) for text in texts)
    if not polls or verbs - {"reads"} or any("CALL" in text or "CLOCK" in text or "TIMER" in text for text in texts):
        return False
    # What each register is computed from, among the values at the start of a turn. A plain copy computes nothing.
    sources: dict[str, set[tuple[str, bool]]] = {}
    for text in texts:
        guard, name, _, operands = sass.decoded(text)
        computes = not (name == "MOV" and operands[-1].startswith("R"))
        inputs = {
            (origin, computed or computes)
            for one in sass.read(text)
            for origin, computed in sources.get(one, {(one, False)})
        }
        for result in sass.written(text):
            sources[result] = inputs | (sources.get(result, {(result, False)}) if guard else set())
    for register in sources:
        reached = set(sources[register])
        for _ in sources:
            reached |= {(far, a or b) for near, a in reached for far, b in sources.get(near, ())}
        if (register, True) in reached:
            return False
    return True


def spins(before: Census, now: Census, seconds: float) -> tuple[Finding, ...]:
    """The loops in which threads have stayed between two samples, while nothing else on the GPU was at work."""
    if _blocks(before) != _blocks(now):  # work has finished, or begun
        return ()
    reach, earlier, stuck = Reach(now), defaultdict(list), defaultdict(list)
    for cohort in before.cohorts:
        earlier[cohort.seat, cohort.block].append(cohort)

    @cache
    def polling_loop(pc: int) -> frozenset[int]:
        flow = reach.flow(pc)
        loop = flow.loop(pc)
        return loop if len(loop) < _LONGEST_POLL and only_polls(flow, loop) else frozenset()

    for cohort in now.cohorts:
        loop = frozenset() if cohort.state is LaneState.FAULTED else polling_loop(cohort.pc)
        were_there = sum(then.mask for then in earlier[cohort.seat, cohort.block] if then.pc in loop)
        if loop and not cohort.mask & ~were_there:
            stuck[cohort.kernel, loop].append(cohort)
        elif cohort.state is LaneState.ACTIVE:  # it is at work, and may yet write what the others wait for
            return ()
    return tuple(_finding(now, cohorts, seconds) for cohorts in stuck.values())


def _blocks(census: Census) -> set[object]:
    return {(cohort.kernel, cohort.block) for cohort in census.cohorts}


def _finding(census: Census, cohorts: list[Cohort], seconds: float) -> Finding:
    kernel, place = census.kernels.get(cohorts[0].kernel), own_place(census, cohorts[0])
    return Finding(
        "spin",
        Severity.WARNING,
        facts.Spinning(place, threads_in(cohorts)),
        claims=(
            seen(facts.InLoopTwice(seconds, thread_sets(cohorts, kernel))),
            derived(facts.LoopOnlyPolls()),
            likely(facts.OnlyOthersCanEndIt()),
        ),
        advice=(facts.FindTheWriter(),),
        sure=Sure.DERIVED,
        kernel=kernel.name if kernel else "",
        place=place,
        process=cohorts[0].seat.process,
        block=cohorts[0].block,
    )
