"""Searches a log for every family's cues at once, and hands only the lines that have one to the families."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ahocorasick_rs import BytesAhoCorasick

from cudaview.logs.asserts import Asserts
from cudaview.logs.coredump import Coredump
from cudaview.logs.family import Family
from cudaview.logs.lines import pieces
from cudaview.logs.nvlog import Nvlog
from cudaview.logs.raised import Raised
from cudaview.logs.sanitizer import Sanitizer
from cudaview.logs.transcript import Transcript
from cudaview.logs.xid import Xids
from cudaview.model.logs import Log, Origin

_FAMILIES: tuple[type[Family], ...] = (Sanitizer, Coredump, Xids, Asserts, Transcript, Raised)
_CUES = [(cue.encode(), family) for family in _FAMILIES for cue in family.CUES]


@cache
def _search() -> BytesAhoCorasick:
    return BytesAhoCorasick([cue for cue, _ in _CUES])


def read(blocks: Iterable[bytes]) -> Log:
    """Reads the records of one log, from the blocks that `stream.blocks` gives."""
    reader = _Reader()
    for block in blocks:
        reader.take(block)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._log = Log()
        self._sanitizer = Sanitizer(self._log)
        self._families = [self._sanitizer, *(family(self._log) for family in _FAMILIES if family is not Sanitizer)]
        self._nvlog = Nvlog()
        self._offset = 0  # of the block in the log
        self._listening_until = 0

    def take(self, block: bytes) -> None:
        if Nvlog.is_in(block):
            block = self._nvlog.take(block.decode(errors="replace")).encode()
        done = self._listen(block, 0)
        for _, cue_start, _ in _search().find_matches_as_indexes(block):
            if cue_start >= done:
                start = block.rfind(b"\n", done, cue_start) + 1 or done
                done = self._sanitizer.take_whole_records(block, start, self._offset)
                if done == start:
                    done = self._listen(block, self._take_line(block, start))
        self._offset += len(block)

    def _listen(self, block: bytes, start: int) -> int:
        while start < len(block) and self._offset + start < self._listening_until:
            start = self._take_line(block, start)
        return start

    def _take_line(self, block: bytes, start: int) -> int:
        """Hands one line to the families that want it, and gives the start of the next."""
        end = block.find(b"\n", start) + 1 or len(block)
        line, at = block[start:end].removesuffix(b"\n"), self._offset + start
        cued = {_CUES[cue][1] for cue, _, _ in _search().find_matches_as_indexes(line, overlapping=True)}
        families = [family for family in self._families if type(family) in cued or at < family.listens_until]
        for piece in pieces(line.decode(errors="replace"), at):
            for family in families:
                family.take(piece)
        self._listening_until = max((family.listens_until for family in families), default=0)
        return end

    def finish(self) -> Log:
        for family in self._families:
            family.finish()
        if self._nvlog.records:
            self._log.add(self._nvlog.summary(), Origin(), 0)
        return self._log
