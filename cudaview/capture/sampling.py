"""Looks twice at the host's side of each rank of a running job, and asks for its flight record meanwhile."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from cudaview.analysis.jobs.stacks import has_moved
from cudaview.capture import records
from cudaview.errors import CudaviewError
from cudaview.machine import stacks
from cudaview.machine.base import FileInfo, Machine
from cudaview.machine.ranks import Rank
from cudaview.model.hosts import FlightRecord, HostProcess, Unread

GAP = 1.0  # seconds between two samples
_RECORD_PATIENCE = 6.0  # seconds


def sampled(
    machine: Machine, ranks: Sequence[Rank], read_record: records.Reader
) -> tuple[list[HostProcess], list[int]]:
    """Gives the ranks' processes, which go on running, and the ids of those that wrote no record when asked.

    Records come first, since a rank that is paused writes none.
    """
    asked = {rank.pid: files for rank in ranks if (files := _ask_for_record(machine, rank))}
    began = time.monotonic()
    first = one_sample(machine, ranks)
    time.sleep(max(0.0, began + GAP - time.monotonic()))
    second = one_sample(machine, ranks)
    kept = _records(machine, asked, read_record, began + _RECORD_PATIENCE)
    processes = [
        replace(now, moved=has_moved(before, now), record=kept.get(now.pid))
        for before, now in zip(first, second, strict=True)
    ]
    return processes, sorted(asked.keys() - kept.keys())


def one_sample(machine: Machine, ranks: Sequence[Rank]) -> list[HostProcess]:
    host = machine.text("/proc/sys/kernel/hostname").strip()

    def read(rank: Rank) -> HostProcess:
        process = HostProcess(host, rank.pid, rank.rank, sampled=True, collective=None if rank.has_cuda else "")
        process = stacks.read(machine, process, pausing=not rank.in_kernel)
        return replace(process, unread=Unread.IN_KERNEL) if rank.in_kernel and process.unread else process

    # More at once than there are processors would only make each pause longer.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(read, ranks))


def _ask_for_record(machine: Machine, rank: Rank) -> dict[str, FileInfo | None]:
    """Gives the files in which it may appear, as they are beforehand."""
    if rank.rank is None or records.PIPE not in rank.env:
        return {}
    paths = records.paths(rank.pid, rank.rank, rank.env)
    before = dict(zip(paths, machine.stat_all(paths), strict=True))
    return before if records.ask(machine, rank.pid, rank.rank, rank.env) else {}


def _records(
    machine: Machine, asked: dict[int, dict[str, FileInfo | None]], read: records.Reader, deadline: float
) -> dict[int, FlightRecord]:
    # A record is rewritten in place, so one that cannot be read may not be whole yet.
    found: dict[int, FlightRecord] = {}
    while True:
        for pid in asked.keys() - found.keys():
            for (path, before), now in zip(asked[pid].items(), machine.stat_all(list(asked[pid])), strict=True):
                if now and now != before:
                    with contextlib.suppress(CudaviewError, OSError):
                        found[pid] = read(machine, path, now)
        if len(found) == len(asked) or time.monotonic() > deadline:
            return found
        time.sleep(0.1)
