"""The commands of `session.bundle`: saves a stop in one file for a colleague, and comes back to it."""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from cudaview.binary.kinds import BUNDLE_CONTENTS
from cudaview.errors import CommandError
from cudaview.machine.local import private
from cudaview.mi import console
from cudaview.mi.spelling import Symbols
from cudaview.model.bundles import DUMP_MEMBER, Bundle, BundledArray, BundledSource, Unpacked
from cudaview.model.frames import is_library
from cudaview.model.gpu import Focus
from cudaview.model.program import SourceFile
from cudaview.model.snapshot import Scope
from cudaview.model.target import Dump
from cudaview.session.commands.lock import DebuggerLock
from cudaview.session.commands.memory import Copy, Shown
from cudaview.session.state.reader import Reader
from cudaview.text import size_in_words

if TYPE_CHECKING:
    from cudaview.session.session import Session

_MOST_ARRAYS = 8
_AT_ONCE = 1 << 22  # bytes


class Packing(NamedTuple):
    """What a bundle is about to hold."""

    bundle: Bundle
    sources: list[SourceFile]
    with_memory: bool | None  # None for a dump that was opened, and goes in as it is

    @property
    def contents(self) -> Iterator[str]:
        memory = {
            True: "and all global memory",
            False: "but no global memory",
            None: "and any global memory in the dump",
        }
        if rewind := self.bundle.rewind:
            size = size_in_words(sum(size for _, size in rewind.pieces))
            yield f"The GPU's code, the kernel's arguments and constants, and {size} of global memory for a rewind."
        else:
            yield f"The GPU's code, and every thread's registers, local and shared memory, {memory[self.with_memory]}."
        if self.sources:
            yield f"Source: {', '.join(source.path for source in self.sources)}"
        if self.bundle.watches:
            yield f"Watches: {', '.join(self.bundle.watches)}"
        for each in self.bundle.arrays:
            against = f", and its reference {each.request.against}" if each.reference else ""
            yield f"Array {each.array.expression}, {each.array.type}, {size_in_words(each.array.extent)}{against}"


class Bundling:
    def __init__(self, session: Session, lock: DebuggerLock, reader: Reader) -> None:
        self._session, self._lock, self._tracker, self._reader = session, lock, lock.tracker, reader
        self._opened: Bundle | None = None

    # Saving

    async def plan(self, with_memory: bool) -> Packing:
        session, tracker = self._session, self._tracker
        now = await session.settled()
        focus = now.focus or (tracker.last_focus if tracker.last_focus_at == tracker.moves else None)
        sources, symbols = await self._sources(focus), await self._symbols(focus)
        bundle = Bundle(
            program=posixpath.basename(session.target.path),
            seat=(focus.device, focus.sm, focus.warp, focus.lane) if focus else None,
            frame=now.frame_index if now.focus else 0,
            launch=now.launches.get(focus.kernel) if focus else None,
            arguments=tuple(symbols.arguments),
            why_no_locals=symbols.why_no_locals,
            watches=tuple(self._reader.watches),
            formats=dict(self._reader.formats),
            sources=tuple(
                BundledSource(f"sources/{number}/{posixpath.basename(source.path)}", source.path, source.stale)
                for number, source in enumerate(sources)
            ),
            arrays=await self._arrays(),
        )
        if self._opened:  # its sources are at their new places, and the dump names the old ones
            original = {posixpath.basename(each.path): each.path for each in self._opened.sources}
            renamed = (
                msgspec.structs.replace(each, path=original.get(posixpath.basename(each.path), each.path))
                for each in bundle.sources
            )
            bundle = msgspec.structs.replace(bundle, sources=tuple(renamed))
        return Packing(bundle, sources, None if now.is_dump else with_memory)

    async def _sources(self, focus: Focus | None) -> list[SourceFile]:
        """The user's own files that the GPU's threads stand in, and the one on show."""
        now = self._session.snapshot
        places = [*now.places.values(), *(now.fault.chain if now.fault else ())]
        places += await self._session.values.frames(Scope(focus)) if focus else ()
        places += [place for group in now.groups or () for place in (group.place, *(group.callers or ()))]
        paths = {place.file for place in places if place.line and not is_library(place.file)}
        paths |= {now.source.path} if now.source and now.focus else set()
        return [source for path in sorted(paths) if (source := await self._session.source(path)).lines]

    async def _symbols(self, focus: Focus | None) -> Symbols:
        if focus and self._lock.channel.is_open:
            async with self._lock.reading(Scope(focus)):
                return await self._reader.arguments.of(focus)
        return await self._reader.arguments.of(focus) if focus else Symbols()

    async def _arrays(self) -> tuple[BundledArray, ...]:
        memory, found = self._session.memory, list[BundledArray]()
        for number, shown in enumerate(list(memory.opened.values())[-_MOST_ARRAYS:]):
            with contextlib.suppress(CommandError):  # it has gone since it was opened
                array, reference = await memory.follow(shown), ""
                await memory.read(array, array.extent - 1, 1)
                if shown.request.against:
                    from cudaview.session.commands import references  # NumPy is slow to import

                    with contextlib.suppress(CommandError):
                        against = await references.reference(self._session, array, shown.request.against)
                        array, reference = references.shaped_like(array, against), f"references/{number}.npy"
                found.append(BundledArray(f"arrays/{number}.bin", shown.request, array, reference))
        return tuple(found)

    async def save(self, path: Path, packing: Packing) -> None:
        """Writes it on this machine, for its owner only. The file appears only once it is whole."""
        if os.path.lexists(path):
            raise CommandError(f"{path} exists already. Choose another name.")
        partial = path.with_name(f"{path.name}.{os.getpid()}.part")
        try:
            with (
                open(partial, "wb", opener=private) as file,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                await self._fill(archive, packing)
            partial.replace(path)
        except OSError as error:
            raise CommandError(f"{path} cannot be written: {error.strerror}.") from error
        finally:
            if partial.exists():
                partial.unlink()

    async def _fill(self, archive: zipfile.ZipFile, packing: Packing) -> None:
        session, bundle = self._session, packing.bundle
        archive.writestr(BUNDLE_CONTENTS, msgspec.json.encode(bundle, enc_hook=str))
        for member, source in zip(bundle.sources, packing.sources, strict=True):
            archive.writestr(member.member, "".join(f"{line}\n" for line in source.lines))
        for each in bundle.arrays:
            with archive.open(each.member, "w", force_zip64=True) as stream:
                for offset in range(0, each.array.extent, _AT_ONCE):
                    stream.write(
                        await session.memory.read(each.array, offset, min(_AT_ONCE, each.array.extent - offset))
                    )
            if each.reference:
                import numpy as np

                from cudaview.session.commands import references

                against = await references.reference(session, each.array, each.request.against)
                np.save(data := io.BytesIO(), (await against.read(0, each.array.count)).reshape(each.array.shape))
                archive.writestr(each.reference, data.getvalue())
        await self._add_gpu(archive, packing)

    async def _add_gpu(self, archive: zipfile.ZipFile, packing: Packing) -> None:
        session = self._session
        if isinstance(session.target, Dump):
            await asyncio.to_thread(self._copy_in, archive, session.target.unpacked or session.target.path)
            return
        dump = f"{await asyncio.to_thread(session.machine.scratch)}/{os.urandom(8).hex()}.core"
        try:
            await asyncio.to_thread(self._copy_in, archive, await session.save_dump(dump, bool(packing.with_memory)))
        finally:
            await asyncio.to_thread(session.machine.run, ["rm", "-f", "--", dump])

    def _copy_in(self, archive: zipfile.ZipFile, dump: str) -> None:
        with self._session.machine.stream(dump) as source, archive.open(DUMP_MEMBER, "w", force_zip64=True) as member:
            shutil.copyfileobj(source, member, _AT_ONCE)

    # Opening

    def use(self, unpacked: Unpacked) -> None:
        """Comes before the session starts."""
        bundle, paths, _ = unpacked
        self._opened, memory = bundle, self._session.memory
        self._reader.watches, self._reader.formats = list(filter(_only_reads, bundle.watches)), dict(bundle.formats)
        for each in bundle.arrays:
            name = each.request.against if each.reference in paths else ""
            request = replace(each.request, against=name)
            memory.opened[str(request)] = Shown(request, each.array, "", 0)
            memory.copies.append(Copy(each.array, Path(paths[each.member]).read_bytes()))
            if name:
                memory.references[request.expression, name] = Path(paths[each.reference])

    async def go_back(self) -> None:
        """Goes to where the author was, if this is a bundle."""
        if not (bundle := self._opened) or not bundle.seat:
            return
        with contextlib.suppress(CommandError):
            focus = await self._session.focus.to_hardware(*bundle.seat)
            if bundle.why_no_locals:
                shared = (await self._lock.gpu.names(focus)).shared
                self._reader.arguments.take(focus, Symbols(bundle.arguments, shared, bundle.why_no_locals))
            self._tracker.update(launches={focus.kernel: bundle.launch} if bundle.launch else {})
            await self._session.focus.to_frame(bundle.frame)


def _only_reads(watch: str) -> bool:
    """cuda-gdb has functions of its own, such as $_shell, and would call them even in a dump."""
    return (
        watch.isprintable() and not console.assigns(watch) and not re.search(r"\$(?!(U?[RP]\d+|pc|errorpc)\b)", watch)
    )
