"""What people bring from gdb: the program's input, environment and folder, an init file, and commands to start with."""

from __future__ import annotations

import os
import posixpath
import stat
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.mi.console import Command, commands_in
from cudaview.model.launchers import has_no_source
from cudaview.model.target import Dump, Program, Target
from cudaview.session.saving.saved_file import SavedFile

LARGEST_SCRIPT = 1 << 20  # bytes


def with_surroundings(machine: Machine, target: Target, options: Namespace) -> Target:
    if not isinstance(target, Program):
        if options.stdin or options.env or options.cwd:
            raise CudaviewError("--stdin, --env and --cwd are for a program that cudaview starts")
        return target
    cwd, stdin = (machine.absolute(path) if path else "" for path in (options.cwd, options.stdin))
    if cwd and not ((info := machine.stat(cwd)) and info.kind == "folder"):
        raise CudaviewError(f"--cwd {options.cwd}: there is no such folder")
    if stdin and not ((info := machine.stat(stdin)) and info.readable and info.kind != "folder"):
        raise CudaviewError(f"--stdin {options.stdin}: there is no such file to read")
    if any("\n" in text for text in (cwd, stdin)):
        raise CudaviewError("cuda-gdb cannot take a path of more than one line")
    return replace(target, env=dict(options.env), cwd=cwd, stdin=stdin or _our_input(machine))


def _our_input(machine: Machine) -> str:
    """Takes over redirected input for the program.

    With `cudaview ./app < FILE`, the input is the program's, and the screen reads the terminal itself.
    """
    if os.isatty(0) or not sys.stdout.isatty():
        return ""
    try:
        terminal = os.open(os.ttyname(sys.stdout.fileno()), os.O_RDWR)
        path = os.path.realpath("/dev/stdin")
        is_whole_file = stat.S_ISREG(os.fstat(0).st_mode) and os.path.isfile(path) and not os.lseek(0, 0, os.SEEK_CUR)
        if machine.name or not is_whole_file:  # each run reads it from its start
            print("cudaview: reading the program's input to its end...", file=sys.stderr)
            with open(0, "rb", closefd=False) as data:
                path = machine.receive(data)
    except OSError as error:
        raise CudaviewError(f"the program's input cannot be kept: {error.strerror}") from error
    os.dup2(terminal, 0)
    os.close(terminal)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115 - the old one would seek
    return path


def init_commands(machine: Machine, options: Namespace) -> list[Command]:
    """Those of the user's init file on the target's machine. One in the working folder is never read."""
    home = machine.environ.get("HOME", "")
    if options.fresh or not home:
        return []
    config = machine.environ.get("XDG_CONFIG_HOME") or posixpath.join(home, ".config")
    paths = [posixpath.join(config, "gdb", "cuda-gdbinit"), posixpath.join(home, ".cuda-gdbinit")]
    found = [path for path, info in zip(paths, machine.stat_all(paths), strict=True) if info and info.kind == "file"]
    return commands_in(machine.text(found[0]), found[0]) if found else []


def startup_commands(options: Namespace) -> list[Command]:
    """Those of -ex and -x, in their order."""
    commands = []
    for given in options.startup:
        if isinstance(given, Path):
            commands += commands_in(_script(given), str(given))
        else:
            commands += commands_in(given, "-ex")
    return commands


def _script(path: Path) -> str:
    if path.suffix == ".py":
        return f"source {path.absolute()}"
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_SCRIPT + 1)
    except OSError as error:
        raise CudaviewError(f"-x {path}: {error.strerror}") from error
    if len(data) > LARGEST_SCRIPT or b"\0" in data:
        raise CudaviewError(f"-x {path}: a command file is UTF-8 text of at most {LARGEST_SCRIPT >> 20} MB")
    return data.decode(errors="replace")


def saved_file(machine: Machine, target: Target, options: Namespace) -> SavedFile | None:
    """Every dump of a machine shares one. Each script of an interpreter has its own."""
    if options.fresh or not target.path:
        return None
    route = [*machine.describe().values()] or [os.uname().nodename]
    if isinstance(target, Dump):
        return SavedFile([*route, "dumps"])
    words = target.args if isinstance(target, Program) and has_no_source(target.path) else ()
    scripts = [machine.absolute(word) for word in words if not word.startswith("-")]
    own = [script for script in scripts if script.endswith((".py", ".sh"))][:1] or scripts[:1]
    return SavedFile([*route, target.path, *own])
