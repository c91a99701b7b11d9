from __future__ import annotations

import contextlib
import shlex
import socket
import sys
import tempfile
import time
from argparse import Namespace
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
    if not (argv := options.job[options.job[:1] == ["--"] :]):
        raise CudaviewError("name the job: cudaview catch python train.py")
    if options.sanitizer and options.sanitizer not in _TOOLS:
        raise CudaviewError(f"--sanitizer takes one of: {', '.join(_TOOLS)}")
    with contextlib.closing(LocalMachine()) as machine:
        folder = _new_folder(Path(options.dir).absolute())
        try:
            return _catch(machine, argv, folder, options)
        finally:
            for pipe in folder.glob("pipe.*"):
                pipe.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # unless there is something in them
                folder.rmdir()
                if folder.parent.name == "cudaview-dumps":
                    folder.parent.rmdir()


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
        doubts = [
            *settings.setup_findings(machine, str(folder), driver.cuda, options.memory),
            *system.mps_findings(machine, env),
        ]
        plain.write(Report(doubts), sys.stderr)
        if errors(doubts) and not options.force:
            raise CudaviewError("the job was not started. To start it anyway, add --force")
    ended = job.run(machine, argv, env, folder, options.json or options.markdown)

    dumps, logs = (sorted(map(str, folder.glob(pattern))) for pattern in ("core.*", "sanitizer.*"))
    if not (dumps or logs or ended.status):
        return output.show(Report([]), options)
    if dumps:
        from cudaview.capture.waiting import until_whole

        until_whole(machine, dumps)
        dumps = [_named_by_rank(Path(path), ended.ranks) for path in dumps]
    if ended.errors and ended.status:
        (folder / "stderr.log").write_bytes(ended.errors)
        logs.append(str(folder / "stderr.log"))
    report = explained([*dumps, *logs], options, quiet=True)
    findings = list(report.findings)
    if not dumps and not options.sanitizer:
        findings.append(absence.no_dump(ended.status, ended.errors.decode(errors="replace"), driver.present))
    status = output.show(Report(worst_first(findings), report.groups, report.all_clear), options)
    if dumps:
        print(printable(f"cudaview: to look around in it: cudaview {shlex.quote(dumps[0])}"), file=sys.stderr)
    return ended.status or status


def _named_by_rank(dump: Path, ranks: dict[int, int]) -> str:
    """The driver knows no ranks. With one in its name, a dump keeps it wherever it is copied."""
    pid = job.pid_in(dump.name)
    if pid not in ranks or not dump.name.startswith(f"core.{socket.gethostname().split('.')[0]}"):
        return str(dump)
    return str(dump.rename(dump.with_name(f"{dump.name}.rank{ranks[pid]}")))
