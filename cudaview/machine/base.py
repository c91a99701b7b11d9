"""What cudaview needs of a computer, whether this one or another."""

from __future__ import annotations

import posixpath
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol

from cudaview.binary.source import Source


class FileInfo(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    modified: float
    readable: bool
    executable: bool
    writable: bool


class Finished(NamedTuple):
    status: int
    output: str  # standard output and error together


class Start(NamedTuple):
    argv: list[str]
    environ: dict[str, str] | None = None
    preamble: bytes = b""  # its first input


class Terminal(Protocol):
    """The debugged program's own input and output, which keeps it away from MI."""

    path: str  # empty if the machine could give no terminal
    redirection: str  # then where the program's streams go, in the shell's words

    def write(self, data: bytes) -> None: ...

    def drain(self) -> None:
        """Delivers the output that has already arrived."""

    async def catch_up(self) -> None:
        """Waits for all that the program has written so far."""

    async def close(self) -> None: ...


class Machine(ABC):
    """Every method but `open_terminal` may block, so asynchronous code calls them in a thread."""

    name = ""  # empty for this computer
    lost = ""  # why the link to it broke
    on_lost: Sequence[Callable[[], object]] = ()  # called from any thread
    environ: Mapping[str, str]
    tool_folders: Sequence[str] = ()  # where nvdisasm and cuobjdump are, if the user has none

    @abstractmethod
    def command(self, argv: Sequence[str], env: Mapping[str, str], process: int = 0) -> Start:
        """What to start here, so that the debugger `argv` runs there with `env` added. Each `process` has its own."""

    @abstractmethod
    def run(self, argv: Sequence[str], env: Mapping[str, str] = {}, timeout: float | None = None) -> Finished:
        """Runs a command with no input. The status is 127 if it cannot start, and 124 after a timeout."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def read(self, path: str, size: int, offset: int = 0) -> bytes:
        """Reads at most `size` bytes. Raises OSError."""

    @abstractmethod
    def open(self, path: str) -> Source:
        """A binary file, of which only the parts that are read are loaded. Raises OSError."""

    @abstractmethod
    def stream(self, path: str) -> BufferedReader:
        """A file to read through, from its start. Raises OSError."""

    @abstractmethod
    def paths_under(self, folder: str, most: int) -> list[str]:
        """All that is in a folder and below it, in any order, and at most so many. Links are not followed."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def links(self, pattern: str) -> dict[str, str]:
        """The symbolic links that match, each with its target."""

    @abstractmethod
    def free_space(self, folder: str) -> int | None: ...

    @abstractmethod
    def signal_debugger(self, pid: int, name: str, process: int = 0) -> None:
        """Signals the process that `command` started there. `pid` is that of its end here."""

    @abstractmethod
    def absolute(self, path: str) -> str: ...

    @abstractmethod
    def scratch(self) -> str:
        """A private folder, removed by `close`."""

    @abstractmethod
    async def open_terminal(self, on_output: Callable[[bytes], None]) -> Terminal: ...

    @abstractmethod
    def close(self) -> None: ...

    def read_ahead(self, sizes: Mapping[str, int]) -> None:  # noqa: B027 - only a remote machine gains by it
        """Is told that so many bytes of each file are about to be read from its start, in that order."""

    def reconnect(self) -> None:
        """Makes a lost link anew. It may ask for a password on the terminal."""
        return

    def new_shell(self) -> list[str]:
        """Gives the command for one more shell on the machine, which reads its commands from its input."""
        return ["/bin/sh"]

    def with_users_terminal(self, argv: list[str]) -> list[str]:
        """Gives the command that runs a program of this machine on the terminal where the user sits."""
        return argv

    def shell(self, line: str) -> Finished:
        """Runs a command that the user typed. It may take any time."""
        return self.run(["/bin/sh", "-c", line])

    def text(self, path: str) -> str:
        """A small file, such as one in /proc. Empty if it cannot be read."""
        try:
            return self.read(path, 1 << 20).decode(errors="replace")
        except OSError:
            return ""

    def write(self, path: str, text: str) -> None:
        """A small file."""
        self.run(["sh", "-c", 'printf %s "$0" >"$1"', text, path])

    def receive(self, data: BinaryIO, name: str = "input") -> str:
        """Copies a stream from this computer to a private file of the machine, and gives its path."""
        path = f"{self.scratch()}/{name}"
        with open(path, "wb") as file:
            shutil.copyfileobj(data, file)
        return path

    def stat_all(self, paths: Sequence[str]) -> list[FileInfo | None]:
        return [self.stat(path) for path in paths]

    def attach_guard(self, process: int = 0) -> list[str]:
        """What to put before the command of a debugger that is to attach."""
        return ["/bin/sh", "-c", Path(__file__).with_name("attached.sh").read_text(), "sh", self.folder_for(process)]

    def real_path(self, path: str) -> str:
        """Gives a path with every link followed."""
        done = self.run(["readlink", "-f", "--", path])
        return path if done.status == 127 else done.output.removesuffix("\n")

    def folder_for(self, process: int) -> str:
        """Where the debugger of one of a job's processes keeps its FIFOs and its id."""
        return f"{self.scratch()}/process-{process}" if process else self.scratch()

    def describe(self) -> dict[str, str]:
        """How a recipe names this machine."""
        return {}

    def scratch_parents(self) -> list[str]:
        """Gives where a scratch folder may go. cuda-gdb 12.4 cannot disassemble in one whose name has a space."""
        folders = (self.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", self.environ.get("HOME", ""))
        return [folder for folder in folders if len(folder.split()) == 1]

    def which(self, name: str, also: Sequence[str] = ()) -> list[str]:
        folders = [*filter(None, self.environ.get("PATH", "").split(":")), *also]
        paths = list(dict.fromkeys(posixpath.join(folder, name) for folder in folders))
        found = zip(paths, self.stat_all(paths), strict=True)
        return [path for path, info in found if info and info.kind == "file" and info.executable]

    def signal(self, pid: int, name: str) -> None:
        assert pid > 1, "0 and -1 would name groups of processes"
        self.run(["/bin/sh", "-c", 'kill -s "$0" "$1"', name, str(pid)])
