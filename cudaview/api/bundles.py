"""Unpacks a bundle. It may come from anybody, so no name in it becomes a path, and no text a command."""

from __future__ import annotations

import json
import os
import posixpath
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cudaview.api import archives
from cudaview.binary.kinds import BUNDLE_CONTENTS
from cudaview.errors import UnreadableInput
from cudaview.machine.base import Machine
from cudaview.machine.contents import unreadable_as
from cudaview.machine.sources import is_source
from cudaview.model.arrays import ELEMENTS, MOST_BYTES, MOST_DIMENSIONS, SPACES, Array
from cudaview.model.bundles import DUMP_MEMBER, VERSION, Bundle, Unpacked
from cudaview.model.state import Unknown
from cudaview.model.target import Dump

if TYPE_CHECKING:
    from cudaview.session.session import Session

_LARGEST_CONTENTS = 1 << 22  # bytes
_MOST_MEMBERS = 1000


def unpack(machine: Machine, path: str) -> Unpacked:
    """Raises UnreadableInput."""
    paths: dict[str, str] = {}
    with unreadable_as(path):
        for member in archives.members(machine, path, os.path.getsize(path)):
            if len(paths) >= _MOST_MEMBERS or (member.name == BUNDLE_CONTENTS and member.size > _LARGEST_CONTENTS):
                raise UnreadableInput(path, "it holds more than any bundle does")
            paths[member.name] = member.copied_to(machine)
    try:
        plain = json.loads(contents := Path(paths[BUNDLE_CONTENTS]).read_bytes())
        if plain["version"] > VERSION:
            raise UnreadableInput(path, f"it is a bundle of version {plain['version']}. Upgrade cudaview to open it")
        bundle = msgspec.json.decode(contents, type=Bundle)
        if not (bundle.rewind or DUMP_MEMBER in paths) or not all(
            _is_sound(each.array, os.path.getsize(paths[each.member])) for each in bundle.arrays
        ):
            raise ValueError("its dump or one of its arrays is missing")
        return Unpacked(bundle, paths, _placed_sources(bundle, paths, machine.scratch()))
    except (ValueError, LookupError, TypeError, RecursionError, OSError) as error:
        raise UnreadableInput(path, f"it is a damaged bundle: {error}") from error


def rewind_in(machine: Machine, target: Dump, unpacked: Unpacked) -> Session:
    """Runs a bundle's block again. Its code runs only in the emulator, on the bundle's own memory."""
    from cudaview.emulator.dataflow import Dataflow
    from cudaview.emulator.recording import Recording
    from cudaview.report.keys import to_finding
    from cudaview.session.rewind.saving import unpacked_launch
    from cudaview.session.rewind.session import RewindSession, Rewound

    rewind = unpacked.bundle.rewind
    assert rewind
    try:
        captured, findings = unpacked_launch(machine, unpacked), [to_finding(each) for each in rewind.findings]
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise UnreadableInput(target.path, f"it is a damaged bundle: {error}") from error
    if isinstance(listing := captured.module.listing(rewind.entry), Unknown):
        raise UnreadableInput(target.path, f"its rewind needs nvdisasm. {listing.detail}".strip())
    flow = Dataflow(Recording(captured, rewind.block).run())
    rewound = Rewound(flow, rewind.check, rewind.moment, rewind.thread, findings, rewind.shown)
    session = RewindSession(machine, target, rewound)
    session.bundle.use(unpacked)
    return session


def report_of(unpacked: Unpacked, path: str) -> str:
    """Writes the findings of a rewind as a saved report, and gives that file."""
    assert unpacked.bundle.rewind
    if not (findings := unpacked.bundle.rewind.findings):
        raise UnreadableInput(path, f"it holds a rewind, and no finding. Open it: cudaview {shlex.quote(path)}")
    (file := Path(unpacked.paths[BUNDLE_CONTENTS])).write_text(json.dumps({"schema": 1, "findings": findings}))
    return str(file)


def _is_sound(array: Array, size: int) -> bool:
    if not (array.element in ELEMENTS and array.space in SPACES and 0 < len(array.shape) <= MOST_DIMENSIONS):
        return False
    are_positive = min(array.shape) > 0 and min(array.strides, default=0) >= 0 and array.address >= 0
    is_small = array.count * array.item_size <= MOST_BYTES
    return are_positive and is_small and len(array.strides) in (0, len(array.shape)) and array.extent == size


def _placed_sources(bundle: Bundle, paths: dict[str, str], scratch: str) -> list[tuple[str, str]]:
    """Gives each folder that the dump names a new one, and the source map that leads there."""
    folders: dict[str, str] = {}
    for source in bundle.sources:
        folder, name = posixpath.split(source.path)
        if source.path.isprintable() and is_source(name):
            folders[folder] = folders.get(folder) or tempfile.mkdtemp(dir=scratch)
            os.rename(paths[source.member], placed := os.path.join(folders[folder], name))
            if not source.is_stale:  # a file that is newer than its dump is taken to have changed
                os.utime(placed, (0, 0))
    return [(folder or ".", folders[folder]) for folder in sorted(folders, key=len, reverse=True)]
