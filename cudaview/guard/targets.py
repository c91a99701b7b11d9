"""Finds what the user named, and refuses what cannot be debugged."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from cudaview.binary.kinds import ELF, is_dump, is_for_gpu
from cudaview.errors import CudaviewError
from cudaview.guard.suggestions import cudaview_on, on_machine
from cudaview.machine.base import Machine
from cudaview.model.target import Attach, Dump, Program, Target

SOURCES = (".cu", ".cpp", ".cc", ".c")


def running(machine: Machine, pid: int) -> Attach:
    """Finds a process to attach to, and its program if that still exists."""
    if pid < 1 or not machine.stat(f"/proc/{pid}"):
        listing = cudaview_on(machine, "attach")
        raise CudaviewError(f"there is no process {pid}{_where(machine)}. List those that use CUDA: {listing}")
    path = machine.links(f"/proc/{pid}/exe").get(f"/proc/{pid}/exe", "")
    return Attach(pid, path if path and machine.stat(path) else "")


def identify(machine: Machine, name: str, args: Sequence[str] = (), host_core: str = "", program: str = "") -> Target:
    """Tells a program from a dump by the file's contents."""
    info = machine.stat(name)
    if info is None and "/" not in name and (on_path := machine.which(name)):
        name = on_path[0]
        info = machine.stat(name)
    if info is None:
        raise _no_such_file(machine, name)
    file = _for_commands(machine, name)
    if info.kind != "file":
        what = "a folder" if info.kind == "folder" else "not a regular file"
        raise CudaviewError(f"{name} is {what}. Name a program or a GPU dump: {cudaview_on(machine, './app')}")
    if not info.readable:
        raise CudaviewError(f"{name} cannot be read. Allow it: {on_machine(machine, 'chmod', '+r', file)}")

    head = machine.read(name, 4096)
    is_empty_source = not head and name.endswith((".py", *SOURCES))  # any other empty file is taken for a dump
    if is_dump(head) and not is_empty_source:
        if args:
            usage = cudaview_on(machine, "OPTIONS", name)
            raise CudaviewError(f"{name} is a dump, and takes no arguments. Options go first: {usage}")
        return Dump(machine.absolute(name), _existing(machine, host_core), _existing(machine, program))
    if not head.startswith(ELF):
        raise _not_a_program(machine, name, head, args)
    if is_for_gpu(head):
        raise CudaviewError(f"{name} is a cubin. Debug the program that loads it: {cudaview_on(machine, './app')}")
    if not info.executable:
        raise CudaviewError(f"{name} is not executable. Make it so: {on_machine(machine, 'chmod', '+x', file)}")
    if host_core or program:
        usage = cudaview_on(machine, "--host-core", "CORE", "--program", name, "DUMP")
        raise CudaviewError(f"--host-core and --program go with a dump: {usage}")
    return Program(machine.absolute(name), tuple(args))


def _not_a_program(machine: Machine, name: str, head: bytes, args: Sequence[str]) -> CudaviewError:
    file = _for_commands(machine, name)
    if interpreter := _interpreter(name, head):
        debug = cudaview_on(machine, interpreter, file, *args)
        return CudaviewError(f"{name} is a script. Debug its interpreter: {debug}")
    if name.endswith(SOURCES):
        build, debug = on_machine(machine, "nvcc", "-g", "-G", "-o", "app", file), cudaview_on(machine, "./app")
        return CudaviewError(f"{name} is source code. Build it first: {build} && {debug}")
    look = on_machine(machine, "file", file)
    return CudaviewError(f"{name} is neither a Linux program nor a GPU dump. See what it is: {look}")


def _interpreter(name: str, head: bytes) -> str:
    """Names the program that runs a script. It is empty for any other file."""
    if head.startswith(b"#!"):
        first_line = head.removeprefix(b"#!").partition(b"\n")[0]
        words = first_line.decode(errors="replace").split() or ["sh"]
        return words[-1] if posixpath.basename(words[0]) == "env" else words[0]
    return "python3" if name.endswith(".py") else ""


def _existing(machine: Machine, name: str) -> str:
    if not name:
        return ""
    if machine.stat(name) is None:
        raise _no_such_file(machine, name)
    return machine.absolute(name)


def _no_such_file(machine: Machine, name: str) -> CudaviewError:
    look = on_machine(machine, "ls", "-l", _for_commands(machine, name))
    return CudaviewError(f"{name}: no such file{_where(machine)}. Check the path: {look}")


def _for_commands(machine: Machine, name: str) -> str:
    """Spells a far machine's path in full, since no shell expands a ~ that is quoted."""
    return machine.absolute(name) if machine.name else name


def _where(machine: Machine) -> str:
    return f" on {machine.name}" if machine.name else ""
