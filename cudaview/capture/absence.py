"""Why a job that failed left no dump."""

from __future__ import annotations

import re
import signal

from cudaview.model.findings import Finding, Severity

_SANITIZE = "Rerun under the sanitizer: cudaview catch --sanitizer memcheck COMMAND"
# What the job printed, the reason, and what to do. The first that matches is taken.
_BY_OUTPUT = (
    (
        r"coredump: .*Failed to open",
        "The driver could not write the file.",
        "Name a folder that every node can write: --dir FOLDER",
    ),
    (
        r"coredump: |Starting GPU coredump",
        "The driver began a dump, but it is not here. The job may have been on another node or in a container.",
        "Name a folder that they share: --dir FOLDER",
    ),
    (
        r"(?i)cuda.{0,40}out of memory|cudaErrorMemoryAllocation",
        "It ran out of GPU memory, which is an error of a call and not a fault.",
        "",
    ),
    (
        r"(?i)over nvlink|uncorrectable|\bXid\b",
        "Errors of the hardware give no dump.",
        "sudo dmesg | cudaview explain -",
    ),
    (r"not supported on global/shared address space", "That kind of fault gives no dump.", _SANITIZE),
    (
        r"(?i)illegal (memory access|address|instruction)|misaligned address|device-side assert|launch failure",
        "A kernel faulted, but the driver began no dump. The launcher may not pass variables on to its workers, "
        "a profiler or a debugger may be attached, or the kernel ended before the fault was noticed.",
        "Put `cudaview catch` inside the launcher, as in: srun cudaview catch ./app",
    ),
)


def no_dump(status: int, printed: str, has_driver: bool) -> Finding:
    number, tail = status - 128, printed[-200_000:]
    how = f"was ended by {signal.Signals(number).name}" if 0 < number < 32 else f"ended with status {status}"
    why, fix = next(((why, fix) for pattern, why, fix in _BY_OUTPUT if re.search(pattern, tail)), ("", ""))
    if not why and number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL):
        why, fix = (
            "That is a crash on the host, and the driver dumps only for a fault on the GPU.",
            "Debug it: cudaview COMMAND",
        )
    elif not why and 0 < number < 32:
        why = (
            "Something stopped it from outside"
            + ", as the kernel does when memory runs out" * (number == signal.SIGKILL)
            + "."
        )
        fix = "If it was hung, take a dump before you end it: cudaview snap PID"
    elif not why:
        why = (
            "Nothing in its standard error speaks of a GPU fault."
            if has_driver
            else "No NVIDIA driver is loaded on this machine."
        )
    return Finding("no-dump", Severity.WARNING, f"The job {how}, and left no GPU dump", (why,), fix)
