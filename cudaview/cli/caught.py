"""The report on a job that `cudaview catch` has run."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cudaview.api.explaining import explain_paths
from cudaview.api.jobs import writers_of
from cudaview.capture import absence
from cudaview.capture.folder import Watcher, local_pid
from cudaview.capture.job import Command, Ended
from cudaview.capture.stderr import Errors
from cudaview.cli import output
from cudaview.cli.explain import for_reading
from cudaview.machine.base import Machine
from cudaview.machine.local import private
from cudaview.machine.processes import rank_in
from cudaview.model import dump_variables, secrets
from cudaview.model.claims import derived
from cudaview.model.facts.capture import AbortedAfterDump
from cudaview.model.findings import Severity, errors, worst_first
from cudaview.model.launchers import starts_workers
from cudaview.model.outcomes import Outcome
from cudaview.model.unread import UnreadInput
from cudaview.report import keys
from cudaview.report.report import Report
from cudaview.text import printable, size_in_words

_ASKS_TO_STOP = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def report(machine: Machine, job: Command, ended: Ended, folder: Path, watcher: Watcher, options: Namespace) -> int:
    """Prints and saves the report, and gives its own exit status."""
    secrets.remember(job.argv, job.env)
    watcher.look()
    dumps = _whole_dumps(machine, folder, watcher)
    records = sorted(map(str, folder.glob("flight.*")))
    logs = sorted(map(str, folder.glob("sanitizer.*")))
    unread, kept_errors = [], []
    if ended.errors and ended.errors.text and (ended.code or options.strict):
        kept_errors = _keep_errors(machine, folder, ended.errors.text)
        unread = _unread_of(ended.errors, is_kept=bool(kept_errors))
    writers = watcher.stacks()
    found = Report([])
    if paths := [*dumps, *records, *logs, *kept_errors]:
        reading = for_reading(options)._replace(mention_ending=False, writers=writers_of(dumps, writers))
        found = explain_paths(machine, paths, reading)
    if ended.code and not dumps and not options.sanitizer:
        found = replace(found, findings=worst_first([*found.findings, absence.no_dump(machine, ended)]))
    if dumps and dump_variables.aborts_after_dump(job.env):
        found = _with_the_abort(found)
    found = _with_own_rank(machine, found, watcher, options)
    dumped = {process.pid for process in found.processes}
    found = replace(
        found, processes=(*found.processes, *(one for one in writers if one.pid not in dumped)), time=_time_of(dumps)
    ).with_unread(unread)
    found = replace(found, outcome=_outcome(ended, found))
    if dumps or records:
        _save(found, folder / "report.json")
    elif not (ended.code or errors(found.findings)):  # a healthy job leaves nothing
        for path in kept_errors:
            os.unlink(path)
    status = output.show(found, options)
    sys.stdout.flush()
    if dumps:
        print(printable(f"cudaview: to look around in it: cudaview {shlex.quote(dumps[0])}"), file=sys.stderr)
    return status


def _outcome(ended: Ended, found: Report) -> Outcome:
    """Goes by the job's own status, which says more than its log."""
    was_asked = ended.code in (sign * number + base for sign, base in ((-1, 0), (1, 128)) for number in _ASKS_TO_STOP)
    if not ended.code:
        return Outcome.FINISHED
    return Outcome.STOPPED if was_asked or found.outcome is Outcome.STOPPED else Outcome.DIED


def _unread_of(kept: Errors, is_kept: bool) -> list[UnreadInput]:
    why = "there was no room to keep it"
    if is_kept and kept.dropped is None:
        why = "the process that copied it was killed, so its start is missing"
    elif is_kept and kept.dropped:
        why = f"{size_in_words(kept.dropped)} of its middle were not kept. To read it all: cudaview explain FILE"
    return [] if is_kept and kept.dropped == 0 else [UnreadInput("the job's standard error", why)]


def _with_the_abort(found: Report) -> Report:
    """Says, of the first fault, that the process had no chance to handle it."""
    findings = list(found.findings)
    for number, finding in enumerate(findings):
        if finding.device is not None and finding.severity is Severity.ERROR:
            findings[number] = replace(finding, claims=(*finding.claims, derived(AbortedAfterDump())))
            break
    return replace(found, findings=findings)


def _save(found: Report, path: Path) -> None:
    try:
        with open(path, "w", opener=private) as file:
            file.write(keys.render(found))
    except OSError as error:
        path.unlink(missing_ok=True)
        print(printable(f"cudaview: {path} was not saved: {error.strerror}"), file=sys.stderr)


def _time_of(dumps: list[str]) -> float:
    return min(map(os.path.getmtime, dumps), default=time.time())


def _whole_dumps(machine: Machine, folder: Path, watcher: Watcher) -> list[str]:
    paths = sorted(folder.glob("core.*"))
    if not paths:
        return []
    from cudaview.capture.waiting import once_whole  # NumPy is slow to import

    return [once_whole(machine, str(path), watcher.ranks.get(local_pid(path.name) or 0)) for path in paths]


def _keep_errors(machine: Machine, folder: Path, text: bytes) -> list[str]:
    # If the folder has gone or its disk is full, they are at least explained.
    for parent in (str(folder), machine.scratch()):
        with contextlib.suppress(OSError), open(f"{parent}/stderr.log", "wb", opener=private) as file:
            file.write(secrets.without_remembered(text))
            file.flush()
            return [file.name]
    return []


def _with_own_rank(machine: Machine, found: Report, watcher: Watcher, options: Namespace) -> Report:
    # Under `srun cudaview catch`, the job is one rank, unless it starts ranks of its own.
    rank = rank_in(machine.environ)
    named = {*watcher.ranks.values(), *(rank for finding in found.findings for rank in finding.ranks)}
    if rank is None or named - {rank} or starts_workers(options.job):
        return found
    of_the_rank = [
        replace(finding, ranks=(rank,)) if not finding.waiting_ranks else finding for finding in found.findings
    ]
    return replace(found, findings=of_the_rank)
