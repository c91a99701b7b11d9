"""Finds a file, a function or a kernel by some of its letters, and shows it."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections import Counter
from pathlib import PurePosixPath

from cudaview.errors import CommandError
from cudaview.model.frames import is_library
from cudaview.model.program import Place
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.picker import Item, Picker, best_first

Items = list[tuple[Item, Place]]

_LINE = re.compile(r":(\d*)$")
_NVCCS_OWN = re.compile(r"/tmpxft_[^/]*$|\.cudafe1\.|<built-in>|<artificial>")  # gone once the build has ended


class Opening(CommandGroup):
    def pick(self) -> None:
        def chosen(place: Place | None, text: str) -> None:
            self._screen.queue.add(lambda: self._open(place, text.strip()))

        async def fill() -> None:
            picker.offer(await self._items())
            self._screen.overlay.redraw()

        picker = Picker[Place]("Open", "a file, FILE:LINE, a function or a kernel", chosen)
        picker.search_for = _without_line
        picker.no_match = "cuda-gdb lists no such name yet. Enter opens it as a path."
        self._screen.overlay.open(picker)
        self._screen.start_beside(fill)

    async def _items(self) -> Items:
        """Kernels come first, then the user's files, the functions, and the files of libraries."""
        snapshot, name = self._session.snapshot, self._screen.appearance.name
        # cuda-gdb lists no device code until that loads, and a dump may have no cuda-gdb at all.
        places = (*snapshot.frames, *snapshot.places.values(), *(each.place for each in snapshot.breakpoints))
        paths = {place.file for place in places if place.file.startswith("/")}
        kernels: Items = []
        functions: Items = []
        with contextlib.suppress(CommandError):
            paths.update(await self._session.source_files())
        with contextlib.suppress(CommandError):
            listed = await self._session.functions()
            alike = Counter(name(function.name) for function in listed)  # as the instances of a template are
            shown = {each.name: each.name if alike[name(each.name)] > 1 else name(each.name) for each in listed}
            for function in listed:
                place = Place(function=function.name, file=function.file, line=function.line or None)
                item = Item(shown[function.name], place.file_line, "kernel" if function.is_kernel else "function")
                (kernels if function.is_kernel else functions).append((item, place))
        kept = sorted(path for path in paths if not _NVCCS_OWN.search(path))
        own, others = [_file(path) for path in kept if not is_library(path)], map(_file, filter(is_library, kept))
        return [*kernels, *own, *functions, *others]

    async def _open(self, place: Place | None, text: str) -> None:
        wanted, line = _without_line(text), _LINE.search(text)
        if wanted.startswith(("/", "./", "../")) or not place:
            place = await self._named(wanted) or place
        if not place:  # Enter may have come before the list
            matches = await asyncio.to_thread(best_first, await self._items(), wanted)
            if not matches:
                raise CommandError(
                    f"No file, function or kernel matches {wanted}. Device code is listed once it loads."
                )
            _, place = matches[0]
        if not place.file:
            key = self._screen.appearance.key("add-breakpoint")
            raise CommandError(f"cuda-gdb knows no line for {place}. To stop in it, press {key} and give its name.")
        number = int(line[1][:9]) if line and line[1] else place.line
        await self._screen.reading.show_place(Place(file=place.file, line=number))

    async def _named(self, path: str) -> Place | None:
        # Any file will do, and not only those that cuda-gdb lists.
        return Place(file=path) if path and not (await self._session.source(path)).missing else None


def _without_line(text: str) -> str:
    return _LINE.sub("", text.strip())


def _file(path: str) -> tuple[Item, Place]:
    file = PurePosixPath(path)
    return Item(file.name, str(file.parent), "file"), Place(file=path)
