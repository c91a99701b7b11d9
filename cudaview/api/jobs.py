"""Reads the flight records of a job's ranks, and finds the process that wrote each dump."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from cudaview.api.inputs import Input, Inputs, Kind
from cudaview.errors import UnreadableInput
from cudaview.logs import flight
from cudaview.machine.base import FileInfo, Machine
from cudaview.model.hosts import FlightRecord, HostProcess


def recorded(inputs: Inputs) -> list[HostProcess]:
    """Reads the flight records of the latest run, since ranks of different runs would seem to wait for each other."""
    found: list[tuple[str, HostProcess]] = []  # each with its folder
    for file in sorted(inputs.of(Kind.RECORD), key=lambda file: file.modified):
        with inputs.reading(file.path, must=file.named):
            found.append((posixpath.dirname(file.path) or ".", _recorded(file)))
    latest: dict[int | None, str] = {}  # the folder of each rank. A pickle and its JSON are one record.
    outdated: dict[str, str] = {}
    for folder, process in found:
        if latest.setdefault(process.rank, folder) != folder:
            outdated[latest[process.rank]], latest[process.rank] = folder, folder
    for old, new in outdated.items():
        inputs.unread.append(UnreadableInput(old, f"its flight records are left out, since {new} has later ones"))
    return [process for folder, process in found if folder not in outdated]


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
