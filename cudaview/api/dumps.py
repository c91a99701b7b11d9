"""Reports on dumps, local or remote."""

from __future__ import annotations

import errno
import gc
import os
import re
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from cudaview.analysis.diagnosis import glimpse, stages
from cudaview.analysis.hangs.spin import LEAST_GAP, compared
from cudaview.analysis.jobs.gpus import of_process
from cudaview.analysis.jobs.merging import outcome_of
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
from cudaview.model.findings import Diagnosis, Finding, errors
from cudaview.model.hosts import HostProcess
from cudaview.model.outcomes import worst
from cudaview.model.unread import UnreadInput
from cudaview.report.excerpts import Excerpts
from cudaview.report.report import Report
from cudaview.report.words import summary

_MOST_AT_ONCE = 8  # remote dumps, whose round trips overlap
_ORDERING = threading.Lock()
_AT_ONCE_HERE = 2  # more would only wait for Python's lock
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_LOSE_SOMETHING = (
    *("dump-truncated", "dump-empty", "dump-being-written", "dump-corrupt", "dump-memory-missing", "dump-no-space"),
    *("dump-host-core", "disassembly-failed", "link-lost"),
)
_PID_IN_NAME = re.compile(r"(?<=[._])[^._]+[._]\d{2,7}(?=$|[._])")  # with the host before it


class _Examined(NamedTuple):
    """What was learnt from one dump."""

    diagnosis: Diagnosis = Diagnosis()
    damage: Sequence[Finding] = ()
    cut: Finding | None = None  # why it could not be read to the end
    owner: Hashable = None  # equal for two dumps of one process
    time: float = 0  # the dump's own if it has one, since a copy loses the file's

    @property
    def is_whole(self) -> bool:
        return bool(self.diagnosis.census) and not self.cut and not errors(self.damage)

    def report(self, path: str, process: HostProcess) -> Report:
        gaps = (*self.diagnosis.gaps, *filter(None, [self.cut]))
        flaws = (flaw for flaw in (*self.damage, *gaps) if flaw.id in _LOSE_SOMETHING)
        found = of_process(replace(self.diagnosis, gaps=gaps), process, path, self.damage, self.is_whole)
        return Report(**vars(found), unread=[UnreadInput(path, summary(flaw)) for flaw in islice(flaws, 1)])


def read_dumps(machine: Machine, dumps: Sequence[Input], options: Options) -> list[Report]:
    """Gives a report for each process, the earliest first."""
    excerpts, earliest = Excerpts(machine), dict[str, tuple[float, int]]()

    def read(dump: Input, process: int) -> _Examined:
        def is_first(time: float, fault: Finding) -> bool:
            # Of the ranks that have one fault, the report tells only of the earliest.
            with _ORDERING:
                earliest[fault.key] = min(earliest.get(fault.key, (time, process)), (time, process))
                return earliest[fault.key] == (time, process)

        return _read(machine, dump, process, excerpts, options, is_first)

    if len(dumps) == 1:
        return [read(dumps[0], 0).report(dumps[0].path, _writer(dumps[0].path, options))]
    # The time in a dump's name is when its process started. The file's own orders the dumps of one second.
    earliest_first = sorted(dumps, key=lambda dump: dump.modified)
    at_once = _MOST_AT_ONCE if machine.name else _AT_ONCE_HERE
    examined: list[tuple[Input, _Examined]] = []
    with ThreadPoolExecutor(at_once) as pool:
        for first in range(0, len(dumps), at_once):
            batch = earliest_first[first : first + at_once]
            examined += zip(batch, pool.map(read, batch, range(first, first + at_once)), strict=True)
            # A dump's map and descriptor are held by cycles. Collecting during a reading would promote those.
            gc.collect(1)
    examined.sort(key=lambda pair: pair[1].time or pair[0].modified)
    reports = []
    for dump, result in _latest_of_each_process(examined, excerpts):
        report = result.report(dump.path, _writer(dump.path, options))
        reports.append(replace(report, findings=[replace(found, inputs=(dump.path,)) for found in report.findings]))
    return reports


def _latest_of_each_process(
    examined: Sequence[tuple[Input, _Examined]], excerpts: Excerpts
) -> list[tuple[Input, _Examined]]:
    # Of two snapshots of one process, the later is kept, with what the earlier adds to it.
    kept, latest = dict(enumerate(examined)), dict[Hashable, int]()
    for number, (dump, result) in enumerate(examined):
        if not result.is_whole or result.diagnosis.faults:
            continue
        _, before = examined[latest.setdefault(result.owner, number)]
        if result.time - before.time >= LEAST_GAP:
            both = compared(before.diagnosis, result.diagnosis, result.time - before.time)
            del kept[latest[result.owner]]
            kept[number] = (dump, result._replace(diagnosis=excerpts.added(both, dump.modified)))
            latest[result.owner] = number
    return list(kept.values())


def _read(
    machine: Machine,
    dump: Input,
    process: int,
    excerpts: Excerpts,
    options: Options,
    is_first: Callable[[float, Finding], bool],
) -> _Examined:
    # A broken dump gives its damage, and whatever can still be read.
    opened = ""
    try:
        opened, damage, sections = examine(dump.machine, dump.stored)
        if not sections:
            return _Examined(damage=damage)
        state = DumpState(GpuDump(sections, options.source_map, process, KernelFiles(machine)))
        time = state.dump.time or dump.modified
        result = _diagnosed(state, damage, excerpts, dump.modified, partial(is_first, time))._replace(time=time)
        if not result.is_whole or result.diagnosis.faults:
            return result
        pid = _PID_IN_NAME.search(os.path.basename(dump.path))
        owner = (state.contexts(), _writer(dump.path, options).rank, pid and pid[0])
        return result._replace(owner=owner)
    except (LinkLost, FileShrank) as error:
        return _Examined(cut=cut_short(error))
    except (OSError, MemoryError) as error:
        if isinstance(error, MemoryError) or error.errno in _SHORTAGES:
            why = os.strerror(getattr(error, "errno", errno.ENOMEM))
            raise CudaviewError(
                f"{dump.path} was not read: {why}. That is a limit here, and no flaw of the dump"
            ) from error
        unreadable = seen(facts.Unreadable(error.strerror or ""))
        return _Examined(cut=known("dump-corrupt", unreadable, advice=facts.CheckPermissions()))
    finally:
        remove_copy(dump.machine, dump.stored, opened)


def explain_state(
    path: str, state: DumpState, damage: Sequence[Finding], excerpts: Excerpts, written_at: float
) -> Report:
    report = _diagnosed(state, damage, excerpts, written_at).report(path, HostProcess())
    return replace(report, outcome=worst(map(outcome_of, report.processes)))


def _diagnosed(
    state: DumpState,
    damage: Sequence[Finding],
    excerpts: Excerpts,
    written_at: float,
    is_wanted: Callable[[Finding], bool] = bool,
) -> _Examined:
    # If the link drops or the file is cut on the way, it has what was known by then.
    diagnosis = Diagnosis()
    try:
        diagnosis = glimpse(state)
        _use_the_wait(state)
        for fuller in stages(state, is_wanted):
            diagnosis = fuller
        return _Examined(excerpts.added(diagnosis, written_at), damage)
    except (LinkLost, FileShrank) as error:
        return _Examined(diagnosis, damage, cut_short(error, in_part=bool(diagnosis.findings)))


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


def _writer(path: str, options: Options) -> HostProcess:
    """Gives the process that wrote a dump. A dump holds no rank, so if that is not known, only its name can tell."""
    writer, named = (
        options.writers.get(path, HostProcess()),
        re.search(r"(?i)rank[-_]?(\d{1,6})", os.path.basename(path)),
    )
    return structs.replace(writer, rank=int(named[1])) if named and writer.rank is None else writer
