"""What a program's own checks of its numbers print: Megatron's guard against NaN, and nccl-tests."""

from __future__ import annotations

import re
from itertools import islice

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.logs import Origin
from cudaview.model.logs.programs import BadResult

_GUARD = re.compile(r"found NaN in|[Uu]nexpected result (?:-?nan|-?inf|is (?:not )?reproducible)")
_PARTS = {
    "rank": re.compile(r"\b[Rr]ank (\d{1,9})\b"),
    "host": re.compile(r"\bnode:? ([\w.-]{1,64})"),
    "device": re.compile(r"\b[Dd]evice:? (\d{1,3})\b"),
    "step": re.compile(r"\biteration #?(\d{1,12})\b"),
}
_FAILED = re.compile(r"Out of bounds values : \d{1,12} FAILED")
# A size, and then for each of two placements a time, two bandwidths and the wrong values.
_ROW = re.compile(r"\s*(\d{1,20}) +\d{1,20} +\w{1,20} +\w{1,20} +-?\d{1,9}((?: +[\w./+-]{1,20}){8})\s*$")
_MOST_ROWS = 200


class Results(Family):
    def take(self, piece: Piece) -> None:
        text = piece.text[:2000]
        if _FAILED.search(text):
            self.log.add(self._first_wrong_row(piece.at), Origin(), piece.at)
        elif _GUARD.search(text):
            said = {name: match[1] for name, pattern in _PARTS.items() if (match := pattern.search(text))}
            if "rank" not in said:  # the guard's source, in a traceback
                return
            step, device = (int(said[name]) if name in said else None for name in ("step", "device"))
            is_repeatable = "not reproducible" not in text if "reproducible" in text else None
            origin = Origin(f"[rank{said['rank']}]:", int(said["rank"]), host=said.get("host", ""))
            self.log.add(BadResult(None, None, step, device, is_repeatable), origin, piece.at, time=piece.time)

    def _first_wrong_row(self, at: int) -> BadResult:
        window, first = self.window, BadResult(0)
        for line in map(window.line, islice(window.starts_backwards(at - window.offset), _MOST_ROWS)):
            if "#wrong" in line.text:
                break
            if row := _ROW.match(line.text):
                wrong = max((int(count) for count in row[2].split()[3::4] if count.isdigit()), default=0)
                first = BadResult(wrong, int(row[1])) if wrong else first
        return first
