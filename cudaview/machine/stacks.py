"""Reads the stacks of a Python process from outside, with py-spy."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import sysconfig
import threading
from collections.abc import Sequence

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
_FOLDED = re.compile(r"(?m)^thread \((?P<id>\w+)\)(?:: (?P<name>[^;\n]*))?(?P<stack>;.*) (?P<count>\d+)$")
_FOLDED_FRAME = re.compile(r";([^; ]+) \(([^;]*?)(?::(\d+))?\)(?=;|$)")
_COMPLAINTS = {
    Unread.NOT_PERMITTED: r"(?i)permission denied|not permitted",
    Unread.NOT_PYTHON: r"Failed to find python version|Failed to find a python interpreter",
}


class _Local(msgspec.Struct):
    name: str
    repr: str | None = None


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int
    module: str | None = None  # only native frames have one
    locals: list[_Local] | None = None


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
    if not runs_python(machine, process.pid):
        return replace(process, unread=Unread.NOT_PYTHON)
    if not (tool := _py_spy(machine)):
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


def runs_python(machine: Machine, pid: int) -> bool:
    program = machine.links(f"/proc/{pid}/exe").get(f"/proc/{pid}/exe", "")
    return not program or is_python(program) or "libpython" in machine.text(f"/proc/{pid}/maps")


def sample(machine: Machine, pids: Sequence[int], rate: int) -> dict[int, list[tuple[SampledThread, int]]]:
    """Samples some processes together for a second, without pausing them. Gives each stack with its count."""
    if not (pids and (tool := _py_spy(machine))):
        return {}
    record = f'nice "$0" record -d 1 -r {rate} --nonblocking --idle --threads --full-filenames -f raw'
    # A pipeline runs them together. `wait` would hang under `catch`, which has blocked SIGCHLD.
    together = " | ".join(f'{record} -o "$1.{pid}" -p {pid} >/dev/null 2>&1' for pid in pids)
    gather = f'for p in {" ".join(map(str, pids))}; do echo "pid $p"; cat "$1.$p" 2>/dev/null; done; rm -f "$1".*'
    argv = ["sh", "-c", f"{together}; {gather}", tool, f"{machine.scratch()}/stacks"]
    _, *parts = re.split(r"(?m)^pid (\d+)\n", machine.run(argv, {"RUST_LOG": "off"}, timeout=_PATIENCE).output)
    return {
        int(pid): [*map(_counted, _FOLDED.finditer(text))] for pid, text in zip(parts[::2], parts[1::2], strict=True)
    }


def _counted(folded: re.Match[str]) -> tuple[SampledThread, int]:
    frames = [Frame(name, file, int(line or 0)) for name, file, line in _FOLDED_FRAME.findall(folded["stack"])][::-1]
    del frames[_DEEPEST // 2 : -_DEEPEST // 2]
    id = int(folded["id"]) if folded["id"].isdigit() else 0
    return SampledThread(id, tuple(frames), folded["name"] or ""), int(folded["count"])


def rank_in_locals(machine: Machine, pid: int) -> int | None:
    """Reads the rank that a spawned worker was given as an argument."""
    command = [_py_spy(machine), "dump", "--json", "--locals", "--nonblocking", "--pid", str(pid)]
    with contextlib.suppress(msgspec.DecodeError):
        threads = msgspec.json.decode(machine.run(command, {"RUST_LOG": "off"}, _PATIENCE).output, type=list[_Thread])
        frames = (frame for thread in threads if thread.thread_name == "MainThread" for frame in thread.frames[::-1])
        named = (each for frame in frames for each in frame.locals or () if each.name in ("rank", "global_rank"))
        return next((int(each.repr) for each in named if each.repr and each.repr.isdecimal()), None)
    return None


def _py_spy(machine: Machine) -> str:
    with _FINDING_TOOL:
        return _tool(machine, machine.scratch() if machine.name else "")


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
