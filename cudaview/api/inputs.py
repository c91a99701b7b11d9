"""Finds the files that a user has named, local or remote, and tells their kinds by what they hold.

Whatever could be evidence and is passed over is named in `Inputs.unread`.
"""

from __future__ import annotations

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from cudaview.binary import compression, kinds
from cudaview.errors import CudaviewError, LinkLost, UnreadableInput
from cudaview.guard.suggestions import cudaview_on
from cudaview.machine import contents
from cudaview.machine.base import FileInfo, Machine
from cudaview.machine.contents import unreadable_as
from cudaview.machine.local import LocalMachine
from cudaview.text import size_in_words

MOST_FILES = 20_000
LARGEST_UNNAMED_ARCHIVE = 1 << 30  # bytes. In a folder, a larger one is more often a data set.
STANDARD_INPUT = "-"
_AT_ONCE = 32  # remote files that are looked at in one round trip

# In a folder these are no inputs. Code and documents quote errors that have not happened.
_CODE = r"cuh?|[ch]|cc|[ch]pp|[ch]xx|inl|py[cix]?|rs|jl|go|sh|cmake|ptx|md|rst|ipynb|ya?ml|patch|diff"
_DATA = r"pth?|bin|safetensors|ckpt|distcp|np[yz]|gguf|onnx|h5|arrow|parquet|mmap"
_PACKED = r"(\.(gz|zstd?|xz|bz2))?$"
_NAMED_AS_DUMP = re.compile(r"(?i)(?<![a-z])(gpu|cuda)?core(?![a-z])|dmp|dump")
_NAMED_AS_LOG = re.compile(rf"\.(log|txt|out|err)(\.\d+)?{_PACKED}")
_NAMED_AS_REPORT = re.compile(r"\.json$|(trace|flight)[._](rank_?)?\d+$")
_NAMED_AS_ARCHIVE = re.compile(rf"\.(zip|tar|tgz|txz|tbz2?|tzst){_PACKED}")


class Kind(Enum):
    DUMP = auto()
    TRACE = auto()
    LOG = auto()
    PROGRAM = auto()
    DATA = auto()
    RECORD = auto()  # of PyTorch's flight recorder
    REPORT = auto()  # our own, saved as JSON
    ARCHIVE = auto()
    BUNDLE = auto()


class Input(NamedTuple):
    path: str  # as the user knows it. A member of an archive is ARCHIVE/MEMBER.
    kind: Kind
    named: bool  # by the user, and not only found in a folder
    machine: Machine
    stored: str  # where its bytes are on `machine`
    size: int | None = None  # a pipe has none
    modified: float = 0.0

    def contents(self, largest: int) -> bytes:
        return contents.whole(self.machine, self.stored, largest, self.path, self.size)


def read_ahead(files: Sequence[Input]) -> None:
    """Has remote files fetched while those before them are read, so that they share their round trips."""
    if remote := [file for file in files if file.machine.name]:
        remote[0].machine.read_ahead({file.stored: file.size for file in remote if file.size})


def kind_of(machine: Machine, path: str, named: bool = True, name: str = "") -> Kind:
    """The kind of a regular file. `name` is what the user knows it as, if that is not its path."""
    with unreadable_as(name or path):
        head = contents.head_of(machine, path)
        # A log that was rotated under its writer starts with NULs.
        if head and kinds.is_blank(head) and (info := machine.stat(path)):
            tail = machine.read(path, kinds.HEAD, max(0, info.size - kinds.HEAD))
            if tail.rstrip(b"\0").endswith(b"\n") and kinds.is_text(tail):
                return Kind.LOG
        return _kind_by_head(head, name or path, named)


def _kind_by_head(head: bytes, path: str, named: bool) -> Kind:
    name = posixpath.basename(path)
    if _NAMED_AS_REPORT.search(name) and not head:
        raise UnreadableInput(path, "it is empty")
    if format := compression.format_of(head):
        raise UnreadableInput(path, f"its {format} data is cut short or damaged, or was compressed twice")
    if kinds.is_packed_otherwise(head):
        raise UnreadableInput(path, "it is packed with a tool other than gzip, zstd, xz, bzip2, tar or zip. Unpack it")
    if kinds.is_bundle(head):
        return Kind.BUNDLE
    if kinds.is_tar(head) or kinds.is_zip(head):
        return Kind.ARCHIVE if named or _NAMED_AS_ARCHIVE.search(name) else Kind.DATA
    is_wanted = named or _NAMED_AS_DUMP.search(name)
    if kinds.is_blank(head) and (_NAMED_AS_LOG.search(name) or not is_wanted):
        return Kind.LOG if _NAMED_AS_LOG.search(name) else Kind.DATA
    if kinds.is_dump(head):
        return Kind.DUMP
    if kinds.is_flight_record(head):
        return Kind.RECORD
    if kinds.is_report(head):
        return Kind.REPORT
    if kinds.is_trace(head):
        return Kind.TRACE
    if head.startswith(kinds.ELF):
        return Kind.PROGRAM
    if named or kinds.is_text(head) or _NAMED_AS_LOG.search(name):
        return Kind.LOG
    if is_wanted or _NAMED_AS_REPORT.search(name):
        raise UnreadableInput(path, "it is named as a dump or a record is, and is neither")
    return Kind.DATA


def _is_code_or_data(path: str) -> bool:
    name = posixpath.basename(path)
    is_data = re.search(rf"\.({_DATA}){_PACKED}", name) and not _NAMED_AS_DUMP.search(name)
    return bool(is_data or re.search(rf"\.({_CODE}){_PACKED}", name))


class Inputs:
    """The files that some paths lead to. Close it to remove what has been unpacked."""

    def __init__(self, machine: Machine, paths: Sequence[str]) -> None:
        self._machine, self._here = machine, LocalMachine()
        self.files: list[Input] = []
        self.unread: list[UnreadableInput] = []
        self.source_map: list[tuple[str, str]] = []  # to the sources that bundles have brought
        paths = list(dict.fromkeys(paths))
        try:
            for path, info in zip(paths, self._stat_all(paths), strict=True):
                found = self._in_folder(path) if info and info.kind == "folder" else self._named(path, info, len(paths))
                for file in found:
                    members = self._in_archive(file) if file.kind is Kind.ARCHIVE else [file]
                    self.files += [each for member in members for each in self._unbundled(member)]
        except BaseException:
            self.close()
            raise

    def _stat_all(self, paths: Sequence[str]) -> list[FileInfo | None]:
        infos = self._machine.stat_all(paths)
        if len(paths) > 1 and all(info and info.kind == "file" for info in infos):
            self._machine.read_ahead(dict.fromkeys(paths, kinds.HEAD))
        return infos

    def close(self) -> None:
        self._here.close()

    def of(self, *wanted: Kind) -> list[Input]:
        return [file for file in self.files if file.kind in wanted]

    @contextlib.contextmanager
    def reading(self, path: str, must: bool = False) -> Iterator[None]:
        """Notes a file that cannot be read, and goes on. One that `must` be read ends the command."""
        try:
            yield
        except CudaviewError as error:
            if must or isinstance(error, LinkLost):
                raise
            why = error.why if isinstance(error, UnreadableInput) else str(error).replace(path, "it", 1)
            self.unread.append(UnreadableInput(path, why))

    def _named(self, path: str, info: FileInfo | None, among: int) -> Iterator[Input]:
        machine = self._machine
        if path == STANDARD_INPUT:
            yield Input("standard input", Kind.LOG, True, self._here, STANDARD_INPUT)
            return
        if not info:
            raise CudaviewError(f"{path}: no such file on {machine.name}" if machine.name else f"{path}: no such file")
        if info.kind != "file" and machine.name:
            raise CudaviewError(
                f"{path} is not a regular file. Pipe it instead: ssh HOST cat FILE | cudaview explain -"
            )
        if info.kind != "file":  # a pipe can be read only once
            yield Input(path, Kind.LOG, True, machine, path)
            return
        with self.reading(path, must=among == 1):
            kind = kind_of(machine, path)
            if kind is Kind.PROGRAM:
                raise UnreadableInput(
                    path, f"it is a program. To explain its crash: {cudaview_on(machine, 'catch', path)}"
                )
            yield Input(path, kind, True, machine, path, info.size, info.modified)

    def _in_folder(self, folder: str) -> list[Input]:
        from concurrent.futures import ThreadPoolExecutor

        machine = self._machine
        paths = sorted(machine.paths_under(folder, MOST_FILES + 1))
        if len(paths) > MOST_FILES:
            raise CudaviewError(f"{folder} holds more than {MOST_FILES:,} files, the limit. Name the dumps or logs")
        parents, files = {posixpath.dirname(path) for path in paths}, {}
        for path, info in zip([folder, *paths], machine.stat_all([folder, *paths]), strict=True):
            if info and info.kind == "folder":
                if path.rstrip("/") not in parents and (why := self._why_not_listed(path, info, folder)):
                    self.unread.append(UnreadableInput(path, why))
            elif _is_code_or_data(path) or (info and info.kind != "file"):
                continue
            elif not info:
                self.unread.append(UnreadableInput(path, "it has gone, or is a link that leads nowhere"))
            else:
                files[path] = info
        machine.read_ahead(dict.fromkeys(files, kinds.HEAD))
        with ThreadPoolExecutor(_AT_ONCE if machine.name else 1) as pool:
            found = pool.map(
                lambda path: self._found(path, machine, path, files[path].size, files[path].modified), files
            )
            return [file for file in found if file]

    def _why_not_listed(self, path: str, info: FileInfo, top: str) -> str:
        """Says why no file was found in a folder.

        Empty for a folder that is empty, and for a link to one that is read anyway.
        """
        if not (info.readable and info.executable):
            return "it is a folder that this user cannot read"
        if path == top or not (targets := self._machine.links(glob.escape(self._machine.absolute(path)))):
            return ""
        target = self._machine.absolute(posixpath.join(posixpath.dirname(path), *targets.values()))
        is_inside = f"{posixpath.normpath(target)}/".startswith(f"{posixpath.normpath(self._machine.absolute(top))}/")
        return "" if is_inside else "it is a link to another folder. Name it too"

    def _found(self, path: str, machine: Machine, stored: str, size: int, modified: float) -> Input | None:
        """Describes a file that was only found in a folder or an archive, unless it is no input."""
        with self.reading(path):
            kind = kind_of(machine, stored, named=False, name=path)
            if kind not in (Kind.DATA, Kind.PROGRAM) and (size or kind is Kind.DUMP):  # an empty dump is worth a word
                return Input(path, kind, False, machine, stored, size, modified)
        return None

    def _unbundled(self, file: Input) -> list[Input]:
        if file.kind is not Kind.BUNDLE:
            return [file]
        from cudaview.api import bundles
        from cudaview.model.bundles import DUMP_MEMBER

        with self.reading(file.path, must=file.named):
            if file.machine.name:
                raise UnreadableInput(file.path, "it is a bundle. Copy it to this machine, and open it here")
            unpacked = bundles.unpack(self._here, file.stored)
            self.source_map += unpacked.source_map
            is_rewind = bool(unpacked.bundle.rewind)
            stored = bundles.report_of(unpacked, file.path) if is_rewind else unpacked.paths[DUMP_MEMBER]
            kind = Kind.REPORT if is_rewind else Kind.DUMP
            return [file._replace(kind=kind, machine=self._here, stored=stored, size=os.path.getsize(stored))]
        return []

    def _in_archive(self, archive: Input) -> list[Input]:
        from cudaview.api import archives

        found = []
        with self.reading(archive.path), unreadable_as(archive.path):
            if not archive.named and (archive.size or 0) > LARGEST_UNNAMED_ARCHIVE:
                limit = size_in_words(LARGEST_UNNAMED_ARCHIVE)
                raise UnreadableInput(archive.path, f"it is an archive of more than {limit}. Name it to have it read")
            for number, member in enumerate(archives.members(archive.machine, archive.stored, archive.size or 0)):
                if number + len(self.files) >= MOST_FILES:
                    raise UnreadableInput(archive.path, f"only {MOST_FILES:,} files are read, the limit")
                path = f"{archive.path}/{member.name}"
                if _is_code_or_data(path):
                    continue
                with self.reading(path), unreadable_as(path):
                    copy = member.copied_to(self._here)
                    file = self._found(path, self._here, copy, os.path.getsize(copy), member.modified)
                    if file and file.kind is Kind.ARCHIVE:
                        raise UnreadableInput(path, "it is an archive in an archive. Unpack the outer one")
                    found += [file] if file else []
                    if not file:
                        os.unlink(copy)
        return found
