"""The part of a log that is in memory, for whoever needs a line's number or its neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from cudaview.logs.lines import pieces
from cudaview.model.logs.tail import Line
from cudaview.model.secrets import masked

_LONGEST_LINE = 2000  # bytes that are looked at


def searcher(words: Iterable[str]) -> BytesAhoCorasick:
    """Finds any of some words, in text that has been made lower case."""
    return BytesAhoCorasick([word.lower().encode() for word in words], MatchKind.LeftmostFirst)


class Window:
    """Some whole lines. An `at` is an offset in the log, and a `start` or an `end` is one in `text`."""

    def __init__(self, stored: bytes = b"", offset: int = 0, first_number: int = 1) -> None:
        self.stored, self.offset, self._counted = stored, offset, (0, first_number)
        self.text = stored.replace(b"\r", b"\n")  # a progress bar starts its line again

    def followed_by(self, stored: bytes) -> Window:
        end = self.offset + len(self.stored)
        return Window(stored, end, self.number_at(end))

    def part(self, start: int) -> Window:
        """Gives the lines from `start` on."""
        return Window(self.stored[start:], self.offset + start, self.number_at(self.offset + start))

    def number_at(self, at: int) -> int:
        start, (known, number) = max(0, at - self.offset), self._counted
        between = self.stored.count(b"\n", min(start, known), max(start, known))
        self._counted = start, number + (between if start > known else -between)
        return self._counted[1]

    def start_of(self, position: int) -> int:
        return self.text.rfind(b"\n", 0, max(0, position)) + 1

    def end_of(self, position: int) -> int:
        """Gives the start of the next line."""
        return self.text.find(b"\n", position) + 1 or len(self.text)

    def raw(self, start: int) -> str:
        return self.text[start : min(self.end_of(start), start + _LONGEST_LINE)].decode(errors="replace").rstrip()

    def line(self, start: int) -> Line:
        at = self.offset + start
        if not (piece := next(pieces(masked(self.raw(start)), at), None)):
            return Line(self.number_at(at), at, "")
        return Line(self.number_at(at), at, piece.anchor + piece.text, piece.origin, piece.time)

    def starts_backwards(self, end: int | None = None) -> Iterator[int]:
        start = len(self.text) if end is None else end
        while start:
            yield (start := self.start_of(start - 1))

    def starts_from(self, start: int) -> Iterator[int]:
        while start < len(self.text):
            yield start
            start = self.end_of(start)

    def having(self, words: BytesAhoCorasick, reach: int) -> Iterator[int]:
        """Gives the start of each line among the last bytes that has one of some words, the last first."""
        base, start = max(0, len(self.text) - reach), len(self.text)
        for _, position, _ in reversed(words.find_matches_as_indexes(self.text[base:].lower())):
            if base + position < start:
                yield (start := self.start_of(base + position))
