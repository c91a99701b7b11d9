"""Reads JSON reports back, so that those of many nodes can be merged."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import msgspec

from cudaview.errors import CudaviewError
from cudaview.model.hosts import HostProcess
from cudaview.report import keys
from cudaview.report.report import Report

LARGEST = 256 << 20  # bytes
_SPACE = re.compile(r"\s*")


def read(data: bytes, path: str) -> list[Report]:
    """A file may hold several, one after another, as `cat` leaves them."""
    try:
        return [_report(document, path) for document in _documents(data.decode(json.detect_encoding(data)))]
    except json.JSONDecodeError as error:
        raise CudaviewError(
            f"{path} is not a whole JSON report: {error.msg} on line {error.lineno}. "
            "Give each node a file of its own, as in: srun -o snap.%n.json cudaview snap --json"
        ) from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise CudaviewError(f"{path} is not a report of cudaview's: {error}") from error


def _documents(text: str) -> Iterator[keys.Keys]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document


def _report(document: keys.Keys, path: str) -> Report:
    if document["schema"] > keys.SCHEMA:
        raise CudaviewError(f"{path} is a report of version {document['schema']}. Upgrade cudaview to read it")
    return Report(
        [keys.to_finding(finding) for finding in document["findings"]],
        [keys.to_group(group) for group in document.get("groups", ())],
        processes=msgspec.convert(document.get("processes", ()), tuple[HostProcess, ...]),
        time=float(document.get("time", 0)),
    )
