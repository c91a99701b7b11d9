"""Why a job or a process left no dump."""

from __future__ import annotations

import re
import signal

from cudaview.capture.job import Ended
from cudaview.guard import system
from cudaview.guard.monitor import CRASHES, ending_signal
from cudaview.machine.base import Machine
from cudaview.machine.driver import driver
from cudaview.model.claims import derived, likely, seen
from cudaview.model.facts import capture as facts
from cudaview.model.facts.capture import Absence, NextTry
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity

_PATIENCE = 5  # seconds for nvidia-smi

# What the job may have printed. The first that matches is taken.
_PATTERNS = {
    Absence.CANNOT_WRITE: r"coredump: .*Failed to open",
    Absence.WRITTEN_ELSEWHERE: r"coredump: |Starting GPU coredump",
    Absence.SWITCHED_OFF: r"coredump is not supported with|Disabling coredump",
    Absence.OUT_OF_GPU_MEMORY: r"cuda.{0,40}out of memory|cudaErrorMemoryAllocation",
    Absence.PEER_ACCESS: r"peer GPU memory over nvlink",
    Absence.HARDWARE_ERROR: r"uncorrectable",
    Absence.FAULT_WITHOUT_DUMPS: r"not supported on global/shared address space",
    Absence.DUMP_NOT_BEGUN: (
        r"illegal memory access|illegal address|illegal instruction|misaligned address|device-side assert"
        r"|launch failure"
    ),
}
_NEXT_TRIES = {
    Absence.CANNOT_WRITE: NextTry.WRITABLE_FOLDER,
    Absence.WRITTEN_ELSEWHERE: NextTry.SHARED_FOLDER,
    Absence.SWITCHED_OFF: NextTry.WITHOUT_TOOLS,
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
    claims, advice = (likely(facts.NoDumpBecause(Absence.ATTACHED_EARLIER)),), (facts.AttachIfRunning(pid),)
    return Finding("no-dump", Severity.ERROR, facts.ProcessWroteNoDump(pid), claims, advice, process=pid)


def cannot_be_asked(pid: int, why: str) -> Finding:
    """Reports a process from which no dump can be had."""
    claims, advice = (seen(Quoted(f"{why[:1].upper()}{why[1:]}.")),), (facts.CaptureAgain(NextTry.UNDER_CATCH),)
    return Finding("no-dump", Severity.ERROR, facts.ProcessWroteNoDump(pid), claims, advice, process=pid)


def _reason(ended: Ended, has_driver: bool) -> Absence:
    printed = ended.errors.text.lower() if ended.errors else b""
    for absence, pattern in _PATTERNS.items():
        if any(re.search(words.encode(), printed) for words in pattern.lower().split("|")):  # each is quicker alone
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
    if ending_signal(ended.code):
        return Absence.STATUS_OF_A_SIGNAL
    return Absence.NO_SIGN_OF_FAULT if ended.errors.dropped == 0 else Absence.NO_SIGN_IN_WHAT_WAS_KEPT


def _must_be_enabled(machine: Machine) -> bool:
    """Whether this is a platform on which the driver writes no dump until debugging is switched on."""
    platform = system.platform_findings(machine, "", attaching=False, patience=_PATIENCE)
    return any(platform) or any(system.restriction_findings(machine, _PATIENCE))
