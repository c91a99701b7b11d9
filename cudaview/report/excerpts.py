"""Source lines for a report. The path comes from a dump or a log, so only a file that is source code is read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from cudaview.model.facts.common import SourceLines
from cudaview.model.program import Place, remapped

_SOURCE = re.compile(
    r"\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inl|inc|ipp|py|pyx|rs|jl|f|f90|cuf|mojo|ptx)$", re.IGNORECASE
)
_LARGEST, _MOST_FOLDERS = 16 << 20, 500


def source_lines(path: str) -> list[str]:
    """Empty if it is missing, or is no source file."""
    try:
        if not (_SOURCE.search(path) and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST):
            return []
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read().removesuffix("\n").split("\n")
    except (OSError, ValueError):
        return []


def excerpt(place: Place, written_at: float | None = None, around: int = 2) -> SourceLines | None:
    lines = source_lines(place.file)
    if not place.line or place.line > len(lines):
        return None
    first = max(1, place.line - around)
    stale = written_at is not None and os.path.getmtime(place.file) > written_at
    return SourceLines(place, first, tuple(lines[first - 1 : place.line + around]), stale)


def located(place: Place, source_map: Sequence[tuple[str, str]], near: Sequence[str]) -> Place:
    """A log often has only a file's name. It is looked for in some folders, and taken only if just one file has it."""
    if moved := remapped(place.file, source_map):
        return replace(place, file=moved)
    if not place.line or os.path.isabs(place.file) or not _SOURCE.search(place.file):
        return place
    tail = "/" + re.sub(r"^(\.\.?/)+", "", place.file)
    matches = {path for folder in near for path in _sources_under(os.path.abspath(folder)) if path.endswith(tail)}
    return replace(place, file=matches.pop()) if len(matches) == 1 else place


@lru_cache(8)
def _sources_under(folder: str) -> list[str]:
    found = []
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [f"{parent}/{name}" for name in files if _SOURCE.search(name)]
    return found
