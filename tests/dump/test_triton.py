"""Triton and CUTLASS kernels as their users know them: by their own lines and names."""

import re
import shutil

import pytest

from cudaview.binary import signatures, triton_arguments
from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin as Module
from cudaview.binary.ptx import Ptx
from cudaview.binary.source import InMemory
from cudaview.machine.local import LocalMachine
from cudaview.machine.sources import KernelFiles
from tests.conftest import need
from tests.rig import libraries
from tests.rig.cubin import Cubin
from tests.rig.toolchain import KERNELS
from tests.rig.warps import ILLEGAL_ADDRESS, NEXT, A, B, all_at, arguments, explained, line_of, one_block

SOURCE = libraries.SOURCES / "kernels.py"


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "VLLM_CACHE_ROOT"):
        monkeypatch.setenv(name, str(tmp_path / name))


def code_of(cubin, source_map=()):
    return Code([[Module(InMemory(cubin.relocated))]], source_map, KernelFiles(LocalMachine()))


def parameters(cubin, kernel, source_map=()):
    return code_of(cubin, source_map).parameters(cubin.entry(kernel)).each


def halving(code):
    load = code.pc("halve", "LDG")
    warp = all_at(load + NEXT, ILLEGAL_ADDRESS, error_pc=load)
    dump = one_block(code, "halve", warp, threads=128, params=arguments(A, B, n=5 << 20) + libraries.TRITON_SCRATCH)
    dump.grid, dump.blocks[0].index = 5121, 5120
    return dump


def test_a_fault_in_triton_is_told_in_tritons_terms(tmp_path):
    (found,) = explained(halving(libraries.sample("halve")), tmp_path)
    assert found["line"] == line_of(SOURCE, "tl.load(samples")
    assert "program_id (5120,0,0)" in found["text"] and "doubtful" not in found["text"]
    assert "int count  5242880" in found["text"] and "samples  0x7f3900000000" in found["text"]


def test_a_line_that_cannot_be_checked_is_called_doubtful(tmp_path):
    code = Cubin(libraries.sample_file("halve").read_bytes().replace(b"debug_ptx_txt", b"debug_xxx_txt"))
    code.__dict__["code"] = libraries.sample("halve").code
    assert "The line is doubtful" in explained(halving(code), tmp_path)[0]["text"]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_every_load_is_on_a_line_that_loads(arch):
    lines, moved = SOURCE.read_text().split("\n"), 0
    for kernel in libraries.KERNELS.keys() - {"tiled_product"}:
        cubin = libraries.sample(kernel, arch)
        code = code_of(cubin)
        for pc, at in cubin.code.items():
            if verb := re.search(r"\b(LDG|LDGSTS|ATOMG|STG)\.", at.text):
                line = code.chain(pc)[0].line
                assert {"ATOMG": "tl.atomic", "STG": "tl.store"}.get(verb[1], "tl.load") in lines[line - 1], (
                    kernel,
                    at,
                )
                moved += line != at.line
    assert moved >= 10


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize("kernel", libraries.KERNELS)
def test_no_line_is_moved_wrongly(kernel, arch):
    """The judge is the whole PTX, which still has its `.loc` lines and the comments round inline assembly."""
    path = libraries.sample_file(kernel, arch)
    embedded = Module(InMemory(path.read_bytes())).ptx
    late, in_asm = 0, None
    for number, line in enumerate(path.with_suffix(".ptx").read_text().split("\n"), 1):
        line = line.strip()
        if "inline asm" in line:
            in_asm = 0 if "begin" in line else None
        elif line.startswith(".loc"):
            late = in_asm or 0
        else:
            in_asm = None if in_asm is None else in_asm + 1
            if re.match(r"(@\S+ )?(ld\.global|atom\.|mbarrier\.try_wait)", line):
                assert embedded.lines_late(number) == late, (number, line)
            elif line.endswith(";"):
                assert embedded.lines_late(number) in (0, late), (number, line)


def test_the_loads_of_an_older_triton_stay_where_they_are():
    lines = [b"", b"", b"mov.u32 %r1, 0x0;", b"mov.u32 %r2, 0x0;", b"ld.global.v2.b32 { %r1, %r2 }, [ %rd1 + 0 ];"]
    assert Ptx(b"\0".join(lines)).lines_late(5) == 0


def biased(signature, **constants):
    return libraries.triton_file(SOURCE, "biased", signature, {"SPAN": 512, **constants})


@pytest.mark.parametrize(
    ("signature", "constants", "names"),
    [
        ("*fp32 *fp32 *fp32 i32 i32", {}, "values bias result stride count"),
        ("*fp32 *fp32 i32 i32", {"bias": None}, "values result stride count"),
        ("*fp32 *fp32 *fp32 i32", {"stride": 1}, "values bias result count"),
    ],
)
def test_a_dropped_argument_never_shifts_a_name(signature, constants, names, tmp_path):
    path = biased(signature, **constants)
    cubin = Cubin(path.read_bytes())
    # Another build of the kernel is in the cache, and must not be taken for this one.
    shutil.copytree(biased("*fp32 *fp32 i32", bias=None, stride=1).parent, tmp_path / "TRITON_CACHE_DIR/OTHER")
    assert " ".join(each.name for each in parameters(cubin, "biased")).strip() == names
    shutil.copytree(path.parent, tmp_path / "TRITON_CACHE_DIR/THIS")
    cached = parameters(cubin, "biased", [(str(libraries.BUILDS), "/gone")])
    assert " ".join(each.name for each in cached).strip() == names
    assert (cached[0].type, cached[-3].type) == ("float*", "int")


def test_a_tensor_descriptor_is_named_only_by_the_cache(tmp_path):
    cubin = libraries.sample("tiled_product")
    assert not any(each.name for each in parameters(cubin, "tiled_product"))
    shutil.copytree(libraries.sample_file("tiled_product").parent, tmp_path / "TORCHINDUCTOR_CACHE_DIR/triton/0/HASH")
    names = [each.name for each in parameters(cubin, "tiled_product")]
    assert (names[:2], names[5], names[15]) == (["left", "left.shape.0"], "right", "depth")


def test_a_source_that_inductor_wrote_is_found_in_its_cache(tmp_path):
    """The kernel was compiled in a folder that has gone, as it would be in a container."""
    name, copy = "c" + "k7" * 25 + "a.py", tmp_path / "TORCHINDUCTOR_CACHE_DIR/k7"
    (tmp_path / name).write_text(f"# At other lines, so that Triton compiles it anew.\n{SOURCE.read_text()}")
    built = libraries.triton_file(tmp_path / name, "halve", "*fp32 *fp32 i32", {"SPAN": 1024})
    folder = str(libraries.kept_source(tmp_path / name).parent).encode()
    cubin = Cubin(built.read_bytes().replace(folder, b"/gone/k7".rjust(len(folder), b"/")))
    copy.mkdir(parents=True)
    (tmp_path / name).rename(copy / name)
    (found,) = explained(halving(cubin), tmp_path)
    assert found["file"] == str(copy / name) and "value = tl.load(samples + at)" in found["text"]
    assert "int count" in found["text"]


@pytest.mark.parametrize("flags", [("-G",), ("-O3", "-lineinfo")], ids=["G", "O3"])
def test_a_cuda_kernels_arguments_have_their_names(flags):
    need("nvcc")
    cubin = Cubin.compile(KERNELS / "stops.cu", "sm_90", flags)
    told = [(each.type, each.name) for each in parameters(cubin, "checked")]
    assert told == [("float*", "out"), ("float*", "table"), ("long*", "index"), ("int", "n")]
    without_source = [each.name for each in parameters(cubin, "checked", [(str(KERNELS), "/gone")])]
    assert without_source == (["out", "table", "index", "n"] if "-G" in flags else [""] * 4)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("void k(const T *__restrict__ a, // the input, (b)\n Pair<int, 2> p, int n = f(1, 2))\n{", ["a", "p", "n"]),
        ("void k(float *, unsigned int, const Shape, int sizes[4]) {", ["", "", "", "sizes"]),
        ("void k(int old);\nvoid k(int now) {", ["now"]),
        ("void k(int first, Args... rest) {", ["first", ""]),
        ("void k(int a,\n#if X\n int b,\n#endif\n int c) {", []),
        ("KERNEL(k) {", []),
        ("void k(int a", []),
    ],
)
def test_signatures_in_cuda(source, names):
    assert [each.name for each in signatures.from_cuda(source, "k", source.count("\n") + 1)] == names


@pytest.mark.parametrize(
    "source", ["def k(a, b:\n", "\0", "def other(a, b):\n    pass", "\n\n\ndef k(a, b):\n    pass"]
)
def test_python_that_does_not_fit_gives_no_names(source):
    assert triton_arguments.candidates(source, "k", 1, ["int", "int"], list, None) == []


def test_a_cutlass_kernel_has_a_short_name(tmp_path):
    code = libraries.cutlass_gemm()
    copy = code.pc("device_kernel", "UTMALDG")
    warp = all_at(copy + NEXT, ILLEGAL_ADDRESS, error_pc=copy)
    (found,) = explained(one_block(code, "device_kernel", warp, params=bytes(2048), registers=168), tmp_path)
    assert found["kernel"].startswith("void cutlass::device_kernel<cutlass::gemm::kernel::GemmUniversal<")
    assert "Kernel void cutlass::device_kernel<…>(…)<<<1,32>>>" in found["text"] and "_ZN" not in found["text"]
    assert max(map(len, found["text"].replace(str(libraries.TOOLS), "").split("\n"))) < 300
