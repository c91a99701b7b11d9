"""Words for getting a dump out of a job."""

from __future__ import annotations

import signal

from cudaview.model.facts import capture as facts
from cudaview.model.facts.capture import Absence, NextTry
from cudaview.report.wording import advises, says
from cudaview.text import dotted, size_in_words

_ABSENCES = {
    Absence.CANNOT_WRITE: "The driver could not write the file.",
    Absence.WRITTEN_ELSEWHERE: (
        "The driver began a dump, but it is not here. The job may have been on another node or in a container."
    ),
    Absence.SWITCHED_OFF: "The driver said that it had switched dumps off, as it does when a tool attaches.",
    Absence.ATTACHED_EARLIER: "A debugger may have attached to it earlier, which switches dumps off.",
    Absence.PEER_ACCESS: (
        "A bad access to another GPU's memory gives no dump. It may be the program's bug, a peer that has ended, "
        "or the hardware."
    ),
    Absence.PLATFORM: "A kernel faulted. On this platform the driver writes no dump until debugging is enabled.",
    Absence.ERRORS_NOT_READ: "Its standard error is neither a file nor a pipe, so cudaview has not read it.",
    Absence.HARDWARE_ERROR: "Errors of the hardware give no dump.",
    Absence.FAULT_WITHOUT_DUMPS: "That kind of fault gives no dump.",
    Absence.DUMP_NOT_BEGUN: (
        "A kernel faulted, but the driver began no dump. The launcher may not pass variables on to its workers, "
        "a profiler or a debugger may be attached, or the kernel ended before the fault was noticed."
    ),
}
_NEXT_TRIES = {
    NextTry.KEEP_MEMORY: "To keep both: cudaview catch --memory COMMAND",
    NextTry.LARGER_DISK: "Name a larger disk: --dir FOLDER",
    NextTry.WRITABLE_FOLDER: "Name a folder that every node can write: --dir FOLDER",
    NextTry.SHARED_FOLDER: "Name a folder that they share: --dir FOLDER",
    NextTry.READ_KERNEL_LOG: "sudo dmesg | cudaview explain -",
    NextTry.SANITIZER: "Rerun under the sanitizer: cudaview catch --sanitizer memcheck COMMAND",
    NextTry.INSIDE_LAUNCHER: "Put `cudaview catch` inside the launcher, as in: srun cudaview catch ./app",
    NextTry.KEEP_ERRORS: "To have it read: cudaview catch COMMAND 2>&1 | tee job.log",
    NextTry.WITHOUT_TOOLS: "Rerun it, and attach nothing. Without --attach, `cudaview snap` leaves dumps on",
    NextTry.UNDER_CATCH: "To be able to ask for one, start the job so: cudaview catch COMMAND",
    NextTry.DOCTOR: "To see what is needed: cudaview doctor",
}


def _drops_arguments(driver: facts.DriverDropsArguments) -> str:
    return f"A driver for CUDA {dotted(driver.release)} drops them along with global memory."


def _little_room(room: facts.LittleRoom) -> str:
    return f"{room.folder} has {size_in_words(room.free)} free, and the dumps may take {size_in_words(room.wanted)}."


def _left_no_dump(job: facts.JobLeftNoDump) -> str:
    names = {number.value: number.name for number in signal.Signals}  # most real-time signals have none
    how = f"ended with status {job.status}"
    if job.signal:
        how = f"was ended by {names.get(job.signal, f'signal {job.signal}')}"
    return f"The job {how}, and left no GPU dump"


says(facts.DriverDropsArguments, _drops_arguments)
says(facts.LittleRoom, _little_room)
says(facts.JobLeftNoDump, _left_no_dump)
says(facts.ProcessWroteNoDump, lambda process: f"Process {process.pid} wrote no dump")
says(
    facts.AbortedAfterDump,
    lambda _: (
        "The driver aborts a process after its dump, so the process's own error handlers did not run. "
        "CUDA_COREDUMP_GENERATION_FLAGS=skip_abort lets them, but has been reported to hide the fault."
    ),
)
says(facts.NoDumpBecause, lambda reason: _ABSENCES[reason.absence])

advises(facts.CaptureAgain, lambda again, face: _NEXT_TRIES[again.how])
advises(facts.AttachIfRunning, lambda attach, face: f"If it still runs: cudaview attach {attach.pid}")
