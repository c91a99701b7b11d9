"""A rewind in a bundle. That holds its inputs, and the block is run again where it is opened."""

from __future__ import annotations

import posixpath
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin
from cudaview.binary.source import InMemory
from cudaview.emulator.captured import Captured, GlobalMemory, LoadedModule
from cudaview.emulator.launch import LAYOUTS, Shape
from cudaview.machine.base import Machine
from cudaview.machine.sources import KernelFiles
from cudaview.model.bundles import MEMORY_MEMBER, MODULE_MEMBER, Bundle, BundledRewind, BundledSource, Unpacked
from cudaview.model.findings import errors
from cudaview.model.frames import is_library
from cudaview.report import keys
from cudaview.report.words import Face
from cudaview.session.rewind.state import thread_of
from cudaview.session.saving.bundling import Bundling, Packing

if TYPE_CHECKING:
    from cudaview.session.rewind.session import RewindSession

_MOST_THREADS, _MOST_SHARED, _MOST_PARAMS = 1024, 1 << 19, 1 << 15


class RewindBundling(Bundling):
    _session: RewindSession

    async def plan(self, with_memory: bool) -> Packing:
        session, now = self._session, await self._session.settled()
        recording, captured = session.gpu.flow.recording, session.gpu.captured
        as_compiled, shape = Code([[captured.module.cubin]]), captured.shape
        chains = (
            zip(as_compiled.chain(pc), captured.module.chain(pc), strict=True)
            for pc in {turn.pc for turn in recording.kinds}
        )
        paths = {
            named.file: found.file
            for chain in chains
            for named, found in chain
            if found.line and not is_library(found.file)
        }
        sources = {named: source for named in sorted(paths) if (source := await session.source(paths[named])).lines}
        rewind = BundledRewind(
            captured.kernel,
            captured.device,
            shape.entry,
            (shape.static_shared, shape.dynamic_shared),
            shape.params,
            dict(captured.banks),
            tuple((start, len(data)) for start, data in captured.memory.pieces.items()),
            recording.index,
            session.gpu.now.turn,
            thread_of(now.focus.seat) if now.focus else 0,
            session.rewound.check,
            captured.is_from_start,
            tuple(keys.of_finding(found, Face.SCREEN) for found in errors(await session.tried_orders())),
            tuple(replace(shown.request, against="") for shown in session.memory.opened.values()),
        )
        bundle = Bundle(
            program=posixpath.basename(session.target.path),
            launch=captured.number,
            arguments=tuple(captured.arguments),
            watches=tuple(self._reader.watches),
            formats=dict(self._reader.formats),
            sources=tuple(
                BundledSource(f"sources/{number}/{posixpath.basename(named)}", named, source.stale)
                for number, (named, source) in enumerate(sources.items())
            ),
            rewind=rewind,
        )
        return Packing(bundle, list(sources.values()), None)

    async def _add_gpu(self, archive: zipfile.ZipFile, packing: Packing) -> None:
        captured, rewind = self._session.gpu.captured, packing.bundle.rewind
        assert rewind
        image = captured.module.cubin.elf.source
        archive.writestr(MODULE_MEMBER, bytes(image.read(0, image.size)))
        archive.writestr(MEMORY_MEMBER, b"".join(captured.memory.pieces[start] for start, _ in rewind.pieces))


def unpacked_launch(machine: Machine, unpacked: Unpacked) -> Captured:
    """Raises ValueError or KeyError for a bundle that is damaged."""
    (bundle, paths, source_map), rewind = unpacked, unpacked.bundle.rewind
    assert rewind
    cubin, kernel = Cubin(InMemory(Path(paths[MODULE_MEMBER]).read_bytes())), rewind.kernel
    module, memory = LoadedModule(cubin, Code([[cubin]], source_map, KernelFiles(machine))), GlobalMemory()
    are_positive = min(*kernel.grid, *kernel.block, 1 + rewind.entry) > 0
    is_small = (
        kernel.block.volume <= _MOST_THREADS
        and sum(rewind.shared) <= _MOST_SHARED
        and len(rewind.params) <= _MOST_PARAMS
    )
    if not (are_positive and is_small and rewind.block < kernel.grid.volume and max(kernel.grid) < 1 << 32):
        raise ValueError("no GPU has such a launch")
    if module.major not in LAYOUTS or not module.code.home(rewind.entry):
        raise ValueError("its kernel is missing")
    with open(paths[MEMORY_MEMBER], "rb") as file:
        for start, size in rewind.pieces:
            if not 0 < len(data := file.read(size)) == size or not 0 <= start < 1 << 62:
                raise ValueError("its memory is cut short")
            memory.add(start, data)
    shape = Shape(rewind.entry, kernel.grid, kernel.block, rewind.params, *rewind.shared)
    return Captured(
        module,
        kernel,
        rewind.device,
        shape,
        rewind.banks,
        bundle.arguments,
        bundle.launch,
        rewind.is_from_start,
        memory,
    )
