"""Finds the iteration of a loop that faulted. A warp runs on after its fault, and may halt in a later one."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.analysis.faults.addresses import AddressCheck, BadLanes
from cudaview.analysis.faults.provenance.earlier import EarlierIterations
from cudaview.analysis.faults.provenance.memory import PAGE
from cudaview.analysis.faults.provenance.recovery import Execution, Recovery


class FaultingIteration(NamedTuple):
    execution: Execution
    bad: BadLanes
    is_the_fault: bool  # or else the warp may have faulted some time before


def faulting_iteration(recovery: Recovery, check: AddressCheck) -> FaultingIteration:
    latest, site, iterations = recovery.latest, recovery.site, EarlierIterations(recovery)
    if not iterations.in_doubt:
        is_the_fault = not site.may_be_called_again
        return FaultingIteration(latest, check(latest, is_the_fault), is_the_fault)

    if not iterations.are_counted:  # only the last iteration surely ran
        return FaultingIteration(latest, check(latest, False), False)

    executions = [latest]  # oldest first; one more than can have faulted, to hold the next against
    while len(executions) <= iterations.in_doubt + 1:
        earlier = iterations.execution(len(executions))
        if not earlier or _is_blind(earlier):
            break
        executions.insert(0, earlier)
    from_the_start = (
        executions[0].iterations_back == iterations.made and len(site.headers) == 1 and not site.may_be_called_again
    )
    is_complete = from_the_start or len(executions) > iterations.in_doubt + 1

    for position, execution in enumerate(executions):
        bad = check(execution, False)
        if bad.lanes:
            is_first = from_the_start or (position > 0 and is_complete)
            return FaultingIteration(execution, check(execution, True) if is_first else bad, is_first)
    if is_complete and not _is_blind(latest) and (first := _only_new_page(executions, from_the_start, check.pointer)):
        return FaultingIteration(first, check(first, True), True)
    return FaultingIteration(latest, BadLanes(), False)


def _is_blind(execution: Execution) -> bool:
    return bool(execution.addresses) and all(address.unknown for address in execution.addresses.values())


def _pages(execution: Execution) -> set[int]:
    return {address.value // PAGE for address in execution.addresses.values() if not address.unknown}


def _only_new_page(executions: list[Execution], from_the_start: bool, pointer: int | None) -> Execution | None:
    """An iteration that stays in the pages of those before it cannot be the first to fault."""
    if not all(execution.is_whole for execution in executions):
        return None
    suspects, touched = [], _pages(executions[0])
    for execution in executions[1:]:
        if _pages(execution) - touched:
            suspects.append(execution)
        touched |= _pages(execution)
    starts_at_home = pointer is not None and _pages(executions[0]) <= {pointer // PAGE}
    if from_the_start and not (suspects and starts_at_home):
        suspects.append(executions[0])
    return suspects[0] if len(suspects) == 1 else None
