"""What a job's progress shows: the errors that it survived, how far it came, a stall, and numbers that went bad."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median

from cudaview.analysis.logs.events import Event, EventRole, error_class
from cudaview.catalogue.cuda_errors import ErrorClass
from cudaview.model.claims import likely, seen
from cudaview.model.facts import runs as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log, Origin, Trail, combined
from cudaview.model.logs.programs import BadResult, Ending, ProcessEnded
from cudaview.model.logs.tail import Line, Sign, Tail, Unit

_ENOUGH, _ENOUGH_AFTER_A_DEATH = 3, 8  # signs
_WEIGHTS = {
    Unit.IDLE: 1 / 3,
    Unit.STARTED: _ENOUGH,
    Unit.REFUSAL: _ENOUGH,
}  # a server's front end can outlive its engine for a while
_BUFFER = 1 << 14  # bytes that a process can hold back until it exits
_SHORTEST_STALL, _TIMES_THE_USUAL = 300, 10
_NEVER_SURVIVED = ("collective-timeout", "collective-mismatch", "nan-result", "wrong-result", "loss-not-finite")


def events(log: Log) -> Iterator[Event]:
    for name, tail in log.tails.items():
        if divergence := tail.divergence:
            bad = [sign for sign in tail.signs if sign.loss is not None and not math.isfinite(sign.loss)]
            finite, line = divergence.last_finite, divergence.first_bad.line
            finding = Finding(
                "loss-not-finite",
                Severity.ERROR if len(bad) >= (2 if finite else _ENOUGH) else Severity.WARNING,  # fp16 can skip a step
                facts.LossNotFinite(divergence),
                claims=(seen(facts.LastFinite(finite)),) if finite else (),
                advice=(facts.FindTheNan(),),
                exhibits=(facts.NumberedLines("The log says", (finite.line, line) if finite else (line,)),),
            )
            yield Event(finding, Trail.of(line.origin._replace(log=name), line.at, line.time), is_counted=False)
            break
    if entries := log.of(BadResult):
        result = max((entry.record for entry in entries), key=lambda result: result.is_repeatable is not None)
        is_known = result.count is not None or result.is_repeatable is not None
        finding = Finding(
            "nan-result" if result.count is None else "wrong-result",
            Severity.ERROR,
            facts.ResultIsBad(result),
            claims=(likely(facts.WhatBadResultMeans(result)),) if is_known else (),
            advice=(facts.ActOnBadResult(result),),
            device=result.device,
        )
        trail = combined(entry.trail for entry in entries)
        yield Event(finding, trail, EventRole.ERROR, ends_process=True, is_counted=False)


def went_on_at(event: Event, log: Log) -> Line | None:
    """Gives a line which shows that the job outlived an error, wherever it was printed."""
    is_sticky = error_class(event.finding.error) in (ErrorClass.FAULT, ErrorClass.HARDWARE)
    is_seen_by_tool = event.role in (EventRole.HARDWARE, EventRole.KERNEL, EventRole.OTHER) or event.is_of_kernel
    if not event.is_error or is_sticky or is_seen_by_tool or event.finding.id in (*_NEVER_SURVIVED, "api-error"):
        return None
    last: dict[str, tuple[int, Origin]] = {}
    for origin, at in event.trail.last.items():
        last[origin.log] = max(last.get(origin.log, (-1, origin)), (at, origin), key=lambda each: each[0])
    lines = [_went_on(event, *where, log) for name, where in last.items() if name in log.tails]
    return lines[0] if lines and all(lines) else None


def _went_on(event: Event, at: int, origin: Origin, log: Log) -> Line | None:
    tail = log.tails[origin.log]
    signs = [sign for sign in tail.signs if sign.line.at > at]
    finish = tail.finish if tail.finish and tail.finish.at > at else None
    if not event.is_uncaught:
        is_enough = sum(_WEIGHTS.get(sign.unit, 1) for sign in signs) >= _ENOUGH
        return signs[-1].line if is_enough else finish if tail.is_sure_finish or signs else None
    # As a process dies, it writes out what it had printed earlier, and the other processes take some more steps.
    signs = [
        sign
        for sign in signs
        if not (origin.process and sign.line.origin.process not in ("", origin.process)) or sign.unit is Unit.REQUEST
    ]
    is_unbuffered = any(entry.record.ending.is_from_outside for entry in log.of(ProcessEnded))
    sure = [sign for sign in signs if sign.is_flushed or is_unbuffered or sign.line.at > at + _BUFFER]
    is_enough = sum(_WEIGHTS.get(sign.unit, 1) for sign in sure) >= _ENOUGH_AFTER_A_DEATH
    return signs[-1].line if is_enough or (len(signs) >= _ENOUGH and finish) else None


def last_progress(tail: Tail) -> Sign | None:
    """Gives the sign that says most of how far the work came. A full bar is of something that is over."""
    signs = [sign for sign in tail.signs if not sign.unit.is_of_server]
    if signs and signs[-1].unit is Unit.BAR and signs[-1].reached != signs[-1].total:
        return signs[-1]
    return next((sign for sign in reversed(signs) if sign.unit is not Unit.BAR), None)


def add_progress(event: Event, log: Log) -> None:
    """Says how far the job had come, and whether it had stalled before it was ended."""
    tails = [log.tails[name] for name in (*event.trail.logs, *log.tails) if name in log.tails]
    tail = next(filter(last_progress, tails), None)
    if not (tail and (sign := last_progress(tail))):
        return
    event.add(seen(facts.Reached(sign)))
    times = [each.line.time for each in tail.signs if each.line.time and each.unit is sign.unit]
    gaps = [later.since(earlier) for earlier, later in pairwise(times) if later.since(earlier) > 0]
    ended, last = event.trail.times[:1], tail.signs[-1].line.time
    if not (ended and last and len(gaps) >= 2 and tail.signs[-1].is_flushed) or ended[0].has_zone != last.has_zone:
        return
    quiet = ended[0].since(last)
    if quiet > max(_SHORTEST_STALL, _TIMES_THE_USUAL * median(gaps), 2 * max(gaps)):
        event.add(likely(facts.Stalled(last, quiet, median(gaps))))
        if event.stop is Ending.TIME_LIMIT:
            event.finding = replace(event.finding, advice=(facts.FindTheStall(),))
