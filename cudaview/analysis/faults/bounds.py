"""Where an argument's memory ends, going by the other warps: those that got past the access, and those that faulted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cudaview.analysis.faults.provenance.bits import ONE, known
from cudaview.analysis.faults.provenance.definitions import HAS_EXITED
from cudaview.analysis.faults.provenance.launch import Ids, Launch
from cudaview.analysis.faults.provenance.memory import PAGE
from cudaview.analysis.faults.provenance.site import AccessSite
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.model.census import Cohort
from cudaview.model.gpu import LANES, WarpSeat
from cudaview.model.state import GpuState

MOST_WARPS = 256  # of each kind: the first that faulted, and the last that did not


class AllocationEnd(NamedTuple):
    """Where an argument's memory ends. Its addresses lie at or above the argument."""

    last_good: int | None
    first_bad: int
    healthy_warps: int
    faulted_warps: int


def allocation_end(state: GpuState, site: AccessSite, launch: Launch, pointer: int) -> AllocationEnd | None:
    """Finds between which addresses an argument's memory ends.

    None unless the address follows from ids and arguments alone, and another warp tells something.
    """
    if site.headers or site.paths.entered or site.ssa.loads.keys() & set(site.sources):
        return None
    faults = {trap.seat: trap.pc for trap in state.traps()}
    at_pc: defaultdict[int, list[Cohort]] = defaultdict(list)
    faulted: dict[WarpSeat, Cohort] = {}
    for cohort in state.threads().cohorts:
        if cohort.kernel != launch.kernel.id or cohort.base is None:
            continue
        if cohort.seat not in faults:
            at_pc[cohort.pc].append(cohort)
        elif faults[cohort.seat] == site.paths.fault.pc:
            faulted[cohort.seat] = cohort._replace(mask=(1 << LANES) - 1)
    passed = [pc for pc in at_pc if pc != site.paths.fault.pc and site.paths.is_past_fault(pc)]
    healthy = _in_order([cohort for pc in passed for cohort in at_pc[pc]])[-MOST_WARPS:]
    bad = _in_order(list(faulted.values()))[:MOST_WARPS]
    if not bad or len(healthy) + len(bad) < 2:
        return None
    rows = _addresses(site, launch, [*bad, *healthy])
    of_bad, of_healthy = [row for row in rows[: len(bad)] if row], [row for row in rows[len(bad) :] if row]
    if not of_bad or min(map(min, of_bad)) < pointer:
        return None
    first_bad = min(map(_first_in_farthest_page, of_bad))
    # A warp that has only just gone past may have a fault on its way, so it vouches only for lower pages.
    good = [last for last in map(max, of_healthy) if pointer <= last < first_bad - first_bad % PAGE]
    if len(good) + len(of_bad) < 2:
        return None
    return AllocationEnd(max(good, default=None), first_bad, len(good), len(of_bad))


def _first_in_farthest_page(addresses: list[int]) -> int:
    # Whichever lanes of a faulted warp are good, this one is not.
    page = max(addresses) // PAGE
    return min(address for address in addresses if address // PAGE == page)


def _in_order(cohorts: list[Cohort]) -> list[Cohort]:
    return sorted(cohorts, key=lambda cohort: (cohort.block.in_order, cohort.base))


def _addresses(site: AccessSite, launch: Launch, cohorts: Sequence[Cohort]) -> list[list[int]]:
    # For each cohort, those of the lanes that made the access. There are no rows if any address is not known.
    bases = [cohort.base or 0 for cohort in cohorts]
    ids = Ids(launch, [cohort.block for cohort in cohorts], bases)
    solver = Solver([site.address, site.wanted, site.reached], site.ssa.inputs, ids)
    solver.learn(HAS_EXITED, known(ONE))
    solver.solve()
    address, wanted, reached = solver[site.address], solver[site.wanted], solver[site.reached]
    if not (address.is_whole and wanted.is_whole and reached.is_whole):
        return []
    lanes = np.arange(LANES)
    is_there = np.array([cohort.mask for cohort in cohorts])[:, None] >> lanes & 1 == 1
    is_there &= np.array(bases)[:, None] + lanes < launch.kernel.block.volume
    is_there &= (wanted.value & reached.value) == 1
    addresses = np.broadcast_to(address.value, is_there.shape)
    return [row[made].tolist() for row, made in zip(addresses, is_there, strict=True)]
