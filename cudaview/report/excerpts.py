"""Source lines for a report.

Reports get pasted, and a path comes from somebody else's dump or log. So a file is shown only if it is source code, and
the input shows that it is the same one: by its whole path, its size and time, or its quoted text.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from cudaview.machine.base import Machine
from cudaview.machine.sources import LARGEST_SOURCE, is_source, read_lines, source_info
from cudaview.model.claims import seen
from cudaview.model.facts.common import SourceLines, SourceMissing
from cudaview.model.facts.faults import CallChain, Raised
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.frames import is_library
from cudaview.model.program import Place, remapped
from cudaview.model.secrets import masked

_MOST_FOLDERS = 500
_AROUND = 2  # lines on each side
_SHORTEST_QUOTE = 8  # characters that can tell one file from another


def shown_place(finding: Finding) -> Place:
    """The line to show with a finding. For a fault inside a library's header, that is the user's own."""
    return finding.what.place if isinstance(finding.what, Raised) and finding.what.place.line else finding.place


class Excerpts:
    """Reads each source file once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._files: dict[str, tuple[Sequence[str], float]] = {}  # the lines, and when they were changed

    def lines(self, path: str) -> Sequence[str]:
        """Gives a source file's lines.

        Empty if the file is missing, is no source file, or is not named by its whole path.
        """
        if path not in self._files:
            info = source_info(self._machine, path)
            found: tuple[Sequence[str], float] = ((), 0.0)
            if info and info.size <= LARGEST_SOURCE:
                with contextlib.suppress(OSError):
                    found = (read_lines(self._machine, path), info.modified)
            self._files[path] = found
        return self._files[path][0]

    def excerpt(self, place: Place, written_at: float | None = None) -> SourceLines | None:
        """Gives the lines round a place.

        `written_at` is when the dump was written, to tell whether the file has changed since.
        """
        lines = self.lines(place.file) if place.line else ()
        if not place.line or place.line > len(lines):
            return None
        if place.quoted and not _is_quoted(lines[place.line - 1], place.quoted):
            return None
        first, (_, modified) = max(1, place.line - _AROUND), self._files[place.file]
        changed = written_at is not None and modified > written_at
        return SourceLines(place, first, tuple(lines[first - 1 : place.line + _AROUND]), changed)

    def added(self, diagnosis: Diagnosis, written_at: float | None) -> Diagnosis:
        faults = tuple(self.added_to(finding, written_at) for finding in diagnosis.faults)
        hangs = tuple(self.added_to(finding, written_at) for finding in diagnosis.hangs)
        return replace(diagnosis, faults=faults, hangs=hangs)

    def added_to(self, finding: Finding, written_at: float | None) -> Finding:
        """The finding with its source as the first exhibit, or with a word on why there is none."""
        place = shown_place(finding)
        if finding.fact(SourceMissing) or any(isinstance(exhibit, SourceLines) for exhibit in finding.exhibits):
            return finding
        if source := self.excerpt(place, written_at):
            caller = self._caller(finding, place, written_at)
            return replace(finding, exhibits=(source, *filter(None, [caller]), *finding.exhibits))
        if place.line and not self.lines(place.file):
            return replace(finding, claims=(*finding.claims, seen(SourceMissing(place.file))))
        return finding

    def _caller(self, finding: Finding, place: Place, written_at: float | None) -> SourceLines | None:
        """Gives the line that called a helper, since a helper's own says little of the address that it was handed."""
        chain = next((exhibit for exhibit in finding.exhibits if isinstance(exhibit, CallChain)), None)
        frames = [frame for inlined in chain.stack for frame in inlined] if chain else []
        outer = (frame for frame in frames[frames.index(place) + 1 :] if frame.line) if place in frames else ()
        caller = next((frame for frame in outer if not is_library(frame.file) or frame.file == place.file), None)
        is_on_show = caller and caller.file == place.file and abs((caller.line or 0) - (place.line or 0)) <= _AROUND
        source = self.excerpt(caller, written_at) if caller and not is_on_show else None
        line = source.lines[(source.place.line or 0) - source.first] if source else ""
        return source and SourceLines(source.place, source.place.line or 0, (line,), source.changed_since)


def _is_quoted(line: str, quote: str) -> bool:
    # A log may have wrapped the line, or run it into the next.
    line, quote = ("".join(masked(text).split()) for text in (line, quote))
    return bool(line) and (line in quote or quote in line)


def located(
    machine: Machine, place: Place, source_map: Sequence[tuple[str, str]], near: Sequence[str], said: str = ""
) -> Place:
    """Gives the whole path of a file that a log names, if the user has mapped it or the log quotes its line.

    `said` is a message that may be the line's text, as an assert's is.
    """
    if moved := remapped(place.file, source_map):
        return replace(place, file=machine.absolute(moved), quoted="")
    quote = place.quoted or said
    if len(quote) >= _SHORTEST_QUOTE and not (os.path.isabs(place.file) and machine.stat(place.file)):
        for namesake in namesakes(place, near):
            line = Excerpts(machine).lines(namesake.file)[(place.line or 1) - 1 : place.line]
            if line and len(line[0].strip()) >= _SHORTEST_QUOTE and _is_quoted(line[0], quote):
                return namesake
    return place


def namesakes(place: Place, near: Sequence[str]) -> list[Place]:
    """The same line in each file under some folders whose path ends as that of a place does."""
    if not place.line or not is_source(place.file):
        return []
    tail = "/" + (os.path.basename(place.file) if os.path.isabs(place.file) else re.sub(r"^(\.\.?/)+", "", place.file))
    paths = {path for folder in near for path in _sources_under(folder) if path.endswith(tail)}
    return [replace(place, file=path) for path in sorted(paths)]


def _sources_under(folder: str) -> list[str]:
    try:
        return _listed(os.path.abspath(folder))
    except FileNotFoundError:  # the working folder has been removed
        return []


@lru_cache(8)
def _listed(folder: str) -> list[str]:
    found = []
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [f"{parent}/{name}" for name in files if is_source(name)]
    return found
