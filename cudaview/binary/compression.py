"""Reads gzip, zstd, xz and bzip2, up to a limit on what a file unpacks to."""

from __future__ import annotations

import importlib
import io
import re
import sys
from typing import IO, Any

from cudaview.errors import CudaviewError, UnpackingFailed
from cudaview.text import size_in_words

BEST_RATIO, ALWAYS_ALLOWED, LARGEST = 2000, 1 << 30, 256 << 30
_BLOCK = 1 << 20
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|P\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))"
)
_MODULES = {"gzip": "gzip", "xz": "lzma", "bzip2": "bz2"}
_MODULES["zstd"] = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


def format_of(head: bytes) -> str:
    """The format of a file that starts with these bytes, which is also its tool's name. Empty if it is not packed."""
    match = _MAGIC.match(head)
    return (match and match.lastgroup) or ""


def limit_for(packed_size: int | None) -> int:
    """The most bytes that a file may unpack to. A pipe has no size."""
    return LARGEST if packed_size is None else min(LARGEST, max(ALWAYS_ALLOWED, BEST_RATIO * packed_size))


def too_large(limit: int) -> UnpackingFailed:
    return UnpackingFailed(f"it unpacks to more than {size_in_words(limit)}, the limit. Unpack it yourself", "large")


def unpacked(file: IO[bytes], format: str, packed_size: int | None) -> io.BufferedReader:
    """What a packed file holds. Reading it raises UnpackingFailed, once all that can be had has been given."""
    return io.BufferedReader(_Unpacker(file, format, limit_for(packed_size)))


class _Unpacker(io.RawIOBase):
    def __init__(self, file: IO[bytes], format: str, limit: int) -> None:
        self._format, self._limit, self._done = format, limit, 0
        self._file = importlib.import_module(_MODULES[format]).open(file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._file.read1(len(buffer))
        except EOFError as error:
            raise UnpackingFailed(f"its {self._format} data is cut short", "cut") from error
        except Exception as error:  # each library has an error of its own, and two of them use a bare OSError
            if getattr(error, "errno", None) or isinstance(error, CudaviewError):  # not the data's fault
                raise
            raise UnpackingFailed(f"its {self._format} data is damaged: {error}", "damaged") from error
        self._done += len(data)
        if self._done > self._limit:
            raise too_large(self._limit)
        buffer[: len(data)] = data
        return len(data)


def copy_out(stream: io.BufferedIOBase, path: str, room: int) -> None:
    """Writes a stream to a new file, in at most `room` bytes of its disk. Zeros, which dumps are full of, take none."""
    with open(path, "xb") as file:
        try:
            while block := stream.read1(_BLOCK):
                if block == bytes(len(block)):
                    file.seek(len(block), io.SEEK_CUR)
                elif (room := room - file.write(block)) < 0:
                    raise UnpackingFailed("there is no room to unpack it. Name a larger disk in TMPDIR", "full")
        finally:
            file.truncate()
