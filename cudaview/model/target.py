"""What is to be debugged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Held:
    """A rank's place under its launcher, where a wrapper has started cuda-gdb for it."""

    folder: str  # of that cuda-gdb's FIFOs
    pid: int  # the wrapper's, whose environment is the rank's
    shell: str
    streams: str  # the redirections that give the rank its own input and output back


@dataclass(frozen=True)
class Program:
    path: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    stdin: str = ""  # a file to read in place of the terminal
    script: str = ""  # the file that the user named, if `path` is only its interpreter
    held: Held | None = None


@dataclass(frozen=True)
class Dump:
    path: str
    host_core: str = ""
    program: str = ""  # gives the host core its symbols
    unpacked: str = ""  # a copy to open in its place


@dataclass(frozen=True)
class Attach:
    pid: int
    path: str = ""  # its program, if that can be read


Target = Program | Dump | Attach
