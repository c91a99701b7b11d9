"""Gives a kernel's parameters their names and types, from the best witness that there is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol

from cudaview.binary import signatures
from cudaview.binary.cubin import Cubin, Function, Parameters
from cudaview.binary.names import demangled
from cudaview.binary.signatures import Declared
from cudaview.model.frames import is_triton
from cudaview.model.program import Place
from cudaview.text import short_name

_LARGEST_DEBUG_BUILD = 1 << 24  # bytes; reading DWARF takes the whole image


class Files(Protocol):
    """What a machine has of a kernel beside its cubin. Each answer is empty if there is none."""

    def source(self, path: str) -> str: ...

    def whole_path(self, path: str, stamp: tuple[int, int] | None = None) -> str:
        """That of a relative path. With a `stamp`, only if the file there has that time and that size."""

    def generated(self, path: str) -> str:
        """Where a source that Inductor wrote is now, if it is no longer at that path."""

    def triton_irs(self, kernel: str, code: bytes, source: str) -> Sequence[str]:
        """The .ttgir text of each cached build of a Triton kernel that has this very code."""


def described(cubin: Cubin, kernel: Function, first_line: Place, files: Files | None) -> Parameters:
    parameters = cubin.parameters(kernel)
    types = [each.type for each in parameters.each]
    if not any(types):  # an extern "C" kernel's name has none
        from_ptx = cubin.ptx.parameter_types(kernel.name)
        types = from_ptx if len(from_ptx) == len(types) else types
    if is_triton(kernel.name, first_line.file) or (kernel.name.isidentifier() and not first_line.line):
        declared = _of_triton(cubin, kernel, first_line, types, files) if files else []
    else:
        declared = _of_cuda(cubin, kernel, first_line, len(types), files)
    declared += [Declared()] * (len(types) - len(declared))
    named = [
        each._replace(name=told.name, type=each.type or _better_type(told.type, compiled, each.size))
        for each, told, compiled in zip(parameters.each, declared, types, strict=True)
    ]
    return parameters._replace(each=named)


def _better_type(declared: str, compiled: str, size: int) -> str:
    # A source can have changed since the build, so its word is taken only where it fits.
    fits = size == 8 if declared.endswith("*") else not compiled.endswith("*")
    is_plain = declared.endswith("*") or not compiled or re.match(r"unsigned|signed|u?int|bool|size_t", declared)
    return declared if declared and fits and is_plain else compiled


def _of_triton(cubin: Cubin, kernel: Function, first_line: Place, types: list[str], files: Files) -> list[Declared]:
    if kernel.name.startswith("_Z"):
        return []
    texts = files.triton_irs(kernel.name, cubin.code(kernel), first_line.file)
    builds = {tuple(signatures.from_triton_ir(text, kernel.name)) for text in texts}
    cached = list(builds.pop()) if len(builds) == 1 else []
    if not 0 <= len(types) - len(cached) <= signatures.MOST_SCRATCH:
        cached = []
    if any(each.name for each in cached) or not first_line.line:
        return cached
    scratch = len(types) - len(cached) if cached else None
    names = signatures.from_python(files.source(first_line.file), kernel.name, first_line.line, types, scratch)
    kinds = [each.type for each in cached] + [""] * len(types)
    return [*map(Declared, names, kinds), *cached[len(names) :]]


def _of_cuda(cubin: Cubin, kernel: Function, first_line: Place, count: int, files: Files | None) -> list[Declared]:
    plain = re.search(r"(\w+)(<.*>)?(\(.*\))?$", short_name(demangled(kernel.name)))
    written = []
    if files and plain and first_line.line:
        written = signatures.from_cuda(files.source(first_line.file), plain[1], first_line.line)
    written = written if len(written) == count else [Declared()] * count
    source = cubin.elf.source
    if cubin.elf.named(".debug_info") and source.size <= _LARGEST_DEBUG_BUILD:
        names = signatures.from_dwarf(bytes(source.read(0, source.size)), kernel.name)
        if len(names) == count:
            return [
                Declared(name, told.type if told.name == name else "")
                for name, told in zip(names, written, strict=True)
            ]
    return written
