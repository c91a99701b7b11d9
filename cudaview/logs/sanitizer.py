"""compute-sanitizer and cuda-memcheck: gathers each process's lines into records, and counts equal records as one."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import NamedTuple

from cudaview.logs.family import Family
from cudaview.logs.lines import HEX, LONGEST_PIECE, TRIPLE, Piece, dim3, pieces
from cudaview.logs.sanitizer_records import DETAIL, OpenRecord, headline
from cudaview.model.logs import Log, Origin, Record, Trail
from cudaview.model.logs.tools import ApiFailure, Defect, LeakedBytes, SanitizerReport

_ANCHOR = "========="
_MOST_OPEN, _MOST_SHAPES = 4096, 256
_SIZED = (Defect.ACCESS, Defect.UNINITIALIZED_READ)

# A record whose lines are all together. What is not in `head`, `reason` or `rest` differs from thread to thread.
_TIME = r"\d{4}-\d\d-\d\d[T ][\d:.,]{8,20}Z? "  # as CI and Docker put in front of each line
_TIMES = re.compile(f"(?m)^{_TIME}".encode())
_NEXT = rf"(?(time){_TIME})(?P=prefix){_ANCHOR}"
_WHOLE_RECORD = re.compile(
    rf"(?P<time>{_TIME})?(?P<head>(?P<prefix>[^\n=]{{0,120}}(?:=\d{{1,9}}[^\n=]{{0,40}}){{0,2}}){_ANCHOR} "
    rf"(?:Invalid|Uninitialized|Program hit|Barrier error)[^\n]*\n(?:{_NEXT}  +at [^\n]*\n)?)"
    rf"(?:{_NEXT}  +by thread \((?P<thread>{TRIPLE})\) in block \((?P<block>{TRIPLE})\)\n)?"
    rf"(?:{_NEXT}  +(?:Address|Access at|Access to) (?P<address>{HEX})(?P<reason>[^\n]*)\n)?"
    rf"(?:{_NEXT}  +and is [^\n]*\n)?"
    rf"(?P<rest>(?:{_NEXT}   +[^ \n][^\n]*\n){{0,200}}){_NEXT} *\n".encode()
)


class _Counted(NamedTuple):
    """Where a record was counted."""

    trail: Trail
    origin: Origin


class Sanitizer(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._open: dict[Origin, OpenRecord] = {}
        self._shapes: dict[tuple[bytes, ...], _Counted] = {}
        self._closed: list[_Counted] | None = None
        self._leaked = 0
        self._is_sanitizers_log = False

    def take_whole_records(self, block: bytes, start: int, offset: int) -> int:
        """Takes the records from `start` on whose lines are together, and gives their end.

        A flood repeats a few records for thousands of threads. Each is parsed once, and is then known by its shape.
        """
        while match := _WHOLE_RECORD.match(block, start):
            shape = match.group("head", "reason", "rest")
            if match["time"]:
                shape = tuple(_TIMES.sub(b"", part or b"") for part in shape)
            known = self._shapes.get(shape)
            if not known:
                if match[0].count(b"\n") != match[0].count(_ANCHOR.encode()):  # newlines were lost
                    break
                self._learn(shape, match[0], offset + start)
            else:
                trail, origin = known
                if origin in self._open:
                    self._close(origin)
                trail.add(origin, offset + start)
                if match["thread"]:
                    trail.add_thread(dim3(match["block"].decode()), dim3(match["thread"].decode()))
                if match["address"]:
                    trail.add_address(int(match["address"], 16))
            start = match.end()
        return start

    def _learn(self, shape: tuple[bytes, ...], record: bytes, at: int) -> None:
        first, *others = (piece for line in record.decode(errors="replace").split("\n") for piece in pieces(line, at))
        self.take(first)
        closed: list[_Counted] = []
        self._closed = closed
        for piece in others:
            self.take(piece)
        self._closed = None
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes.clear()
        if len(closed) == 1 and len(record) < 4 * LONGEST_PIECE:
            self._shapes[shape] = closed[0]

    def take(self, piece: Piece) -> None:
        if piece.anchor != _ANCHOR:
            return
        raw, origin = piece.text[:LONGEST_PIECE], piece.origin
        text, record = raw.strip(), self._open.get(origin)
        if DETAIL.match(text) or (text and raw.startswith("    ") and not headline(text)):
            if not record and len(self._open) < _MOST_OPEN:
                record = self._open[origin] = OpenRecord(text, piece.at, lacks_start=True)
            if record:
                record.take(text)
            return
        self._close(origin)
        if text[:1].isalpha() and len(self._open) < _MOST_OPEN:
            match = headline(text)
            # Text that is indented and unknown is the program's, behind a blank record and a lost newline.
            if match or not raw.startswith("  "):
                self._open[origin] = OpenRecord(text, piece.at, match)

    def _close(self, origin: Origin, may_be_cut: bool = False) -> None:
        opened = self._open.pop(origin, None)
        if not opened or not (record := opened.closed()):
            return
        self._is_sanitizers_log = self._is_sanitizers_log or bool(opened.headline or opened.details)
        if not self._is_sanitizers_log:  # programs draw their own banners with nine equals signs
            return
        if isinstance(record, SanitizerReport) and record.defect in _SIZED and (may_be_cut or record.address is None):
            trail = self.log.add(record, origin, opened.at, _key(self._completed(record)))
        else:
            trail = self.log.add(record, origin, opened.at, _key(record))
        if isinstance(record, SanitizerReport):
            trail.add_thread(record.block, record.thread)
            if record.address is not None:
                trail.add_address(record.address)
            if record.defect is Defect.LEAK:
                self._leaked += record.size
        if self._closed is not None:
            self._closed.append(_Counted(trail, origin))

    def _completed(self, cut: SanitizerReport) -> SanitizerReport:
        """Finds an earlier record that begins as this one does, since a paste can end in the middle of one."""
        for entry in self.log.of(SanitizerReport):
            whole = entry.record
            same_head = (whole.defect, whole.verb, whole.space, whole.size) == (
                cut.defect,
                cut.verb,
                cut.space,
                cut.size,
            )
            if same_head and whole.stack[: len(cut.stack)] == cut.stack and cut.reason in ("", whole.reason):
                return whole
        return cut

    def finish(self) -> None:
        for origin in list(self._open):
            self._close(origin, may_be_cut=True)
        if self._leaked:
            self.log.add(LeakedBytes(self._leaked), Origin(), 0)


def _key(record: Record) -> Hashable:
    """Says which records count as equal: those that differ only in their thread, their address or their caller."""
    if isinstance(record, ApiFailure):
        return record.call, record.number, any("nccl" in frame.function + frame.library for frame in record.host)
    if not isinstance(record, SanitizerReport):
        return record
    if record.defect is Defect.RACE:
        return record.defect, frozenset(side.place for side in record.sides)
    if record.defect in (Defect.LEAK, Defect.UNINITIALIZED_COPY):
        return record.defect, record.headline, next((frame for frame in record.host if frame.line), None)
    size = record.size if record.defect in _SIZED else 0
    return record.defect, record.headline, record.verb, record.space, size, record.reason, record.stack
