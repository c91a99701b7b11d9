"""`cudaview catch` runs a job with dumps switched on, and explains its crash."""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from cudaview.capture import folder as folders
from cudaview.capture import job, settings
from cudaview.capture.notes import STANDSTILL, Notes
from cudaview.capture.warnings import before_start
from cudaview.errors import BAD_INPUT, CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.driver import driver_in_use
from cudaview.machine.local import LocalMachine
from cudaview.machine.processes import environment_of
from cudaview.model import dump_variables
from cudaview.text import counted, printable

_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
_IMPATIENT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # they cut the report short


def main(options: Namespace) -> int:
    job.hold_closed_streams()
    with contextlib.closing(LocalMachine()) as machine:
        command = _command(machine, options)
        folder, began = None, time.time()
        with _at_no_cost("the job runs without dumps"):
            folder = _new_folder(options.dir)
        if not folder:
            return job.end_like(job.run(command, options.json or options.markdown)) or BAD_INPUT * options.strict
        try:
            ended, status = _catch(machine, command, folder, options)
        finally:
            folders.tidy(folder)
        with _at_no_cost("older runs were not removed"):
            _prune(folder, began, options)
    return job.end_like(ended) or (status if options.strict else 0)


def _prune(folder: Path, began: float, options: Namespace) -> None:
    if folder.exists() and folder.parent == Path(options.dir).absolute():
        from cudaview.capture import pruning

        pruning.finish(folder, began)
        removed = list(pruning.prune(folder.parent, options.keep)) if options.keep else []
        if removed:
            _say(f"removed {counted(len(removed), 'older run')} from {folder.parent}. To keep them all: --keep 0")


def _command(machine: Machine, options: Namespace) -> job.Command:
    if options.ssh or options.via:
        raise CudaviewError(
            "catch works on this machine alone. Run it there, and then: cudaview explain --ssh HOST FOLDER"
        )
    if options.sanitizer and options.sanitizer not in _TOOLS:
        raise CudaviewError(f"--sanitizer takes one of: {', '.join(_TOOLS)}")
    if options.report and not os.access(os.path.dirname(options.report) or ".", os.W_OK):
        _say(f"the folder of {options.report} cannot be written, so there may be no report there")
    words = options.job[1:] if options.job[:1] == ["--"] else options.job
    command = job.as_a_shell_reads(words, machine.environ)
    if not command.argv:
        raise CudaviewError("name the job: cudaview catch python train.py")
    # Python sets this in its own environment if the locale is C.
    if command.env.get("LC_CTYPE") == os.environ.get("LC_CTYPE"):
        command.env.pop("LC_CTYPE", None)
        if locale := environment_of(machine, os.getpid()).get("LC_CTYPE"):
            command.env["LC_CTYPE"] = locale
    if options.blocking:
        command.env["CUDA_LAUNCH_BLOCKING"] = "1"
    return command


@contextlib.contextmanager
def _at_no_cost(consequence: str) -> Iterator[None]:
    # Nothing that goes wrong in cudaview may cost the job, or its status.
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        why = getattr(error, "strerror", None) or str(error) or type(error).__name__
        _say(f"{why}, so {consequence}")


def _say(words: str) -> None:
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), f"cudaview: {printable(words)}\n".encode())


def _new_folder(parent: str) -> Path:
    try:
        return folders.make(Path(parent).absolute())
    except CudaviewError as error:
        folder = folders.make(Path(tempfile.gettempdir()))
        _say(f"{error}, so dumps go to {folder}. To choose: --dir FOLDER")
        return folder


def _catch(machine: Machine, command: job.Command, folder: Path, options: Namespace) -> tuple[job.Ended, int]:
    """Gives how the job ended, and the status of the report on it."""
    if options.sanitizer:  # the driver writes no dump under a tool
        command = _sanitized(machine, command, options.sanitizer, folder)
    else:
        with _at_no_cost("the job may leave no dump"):
            command = _with_dumps(machine, command, folder, options.memory)
    watcher = folders.Watcher(machine, folder)
    notes, began = Notes(machine, folder, options.every, options.stall), time.time()
    ended = job.run(command, options.json or options.markdown, watcher, notes)
    if notes.has_ended_job and not ended.code:  # it has handled the signal, but it has not finished
        ended = ended._replace(code=128 + signal.SIGTERM)
    if not ended.code:
        (folder / STANDSTILL).unlink(missing_ok=True)
    status = BAD_INPUT if _is_worth_a_report(ended, folder, options) else 0
    with _at_no_cost(f"there is no report. Try: cudaview explain {shlex.quote(str(folder))}"):
        if status:
            from cudaview.cli import caught

            with _interruptible():
                status = caught.report(machine, caught.Run(command, began, ended, folder, watcher, notes), options)
    with contextlib.suppress(OSError):  # else Python would fail again as it exits, and change the status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return ended, status


def _is_worth_a_report(ended: job.Ended, folder: Path, options: Namespace) -> bool:
    # Ctrl-C and `| head` are not failures.
    failed = ended.code != 0 and ended.signal not in (signal.SIGINT, signal.SIGPIPE)
    left_something = any(not name.startswith("pipe.") for name in glob.glob("*", root_dir=folder))
    may_hide_an_error = options.strict and (ended.output or (ended.errors and ended.errors.text))
    is_asked_for = options.json or options.markdown or options.report
    return bool(failed or left_something or may_hide_an_error or is_asked_for or ended.speaks_of_a_death)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    for number in _IMPATIENT:
        signal.signal(number, signal.SIG_IGN)  # drops what was meant for the job
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _IMPATIENT)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _IMPATIENT)


def _with_dumps(machine: Machine, command: job.Command, folder: Path, memory: bool) -> job.Command:
    cuda = driver_in_use(machine, command.env).cuda
    if theirs := command.env.get(dump_variables.FILE):
        _say(f"dumps go to {folder}, and not to {dump_variables.FILE}={theirs}. To choose: --dir FOLDER")
    env = settings.dump_environment(command.env, str(folder), cuda, memory)
    env = settings.recorder_environment(env, str(folder), command.argv[0])
    warnings = list(before_start(machine, env, str(folder), cuda, memory))
    if warnings:
        from cudaview.report import plain
        from cudaview.report.report import Report

        with contextlib.suppress(OSError):
            plain.write(Report(warnings), sys.stderr)
    return job.Command(command.argv, env)


def _sanitized(machine: Machine, command: job.Command, tool: str, folder: Path) -> job.Command:
    homes = [f"{machine.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    if not (found := machine.which("compute-sanitizer", homes)):
        raise CudaviewError(
            "compute-sanitizer is not on PATH. It comes with the toolkit, and as conda-forge's cuda-sanitizer-api"
        )
    log = f"{folder}/sanitizer.%p.log"
    sanitizer = [found[0], "--tool", tool, "--target-processes", "all", "--log-file", log]
    # PyTorch's pool would hide an access that leaves one tensor for the next.
    return job.Command([*sanitizer, *command.argv], {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", **command.env})
