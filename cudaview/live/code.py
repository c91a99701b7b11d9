"""The lines and instructions of a live program.

In optimised code cuda-gdb gives the line of the outermost caller, and one step of an inline chain. It keeps each module
that is loaded in a file, relocated, so that file is read as a dump's cubin is. MI answers only where there is none.
"""

from __future__ import annotations

import asyncio
import contextlib
import glob
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace

from cudaview.binary.code import Code
from cudaview.binary.cubin import SMALL_CUBIN, Cubin, Parameters
from cudaview.binary.kinds import is_for_gpu
from cudaview.binary.source import InMemory, Span
from cudaview.errors import CommandError, DebuggerGone, FileShrank
from cudaview.machine.base import Machine
from cudaview.machine.sources import KernelFiles
from cudaview.mi import code
from cudaview.mi.controller import Controller
from cudaview.model.frames import is_triton
from cudaview.model.program import Chain, ListedInstruction, Place
from cudaview.model.state import BankWord, Lack, SharedVariable, Unknown


class LiveCode:
    def __init__(self, machine: Machine, source_map: Sequence[tuple[str, str]] = ()) -> None:
        self._machine, self._source_map = machine, source_map
        self._cubins: dict[str, Cubin] = {}  # by the path of cuda-gdb's file, which is new for each module
        self._paths: dict[str, str] = {}  # cuda-gdb's name for each source file, with symbolic links followed
        self._copies: dict[Cubin, tuple[Cubin, Code]] = {}
        self.forget()

    def forget(self) -> None:
        """Forgets the modules, since one may have been unloaded, and another put at its addresses."""
        self._code, self._chains = Code((), self._source_map, KernelFiles(self._machine)), dict[int, Chain]()

    def close(self) -> None:
        self._code.close()

    async def chains(self, mi: Controller, pcs: Collection[int]) -> dict[int, Chain]:
        """Takes one round trip at most, once the modules have been read."""
        known, program = self._chains, self._code  # the program may be resumed meanwhile
        if new := sorted(set(pcs) - known.keys()):
            places = asyncio.gather(*(_located(mi, pc) for pc in new))
            files = asyncio.gather(*(code.module_file(mi, pc) for pc in new))
            known |= await asyncio.to_thread(self._read_chains, program, *await asyncio.gather(places, files))
        return {pc: known[pc] for pc in pcs}

    def _read_chains(self, program: Code, places: Sequence[Place], files: Sequence[str]) -> dict[int, Chain]:
        paths = {pattern: self._machine.glob(pattern) if glob.has_magic(pattern) else [pattern] for pattern in {*files}}
        for place, pattern in zip(places, files, strict=True):
            with contextlib.suppress(OSError, FileShrank):
                for path in filter(None, paths[pattern]):
                    program.add(self._cubin(path, place.pc or 0))
        return {place.pc or 0: self._chain(program, place) for place in places}

    def _cubin(self, path: str, pc: int) -> Cubin:
        # With lazy loading, cuda-gdb cuts and rewrites the file at each function's load, under the same name.
        if path not in self._cubins or (is_for_gpu(self._cubins[path].elf.head) and not self._cubins[path].holding(pc)):
            file = self._machine.open(path)
            file.prefetch([Span(0, file.size)] if file.size <= SMALL_CUBIN else [])
            if not file.is_remote and is_for_gpu(bytes(file.read(0, 64))):  # a map of it would raise SIGBUS meanwhile
                file = InMemory(bytes(file.read(0, file.size)))
            self._cubins[path] = Cubin(file)
        return self._cubins[path]

    def _chain(self, program: Code, theirs: Place) -> Chain:
        try:
            chain = program.chain(theirs.pc or 0)
        except FileShrank:  # the module has been unloaded
            return (theirs,)
        if not chain[0].line and (theirs.line or not chain[0].function):
            return (replace(theirs, may_be_late=is_triton(theirs.function, theirs.file)),)
        for place in chain:
            if place.line and place.file_line == theirs.file_line and posixpath.isabs(theirs.file):
                self._paths.setdefault(place.file, theirs.file)
        return tuple(replace(place, file=self._paths.get(place.file, place.file)) for place in chain)

    def parameters(self, pc: int) -> Parameters | None:
        """Those of the kernel that holds a PC whose chain has been read. It blocks."""
        return self._code.parameters(pc)

    def shared_variables(self, pc: int) -> list[SharedVariable]:
        return self._code.shared_variables(pc)

    def own_copy(self, pc: int) -> tuple[Cubin, Code, dict[str, str]] | None:
        """Gives the module that holds a PC in a form that outlives the program, with cuda-gdb's names for its files."""
        if not (home := self._code.home(pc)):
            return None
        if home.cubin not in self._copies:
            source = home.cubin.elf.source
            cubin = Cubin(InMemory(bytes(source.read(0, source.size))))
            self._copies[home.cubin] = cubin, Code([[cubin]], self._source_map, KernelFiles(self._machine))
        return *self._copies[home.cubin], self._paths

    def holds(self, pc: int) -> bool:
        return self._code.home(pc) is not None

    def trap_at(self, halt: int) -> int | None:
        return self._code.trap_at(halt)

    def source_line(self, pc: int) -> str:
        return self._code.source_line(pc)

    def literal(self, pc: int, pointer: BankWord | int) -> str:
        return self._code.literal(pc, pointer)

    def start_disassembly(self, pc: int) -> None:
        with contextlib.suppress(CommandError):  # whoever needs the listing will hear of it
            self._code.want([pc])

    def listings(self, pcs: Collection[int]) -> dict[int, Sequence[ListedInstruction] | Unknown]:
        """The functions at PCs whose chains have been read, from our own nvdisasm. It blocks."""
        return dict(self._code.listings(pcs))


async def _located(mi: Controller, pc: int) -> Place:
    try:
        return await code.locate(mi, f"*{pc:#x}")
    except DebuggerGone:
        raise
    except CommandError:
        return Place(pc)


async def listing_from_debugger(mi: Controller, pc: int) -> Sequence[ListedInstruction] | Unknown:
    """Has cuda-gdb disassemble a function, which it does only while the focus is on the device."""
    try:
        return await code.disassemble(mi, pc)
    except DebuggerGone:
        raise
    except CommandError as error:
        return Unknown(Lack.UNREADABLE, str(error))
