"""Where the bytes of a binary file come from: memory, a mapped file, or a file on another machine."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable
from typing import NamedTuple, Protocol


class Span(NamedTuple):
    offset: int
    size: int


class Source(Protocol):
    size: int
    is_remote: bool  # then each read that was not prefetched costs a round trip

    def read(self, offset: int, size: int) -> bytes | memoryview:
        """As many of these bytes as there are."""

    def prefetch(self, spans: Iterable[Span]) -> None:
        """Says what is about to be read, so that a remote file can fetch it all at once."""


class InMemory:
    is_remote = False

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._data, self.size = memoryview(data), len(data)

    def read(self, offset: int, size: int) -> memoryview:
        return self._data[offset : offset + size]

    def prefetch(self, spans: Iterable[Span]) -> None:
        pass


class Mapped(InMemory):
    """A file on this machine. Only the pages that are read are loaded. Raises OSError."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._path, self._opened = os.path.abspath(path), os.fstat(file.fileno())
            super().__init__(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if self._opened.st_size else b"")

    def was_overwritten(self) -> bool:
        """Whether the file has been written over, so that a read would give other bytes, or SIGBUS."""
        try:
            now, then = os.stat(self._path), self._opened
        except OSError:
            return False
        return os.path.samestat(now, then) and (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)


class Part:
    """A file inside another, such as a cubin in a dump."""

    def __init__(self, whole: Source, span: Span) -> None:
        self._whole, self._start, self.is_remote = whole, span.offset, whole.is_remote
        self.size = max(0, min(span.size, whole.size - span.offset))

    def in_whole(self, span: Span) -> Span:
        """Where a span of this file lies in the outer one."""
        return Span(self._start + span.offset, max(0, min(span.size, self.size - span.offset)))

    def read(self, offset: int, size: int) -> bytes | memoryview:
        return self._whole.read(*self.in_whole(Span(offset, size)))

    def prefetch(self, spans: Iterable[Span]) -> None:
        self._whole.prefetch(map(self.in_whole, spans))
