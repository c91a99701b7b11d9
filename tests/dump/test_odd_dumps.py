"""What some drivers and compilers write, and most do not."""

import io
import os
import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from cudaview.binary import disassembly
from cudaview.binary.cubin import Cubin as Module
from cudaview.binary.lines import Lines
from cudaview.binary.source import InMemory
from tests.conftest import missing, need
from tests.rig import libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Lane, Warp
from tests.rig.warps import ILLEGAL_ADDRESS, LANES, MISALIGNED, NEXT, A, B, all_at, arguments, explained, one_block

SCATTER = libraries.SOURCES / "scatter.cu"


@pytest.fixture
def code():
    need("nvcc")
    return Cubin.compile(SCATTER, "sm_90", ("-O3", "-lineinfo"))


def test_the_sms_pc_stands_in_for_the_warps(code, tmp_path):
    store = code.pc("scatter", "STG")
    on_the_sm = Warp({}, error_pc=store, exception=ILLEGAL_ADDRESS)
    (found,) = explained(one_block(code, "scatter", all_at(store + NEXT, ILLEGAL_ADDRESS), on_the_sm), tmp_path)
    assert (found["line"], found["warp"]) == (4, 0) and "No faulting instruction" not in found["text"]


def test_the_sms_pc_is_not_given_to_a_warp_that_it_may_not_be_of(code, tmp_path):
    load, store = code.pc("scatter", "LDG"), code.pc("scatter", "STG")
    warps = all_at(store + NEXT, ILLEGAL_ADDRESS), all_at(load + NEXT, ILLEGAL_ADDRESS, error_pc=load)
    findings = explained(one_block(code, "scatter", *warps), tmp_path)
    assert {found["warp"]: found.get("pc") for found in findings} == {0: None, 1: hex(load)}


def test_nothing_is_said_of_an_unknown_exceptions_precision(code, tmp_path):
    store = code.pc("scatter", "STG")
    (found,) = explained(one_block(code, "scatter", all_at(store + NEXT, 37, error_pc=store)), tmp_path)
    assert "exact" not in found["text"] and "precise" not in found["text"]


def test_a_devices_illegal_address_is_exact_and_has_no_thread(code, tmp_path):
    store = code.pc("scatter", "STG")
    (found,) = explained(one_block(code, "scatter", all_at(store, 10, error_pc=store)), tmp_path)
    assert (
        found["line"] == 4
        and "The GPU recorded the exact instruction" in found["text"]
        and "exited" not in found["text"]
    )
    assert not {"sm", "warp", "block", "thread", "lanes"} & found.keys()


def test_a_vector_atomic_needs_the_alignment_of_the_whole_vector(tmp_path):
    code = Cubin(libraries.nvcc_file(libraries.SOURCES / "forms.cu", "sm_90a").read_bytes())
    add = code.pc("add_halves_16", r"F16x8.*\[R2\.64")
    lanes = {n: Lane(add, {2: A + 8 + 16 * n, 3: A >> 32}, exception=MISALIGNED) for n in LANES}
    (found,) = explained(one_block(code, "add_halves_16", Warp(lanes, error_pc=add)), tmp_path)
    assert found["lanes"] == list(LANES)


@pytest.mark.parametrize("has_older", [True, False])
def test_a_v100_needs_an_older_nvdisasm_for_its_lane_but_not_for_its_line(has_older, tmp_path, monkeypatch):
    if not (libraries.VOLTA_TOOLS / "nvdisasm").exists():
        missing("nvdisasm 12.9")
    code = libraries.volta_cubin(SCATTER)
    monkeypatch.setattr(disassembly, "DISASSEMBLER", disassembly.Disassembler())
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{libraries.VOLTA_TOOLS}" if has_older else str(tmp_path))
    store = code.entry("scatter") + 0x80  # STG.E.SYS [R4], R7
    addresses = {n: A + (1 << 30 if n == 7 else 4 * n) for n in LANES}
    lanes = {n: Lane(store + NEXT, {4: at, 5: at >> 32}, exception=ILLEGAL_ADDRESS) for n, at in addresses.items()}
    dump = one_block(
        code, "scatter", Warp(lanes, error_pc=store), params=arguments(A, B), memory={A: 4096}, arch="sm_70"
    )
    found, *gaps = explained(dump, tmp_path)
    assert (found["line"], found.get("lanes")) == (4, [7] if has_older else None)
    assert [gap["id"] for gap in gaps] == ([] if has_older else ["disassembly-failed"])
    assert all("CUDA 12" in gap["fix"] and "lines" not in gap["summary"] for gap in gaps)


@pytest.mark.parametrize("version", [2, 4, 5])
def test_line_tables_of_each_dwarf(version):
    """ptxas writes only an old version, so gcc writes these, and pyelftools is the judge."""
    need("gcc")
    program = toolchain.host_program(toolchain.KERNELS / "talker.c", f"-gdwarf-{version}").read_bytes()
    module, dwarf = Module(InMemory(program)), ELFFile(io.BytesIO(program)).get_dwarf_info()
    table = dwarf.line_program_for_CU(next(dwarf.iter_CUs()))
    rows = {entry.state.address: entry.state.line for entry in table.get_entries() if entry.state}
    lines = Lines(
        module.section(".debug_line"), module.section(".debug_str"), min(rows), module.section(".debug_line_str")
    )
    assert (table["version"] == 5) == (version == 5) and len(rows) > 10
    for address in sorted(rows)[:-1]:
        assert (lines.chain(address)[0].file, lines.chain(address)[0].line) == (
            str(toolchain.KERNELS / "talker.c"),
            rows[address],
        )


def overlaid(is_loaded):
    """A module that lists the kernel `obey` at the address of `refuse`, and perhaps its section too."""
    need("nvcc")
    code = Cubin.compile(toolchain.KERNELS / "stops.cu", "sm_90", ("-O3", "-lineinfo"))
    image, elf = bytearray(code.relocated), ELFFile(io.BytesIO(code.relocated))
    symbols = elf.get_section_by_name(".symtab")
    number, symbol = next((n, symbol) for n, symbol in enumerate(symbols.iter_symbols()) if symbol.name == "obey")
    struct.pack_into("<2Q", image, symbols["sh_offset"] + 24 * number + 8, code.entry("refuse"), 1 << 9)
    if is_loaded:
        struct.pack_into("<Q", image, elf["e_shoff"] + 64 * symbol["st_shndx"] + 16, code.entry("refuse"))
    code.relocated, store = bytes(image), code.pc("refuse", "STG")
    return one_block(code, "refuse", all_at(store + NEXT, ILLEGAL_ADDRESS, error_pc=store))


def test_of_two_kernels_at_one_pc_the_loaded_one_is_taken(tmp_path):
    (found,) = explained(overlaid(is_loaded=False), tmp_path)
    assert (found["kernel"], found["function"]) == ("refuse", "refuse") and "STG" in found["text"]


def test_two_kernels_that_cannot_be_told_apart_are_not_mixed(tmp_path):
    (found,) = explained(overlaid(is_loaded=True), tmp_path)
    assert "line" not in found and "several functions at this PC" in found["text"] and "obey, refuse" in found["text"]


def test_indices_of_sections_that_do_not_fit_in_a_header(tmp_path):
    """An object with 66,000 functions, each in a section of its own, from the assembler."""
    need("as")
    parts = (f'.section .text.f{n},"ax"\n.type f{n},@function\nf{n}: .long {n}\n.size f{n},4\n' for n in range(66_000))
    subprocess.run(["as", "-o", tmp_path / "many.o"], input="".join(parts), text=True, check=True)
    module = Module(InMemory((tmp_path / "many.o").read_bytes()))
    last = next(function for function in module.functions if function.name == "f65999")
    assert module.code(last) == module.section(".text.f65999") == struct.pack("<I", 65_999)
