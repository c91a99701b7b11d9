"""Why a job or a process left no dump."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudaview.analysis.logs import diagnose_run
from cudaview.capture.job import Ended
from cudaview.guard import system
from cudaview.machine.base import Machine
from cudaview.machine.driver import driver
from cudaview.model.claims import derived, likely, seen
from cudaview.model.facts import capture as facts
from cudaview.model.facts.capture import Absence, NextTry
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.endings import CauseIsElsewhere
from cudaview.model.findings import Finding, Severity, errors
from cudaview.model.logs import Log, Origin
from cudaview.model.logs.programs import Ending, ProcessEnded

_PATIENCE = 5  # seconds for nvidia-smi

# What the job may have printed. The first that matches is taken.
_PATTERNS = {
    Absence.CANNOT_WRITE: r"coredump: .*Failed to open",
    Absence.WRITTEN_ELSEWHERE: r"coredump: |Starting GPU coredump",
    Absence.SWITCHED_OFF: r"coredump is not supported with|Disabling coredump",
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
    Absence.ERRORS_NOT_READ: NextTry.KEEP_ERRORS,
}


def of_failure(machine: Machine, ended: Ended, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Says how a job ended, if nothing else does, and why it left no dump, if a GPU is suspected."""
    if not errors(findings):
        log, number = Log(), ended.signal or ended.code
        log.add(ProcessEnded(Ending.SIGNAL if ended.signal else Ending.STATUS, number), Origin(), 0)
        (finding,) = diagnose_run(log).findings
        is_unread = ended.errors is None and finding.fact(CauseIsElsewhere)
        yield replace(finding, advice=(facts.CaptureAgain(NextTry.KEEP_ERRORS),)) if is_unread else finding
    if absence := _reason(ended, driver(machine).present):
        yield _no_dump(machine, ended, absence)


def _no_dump(machine: Machine, ended: Ended, absence: Absence) -> Finding:
    if absence is Absence.DUMP_NOT_BEGUN and _must_be_enabled(machine):
        absence = Absence.PLATFORM
    next_try = _NEXT_TRIES.get(absence)
    sure = likely if absence is Absence.PLATFORM else derived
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


def _reason(ended: Ended, has_driver: bool) -> Absence | None:
    printed = (ended.output + (ended.errors.text if ended.errors else b"")).lower()
    for absence, pattern in _PATTERNS.items():
        if any(re.search(words.encode(), printed) for words in pattern.lower().split("|")):  # each is quicker alone
            return absence
    may_be_of_cuda = has_driver and ended.signal in (0, signal.SIGABRT)  # its errors abort too
    return Absence.ERRORS_NOT_READ if may_be_of_cuda and ended.errors is None else None


def _must_be_enabled(machine: Machine) -> bool:
    """Whether this is a platform on which the driver writes no dump until debugging is switched on."""
    platform = system.platform_findings(machine, "", attaching=False, patience=_PATIENCE)
    return any(platform) or any(system.restriction_findings(machine, _PATIENCE))
