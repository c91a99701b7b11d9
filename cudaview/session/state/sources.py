"""The source files that a session shows."""

from __future__ import annotations

import asyncio

from cudaview.machine.base import Machine
from cudaview.machine.sources import LARGEST_SOURCE, is_source, read_lines
from cudaview.model.launchers import has_no_source
from cudaview.model.program import SourceFile
from cudaview.model.target import Dump, Target


class Sources:
    """Source files from the machine that cuda-gdb runs on, each read once."""

    def __init__(self, machine: Machine, target: Target) -> None:
        self._machine, self._is_dump = machine, isinstance(target, Dump)
        self.program = target.path
        self._libraries: list[str] = []
        self._files: dict[str, SourceFile] = {}

    async def get(self, path: str) -> SourceFile:
        if path not in self._files:
            self._files[path] = await asyncio.to_thread(self._read, path)
        return self._files[path]

    def program_is(self, path: str) -> None:
        """Notes that a launcher has turned into another program."""
        self.program, self._libraries = path, []
        self.forget()

    def library_loaded(self, path: str) -> None:
        if not path.startswith(("/lib", "/usr/lib")) and path not in self._libraries:
            self._libraries.append(path)

    def forget(self) -> None:
        self._files.clear()

    def _read(self, path: str) -> SourceFile:
        # A dump may come from anybody, and can name any file.
        if self._is_dump and not is_source(path):
            return SourceFile(path, problem=f"{path} is not a source file, so it is not shown.")
        # An interpreter compiles as it goes, so no file's age tells whether it has this source.
        builds = [] if has_no_source(self.program) else [self.program, *self._libraries]
        info, *built = self._machine.stat_all([path, *builds])
        if info is None or info.kind != "file":
            problem = f"{path} is missing. If it has moved, start with --source-map OLD=NEW."
            return SourceFile(path, problem=problem, missing=True)
        if info.size > LARGEST_SOURCE:
            return SourceFile(path, problem=f"{path} is larger than {LARGEST_SOURCE >> 20} MB, the most that is shown.")
        try:
            lines = read_lines(self._machine, path)
        except OSError as error:
            return SourceFile(path, problem=f"{path} cannot be read: {error.strerror}.")
        newest = max((build.modified for build in built if build), default=info.modified)
        return SourceFile(path, lines, stale=info.modified > newest)
