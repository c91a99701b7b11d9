"""A file on another machine, of which only the ranges that are asked for are fetched."""

from __future__ import annotations

import io
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from cudaview.binary.source import Span
from cudaview.errors import FileShrank

STREAMED = 4 << 20  # bytes in one read of a stream
_AHEAD = 32 << 20  # bytes
_MOST_SPANS = 2000  # in one request


class RemoteFile:
    """Random access to the tables of a remote file. It keeps all that it fetches, so it is not for a whole file."""

    is_remote = True

    def __init__(self, path: str, size: int, head: bytes, fetch: Callable[[str, Sequence[Span]], bytes]) -> None:
        # `fetch` gives the bytes of some spans of a file, end to end, in one round trip.
        self.path, self.size, self._fetch = path, size, fetch
        # No piece lies inside another, so the last one that starts before an offset reaches furthest past it.
        self._starts = [0]
        self._pieces = [memoryview(head)]
        self._lock = threading.Lock()

    def read(self, offset: int, size: int) -> bytes | memoryview:
        span = self._clipped(Span(offset, size))
        self.prefetch([span])
        with self._lock:
            return self._held(span) or b""

    def prefetch(self, spans: Iterable[Span]) -> None:
        wanted = [span for span in map(self._clipped, spans) if span.size]
        with self._lock:
            missing = _joined(span for span in wanted if not self._held(span))
        for first in range(0, len(missing), _MOST_SPANS):
            batch = missing[first : first + _MOST_SPANS]
            data = memoryview(self._fetch(self.path, batch))
            if len(data) != sum(span.size for span in batch):
                raise FileShrank(f"{self.path} has become shorter, or has gone, since it was opened.")
            with self._lock:
                for span in batch:
                    self._keep(span, data[: span.size])
                    data = data[span.size :]

    def _clipped(self, span: Span) -> Span:
        return Span(span.offset, max(0, min(span.size, self.size - span.offset)))

    def _held(self, span: Span) -> memoryview | None:
        position = bisect_right(self._starts, span.offset) - 1
        skipped = span.offset - self._starts[position]
        data = self._pieces[position][skipped : skipped + span.size]
        return data if len(data) == span.size else None

    def _keep(self, span: Span, data: memoryview) -> None:
        if self._held(span):  # another thread was quicker
            return
        first = last = bisect_right(self._starts, span.offset - 1)
        while last < len(self._starts) and self._starts[last] + len(self._pieces[last]) <= span.offset + span.size:
            last += 1
        self._starts[first:last], self._pieces[first:last] = [span.offset], [data]


class RemoteStream(io.RawIOBase):
    """A remote file that is read through, and not kept."""

    def __init__(self, path: str, read: Callable[[str, int, int], bytes], size: Callable[[], int]) -> None:
        # `read` takes a path, a size and an offset.
        self._path, self._read, self._size, self._offset = path, read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (self._size() if whence == io.SEEK_END else self._offset if whence else 0)
        return self._offset

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(STREAMED), b""))

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._path, len(buffer), self._offset)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


class ReadAhead:
    """Asks for small files before they are wanted, and holds only so many bytes of them."""

    def __init__(self, sizes: Mapping[str, int], ask: Callable[[str, int], Future[tuple[int, bytes]]]) -> None:
        self._sizes = {path: size for path, size in sizes.items() if size <= STREAMED}
        self._planned, self._ask, self._room = deque(self._sizes), ask, _AHEAD
        self._asked: dict[str, Future[tuple[int, bytes]]] = {}
        self._lock = threading.Lock()
        self._ask_for_more()

    def size_of(self, path: str) -> int:
        return self._sizes[path] if path in self._asked else 0

    def take(self, path: str, size: int) -> Future[tuple[int, bytes]] | None:
        with self._lock:
            if self.size_of(path) != size or not size:
                return None
            self._room += size
            self._ask_for_more()
            return self._asked.pop(path)

    def _ask_for_more(self) -> None:
        while self._planned and self._room > 0:
            path = self._planned.popleft()
            self._asked[path] = self._ask(path, self._sizes[path])
            self._room -= self._sizes[path]


def _joined(spans: Iterable[Span]) -> list[Span]:
    """The same bytes in as few spans as can be."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.offset <= joined[-1].offset + joined[-1].size:
            before = joined.pop()
            span = Span(before.offset, max(before.size, span.offset + span.size - before.offset))
        joined.append(span)
    return joined
