"""Checks of a dump: whether it is whole, and what it asks of a debugger."""

from __future__ import annotations

import os
import posixpath
import shlex
from typing import NamedTuple

import numpy as np

from cudaview.binary.kinds import GZIP, is_host_core
from cudaview.catalogue import known
from cudaview.dump.layout import LAYOUTS, Kind
from cudaview.dump.sections import MOST_SECTIONS, Sections, Table
from cudaview.guard.needs import Needs
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding, Severity, errors
from cudaview.text import counted, size_in_words

# Over a link, only so much of a dump is fetched.
REMOTE_SECTIONS, REMOTE_TABLES = 1 << 16, 48
_MEMORY = (Kind.GLOBAL, Kind.MANAGED)


class Examined(NamedTuple):
    path: str  # of the unpacked copy, if it was gzipped
    findings: list[Finding]
    sections: Sections | None = None


def examine(machine: Machine, path: str) -> Examined:
    findings, opened = [], path
    if machine.read(path, 2) == GZIP:
        opened, finding = _unpack(machine, path)
        findings.append(finding)
        if not opened:
            return Examined(path, _unless_growing(machine, path, findings))
    if machine.name:
        info = machine.stat(opened)
        sections = Sections(lambda at, size: machine.read(opened, size, at), info.size if info else 0, REMOTE_SECTIONS)
    else:
        sections = Sections.mapped(opened)
    if is_host_core(sections.head):
        fix = f"Open it beside its GPU dump: cudaview --host-core {shlex.quote(path)} --program PROGRAM DUMP"
        return Examined(opened, [known("dump-host-core", fix=fix)])
    damage = _cut(sections) or (_damaged(sections) if len(sections.headers) else None)
    return Examined(opened, _unless_growing(machine, path, [damage, *findings] if damage else findings), sections)


def _unless_growing(machine: Machine, path: str, findings: list[Finding]) -> list[Finding]:
    if not errors(findings):
        return findings
    for link, target in machine.links("/proc/[0-9]*/fd/*").items():
        if posixpath.basename(target) == posixpath.basename(path) and machine.stat(link) == machine.stat(path):
            flags = machine.text(link.replace("/fd/", "/fdinfo/")).partition("flags:")[2].split()
            if flags and int(flags[0], 8) & 3:
                return [known("dump-being-written", f"Process {link.split('/')[2]} has it open for writing.")]
    return findings


def _unpack(machine: Machine, path: str) -> tuple[str, Finding]:
    info, folder = machine.stat(path), machine.scratch()
    packed = info.size if info else 0
    # gzip records the size only modulo 4 GiB, and a file that is cut has other bytes there.
    least = max(packed, min(int.from_bytes(machine.read(path, 4, max(0, packed - 4)), "little"), 1032 * packed))
    free, parent = machine.free_space(folder), posixpath.dirname(folder)
    if free is not None and free < least:
        sizes = f"It needs at least {size_in_words(least)}, and {parent} has {size_in_words(free)} free."
        return "", known("dump-no-space", sizes)
    copy = f"{folder}/{os.urandom(6).hex()}.core"
    done = machine.run(["/bin/sh", "-c", 'gzip -dc <"$0" >"$1"', path, copy], {"LC_ALL": "C"})
    if done.status in (0, 2):  # 2: whole, with bytes after it
        return copy, known("dump-compressed", fix=f"To unpack it for good: gzip -dc {shlex.quote(path)} > gpu.core")
    machine.run(["rm", "-f", "--", copy])
    said = done.output.strip()
    full = "No space" in said or "quota" in said
    return "", known("dump-no-space" if full else "dump-truncated" if "end of file" in said else "dump-corrupt", said)


def _cut(sections: Sections) -> Finding | None:
    size, table_at = sections.size, sections.table_at
    has = f"The file has {size:,} bytes"
    if not size:
        return known("dump-empty")
    if not table_at:
        return known("dump-truncated", f"{has}, and its header was never finished, so the whole size is not known.")
    if sections.header_size != 64:
        return known("dump-corrupt", f"Its section headers claim {sections.header_size} bytes each, not 64.")
    if size < (whole := table_at + 64 * max(sections.claimed, 1)):
        missing = f"{counted(whole - size, 'byte')} ({100 * (whole - size) / whole:.3g}%)"
        return known(
            "dump-truncated", f"{has} of {'' if sections.claimed else 'at least '}{whole:,}: {missing} are missing."
        )
    if sections.claimed > MOST_SECTIONS:
        return known("dump-corrupt", f"It claims {sections.claimed:,} sections. The limit is {MOST_SECTIONS:,}.")
    if not any(sections.read(table_at + 64 * max(sections.claimed - 1, 0), 64)):
        return known("dump-truncated", f"{has}, but it ends in zeros where its table of sections should be.")
    return None


def _damaged(sections: Sections) -> Finding | None:
    outside = np.flatnonzero(~sections.whole & (sections.kinds >= Kind.MANAGED))
    beyond = sections.headers[outside]
    end = max((int(one["offset"]) + int(one["size"]) for one in beyond[-1000:]), default=0)
    missing = size_in_words(max(0, end - sections.size))
    short = f"The file ends {missing} before the end of {counted(len(outside), 'section')}."
    if not np.isin(beyond["kind"], _MEMORY).all():
        return known("dump-truncated", short)
    for kind in LAYOUTS:
        if len(unsound := sections.unsound(kind)):
            header = sections.headers[unsound[0]]
            rows = f"{header['size']:,} bytes in rows of {header['row_size']:,}"
            return known("dump-corrupt", f"Section {unsound[0]}, a {kind.name.lower()} table, claims {rows}.")
    devices = sections.table(Kind.DEVICE)
    if not len(devices):
        return known("dump-corrupt", "It has no table of devices.")
    if not (devices["sms"] * devices["warps"] * devices["lanes"]).any():
        return known("dump-corrupt", "Its table of devices describes no SM, warp or lane.")
    for kind, parent in (
        (Kind.SM, Kind.DEVICE),
        (Kind.BLOCK, Kind.SM),
        (Kind.WARP, Kind.BLOCK),
        (Kind.LANE, Kind.WARP),
    ):
        if not np.isin(sections.headers["link"][sections.of(kind)], sections.of(parent)).all():
            orphan = f"A {kind.name.lower()} table belongs to no {parent.name.lower()}, so threads may be missing."
            return known("dump-corrupt", orphan, severity=Severity.WARNING)
    return known("dump-memory-missing", short) if len(outside) else None


def needs(sections: Sections, remote: bool) -> Needs:
    abi = max(
        (bytes(sections.data(index, 8, 1)) for index in sections.of(Kind.RELOCATED_CUBIN)[:4].tolist()), default=b""
    )
    sms = sections.table(Kind.SM)
    codes, exited = set(sms["exception"].tolist()), False
    tables = np.concatenate([sections.of(Kind.BLOCK), sections.of(Kind.WARP)])
    if not remote or np.count_nonzero(sections.headers["size"][tables]) <= REMOTE_TABLES:
        warps = sections.table(Kind.WARP)
        faulted = np.flatnonzero(warps["has_error_pc"]).tolist()
        exited = any(codes) and not faulted
        for row in faulted[:1]:
            lanes = sections.children(Kind.LANE, warps.section(row)).get(int(warps.row[row]))
            codes |= set(Table(sections, Kind.LANE, np.array([lanes]))["exception"].tolist()) if lanes else set()
    return Needs(abi[0] if abi else 0, max(codes - {0xFFFFFFFF}, default=0), exited)
