"""Threads that make no progress between two samples of a live kernel."""

from __future__ import annotations

from collections import defaultdict

from cudaview.analysis.groups import own_place, who
from cudaview.analysis.verdicts import Code
from cudaview.binary import sass
from cudaview.binary.flow import Flow
from cudaview.model.census import Census, Cohort, threads_in
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import LaneState
from cudaview.text import counted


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
    def blocks(census: Census) -> set[object]:
        return {(cohort.kernel, cohort.block) for cohort in census.cohorts}

    if blocks(before) != blocks(now):  # work has finished, or begun
        return ()
    code, earlier, stuck = Code(now), defaultdict(list), defaultdict(list)
    loops: dict[int, frozenset[int]] = {}
    for cohort in before.cohorts:
        earlier[cohort[:5]].append(cohort)

    def polling_loop(cohort: Cohort) -> frozenset[int]:
        if cohort.pc not in loops:
            loop = (flow := code.flow(cohort.pc)).loop(cohort.pc)
            loops[cohort.pc] = loop if len(loop) < 200 and only_polls(flow, loop) else frozenset()
        return loops[cohort.pc]

    for cohort in now.cohorts:
        loop = polling_loop(cohort) if cohort.state is not LaneState.FAULTED else frozenset()
        if loop and not cohort.mask & ~sum(one.mask for one in earlier[cohort[:5]] if one.pc in loop):
            stuck[cohort.kernel, loop].append(cohort)
        elif cohort.state is LaneState.ACTIVE:  # it is at work, and may yet write what the others wait for
            return ()
    findings = []
    for (kernel_id, _), cohorts in stuck.items():
        kernel, place = now.kernels.get(kernel_id), own_place(now, cohorts[0])
        threads = counted(threads_in(cohorts), "thread")
        evidence = (
            f"In this loop in two samples, {seconds:.1f} s of running apart: {who(cohorts, kernel)}.",
            "The loop only reads memory. No block has finished, and no other thread is at work.",
        )
        findings.append(
            Finding(
                "spin",
                Severity.WARNING,
                f"No progress at {place}, where {threads} spin",
                evidence,
                "Find what should write the value that the loop waits for.",
                ("Only the host, another kernel or another GPU can end it now, and one of them still may.",),
                kernel=kernel.name if kernel else "",
                place=place,
                block=cohorts[0].block,
            )
        )
    return tuple(findings)
