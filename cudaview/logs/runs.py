"""Splits a log into runs: a launcher's attempts, and jobs that were appended to one file.

The reader cuts it wherever a run may end or begin. The parts are joined again unless something shows them to be of two
runs, since the launchers of one job end one after another.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from cudaview.model.logs import Entry, Log, Trail
from cudaview.model.logs.programs import Began, ProcessEnded, PythonException, ReportedError, Traceback
from cudaview.model.logs.tail import Sign

BANNERS = ("Setting OMP_NUM_THREADS environment", "vLLM API server version", "will restart worker group")
_KEPT_RUNS, _AT_WORK = 8, 8
_LONGEST_TEARDOWN = 3 * 3600  # seconds between the launchers of one job, whose ranks wait for a time-out
_TELLING = 12  # characters


def opening_of(first: bytes) -> bytes:
    """Gives the words of a log's first line, by which a second run shows. Empty if they are too few."""
    words = max(re.split(rb"[\d\x02]+", first), key=len).strip()
    return words if len(re.findall(rb"[A-Za-z ]", words)) >= _TELLING else b""


def _raised(log: Log) -> list[tuple[Traceback, Trail]]:
    entries: list[Entry[Any]] = [*log.of(PythonException), *log.of(ReportedError)]
    return [(entry.record.traceback, entry.trail) for entry in entries]


def has_failed(log: Log) -> bool:
    has_ended = any(not entry.record.is_of_kernel for entry in log.of(ProcessEnded))
    return has_ended or any(traceback.frames for traceback, _ in _raised(log))


def is_at_work_again(log: Log, signs: Sequence[Sign]) -> bool:
    """Tells whether what follows a launcher's last word is a new run, and not other nodes emptying their buffers."""
    return not has_failed(log) and sum(3 if sign.is_flushed else 1 for sign in signs) >= _AT_WORK


def last_run(parts: Iterable[tuple[int, Log]]) -> tuple[int, Log]:
    """Gives the last run, with those before it, and its offset. Each part comes with its own."""
    runs: list[tuple[int, Log]] = []
    once: set[Hashable] = set()
    for start, part in _with_summaries(parts):
        ours = _once_in_a_run(part)
        if runs and not (ours & once or _is_much_later(part, runs[-1][1]) or part.of(Began)):
            runs[-1][1].absorb(part)
            once |= ours
        else:
            part.attempt, once = len(runs) + 1, ours
            runs.append((start, part))
    runs[-1][1].earlier = [run for _, run in runs[-_KEPT_RUNS:-1]]
    return runs[-1]


def _with_summaries(parts: Iterable[tuple[int, Log]]) -> list[tuple[int, Log]]:
    """Joins torchrun's closing table to the part that ends with its first word of the failure."""
    joined: list[tuple[int, Log]] = []
    for start, part in parts:
        ends = [entry.record for entry in part.of(ProcessEnded) if entry.record.launcher is not None]
        is_table = (
            ends
            and all(not end.launcher for end in ends)
            and any("ChildFailed" in entry.record.kind for entry in part.of(PythonException))
        )
        if joined and is_table and len(part.ranks) <= len(ends) and not part.of(Began):
            joined[-1][1].absorb(part)
        else:
            joined.append((start, part))
    return joined


def _once_in_a_run(log: Log) -> set[Hashable]:
    """Names what cannot happen twice in one run: a launcher gives up, and a rank dies."""
    once: set[Hashable] = set()
    for entry in log.of(ProcessEnded):
        for origin in entry.trail.first if entry.record.launcher is not None else ():
            if entry.record.launcher:
                once.add(("launcher", origin.process, origin.host, entry.record.launcher))
            elif origin.process.startswith("[rank"):
                once |= {("reported", origin.rank), *([("reported", origin.host)] if origin.host else [])}
    for traceback, trail in _raised(log):
        if traceback.is_from_the_top and not traceback.is_chained:
            once |= {("raised", origin.rank) for origin in trail.first if origin.process.startswith("[rank")}
    return once


def _is_much_later(part: Log, run: Log) -> bool:
    ours, theirs = (
        [time for entry in log.of(ProcessEnded) if entry.record.launcher is not None for time in entry.trail.times]
        for log in (part, run)
    )
    return bool(ours and theirs) and ours[0].since(theirs[-1]) > _LONGEST_TEARDOWN
