"""The driver's progress lines, as it writes a dump."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cudaview.logs.family import Family
from cudaview.logs.lines import HEX, NUMBER, Piece, number
from cudaview.model.logs import MOST_PROCESSES, Log, Origin, Unread
from cudaview.model.logs.tools import DumpException, DumpProgress, DumpStage, KnownMessage, Seat

_ANCHOR = "coredump: "
_ROUTINE = re.compile(
    r"SMs? [\d/, -]|Device \d|Stack trace|Calculating|ELF file layout|Current working|Writing done|Finalizing"
    r"|\d{1,3}%|#\d|- "
)
_MOST_FRAMES = 64


@dataclass
class _Exception:
    code: int
    at: int
    where: dict[str, int] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    has_exited: bool = False


@dataclass
class _Dumps:
    """The dumps of one process, or of all those whose lines have no prefix."""

    at: int
    exception: _Exception | None = None
    path: str = ""
    memory: int = 0
    stage: DumpStage = DumpStage.COLLECTING
    has_content: bool = False
    started: int = 0
    finished: int = 0


class Coredump(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._dumps: dict[Origin, _Dumps] = {}

    def take(self, piece: Piece) -> None:
        if piece.anchor != _ANCHOR or len(self._dumps) > MOST_PROCESSES:
            return
        text, dumps = piece.text[:4000].strip(), self._dumps.setdefault(piece.origin, _Dumps(piece.at))
        if dumps.exception and _take_detail(dumps.exception, text):
            return
        if match := re.match(r"Detected an exception of type \w+ \((\d{1,10})\)", text):
            self._close_exception(piece.origin)
            dumps.exception, dumps.has_content = _Exception(int(match[1]), piece.at), True
        elif match := re.match(r"Writing ELF file to (\S+)", text):
            dumps.path, dumps.stage, dumps.has_content = match[1], DumpStage.STARTING, True
        elif match := re.match(rf"Writing out global memory \(({NUMBER})", text):
            dumps.memory, dumps.stage = number(match[1]), DumpStage.MEMORY
        elif text.startswith("Writing out"):
            dumps.stage = DumpStage.TABLES
        elif text.startswith("Starting GPU coredump"):
            dumps.started += 1
        elif text.startswith("All done"):
            dumps.finished += 1
            if dumps.path:
                self.log.add(DumpProgress(DumpStage.DONE, dumps.path, dumps.memory), piece.origin, piece.at)
        elif text.startswith("ERROR"):
            self.log.add(KnownMessage("coredump-path", text[:300]), piece.origin, piece.at, "coredump-path")
            dumps.finished += 1
        elif not _ROUTINE.match(text):
            self.log.add(Unread("the driver's dump", text[:200]), piece.origin, piece.at)

    def _close_exception(self, origin: Origin) -> None:
        from cudaview.binary.names import demangled

        if exception := self._dumps[origin].exception:
            where, functions = exception.where, tuple(map(demangled, exception.symbols))
            seat = Seat(where.get("Device"), where.get("SM"), where.get("Warp"))
            record = DumpException(exception.code, where.get("PC"), seat, functions, exception.has_exited)
            self.log.add(record, origin, exception.at, key=(exception.code, *functions[:1]))

    def finish(self) -> None:
        for origin, dumps in self._dumps.items():
            self._close_exception(origin)
            if dumps.finished < dumps.started or (dumps.has_content and not dumps.finished):
                self.log.add(DumpProgress(dumps.stage, dumps.path, dumps.memory), origin, dumps.at)


def _take_detail(exception: _Exception, text: str) -> bool:
    if match := re.match(rf"- (Device|SM|Warp|PC):? (?:({HEX})|(\d{{1,9}}))\b", text):
        exception.where[match[1]] = int(match[2], 16) if match[2] else int(match[3])
    elif text.startswith("- Warp") and "exited" in text:
        exception.has_exited = True
    elif (match := re.match(rf"#\d+\s+{HEX}\s+(\S+)", text)) and len(exception.symbols) < _MOST_FRAMES:
        exception.symbols.append(match[1])
    else:
        return False
    return True
