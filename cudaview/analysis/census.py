"""Joins a state's threads to the code that they stand in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cudaview.analysis.lanes import waiting_marked
from cudaview.binary import sass
from cudaview.binary.flow import text_at
from cudaview.model.census import Census, Cohort
from cudaview.model.frames import own_line
from cudaview.model.program import SASS_BYTES, Chain
from cudaview.model.state import GpuState, Unknown

MOST_PCS = 100_000  # that are looked up; a full GPU of sound warps has far fewer


def call_chains(state: GpuState, returns: Collection[int]) -> dict[int, Chain]:
    """The lines of callers, by return address. A caller is on the line of its call, the instruction before."""
    at_calls, chains = state.chains([pc - SASS_BYTES for pc in returns]), {}
    for pc in returns:
        call, *inlined_at = at_calls[pc - SASS_BYTES]
        chains[pc] = (replace(call, pc=pc), *inlined_at)
    return chains


def take_census(state: GpuState) -> Census:
    threads = state.threads()
    pcs = sorted({cohort.pc for cohort in threads.cohorts})[:MOST_PCS]
    stacks = {cohort.returns for cohort in threads.cohorts}
    returns = sorted({pc for stack in stacks for pc in stack or ()})[:MOST_PCS]
    chains = {**call_chains(state, returns), **state.chains(pcs)}
    listings = state.listings([*pcs, *returns])
    functions = {pc: listing for pc, listing in listings.items() if not isinstance(listing, Unknown)}
    texts = {pc: text_at(functions.get(pc, ()), pc) for pc in pcs}
    cohorts = waiting_marked(threads.cohorts, texts)
    return Census(
        cohorts,
        state.kernels(),
        {pc: own_line(chain) for pc, chain in chains.items()},
        functions,
        _named_lanes(state, cohorts, texts),
        threads.sampled,
    )


def _named_lanes(state: GpuState, cohorts: Sequence[Cohort], texts: Mapping[int, str]) -> dict[Cohort, int]:
    """The mask of the warp collective that each cohort stands at, if it stands at one."""
    operands = {pc: operand for pc, text in texts.items() if (operand := sass.lane_mask(text)) is not None}
    named, by_register = {}, defaultdict(list)
    for cohort in cohorts:
        operand = operands.get(cohort.pc)
        if isinstance(operand, int):
            named[cohort] = operand
        elif operand:
            by_register[operand].append(cohort)
    for register, there in by_register.items():
        values = state.registers([cohort.first_lane for cohort in there], [register])
        for cohort in there:
            if (mask := values.get(cohort.first_lane, {}).get(register)) is not None:
                named[cohort] = mask
    return named
