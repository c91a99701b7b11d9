"""Reads JSON reports back, so that those of many nodes can be merged."""

from __future__ import annotations

import json
import re

import msgspec

from cudaview.binary.kinds import REPORT_START
from cudaview.errors import UnreadableInput
from cudaview.model.hosts import HostProcess, JobFacts
from cudaview.model.outcomes import Outcome
from cudaview.model.unread import UnreadInput
from cudaview.report import keys
from cudaview.report.report import Report

LARGEST = 256 << 20  # bytes
OWN_FILE = "Give each node a file of its own, as in: srun -o snap.%n.json cudaview snap --json"
_START = re.compile(REPORT_START.decode())


def read(data: bytes, path: str) -> tuple[list[Report], str]:
    """Gives the reports in a file, and the text round them. `cat` leaves several, and a login script a banner."""
    text, decoder = data.decode(json.detect_encoding(data), errors="replace"), json.JSONDecoder()
    reports, rest, done, position = [], [], 0, 0
    try:
        while start := _START.search(text, position):
            try:
                document, position = decoder.raw_decode(text, start.start())
            except json.JSONDecodeError as error:
                if start.start() and '"schema"' not in start[0]:  # some other program's
                    position = start.end()
                    continue
                why = f"it is not a whole JSON report: {error.msg} on line {error.lineno}. {OWN_FILE}"
                raise UnreadableInput(path, why) from error
            if "schema" in document and "findings" in document:
                reports.append(_report(document, path))
                rest.append(text[done : start.start()])
                done = position
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UnreadableInput(path, f"it is not a report of cudaview's: {error}") from error
    return reports, "".join([*rest, text[done:]])


def _report(document: keys.Keys, path: str) -> Report:
    if document["schema"] > keys.SCHEMA:
        raise UnreadableInput(path, f"it is a report of version {document['schema']}. Upgrade cudaview to read it")
    processes = msgspec.convert(document.get("processes", ()), tuple[HostProcess, ...])
    return Report(
        [keys.to_finding(finding) for finding in document["findings"]],
        [keys.to_group(group) for group in document.get("groups", ())],
        # Without the GPUs' evidence, a report does not say which waits had been released.
        [keys.to_role(role) for role in document.get("waits", ()) if any(process.gpu for process in processes)],
        processes,
        Outcome(document["outcome"]) if "outcome" in document else None,
        time=float(document.get("time", 0)),
        unread=msgspec.convert(document.get("unread", ()), tuple[UnreadInput, ...]),
        job=msgspec.convert(document["job"], JobFacts) if "job" in document else None,
    )
