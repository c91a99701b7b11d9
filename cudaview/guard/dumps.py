"""Checks of a dump: whether it is whole, and what it asks of a debugger."""

from __future__ import annotations

import os
import posixpath
from typing import NamedTuple

import numpy as np

from cudaview.binary.elf import HEADER_SIZE, MOST_SECTIONS, Elf
from cudaview.binary.kinds import GZIP, is_host_core
from cudaview.binary.source import Source
from cudaview.catalogue import known
from cudaview.dump.layout import LAYOUTS, Kind
from cudaview.dump.sections import Sections, Table, among
from cudaview.guard.needs import Needs
from cudaview.guard.suggestions import cudaview_on, on_machine
from cudaview.machine.base import Machine
from cudaview.model.claims import seen
from cudaview.model.facts import dumps as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity, errors

_MEMORY = (Kind.GLOBAL, Kind.MANAGED)
_PARENTS = {Kind.SM: Kind.DEVICE, Kind.BLOCK: Kind.SM, Kind.WARP: Kind.BLOCK, Kind.LANE: Kind.WARP}
_BEST_RATIO = 1032  # that gzip can reach
_UNKNOWN_EXCEPTION = 0xFFFFFFFF


class Examined(NamedTuple):
    path: str  # of the unpacked copy, if it was gzipped
    findings: list[Finding]
    sections: Sections | None = None


def examine(machine: Machine, path: str) -> Examined:
    """Opens a dump, here or far away, and says what is wrong with it. Raises OSError."""
    path = machine.absolute(path)
    findings, opened, file = [], path, machine.open(path)
    size = file.size
    if file.read(0, 2) == GZIP:
        opened, finding = _unpack(machine, path, file)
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


def _unpack(machine: Machine, path: str, file: Source) -> tuple[str, Finding]:
    """Gives the path of the copy, which is empty if none could be made."""
    # gzip records the size only modulo 4 GiB, and a file that is cut has other bytes there.
    recorded = int.from_bytes(file.read(max(0, file.size - 4), 4), "little")
    least, folder = max(file.size, min(recorded, _BEST_RATIO * file.size)), machine.scratch()
    free = machine.free_space(folder)
    if free is not None and free < least:
        return "", known("dump-no-space", seen(facts.NoRoomToUnpack(least, posixpath.dirname(folder), free)))
    copy = f"{folder}/{os.urandom(6).hex()}.core"
    done = machine.run(["/bin/sh", "-c", 'gzip -dc <"$0" >"$1"', path, copy], {"LC_ALL": "C"})
    if done.status in (0, 2):  # 2: whole, with bytes after it
        return copy, known("dump-compressed", advice=facts.Unpack(on_machine(machine, "gzip", "-dc", path)))
    machine.run(["rm", "-f", "--", copy])
    said = done.output.strip()
    if "No space" in said or "quota" in said:
        return "", known("dump-no-space", seen(Quoted(said)))
    return "", known("dump-truncated" if "end of file" in said else "dump-corrupt", seen(Quoted(said)))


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
