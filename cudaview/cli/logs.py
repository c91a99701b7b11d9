"""Reads a log or a trace for a report, and browses a log's findings."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cudaview.errors import CudaviewError
from cudaview.logs import stream
from cudaview.logs.explain import findings_in
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.report.excerpts import excerpt, located
from cudaview.text import counted, printable, size_in_words

_BAR = 30


def source_of(place: Place, path: str, options: Namespace) -> Place:
    return located(place, options.source_map, [".", os.path.dirname(path) or "."])


def of_log(path: str, options: Namespace, named: bool = True) -> list[Finding]:
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    shown = sys.stderr.isatty() and size > 8 * stream.BLOCK

    def progress(done: int) -> None:
        if shown:
            bar = ("#" * (_BAR * done // size)).ljust(_BAR)
            print(f"\r[{bar}] {done / size:4.0%} of {size_in_words(size)}", end="", file=sys.stderr, flush=True)

    try:
        found = findings_in(stream.blocks(path, progress))
    except CudaviewError as error:
        if named:
            raise
        print(printable(f"cudaview: {error}"), file=sys.stderr)
        return []
    finally:
        print("\r\x1b[K" * shown, end="", file=sys.stderr)
    sources = (excerpt(source_of(one.place, path, options)) if n < 20 else None for n, one in enumerate(found))
    return [
        replace(one, exhibits=(source, *one.exhibits)) if source else one
        for one, source in zip(found, sources, strict=True)
    ]


def of_trace(path: str) -> list[Finding]:
    from cudaview.trace.timeline import Timeline

    timeline = Timeline.load(Path(path))
    latest = {(one.key, one.what): one for _, found in sorted(timeline.findings.items()) for one in found}
    none = Finding(
        "no-verdict", Severity.NOTE, f"No verdict was recorded in this trace of {counted(len(timeline.steps), 'step')}"
    )
    return list(latest.values()) or [none]
