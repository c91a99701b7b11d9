"""The file in which a program's breakpoints, watches, history and layout wait for its next session.

It is a format: add fields, with defaults, and never change one.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from cudaview.errors import CudaviewError
from cudaview.model.program import BreakpointRequest, Format

VERSION = 1
LARGEST = 16 << 20  # bytes
_PATIENCE = 1.0  # seconds, for another cudaview that is saving
T = TypeVar("T")


class Anchor(Struct, frozen=True):
    """A breakpoint's line and those around it, by which it is found again after an edit."""

    path: str
    before: tuple[str, ...]
    text: str
    after: tuple[str, ...]


class SavedBreakpoint(Struct, frozen=True, omit_defaults=True):
    request: BreakpointRequest
    anchor: Anchor | None = None
    scope: str = ""  # the function in which a watchpoint was set


class Content(Struct, frozen=True):
    version: int = VERSION
    program: tuple[str, ...] = ()  # only for a person who looks at the file
    breakpoints: tuple[SavedBreakpoint, ...] = ()
    break_on_launch: bool = False
    break_on_failed_calls: bool = False
    watches: tuple[str, ...] = ()
    formats: dict[str, Format] = {}
    history: dict[str, tuple[str, ...]] = {}
    layout: dict[str, Any] = {}


class _Versioned(Struct):
    version: int


class SavedFile:
    def __init__(self, program: Sequence[str]) -> None:
        # `program` tells it from all others: its machine, its path, and any script.
        import platformdirs  # recipes do not wait for it

        digest = hashlib.sha256(os.fsencode("\0".join(program))).hexdigest()[:16]
        name = re.sub(r"[^\w.-]", "_", os.path.basename(program[-1]), flags=re.ASCII)[:60]
        self.path = platformdirs.user_state_path("cudaview") / "sessions" / f"{name}-{digest}.json"
        self._program, self._ours = tuple(program), Content()
        self.set_aside: Path | None = None  # where a damaged one has been moved

    def load(self) -> Content:
        """Raises CudaviewError if there is a file that must be left as it is."""
        self._ours = self._read()
        return self._ours

    def save(self, content: Content) -> None:
        """Writes only what has changed since the last time, so that the changes of another cudaview stay."""
        content = msgspec.structs.replace(content, program=self._program)
        if content == msgspec.structs.replace(self._ours, program=self._program):
            return
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self._locked():
                merged = _merged(self._ours, content, self._read())
                with tempfile.NamedTemporaryFile("w", dir=self.path.parent, suffix=".part", delete=False) as file:
                    json.dump(msgspec.to_builtins(merged), file, indent=1)
                os.replace(file.name, self.path)
        except OSError as error:
            raise CudaviewError(f"{self.path} cannot be written: {error.strerror}.") from error
        self._ours = content

    def _read(self) -> Content:
        try:
            with open(self.path, "rb") as file:
                data = file.read(LARGEST)
        except FileNotFoundError:
            return Content()
        except OSError as error:
            raise CudaviewError(f"{self.path} cannot be read: {error.strerror}.") from error
        try:
            plain = json.loads(data)
            if msgspec.convert(plain, _Versioned).version > VERSION:
                raise CudaviewError(f"{self.path} is from a later cudaview. Upgrade to use it.")
            return msgspec.convert(plain, Content)
        except (ValueError, RecursionError):
            self._move_aside()
            return Content()

    def _move_aside(self) -> None:
        aside = self.path.with_suffix(f".damaged-{time.time_ns()}")
        try:
            self.path.rename(aside)
        except OSError as error:
            raise CudaviewError(f"{self.path} is damaged, and cannot be moved: {error.strerror}.") from error
        self.set_aside, self._ours = aside, Content()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with open(self.path.parent / ".lock", "w") as lock:
            deadline = time.monotonic() + _PATIENCE
            while time.monotonic() < deadline:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.01)
                except OSError:  # some network file systems have no locks
                    break
            yield


def _merged(before: T, ours: T, theirs: T) -> Any:
    """Makes in `theirs` the changes that lead from `before` to `ours`."""
    if theirs == before:
        return ours
    if isinstance(ours, Content):
        fields = {
            name: _merged(*(getattr(side, name) for side in (before, ours, theirs))) for name in ours.__struct_fields__
        }
        return Content(**fields)
    if isinstance(before, tuple) and isinstance(ours, tuple) and isinstance(theirs, tuple):
        saved = [item for item in theirs if item in ours or item not in before]
        return (*saved, *(item for item in ours if item not in before and item not in saved))
    if isinstance(before, dict) and isinstance(ours, dict) and isinstance(theirs, dict):
        shared = {key: _merged(before.get(key, ()), ours[key], theirs[key]) for key in ours.keys() & theirs.keys()}
        return theirs | ours | shared
    return theirs if ours == before else ours
