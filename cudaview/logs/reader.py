"""Searches a log for every family's cues at once, and hands only the lines that have one to the families."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from cudaview.logs.cues import CUES, SANITIZER
from cudaview.logs.family import Family
from cudaview.logs.lines import pieces
from cudaview.logs.nvlog import Nvlog
from cudaview.model.logs import Log, Origin
from cudaview.model.secrets import masked

_CUES = [cue.lower().encode() for cues in CUES.values() for cue in cues]
_OWNERS = [family for family, cues in CUES.items() for _ in cues]
_MOST_FOR_SIMD = 64  # the library is several times faster for so many strings, if it need only find the leftmost

_IN_LINES = BytesAhoCorasick(_CUES)
_IN_BLOCKS = [
    BytesAhoCorasick(sorted(_CUES)[first : first + _MOST_FOR_SIMD], MatchKind.LeftmostFirst)
    for first in range(0, len(_CUES), _MOST_FOR_SIMD)
]


def read(blocks: Iterable[bytes]) -> Log:
    """Reads the records of one log, from the blocks that `stream.blocks` gives."""
    reader = _Reader()
    for block in blocks:
        reader.take(block)
    return reader.finish()


def _cue_offsets(block: bytes) -> list[int]:
    lower = block.lower()
    return sorted([start for search in _IN_BLOCKS for _, start, _ in search.find_matches_as_indexes(lower)])


class _Reader:
    def __init__(self) -> None:
        self._log = Log()
        self._families: dict[str, Family] = {}
        self._nvlog = Nvlog()
        self._offset = 0  # of the block in the log
        self._listening_until = 0

    def take(self, block: bytes) -> None:
        if Nvlog.is_in(block):
            block = self._nvlog.take(block.decode(errors="replace")).encode()
        done = self._listen(block, 0)
        for cue_start in _cue_offsets(block):
            if cue_start >= done:
                done = self._take_from(block, block.rfind(b"\n", done, cue_start) + 1 or done)
        self._offset += len(block)

    def _take_from(self, block: bytes, start: int) -> int:
        """Takes the line at `start`, which has a cue, and those that belong with it. Gives their end."""
        sanitizer = self._families.get(SANITIZER)
        end = sanitizer.take_whole_records(block, start, self._offset) if sanitizer else start
        return end if end > start else self._listen(block, self._take_line(block, start))

    def _listen(self, block: bytes, start: int) -> int:
        while start < len(block) and self._offset + start < self._listening_until:
            start = self._take_line(block, start)
        return start

    def _take_line(self, block: bytes, start: int) -> int:
        """Hands one line to the families that want it, and gives the start of the next."""
        end = block.find(b"\n", start) + 1 or len(block)
        line, at = block[start:end].removesuffix(b"\n"), self._offset + start
        cued = {_OWNERS[cue] for cue, _, _ in _IN_LINES.find_matches_as_indexes(line.lower(), overlapping=True)}
        for name in sorted(cued - self._families.keys()):
            self._families[name] = pkgutil.resolve_name(name)(self._log)
        families = [family for name, family in self._families.items() if name in cued or at < family.listens_until]
        # A secret is masked before a family cuts its line, since the stump would no longer look like one.
        for piece in pieces(masked(line.decode(errors="replace")), at):
            for family in families:
                family.take(piece)
        self._listening_until = max([family.listens_until for family in families], default=0)
        return end

    def finish(self) -> Log:
        for family in self._families.values():
            family.finish()
        if self._nvlog.records:
            self._log.add(self._nvlog.summary(), Origin(), 0)
        return self._log
