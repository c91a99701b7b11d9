"""Source files, from the machine that a program or a dump is on."""

from __future__ import annotations

import os
import re

from cudaview.machine import caches
from cudaview.machine.base import FileInfo, Machine

LARGEST_SOURCE = 16 << 20
_KERNEL_SOURCE = re.compile(r"[^\0]*\.(cu|cuh|h|hpp|cpp|inl|py)")
_SOURCE = re.compile(r"(?i)\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inl|inc|ipp|py|pyx|rs|jl|f|f90|cuf|mojo|ptx)$")


def is_source(path: str) -> bool:
    """Whether a path from a dump or a log is named as source code is, and so may be read."""
    return bool(_SOURCE.search(path)) and "\0" not in path


def source_info(machine: Machine, path: str) -> FileInfo | None:
    """Looks up a source file that a dump or a log names. A link counts if it has its target's name."""
    info = machine.stat(path) if os.path.isabs(path) and is_source(path) else None
    if not info or info.kind != "file":
        return None
    target = machine.real_path(path)
    return info if os.path.basename(target) == os.path.basename(path) else None


def read_lines(machine: Machine, path: str) -> tuple[str, ...]:
    """Raises OSError."""
    text = machine.read(path, LARGEST_SOURCE).decode("utf-8-sig", errors="replace")
    # Not splitlines(): a compiler counts no line at a form feed.
    return tuple(text.replace("\r\n", "\n").removesuffix("\n").split("\n"))


class KernelFiles:
    """What a machine has of a kernel beside its cubin. The compilers' caches are searched only on this machine."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._generated: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._same: dict[tuple[str, tuple[int, int]], bool] = {}

    def source(self, path: str) -> str:
        if path not in self._sources:  # on a remote machine, each reading takes three round trips
            self._sources[path] = self._read_source(path)
        return self._sources[path]

    def _read_source(self, path: str) -> str:
        info = source_info(self._machine, path) if _KERNEL_SOURCE.fullmatch(path) else None
        try:
            return "\n".join(read_lines(self._machine, path)) if info else ""
        except OSError:
            return ""

    def whole_path(self, path: str, stamp: tuple[int, int] | None = None) -> str:
        if stamp and (path, stamp) not in self._same:
            info = self._machine.stat(path)
            self._same[path, stamp] = bool(info and (int(info.modified), info.size) == stamp)
        return self._machine.absolute(path) if not stamp or self._same[path, stamp] else ""

    def generated(self, path: str) -> str:
        if path not in self._generated:
            is_missing = not self._machine.name and path.endswith(".py") and not os.path.exists(path)
            self._generated[path] = caches.generated_source(path) if is_missing else ""
        return self._generated[path]

    def triton_irs(self, kernel: str, code: bytes, source: str) -> list[str]:
        return [] if self._machine.name else list(caches.triton_irs(kernel, code, source))
