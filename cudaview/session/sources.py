"""The source files that a session shows."""

from __future__ import annotations

import asyncio

from cudaview.machine.base import Machine
from cudaview.machine.sources import LARGEST_SOURCE, read_lines
from cudaview.model.program import SourceFile


class Sources:
    """Source files from the machine that cuda-gdb runs on, each read once."""

    def __init__(self, machine: Machine, built: str) -> None:
        self._machine, self._built = machine, built
        self._files: dict[str, SourceFile] = {}

    async def get(self, path: str) -> SourceFile:
        if path not in self._files:
            self._files[path] = await asyncio.to_thread(self._read, path)
        return self._files[path]

    def forget(self) -> None:
        self._files.clear()

    def _read(self, path: str) -> SourceFile:
        info, built = self._machine.stat_all([path, self._built])
        if info is None or info.kind != "file":
            problem = f"{path} is missing. If it has moved, start with --source-map OLD=NEW."
            return SourceFile(path, problem=problem, missing=True)
        if info.size > LARGEST_SOURCE:
            return SourceFile(path, problem=f"{path} is larger than {LARGEST_SOURCE >> 20} MB, the most that is shown.")
        try:
            lines = read_lines(self._machine, path)
        except OSError as error:
            return SourceFile(path, problem=f"{path} cannot be read: {error.strerror}.")
        return SourceFile(path, lines, stale=bool(built and info.modified > built.modified))
