"""Device asserts. The driver prints a line for each thread."""

from __future__ import annotations

import re
from functools import lru_cache

from cudaview.logs.family import Family
from cudaview.logs.lines import LONGEST_PIECE, TRIPLE, Piece, dim3, origin_of, split_tail
from cudaview.model.logs import MOST_COORDINATES, Origin, Trail, Unread
from cudaview.model.logs.tools import DeviceAssert
from cudaview.model.program import Place

_ASSERT = re.compile(rf"block: \[({TRIPLE})\], thread: \[({TRIPLE})\] Assertion `")
_CUT = re.compile(r"block: \[\d{1,10},\d{1,10},\d{1,10}\], t")
_SEAT = re.compile(rb"block: \[\d{1,10},\d{1,10},\d{1,10}\], thread: \[\d{1,10},\d{1,10},\d{1,10}\]")
_BLOCKS, _THREADS = (re.compile(rb"%s: \[(\d+,\d+,\d+)\]" % name) for name in (b"block", b"thread"))
_FLOOD = 8  # lines
_END = "` failed"
_LONGEST_EXPRESSION = 2000


class Asserts(Family):
    _repeated: tuple[re.Pattern[bytes], Trail, Origin] | None = None  # more lines like the last

    def take_whole_records(self, block: bytes, start: int, offset: int) -> int:
        if not (self._repeated and (run := self._repeated[0].match(block, start))):
            return start
        _, trail, origin = self._repeated
        trail.add(origin, offset + start, run[0].count(b"\n"))
        for pattern, seen in ((_BLOCKS, trail.blocks), (_THREADS, trail.threads)):
            for triple in dict.fromkeys(pattern.findall(run[0])) if len(seen) < MOST_COORDINATES else ():
                seen.update([dim3(triple.decode())] * (len(seen) < MOST_COORDINATES))
        return run.end()

    def _expect_more(self, at: int, trail: Trail, origin: Origin) -> None:
        start = self.window.start_of(at - self.window.offset)
        parts = _SEAT.split(self.window.text[start : self.window.end_of(start)])
        if len(parts) == 2 and parts[1].endswith(b"\n") and len(parts[0]) < LONGEST_PIECE and trail.count > _FLOOD:
            self._repeated = re.compile(b"(?:%s)+" % _SEAT.pattern.join(map(re.escape, parts))), trail, origin

    def take(self, piece: Piece) -> None:
        text, start = piece.text, 0
        for match in _ASSERT.finditer(text):
            end = text.find(_END, match.end(), match.end() + _LONGEST_EXPRESSION)
            place, origin = _place(text[max(start, match.start() - LONGEST_PIECE) : match.start()], piece.origin)
            expression = text[match.end() : end] if end >= 0 else ""
            failed = DeviceAssert(place, expression, dim3(match[1]), dim3(match[2]))
            trail = self.log.add(failed, origin, piece.at + match.start(), self._key(failed))
            trail.add_thread(failed.block, failed.thread)
            if trail.count.bit_count() == 1:  # ever more seldom, since each line may have its own time
                self._expect_more(piece.at, trail, origin)
            start = end + len(f"{_END}.") if end >= 0 else match.end()
        if not start and _CUT.search(text) and not self.log.of(DeviceAssert):
            self.log.add(Unread("a device assert", text.strip()[:200], is_partial=True), piece.origin, piece.at)

    def _key(self, failed: DeviceAssert) -> object:
        """An assert whose start or end is cut off counts as a whole one that it matches."""
        if not (failed.expression and failed.place.line):
            for entry in self.log.of(DeviceAssert):
                if failed.place == entry.record.place or failed.expression == entry.record.expression:
                    failed = entry.record
                    break
        return failed.place.file_line, failed.expression


@lru_cache(256)
def _place(before: str, origin: Origin) -> tuple[Place, Origin]:
    """Reads `FILE:LINE: [FUNCTION: ]`. Where newlines were lost, the assert's own prefix stands in front of that."""
    lines = list(re.finditer(r":(\d{1,9}): ", before))
    if not lines:
        return Place(), origin
    line = lines[-1]
    head = before[: line.start()][-500:]
    # A path starts after a space or a progress bar, but Python also has names such as `<frozen runpy>`.
    file = head[head.rindex("<") :] if head.endswith(">") and "<" in head else re.split(r"[\s\]|]", head)[-1]
    function = before[line.end() :].removesuffix(": ").strip()
    glued = origin_of(split_tail(head.removesuffix(file)).next_prefix)
    place = Place(function="" if function == "unknown" else function, file=file, line=int(line[1]))
    return place, glued if glued.process else origin
