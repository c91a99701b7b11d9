"""A session's MI traffic, for bug reports. Only its owner can read it, and it holds no environment or arguments."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterable
from typing import Protocol, TextIO

KEPT_LOGS, LARGEST_PART, LONGEST_LINE = 20, 4 << 20, 4000
_SETS = re.compile(
    r'(\bset\s+(?:env\w*\s+\w+|args?\b|exec-wrapper)|console "\s*(?:r|run|starti?)(?=\s)|param="(?:args|exec-wrapper)"'
    r"|Starting program:).*"
)
_SHOWS = re.compile(r"(\d+)-.*(\bsho\w*\s+(env|arg|exec-w)|\b_*environ\b|\benvp\b|\bargv\b|\binfo proc\b)")
_SHORTEST_SECRET = 6  # a shorter one would match all over the log


class Transcript(Protocol):
    """Takes each line that goes to cuda-gdb or comes from it."""

    path: str  # where a user can find them, if anywhere

    def write(self, line: str) -> None: ...


class MiLog:
    """The log of a session's MI traffic. Without a folder that can be written, there is none and `path` is empty."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # `secrets` are left out wherever they turn up, as in a variable of the program.
        import platformdirs  # only a session that keeps a log waits for it

        self.path, self._hidden_until = "", ""
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        self._file: TextIO | None = None
        folder = platformdirs.user_state_path("cudaview") / "logs"
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            for old in sorted(folder.glob("*.mi*"))[: -KEPT_LOGS + 1]:
                old.unlink(missing_ok=True)
            handle, self.path = tempfile.mkstemp(".mi", time.strftime("%Y%m%d-%H%M%S-"), folder)
            self._open(handle)

    def _open(self, handle: int) -> None:
        self._file, self._written = os.fdopen(handle, "w", 1, "utf-8", "replace"), 0

    def write(self, line: str) -> None:
        for secret in self._secrets:
            line = line.replace(secret, "(left out)")
        line = line[:LONGEST_LINE]
        if shows := _SHOWS.match(line):
            self._hidden_until = f"{shows[1]}^"
        elif self._hidden_until and line.startswith(self._hidden_until):
            line, self._hidden_until = f"{line.partition(',')[0]} (left out)", ""
        elif self._hidden_until and line.startswith("~"):
            return
        if self._file:
            with contextlib.suppress(OSError):  # a full disk must not end the session
                self._written += self._file.write(_SETS.sub(r"\1 (left out)", line) + "\n")
                if self._written > LARGEST_PART:
                    self.close()
                    os.replace(self.path, f"{self.path}.1")
                    self._open(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()
