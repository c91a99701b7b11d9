from __future__ import annotations

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol


class FileInfo(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    modified: float
    readable: bool
    executable: bool


class Finished(NamedTuple):
    status: int
    output: str  # standard output and error together


class Terminal(Protocol):
    """The debugged program's own input and output, which keeps it away from MI."""

    path: str

    def write(self, data: bytes) -> None: ...

    def drain(self) -> None:
        """Deliver the output that has already arrived."""

    async def close(self) -> None: ...


class Machine(ABC):
    """Every method but `open_terminal` may block, so asynchronous code calls them in a thread."""

    name = ""  # empty for this computer
    environ: Mapping[str, str]
    tool_folders: Sequence[str] = ()  # where nvdisasm and cuobjdump are, if the user has none

    @abstractmethod
    def command(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str] | None]:
        """The arguments and environment to start here, so that `argv` runs there with `env` added."""

    @abstractmethod
    def run(self, argv: Sequence[str], env: Mapping[str, str] = {}, timeout: float | None = None) -> Finished:
        """Run with no input. The status is 127 if the program cannot start, and 124 after a timeout."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def read(self, path: str, size: int, offset: int = 0) -> bytes:
        """At most `size` bytes. Raises OSError."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def absolute(self, path: str) -> str: ...

    @abstractmethod
    def scratch(self) -> str:
        """A private folder, removed by `close`."""

    @abstractmethod
    async def open_terminal(self, on_output: Callable[[bytes], None]) -> Terminal: ...

    @abstractmethod
    def close(self) -> None: ...

    def which(self, name: str, also: Sequence[str] = ()) -> list[str]:
        folders = [*filter(None, self.environ.get("PATH", "").split(":")), *also]
        paths = dict.fromkeys(posixpath.join(folder, name) for folder in folders)
        return [path for path in paths if (info := self.stat(path)) and info.kind == "file" and info.executable]

    def signal(self, pid: int, name: str) -> None:
        self.run(["/bin/sh", "-c", 'kill -s "$0" "$1"', name, str(pid)])
