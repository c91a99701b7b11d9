"""The report of NCCL's RAS, as text or as JSON. A rank in it counts within its communicator."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import structs

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.hosts import HostProcess, Launched
from cudaview.model.logs import Log, Origin, Unread
from cudaview.model.logs.looks import RasReport

_SUMMARY = re.compile(r"\s*(?:\d{1,9} +){4}(\d{1,9})\s*$")
_GROUP = re.compile(r"\s*\d{1,9} +\d{1,9} +\d{1,9} +[\d-]{1,20} +(\d{1,9}) +\d{1,9} +[A-Z]")
_HEADING = re.compile(r"#(\d{1,9})-\d{1,9} \((\w{1,20})\) ([A-Z]{1,12})|^\s*(DEAD|INCOMPLETE)\s*$|considered dead")
_DIFFERENT = re.compile(r"have different (?:(\w{1,40}) operation counts|status)")
_COUNT = re.compile(
    r"(?:(\d{1,9}) ranks?|Rank \d{1,9}) ha(?:s|ve) (?:launched up to operation (\d{1,20})|not launched any operations)"
)
_PROCESS = re.compile(r"(?:Rank (\d{1,9}) .{0,200}? )?[Pp]rocess (\d{1,9}) on node ([\w.:-]{1,100})")
_REACH = 1 << 11


class _Rank(msgspec.Struct):
    rank: int | None
    host: str = ""
    pid: int = 0
    collective_counts: dict[str, int] = {}


class _Communicator(msgspec.Struct):
    hash: str
    size: int
    ranks: list[_Rank] = []
    missing_ranks: list[_Rank] = []


class _Json(msgspec.Struct):
    communicators: list[_Communicator]


class _Named(NamedTuple):
    rank: _Rank
    launched: int | None  # None if it did not answer


@dataclass
class _Counts:
    """One kind of collective in one communicator."""

    communicator: str
    size: int
    operation: str = ""
    ranks_at: Counter[int] = field(default_factory=Counter)
    named: list[_Named] = field(default_factory=list)


class Ras(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._start_again(0)

    def _start_again(self, at: int) -> None:
        self._at, self._gpus, self._group_sizes = at, 0, list[int]()
        self._sections: list[_Counts] = []
        self._count: int | None = None
        self._takes_processes = False

    def take(self, piece: Piece) -> None:
        text = piece.text[:1000]
        if '"nccl_version"' in text:
            return self._take_json(piece)
        if "(total)" in text and "per process" in text:  # only the last report counts
            self._start_again(piece.at)
        elif not self._gpus and (summary := _SUMMARY.match(text)):
            self._gpus = int(summary[1])
        elif group := _GROUP.match(text):
            self._group_sizes.append(int(group[1]))
        elif heading := _HEADING.search(text):
            sizes = self._group_sizes[int(heading[1]) :] if heading[1] else []
            self._sections.append(_Counts(heading[2] or "", next(iter(sizes), 0)))
            self._count, self._takes_processes = None, heading[3] in (None, "INCOMPLETE")
        elif not (self._sections and self._take_detail(text, self._sections[-1])):
            return None
        self.listens_until = piece.at + _REACH
        return None

    def _take_detail(self, text: str, section: _Counts) -> bool:
        if different := _DIFFERENT.search(text):
            operation = "" if different[1] in (None, "collective") else different[1]
            self._sections.append(_Counts(section.communicator, section.size, operation))
            self._takes_processes = False
        if count := _COUNT.search(text):
            self._count, self._takes_processes = int(count[2] or 0), True
            section.ranks_at[self._count] += int(count[1] or 1)
        if (process := _PROCESS.search(text)) and self._takes_processes:
            rank = _Rank(int(process[1]) if process[1] else None, process[3], int(process[2]))
            section.named.append(_Named(rank, self._count))
        return bool(different or count or process)

    def _take_json(self, piece: Piece) -> None:
        text = self.window.text
        start = text.rfind(b"{", 0, text.find(b'"nccl_version"', piece.at - self.window.offset))
        is_one_line = text[start + 1 : start + 2] != b"\n"
        end = self.window.end_of(start) if is_one_line else text.find(b"\n}", start) + 2
        try:
            communicators = msgspec.json.decode(text[start:end], type=_Json).communicators
        except msgspec.DecodeError:
            self.log.add(Unread("NCCL's RAS", piece.text[:200], is_partial=True), Origin(), piece.at)
            return
        self._start_again(piece.at)
        self._gpus = max((each.size for each in communicators), default=0)
        for each in communicators:
            self._sections.append(
                _Counts(each.hash, each.size, named=[_Named(rank, None) for rank in each.missing_ranks])
            )
            for operation in dict.fromkeys(name for rank in each.ranks for name in rank.collective_counts):
                named = [_Named(rank, rank.collective_counts.get(operation, 0)) for rank in each.ranks]
                self._sections.append(
                    _Counts(each.hash, each.size, operation, Counter(n or 0 for _, n in named), named)
                )

    def finish(self) -> None:
        processes: dict[tuple[str, int], HostProcess] = {}
        for section in self._sections:
            most = max(section.ranks_at, default=0)
            for rank, count in section.named:
                if count is not None and len(section.ranks_at) < 2:
                    continue
                process = processes.get((rank.host, rank.pid), HostProcess(rank.host, rank.pid))
                if self._gpus and section.size == self._gpus:
                    process = structs.replace(process, rank=rank.rank)
                if count is None:
                    process = structs.replace(process, is_silent=True)
                else:
                    launched = Launched(section.communicator, section.operation, count, most, section.ranks_at[most])
                    process = structs.replace(process, launched=(*process.launched, launched))
                processes[rank.host, rank.pid] = process
        if self._gpus or processes:
            self.log.add(RasReport(tuple(processes.values()), self._gpus), Origin(), self._at)
