"""Holds what a recipe expects against what the session shows."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.errors import CommandError, DebuggerGone
from cudaview.model.arrays import ArrayRequest
from cudaview.model.comparisons import Tolerance
from cudaview.model.exceptions import slug
from cudaview.model.findings import Finding
from cudaview.model.numbers import elements_in, number_in
from cudaview.model.program import Place
from cudaview.model.stops import Stop
from cudaview.recipes.values import NO, YES
from cudaview.recipes.verbs import Expect
from cudaview.report.comparisons import comparison_lines, not_finite_lines
from cudaview.session.session import Session
from cudaview.text import numbered


class Check(NamedTuple):
    what: str
    wanted: str
    actual: str
    passed: bool


def same(wanted: str, actual: str, tolerance: float = 0) -> bool:
    truths = dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)
    theirs, ours = number_in(actual), truths.get(wanted.lower(), number_in(wanted))
    if ours is None or theirs is None:
        return wanted == actual or actual.endswith((f' "{wanted}"', f" '{wanted}'")) or actual == f'"{wanted}"'
    return ours == theirs or abs(ours - theirs) <= tolerance or (math.isnan(ours) and math.isnan(theirs))


async def _value(session: Session, expression: str) -> str:
    try:
        return await session.values.evaluate(expression)
    except DebuggerGone:
        raise
    except CommandError as error:
        return f"<{error}>"


async def _in_lanes(session: Session, condition: str, everywhere: bool) -> Check:
    values = await session.values.in_lanes(f"!!({condition})")
    lanes = {bit: [lane for lane, held in values.items() if number_in(held.value) == bit] for bit in (0, 1)}
    unknown = {lane: held.value for lane, held in values.items() if number_in(held.value) is None}
    parts = [f"{word} in {numbered('lane', lanes[bit])}" for bit, word in enumerate(("false", "true")) if lanes[bit]]
    parts += [f"no value in {numbered('lane', unknown)}: {next(iter(unknown.values()))}"] if unknown else []
    passed = len(lanes[1]) == len(values) if everywhere else bool(lanes[1])
    return Check(condition, f"true in {'all lanes' if everywhere else 'some lane'}", "; ".join(parts), passed)


def _at_line(wanted: str, stop: Stop | None) -> Check:
    """An instruction that was inlined is on every line of its chain."""
    if stop and stop.fault:
        places = (stop.fault.place, *stop.fault.chain)
    else:
        places = (stop.place if stop else Place(),)
    file, _, line = wanted.rpartition(":")
    in_file = [place for place in places if not file or Place(file=file).is_in(place.file) or place.is_in(file)]
    return Check("the line", wanted, places[0].file_line or "none", any(place.line == int(line) for place in in_file))


async def _finite(session: Session, request: ArrayRequest, wanted: bool) -> Check:
    from cudaview.session.commands import references  # NumPy is slow to import

    array = await session.memory.show(request)
    region, first = await references.not_finite(session, array)
    actual = " ".join(not_finite_lines(array, region, first))
    return Check(str(request), "finite" if wanted else "not finite", actual, wanted != bool(region.count))


async def _close_to(session: Session, request: ArrayRequest, rtol: float | None, atol: float | None) -> Check:
    from cudaview.session.commands import references

    array = await session.memory.show(request)
    against = await references.reference(session, array, request.against)
    usual, array = against.tolerance, references.shaped_like(array, against)
    tolerance = Tolerance(usual.rtol if rtol is None else rtol, usual.atol if atol is None else atol)
    found, _ = await references.compare(session, array, against._replace(tolerance=tolerance))
    wanted = f"close to {request.against} (rtol {tolerance.rtol:g}, atol {tolerance.atol:g})"
    return Check(
        str(request), wanted, " ".join(comparison_lines(array, request.against, found)), not found.region.count
    )


async def checks(session: Session, expect: Expect, findings: Sequence[Finding]) -> AsyncIterator[Check]:
    stop, fault = session.snapshot.stop, session.snapshot.fault
    if expect.stop is not None:
        reason = stop.reason.value if stop else "not started"
        yield Check("the stop", expect.stop, f"{reason} ({stop})" if stop else reason, reason == expect.stop)
    if expect.exception is not None:
        name = fault.name if fault else "none"
        yield Check("the exception", expect.exception, name, slug(name) == slug(expect.exception))
    if expect.line is not None:
        yield _at_line(expect.line, stop)
    if expect.exit_code is not None:
        code = stop.exit_code if stop else None
        actual = f"none ({stop or 'not started'})" if code is None else str(code)
        yield Check("the exit code", str(expect.exit_code), actual, code == expect.exit_code)
    if expect.output is not None:
        await session.catch_up_output()
        printed = "\n".join(session.output.lines)
        yield Check(
            "the output", f"to hold `{expect.output}`", printed[-300:] or "empty", expect.output.strip("\n") in printed
        )
    if expect.finding is not None:
        ids = [finding.id for finding in findings]
        yield Check("the findings", expect.finding, ", ".join(ids) or "none", expect.finding in (ids or ["none"]))
    if expect.that is not None:
        value = await _value(session, f"!!({expect.that})")
        yield Check(expect.that, "true", {"0": "false", "1": "true"}.get(value, value), number_in(value) == 1)
    if expect.array is not None:
        request = ArrayRequest.parse(expect.array)
        if expect.finite is not None:
            yield await _finite(session, request, bool(expect.finite))
        if expect.close_to is not None:
            yield await _close_to(session, replace(request, against=expect.close_to), expect.rtol, expect.atol)
    names_a_file = expect.equals and expect.equals[0].lower().endswith(".npy")
    if expect.expr and expect.equals and names_a_file and not (await _value(session, expect.expr)).endswith('"'):
        request = replace(ArrayRequest.parse(expect.expr), against=expect.equals[0])
        yield await _close_to(session, request, 0, expect.tolerance or 0)
    elif expect.expr is not None and expect.equals is not None:
        value, wanted, tolerance = await _value(session, expect.expr), expect.equals, expect.tolerance or 0
        parts = [value] if len(wanted) == 1 else elements_in(value)
        passed = len(parts) == len(wanted) and all(same(*pair, tolerance) for pair in zip(wanted, parts, strict=True))
        within = f" within {tolerance:g}" if tolerance else ""
        if not passed and value.endswith("}") and len(wanted) == 1 and wanted[0].isidentifier():
            value = f"an array, which is not that text. Write: {{array: {expect.expr}, close_to: {wanted[0]}}}"
        yield Check(expect.expr, ", ".join(wanted) + within, value, passed)
    for condition, everywhere in ((expect.all_lanes, True), (expect.any_lane, False)):
        if condition is not None:
            yield await _in_lanes(session, condition, everywhere)
