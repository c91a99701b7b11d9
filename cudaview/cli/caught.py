"""The report on a job that `cudaview catch` has run."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cudaview.api.explaining import explain_paths
from cudaview.api.jobs import writers_of
from cudaview.capture import absence
from cudaview.capture.folder import Watcher, local_pid
from cudaview.capture.job import Ended
from cudaview.cli import output
from cudaview.cli.explain import for_reading
from cudaview.machine.base import Machine
from cudaview.machine.processes import rank_in
from cudaview.model.findings import worst_first
from cudaview.model.launchers import starts_workers
from cudaview.report import keys
from cudaview.report.report import Report
from cudaview.text import printable


def report(machine: Machine, ended: Ended, folder: Path, watcher: Watcher, options: Namespace) -> int:
    """Gives the report's own exit status."""
    watcher.look()
    dumps = _whole_dumps(machine, folder, watcher)
    records = sorted(map(str, folder.glob("flight.*")))
    logs = sorted(map(str, folder.glob("sanitizer.*")))
    if ended.errors and ended.code:
        logs += _keep_errors(machine, folder, ended.errors)
    writers = watcher.stacks()
    found = Report([])
    if dumps or records or logs:
        reading = for_reading(options)._replace(mention_unrecognised=False, writers=writers_of(dumps, writers))
        found = explain_paths(machine, [*dumps, *records, *logs], reading)
    if ended.code and not dumps and not options.sanitizer:
        found = replace(found, findings=worst_first([*found.findings, absence.no_dump(machine, ended)]))
    found = _with_own_rank(machine, found, watcher, options)
    found = replace(found, processes=(*found.processes, *writers), time=_time_of(dumps))
    if dumps or records:
        with contextlib.suppress(OSError), open(folder / "report.json", "w", opener=_private) as file:
            file.write(keys.render(found))
    status = output.show(found, options)
    sys.stdout.flush()
    if dumps:
        print(printable(f"cudaview: to look around in it: cudaview {shlex.quote(dumps[0])}"), file=sys.stderr)
    return status


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _time_of(dumps: list[str]) -> float:
    return min(map(os.path.getmtime, dumps), default=time.time())


def _whole_dumps(machine: Machine, folder: Path, watcher: Watcher) -> list[str]:
    paths = sorted(folder.glob("core.*"))
    if not paths:
        return []
    from cudaview.capture.waiting import once_whole  # NumPy is slow to import

    return [once_whole(machine, str(path), watcher.ranks.get(local_pid(path.name) or 0)) for path in paths]


def _keep_errors(machine: Machine, folder: Path, errors: bytes) -> list[str]:
    """If the folder has gone or its disk is full, they are at least explained."""
    for parent in (str(folder), machine.scratch()):
        with contextlib.suppress(OSError), open(f"{parent}/stderr.log", "wb", opener=_private) as file:
            file.write(errors)
            file.flush()
            return [file.name]
    return []


def _with_own_rank(machine: Machine, found: Report, watcher: Watcher, options: Namespace) -> Report:
    """Under `srun cudaview catch`, the job is one rank, unless it starts ranks of its own."""
    rank = rank_in(machine.environ)
    named = {*watcher.ranks.values(), *(rank for finding in found.findings for rank in finding.ranks)}
    if rank is None or named - {rank} or starts_workers(options.job):
        return found
    of_the_rank = [
        replace(finding, ranks=(rank,)) if not finding.waiting_ranks else finding for finding in found.findings
    ]
    return replace(found, findings=of_the_rank)
