"""`cudaview catch` runs a job with dumps switched on, and explains its crash."""

from __future__ import annotations

import contextlib
import shlex
import socket
import sys
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cudaview.capture import absence, job, settings
from cudaview.cli import output
from cudaview.cli.explain import explained, only_here
from cudaview.errors import CudaviewError
from cudaview.guard import system
from cudaview.machine.base import Machine
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import errors, worst_first
from cudaview.report import plain
from cudaview.report.report import Report
from cudaview.text import printable

_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")


def main(options: Namespace) -> int:
    only_here(options)
    argv = options.job[1:] if options.job[:1] == ["--"] else options.job
    if not argv:
        raise CudaviewError("name the job: cudaview catch python train.py")
    if options.sanitizer and options.sanitizer not in _TOOLS:
        raise CudaviewError(f"--sanitizer takes one of: {', '.join(_TOOLS)}")
    with contextlib.closing(LocalMachine()) as machine:
        folder = _new_folder(Path(options.dir).absolute())
        try:
            return _catch(machine, argv, folder, options)
        finally:
            _tidy(folder)


def _new_folder(parent: Path) -> Path:
    if "%" in str(parent):
        raise CudaviewError(f"the driver would take the % in {parent} for a field. Name another folder: --dir FOLDER")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
    except OSError as error:
        raise CudaviewError(
            f"{parent} cannot be written: {error.strerror}. Name another folder: --dir FOLDER"
        ) from error


def _tidy(folder: Path) -> None:
    """Removes the dump pipes, and then the folders that we made, unless there is something in them."""
    for pipe in folder.glob("pipe.*"):
        pipe.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
        if folder.parent.name == "cudaview-dumps":
            folder.parent.rmdir()


def _sanitized(machine: Machine, argv: list[str], tool: str, folder: Path) -> list[str]:
    homes = [f"{machine.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    if not (found := machine.which("compute-sanitizer", homes)):
        raise CudaviewError(
            "compute-sanitizer is not on PATH. It comes with the toolkit, and as conda-forge's cuda-sanitizer-api"
        )
    log = f"{folder}/sanitizer.%p.log"
    return [found[0], "--tool", tool, "--target-processes", "all", "--error-exitcode", "1", "--log-file", log, *argv]


def _catch(machine: Machine, argv: list[str], folder: Path, options: Namespace) -> int:
    driver, env = system.driver(machine), dict(machine.environ)
    if options.sanitizer:  # the driver writes no dump under a tool
        argv = _sanitized(machine, argv, options.sanitizer, folder)
    else:
        env = settings.dump_environment(env, str(folder), driver.cuda, options.memory)
        warnings = [
            *settings.setup_findings(machine, str(folder), driver.cuda, options.memory),
            *system.mps_findings(machine, env),
        ]
        plain.write(Report(warnings), sys.stderr)
        if errors(warnings) and not options.force:
            raise CudaviewError("the job was not started. To start it anyway, add --force")
    ended = job.run(machine, argv, env, folder, quiet_stdout=options.json or options.markdown)
    return _explain_end(machine, ended, folder, driver, options)


def _explain_end(machine: Machine, ended: job.Ended, folder: Path, driver: system.Driver, options: Namespace) -> int:
    """Reports on what the job left in its folder, and gives our exit status."""
    dumps = sorted(map(str, folder.glob("core.*")))
    logs = sorted(map(str, folder.glob("sanitizer.*")))
    if not (dumps or logs or ended.status):
        return output.show(Report([]), options)
    if dumps:
        from cudaview.capture.waiting import until_whole  # NumPy is slow to import

        until_whole(machine, dumps)
        dumps = [_named_by_rank(Path(path), ended.ranks) for path in dumps]
    if ended.errors and ended.status:
        (folder / "stderr.log").write_bytes(ended.errors)
        logs.append(str(folder / "stderr.log"))
    report = explained(machine, [*dumps, *logs], options, quiet=True)
    findings = list(report.findings)
    if not dumps and not options.sanitizer:
        findings.append(absence.no_dump(ended.status, ended.errors.decode(errors="replace"), driver.present))
    status = output.show(replace(report, findings=worst_first(findings)), options)
    if dumps:
        print(printable(f"cudaview: to look around in it: cudaview {shlex.quote(dumps[0])}"), file=sys.stderr)
    return ended.status or status


def _named_by_rank(dump: Path, ranks: dict[int, int]) -> str:
    """Adds the rank to a dump's name, which keeps it wherever it is copied. The driver knows no ranks."""
    pid = job.pid_in(dump.name)
    this_host, _, _ = socket.gethostname().partition(".")
    if pid not in ranks or not dump.name.startswith(f"core.{this_host}"):
        return str(dump)
    return str(dump.rename(dump.with_name(f"{dump.name}.rank{ranks[pid]}")))
