"""Reads the flight records of a job's ranks, and finds the process that wrote each dump."""

from __future__ import annotations

import contextlib
import gc
import os
import posixpath
import re
import sys
import threading
from collections.abc import Iterable, Sequence

from cudaview.analysis.jobs.stale import stale
from cudaview.api.inputs import Input, Inputs, Kind, read_ahead
from cudaview.errors import CudaviewError, UnreadableInput
from cudaview.logs import flight
from cudaview.machine.base import FileInfo, Machine
from cudaview.machine.local import LocalMachine
from cudaview.model.hosts import FlightRecord, HostProcess
from cudaview.model.times import Stamp
from cudaview.text import time_in_words

_WORTH_FORKING, _MOST_WORKERS = 32, 4


def recorded(inputs: Inputs, span: Sequence[Stamp] = ()) -> list[HostProcess]:
    """Reads the flight records of the latest run, since ranks of different runs would seem to wait for each other."""
    files, by_path = sorted(inputs.of(Kind.RECORD), key=lambda file: file.modified), dict[str, HostProcess]()
    for file, process in zip(files, _all_recorded(files), strict=True):
        with inputs.reading(file.path, must=file.named):
            by_path[file.path] = process or _recorded(file)
    for path, time in stale(by_path, span).items():
        inputs.unread.append(
            UnreadableInput(path, f"it is of an earlier run: its last collective is from {time_in_words(str(time))}")
        )
        del by_path[path]
    found = [(posixpath.dirname(path) or ".", process) for path, process in by_path.items()]  # each with its folder
    latest: dict[int | None, str] = {}  # the folder of each rank. A pickle and its JSON are one record.
    outdated: dict[str, str] = {}
    for folder, process in found:
        if latest.setdefault(process.rank, folder) != folder:
            outdated[latest[process.rank]], latest[process.rank] = folder, folder
    for old, new in outdated.items():
        inputs.unread.append(UnreadableInput(old, f"its flight records are left out, since {new} has later ones"))
    return [process for folder, process in found if folder not in outdated]


def _all_recorded(files: Sequence[Input]) -> Iterable[HostProcess | None]:
    """Reads many local records on several cores. It gives None for one that is left to the caller, errors and all."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    if len(files) < _WORTH_FORKING or not can_fork or any(file.machine.name for file in files):
        read_ahead(files)
        return [None] * len(files)
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(min(_MOST_WORKERS, len(os.sched_getaffinity(0))), get_context("fork"), gc.disable) as pool:
        return list(pool.map(_recorded_here, [(file.path, file.stored, file.modified) for file in files], chunksize=8))


def _recorded_here(file: tuple[str, str, float]) -> HostProcess | None:
    path, stored, modified = file
    with contextlib.suppress(CudaviewError):
        return _recorded(Input(path, Kind.RECORD, False, LocalMachine(), stored, None, modified))
    return None


def _recorded(file: Input) -> HostProcess:
    rank = flight.rank_in_name(posixpath.basename(file.path))
    if rank is None:
        raise UnreadableInput(file.path, "it is a flight record, and only its name can tell its rank. End it in that")
    return HostProcess(rank=rank, record=flight.read(file.contents(flight.LARGEST), file.path, file.modified))


def writers_of(dumps: Sequence[str], processes: Sequence[HostProcess]) -> dict[str, HostProcess]:
    """The process that wrote each dump, where `catch` has kept its stack. Its name has the host and the id."""
    by_name = {f"core.{process.host}.{process.pid}": process for process in processes if not process.sampled}
    names = {path: re.sub(r"(\.rank\d+)?(\.(gz|zst|xz|bz2))?$", "", posixpath.basename(path)) for path in dumps}
    return {path: by_name[name] for path, name in names.items() if name in by_name}


def read_record(machine: Machine, path: str, info: FileInfo) -> FlightRecord:
    file = Input(path, Kind.RECORD, True, machine, path, info.size)
    return flight.read(file.contents(flight.LARGEST), path, info.modified)
