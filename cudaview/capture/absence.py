"""Why a job or a process left no dump."""

from __future__ import annotations

import re
import signal

from cudaview.guard.monitor import crashed, ending_signal
from cudaview.model.claims import derived
from cudaview.model.facts import capture as facts
from cudaview.model.facts.capture import Absence, NextTry
from cudaview.model.findings import Finding, Severity

_SEARCHED = 200_000  # characters at the end of the job's output

# What the job may have printed. The first that matches is taken.
_PATTERNS = {
    Absence.CANNOT_WRITE: r"coredump: .*Failed to open",
    Absence.WRITTEN_ELSEWHERE: r"coredump: |Starting GPU coredump",
    Absence.OUT_OF_GPU_MEMORY: r"(?i)cuda.{0,40}out of memory|cudaErrorMemoryAllocation",
    Absence.HARDWARE_ERROR: r"(?i)over nvlink|uncorrectable|\bXid\b",
    Absence.FAULT_WITHOUT_DUMPS: r"not supported on global/shared address space",
    Absence.DUMP_NOT_BEGUN: (
        r"(?i)illegal (memory access|address|instruction)|misaligned address|device-side assert|launch failure"
    ),
}
_NEXT_TRIES = {
    Absence.CANNOT_WRITE: NextTry.WRITABLE_FOLDER,
    Absence.WRITTEN_ELSEWHERE: NextTry.SHARED_FOLDER,
    Absence.HARDWARE_ERROR: NextTry.READ_KERNEL_LOG,
    Absence.FAULT_WITHOUT_DUMPS: NextTry.SANITIZER,
    Absence.DUMP_NOT_BEGUN: NextTry.INSIDE_LAUNCHER,
    Absence.HOST_CRASH: NextTry.DEBUG_HOST,
    Absence.KILLED: NextTry.SNAP_FIRST,
    Absence.SIGNALLED: NextTry.SNAP_FIRST,
}


def no_dump(status: int, printed: str, has_driver: bool) -> Finding:
    """Explains a job that failed with no dump, from its status and its standard error."""
    absence = _reason(status, printed[-_SEARCHED:], has_driver)
    next_try = _NEXT_TRIES.get(absence)
    return Finding(
        "no-dump",
        Severity.WARNING,
        what=facts.JobLeftNoDump(status, ending_signal(status)),
        claims=(derived(facts.NoDumpBecause(absence)),),
        advice=(facts.CaptureAgain(next_try),) if next_try else (),
    )


def no_answer(pid: int) -> Finding:
    """Reports a process that was asked for a dump, and wrote none."""
    advice = (facts.AttachIfRunning(pid),)
    return Finding("no-dump", Severity.ERROR, what=facts.ProcessWroteNoDump(pid), advice=advice, process=pid)


def _reason(status: int, printed: str, has_driver: bool) -> Absence:
    for absence, pattern in _PATTERNS.items():
        if re.search(pattern, printed):
            return absence
    if crashed(status):
        return Absence.HOST_CRASH
    if number := ending_signal(status):
        return Absence.KILLED if number == signal.SIGKILL else Absence.SIGNALLED
    return Absence.NO_SIGN_OF_FAULT if has_driver else Absence.NO_DRIVER
