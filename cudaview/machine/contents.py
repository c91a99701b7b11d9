"""Reads a file local or remote as what it holds, whether it is compressed or not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from io import BufferedReader

from cudaview.binary import compression
from cudaview.binary.kinds import HEAD
from cudaview.errors import UnpackingFailed, UnreadableInput
from cudaview.machine.base import Machine
from cudaview.text import size_in_words


@contextlib.contextmanager
def opened(machine: Machine, path: str, size: int | None) -> Iterator[BufferedReader]:
    """Gives its contents as a stream, which raises OSError or UnpackingFailed. `size` is the file's."""
    with machine.stream(path) as file:
        format = compression.format_of(file.peek(HEAD))
        yield compression.unpacked(file, format, size) if format else file


@contextlib.contextmanager
def unreadable_as(path: str) -> Iterator[None]:
    """Turns a failure to read into an error that names the file."""
    try:
        yield
    except UnpackingFailed as error:
        raise UnreadableInput(path, str(error)) from error
    except OSError as error:
        raise UnreadableInput(path, f"it cannot be read: {error.strerror or error}") from error


def whole(machine: Machine, path: str, largest: int, name: str = "", size: int | None = None) -> bytes:
    """All of its contents. `name` is what the user knows it as, and `size` the file's, where those are known."""
    if size is None and (info := machine.stat(path)):
        size = info.size
    blocks, total = [], 0
    with unreadable_as(name or path), opened(machine, path, size) as file:
        while max(total, size or 0) <= largest and (block := file.read(1 << 18)):
            blocks.append(block)
            total += len(block)
    if max(total, size or 0) > largest:
        raise UnreadableInput(name or path, f"it is larger than {size_in_words(largest)}, the limit")
    return b"".join(blocks)


def head_of(machine: Machine, path: str) -> bytes:
    """The first bytes of its contents. Of a compressed file that yields none, they are its own. Raises OSError."""
    head, unpacked = machine.read(path, HEAD), b""
    if compression.format_of(head):
        with contextlib.suppress(UnpackingFailed), opened(machine, path, None) as file:
            while more := file.read1(HEAD - len(unpacked)):
                unpacked += more
            return unpacked
    return unpacked or head


def room_in(machine: Machine, folder: str) -> int:
    """The bytes that may be written there. A twentieth of what is free is left for the job."""
    free = machine.free_space(folder)
    return compression.LARGEST if free is None else free - free // 20
