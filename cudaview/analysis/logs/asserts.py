"""Findings from device asserts."""

from __future__ import annotations

from collections.abc import Iterator

from cudaview.analysis.logs.events import Event, Role, spread
from cudaview.model.claims import seen
from cudaview.model.facts import asserts as facts
from cudaview.model.facts.logs import InFunction
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Log
from cudaview.model.logs.tools import DeviceAssert

ASSERT = "cudaErrorAssert"


def events(log: Log) -> Iterator[Event]:
    for entry in log.of(DeviceAssert):
        failed, claims = entry.record, spread(entry.trail)
        if failed.place.function:
            claims.append(seen(InFunction(failed.place.function)))
        finding = Finding(
            "device-assert",
            Severity.ERROR,
            facts.AssertFailed(failed.place, failed.expression),
            claims=tuple(claims),
            advice=(facts.FindTheBadInput(),),
            kernel=failed.place.function,
            place=failed.place,
            block=failed.block,
            thread=failed.thread,
            message=failed.expression,
            error=ASSERT,
        )
        yield Event(finding, entry.trail, Role.KERNEL, raises=(ASSERT,))
