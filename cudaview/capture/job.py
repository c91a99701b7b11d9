"""Runs a job as if nothing stood in between: its signals, descriptors, terminal and end are its own.

It outlives a SIGKILL of ours, since that is as likely to be the kernel's, for our memory, as meant for the job.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cudaview.capture import signals, stderr
from cudaview.capture.folder import Watcher
from cudaview.capture.notes import Notes
from cudaview.errors import CudaviewError

_STDERR = 2
_TICK = 1.0  # seconds between looks, for a file system that announces nothing
_PR_SET_PTRACER = 0x59616D61
_OF_THIS_THREAD = 0x20000000  # __WNOTHREAD: other threads wait for their own children
_DEATHS = (b"EngineDead", b"died unexpectedly", b"ngine is dead", b"a fatal error", b"Fatal Python", b"sigquit from a")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


class Command(NamedTuple):
    argv: list[str]
    env: dict[str, str]


class Ended(NamedTuple):
    code: int  # its exit status, or minus the signal that ended it
    errors: stderr.Errors | None  # its standard error, if that could be read
    output: bytes = b""  # its standard output, where that goes elsewhere and could be read

    @property
    def speaks_of_a_death(self) -> bool:
        """Whether one of its processes may have died. A server can exit with 0 after its engine has."""
        return any(word in text for text in (self.output, self.errors.text if self.errors else b"") for word in _DEATHS)

    @property
    def signal(self) -> int:
        return max(0, -self.code)

    @property
    def status(self) -> int:
        """As a shell gives it."""
        return 128 + self.signal if self.signal else self.code


def as_a_shell_reads(words: Sequence[str], env: Mapping[str, str]) -> Command:
    """Words such as FOO=1 that come before the program are variables."""
    command = Command(list(words), dict(env))
    while command.argv and _ASSIGNMENT.match(command.argv[0]):
        name, _, value = command.argv.pop(0).partition("=")
        command.env[name] = value
    return command


def hold_closed_streams() -> None:
    """Keeps our own files off descriptors 0 to 2, where those are closed. The job still finds them closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115


def run(command: Command, quiet_stdout: bool, watcher: Watcher | None = None, notes: Notes | None = None) -> Ended:
    """Runs a job to its end.

    With `quiet_stdout`, the job's output goes to our standard error.
    Signals are still blocked when it returns, so that none costs the job its status.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals.ALL)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it ignored, there would be no status to collect
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_the_job() -> None:
        prctl(_PR_SET_PTRACER, ctypes.c_ulong(parent))  # under Yama, this lets us read its stack
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    tap = stderr.tap()
    if watcher:
        watcher.listen()
    of_output = stderr.output_tap() if watcher and not (quiet_stdout or tap.stdout) else stderr.Tap()
    stdout = (tap.stderr or _STDERR) if quiet_stdout else tap.stdout or of_output.stdout
    with contextlib.closing(signals.Witness(command.argv)) as witness:
        try:
            job = _start(command, stdout, tap.stderr, in_the_job)
        finally:
            tap.job_started()
            of_output.job_started()
        if notes:
            notes.start(job.pid)
        job.returncode = _wait(job.pid, witness, watcher)
    if notes:
        notes.stop()
    output = of_output.kept()
    return Ended(job.returncode, tap.kept(), output.text if output else b"")


def _start(
    command: Command, stdout: int | None, errors: int | None, prepare: Callable[[], None]
) -> subprocess.Popen[bytes]:
    program, *arguments = command.argv
    try:
        return subprocess.Popen(
            command.argv, env=command.env, stdout=stdout, stderr=errors, close_fds=False, preexec_fn=prepare
        )
    except OSError as error:
        script = shutil.which(program, path=command.env.get("PATH"))
        if error.errno != errno.ENOEXEC or not script:
            raise CudaviewError(f"cannot run {program}: {error.strerror}") from error
    return _start(Command(["/bin/sh", script, *arguments], command.env), stdout, errors, prepare)  # it has no #!


def _wait(job: int, witness: signals.Witness, watcher: Watcher | None) -> int:
    # If both of us are asked to stop, we stop once the job has, so that the shell sees it happen.
    asked_to_stop, stopped_by = False, 0
    while True:
        sent = signal.sigtimedwait(signals.ALL, _TICK)
        if not sent or (sent.si_signo == signal.SIGIO and not sent.si_pid):
            if watcher:
                watcher.look()
        elif sent.si_signo != signal.SIGCHLD:
            signals.pass_on(sent, job, witness)
            if sent.si_signo in (*signals.STOPS, signal.SIGCONT):
                asked_to_stop = sent.si_signo != signal.SIGCONT
        for status in _changes_of(job):
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                return os.waitstatus_to_exitcode(status)
            stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0
        if asked_to_stop and stopped_by:
            signals.take(stopped_by)
            asked_to_stop, stopped_by = False, 0


def _changes_of(job: int) -> Iterator[int]:
    """Gives the job's new wait statuses, and reaps the orphans that come to us as a container's first process."""
    while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED | _OF_THIS_THREAD))[0]:
        if change[0] == job:
            yield change[1]


def end_like(ended: Ended) -> int:
    """Dies of the job's signal, since a shell's loop and a launcher tell that from a status. Else gives the status."""
    if ended.signal:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would be taken for the job's
        signals.take(ended.signal)
    return ended.status
