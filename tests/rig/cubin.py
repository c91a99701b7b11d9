"""Real nvcc output, relocated as the driver would load it."""

from __future__ import annotations

import copy
import io
import re
import struct
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from tests.rig import toolchain

CODE_BASE = 0x7F3A_1200_0000
KPARAM_INFO, REGISTER_COUNT = b"\x04\x17\x0c\x00", b"\x04\x2f\x08\x00"
BLOCKS_PER_CLUSTER = b"\x04\x3d\x0c\x00"
VARIABLES = (".nv.constant3", ".nv.global.init", ".nv.global")  # __constant__ variables lie in global memory too


class Instruction(NamedTuple):
    function: str
    file: str
    line: int
    text: str


class Cubin:
    def __init__(self, plain: bytes, base: int = CODE_BASE) -> None:
        self.plain, self._base = plain, base
        self.functions: dict[str, int] = {}
        self.variables_base = base + (1 << 23)
        self.variables: dict[int, bytes] = {}  # the contents of each section of variables, by its address
        self.externals: dict[str, int] = {}  # the driver's own functions, such as __assertfail
        self.symbols: dict[str, int] = {}
        self.relocated = self._relocate(base)
        self.labels = dict(self.functions)

    @classmethod
    def compile(cls, source: Path, arch: str = "sm_80", flags: tuple[str, ...] = ("-G",), base: int = CODE_BASE):
        return cls(toolchain.compile_cubin(source, arch, flags).read_bytes(), base)

    def with_only(self, loaded: Collection[str]) -> Cubin:
        """The module under lazy loading: its other functions, and all that points to them, are still at address 0."""
        partial = copy.copy(self)
        partial.symbols, partial.externals = {}, {}
        partial.relocated = partial._relocate(self._base, self.functions.keys() - loaded)
        return partial

    def needed_by(self, entry: int) -> list[str]:
        """What a lazy driver loads at a kernel's first launch: the kernel, and the functions that it may call."""
        return [name for name, at in self.functions.items() if at == entry or not self._is_kernel(name)]

    def _is_kernel(self, name: str) -> bool:
        return f".nv.constant0.{name}" in self._sections

    def section_of(self, function: str) -> int:
        return self._elf.get_section_index(f".text.{function}")

    def _relocate(self, base: int, absent: Collection[str] = ()) -> bytes:
        image, elf = bytearray(self.plain), ELFFile(io.BytesIO(self.plain))
        address, driver_base = {}, base - (1 << 20)
        for i, section in enumerate(elf.iter_sections()):
            if section.name.startswith(".text."):
                self.functions[section.name[6:]] = base
                address[i] = 0 if section.name[6:] in absent else base
                struct.pack_into("<Q", image, elf["e_shoff"] + 64 * i + 16, address[i])
                base += (section["sh_size"] + 0xFF) & ~0xFF
            elif section.name in VARIABLES and section["sh_size"]:
                address[i] = self.variables_base + (VARIABLES.index(section.name) << 21)
                self.variables[address[i]] = section.data()
        table, values = elf.get_section_by_name(".symtab"), []
        for i, symbol in enumerate(table.iter_symbols()):
            values.append(symbol["st_value"] + address.get(symbol["st_shndx"], 0))
            struct.pack_into("<Q", image, table["sh_offset"] + 24 * i + 8, values[-1])
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["type"] == "STT_FUNC":
                values[-1] = self.externals[symbol.name] = driver_base + 0x1000 * len(self.externals)
            self.symbols[symbol.name] = values[-1]
        for i, section in enumerate(elf.iter_sections()):
            if section["sh_type"] not in ("SHT_REL", "SHT_RELA"):
                continue
            target = elf.get_section(section["sh_info"])
            if target.name.removeprefix(".text.") in absent:
                continue
            for rel in section.iter_relocations():
                if address.get(table.get_symbol(rel["r_info_sym"])["st_shndx"]) == 0:
                    continue  # cuda-gdb does it, once that function is loaded
                if rel["r_info_type"] in (2, 4):  # R_CUDA_64 and R_CUDA_G64
                    at = target["sh_offset"] + rel["r_offset"]
                    addend = rel["r_addend"] if rel.is_RELA() else struct.unpack_from("<Q", image, at)[0]
                    struct.pack_into("<Q", image, at, values[rel["r_info_sym"]] + addend)
                elif rel["r_info_type"] in (56, 57) and table.get_symbol(rel["r_info_sym"]).name.startswith("$str"):
                    half = values[rel["r_info_sym"]] >> 32 * (
                        rel["r_info_type"] - 56
                    )  # of a literal's address, with -G
                    struct.pack_into("<I", image, target["sh_offset"] + rel["r_offset"] + 4, half & 0xFFFFFFFF)
            if "debug" in target.name and not absent:
                struct.pack_into("<Q", image, elf["e_shoff"] + 64 * i + 32, 0)
        return bytes(image)

    @cached_property
    def code(self) -> dict[int, Instruction]:
        """Every instruction by address. Reading it also fills in the branch labels."""
        code, function, file, line, pc = {}, "", "", 0, 0
        for text in toolchain.disassemble(self.plain).splitlines():
            if m := re.match(r"\.text\.(\S+):", text):
                function, file, line, pc = m[1], "", 0, self.functions[m[1]]
            elif m := re.match(r"(\.L\w+|\$\S+):", text):
                self.labels[m[1]] = pc
            elif m := re.search(r'//## File "(.*?)", line (\d+)', text):
                file, line = m[1], int(m[2])
            elif m := re.match(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", text):
                pc = self.functions[function] + int(m[1], 16)
                code[pc] = Instruction(function, file, line, m[2])
                pc += 16
        return code

    def text_at(self, pc: int) -> str:
        return self.code[pc].text

    def address_of(self, name: str) -> int:
        """Where a label, a function or a variable is. Labels are known once `code` has been read."""
        return self.labels[name] if name in self.labels else self.symbols[name]

    @cached_property
    def _elf(self) -> ELFFile:
        return ELFFile(io.BytesIO(self.relocated))

    @cached_property
    def major(self) -> int:
        """The major number of the compute capability. Version 8 of the format moved it up a byte."""
        flags = self._elf["e_flags"]
        return (flags >> 8 & 0xFF if self._elf["e_ident"]["EI_ABIVERSION"] >= 8 else flags & 0xFF) // 10

    @cached_property
    def _sections(self) -> dict[str, Section]:
        return {section.name: section for section in self._elf.iter_sections()}

    def shared_size(self, kernel: str) -> int:
        section = self._sections.get(f".nv.shared.{kernel}")
        return section["sh_size"] if section else 0

    def banks(self, kernel: str) -> dict[int, bytes]:
        """The constant banks that the cubin itself fills for a kernel, by number."""
        names = {bank: (f".nv.constant{bank}", f".nv.constant{bank}.{kernel}") for bank in range(1, 5)}
        return {bank: self._sections[name].data() for bank in names for name in names[bank] if name in self._sections}

    @cached_property
    def _register_counts(self) -> dict[str, int]:
        info, symbols = self._sections[".nv.info"].data(), self._sections[".symtab"]
        records = [struct.unpack_from("<2I", info, m.end()) for m in re.finditer(re.escape(REGISTER_COUNT), info)]
        return {symbols.get_symbol(number).name: count for number, count in records}

    def registers(self, kernel: str) -> int:
        """How many registers each thread is given. They come in eights."""
        return min(255, -(-self._register_counts[kernel] // 8) * 8)

    def cluster_size(self, entry: int) -> int:
        """The blocks along x that a kernel's __cluster_dims__ asks for."""
        name = next(name for name, address in self.functions.items() if address == entry)
        _, found, record = self._sections[f".nv.info.{name}"].data().partition(BLOCKS_PER_CLUSTER)
        return int.from_bytes(record[:4], "little") if found else 1

    def entry(self, function: str) -> int:
        return min((len(name), address) for name, address in self.functions.items() if function in name)[1]

    def pc(self, function: str, pattern: str = "", line: int | None = None, skip: int = 0) -> int:
        """Address of the first instruction of `function` that matches, plus `skip` instructions."""
        for address, at in self.code.items():
            if (
                self.functions[at.function] == self.entry(function)
                and line in (None, at.line)
                and re.search(pattern, at.text)
            ):
                return address + 16 * skip
        raise LookupError((function, pattern, line))

    def parameters(self, entry: int) -> list[tuple[int, int]]:
        """Offset and size of each parameter of a kernel."""
        name = next(name for name, address in self.functions.items() if address == entry)
        info = self._sections[f".nv.info.{name}"].data()
        records = [struct.unpack_from("<4xHHI", info, m.end()) for m in re.finditer(re.escape(KPARAM_INFO), info)]
        return [(offset, bits >> 18) for _, offset, bits in sorted(records)]
