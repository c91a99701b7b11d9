"""What a program or the console has printed."""

from __future__ import annotations

import codecs
from collections import deque
from itertools import islice

MOST_LINES = 10_000
LONGEST_LINE = 2_000


class Output:
    """The last lines of a stream, in bounded memory. Long lines are broken, and a carriage return rewrites its line."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=MOST_LINES)
        self._partial = ""
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self.finished_lines = 0  # including those no longer kept
        self.version = 0  # grows with every write

    def feed(self, data: bytes) -> None:
        self.write(self._decode(data))

    def write(self, text: str) -> None:
        *lines, partial = (self._partial + text).replace("\r\n", "\n").split("\n")
        if "\r" in text or max(map(len, lines), default=0) > LONGEST_LINE or self._partial.endswith("\r"):
            lines = [piece for line in lines for piece in _broken(_visible(line))]
        # A return at the very end may be half of a line ending.
        pending = "\r" if partial.endswith("\r") else ""
        *overflow, self._partial = _broken(_visible(partial) + pending)
        self._lines.extend(lines + overflow)
        self.finished_lines += len(lines) + len(overflow)
        self.version += 1

    def end_line(self) -> None:
        if self._partial:
            self.write("\n")

    @property
    def dropped(self) -> int:
        return self.finished_lines - len(self._lines)

    @property
    def partial(self) -> str:
        """The line that is still being written."""
        return self._partial.rstrip("\r")

    def finished_since(self, count: int) -> list[str]:
        """Gives the lines that came after so many, as far as they are kept."""
        return list(islice(self._lines, max(0, count - self.dropped), None))

    @property
    def lines(self) -> list[str]:
        return [*self._lines, self.partial] if self._partial else list(self._lines)


def _visible(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2]


def _broken(line: str) -> list[str]:
    return [line[at : at + LONGEST_LINE] for at in range(0, len(line) or 1, LONGEST_LINE)]
