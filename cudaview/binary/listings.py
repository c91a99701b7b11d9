"""Keeps nvdisasm's listings on disk, so that a second look at the same code does not wait for it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import platformdirs

MOST_BYTES = 128 << 20
_MOST_FILES = 4096


class Stored(msgspec.Struct, array_like=True):
    texts: list[str]
    origin: int  # the address at which the first was read
    numbers: dict[int, int]  # that the driver had written into this copy


class ListingCache:
    """One that cannot be read or written only costs time."""

    def __init__(self, programs: Sequence[str]) -> None:
        self._folder = platformdirs.user_cache_path("cudaview") / "listings"
        # Asking nvdisasm for its version would take as long as the work.
        self._version = [(program, (info := os.stat(program)).st_size, info.st_mtime_ns) for program in programs]

    def _path(self, architecture: int, code: bytes) -> Path:
        return self._folder / hashlib.sha256(repr((architecture, self._version)).encode() + code).hexdigest()

    def get(self, architecture: int, code: bytes) -> Stored | None:
        with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError):
            path = self._path(architecture, code)
            stored = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=Stored)
            os.utime(path)
            return stored
        return None

    def put(self, architecture: int, listings: dict[bytes, Stored]) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds the user's code
            for code, stored in listings.items():  # a reader of half a file fails zlib's check
                self._path(architecture, code).write_bytes(zlib.compress(msgspec.msgpack.encode(stored), 1))
            newest_first = sorted(os.scandir(self._folder), key=lambda file: -file.stat().st_mtime_ns)
            size = 0
            for count, file in enumerate(newest_first):
                size += file.stat().st_size
                if size > MOST_BYTES or count >= _MOST_FILES:
                    os.unlink(file)
