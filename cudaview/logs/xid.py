"""The kernel log's Xid lines, grouped into incidents."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.logs.times import time_in
from cudaview.model.logs import MOST_RECORDS, Log, Origin, Unread
from cudaview.model.logs.tools import GpuLost, XidIncident, XidLine
from cudaview.model.times import Stamp

_ANCHOR = "NVRM: Xid "
_LINE = re.compile(
    r"\((?:PCI:)?(?P<gpu>[0-9a-fA-F:.]{5,16})[^)]{0,40}\): (?P<code>\d{1,4}),? ?"
    r"(?:pid=(?P<pid>\d{1,9})?[^,]{0,12}, )?(?:name=(?P<program>[^,]{0,40}), )?"
)
_REASON = re.compile(
    r"Warp Exception on \([^)]{0,40}\): ((?:[A-Z]\w{1,30} ?){1,5})|\b(FAULT_\w{1,40} ACCESS_TYPE_\w{1,40})"
    r"|\b(Non-?fatal) |recovery action changed from [^)]{1,40}\) to 0x\w{1,8} \(([^)]{1,40})\)"
)
_ADDRESS = re.compile(r"faulted @ 0x([0-9a-f]{1,8})_([0-9a-f]{8})")
_CAUSED_BY = re.compile(r"caused by previous Xid (\d{1,4})")
_LOST = re.compile(r"fallen off the bus|GPU lost from the bus")
_GAP = 10  # seconds of quiet that end an incident
_MOST_REASONS = 3
_CHANNEL_STOPPED = 43  # it ends a burst of 13s


@dataclass
class _Incident:
    origin: Origin
    at: int
    time: float | None  # of its last line, by any clock
    began: Stamp | None
    lines: dict[int, XidLine] = field(default_factory=dict)
    pid: int | None = None
    program: str = ""


def _time(before: str) -> float | None:
    if stamp := time_in(before):
        return stamp.seconds
    if clocks := re.findall(r"(\d\d):(\d\d):(\d\d)", before):
        hours, minutes, seconds = map(int, clocks[-1])
        return hours * 3600 + minutes * 60 + seconds
    uptimes = re.findall(r"\[ {0,9}(\d{1,9}\.\d{1,9})\]", before)
    return float(uptimes[-1]) if uptimes else None


class Xids(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._open: dict[str, _Incident] = {}

    def take(self, piece: Piece) -> None:
        if piece.anchor != _ANCHOR:
            if "NVRM: " in piece.text and _LOST.search(piece.text):
                self.log.add(GpuLost(), piece.origin, piece.at, time=piece.time)
            return
        if not (match := _LINE.match(piece.text)):
            self.log.add(Unread("the kernel log", f"Xid {piece.text[:200]}"), piece.origin, piece.at)
            return
        gpu, code, time = match["gpu"], int(match["code"]), _time(piece.before)
        earlier = self._open.get(gpu)
        if earlier and time is not None and earlier.time is not None and abs(time - earlier.time) > _GAP:
            self._close(gpu)
        incident = self._open.setdefault(gpu, _Incident(piece.origin, piece.at, time, time_in(piece.before)))
        incident.time = time
        if match["pid"] and incident.pid is None:
            incident.pid, incident.program = int(match["pid"]), match["program"] or ""
        text = piece.text[match.end() : match.end() + 400]
        if cause := _CAUSED_BY.search(text):  # its own line may have left the kernel's buffer
            incident.lines.setdefault(int(cause[1]), XidLine(int(cause[1]), 0, (), None))
        incident.lines[code] = _with_text(incident.lines.get(code, XidLine(code, 0, (), None)), text)
        if code == _CHANNEL_STOPPED or len(self._open) > MOST_RECORDS:
            self._close(gpu)

    def _close(self, gpu: str) -> None:
        incident = self._open.pop(gpu)
        lines = tuple(incident.lines.values())
        day = incident.began and incident.began.clock.date()  # one of last week must not be counted with today's
        key = (gpu, day, incident.program, *((line.code, line.reasons) for line in lines))
        record, origin = XidIncident(gpu, lines, incident.pid, incident.program), incident.origin
        self.log.add(record, origin._replace(pid=incident.pid or 0), incident.at, key, incident.began)

    def finish(self) -> None:
        for gpu in list(self._open):
            self._close(gpu)


def _with_text(line: XidLine, text: str) -> XidLine:
    reasons, address = line.reasons, line.address
    if (match := _REASON.search(text)) and len(reasons) < _MOST_REASONS:
        reasons = tuple(dict.fromkeys((*reasons, "".join(match.groups("")).strip())))
    if address is None and (match := _ADDRESS.search(text)):
        address = int(match[1] + match[2], 16)
    return XidLine(line.code, line.times + 1, reasons, address)
