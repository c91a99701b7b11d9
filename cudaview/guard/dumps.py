"""Checks of a dump: whether it is whole, and what it asks of a debugger."""

from __future__ import annotations

import errno
import os
import posixpath
import re
from typing import NamedTuple

import numpy as np

from cudaview.binary import compression
from cudaview.binary.elf import HEADER_SIZE, MOST_SECTIONS, Elf
from cudaview.binary.kinds import is_host_core
from cudaview.catalogue import known
from cudaview.dump.layout import LAYOUTS, Kind
from cudaview.dump.sections import Sections, Table, among
from cudaview.errors import CudaviewError, UnpackingFailed
from cudaview.guard.needs import Needs
from cudaview.guard.suggestions import cudaview_on, on_machine
from cudaview.machine import contents
from cudaview.machine.base import Machine
from cudaview.model.claims import seen
from cudaview.model.facts import dumps as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity, errors

_MEMORY = (Kind.GLOBAL, Kind.MANAGED)
_PARENTS = {Kind.SM: Kind.DEVICE, Kind.BLOCK: Kind.SM, Kind.WARP: Kind.BLOCK, Kind.LANE: Kind.WARP}
_UNPACKING = {"cut": "dump-truncated", "damaged": "dump-corrupt", "full": "dump-no-space"}
# The tool's own status would be lost in the pipe.
_UNPACK_THERE = (
    'command -v "$0" >/dev/null || exit 127; { "$0" -dc <"$1" || echo "status $?" >&2; } | head -c "$3" >"$2"'
)
_UNKNOWN_EXCEPTION = 0xFFFFFFFF


class Examined(NamedTuple):
    path: str  # of the unpacked copy, if it was compressed
    findings: list[Finding]
    sections: Sections | None = None


def examine(machine: Machine, path: str) -> Examined:
    """Opens a dump, local or remote, and says what is wrong with it. Raises OSError."""
    path = machine.absolute(path)
    findings, opened, file = [], path, machine.open(path)
    size = file.size
    if format := compression.format_of(bytes(file.read(0, HEADER_SIZE))):
        opened, finding = _unpack(machine, path, format, size)
        findings.append(finding)
        if not opened:
            return Examined(path, _unless_growing(machine, path, size, findings))
        file = machine.open(opened)
    elf = Elf(file)
    if is_host_core(elf.head):
        command = cudaview_on(machine, "--host-core", path, "--program", "PROGRAM", "DUMP")
        return Examined(opened, [known("dump-host-core", advice=facts.OpenBesideDump(command))])
    sections = Sections(elf)
    if damage := _cut(elf) or _damaged(sections):
        findings.insert(0, damage)
    return Examined(opened, _unless_growing(machine, path, size, findings), sections)


def damage_of(machine: Machine, path: str) -> list[Finding]:
    examined = examine(machine, path)
    remove_copy(machine, path, examined.path)
    return examined.findings


def remove_copy(machine: Machine, path: str, opened: str) -> None:
    """Removes what `examine` has unpacked, so that a job's dumps need room for only a few at once."""
    if opened and opened != machine.absolute(path) and not machine.lost:
        machine.run(["rm", "-f", "--", opened])


def _unless_growing(machine: Machine, path: str, size: int, findings: list[Finding]) -> list[Finding]:
    """A dump that is still being written looks like one that was cut."""
    if not errors(findings):
        return findings
    for link, target in machine.links("/proc/[0-9]*/fd/*").items():
        if posixpath.basename(target) == posixpath.basename(path) and _is_written_through(machine, link, path):
            return [known("dump-being-written", seen(facts.OpenForWriting(int(link.split("/")[2]))))]
    now = machine.stat(path)
    if now and now.size > size:  # its writer may be on another node
        return [known("dump-being-written", seen(facts.Flawed(facts.Flaw.GROWING)))]
    return findings


def _is_written_through(machine: Machine, descriptor: str, path: str) -> bool:
    theirs, ours = machine.stat_all([descriptor, path])
    flags = machine.text(descriptor.replace("/fd/", "/fdinfo/")).partition("flags:")[2].split()
    return theirs == ours and bool(flags) and int(flags[0], 8) & os.O_ACCMODE != os.O_RDONLY


def _unpack(machine: Machine, path: str, format: str, size: int) -> tuple[str, Finding]:
    """Gives the path of the copy, which is empty if none could be made."""
    folder = machine.scratch()
    copy, room = f"{folder}/{os.urandom(6).hex()}.core", contents.room_in(machine, folder)
    if room < size:
        return "", known("dump-no-space", seen(facts.NoRoomToUnpack(size, posixpath.dirname(folder), room)))
    try:
        (_unpack_there if machine.name else _unpack_here)(machine, path, format, size, copy, room)
    except UnpackingFailed as error:
        if not re.search("Not a gzipped file|trailing garbage", str(error)):  # which follows data that is whole
            remove_copy(machine, path, copy)
            if error.kind == "large":
                raise CudaviewError(f"{path}: {error}") from error
            return "", known(_UNPACKING[error.kind], seen(Quoted(f"{str(error)[:1].upper()}{str(error)[1:]}.")))
    return copy, known("dump-compressed", advice=facts.Unpack(on_machine(machine, format, "-dc", path)))


def _unpack_here(machine: Machine, path: str, format: str, size: int, copy: str, room: int) -> None:
    try:
        with contents.opened(machine, path, size) as packed:
            compression.copy_out(packed, copy, room)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UnpackingFailed(str(error.strerror), "full") from error


def _unpack_there(machine: Machine, path: str, format: str, size: int, copy: str, room: int) -> None:
    # It is the remote cuda-gdb that needs the copy, and a dump is too large to send both ways.
    limit = compression.limit_for(size)
    done = machine.run(["sh", "-c", _UNPACK_THERE, format, path, copy, str(min(limit, room))], {"LC_ALL": "C"})
    said, unpacked = " ".join(done.output.split()), info.size if (info := machine.stat(copy)) else 0
    if done.status == 127:
        raise CudaviewError(f"{path} is packed with {format}, which {machine.name} lacks. Copy it here")
    if unpacked == limit:
        raise compression.too_large(limit)
    if done.status or unpacked == room:
        raise UnpackingFailed(said or "there is no room to unpack it", "full")
    if "status " in said:
        raise UnpackingFailed(said, "cut" if re.search(r"(?i)end of|premature|ends unexp", said) else "damaged")


def _cut(elf: Elf) -> Finding | None:
    size, whole = elf.source.size, elf.table_at + HEADER_SIZE * max(elf.claimed, 1)
    if not size:
        return known("dump-empty")
    if not elf.table_at:
        return known("dump-truncated", seen(facts.HeaderUnfinished(size)))
    if elf.header_size != HEADER_SIZE:
        return known("dump-corrupt", seen(facts.WrongHeaderSize(elf.header_size)))
    if size < whole:
        return known("dump-truncated", seen(facts.BytesMissing(size, whole, at_least=not elf.claimed)))
    if elf.claimed > MOST_SECTIONS:
        return known("dump-corrupt", seen(facts.TooManySections(elf.claimed, MOST_SECTIONS)))
    if not any(elf.source.read(whole - HEADER_SIZE, HEADER_SIZE)):
        return known("dump-truncated", seen(facts.EndsInZeros(size)))
    return None


def _damaged(sections: Sections) -> Finding | None:
    beyond = sections.headers[np.flatnonzero(~sections.are_whole(slice(None)))]
    beyond = beyond[beyond["kind"] >= Kind.MANAGED]
    end = max((int(header["offset"]) + int(header["size"]) for header in beyond[-1000:]), default=0)
    cut = seen(facts.SectionsCut(len(beyond), max(0, end - sections.elf.source.size)))
    if not among(beyond["kind"], _MEMORY).all():
        return known("dump-truncated", cut)
    for kind in LAYOUTS:
        for index in sections.unsound(kind)[:1].tolist():
            size, row_size = int(sections.sizes[index]), int(sections.headers["row_size"][index])
            return known("dump-corrupt", seen(facts.UnsoundTable(index, kind.name.lower(), size, row_size)))
    devices = sections.table(Kind.DEVICE)
    if not len(devices):
        return known("dump-corrupt", seen(facts.Flawed(facts.Flaw.NO_DEVICES)))
    if not (devices["sms"] * devices["warps"] * devices["lanes"]).any():
        return known("dump-corrupt", seen(facts.Flawed(facts.Flaw.EMPTY_DEVICES)))
    for kind, parent in _PARENTS.items():
        if not among(sections.links(kind), sections.of(parent)).all():
            orphan = facts.OrphanTable(kind.name.lower(), parent.name.lower())
            return known("dump-corrupt", seen(orphan), severity=Severity.WARNING)
    return known("dump-memory-missing", cut) if len(beyond) else None


def needs(sections: Sections) -> Needs:
    elf, warps = sections.elf, sections.table(Kind.WARP)
    abi_bytes = [elf.span(index, 8, 1) for index in sections.of(Kind.RELOCATED_CUBIN)[:4].tolist()]
    elf.source.prefetch(abi_bytes)
    abi = max((byte for span in abi_bytes for byte in elf.source.read(*span)), default=0)
    codes = set(sections.table(Kind.SM)["exception"].tolist())
    faulted = np.flatnonzero(warps["has_error_pc"])[:1].tolist()
    exited = any(codes) and not faulted
    for lanes in filter(None, sections.children(Kind.LANE, warps, faulted)):
        codes |= set(Table(sections, Kind.LANE, np.array([lanes]))["exception"].tolist())
    return Needs(abi, max(codes - {_UNKNOWN_EXCEPTION}, default=0), exited)
