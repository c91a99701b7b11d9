"""Bounds the folder of runs, which a job in a crash loop would fill.

A run is removed only if `catch` has listed its files, and it holds just those, unchanged.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MOST_BYTES, LEAST_RUNS = 50 << 30, 2
_LISTING = ".written"
_OURS = re.compile(r"core\..+\.\d+(\.rank\d+)?|flight\.rank\d+|sanitizer\.\d+\.log|stderr\.log|report\.json")


class _Finished(NamedTuple):
    began: float
    ended: float
    folder: Path
    files: dict[str, list[int]]  # the size and the time of each


def _files_in(folder: Path) -> dict[str, list[int]]:
    statuses = {name: os.lstat(folder / name) for name in os.listdir(folder) if name != _LISTING}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in statuses.items()}


def finish(folder: Path, began: float) -> None:
    """Lists what a run has left, so that a later one may remove it."""
    ours = {name: stamp for name, stamp in _files_in(folder).items() if _OURS.fullmatch(name)}
    (folder / _LISTING).write_text(json.dumps({"began": began, "ended": time.time(), "files": ours}))


def prune(parent: Path, keep: int) -> Iterator[Path]:
    """Removes the oldest runs beyond `keep` of them or beyond the limit in bytes, and gives the folder of each."""
    total = 0
    for newer, run in enumerate(reversed(_runs(parent))):
        total += sum(size for part in run for size, _ in part.files.values())
        if newer >= keep or (newer >= LEAST_RUNS and total > MOST_BYTES):
            for part in run:
                with contextlib.suppress(OSError):  # another node may be at it too
                    for name in (*part.files, _LISTING):
                        (part.folder / name).unlink()
                    part.folder.rmdir()
                    yield part.folder


def _runs(parent: Path) -> list[list[_Finished]]:
    # From the oldest. Folders whose times overlap are one run, since each node of a job leaves its own.
    runs: list[list[_Finished]] = []
    for part in sorted(_finished_in(parent)):
        if not runs or part.began > max(other.ended for other in runs[-1]):
            runs.append([])
        runs[-1].append(part)
    return runs


def _finished_in(parent: Path) -> Iterator[_Finished]:
    for listing in parent.glob(f"*/{_LISTING}"):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            listed, folder = json.loads(listing.read_bytes()), listing.parent
            if not folder.is_symlink() and listed["files"] == _files_in(folder):
                yield _Finished(float(listed["began"]), float(listed["ended"]), folder, listed["files"])
