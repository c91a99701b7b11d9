from __future__ import annotations

import asyncio
import contextlib
import glob
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cudaview.machine.base import FileInfo, Finished, Machine, Terminal


def bundled_tools() -> list[str]:
    """Folders in which NVIDIA's wheels put nvdisasm and cuobjdump."""
    return sorted({str(tool.parent) for folder in sys.path for tool in Path(folder).glob("nvidia/cu*/bin/nvdisasm")})


class LocalMachine(Machine):
    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        self.environ = dict(os.environ if environ is None else environ)
        self.tool_folders = bundled_tools()
        self._scratch = ""

    def command(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str] | None]:
        return list(argv), {**self.environ, **env}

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
        )

    def read(self, path: str, size: int, offset: int = 0) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))

    def absolute(self, path: str) -> str:
        return str(Path(path).absolute())

    def scratch(self) -> str:
        self._scratch = self._scratch or tempfile.mkdtemp(prefix="cudaview-")
        return self._scratch

    async def open_terminal(self, on_output: Callable[[bytes], None]) -> Terminal:
        return _Pty(on_output)

    def close(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)


class _Pty:
    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        # Holding the program's end open keeps ours usable between runs.
        self._ours, self._theirs = os.openpty()
        self.path = os.ttyname(self._theirs)
        self._on_output = on_output
        os.set_blocking(self._ours, False)
        asyncio.get_running_loop().add_reader(self._ours, self.drain)

    def drain(self) -> None:
        # Bounded, so that a program that floods its output leaves time for the screen.
        with contextlib.suppress(BlockingIOError):
            for _ in range(16):
                self._on_output(os.read(self._ours, 1 << 16))

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # the terminal is full: the program is not reading
            os.write(self._ours, data)

    async def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)
