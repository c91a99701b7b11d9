"""Undoes what a debugger that has died leaves in the process that it was attached to."""

from __future__ import annotations

import re
import time

from cudaview.machine.base import Machine
from cudaview.machine.processes import state_of

_SETTLING = 0.1  # seconds in which a process that has been harmed is seen to end
_TRAPS = (b"\xcc", b"\x00\x00\x20\xd4")  # a breakpoint on x86-64, and on Arm
_MOST_DIFFERENCES = 4096  # bytes. With more, the code has been patched by something else.
# For awk: each mapping of code in which a page has been written to.
_WRITTEN_CODE = r'/^[0-9a-f]+-/ { code = $2 == "r-xp" ? $0 : "" } /^Anonymous:/ && $2 && code { print code }'


def mend(machine: Machine, pid: int, was_stopped: bool) -> None:
    """Takes the breakpoints out of a process's code, and lets it run unless it `was_stopped` before.

    gdb has one in the loader whenever the program runs. Left there, it kills the process at its next dlopen.
    """
    written = machine.run(["awk", _WRITTEN_CODE, f"/proc/{pid}/smaps"]).output
    for start, end, offset, path in re.findall(r"(?m)^(\w+)-(\w+) \S+ (\w+) \S+ \d+ +(/.*)$", written):
        _remove_traps(machine, pid, range(int(start, 16), int(end, 16)), f"/proc/{pid}/root{path}", int(offset, 16))
    if not was_stopped:  # gdb may have died between its SIGSTOP and its taking that back
        machine.signal(pid, "CONT")


def _remove_traps(machine: Machine, pid: int, mapping: range, file: str, offset: int) -> None:
    memory = f"/proc/{pid}/mem"
    listed = machine.run(["cmp", "-l", "-n", str(len(mapping)), memory, file, str(mapping.start), str(offset)]).output
    differing = {int(number) - 1 for number in re.findall(r"(?m)^ *(\d+) +\d+ +\d+$", listed)}
    for position in sorted(differing) if len(differing) < _MOST_DIFFERENCES else ():
        for trap in _TRAPS:
            at = position - position % len(trap)
            is_alone = len(trap) > 1 or not {at - 1, at + 1} & differing
            if is_alone and machine.read(memory, len(trap), mapping.start + at) == trap:
                copy = [f"if={file}", f"skip={offset + at}", f"of={memory}", f"seek={mapping.start + at}"]
                machine.run(["dd", *copy, "bs=1", f"count={len(trap)}", "conv=notrunc"])


def lives(machine: Machine, pid: int) -> bool:
    """Whether a process that has just been let go of goes on."""
    time.sleep(_SETTLING)
    return bool(state_of(machine, pid)) and "CoreDumping:\t1" not in machine.text(f"/proc/{pid}/status")
