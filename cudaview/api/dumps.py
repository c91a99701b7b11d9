"""Reports on dumps, local or remote."""

from __future__ import annotations

import errno
import gc
import os
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cudaview.analysis import groups
from cudaview.analysis.diagnosis import glimpse, stages
from cudaview.analysis.hangs import roles
from cudaview.analysis.hangs.spin import LEAST_GAP, compared
from cudaview.analysis.jobs import merging
from cudaview.analysis.jobs.kernels import work_of
from cudaview.api.inputs import Input
from cudaview.api.options import Options
from cudaview.catalogue import known, link_lost
from cudaview.dump.gpu import GpuDump
from cudaview.dump.state import DumpState
from cudaview.errors import CudaviewError, FileShrank, LinkLost
from cudaview.guard.dumps import examine, remove_copy
from cudaview.machine.base import Machine
from cudaview.machine.sources import KernelFiles
from cudaview.model.claims import seen
from cudaview.model.facts import dumps as facts
from cudaview.model.facts.hangs import AllWaiting, InCollective
from cudaview.model.findings import Diagnosis, Finding, errors, worst_first
from cudaview.model.hosts import HostProcess
from cudaview.model.unread import UnreadInput
from cudaview.report.excerpts import Excerpts
from cudaview.report.report import Report
from cudaview.report.words import summary

_MOST_AT_ONCE = 8  # remote dumps, whose round trips overlap
_AT_ONCE_HERE = 2  # more would only wait for Python's lock
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_LOSE_SOMETHING = (
    *("dump-truncated", "dump-empty", "dump-being-written", "dump-corrupt", "dump-memory-missing", "dump-no-space"),
    *("dump-host-core", "disassembly-failed", "link-lost"),
)
_PID_IN_NAME = re.compile(r"(?<=[._])[^._]+[._]\d{2,7}(?=$|[._])")  # with the host before it


class _Reading(NamedTuple):
    """What was learnt from one dump."""

    diagnosis: Diagnosis = Diagnosis()
    damage: Sequence[Finding] = ()
    cut: Finding | None = None  # why it could not be read to the end
    owner: Hashable = None  # equal for two dumps of one process
    time: float = 0  # the dump's own if it has one, since a copy loses the file's

    @property
    def is_whole(self) -> bool:
        return bool(self.diagnosis.census) and not self.cut and not errors(self.damage)

    def report(self, path: str) -> Report:
        diagnosis, notes = self.diagnosis, [self.cut] if self.cut else []
        hangs = diagnosis.hangs
        if errors(self.damage):  # absent threads may only have been lost, so nothing is concluded from their absence
            hangs = ()
        elif self.is_whole and not diagnosis.faults:
            notes.append(merging.no_exception(diagnosis))
            if notes[-1].fact(InCollective):  # which says as much
                hangs = tuple(finding for finding in hangs if not finding.fact(AllWaiting))
        others = (note for note in self.damage if note not in errors(self.damage))
        findings = (*errors(self.damage), *diagnosis.faults, *hangs, *diagnosis.gaps, *notes, *others)
        waits = diagnosis.waits if self.is_whole and not diagnosis.faults else ()
        flaws = [flaw for flaw in (*self.damage, *diagnosis.gaps, *notes) if flaw.id in _LOSE_SOMETHING]
        unread = [UnreadInput(path, summary(flaw)) for flaw in flaws[:1]]
        processes = [HostProcess(gpu=work_of(diagnosis, path))] if self.is_whole or diagnosis.faults else []
        threads = diagnosis.groups or ()
        return Report(worst_first(findings), threads, waits=waits or (), processes=processes, unread=unread)


def explain_dumps(machine: Machine, dumps: Sequence[Input], options: Options) -> Report:
    excerpts = Excerpts(machine)

    def read(dump: Input, process: int) -> _Reading:
        return _read(machine, dump, process, excerpts, options)

    if len(dumps) == 1:
        return _of_rank(read(dumps[0], 0).report(dumps[0].path), dumps[0].path, options)
    # The time in a dump's name is when its process started. The file's own orders the dumps of one second.
    earliest_first = sorted(dumps, key=lambda dump: dump.modified)
    at_once = _MOST_AT_ONCE if machine.name else _AT_ONCE_HERE
    readings: list[tuple[Input, _Reading]] = []
    with ThreadPoolExecutor(at_once) as pool:
        for first in range(0, len(dumps), at_once):
            batch = earliest_first[first : first + at_once]
            readings += zip(batch, pool.map(read, batch, range(first, first + at_once)), strict=True)
            # A dump's map and descriptor are held by cycles. Collecting during a reading would promote those.
            gc.collect(1)
    readings.sort(key=lambda pair: pair[1].time or pair[0].modified)
    reports = []
    for dump, reading in _latest_of_each_process(readings, excerpts):
        report = _of_rank(reading.report(dump.path), dump.path, options)
        reports.append(replace(report, findings=[replace(found, inputs=(dump.path,)) for found in report.findings]))
    processes = [process for report in reports for process in report.processes]
    return Report(
        merging.merged([report.findings for report in reports], processes),
        groups.merged([report.groups for report in reports]),
        waits=roles.across_ranks([report.waits for report in reports]),
        processes=processes,
        unread=[unread for report in reports for unread in report.unread],
    )


def _of_rank(report: Report, path: str, options: Options) -> Report:
    ranks = _ranks(path, options)
    findings = [replace(finding, ranks=ranks) for finding in report.findings]
    if path in options.writers:
        from cudaview.analysis.jobs.launches import with_stack

        findings = [with_stack(finding, options.writers[path]) for finding in findings]
    processes = [structs.replace(process, rank=next(iter(ranks), None)) for process in report.processes]
    waits = [replace(role, ranks=ranks) for role in report.waits]
    return replace(report, findings=findings, waits=waits, processes=processes)


def _latest_of_each_process(
    readings: Sequence[tuple[Input, _Reading]], excerpts: Excerpts
) -> list[tuple[Input, _Reading]]:
    """Of two snapshots of one process, the later is kept, with what the earlier adds to it."""
    kept, latest = dict(enumerate(readings)), dict[Hashable, int]()
    for number, (dump, reading) in enumerate(readings):
        if not reading.is_whole or reading.diagnosis.faults:
            continue
        _, before = readings[latest.setdefault(reading.owner, number)]
        if reading.time - before.time >= LEAST_GAP:
            both = compared(before.diagnosis, reading.diagnosis, reading.time - before.time)
            del kept[latest[reading.owner]]
            kept[number] = (dump, reading._replace(diagnosis=excerpts.added(both, dump.modified)))
            latest[reading.owner] = number
    return list(kept.values())


def _read(machine: Machine, dump: Input, process: int, excerpts: Excerpts, options: Options) -> _Reading:
    """A broken dump gives its damage, and whatever can still be read."""
    opened = ""
    try:
        opened, damage, sections = examine(dump.machine, dump.stored)
        if not sections:
            return _Reading(damage=damage)
        state = DumpState(GpuDump(sections, options.source_map, process, KernelFiles(machine)))
        time = state.dump.time or dump.modified
        reading = _diagnosed(state, damage, excerpts, dump.modified)._replace(time=time)
        if not reading.is_whole or reading.diagnosis.faults:
            return reading
        pid = _PID_IN_NAME.search(os.path.basename(dump.path))
        owner = (state.contexts(), _ranks(dump.path, options), pid and pid[0])
        return reading._replace(owner=owner)
    except (LinkLost, FileShrank) as error:
        return _Reading(cut=cut_short(error))
    except (OSError, MemoryError) as error:
        if isinstance(error, MemoryError) or error.errno in _SHORTAGES:
            why = os.strerror(getattr(error, "errno", errno.ENOMEM))
            raise CudaviewError(
                f"{dump.path} was not read: {why}. That is a limit here, and no flaw of the dump"
            ) from error
        unreadable = seen(facts.Unreadable(error.strerror or ""))
        return _Reading(cut=known("dump-corrupt", unreadable, advice=facts.CheckPermissions()))
    finally:
        remove_copy(dump.machine, dump.stored, opened)


def explain_state(
    path: str, state: DumpState, damage: Sequence[Finding], excerpts: Excerpts, written_at: float
) -> Report:
    return _diagnosed(state, damage, excerpts, written_at).report(path)


def _diagnosed(state: DumpState, damage: Sequence[Finding], excerpts: Excerpts, written_at: float) -> _Reading:
    """If the link drops or the file is cut on the way, it has what was known by then."""
    diagnosis = Diagnosis()
    try:
        diagnosis = glimpse(state)
        _use_the_wait(state)
        for fuller in stages(state):
            diagnosis = fuller
        return _Reading(excerpts.added(diagnosis, written_at), damage)
    except (LinkLost, FileShrank) as error:
        return _Reading(diagnosis, damage, cut_short(error, in_part=bool(diagnosis.findings)))


def _use_the_wait(state: DumpState) -> None:
    """Reads what needs no disassembly while nvdisasm runs."""
    state.threads()
    seats = [trap.seat for trap in state.traps()[:1] if trap.seat]
    for warp in state.warps(seats):
        if warp.kernel in state.kernels():
            state.arguments(warp.kernel)


def cut_short(error: LinkLost | FileShrank, in_part: bool = False) -> Finding:
    """The finding for a remote file that could not be read to the end."""
    if isinstance(error, LinkLost):
        finding = link_lost(str(error))
    else:
        finding = known("dump-truncated", seen(facts.Flawed(facts.Flaw.SHRANK)))
    return replace(finding, claims=(*finding.claims, seen(facts.ReadInPart()))) if in_part else finding


def _ranks(path: str, options: Options) -> tuple[int, ...]:
    """A dump holds no rank, so only its name can tell, or what is known of the process that wrote it."""
    if path in options.writers and (rank := options.writers[path].rank) is not None:
        return (rank,)
    named = re.search(r"(?i)rank[-_]?(\d{1,6})", os.path.basename(path))
    return (int(named[1]),) if named else ()
