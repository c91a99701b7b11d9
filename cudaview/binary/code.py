"""The functions, lines and instructions at a dump's PCs."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cudaview.binary import disassembly
from cudaview.binary.cubin import Cubin, Function, demangled
from cudaview.model.program import SASS_BYTES, Instruction, Place, remapped


class Code:
    def __init__(self, images: Iterator[bytes | memoryview], source_map: Sequence[tuple[str, str]] = ()) -> None:
        """The likeliest images come first. The rest are opened only if a PC is in none of those."""
        self._unopened, self._source_map = images, source_map
        self._cubins: list[Cubin] = []
        self._homes: dict[int, tuple[Cubin, list[Function]] | None] = {}
        self._listings: dict[Function, tuple[Instruction, ...]] = {}
        self._lock = threading.Lock()
        self.problem = ""  # why some code could not be disassembled

    def home(self, pc: int) -> tuple[Cubin, list[Function]] | None:
        def every_cubin() -> Iterator[Cubin]:
            yield from list(self._cubins)
            for image in self._unopened:
                self._cubins.append(Cubin(image))
                yield self._cubins[-1]

        with self._lock:
            if pc not in self._homes:
                self._homes[pc] = next(((one, found) for one in every_cubin() if (found := one.holding(pc))), None)
            return self._homes[pc]

    def want(self, pcs: Iterable[int]) -> None:
        """Start to disassemble the functions that hold these."""
        wanted = defaultdict(set)
        for cubin, functions in filter(None, map(self.home, pcs)):
            wanted[cubin].add(functions[0])
        for cubin, chosen in wanted.items():
            disassembly.start(cubin, chosen)

    def function(self, pc: int) -> str:
        return demangled(home[1][-1].name) if (home := self.home(pc)) else ""

    def chain(self, pc: int) -> list[Place]:
        """An instruction's line, and each line that it is inlined into."""
        home, name = self.home(pc), self.function(pc)
        tables = (home[0].lines(function).chain(pc) for function in reversed(home[1])) if home else ()
        lines = next(filter(None, tables), [Place()])
        first, *callers = (Place(None, demangled(at.function) or name, self._moved(at.file), at.line) for at in lines)
        return [replace(first, pc=pc), *callers]

    def place(self, pc: int) -> Place:
        return self.chain(pc)[0]

    def _moved(self, path: str) -> str:
        return remapped(path, self._source_map) or (path and os.path.normpath(path))

    def listing(self, pc: int) -> tuple[Instruction, ...]:
        """The function that holds a PC, without its lines. It waits for nvdisasm."""
        if not (home := self.home(pc)):
            return ()
        cubin, (function, *_) = home
        if function not in self._listings:
            done = disassembly.start(cubin, {function})[function].result()
            self.problem = self.problem or done.problem
            rows = done.functions.get(function.name, [])
            shift = function.start - (rows[0][0] if rows else 0)
            self._listings[function] = tuple(Instruction(Place(at + shift), text) for at, text in rows)
        return self._listings[function]

    def text(self, pc: int) -> str:
        listed = self.listing(pc)
        at = (pc - (listed[0].place.pc or 0)) // SASS_BYTES if listed else -1
        return listed[at].text if 0 <= at < len(listed) and listed[at].place.pc == pc else ""
