"""Reads the stacks of a Python process from outside, with py-spy."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import sysconfig
import threading

import msgspec
from msgspec.structs import replace

from cudaview.machine.base import Machine
from cudaview.machine.processes import state_of
from cudaview.model.hosts import Frame, HostProcess, SampledThread, Unread
from cudaview.model.launchers import is_python

_PATIENCE = 10  # seconds
_TIMED_OUT = 124
_KNOWS_PYTHON_3_14 = (0, 4, 4)  # a release of py-spy
_FINDING_TOOL = threading.Lock()
_DEEPEST = 256  # frames; those of a deeper recursion are left out from the middle
_COMPLAINTS = {
    Unread.NOT_PERMITTED: r"(?i)permission denied|not permitted",
    Unread.NOT_PYTHON: r"Failed to find python version|Failed to find a python interpreter",
}


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int
    module: str | None = None  # only native frames have one


class _Thread(msgspec.Struct):
    thread_id: int
    frames: list[_Frame]
    owns_gil: bool = False
    thread_name: str | None = None
    os_thread_id: int | None = None


def read(machine: Machine, process: HostProcess, pausing: bool) -> HostProcess:
    """Gives the process with its threads, or with the reason why it has none.

    Native frames need `pausing`, for some milliseconds. The kernel resumes the process however py-spy ends.
    """
    program = machine.links(f"/proc/{process.pid}/exe").get(f"/proc/{process.pid}/exe", "")
    if program and not is_python(program) and "libpython" not in machine.text(f"/proc/{process.pid}/maps"):
        return replace(process, unread=Unread.NOT_PYTHON)
    with _FINDING_TOOL:
        tool = _tool(machine, machine.scratch() if machine.name else "")
    if not tool:
        return replace(process, unread=Unread.NO_TOOL)
    command = [tool, "dump", "--json", "--pid", str(process.pid), "--native" if pausing else "--nonblocking"]
    done = machine.run(command, {"RUST_LOG": "off"}, timeout=_PATIENCE)
    if done.status == 0:
        try:
            threads = msgspec.json.decode(done.output, type=list[_Thread])
            return replace(process, threads=tuple(map(_thread, threads)), unread=None)
        except msgspec.DecodeError:
            return replace(process, unread=Unread.FAILED)
    reason = _reason(machine, process.pid, done.status, done.output)
    if pausing and reason not in (Unread.GONE, Unread.NOT_PYTHON):  # a debugger may hold it, or it cannot be stopped
        return read(machine, process, pausing=False)
    return replace(process, unread=reason)


@functools.lru_cache(4)
def _tool(machine: Machine, scratch: str) -> str:
    # Ours is one static program, so a remote machine of the same kind with no recent one gets a copy in `scratch`.
    beside_us = os.pathsep.join([sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")])
    ours = shutil.which("py-spy", path=beside_us) or shutil.which("py-spy") or ""
    if not machine.name:
        return ours
    theirs = next(iter(machine.which("py-spy")), "")
    if theirs and tuple(map(int, re.findall(r"\d+", machine.run([theirs, "--version"]).output))) >= _KNOWS_PYTHON_3_14:
        return theirs
    if not ours or machine.run(["uname", "-sm"]).output.split() != [os.uname().sysname, os.uname().machine]:
        return theirs
    with contextlib.suppress(OSError), open(ours, "rb") as program:
        copy = machine.receive(program, "py-spy")
        return theirs if machine.run(["sh", "-c", 'chmod +x "$0" && "$0" --version', copy]).status else copy
    return theirs


def _reason(machine: Machine, pid: int, status: int, said: str) -> Unread:
    state = state_of(machine, pid)
    if not state:
        return Unread.GONE
    if status == _TIMED_OUT and state == "D":
        return Unread.IN_KERNEL
    return next((reason for reason, pattern in _COMPLAINTS.items() if re.search(pattern, said)), Unread.FAILED)


def _thread(thread: _Thread) -> SampledThread:
    frames = [Frame(frame.name, frame.filename, frame.line, frame.module is not None) for frame in thread.frames]
    del frames[_DEEPEST // 2 : -_DEEPEST // 2]
    name = thread.thread_name or ""
    return SampledThread(thread.os_thread_id or 0, tuple(frames), name, thread.thread_id, thread.owns_gil)
