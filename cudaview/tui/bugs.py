"""Writes cudaview's own errors to a log, so that the screen can go on after one."""

from __future__ import annotations

import os
import platform
import time
import traceback

import platformdirs

from cudaview import __version__

_KEPT_LOGS = 20


class BugLog:
    """One file for a session. It holds each different traceback once, and no variable's value."""

    def __init__(self) -> None:
        self._folder = platformdirs.user_state_path("cudaview") / "logs"
        self._path = self._folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.bug"
        self._written: set[tuple[object, ...]] = set()

    def add(self, error: BaseException) -> str:
        """Logs an error, and gives the message for the user."""
        raised_at = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[-1:]]
        told = f"A bug in cudaview ({type(error).__name__}). Your session goes on."
        try:
            if (kind := (type(error), *raised_at)) not in self._written:
                self._write("".join(traceback.format_exception(error)))
                self._written.add(kind)
        except OSError as failure:
            return f"{told} No log could be written in {self._folder}: {failure.strerror}. The bug: {error}"
        return f"{told} Please report it, with {self._path}"

    def _write(self, text: str) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        for old in sorted(self._folder.glob("*.bug"))[:-_KEPT_LOGS]:
            old.unlink(missing_ok=True)
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"cudaview {__version__}, Python {platform.python_version()}\n{text}\n")
