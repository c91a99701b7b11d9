"""Goes through the files in a tar or a zip. A member's name is only shown, and never made into a path."""

from __future__ import annotations

import contextlib
import os
import posixpath
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from cudaview.binary import compression
from cudaview.binary.kinds import is_zip
from cudaview.errors import CudaviewError, UnpackingFailed
from cudaview.machine import contents
from cudaview.machine.base import Machine


class Member(NamedTuple):
    name: str
    modified: float
    size: int
    open: Callable[[], Any]  # gives its stream, or None for a link

    def copied_to(self, machine: Machine) -> str:
        """Unpacks it to a private file of this computer. It must be the latest member that has been given."""
        copy = f"{machine.scratch()}/{os.urandom(8).hex()}"
        with _as_damage():
            if not (stream := self.open()):
                raise UnpackingFailed("it is a link to something outside its archive", "damaged")
            compression.copy_out(stream, copy, contents.room_in(machine, machine.scratch()))
        return copy


def members(machine: Machine, path: str, size: int) -> Iterator[Member]:
    """Raises UnpackingFailed where the archive is damaged, or has come to its limit."""
    limit, total = compression.limit_for(size), 0
    with _as_damage(), contents.opened(machine, path, size) as file:
        for member in _of_zip(file) if is_zip(file.peek(4)) else _of_tar(file):
            if (total := total + member.size) > limit:
                raise compression.too_large(limit)
            yield member._replace(name=posixpath.normpath(f"/{member.name}").lstrip("/"))


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged archive can raise almost anything
        if getattr(error, "errno", None) or isinstance(error, CudaviewError):
            raise
        raise UnpackingFailed(f"the archive is cut short, damaged or encrypted: {error}", "damaged") from error


def _of_zip(file: IO[bytes]) -> Iterator[Member]:
    archive = zipfile.ZipFile(file)
    for entry in archive.infolist():
        if not entry.is_dir() and not entry.filename.startswith("__MACOSX/"):
            modified = time.mktime((*entry.date_time, 0, 0, -1))
            yield Member(entry.filename, modified, entry.file_size, partial(archive.open, entry))


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a header that is cut or damaged for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> _StrictHeader:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise tarfile.ReadError(str(error)) from error


def _of_tar(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, mode="r:" if file.seekable() else "r|", tarinfo=_StrictHeader) as archive:
        for entry in archive:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.name), entry.linkname))
            if entry.isfile():
                yield Member(entry.name, entry.mtime, entry.size, partial(archive.extractfile, entry))
            elif entry.issym() and target.startswith(("/", "../")):
                yield Member(entry.name, entry.mtime, 0, lambda: None)
