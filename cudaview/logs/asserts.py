"""Device asserts. The driver prints a line for each thread."""

from __future__ import annotations

import re
from functools import lru_cache

from cudaview.logs.family import Family
from cudaview.logs.lines import LONGEST_PIECE, TRIPLE, Piece, dim3, origin_of, split_tail
from cudaview.model.logs import Origin, Unread
from cudaview.model.logs.tools import DeviceAssert
from cudaview.model.program import Place

_ASSERT = re.compile(rf"block: \[({TRIPLE})\], thread: \[({TRIPLE})\] Assertion `")
_CUT = re.compile(r"block: \[\d{1,10},\d{1,10},\d{1,10}\], t")
_END = "` failed"
_LONGEST_EXPRESSION = 2000


class Asserts(Family):
    def take(self, piece: Piece) -> None:
        text, start = piece.text, 0
        for match in _ASSERT.finditer(text):
            end = text.find(_END, match.end(), match.end() + _LONGEST_EXPRESSION)
            place, origin = _place(text[max(start, match.start() - LONGEST_PIECE) : match.start()], piece.origin)
            expression = text[match.end() : end] if end >= 0 else ""
            failed = DeviceAssert(place, expression, dim3(match[1]), dim3(match[2]))
            trail = self.log.add(failed, origin, piece.at + match.start(), self._key(failed))
            trail.add_thread(failed.block, failed.thread)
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
