"""Builds what the tests debug. Results are kept by the hash of their inputs, so each is built once."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from cudaview.binary.tools import bundled_tools

ROOT = Path(__file__).resolve().parents[2]
DEMOS = ROOT / "cudaview/mock/demos"
KERNELS = ROOT / "tests/programs"
DATA = ROOT / "tests/data"
LIVE = ROOT / "tests/rig/live"
CACHE = ROOT / "build/rig"


def cached(name: str, inputs: list[object], build: Callable[[Path], object]) -> Path:
    """The file `name`, made by `build` unless it was already made from the same inputs."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(repr(item).encode() + (item.read_bytes() if isinstance(item, Path) else b""))
    folder = CACHE / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f".{name}.lock", "w+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test workers run side by side
        if not (folder / f".{name}.done").exists():
            build(folder / name)
            (folder / f".{name}.done").touch()
    return folder / name


def run(*argv: object) -> None:
    subprocess.run([str(word) for word in argv], check=True)


@cache
def nvcc_version() -> bytes:
    return subprocess.check_output(["nvcc", "--version"])


def compile_cubin(source: Path, arch: str = "sm_80", flags: tuple[str, ...] = ("-G",)) -> Path:
    return cached(
        source.stem + ".cubin",
        [source, arch, flags, nvcc_version()],
        lambda out: run("nvcc", f"-arch={arch}", *flags, "-cubin", "-o", out, source),
    )


def tool(name: str) -> str:
    """The nvdisasm or cuobjdump that was installed with cudaview."""
    return shutil.which(name, path=os.pathsep.join([*bundled_tools(), os.environ["PATH"]]))


def disassemble(cubin: bytes) -> str:
    def build(out: Path) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(cubin)
            out.write_bytes(
                subprocess.check_output([tool("nvdisasm"), "-g", "-c", file.name], stderr=subprocess.DEVNULL)
            )

    return cached("listing", [cubin], build).read_text()


def host_program(source: Path, *flags: object) -> Path:
    compiler = "g++" if source.suffix == ".cpp" else "gcc"
    return cached(source.stem, [source, *flags], lambda out: run(compiler, "-pthread", "-o", out, source, *flags))


def mock_driver(arch: str = "sm_80") -> Path:
    sources = [LIVE / "libcuda.c", LIVE / "cudart.c"]
    flags = ["-O1", "-w", "-shared", "-fPIC", f'-DPYTHON="{sys.executable}"', f'-DROOT="{ROOT}"']
    flags.append(f'-DMAJOR="{arch.removeprefix("sm_")[:-1]}"')
    return cached(
        "libcuda.so.1",
        [*sources, LIVE / "driver.h", flags],
        lambda out: run("gcc", *flags, "-Wl,-soname,libcuda.so.1", "-o", out, *sources),
    )


def driver_program(source: Path, arch: str = "sm_80") -> Path:
    """A C program that calls the mock driver itself."""
    driver = mock_driver(arch)
    return host_program(source, "-g", f"-I{LIVE}", driver, f"-Wl,-rpath,{driver.parent}")


def cuda_program(
    source: Path, flags: tuple[str, ...] = ("-g", "-G"), arch: str = "sm_80", links: tuple[str, ...] = ()
) -> Path:
    """An ordinary runtime-API program, linked with the mock driver in place of libcudart."""
    driver, target = mock_driver(arch), f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"

    def build(out: Path) -> None:
        run("nvcc", target, *flags, "--no-compress", "-c", "-o", f"{out}.o", source)
        run("g++", "-o", out, f"{out}.o", driver, f"-Wl,-rpath,{driver.parent}", *links)

    return cached(source.stem, [source, flags, links, driver, nvcc_version()], build)
