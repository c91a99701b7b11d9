"""Reads a log in blocks of whole lines, in bounded memory. They stay bytes, since most are never looked at closely."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from typing import IO

from cudaview.binary import compression
from cudaview.errors import CudaviewError
from cudaview.logs import storage
from cudaview.logs.lines import ANCHOR, LONGEST_PIECE, split_tail

BLOCK = 1 << 17  # several passes over so much stay in the cache
_HEAD = 4096
_COLOR = re.compile(rb"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_LINE_NUMBER = re.compile(rb"(?m)^\d{1,9}[:-](?!\d\d[:-])")
_RECORD_START = re.compile(rf"{ANCHOR.pattern}|\d\d:\d\d:\d\d[:.]\d{{3}}\||(?<=` failed\.)")


def blocks(
    source: IO[bytes], progress: Callable[[int], None] = lambda done: None, size: int | None = None
) -> Iterator[bytes]:
    """Gives whole lines without colours, from a file that may be compressed. A carriage return is left in.

    `progress` is told how many of the file's `size` bytes have been read. If reading fails, the lines before that are
    given first.
    """
    raw = _Counted(source)
    format = compression.format_of(raw.head)
    read = compression.unpacked(raw, format, size).read1 if format else raw.read  # type: ignore[arg-type]
    is_wrapped = True  # until a block is not
    for block in _whole_lines(read):
        block = _plain(block)
        if is_wrapped:
            is_wrapped = (whole := storage.unwrapped(block)) is not block
            block = whole
        yield storage.with_hosts_marked(block)
        progress(raw.done)


class _Counted:
    """A file whose start can be looked at before it is read, even if it is a pipe."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.head = file.read(_HEAD)
        self.done = 0

    def read(self, size: int) -> bytes:
        data = self.head[self.done : self.done + size] or self._file.read(size)
        self.done += len(data)
        return data


def _whole_lines(read: Callable[[int], bytes]) -> Iterator[bytes]:
    rest = bytearray(read(_HEAD).removeprefix(codecs.BOM_UTF8))
    if rest.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CudaviewError("it is UTF-16. Convert it: iconv -f UTF-16 -t UTF-8 FILE | cudaview explain -")
    try:
        while more := read(BLOCK):
            rest += more
            if len(rest) >= BLOCK:
                cut = rest.rfind(b"\n") + 1 or rest.rfind(b"\r") + 1 or rest.rfind(0) + 1 or _between_records(rest)
                yield bytes(memoryview(rest)[:cut])
                del rest[:cut]
    except (OSError, CudaviewError):
        yield bytes(rest)
        raise
    yield bytes(rest)


def _between_records(line: bytearray) -> int:
    """Finds where to cut a line that is longer than a block, as a log that has lost its newlines is."""
    end = line[-LONGEST_PIECE:].decode("latin-1")  # one character for each byte
    last = max((start.start() for start in _RECORD_START.finditer(end)), default=len(end))
    if not end[last : last + 1].isdigit():  # NVLOG has no prefix
        last = len(split_tail(end[:last]).text)
    return len(line) - len(end) + last


def _plain(block: bytes) -> bytes:
    # Looking for one byte is far quicker than looking for two.
    if b"\0" in block:  # a crash or a rotation leaves runs of these
        block = re.sub(rb"\0+", b"\r", block).removeprefix(b"\r")
    block = storage.as_printed(block)
    if b"\x1b" in block:
        block = _COLOR.sub(b"", block)
    if b"\r\n" in block[:_HEAD]:
        block = block.replace(b"\r\n", b"\n")
    if b"\xc2" in block:
        block = block.replace("\u00a0".encode(), b" ")  # web pages keep their spacing with these
    return _LINE_NUMBER.sub(b"", block) if _has_line_numbers(block) else block


def _has_line_numbers(block: bytes) -> bool:
    """Tells those of `grep -n` from Slurm's ranks, which look the same, but are always followed by a space."""
    lines = [line for line in block[:_HEAD].split(b"\n")[:-1] or [block[:_HEAD]] if line.strip(b"-")]
    numbers = [number for number in map(_LINE_NUMBER.match, lines) if number]
    return len(numbers) == len(lines) and any(number.string[number.end() :][:1].strip() for number in numbers)
