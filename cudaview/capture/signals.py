"""Passes signals on to a job, so that each reaches it once, whether it was sent to us alone or to all of us."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence

ALL = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_PATIENCE = 2.0  # seconds, for a witness that somebody has stopped

# It inherits our blocked signals. Slurm signals processes one by one, so it waits a moment for its own.
_WITNESS = """
import os, _signal
while asked := os.read(0, 1):
    got = _signal.sigtimedwait([asked[0]], 0.05)
    os.write(1, b"%d " % (got.si_pid if got else -1))
"""


class Witness:
    """A process beside the job. Nobody names it, so a signal that it gets went to the whole group, job and all."""

    def __init__(self, job: Sequence[str]) -> None:
        # It bears the job's words and none of ours, so that `pkill -f` finds it only if it finds the job.
        argv = [os.path.realpath(sys.executable), "-I", "-S", "-c", _WITNESS, *job]
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):  # without it a signal may come twice, which is better than no job
            self._process = subprocess.Popen(
                argv, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )

    def also_got(self, sent: signal.struct_siginfo) -> bool:
        if not (self._process and self._process.stdin and self._process.stdout):
            return False
        try:
            self._process.stdin.write(bytes([sent.si_signo]))
        except OSError:
            return False
        if not select.select([self._process.stdout], [], [], _PATIENCE)[0]:
            return False
        senders = self._process.stdout.read(4096).split()  # late answers to earlier questions come first
        return bool(senders) and int(senders[-1]) == sent.si_pid

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def pass_on(sent: signal.struct_siginfo, job: int, witness: Witness) -> None:
    if sent.si_pid == os.getpid():
        return
    to_all = witness.also_got(sent)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        group = os.getpgid(job)
        if to_all and group == job:  # as `timeout` does, it has made a group of what would have been its own anyway
            os.killpg(group, sent.si_signo)
        elif not to_all and sent.si_pid != job:  # what the job sends to its parent is not for itself
            os.kill(job, sent.si_signo)


def take(number: int) -> None:
    """Lets a signal do to this process what it does by default: stop it, or end it."""
    if number in ALL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
