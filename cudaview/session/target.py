"""What is to be debugged."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine

_ELF, _CORE, _EM_CUDA = b"\x7fELF", 4, 190


@dataclass(frozen=True)
class Program:
    path: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""


@dataclass(frozen=True)
class Dump:
    path: str
    host_core: str = ""
    program: str = ""  # gives the host core its symbols


Target = Program | Dump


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

    head, path = machine.read(name, 256), machine.absolute(name)
    kind, architecture = (int.from_bytes(head[at : at + 2], "little") for at in (16, 18))
    if head.startswith(b"#!"):
        words = head[2:].partition(b"\n")[0].decode(errors="replace").split() or ["sh"]
        interpreter = words[-1] if posixpath.basename(words[0]) == "env" else words[0]
        raise CudaviewError(
            f"{name} is a script. Debug its interpreter: cudaview {shlex.join([interpreter, name, *args])}"
        )
    if name.endswith(".py") and not head.startswith(_ELF):
        raise CudaviewError(
            f"{name} is a script. Debug its interpreter: cudaview {shlex.join(['python3', name, *args])}"
        )
    if name.endswith((".cu", ".cpp", ".cc", ".c")) and not head.startswith(_ELF):
        raise CudaviewError(f"{name} is source code. Build it first: nvcc -g -G -o app {typed} && cudaview ./app")
    if not head.startswith(_ELF):
        raise CudaviewError(f"{name} is neither a Linux program nor a GPU dump. See what it is: file {typed}")
    if kind == _CORE and architecture != _EM_CUDA:
        raise CudaviewError(
            f"{name} is a host core, with no GPU state. Open it beside its GPU dump: cudaview --host-core {typed} DUMP"
        )
    if kind == _CORE:
        if args:
            raise CudaviewError(f"{name} is a dump, and takes no arguments. Options go first: cudaview OPTIONS {typed}")
        return Dump(path, *(_existing(machine, extra) for extra in (host_core, program)))
    if architecture == _EM_CUDA:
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
