"""How a bug is planted in a package's kernel: by one edit of its source, or by one bad value in a table."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from tests.rig import launchers, libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.zoo.planting import Buffer, Bug, Build, Element, Fields, Scalar


def _split(source: Path, kernel: str) -> tuple[str, str]:
    start = (text := source.read_text()).index(f"{'def' if source.suffix == '.py' else 'void'} {kernel}(")
    return text[:start], text[start:]


def edited(original: Path, kernel: str, edit: tuple[str, str]) -> Path:
    """Gives a copy of a source file, changed where a kernel first has the old words."""

    def write(out: Path) -> None:
        before, rest = _split(original, kernel)
        assert edit[0] in rest, edit
        out.write_text(before + rest.replace(*edit, 1))
        for other in set(original.parent.iterdir()) - {original} if original.suffix == ".cuh" else ():
            (out.parent / other.name).symlink_to(other)

    return libraries.kept(original.name, [original, edit, edit[0] and kernel], write)


def line_with(source: Path, kernel: str, words: str) -> int:
    """Gives the first line of a kernel that has some words, or else that of a helper."""
    before, rest = _split(source, kernel)
    start = len(before) + rest.index(words) if words in rest else before.index(words)
    return (before + rest)[:start].count("\n") + 1


@dataclass(frozen=True, eq=False)
class PlantedBug(Bug):
    at: str = ""  # the guilty line is the first of the kernel that has these words, or else of a helper
    edit: tuple[str, str] = ("", "")  # made where the kernel first has the old words
    instance: str = ""  # the arguments of a C++ template
    leads: str = ""  # a pattern for a fix that leads straight to the edit

    @cached_property
    def _original(self) -> Path:
        libraries.need_packages()
        return (_inductor() if self.source.startswith("inductor/") else libraries.REAL_KERNELS) / self.source

    @cached_property
    def path(self) -> Path:
        return edited(self._original, self.kernel, self.edit)

    @property
    def line(self) -> int:
        return line_with(self.path, self.kernel, self.at)

    def build(self) -> Build:
        return super().build() if self.is_triton else Build(_instantiated(self), self.shared)


@cache
def _instantiated(bug: PlantedBug) -> Cubin:
    text = (
        f'#include "{bug.path}"\n__device__ float gate(const float& x) {{ return x / (1 + __expf(-x)); }}\n'
        f"using namespace flashinfer;\nvoid* wanted = (void*){bug.instance};\n"
    )

    def build(out: Path) -> None:
        (source := out.with_suffix(".cu")).write_text(text)
        flags = ("-std=c++17", "-O3", "-lineinfo", "-w", f"-I{bug._original.parents[1]}")
        toolchain.run("nvcc", f"-arch={bug.arch}", *flags, "-cubin", "-o", out, source)

    libraries.need_packages("nvcc")
    return Cubin(libraries.kept("kernel.cubin", [text, bug.arch, toolchain.nvcc_version()], build).read_bytes())


def _inductor() -> Path:
    def generate(out: Path) -> None:
        out.mkdir(exist_ok=True)
        env = os.environ | {"PYTHONPATH": str(libraries.PACKAGES), "TORCHINDUCTOR_CACHE_DIR": str(out.parent)}
        subprocess.run([python, "-W", "ignore", script, out], env=env, check=True)

    python, script = launchers.torch_python(), Path(__file__).with_name("inductor.py")
    return libraries.kept("inductor", [script, launchers.TORCH.name], generate).parent


# What follows keeps each description short.


def array(type: str, count: int, values=None, planted=None):
    return lambda name: Buffer(name, type, count, values, planted or {})


def typed(type: str, value: int):
    return lambda name: Scalar(name, type, value)


def struct(**fields):
    return lambda name: Fields(name, _arguments(fields))


def _arguments(given: dict) -> tuple:
    made = (
        value if callable(value) else typed("f4" if type(value) is float else "i4", value) for value in given.values()
    )
    return tuple(make(name) for name, make in zip(given, made, strict=True))


@dataclass(frozen=True)
class Kernel:
    """A sound kernel. Each method plants one kind of bug, and takes the arguments that make it fault."""

    source: str
    name: str
    block: object = 128
    constants: dict | None = None  # Triton's
    instance: str = ""

    def _bug(self, name, arch, grid, blocks, pointer, at, given, **facts) -> PlantedBug:
        # Triton compiles in an argument that is 1 or None.
        fixed = {key: value for key, value in given.items() if value is None or (type(value) is int and value == 1)}
        fixed = fixed if self.source.endswith(".py") else {}
        arguments = _arguments({key: value for key, value in given.items() if key not in fixed})
        facts |= {"constants": (self.constants or {}) | fixed, "instance": self.instance, "blocks": blocks, "at": at}
        return PlantedBug(name, self.source, self.name, arch, grid, self.block, arguments, pointer, **facts)

    def narrowed(self, name, arch, grid, block, pointer, at, edit, index_from=None, /, **given) -> PlantedBug:
        facts = {"edit": edit, "cause": "index-overflow", "leads": "^Widen", "index_from": index_from}
        return self._bug(name, arch, grid, [block - 1, block, block + 1], pointer, at, given, **facts)

    def unguarded(self, name, arch, grid, blocks, pointer, at, edit, bound, index_from=None, /, **given) -> PlantedBug:
        """`bound` is the argument that the edit no longer tests, or else its value, if that is compiled in."""
        leads = rf"< {bound}\b" if isinstance(bound, str) else rf"< {bound}\b|^Add a mask"
        facts = {"edit": edit, "leads": leads, "index_from": index_from}
        cause = "index-loaded" if index_from else "index-computed"
        return self._bug(name, arch, grid, blocks, pointer, at, given, cause=cause, **facts)

    def poisoned(self, name, arch, grid, blocks, pointer, at, edit=("", ""), /, **given) -> PlantedBug:
        """One of the arrays has a planted value. With an edit, it is a sound one that the kernel no longer skips."""
        members = (member for whole in _arguments(given) for member in getattr(whole, "fields", [whole]))
        (bad,) = [Element(table.name, at) for table in members for at in getattr(table, "planted", ())]
        facts = {"edit": edit, "index_from": bad, "leads": rf"\b{bad.name}\[{bad.index:,}\]"}
        return self._bug(name, arch, grid, blocks, pointer, at, given, cause="index-loaded", **facts)
