"""Finds the files that a user has named, here or far away, and tells their kinds by what they hold."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from cudaview.binary.kinds import ELF, is_blank, is_dump, is_flight_record, is_report, is_trace
from cudaview.errors import CudaviewError
from cudaview.machine.base import FileInfo, Machine
from cudaview.machine.local import LocalMachine

if TYPE_CHECKING:
    from cudaview.model.hosts import HostProcess

MOST_FILES = 20_000
STANDARD_INPUT = "-"
_HEAD = 4096  # bytes that tell a file's kind
_AT_ONCE = 32  # far files that are looked at in one round trip

# In a folder these are passed over unread. Code and documents quote errors that have not happened.
_CODE = r"cuh?|[ch]|cc|[ch]pp|[ch]xx|inl|py[cix]?|rs|jl|go|sh|cmake|ptx|md|rst|ipynb|ya?ml|patch|diff"
_DATA = r"pth?|bin|safetensors|ckpt|distcp|np[yz]|gguf|onnx|h5|arrow|parquet|mmap|tar|tar\.gz|tgz|zip"
_NAMED_AS_DUMP = re.compile(r"(?i)(?<![a-z])(gpu|cuda)?core(?![a-z])|dmp|dump")


class Options(NamedTuple):
    source_map: Sequence[tuple[str, str]] = ()
    left_out: Callable[[CudaviewError], object] = lambda error: None  # hears of a file in a folder that cannot be read
    progress: Callable[[int, int], None] = lambda done, size: None  # through a log, in bytes
    mention_unrecognised: bool = True  # a log that says nothing gets a finding of its own
    writers: Mapping[str, HostProcess] = {}  # the process that wrote each dump, by its path


class Kind(Enum):
    DUMP = auto()
    TRACE = auto()
    LOG = auto()
    PROGRAM = auto()
    DATA = auto()
    RECORD = auto()  # of PyTorch's flight recorder
    REPORT = auto()  # our own, saved as JSON


class Input(NamedTuple):
    path: str
    kind: Kind
    named: bool  # by the user, and not only found in a folder
    size: int = 0
    modified: float = 0.0


def machine_for(ssh: str, via: str) -> Machine:
    if not (ssh or via):
        return LocalMachine()
    from cudaview.machine.link import Link
    from cudaview.machine.remote import RemoteMachine

    return RemoteMachine(Link(ssh, via))


def kind_of(machine: Machine, path: str, named: bool = True) -> Kind:
    """The kind of a regular file. A blank one is a dump only if the user has named it, or its name says so."""
    try:
        head = machine.read(path, _HEAD)
    except OSError as error:
        raise CudaviewError(f"{path} cannot be read: {error.strerror}") from error
    if is_blank(head) and not (named or _NAMED_AS_DUMP.search(posixpath.basename(path))):
        return Kind.DATA
    if is_dump(head) and (head or not path.endswith((".log", ".txt", ".out", ".err"))):
        return Kind.DUMP
    if is_flight_record(head):
        return Kind.RECORD
    if is_report(head):
        return Kind.REPORT
    if is_trace(head):
        return Kind.TRACE
    return Kind.PROGRAM if head.startswith(ELF) else Kind.LOG


def find(machine: Machine, paths: Sequence[str], options: Options) -> list[Input]:
    paths, found = list(dict.fromkeys(paths)), []
    for path, info in zip(paths, machine.stat_all(paths), strict=True):
        if info and info.kind == "folder":
            found += _in_folder(machine, path, options)
        else:
            found.append(_named(machine, path, info))
    return found


def _named(machine: Machine, path: str, info: FileInfo | None) -> Input:
    if path == STANDARD_INPUT:
        return Input(path, Kind.LOG, named=True)
    if not info:
        raise CudaviewError(f"{path}: no such file on {machine.name}" if machine.name else f"{path}: no such file")
    if info.kind != "file" and machine.name:
        raise CudaviewError(f"{path} is not a regular file. Pipe it instead: ssh HOST cat FILE | cudaview explain -")
    kind = kind_of(machine, path) if info.kind == "file" else Kind.LOG  # a pipe can be read only once
    if kind is Kind.PROGRAM:
        raise CudaviewError(f"{path} is a program. To explain its crash: cudaview catch {path}")
    return Input(path, kind, True, info.size, info.modified)


def _is_code_or_data(name: str) -> bool:
    is_data = re.search(rf"\.({_DATA})$", name) and not _NAMED_AS_DUMP.search(name)
    return bool(is_data or re.search(rf"\.({_CODE})$", name))


def _in_folder(machine: Machine, folder: str, options: Options) -> list[Input]:
    from concurrent.futures import ThreadPoolExecutor

    paths, files = sorted(machine.files_under(folder, MOST_FILES + 1)), {}
    if len(paths) > MOST_FILES:
        raise CudaviewError(f"{folder} holds more than {MOST_FILES:,} files, the limit. Name the dumps or logs")
    for path, info in zip(paths, machine.stat_all(paths), strict=True):
        name = posixpath.basename(path)
        if not info or info.kind != "file" or _is_code_or_data(name):
            continue
        if not info.readable:
            options.left_out(CudaviewError(f"{path} cannot be read, and is left out"))
        elif info.size or _NAMED_AS_DUMP.search(name):  # an empty dump is worth a word
            files[path] = info
    with ThreadPoolExecutor(_AT_ONCE if machine.name else 1) as pool:
        kinds = list(pool.map(lambda path: kind_of(machine, path, named=False), files))
    described = zip(files.items(), kinds, strict=True)
    return [Input(path, kind, False, info.size, info.modified) for (path, info), kind in described]
