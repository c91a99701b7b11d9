"""Joins a state's threads to the code that they stand in."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from cudaview.model.census import Census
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
    places = {pc: own_line(chain) for pc, chain in chains.items()}
    return Census(threads.cohorts, state.kernels(), places, functions, chains, sampled=threads.sampled)
