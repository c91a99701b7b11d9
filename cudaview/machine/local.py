"""This computer."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from io import BufferedReader
from itertools import islice
from pathlib import Path

from cudaview.binary.source import Mapped, Source
from cudaview.binary.tools import bundled_tools
from cudaview.errors import CudaviewError
from cudaview.machine.base import FileInfo, Finished, Machine, Start, Terminal

_scratches: set[str] = set()


def private(path: str, flags: int) -> int:
    """An opener for a file that holds a program's memory, and so is for its owner only."""
    descriptor = os.open(path, flags, 0o600)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, 0o600)  # it may have been there before
    return descriptor


def remove_scratch_folders() -> None:
    """Cleans up for a process that is about to die of a signal, and so will close nothing."""
    for folder in list(_scratches):
        shutil.rmtree(folder, ignore_errors=True)


class LocalMachine(Machine):
    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        self.environ = dict(os.environ if environ is None else environ)
        self.tool_folders = bundled_tools()
        self._scratch, self._scratch_lock = "", threading.Lock()

    def command(self, argv: Sequence[str], env: Mapping[str, str], process: int = 0) -> Start:
        return Start(list(argv), {**self.environ, **env})

    def run(self, argv: Sequence[str], env: Mapping[str, str] = {}, timeout: float | None = None) -> Finished:
        try:
            done = subprocess.run(
                argv,
                env={**self.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=timeout,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return Finished(124, "")
        except OSError as error:
            return Finished(127, f"{argv[0]}: {error.strerror}")
        return Finished(done.returncode, done.stdout.decode(errors="replace"))

    def stat(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return FileInfo(
            "file" if stat.S_ISREG(status.st_mode) else "folder" if stat.S_ISDIR(status.st_mode) else "other",
            status.st_size,
            status.st_mtime,
            os.access(path, os.R_OK),
            os.access(path, os.X_OK),
            os.access(path, os.W_OK),
        )

    def read(self, path: str, size: int, offset: int = 0) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)

    def open(self, path: str) -> Source:
        return Mapped(path)

    def stream(self, path: str) -> BufferedReader:
        return open(path, "rb")

    def paths_under(self, folder: str, most: int) -> list[str]:
        paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
        return list(islice(paths, most))

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))

    def links(self, pattern: str) -> dict[str, str]:
        found = {}
        for path in glob.iglob(pattern):
            with contextlib.suppress(OSError):
                found[path] = os.readlink(path)
        return found

    def free_space(self, folder: str) -> int | None:
        return shutil.disk_usage(folder).free if os.path.isdir(folder) else None

    def signal_debugger(self, pid: int, name: str, process: int = 0) -> None:
        self.signal(pid, name)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def absolute(self, path: str) -> str:
        return str(Path(path).absolute())

    def scratch(self) -> str:
        with self._scratch_lock:
            for parent in self.scratch_parents():
                with contextlib.suppress(OSError):
                    self._scratch = self._scratch or tempfile.mkdtemp(prefix="cudaview-", dir=parent)
                    _scratches.add(self._scratch)
                    return self._scratch
        raise CudaviewError("no temporary folder can be written. Name one: export TMPDIR=FOLDER")

    async def open_terminal(self, on_output: Callable[[bytes], None]) -> Terminal:
        from cudaview.machine.pty import Pty  # asyncio is slow to import, and reports need none of it

        return Pty(on_output)

    def close(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
            _scratches.discard(self._scratch)
