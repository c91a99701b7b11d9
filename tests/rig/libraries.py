"""Real cubins of Triton, CUTLASS, CUB and NCCL, made with no GPU.

`python -m tests.rig.libraries` installs the pinned packages, as .ci/run does. They go into `libraries` in the tools
folder, which is $CUDAVIEW_CI_TOOLS or else ~/.cache/cudaview-ci. Without them, a test that calls a function here skips.

    code = triton_cubin(SOURCES / "kernels.py", "halve", "*fp32 *fp32 i32", {"SPAN": 1024}, "sm_90", num_warps=4)
    code = sample("halve")  # the same, by its row in KERNELS
    code = cutlass_gemm("sm_90")

Each gives a `Cubin`, as `Cubin.compile` does. The functions that end in `_file` give the cubin's path, with its PTX
beside it as NAME.ptx. Builds are kept in the tools folder by the content of their inputs, so checkouts share them.
For the same reason a cubin's line table names a copy of the source, which has the same file name.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tests.rig import toolchain
from tests.rig.cubin import CODE_BASE, Cubin

WITH_KERNELS = ("liger-kernel==0.8.7", "fla-core==0.6.2", "flashinfer-python==0.5.3")  # to plant bugs in
PINS = ("triton==3.9.0", "nvidia-cutlass==4.2.0.0", "nvidia-nccl-cu13==2.32.7", "nvidia-cuda-nvcc-cu12==12.9.86")
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("CUDAVIEW_CI_TOOLS") or USER_CACHE / "cudaview-ci")
PACKAGES = TOOLS / "libraries"
REAL_KERNELS = TOOLS / "real-kernels"
OLDER_TOOLS = PACKAGES / "triton/backends/nvidia/bin"  # nvdisasm 13.1
VOLTA_TOOLS = TOOLS / "cuda-nvdisasm-12.9.88/bin"  # .ci/run installs it
BUILDS = TOOLS / "builds"
SOURCES = toolchain.KERNELS / "libraries"
OWN_TRITON = "CUDAVIEW_TEST_OWN_TRITON"  # set it to compile with the Triton that this Python has, not the pinned one
NCCL_RINGS = "libnccl.so.415.sm_90.cubin"  # 108 MB, with every ring kernel
TRITON_SCRATCH = bytes(16)  # Triton adds two pointers to every kernel's arguments


_FOLDERS = {PACKAGES: PINS, REAL_KERNELS: WITH_KERNELS}


def is_installed(folder: Path = PACKAGES) -> bool:
    stamp = folder / "pins.txt"
    return stamp.exists() and stamp.read_text() == _stamp(folder)


def _stamp(folder: Path) -> str:
    return " ".join([*_FOLDERS[folder], sys.implementation.cache_tag])


def install() -> None:
    for folder, pins in _FOLDERS.items():
        if not is_installed(folder):
            shutil.rmtree(folder, ignore_errors=True)
            toolchain.run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, *pins)
            (folder / "pins.txt").write_text(_stamp(folder))


def need_packages(*programs: str) -> None:
    from tests.conftest import missing, need

    need(*programs)
    if not all(map(is_installed, _FOLDERS)):
        missing("Triton, CUTLASS, NCCL and real kernels (python -m tests.rig.libraries installs them)")


def kept(name: str, inputs: list[object], build: Callable[[Path], object]) -> Path:
    """The file `name`, made by `build` unless any checkout has made it from the same inputs."""
    digest = hashlib.sha256(repr([name, PINS]).encode())
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
    folder = BUILDS / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            build(folder / name)
            (folder / ".done").touch()
    return folder / name


def kept_source(source: Path) -> Path:
    """The copy of a source that is compiled, and that line tables name."""
    return kept(source.name, [source], lambda out: shutil.copyfile(source, out))


def triton_file(
    source: Path,
    kernel: str,
    signature: str,
    constants: dict[str, object] | None = None,
    arch: str = "sm_90",
    unaligned: tuple[str, ...] = (),
    **options: object,
) -> Path:
    """Compiles the @triton.jit function `kernel`. NAME.ptx and NAME.ttgir lie beside the cubin.

    `signature` has a type for each argument that is not in `constants`, in order. Triton is told that each is a
    multiple of 16, as it would find at a launch, unless `unaligned` names it. `options` are Triton's own: num_warps,
    num_stages, debug (which keeps asserts) and so on. NAME.json has its metadata, such as the shared memory to give.
    """
    is_pinned = not os.environ.get(OWN_TRITON)
    if is_pinned:
        need_packages()
    job = {"source": str(kept_source(source)), "kernel": kernel, "types": signature.split(), "arch": arch}
    job |= {"constants": constants or {}, "unaligned": unaligned, "options": options, "packages": str(REAL_KERNELS)}
    compiler = Path(__file__).with_name("compile_triton.py")

    def build(out: Path) -> None:
        env = os.environ | {"TRITON_CACHE_DIR": str(BUILDS / "triton")}
        if is_pinned:
            env["PYTHONPATH"] = str(PACKAGES)
        env["TRITON_DEFAULT_FP_FUSION"] = "1"  # the default, which Triton warns of unless it is set
        subprocess.run([sys.executable, "-W", "ignore", compiler, json.dumps(job), out], env=env, check=True)

    return kept(
        f"{kernel}.cubin", [job, compiler, *([] if is_pinned else [importlib.metadata.version("triton")])], build
    )


def triton_cubin(*arguments, **options) -> Cubin:
    """As `triton_file`, relocated for a dump."""
    return Cubin(triton_file(*arguments, **options).read_bytes())


KERNELS = {  # how to build each kernel of kernels.py: its signature, its constants and Triton's options
    "halve": ("*fp32 *fp32 i32", {"SPAN": 1024}, {}),
    "gram": ("*fp16 *fp32 i32", {"SIDE": 64}, {"num_stages": 3}),
    "translate": ("*i64 *fp32 *fp32 i32", {"SPAN": 128}, {"debug": True, "sanitize_overflow": False}),
    "triton_poi_fused_add_all_reduce_embedding_0": ("*i32 *fp32 *fp32", {"SPAN": 512}, {}),
    "softmax": ("*bf16 *bf16 i32 i32", {"SPAN": 1024}, {"unaligned": ("width",)}),
    "paged_scores": ("*fp16 *fp16 *i32 *fp32 i32", {"PAGE": 64, "WIDTH": 64}, {}),
    "tiled_product": ("tensordesc<fp16[64,64]> " * 3 + "i32", {"SIDE": 64}, {}),
    "biased": ("*fp32 *fp32 *fp32 i32 i32", {"SPAN": 512}, {}),
    "accumulate": ("*fp16 *fp16 *i32 i32", {"SPAN": 1024}, {}),
}


def sample_file(kernel: str, arch: str = "sm_90") -> Path:
    """One of `KERNELS`."""
    signature, constants, options = KERNELS[kernel]
    return triton_file(SOURCES / "kernels.py", kernel, signature, constants, arch, **options)


@cache
def sample(kernel: str, arch: str = "sm_90") -> Cubin:
    return Cubin(sample_file(kernel, arch).read_bytes())


def nvcc_file(source: Path, arch: str, *flags: str) -> Path:
    """Compiles CUDA C++ at -O3 with line tables, as libraries are built. It may include CUTLASS and CUB."""
    need_packages("nvcc")
    flags = (f"-arch={arch}", "-std=c++17", "--expt-relaxed-constexpr", "-O3", "-lineinfo", "-w", *flags)

    def build(out: Path) -> None:
        ptx = out.with_suffix(".ptx")
        toolchain.run(
            "nvcc",
            *flags,
            f"-I{PACKAGES}/cutlass_library/source/include",
            f"-I{source.parent}",
            "-ptx",
            "-o",
            ptx,
            copy,
        )
        toolchain.run("nvcc", f"-arch={arch}", "-lineinfo", "-cubin", "-o", out, ptx)

    copy = kept_source(source)
    return kept(f"{source.stem}.cubin", [source, flags, toolchain.nvcc_version()], build)


def cutlass_gemm_file(arch: str = "sm_90") -> Path:
    """A warp-specialised GEMM for sm_90 or sm_100, named `device_kernel`. It takes half a minute to build."""
    return nvcc_file(SOURCES / "pipelined_gemm.cu", f"{arch}a", "-DNDEBUG", f"-DARCH={arch.removeprefix('sm_')}")


@cache
def cutlass_gemm(arch: str = "sm_90") -> Cubin:
    return Cubin(cutlass_gemm_file(arch).read_bytes())


def nccl_file(module: str = NCCL_RINGS) -> Path:
    """One of the cubins in libnccl.so, by the name that `cuobjdump -lelf` gives it. There is no PTX."""
    need_packages()
    argv = [toolchain.tool("cuobjdump"), "-xelf", module, PACKAGES / "nvidia/nccl/lib/libnccl.so.2"]
    return kept(module, [], lambda out: subprocess.run(argv, cwd=out.parent, check=True, stdout=subprocess.DEVNULL))


@cache
def nccl_rings() -> Cubin:
    """NCCL's large module, placed clear of other cubins. Do not ask for its `code`: listing it takes minutes."""
    return Cubin(nccl_file().read_bytes(), CODE_BASE + (1 << 30))


def volta_cubin(source: Path) -> Cubin:
    """A cubin for sm_70. nvcc 13 cannot build one, so its PTX is relabelled for an older ptxas."""
    newer = nvcc_file(source, "sm_80").with_suffix(".ptx")

    def build(out: Path) -> None:
        ptx = out.with_suffix(".ptx")
        ptx.write_text(re.sub(r"\.version \S+", ".version 8.8", newer.read_text()).replace("sm_80", "sm_70"))
        toolchain.run(PACKAGES / "nvidia/cuda_nvcc/bin/ptxas", "-arch=sm_70", "-lineinfo", "-o", out, ptx)

    return Cubin(kept(f"{source.stem}.cubin", [newer, "sm_70"], build).read_bytes())


if __name__ == "__main__":
    install()
