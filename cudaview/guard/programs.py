"""Checks of a program: how its kernels were built, its source, and whether it only launches others."""

from __future__ import annotations

import posixpath
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding
from cudaview.model.target import Program

_FATBIN_MAGIC, _ELF_ENTRY, _DEBUG, _COMPRESSED = 0xBA55ED50, 2, 0x2, 0xA000
_LOOKED_AT = 4 << 20  # bytes of GPU code; the user's own objects are linked before the libraries'
_LAUNCHERS = {"torchrun", "mpirun", "mpiexec", "mpiexec.hydra", "orterun", "srun", "deepspeed", "accelerate", "vllm"}
_LAUNCHER_MODULES = re.compile(r"torch\.distributed\.(run|launch)|vllm\.entrypoints\..*|sglang\.launch_server")


class Image(NamedTuple):
    """A cubin or PTX text inside a program."""

    abi: int  # 0 for PTX
    source: str
    has_lines: bool
    has_variables: bool


def images(machine: Machine, path: str) -> list[Image]:
    try:
        return list(_images(_fatbin(machine, path)))
    except (struct.error, OSError, OverflowError, ValueError, IndexError):  # cuda-gdb will say what is wrong with it
        return []


def _fatbin(machine: Machine, path: str) -> bytes:
    table_at, count, names_index = struct.unpack_from("<Q12xHH", machine.read(path, 64), 40)
    headers = list(struct.iter_unpack("<I20xQQ24x", machine.read(path, 64 * count, table_at)))
    names = machine.read(path, min(headers[names_index][2], 1 << 20), headers[names_index][1])
    for name, offset, size in headers:
        if names.startswith(b".nv_fatbin\0", name):
            return machine.read(path, min(size, _LOOKED_AT >> 3 * bool(machine.name)), offset)
    return b""


def _images(fatbins: bytes) -> Iterator[Image]:
    at = end = 0
    while at + 64 <= len(fatbins):
        if at >= end:
            magic, header, size = struct.unpack_from("<I2xHQ", fatbins, at)
            if magic != _FATBIN_MAGIC or not header:
                return
            at, end = at + header, at + header + size
            continue
        kind, header, size, minor, name_at, name_size, flags = struct.unpack_from("<H2xIQ8xH6xIIQ", fatbins, at)
        source = fatbins[at + name_at : at + name_at + name_size].decode(errors="replace")
        body = fatbins[at + header : at + header + size]
        # nvcc names the source only with -G or -lineinfo. That is all there is to see of a compressed image.
        readable = kind == _ELF_ENTRY and not flags & _COMPRESSED and len(body) == size
        has_lines = b".debug_line" in body if readable else bool(source)
        yield Image(minor * (kind == _ELF_ENTRY), source, has_lines, bool(flags & _DEBUG))
        at += max(header, 64) + size


def build_findings(built: list[Image]) -> list[Finding]:
    if not built or any(image.has_variables for image in built):
        return []
    return [known("lineinfo-only" if any(image.has_lines for image in built) else "no-device-debug-info")]


def source_findings(
    machine: Machine, program: str, built: list[Image], debugger: list[str], env: dict[str, str], patience: float
) -> list[Finding]:
    """`debugger` has any source map in its arguments. A program too large to load in time is passed over."""
    ask = ("-nx", "-batch", "-ex", "set filename-display absolute", "-ex", "info line main", program)
    paths = re.findall(r'Line \d+ of "(.*)"', machine.run([*debugger, *ask], env, patience).output)
    kernels = [image.source for image in built if image.source.startswith("/") and not image.source.endswith(" ")]
    paths = list(dict.fromkeys(paths + kernels))[:50]
    program_info, *infos = machine.stat_all([program, *paths])
    found = dict(zip(paths, infos, strict=True))
    if stale := [
        path for path, info in found.items() if info and program_info and info.modified > program_info.modified
    ]:
        return [known("source-stale", f"Newer than the program: {', '.join(stale[:3])}.")]
    if paths and not any(infos):
        fix = f"Say where it is now: --source-map {posixpath.dirname(paths[0]) or 'OLD'}=FOLDER"
        return [known("source-missing", f"{paths[0]} does not exist.", fix=fix)]
    return []


def launcher_findings(program: Program) -> list[Finding]:
    name = posixpath.basename(program.path)
    words = [name, *map(posixpath.basename, program.args[:2] if name.startswith("python") else ())]
    launcher = next((word for word in words if word in _LAUNCHERS or _LAUNCHER_MODULES.fullmatch(word)), "")
    return [known("kernels-in-child-process", f"{launcher} starts its workers as other processes.")] if launcher else []
