"""What launchers, schedulers, shells and the kernel print when a process ends."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cudaview.logs.lines import Piece
from cudaview.logs.times import time_in
from cudaview.model.logs import Log, Origin
from cudaview.model.logs.programs import SIGNALS, Ending, ProcessEnded

_DESCRIBED = {
    "Hangup": 1,
    "Illegal instruction": 4,
    "Aborted": 6,
    "Bus error": 7,
    "Floating point exception": 8,
    "Killed": 9,
    "Segmentation fault": 11,
    "Terminated": 15,
}
_NUMBERS = _DESCRIBED | {name: number for number, name in SIGNALS.items()} | {"segfault": 11, "general protection": 11}
_PARTS = {  # what <NAME> stands for in a pattern
    "DESCRIBED": f"(?P<signal>{'|'.join(_DESCRIBED)})",
    "SIGNAL": r"(?:Signals\.)?(?P<signal>\d{1,2}\b|SIG[A-Z]{2,6})",
    "STATUS": r"(?P<status>-?[1-9]\d{0,2})\b",
    "PID": r"(?P<pid>\d{1,9})",
    "HOST": r"(?P<host>[\w.-]{1,100})",
    "RANK": r"(?P<rank>\d{1,9})",
    "CANCELLED": r"\*\*\* (?:JOB|STEP) (?P<name>\d{1,12})\S{0,20} "
    r"(?:ON (?P<host>[\w.-]{1,100}) )?CANCELLED AT \S{1,30}",
}
_TABLE_START = re.compile(r"Root Cause \(first observed failure\)")
_TABLE_ROW = re.compile(
    r"time {1,9}: (?P<time>\S{19})|host {1,9}: (?P<host>[\w.-]{1,100})|rank {1,9}: (?P<rank>\d{1,9}) \(local_rank: "
    r"(?P<local>\d{1,9})|exitcode {1,9}: (?P<status>-?\d{1,3})(?: \(pid: (?P<pid>\d{1,9}))?"
)


class Ended(NamedTuple):
    record: ProcessEnded
    origin: Origin  # with the host, the id and the rank of the process that ended, where they are named


@cache
def _rows() -> list[list[str]]:
    """Gives the rows of endings.tsv. The first that matches counts, and one is tried only on a line with its word."""
    return [row.split("\t") for row in Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()[1:]]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"(?<!\?P)<([A-Z]+)>", lambda part: _PARTS[part[1]], pattern))


def ending(text: str, origin: Origin) -> Ended | None:
    for word, kind, pattern in _rows():
        if word in text and (match := _compiled(pattern).search(text, 0, 4000)):
            return _ended(Ending[kind], {name: value for name, value in match.groupdict().items() if value}, origin)
    return None


def _ended(kind: Ending, said: dict[str, str], origin: Origin) -> Ended:
    number = int(said.get("status", 0))
    if signal := said.get("signal"):
        number = -(int(signal) if signal.isdigit() else _NUMBERS.get(signal, 0))
    record = ProcessEnded(
        Ending.SIGNAL if kind is Ending.STATUS and number < 0 else kind,
        abs(number),
        int(said["local"]) if "local" in said else None,
        said.get("name", ""),
        said.get("library", ""),
        int(said.get("launcher", 0)) if "last" in said else None,
        is_of_kernel="kernel" in said,
    )
    if "rank" in said:
        origin = Origin(f"[rank{said['rank']}]:", int(said["rank"]))
    return Ended(record, origin._replace(host=said.get("host", origin.host), pid=int(said.get("pid", 0))))


class TorchrunSummary:
    """Reads the table with which torchrun ends. Only there does it give the failed worker's rank in the job."""

    def __init__(self) -> None:
        self._said: dict[str, str] | None = None
        self.is_whole = False

    def take(self, piece: Piece, log: Log) -> bool:
        start = _TABLE_START.search(piece.text)
        if start:
            self._said = {"last": "table"}
        if self._said is None:
            return False
        rows = list(_TABLE_ROW.finditer(piece.text, start.end() if start else 0))
        self._said |= {name: value for row in reversed(rows) for name, value in row.groupdict().items() if value}
        if "rank" in self._said and "status" in self._said:
            record, origin = _ended(Ending.STATUS, self._said, Origin())
            log.add(record, origin, piece.at, time=time_in(self._said.get("time", "")))
            self._said, self.is_whole = None, True
        return bool(start or rows)
