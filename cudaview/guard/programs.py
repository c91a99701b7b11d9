"""Checks of a program: how its kernels were built, its source, and whether it only launches others."""

from __future__ import annotations

import posixpath
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudaview.binary.elf import Elf
from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger
from cudaview.model.claims import seen
from cudaview.model.facts.programs import MapSource, NewerThanProgram, SourceGone, StartsWorkers
from cudaview.model.findings import Finding
from cudaview.model.launchers import starts_workers
from cudaview.model.target import Program

_FATBIN_MAGIC, _ELF_ENTRY = 0xBA55ED50, 2
_DEBUG, _COMPRESSED = 0x2, 0xA000  # flags of an entry
_SMALLEST_ENTRY = 64
_MOST_SOURCES = 50
_LOOKED_AT = 4 << 20  # bytes of GPU code; the user's own objects are linked before the libraries'


class Image(NamedTuple):
    """A cubin or PTX text inside a program."""

    abi: int  # 0 for PTX
    source: str
    has_lines: bool
    has_variables: bool


def images(machine: Machine, path: str) -> list[Image]:
    """Lists the GPU code at the start of a program."""
    try:
        return list(_images(_fatbin(machine, path)))
    except (struct.error, OSError, OverflowError, ValueError, IndexError):  # cuda-gdb will say what is wrong with it
        return []


def _fatbin(machine: Machine, path: str) -> bytes:
    program = Elf(machine.open(path))
    most = _LOOKED_AT // 8 if program.source.is_remote else _LOOKED_AT
    return bytes(program.data(program.named(".nv_fatbin"), most=most))


def _images(fatbins: bytes) -> Iterator[Image]:
    """Walks through fat binaries that lie end to end. Each is a header, and then an entry for each image."""
    at = fatbin_end = 0
    while at + _SMALLEST_ENTRY <= len(fatbins):
        if at >= fatbin_end:
            magic, header_size, size = struct.unpack_from("<I2xHQ", fatbins, at)
            if magic != _FATBIN_MAGIC or not header_size:
                return
            at += header_size
            fatbin_end = at + size
            continue
        kind, header_size, size, abi, name_at, name_size, flags = struct.unpack_from("<H2xIQ8xH6xIIQ", fatbins, at)
        source = fatbins[at + name_at : at + name_at + name_size].decode(errors="replace")
        body = fatbins[at + header_size : at + header_size + size]
        is_cubin = kind == _ELF_ENTRY
        is_readable = is_cubin and not flags & _COMPRESSED and len(body) == size
        # nvcc names the source only with -G or -lineinfo. That is all there is to see of a compressed image.
        has_lines = b".debug_line" in body if is_readable else bool(source)
        yield Image(abi if is_cubin else 0, source, has_lines, has_variables=bool(flags & _DEBUG))
        at += max(header_size, _SMALLEST_ENTRY) + size


def build_findings(built: list[Image]) -> Iterator[Finding]:
    if built and not any(image.has_variables for image in built):
        yield known("lineinfo-only" if any(image.has_lines for image in built) else "no-device-debug-info")


def source_findings(
    machine: Machine, program: str, built: list[Image], debugger: Debugger, patience: float
) -> Iterator[Finding]:
    """Checks the source of `main` and of the kernels. A program too large to load in time has its `main` left out."""
    question = ("-nx", "-batch", "-ex", "set filename-display absolute", "-ex", "info line main", program)
    reply = machine.run([*debugger.argv, *question], debugger.environment(machine), patience)
    of_main = re.findall(r'Line \d+ of "(.*)"', reply.output)
    of_kernels = [image.source for image in built if image.source.startswith("/") and not image.source.endswith(" ")]
    paths = list(dict.fromkeys(of_main + of_kernels))[:_MOST_SOURCES]
    program_info, *infos = machine.stat_all([program, *paths])
    present = {path: info for path, info in zip(paths, infos, strict=True) if info}
    newer = tuple(path for path, info in present.items() if program_info and info.modified > program_info.modified)
    if newer:
        yield known("source-stale", seen(NewerThanProgram(newer)))
    elif paths and not present:
        yield known("source-missing", seen(SourceGone(paths[0])), advice=MapSource(posixpath.dirname(paths[0])))


def launcher_findings(program: Program) -> Iterator[Finding]:
    if launcher := starts_workers([program.path, *program.args]) or starts_workers([program.script]):
        yield known("kernels-in-child-process", seen(StartsWorkers(launcher)))
