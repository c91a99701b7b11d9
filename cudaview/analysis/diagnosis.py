"""All that can be concluded from one moment of a GPU, whichever source tells of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from cudaview.analysis.census import take_census
from cudaview.analysis.faults.exceptions import examined, fault_finding, has_bad_address, incidents
from cudaview.analysis.groups import grouped
from cudaview.analysis.hangs.endless import in_loops
from cudaview.analysis.hangs.lines import WaitLines
from cudaview.analysis.hangs.spin import standstill
from cudaview.analysis.hangs.survey import Survey
from cudaview.analysis.hangs.verdicts import BlockVerdicts
from cudaview.catalogue import known
from cudaview.model.census import Census
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.dumps import NoDisassembler
from cudaview.model.faults import FaultReport
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.state import GpuState, Lack, Unknown


def glimpse(state: GpuState) -> Diagnosis:
    """Diagnoses only the first exception and where it sits, for when not even the code can be read."""
    reports = (
        FaultReport(trap.exception, process=trap.process, device=trap.device, sm=trap.sm, warp=trap.warp)
        for trap in state.traps()[:1]
    )
    return Diagnosis(tuple(map(fault_finding, reports)))


def examined_faults(state: GpuState) -> Diagnosis:
    """The exceptions, each with its lanes, and no count of the threads."""
    return Diagnosis(tuple(examined(state, incident) for incident in incidents(state)))


def stages(state: GpuState, is_wanted: Callable[[Finding], bool] = lambda fault: True) -> Iterator[Diagnosis]:
    """Gives ever fuller diagnoses, the quickest first, so that a slow or a lost source still gives what it can.

    A bad address is followed back only if its fault `is_wanted`.
    """
    found = incidents(state)
    faults = tuple(fault_finding(incident.report) for incident in found)
    if found:
        yield Diagnosis(faults)
        pairs = zip(found, faults, strict=True)
        faults = tuple(
            fault if has_bad_address(each.trap) and not is_wanted(fault) else examined(state, each)
            for each, fault in pairs
        )
        yield Diagnosis(faults)
    yield replace(_of_threads(state), faults=faults)


def _of_threads(state: GpuState) -> Diagnosis:
    census = take_census(state)
    survey = Survey(state, census)
    lines, cohorts = WaitLines(state, census, survey.code), survey.marked()
    one_of_each = {cohort.wait: cohort for cohort in cohorts}
    wait_places = {wait: lines.innermost(cohort, wait) for wait, cohort in one_of_each.items() if wait}
    census, judge = replace(census, cohorts=cohorts, wait_places=wait_places), BlockVerdicts(survey, lines)
    verdicts = judge.at_this_moment()
    return Diagnosis(
        hangs=verdicts.findings,
        gaps=_gaps(state, census),
        census=census,
        groups=grouped(census),
        waits=verdicts.roles,
        standstill=standstill(state, survey, judge),
        loops=in_loops(state, survey.code, census) if survey.is_whole else {},
    )


def diagnose(state: GpuState) -> Diagnosis:
    *_, whole = stages(state)
    return whole


def _gaps(state: GpuState, census: Census) -> tuple[Finding, ...]:
    pcs = {trap.pc for trap in state.traps() if trap.pc is not None} | (census.places.keys() - census.functions.keys())
    for listing in state.listings(sorted(pcs)).values():
        if isinstance(listing, Unknown) and listing.lack is Lack.NOT_DISASSEMBLED:
            reason = Quoted(listing.detail) if listing.detail else NoDisassembler()
            return (known("disassembly-failed", seen(reason)),)
    return ()
