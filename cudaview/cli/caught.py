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
from typing import NamedTuple

from cudaview.api import ticket
from cudaview.api.explaining import explain_paths
from cudaview.api.jobs import writers_of
from cudaview.binary import kinds
from cudaview.capture import absence, settings
from cudaview.capture.folder import Watcher, local_pid
from cudaview.capture.job import Command, Ended
from cudaview.capture.notes import STANDSTILL, Notes
from cudaview.capture.stderr import Errors
from cudaview.cli import output
from cudaview.cli.explain import for_reading
from cudaview.machine.base import Machine
from cudaview.machine.local import private
from cudaview.machine.processes import rank_in
from cudaview.model import dump_variables, secrets
from cudaview.model.claims import derived, seen
from cudaview.model.facts.capture import AbortedAfterDump
from cudaview.model.facts.pace import EndedForStalling
from cudaview.model.findings import Severity, errors, worst_first
from cudaview.model.launchers import starts_workers
from cudaview.model.outcomes import Outcome
from cudaview.model.unread import UnreadInput
from cudaview.report import keys
from cudaview.report.report import Report
from cudaview.text import printable, size_in_words

_ASKS_TO_STOP = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_TIME_OUTS = ("collective-timeout", "peer-lost", "watchdog-timeout", "straggler")
_REACH_OTHER_NODES = ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "orterun", "prterun", "deepspeed")
_LONG = 60  # seconds
_OF_A_RANK = 1 << 20  # bytes at the end of a file that torchrun has redirected


class Run(NamedTuple):
    job: Command
    began: float  # seconds since 1970
    ended: Ended
    folder: Path
    watcher: Watcher
    notes: Notes


def report(machine: Machine, run: Run, options: Namespace) -> int:
    """Prints and saves the report, and gives its own exit status."""
    job, _, ended, folder, watcher, _ = run
    secrets.remember(job.argv, job.env)
    watcher.look()
    dumps = _whole_dumps(machine, folder, watcher)
    records = sorted(map(str, folder.glob("flight.*")))
    logs, unread = _kept_logs(machine, run) if ended.code or options.strict or ended.speaks_of_a_death else ([], [])
    writers = watcher.stacks()
    paths = [*dumps, *records, *sorted(map(str, folder.glob("sanitizer.*"))), *logs]
    reading = for_reading(options)._replace(mention_ending=False, writers=writers_of(dumps, writers))
    found = explain_paths(machine, paths, reading) if paths else Report([])
    if not dumps and _ended_of_standing_still(run, found, options):
        found = explain_paths(machine, [*paths, str(folder / STANDSTILL)], reading)
    if run.notes.has_ended_job and found.findings:
        first, *rest = found.findings
        found = replace(found, findings=[replace(first, claims=(*first.claims, seen(EndedForStalling()))), *rest])
    if ended.code and not dumps and not options.sanitizer:
        found = replace(
            found, findings=worst_first([*found.findings, *absence.of_failure(machine, ended, found.findings)])
        )
    if dumps and dump_variables.aborts_after_dump(job.env):
        found = _with_the_abort(found)
    found = _for_a_ticket(machine, _with_own_rank(machine, found, watcher, options), run)
    dumped = {process.pid for process in found.processes}
    processes = (*found.processes, *(one for one in writers if one.pid not in dumped))
    found = replace(found, processes=processes, time=_time_of(dumps), outcome=_outcome(ended, found)).with_unread(
        unread
    )
    has_failed = bool(ended.code or errors(found.findings))
    for path in [folder / "report.json"] * bool(has_failed or dumps or records) + [options.report] * bool(
        options.report
    ):
        _save(found, Path(path))
    for path in (folder / STANDSTILL, *(() if has_failed else map(Path, logs))):  # a healthy job leaves nothing
        path.unlink(missing_ok=True)
    status = output.show(found, options) if has_failed or dumps or records or _is_asked_for(options) else 0
    sys.stdout.flush()
    if dumps:
        print(printable(f"cudaview: to look around in it: cudaview {shlex.quote(dumps[0])}"), file=sys.stderr)
    return status


def _is_asked_for(options: Namespace) -> bool:
    return bool(options.json or options.markdown or options.strict or options.sanitizer)


def _ended_of_standing_still(run: Run, found: Report, options: Namespace) -> bool:
    """A job may have stood still for a checkpoint, and then have been cancelled or have failed by itself."""
    still, cause = run.notes.standstill, next(iter(errors(found.findings)), None)
    if not (still and (run.folder / STANDSTILL).exists()):
        return False
    if run.notes.has_ended_job or (cause and (cause.id in _TIME_OUTS or cause.error == "ncclRemoteError")):
        return True
    is_from_outside = not cause or cause.id == "process-ended" or found.outcome is Outcome.STOPPED
    return is_from_outside and still.kept_for >= min(_LONG, 2 * options.every)


def _for_a_ticket(machine: Machine, found: Report, run: Run) -> Report:
    argv, env = run.job
    job = ticket.job_facts(machine, shlex.join(argv), (), run.began, settings.torch_version(env, argv[0]))
    if starts_workers(argv) in _REACH_OTHER_NODES:
        return replace(found, job=job)
    # A log may give a longer name, which a scheduler would not take.
    return replace(found, job=job, findings=[replace(finding, hosts=job.hosts) for finding in found.findings])


def _kept_logs(machine: Machine, run: Run) -> tuple[list[str], list[UnreadInput]]:
    """Saves what the job has printed, and gives the files and what they lack."""
    printed, logs, unread = run.ended.errors, [], []
    if printed and printed.text:
        logs = _keep(machine, run.folder, "stderr.log", printed.text)
        unread = _unread_of(printed, is_kept=bool(logs))
    if run.ended.output and kinds.is_text(run.ended.output[: kinds.HEAD]):
        logs += _keep(machine, run.folder, "stdout.log", run.ended.output)
    # With --tee, torchrun has copied them to its own streams.
    is_copied = any(b"[default0]:" in text for text in (run.ended.output, printed.text if printed else b""))
    for path in () if is_copied else map(Path, run.notes.redirects):
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _OF_A_RANK))
            if text := file.read(_OF_A_RANK):
                logs += _keep(machine, run.folder, f"local{path.parent.name}.{path.name}", text)
    return logs, unread


def _outcome(ended: Ended, found: Report) -> Outcome:
    """Goes by the job's own status, which says more than its log."""
    was_asked = ended.code in (sign * number + base for sign, base in ((-1, 0), (1, 128)) for number in _ASKS_TO_STOP)
    if not ended.code:
        return Outcome.DIED if found.outcome is Outcome.DIED and ended.speaks_of_a_death else Outcome.FINISHED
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
        with contextlib.suppress(OSError):
            path.unlink()
        print(printable(f"cudaview: {path} was not saved: {error.strerror}"), file=sys.stderr)


def _time_of(dumps: list[str]) -> float:
    return min(map(os.path.getmtime, dumps), default=time.time())


def _whole_dumps(machine: Machine, folder: Path, watcher: Watcher) -> list[str]:
    paths = sorted(folder.glob("core.*"))
    if not paths:
        return []
    from cudaview.capture.waiting import once_whole  # NumPy is slow to import

    return [once_whole(machine, str(path), watcher.ranks.get(local_pid(path.name) or 0)) for path in paths]


def _keep(machine: Machine, folder: Path, name: str, text: bytes) -> list[str]:
    # If the folder has gone or its disk is full, they are at least explained.
    for parent in (str(folder), machine.scratch()):
        with contextlib.suppress(OSError), open(f"{parent}/{name}", "wb", opener=private) as file:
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
