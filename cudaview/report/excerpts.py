"""Source lines for a report. The path comes from a dump or a log, so only a file that is source code is read."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from cudaview.machine.base import Machine
from cudaview.machine.sources import LARGEST_SOURCE, is_source, read_lines
from cudaview.model.claims import seen
from cudaview.model.facts.common import SourceLines, SourceMissing
from cudaview.model.facts.faults import Raised
from cudaview.model.findings import Diagnosis, Finding
from cudaview.model.program import Place, remapped

_MOST_FOLDERS = 500
_AROUND = 2  # lines on each side


def shown_place(finding: Finding) -> Place:
    """The line to show with a finding. For a fault inside a library's header, that is the user's own."""
    return finding.what.place if isinstance(finding.what, Raised) and finding.what.place.line else finding.place


class Excerpts:
    """Reads each source file once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._files: dict[str, tuple[Sequence[str], float]] = {}  # the lines, and when they were changed

    def lines(self, path: str) -> Sequence[str]:
        """Empty if the file is missing, or is no source file."""
        if path not in self._files:
            info = self._machine.stat(path) if is_source(path) else None
            found: tuple[Sequence[str], float] = ((), 0.0)
            if info and info.kind == "file" and info.size <= LARGEST_SOURCE:
                with contextlib.suppress(OSError):
                    found = (read_lines(self._machine, path), info.modified)
            self._files[path] = found
        return self._files[path][0]

    def excerpt(self, place: Place, written_at: float | None = None) -> SourceLines | None:
        """`written_at` is when the dump was written, to tell whether the file has changed since."""
        lines = self.lines(place.file) if place.line else ()
        if not place.line or place.line > len(lines):
            return None
        first, (_, modified) = max(1, place.line - _AROUND), self._files[place.file]
        changed = written_at is not None and modified > written_at
        return SourceLines(place, first, tuple(lines[first - 1 : place.line + _AROUND]), changed)

    def added(self, diagnosis: Diagnosis, written_at: float | None) -> Diagnosis:
        faults = tuple(self._added_to(finding, written_at) for finding in diagnosis.faults)
        hangs = tuple(self._added_to(finding, written_at) for finding in diagnosis.hangs)
        return replace(diagnosis, faults=faults, hangs=hangs)

    def _added_to(self, finding: Finding, written_at: float | None) -> Finding:
        """The finding with its source as the first exhibit, or with a word on why there is none."""
        place = shown_place(finding)
        if finding.fact(SourceMissing) or any(isinstance(exhibit, SourceLines) for exhibit in finding.exhibits):
            return finding
        if source := self.excerpt(place, written_at):
            return replace(finding, exhibits=(source, *finding.exhibits))
        if place.line and not self.lines(place.file):
            return replace(finding, claims=(*finding.claims, seen(SourceMissing(place.file))))
        return finding


def located(place: Place, source_map: Sequence[tuple[str, str]], near: Sequence[str]) -> Place:
    """A log often has only a file's name. It is looked for in some folders, and taken only if just one file has it."""
    if moved := remapped(place.file, source_map):
        return replace(place, file=moved)
    if not place.line or os.path.isabs(place.file) or not is_source(place.file):
        return place
    tail = "/" + re.sub(r"^(\.\.?/)+", "", place.file)
    matches = {path for folder in near for path in _sources_under(os.path.abspath(folder)) if path.endswith(tail)}
    return replace(place, file=matches.pop()) if len(matches) == 1 else place


@lru_cache(8)
def _sources_under(folder: str) -> list[str]:
    found = []
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [f"{parent}/{name}" for name in files if is_source(name)]
    return found
