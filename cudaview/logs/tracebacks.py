"""Follows each process's Python traceback, line by line, up to its exception."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cudaview.logs.lines import Piece
from cudaview.model.logs import MOST_PROCESSES, Origin
from cudaview.model.logs.programs import Traceback
from cudaview.model.program import Place

HEADER = "Traceback (most recent call last)"
CHAINED = r"During handling of the above exception|The above exception was the direct cause"
_FRAME = re.compile(
    r'File "(?P<file>[^"]{1,1000})", line (?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]{1,200})|\s*$)'
    r"|\bFile (?P<file2>[^\s\"]{1,1000}):(?P<line2>\d{1,9}), in (?P<function2>[^\s(]{1,200})"  # IPython
    r"|(?P<file3>Cell In ?\[\d{1,9}\]), line (?P<line3>\d{1,9})(?:, in (?P<function3>[^\s(]{1,200}))?"
)
_BOXED_FRAME = re.compile(r"\s{0,9}(\S{1,1000}\.py):(\d{1,9}) in ([^\s│]{1,200})")  # Rich
_PYTEST_HEADER = re.compile(r"_{3,200} \S*test\S.{0,300} _{3,200}\s*$", re.IGNORECASE)
_PYTEST_FRAME = re.compile(r"(\S{1,1000}\.py):(\d{1,9}):(?: in (\S{1,200}))?\s*$")
_PYTEST_LAST_FRAME = re.compile(r"(\S{1,1000}\.py):(\d{1,9}): [A-Z]\w{1,60}$")
_EXCEPTION = re.compile(
    r"(?<![\w.(\"'])(?<!except )(?<!raise )(?P<kind>(?:\w{1,60}\.){0,12}"
    r"(?:(?:[A-Z]\w{0,60})?Exception|[A-Z]\w{0,60}(?:Error|Interrupt|Exit|Failed|Iteration|NotFound))"
    r"|(?:[a-z_]\w{0,60}\.){1,12}[A-Z][a-z]\w{1,60}(?=: ))(?::(?: |$)|\s*$)"
)
_LAUNCH = re.compile(r"(?<!\w)(?:(\w{1,200})\[(?:[^\[\]]|\[[^\[\]]{0,80}\]){1,200}\]\(|(triton_\w{1,200})\.run\()")
_LAUNCHER = re.compile(r"[/\\](?:triton|numba|numba_cuda)[/\\]|triton_heuristics")
_KEYS = ("file", "line", "function")
_MOST_FRAMES, _LONGEST_QUOTE = 200, 200
_PYTEST_REACH = 1 << 14  # bytes of code that it may list for one frame
_MOST_STRAYS, _MOST_STRAYS_IN_A_STACK = 60, 5


class Raised(NamedTuple):
    """The last line of a traceback."""

    kind: str
    message: str
    traceback: Traceback


@dataclass
class OpenTraceback:
    at: int
    last_at: int
    has_header: bool = False
    is_of_pytest: bool = False
    is_mixed: bool = False
    is_chained: bool = False
    is_ignored: bool = False
    frames: deque[Place] = field(default_factory=lambda: deque(maxlen=_MOST_FRAMES))
    strays: int = 0  # lines of its process since its last frame
    awaits_code: bool = False
    quotes_next: bool = False  # that code is the frame's own line. IPython and Rich start some lines above it
    indexed: str = ""  # what the last line of code indexes and calls, as a launch does
    marked_code: str = ""  # the line that pytest marks with `>`
    launching: str = ""

    def add(self, frame: Place) -> None:
        if self.indexed and _LAUNCHER.search(frame.file):
            self.launching = self.indexed
        self.frames.append(frame)
        self.awaits_code, self.quotes_next, self.indexed, self.strays = True, False, "", 0

    def take_code(self, code: str) -> None:
        launch = _LAUNCH.search(code, 0, 1000)
        self.awaits_code, self.indexed = False, (launch[1] or launch[2]) if launch else ""

    def closed(self) -> Traceback:
        return Traceback(tuple(self.frames), self.launching, self.is_mixed, self.is_chained, self.is_ignored)


def pytest_last_frame(text: str) -> Place | None:
    """Takes the innermost frame's place, which pytest gives only after the exception."""
    match = _PYTEST_LAST_FRAME.match(text)
    return Place(file=match[1], line=int(match[2])) if match else None


class Tracebacks:
    def __init__(self) -> None:
        self.open: dict[Origin, OpenTraceback] = {}
        self.abandoned: dict[Origin, OpenTraceback] = {}  # the first of each process whose exception never came
        self._whole_since_gap: set[Origin] | None = None  # after lines were left out: who has begun a traceback

    def skip(self) -> None:
        """Forgets what is open, since its end has been left out. So has the start of whatever comes next."""
        self.open.clear()
        self._whole_since_gap = set()

    def take(self, piece: Piece) -> Raised | bool:
        """Gives the exception if this piece ends a traceback, and otherwise whether it is a part of one."""
        text, origin, at = piece.text, piece.origin, piece.at
        traceback = self.open.get(origin)
        if self._take_heading(text, origin, at):
            if self._whole_since_gap is not None:
                self._whole_since_gap.add(origin)
            return True
        if self._whole_since_gap is not None and origin not in self._whole_since_gap:
            return bool(_FRAME.search(text) or _EXCEPTION.search(text, 0, 4000))
        if traceback and traceback.is_of_pytest and at - traceback.last_at < _PYTEST_REACH:
            return self._take_of_pytest(text, origin, at, is_marked=piece.before.endswith(">"))
        if match := _FRAME.search(text):
            file, line, function = (match[key] or match[f"{key}2"] or match[f"{key}3"] for key in _KEYS)
            traceback = self._opened(origin, at)
            traceback.add(Place(function=function or "", file=file, line=int(line)))
            traceback.quotes_next = bool(match["file"])
            text = text[match.end() :]  # where newlines were lost, the code and the exception follow
            if not text.strip():
                return True
        elif not traceback:
            return False
        elif boxed := _BOXED_FRAME.match(text):
            self._opened(origin, at).add(Place(function=boxed[3], file=boxed[1], line=int(boxed[2])))
            return True
        exception = _EXCEPTION.search(text, 0, 4000)
        is_code = traceback.awaits_code and (match is not None or text.startswith("  "))
        if exception and not (is_code and not match and text[: exception.start()].strip()) and traceback.frames:
            del self.open[origin]
            return Raised(exception["kind"], text[exception.end() :].strip(), traceback.closed())
        if traceback.awaits_code:
            traceback.take_code(text)
            if traceback.quotes_next and is_code and traceback.frames:
                traceback.frames[-1] = replace(traceback.frames[-1], quoted=text.strip()[:_LONGEST_QUOTE])
        elif "Assertion `" not in text:  # the driver prints thousands of these, whenever it likes
            traceback.strays += 1
        if traceback.strays > (_MOST_STRAYS if traceback.has_header else _MOST_STRAYS_IN_A_STACK):
            self._abandon(origin)
        return is_code

    def _take_of_pytest(self, text: str, origin: Origin, at: int, is_marked: bool) -> Raised | bool:
        # pytest lists whole functions, each followed by its place, and marks the exception with an E.
        traceback = self.open[origin]
        if frame := _PYTEST_FRAME.match(text):
            self._opened(origin, at).add(Place(function=frame[3] or "", file=frame[1], line=int(frame[2])))
            if not frame[3]:  # in the long style, a frame's code has come before its place
                traceback.take_code(traceback.marked_code)
        elif text.startswith("E  "):
            del self.open[origin]
            if exception := _EXCEPTION.search(text, 0, 4000):
                return Raised(exception["kind"], text[exception.end() :].strip(), traceback.closed())
            return Raised("AssertionError", text[1:].strip(), traceback.closed())
        elif traceback.awaits_code:
            traceback.take_code(text)
        elif is_marked:
            traceback.marked_code = text
        return True

    def _abandon(self, origin: Origin) -> None:
        traceback = self.open.pop(origin)
        if traceback.has_header and traceback.frames:
            self.abandoned.setdefault(origin, traceback)

    def _take_heading(self, text: str, origin: Origin, at: int) -> bool:
        if HEADER in text:
            traceback = self._opened(origin, at)
            if traceback.frames and origin.process:  # the one before it was cut off
                traceback.frames.clear()
            traceback.is_mixed = traceback.is_mixed or (traceback.has_header and not origin.process)
            traceback.has_header, traceback.is_of_pytest = True, False
        elif _PYTEST_HEADER.match(text):
            self.open[origin] = OpenTraceback(at, at, is_of_pytest=True)
        elif "above exception" in text and re.search(CHAINED, text):
            self._opened(origin, at).is_chained = True
        elif "Exception ignored " in text:
            self._opened(origin, at).is_ignored = True
        else:
            return False
        return True

    def _opened(self, origin: Origin, at: int) -> OpenTraceback:
        if origin not in self.open and len(self.open) >= MOST_PROCESSES:
            self.open.clear()
        traceback = self.open.setdefault(origin, OpenTraceback(at, at))
        traceback.last_at = at
        return traceback
