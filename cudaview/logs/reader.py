"""Searches a log for every family's cues at once, and hands only the lines that have one to the families."""

from __future__ import annotations

import pkgutil
import re
from collections import deque
from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick

from cudaview.logs import runs
from cudaview.logs.cues import ASSERTS, CUES, LATE_CUES, PROGRAMS, SANITIZER, SETUP
from cudaview.logs.family import Family
from cudaview.logs.floods import Flood
from cudaview.logs.lines import pieces
from cudaview.logs.nvlog import Nvlog
from cudaview.logs.progress import Series
from cudaview.logs.tail import tail_of
from cudaview.logs.window import Window, searcher
from cudaview.model.logs import Log, Origin
from cudaview.model.logs.programs import Began
from cudaview.model.secrets import masked

_END = 1 << 17  # bytes at each end of a log that are read with every cue
_MOST_PARTS = 1 << 14
_MOST_FOR_SIMD = 64  # the library is several times faster for so many strings, if it need only find the leftmost
_RUNS = "runs"  # stands for a family, among the owners of cues
_NUMBER_MATTERS = re.compile(
    rb"(?i)(?:error|failure|code|status|signal|returned)\W{1,4}\d{1,3}(?![\d:-])|\] Call to cu"
)

_ANYWHERE = [(cue.lower(), family) for family, cues in {**CUES, _RUNS: runs.BANNERS}.items() for cue in cues]
_LATE = [(cue.lower(), family) for family, cues in LATE_CUES.items() for cue in cues]
_OWNERS = [family for _, family in (*_ANYWHERE, *_LATE)]
_IN_LINES = BytesAhoCorasick([cue.encode() for cue, _ in (*_ANYWHERE, *_LATE)])


def _searchers(cues: list[tuple[str, str]]) -> list[BytesAhoCorasick]:
    words = sorted({cue for cue, _ in cues})
    return [searcher(words[first : first + _MOST_FOR_SIMD]) for first in range(0, len(words), _MOST_FOR_SIMD)]


_IN_BLOCKS, _AT_THE_ENDS = _searchers(_ANYWHERE), _searchers([*_ANYWHERE, *_LATE])


def read(blocks: Iterable[bytes]) -> Log:
    """Reads the records of a log's last run, from the blocks that `stream.blocks` gives."""
    reader, waiting, size = _Reader(), deque[bytes](), 0
    for block in blocks:
        waiting.append(block)
        size += len(block)
        while size - len(waiting[0]) >= _END:
            size -= len(waiting[0])
            reader.take(waiting.popleft(), is_last=False)
    reader.take(b"".join(waiting), is_last=True)
    return reader.finish()


def _cue_offsets(block: bytes, searchers: list[BytesAhoCorasick] = _IN_BLOCKS) -> list[int]:
    lower = block.lower()
    return [start for search in searchers for _, start, _ in search.find_matches_as_indexes(lower)]


def _owners(line: bytes) -> set[str]:
    return {_OWNERS[cue] for cue, _, _ in _IN_LINES.find_matches_as_indexes(line.lower(), overlapping=True)}


def _numbers_matter(line: bytes) -> bool:
    """Whether a line may say something new though only its digits differ from an earlier one's."""
    return bool(_owners(line) - {PROGRAMS, SETUP} or _NUMBER_MATTERS.search(line))


class _Reader:
    def __init__(self) -> None:
        self._log = Log()
        self._parts = [(0, self._log)]  # each with its offset
        self._families: dict[str, Family] = {}
        self._nvlog, self._series = Nvlog(), Series()
        self._flood = Flood(lambda text: bool(_cue_offsets(text)), _numbers_matter)
        self._head = self._window = Window()
        self._opening = b""
        self._listening_until = 0

    def take(self, block: bytes, is_last: bool) -> None:
        if Nvlog.is_in(block):
            block = self._nvlog.take(block.decode(errors="replace")).encode()
        self._window = window = self._window.followed_by(block)
        if not window.offset:
            self._head, first = window, window.text[:4096].lstrip().partition(b"\n")[0]
            self._opening = b"" if _owners(first) else runs.opening_of(first)
        self._series.take(window, is_last)
        if not is_last and self._flood.repeats(window.text):
            for family in self._families.values():
                family.skip()
            return
        offsets = _cue_offsets(window.text, _AT_THE_ENDS if is_last or window.offset < _END else _IN_BLOCKS)
        if self._opening:
            offsets += [opening.start() for opening in re.finditer(re.escape(self._opening), window.text)]
        done = self._listen(0)
        for cue_start in sorted(offsets):
            if cue_start >= done:
                done = self._take_from(max(done, window.start_of(cue_start)))
        if not is_last and window.offset >= _END:
            self._flood.was_read(window.text, len(offsets) if SANITIZER not in self._families else 0)

    def _take_from(self, start: int) -> int:
        """Takes the line at `start`, which has a cue, and those that belong with it. Gives their end."""
        for family in filter(None, map(self._families.get, (SANITIZER, ASSERTS))):
            if (end := family.take_whole_records(self._window.text, start, self._window.offset)) > start:
                return end
        return self._listen(self._take_line(start))

    def _listen(self, start: int) -> int:
        while start < len(self._window.text) and self._window.offset + start < self._listening_until:
            start = self._take_line(start)
        return start

    def _take_line(self, start: int) -> int:
        """Hands one line to the families that want it, and gives the start of the next."""
        window, end = self._window, self._window.end_of(start)
        line, at = window.text[start:end].removesuffix(b"\n"), window.offset + start
        cued = _owners(line)
        if at and (_RUNS in cued or (self._opening and self._opening in line)):
            self._may_begin(at, is_banner=_RUNS in cued)
        for name in sorted(cued - self._families.keys() - {_RUNS}):
            self._families[name] = pkgutil.resolve_name(name)(self._log)
        families = [family for name, family in self._families.items() if name in cued or at < family.listens_until]
        # A secret is masked before a family cuts its line, since the stump would no longer look like one.
        for piece in pieces(masked(line.decode(errors="replace")), at) if families else ():
            for family in families:
                family.window = window
                family.take(piece)
        self._listening_until = max([family.listens_until for family in families], default=0)
        if any(family.ends_a_part for family in families):
            self._cut(window.offset + end)
        return end

    def _may_begin(self, at: int, is_banner: bool) -> None:
        """Starts a run, if one has failed since the last start. Many ranks may print a first line, and some late."""
        if programs := self._families.get(PROGRAMS):
            programs.goes_on_in(self._log)
        since = next((number for number in reversed(range(len(self._parts))) if self._parts[number][1].of(Began)), 0)
        if any(runs.has_failed(part) for _, part in self._parts[since:]):
            self._cut(at)
            self._log.add(Began(), Origin(), at)
        elif not is_banner and at > self._parts[since][0] + len(self._opening) + 200 * bool(since):
            self._opening = b""

    def _cut(self, at: int) -> None:
        if len(self._parts) < _MOST_PARTS:
            self._log = Log()
            self._parts.append((at, self._log))
        self._families = {name: family for name, family in self._families.items() if family.goes_on_in(self._log)}

    def finish(self) -> Log:
        for family in self._families.values():
            family.finish()
        if len(self._parts) > 1 and runs.is_at_work_again(self._log, self._series.since(self._parts[-1][0])):
            self._log.add(Began(), Origin(), self._parts[-1][0])
        start, log = runs.last_run(self._parts)
        if self._nvlog.records:
            log.add(self._nvlog.summary(), Origin(), 0)
        head = self._window if start >= self._window.offset else self._head if not start else Window()
        log.tails[""] = tail_of(self._window, head.part(max(0, start - head.offset)), self._series, start)
        return log
