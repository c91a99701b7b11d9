"""The functions, lines and instructions at a process's PCs, from the cubins that it has loaded."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.binary import disassembly
from cudaview.binary.cubin import Cubin, Function, Parameters
from cudaview.binary.lines import Lines
from cudaview.binary.literals import literal
from cudaview.binary.names import demangled
from cudaview.binary.parameters import Files, described
from cudaview.binary.shared import shared_variables
from cudaview.errors import CommandError
from cudaview.model.frames import is_triton
from cudaview.model.program import SASS_BYTES, Chain, Listing, Place, remapped
from cudaview.model.state import BankWord, Lack, SharedVariable, Unknown

_LITTLE_CODE = 1 << 15  # bytes. Up to here, all of a module is disassembled in the time that one function takes.
_BPT_OPCODE = 0x95C  # in the low 12 bits of an instruction, from Volta on


class Home(NamedTuple):
    """What holds a PC. Optimised code keeps the functions that a kernel calls inside the kernel's own section."""

    cubin: Cubin
    outer: Function
    inner: Function
    rivals: tuple[Function, ...] = ()  # of other sections, which the module lists at the same PC


def disassemble(cubin: Cubin, functions: Collection[Function]) -> dict[Function, disassembly.Answer]:
    """Starts on some functions that fill their sections, and on the rest of their module if that costs nothing."""
    wanted = sorted(functions)
    if not cubin.elf.source.is_remote and cubin.code_size <= _LITTLE_CODE:
        wanted += cubin.functions
    answers = disassembly.DISASSEMBLER.start(cubin.architecture, [cubin.code(function) for function in wanted])
    return dict(zip(wanted, answers, strict=True))


class Code:
    def __init__(
        self,
        modules: Iterable[Sequence[Cubin]] = (),
        source_map: Sequence[tuple[str, str]] = (),
        files: Files | None = None,
    ) -> None:
        # Modules come in batches, the likeliest first. A batch is opened only if a PC is in none before it.
        self._unopened, self._source_map, self._files = iter(modules), source_map, files
        self._cubins: list[Cubin] = []
        self._homes: dict[int, Home] = {}
        self._answers: dict[Function, disassembly.Answer] = {}
        self._listings: dict[Function, Listing] = {}
        self._parameters: dict[Function, Parameters] = {}
        self._lock, self._closed = threading.RLock(), False

    def add(self, cubin: Cubin) -> None:
        with self._lock:
            if cubin not in self._cubins:
                self._cubins.append(cubin)

    def close(self) -> None:
        """Ends any wait for nvdisasm, and starts no more."""
        self._closed = True
        disassembly.DISASSEMBLER.stop()

    def home(self, pc: int) -> Home | None:
        with self._lock:
            batch: Sequence[Cubin] | None = self._cubins
            while pc not in self._homes and batch is not None:
                for cubin in batch:
                    if functions := cubin.holding(pc):
                        own = [function for function in functions if function.section == functions[0].section]
                        rivals = tuple(function for function in functions if function not in own)
                        return self._homes.setdefault(pc, Home(cubin, own[0], own[-1], rivals))
                batch = next(self._unopened, None)
                self._cubins += batch or ()
            return self._homes.get(pc)

    def function(self, pc: int) -> str:
        home = self.home(pc)
        return demangled(home.inner.name) if home and not home.rivals else ""

    def trap_at(self, halt: int) -> int | None:
        """The BPT instruction that a warp has just run, if it halted on one or just past it. It needs no nvdisasm."""
        home = self.home(halt)
        if not home or home.rivals:
            return None
        for pc in range(max(halt - SASS_BYTES, home.outer.start), halt + 1, SASS_BYTES):
            first_bytes = home.cubin.elf.data(home.outer.section, pc - home.outer.start, 2)
            if int.from_bytes(first_bytes, "little") & 0xFFF == _BPT_OPCODE:
                return pc
        return None

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        home = self.home(pc)
        return literal(home.cubin, pointer) if home else ""

    def shared_variables(self, pc: int) -> list[SharedVariable]:
        """Those of the kernel that holds a PC."""
        home = self.home(pc)
        if not home or home.rivals:
            return []
        paths = {place.file for place in self.chain(pc) if place.line}
        return shared_variables(home.cubin, home.outer, [self._files.source(path) for path in paths if self._files])

    def parameters(self, pc: int) -> Parameters | None:
        """Those of the kernel that holds a PC."""
        home = self.home(pc)
        if not home or home.rivals:
            return None
        if home.outer not in self._parameters:
            first_line = self.chain(home.outer.start)[-1]
            self._parameters[home.outer] = described(home.cubin, home.outer, first_line, self._files)
        return self._parameters[home.outer]

    def chain(self, pc: int) -> Chain:
        home, name = self.home(pc), self.function(pc)
        if not home or home.rivals:
            return (Place(pc),)
        table = home.cubin.lines(home.inner)
        table = table if table.chain(pc) else home.cubin.lines(home.outer)
        first, *callers = (
            Place(None, demangled(place.function) or name, self._moved(place.file, table), place.line)
            for place in table.chain(pc) or [Place()]
        )
        if first.line and is_triton(home.outer.name, first.file):
            ptx_line = home.cubin.ptx_line(home.outer, pc)
            late = home.cubin.ptx.lines_late(ptx_line) if ptx_line else 0
            first = replace(first, line=max(first.line - late, 1), may_be_late=not ptx_line)
        return (replace(first, pc=pc), *callers)

    def source_line(self, pc: int) -> str:
        return self.line_of(self.chain(pc)[0])

    def line_of(self, place: Place) -> str:
        lines = self._files.source(place.file).split("\n") if self._files and place.line else []
        return lines[place.line - 1] if place.line and place.line <= len(lines) else ""

    def _moved(self, path: str, table: Lines) -> str:
        # A path stays relative, and so unread, unless it is mapped or the file there is the one that was compiled.
        moved = remapped(path, self._source_map)
        if not (self._files and path):
            return moved or (path and os.path.normpath(path))
        if moved:
            return self._files.whole_path(moved)
        same = "" if os.path.isabs(path) else self._files.whole_path(path, table.stamps[path])
        return self._files.generated(path) or os.path.normpath(same or path)

    def want(self, pcs: Iterable[int]) -> None:
        """Fetches the functions that hold these, and starts to disassemble them."""
        wanted = defaultdict(set)
        for home in map(self.home, pcs):
            if home and home.outer not in self._answers:
                wanted[home.cubin].add(home.outer)
        for cubin, functions in wanted.items():
            cubin.prefetch(functions)
            if self._closed:
                raise CommandError("The session has ended.")
            self._answers |= disassemble(cubin, functions)

    def listings(self, pcs: Collection[int]) -> dict[int, Listing | Unknown]:
        """The function that holds each PC, without its lines. It waits for nvdisasm."""
        self.want(pcs)
        return {pc: self._listing(home) if (home := self.home(pc)) else Unknown(Lack.NO_CODE) for pc in pcs}

    def _listing(self, home: Home) -> Listing | Unknown:
        function = home.outer
        if home.rivals:
            return Unknown(Lack.SEVERAL_FUNCTIONS, "\n".join(demangled(each.name) for each in (function, *home.rivals)))
        if function not in self._listings:
            answer = self._answers[function].result()
            if isinstance(answer, Unknown):
                return answer
            self._listings.setdefault(function, Listing(function.start, answer.at(function.start), answer.original))
        return self._listings[function]
