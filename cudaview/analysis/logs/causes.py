"""Puts causes before their consequences. One event is folded under another only by a rule in this file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from cudaview.analysis.logs.events import LAUNCH_FAILURE, Event, Role
from cudaview.catalogue.cuda_errors import ErrorClass, error_named
from cudaview.model.claims import likely
from cudaview.model.facts.logs import Followed, Rule
from cudaview.model.facts.sanitizer import CallFailed
from cudaview.model.findings import Finding
from cudaview.model.logs import Origin

_REPORTS = (Role.ERROR, Role.FAILED_CALL)


def in_order_of_cause(events: list[Event]) -> list[Finding]:
    events = sorted(events, key=lambda event: (event.finding.severity.rank, event.role, event.trail.start))
    for rule in (_errors_after_a_kernel_died, _last_errors):
        rule(events)
        events = [event for event in events if event.trail.first]
    return list(map(_finished, events))


def _finished(event: Event) -> Finding:
    finding, trail = event.finding, event.trail
    count = trail.count if event.is_counted else 1
    return replace(finding, count=count, ranks=finding.ranks or trail.ranks, inputs=trail.logs)


def _fold(cause: Event, effect: Event, rule: Rule, applies: Callable[[Origin], bool]) -> None:
    """Moves the effect under its cause, for the processes to which the rule applies. The others keep their finding."""
    folded = effect.trail.only(set(filter(applies, effect.trail.first)))
    if not folded.first or cause is effect:
        return
    effect.trail = effect.trail.only(effect.trail.first.keys() - folded.first.keys())
    claim = likely(Followed(effect.finding.what, rule, folded.count))
    ranks = cause.finding.ranks or cause.trail.ranks or folded.ranks  # an assert has no prefix, but its traceback has
    error = cause.finding.error or effect.finding.error
    cause.finding = replace(cause.finding, claims=(*cause.finding.claims, claim), ranks=ranks, error=error)


def _may_be_same_process(ours: Origin, theirs: Origin) -> bool:
    if ours.rank is not None and theirs.rank is not None:
        return ours.rank == theirs.rank
    return not ours.process or not theirs.process or ours.process == theirs.process


def _in_process_of(cause: Event) -> Callable[[Origin], bool]:
    return lambda origin: any(_may_be_same_process(origin, other) for other in cause.trail.first)


def _after(cause: Event, effect: Event) -> Callable[[Origin], bool]:
    def applies(origin: Origin) -> bool:
        earlier = (other for other, at in cause.trail.first.items() if at <= effect.trail.first[origin])
        return any(other.log == origin.log and _may_be_same_process(origin, other) for other in earlier)

    return applies


def _is_vague(name: str) -> bool:
    error = error_named(name)
    return name == LAUNCH_FAILURE or bool(error and error.kind is ErrorClass.UNCLEAR)


def _errors_after_a_kernel_died(events: list[Event]) -> None:
    deaths = [event for event in events if event.raises and event.role not in _REPORTS]
    for effect in (event for event in events if event.role in _REPORTS):
        for cause in deaths:
            if effect.finding.error in cause.raises:
                _fold(cause, effect, Rule.SAME_EVENT if cause.is_xid else Rule.AFTER_FAULT, _in_process_of(cause))
            elif _is_vague(effect.finding.error):
                _fold(cause, effect, Rule.AFTER_FAULT, _after(cause, effect))


def _last_errors(events: list[Event]) -> None:
    calls = [(event, failed) for event in events if (failed := event.finding.fact(CallFailed))]
    for effect, asked in calls:
        for cause, failed in calls if asked.call.endswith("LastError") else ():
            if failed.number == asked.number and not failed.call.endswith("LastError"):
                _fold(cause, effect, Rule.LAST_ERROR, _after(cause, effect))
