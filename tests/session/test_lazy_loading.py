"""A real driver loads each kernel at its first launch, so a module changes between two stops."""

import pytest

from cudaview.binary.cubin import Cubin
from cudaview.binary.source import InMemory
from tests.conftest import cuda_program, need
from tests.rig import cubin, toolchain
from tests.terminal import Terminal

# cuda-gdb after 13.2 keeps a module in memory, and `info symbol` names it so.
AS_THE_NEWEST = r"""#!/bin/sh
{} "$@" | sed -u -E 's,/[^ "]*/elf\.([0-9a-f]+)\.([0-9a-f]+)\.o\.\w+,<cuda-cubin:0x\1:0x\2>,'
"""
STOPS_FIRST = "steps: [{break: plant}, run, verdict, {delete: all}, continue]"


def two_kernels():
    return cuda_program("two_kernels", "-O3", "-lineinfo")


def assert_the_whole_cause(finding):
    assert (finding["line"], finding["inlined_at"][0]["line"], finding["thread"]) == (9, 14, [41, 0, 0])
    assert (finding["access"]["argument"], finding["access"]["element"]) == (1, 1 << 28)
    assert (finding["index_from"]["argument"], finding["index_from"]["element"]) == (2, 41)


def test_a_fault_in_a_later_kernel_has_its_whole_cause(gdb, play):
    status, report = play(f"target: {{program: {two_kernels()}}}\n{STOPS_FIRST}", "--gdb", gdb)
    assert status == 1
    assert_the_whole_cause(report["findings"][0])


def test_a_trap_in_a_later_kernel_fails_the_recipe(gdb, play):
    status, report = play(f"target: {{program: {two_kernels()}, args: [trap]}}\n{STOPS_FIRST}", "--gdb", gdb)
    assert (status, report["findings"][0]["id"], report["findings"][0]["line"]) == (1, "warp-trap", 19)


def test_a_debugger_that_names_no_file_for_a_module(newest_gdb, play, tmp_path):
    (gdb := tmp_path / "cuda-gdb").write_text(AS_THE_NEWEST.format(newest_gdb))
    gdb.chmod(0o755)
    assert_the_whole_cause(
        play(f"target: {{program: {two_kernels()}}}\n{STOPS_FIRST}", "--gdb", str(gdb))[1]["findings"][0]
    )


def test_on_the_screen(newest_gdb):
    with Terminal("--fresh", "--gdb", newest_gdb, two_kernels()) as terminal:
        terminal.see("Not running", "lineinfo").send("Bplant\rr").see(
            "Breakpoint 1 at two_kernels.cu:4 +one of 2 warps"
        )
        terminal.send("c").see("Warp Illegal Address").send("e").see(r"weights\[268,435,456\]", r"rows\[41\]")


@pytest.mark.parametrize("pc", [0, 0x20])
def test_a_wild_pc_is_in_no_function_that_was_never_loaded(pc):
    need("nvcc")
    whole = cubin.Cubin(toolchain.compile_cubin(toolchain.KERNELS / "live/two_kernels.cu").read_bytes())
    loaded = Cubin(InMemory(whole.with_only(["_Z5plantPi"]).relocated))
    assert not loaded.holding(pc) and loaded.holding(whole.functions["_Z5plantPi"] + pc)
