"""Finds what the user named, and refuses what cannot be debugged."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from cudaview.binary.kinds import ELF, is_bundle, is_dump, is_for_gpu
from cudaview.errors import CudaviewError
from cudaview.guard.suggestions import cudaview_on, on_machine
from cudaview.machine.base import Machine
from cudaview.machine.contents import head_of
from cudaview.model.target import Attach, Dump, Program, Target

SOURCES = (".cu", ".cpp", ".cc", ".c")
_BY_SUFFIX = {".py": ["python3"], ".sh": ["bash"]}
_DEEPEST_SCRIPT = 4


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
    if info.kind == "folder":
        raise CudaviewError(
            f"{name} is a folder. For the dumps and logs in it: {cudaview_on(machine, 'explain', name)}"
        )
    if info.kind != "file":
        raise CudaviewError(f"{name} is not a regular file. Name a program or a dump: {cudaview_on(machine, './app')}")
    if not info.readable:
        raise CudaviewError(f"{name} cannot be read. Allow it: {on_machine(machine, 'chmod', '+r', file)}")

    head = head_of(machine, name)
    is_empty_source = not head and name.endswith((".py", *SOURCES))  # any other empty file is taken for a dump
    if is_bundle(head) and machine.name:
        raise CudaviewError(f"{name} is a bundle. Copy it to this machine, and open it here")
    if is_bundle(head) or (is_dump(head) and not is_empty_source):
        if args:
            usage = cudaview_on(machine, "OPTIONS", name)
            raise CudaviewError(f"{name} is a dump, and takes no arguments. Options go first: {usage}")
        return Dump(machine.absolute(name), _existing(machine, host_core), _existing(machine, program))
    if interpreter := _interpreter(name, head):
        return _script(machine, machine.absolute(name), interpreter, args)
    if not head.startswith(ELF):
        raise _not_a_program(machine, name)
    if is_for_gpu(head):
        raise CudaviewError(f"{name} is a cubin. Debug the program that loads it: {cudaview_on(machine, './app')}")
    if not info.executable:
        raise CudaviewError(f"{name} is not executable. Make it so: {on_machine(machine, 'chmod', '+x', file)}")
    if host_core or program:
        usage = cudaview_on(machine, "--host-core", "CORE", "--program", name, "DUMP")
        raise CudaviewError(f"--host-core and --program go with a dump: {usage}")
    return Program(machine.absolute(name), tuple(args))


def _script(machine: Machine, path: str, interpreter: Sequence[str], args: Sequence[str]) -> Program:
    # The interpreter may be a script too, as a shim of pyenv's is.
    words = [*interpreter, path, *args]
    for _ in range(_DEEPEST_SCRIPT):
        found = [words[0]] if "/" in words[0] else machine.which(words[0])
        if not (found and (info := machine.stat(found[0])) and info.kind == "file" and info.readable):
            raise CudaviewError(f"{path} needs `{words[0]}`, which is not installed{_where(machine)}")
        if not (outer := _interpreter(found[0], machine.read(found[0], 4096))):
            return Program(found[0], tuple(words[1:]), script=path)
        words = [*outer, found[0], *words[1:]]
    raise CudaviewError(f"the #! line of {path} leads to no program")


def _not_a_program(machine: Machine, name: str) -> CudaviewError:
    file = _for_commands(machine, name)
    if name.endswith(SOURCES):
        build, debug = on_machine(machine, "nvcc", "-g", "-G", "-o", "app", file), cudaview_on(machine, "./app")
        return CudaviewError(f"{name} is source code. Build it first: {build} && {debug}")
    look = on_machine(machine, "file", file)
    return CudaviewError(f"{name} is neither a Linux program nor a GPU dump. See what it is: {look}")


def _interpreter(name: str, head: bytes) -> list[str]:
    """The command that runs a script. It is empty for any other file."""
    if head.startswith(b"#!"):
        first_line = head.removeprefix(b"#!").partition(b"\n")[0]
        words = first_line.decode(errors="replace").split() or ["sh"]
        is_only_a_search = posixpath.basename(words[0]) == "env" and len(words) == 2
        return words[1:] if is_only_a_search else words
    return _BY_SUFFIX.get(posixpath.splitext(name)[1], [])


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
    """Spells a remote machine's path in full, since no shell expands a ~ that is quoted."""
    return machine.absolute(name) if machine.name else name


def _where(machine: Machine) -> str:
    return f" on {machine.name}" if machine.name else ""
