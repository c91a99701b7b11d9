"""Finds what the user named, and refuses what cannot be debugged."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence

from cudaview.binary.kinds import ELF, is_dump, is_for_gpu
from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.model.target import Attach, Dump, Program, Target

SOURCES = (".cu", ".cpp", ".cc", ".c")


def running(machine: Machine, pid: int) -> Attach:
    if pid < 1 or not machine.stat(f"/proc/{pid}"):
        where = f" on {machine.name}" if machine.name else ""
        raise CudaviewError(f"there is no process {pid}{where}. List those that use CUDA: cudaview attach")
    path = machine.links(f"/proc/{pid}/exe").get(f"/proc/{pid}/exe", "")
    return Attach(pid, path if path and machine.stat(path) else "")


def identify(machine: Machine, name: str, args: Sequence[str] = (), host_core: str = "", program: str = "") -> Target:
    """A program or a dump, told apart by the file's contents."""
    info = machine.stat(name)
    if info is None and "/" not in name and (on_path := machine.which(name)):
        name, info = on_path[0], machine.stat(on_path[0])
    typed = shlex.quote(name)
    if info is None:
        raise CudaviewError(
            f"{name}: no such file{f' on {machine.name}' if machine.name else ''}. Check the path: ls -l {typed}"
        )
    if info.kind != "file":
        what = "a folder" if info.kind == "folder" else "not a regular file"
        raise CudaviewError(f"{name} is {what}. Name a program or a GPU dump: cudaview ./app")
    if not info.readable:
        raise CudaviewError(f"{name} cannot be read. Allow it: chmod +r {typed}")

    head, path = machine.read(name, 4096), machine.absolute(name)
    if is_dump(head) and (head or not name.endswith((".py", *SOURCES))):
        if args:
            raise CudaviewError(f"{name} is a dump, and takes no arguments. Options go first: cudaview OPTIONS {typed}")
        return Dump(path, *(_existing(machine, extra) for extra in (host_core, program)))
    if head.startswith(b"#!"):
        words = head[2:].partition(b"\n")[0].decode(errors="replace").split() or ["sh"]
        interpreter = words[-1] if posixpath.basename(words[0]) == "env" else words[0]
        raise CudaviewError(
            f"{name} is a script. Debug its interpreter: cudaview {shlex.join([interpreter, name, *args])}"
        )
    if name.endswith(".py") and not head.startswith(ELF):
        raise CudaviewError(
            f"{name} is a script. Debug its interpreter: cudaview {shlex.join(['python3', name, *args])}"
        )
    if name.endswith(SOURCES) and not head.startswith(ELF):
        raise CudaviewError(f"{name} is source code. Build it first: nvcc -g -G -o app {typed} && cudaview ./app")
    if not head.startswith(ELF):
        raise CudaviewError(f"{name} is neither a Linux program nor a GPU dump. See what it is: file {typed}")
    if is_for_gpu(head):
        raise CudaviewError(f"{name} is a cubin. Debug the program that loads it: cudaview ./app")
    if not info.executable:
        raise CudaviewError(f"{name} is not executable. Make it so: chmod +x {typed}")
    if host_core or program:
        raise CudaviewError(
            f"--host-core and --program go with a dump: cudaview --host-core CORE --program {typed} DUMP"
        )
    return Program(path, tuple(args))


def _existing(machine: Machine, name: str) -> str:
    if name and machine.stat(name) is None:
        raise CudaviewError(f"{name}: no such file. Check the path: ls -l {shlex.quote(name)}")
    return name and machine.absolute(name)
