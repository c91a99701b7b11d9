"""Why a job or a process left no dump."""

from __future__ import annotations

import re
import signal

from cudaview.capture.job import Ended
from cudaview.guard import system
from cudaview.guard.monitor import CRASHES, ending_signal
from cudaview.machine.base import Machine
from cudaview.machine.driver import driver
from cudaview.model.claims import derived, likely
from cudaview.model.facts import capture as facts
from cudaview.model.facts.capture import Absence, NextTry
from cudaview.model.findings import Finding, Severity

_SEARCHED = 200_000  # bytes at the end of the job's output
_PATIENCE = 5  # seconds for nvidia-smi

# What the job may have printed. The first that matches is taken.
_PATTERNS = {
    Absence.CANNOT_WRITE: r"coredump: .*Failed to open",
    Absence.WRITTEN_ELSEWHERE: r"coredump: |Starting GPU coredump",
    Absence.OUT_OF_GPU_MEMORY: r"(?i)cuda.{0,40}out of memory|cudaErrorMemoryAllocation",
    Absence.PEER_ACCESS: r"(?i)peer GPU memory over nvlink",
    Absence.HARDWARE_ERROR: r"(?i)uncorrectable",
    Absence.FAULT_WITHOUT_DUMPS: r"not supported on global/shared address space",
    Absence.DUMP_NOT_BEGUN: (
        r"(?i)illegal (memory access|address|instruction)|misaligned address|device-side assert|launch failure"
    ),
}
_NEXT_TRIES = {
    Absence.CANNOT_WRITE: NextTry.WRITABLE_FOLDER,
    Absence.WRITTEN_ELSEWHERE: NextTry.SHARED_FOLDER,
    Absence.PEER_ACCESS: NextTry.READ_KERNEL_LOG,
    Absence.HARDWARE_ERROR: NextTry.READ_KERNEL_LOG,
    Absence.FAULT_WITHOUT_DUMPS: NextTry.SANITIZER,
    Absence.DUMP_NOT_BEGUN: NextTry.INSIDE_LAUNCHER,
    Absence.PLATFORM: NextTry.DOCTOR,
    Absence.HOST_CRASH: NextTry.DEBUG_HOST,
    Absence.ERRORS_NOT_READ: NextTry.KEEP_ERRORS,
    Absence.KILLED: NextTry.SNAP_FIRST,
    Absence.SIGNALLED: NextTry.SNAP_FIRST,
}


def no_dump(machine: Machine, ended: Ended) -> Finding:
    """Explains a job that failed with no dump, from how it ended and from its standard error."""
    absence = _reason(ended, driver(machine).present)
    if absence is Absence.DUMP_NOT_BEGUN and _must_be_enabled(machine):
        absence = Absence.PLATFORM
    next_try = _NEXT_TRIES.get(absence)
    sure = likely if absence in (Absence.PLATFORM, Absence.STATUS_OF_A_SIGNAL) else derived
    return Finding(
        "no-dump",
        Severity.WARNING,
        what=facts.JobLeftNoDump(ended.status, ended.signal),
        claims=(sure(facts.NoDumpBecause(absence)),),
        advice=(facts.CaptureAgain(next_try),) if next_try else (),
    )


def no_answer(pid: int) -> Finding:
    """Reports a process that was asked for a dump, and wrote none."""
    advice = (facts.AttachIfRunning(pid),)
    return Finding("no-dump", Severity.ERROR, what=facts.ProcessWroteNoDump(pid), advice=advice, process=pid)


def _reason(ended: Ended, has_driver: bool) -> Absence:
    printed = (ended.errors or b"")[-_SEARCHED:].decode(errors="replace")
    for absence, pattern in _PATTERNS.items():
        if re.search(pattern, printed):
            return absence
    if ended.signal == signal.SIGKILL:
        return Absence.KILLED
    if ended.signal and ended.signal not in CRASHES:
        return Absence.SIGNALLED
    if ended.signal and not (ended.signal == signal.SIGABRT and ended.errors is None):  # CUDA errors abort too
        return Absence.HOST_CRASH
    if not has_driver and not ending_signal(ended.code):
        return Absence.NO_DRIVER
    if ended.errors is None:
        return Absence.ERRORS_NOT_READ
    return Absence.STATUS_OF_A_SIGNAL if ending_signal(ended.code) else Absence.NO_SIGN_OF_FAULT


def _must_be_enabled(machine: Machine) -> bool:
    """Whether this is a platform on which the driver writes no dump until debugging is switched on."""
    platform = system.platform_findings(machine, "", attaching=False, patience=_PATIENCE)
    return any(platform) or any(system.restriction_findings(machine, _PATIENCE))
