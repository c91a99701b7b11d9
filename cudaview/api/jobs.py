"""Gathers the flight records and the saved reports of a job's ranks."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.jobs import SUBJECT, merging
from cudaview.api.inputs import Input, Inputs, Kind
from cudaview.errors import UnreadableInput
from cudaview.logs import flight
from cudaview.machine.base import FileInfo, Machine
from cudaview.model.hosts import FlightRecord, HostProcess
from cudaview.report.report import Report


class Job:
    def __init__(self, inputs: Inputs, reports: Sequence[Report]) -> None:
        self._reports = reports
        self._recorded: list[tuple[str, HostProcess]] = []  # each with its file
        for file in sorted(inputs.of(Kind.RECORD), key=lambda file: file.modified):
            with inputs.reading(file.path, must=file.named):
                self._add(file)
        self._keep_one_run(inputs)

    def _add(self, file: Input) -> None:
        rank = flight.rank_in_name(posixpath.basename(file.path))
        if rank is None:
            raise UnreadableInput(
                file.path, "it is a flight record, and only its name can tell its rank. End it in that"
            )
        record = flight.read(file.contents(flight.LARGEST), file.path, file.modified)
        self._recorded.append((file.path, HostProcess(rank=rank, record=record)))

    def _keep_one_run(self, inputs: Inputs) -> None:
        """Ranks of different runs would seem to wait for each other. A pickle and its JSON are one record."""
        latest: dict[int | None, str] = {}  # the folder of each rank
        outdated: dict[str, str] = {}
        for path, process in self._recorded:
            folder = posixpath.dirname(path) or "."
            if latest.setdefault(process.rank, folder) != folder:
                outdated[latest[process.rank]], latest[process.rank] = folder, folder
        for old, new in outdated.items():
            inputs.unread.append(UnreadableInput(old, f"its flight records are left out, since {new} has later ones"))
        self._recorded = [pair for pair in self._recorded if (posixpath.dirname(pair[0]) or ".") not in outdated]

    def reports(self) -> list[Report]:
        """The earliest first, and without what will be drawn again from the processes of all."""
        kept = []
        for report in sorted(self._reports, key=lambda report: report.time):
            findings = [finding for finding in report.findings if finding.subject != SUBJECT or not report.processes]
            kept.append(replace(report, findings=findings))
        return kept

    def processes(self, dumped: Sequence[HostProcess]) -> list[HostProcess]:
        """Gives all that is known of each process, from the reports, the dumps and the records."""
        in_reports = [process for report in self.reports() for process in report.processes]
        return merging.one_for_each_rank([*in_reports, *dumped, *(process for _, process in self._recorded)])

    def writers(self, dumps: Sequence[str]) -> dict[str, HostProcess]:
        return writers_of(dumps, [process for report in self._reports for process in report.processes])


def writers_of(dumps: Sequence[str], processes: Sequence[HostProcess]) -> dict[str, HostProcess]:
    """The process that wrote each dump, where `catch` has kept its stack. Its name has the host and the id."""
    by_name = {f"core.{process.host}.{process.pid}": process for process in processes if not process.sampled}
    names = {path: re.sub(r"(\.rank\d+)?(\.(gz|zst|xz|bz2))?$", "", posixpath.basename(path)) for path in dumps}
    return {path: by_name[name] for path, name in names.items() if name in by_name}


def read_record(machine: Machine, path: str, info: FileInfo) -> FlightRecord:
    file = Input(path, Kind.RECORD, True, machine, path, info.size)
    return flight.read(file.contents(flight.LARGEST), path, info.modified)
