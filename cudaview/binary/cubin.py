"""What is needed of a relocated cubin: its functions, their code and lines, and the parameters of its kernels."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from cudaview.binary import elf
from cudaview.binary.elf import Elf
from cudaview.binary.kinds import ELF
from cudaview.binary.lines import Lines
from cudaview.binary.names import LONGEST_SYMBOL, demangled, parameter_types
from cudaview.binary.ptx import Ptx
from cudaview.binary.source import Part, Source, Span
from cudaview.model.state import Argument

SMALL_CUBIN = 1 << 18  # up to here, fetching the whole of one is quicker than asking for its parts

_LARGEST_PTX = 1 << 24
_FUNCTION = 2  # a type of symbol
_SYMBOL = struct.Struct("<IBxHQQ")
# Records of a kernel's .nv.info: EIATTR_KPARAM_INFO and its V2, and EIATTR_PARAM_CBANK.
_PARAMETER = re.compile(rb"\x04([\x17\x45])\x0c\x00....(..)(..)(....)", re.DOTALL)
_CLUSTER = re.compile(rb"\x04\x3d\x0c\x00(.{12})", re.DOTALL)  # EIATTR_CTA_PER_CLUSTER
_FIRST_PARAMETER = re.compile(rb"\x04\x0a\x08\x00....(..)", re.DOTALL)


class Symbol(NamedTuple):
    name_at: int
    kind: int
    section: int
    address: int
    size: int


class Function(NamedTuple):
    start: int
    size: int
    name: str
    section: int


class Parameter(NamedTuple):
    offset: int  # from the first
    size: int
    type: str = ""  # as C spells it
    name: str = ""
    fields: tuple[Parameter, ...] = ()  # whose offsets are from its own
    candidates: tuple[str, ...] | None = None

    def argument(self, data: bytes, start: int) -> Argument:
        own, at = data[self.offset : self.offset + self.size], start + self.offset
        fields = tuple(field.argument(own, at) for field in self.fields)
        return Argument(self.type, own, at, self.name, fields, self.candidates)


class Parameters(NamedTuple):
    start: int  # in constant bank 0
    each: Sequence[Parameter]

    @property
    def size(self) -> int:
        return max((parameter.offset + parameter.size for parameter in self.each), default=0)

    def arguments(self, data: bytes) -> list[Argument]:
        """Splits the bytes that a kernel was given."""
        return [each.argument(data, self.start) for each in self.each]


class Cubin:
    """One that is damaged has no functions."""

    def __init__(self, source: Source) -> None:
        self.elf = Elf(source)
        self._lines: dict[Function, Lines] = {}
        self._ptx_lines: dict[Function, Lines] = {}

    @property
    def abi(self) -> int:
        return self.elf.head[8] if len(self.elf.head) > 8 else 0

    @property
    def architecture(self) -> int:
        """The compute capability: 90 for sm_90."""
        return self.elf.flags >> 8 & 0xFF if self.abi >= 8 else self.elf.flags & 0xFF

    @cached_property
    def symbol_sections(self) -> list[int]:
        """The symbols, their names, and the indices of their sections if those are too large for a symbol."""
        symbols = next(self.elf.of_kind(elf.SYMBOLS), None) if self.elf.head.startswith(ELF) else None
        if symbols is None:
            return []
        return [symbols, self.elf.section(symbols).link, next(self.elf.of_kind(elf.SYMBOL_SECTIONS), 0)]

    @cached_property
    def _rows(self) -> list[tuple[int, int, int, int, int]]:
        """The symbol table as it is stored. Making a Symbol of each of NCCL's thousands would take longer."""
        sections = self.symbol_sections
        self.elf.prefetch(sections)
        table = self.elf.data(sections[0]) if sections else b""
        return list(_SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size]))

    def _symbol(self, number: int) -> Symbol:
        name_at, info, section, address, size = self._rows[number]
        if section == elf.ESCAPE:
            section = int.from_bytes(self.elf.data(self.symbol_sections[2], 4 * number, 4), "little")
        return Symbol(name_at, info & 15, section, address, size)

    @cached_property
    def symbols(self) -> list[Symbol]:
        return [self._symbol(number) for number in range(len(self._rows))]

    def name_of(self, symbol: Symbol) -> str:
        text = bytes(self.elf.data(self.symbol_sections[1], symbol.name_at, LONGEST_SYMBOL))
        return text.partition(b"\0")[0].decode(errors="replace")

    def _functions_among(self, symbols: Iterable[Symbol]) -> list[Function]:
        # By address. Of those that share a section, the one that fills it comes first.
        found = []
        for symbol in symbols:
            if symbol.kind == _FUNCTION and symbol.size and symbol.section:
                found.append(Function(symbol.address, symbol.size, self.name_of(symbol), symbol.section))
        return sorted(found, key=lambda function: (function.start, -function.size))

    @cached_property
    def functions(self) -> list[Function]:
        return self._functions_among(self.symbols)

    @cached_property
    def _extents(self) -> list[tuple[int, int, int]]:
        """The start, the end and the symbol's number of each function."""
        rows = enumerate(self._rows)
        return [(start, start + size, number) for number, (_, info, _, start, size) in rows if info & 15 == _FUNCTION]

    @property
    def code_size(self) -> int:
        return sum(end - start for start, end, _ in self._extents)

    def holding(self, pc: int) -> list[Function]:
        """The outermost first: a function can have others inside its section.

        A module can list functions of several sections at one address. Those whose section is loaded there are taken.
        One that was never loaded lies at address 0, and holds no PC.
        """
        found = self._functions_among(self._symbol(number) for start, end, number in self._extents if start <= pc < end)
        sections = {function: self.elf.section(function.section) for function in found}
        found = [function for function, at in sections.items() if at.address or function.start >= at.size]
        return [
            function for function in found if 0 <= pc - sections[function].address < sections[function].size
        ] or found

    def code(self, function: Function) -> bytes:
        """The instructions of a function that fills its section."""
        return bytes(self.elf.data(function.section))

    def prefetch(self, functions: Iterable[Function]) -> None:
        """Fetches at once all that a diagnosis reads of these."""
        if self.elf.source.is_remote:
            sections = [self.elf.named(".debug_line"), self.elf.named(".debug_str")]
            for function in functions:
                sections += [function.section, self.elf.named(f".nv.info.{function.name}")]
            self.elf.prefetch(sections)

    @cached_property
    def _line_table(self) -> bytes:
        return self.section(".debug_line")

    @cached_property
    def _debug_strings(self) -> bytes:
        return self.section(".debug_str")

    def lines(self, function: Function) -> Lines:
        if function not in self._lines:
            paths = self.section(".debug_line_str")
            self._lines[function] = Lines(self._line_table, self._debug_strings, function.start, paths)
        return self._lines[function]

    @cached_property
    def ptx(self) -> Ptx:
        index = self.elf.named(".nv_debug_ptx_txt")
        return Ptx(bytes(self.elf.data(index)) if index and self.elf.section(index).size <= _LARGEST_PTX else b"")

    def ptx_lines(self, function: Function) -> Lines:
        if function not in self._ptx_lines:
            self._ptx_lines[function] = Lines(self.section(".nv_debug_line_sass"), b"", function.start)
        return self._ptx_lines[function]

    def ptx_line(self, function: Function, pc: int) -> int | None:
        """The line of `ptx` that an instruction comes from."""
        chain = self.ptx_lines(function).chain(pc)
        return chain[0].line if chain and self.ptx else None

    def parameters(self, kernel: Function) -> Parameters:
        info, by_position = self.section(f".nv.info.{kernel.name}"), {}
        for record in _PARAMETER.finditer(info):
            attribute, position, offset, packed = (int.from_bytes(field, "little") for field in record.groups())
            by_position[position] = (offset, packed >> 18 if attribute == 0x17 else packed & 0xFFFF)
        types = parameter_types(demangled(kernel.name))
        if len(types) != len(by_position):
            types = [""] * len(by_position)
        layout = zip(sorted(by_position), types, strict=True)
        first = _FIRST_PARAMETER.search(info)
        start = int.from_bytes(first[1], "little") if first else 0
        return Parameters(start, [Parameter(*by_position[position], name) for position, name in layout])

    def cluster_size(self, kernel: Function) -> int:
        """The blocks in a cluster, where the kernel's source fixes that."""
        sizes = _CLUSTER.search(self.section(f".nv.info.{kernel.name}"))
        return math.prod(struct.unpack("<3I", sizes[1])) if sizes else 1

    def section(self, name: str) -> bytes:
        return bytes(self.elf.data(self.elf.named(name)))


def cubins_in(source: Source, spans: Sequence[Span]) -> list[Cubin]:
    """Opens many cubins that lie in one file, in three round trips. It fetches symbols, and no code."""
    parts = [Part(source, span) for span in spans]
    source.prefetch(part.in_whole(Span(0, elf.HEADER_SIZE)) for part in parts)
    opened = [(part, Cubin(part)) for part in parts]
    source.prefetch(part.in_whole(cubin.elf.table_span) for part, cubin in opened)
    source.prefetch(part.in_whole(cubin.elf.span(index)) for part, cubin in opened for index in cubin.symbol_sections)
    return [cubin for _, cubin in opened]
