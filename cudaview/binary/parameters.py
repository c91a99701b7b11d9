"""Gives a kernel's parameters their names and types, from the best witness that there is."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Protocol

from cudaview.binary import signatures
from cudaview.binary.cubin import Cubin, Function, Parameter, Parameters
from cudaview.binary.names import demangled
from cudaview.binary.signatures import Declared
from cudaview.model.c_types import size_of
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
    is_python = is_triton(kernel.name, first_line.file)
    if is_python or (kernel.name.isidentifier() and not first_line.line):
        told = _of_triton(cubin, kernel, first_line, types, files) if files else []
    else:
        told = _of_cuda(cubin, kernel, first_line, parameters, files)
    told += [Parameter(0, 0, candidates=() if is_python else None)] * (len(types) - len(told))
    named = [
        named._replace(
            offset=each.offset, size=each.size, type=each.type or _better_type(named.type, compiled, each.size)
        )
        for each, named, compiled in zip(parameters.each, told, types, strict=True)
    ]
    return parameters._replace(each=named)


def _better_type(declared: str, compiled: str, size: int) -> str:
    # A source can have changed since the build, so its word is taken only where it fits.
    fits = size == 8 if declared.endswith("*") else not compiled.endswith("*")
    is_plain = declared.endswith("*") or not compiled or re.match(r"unsigned|signed|u?int|bool|size_t", declared)
    return declared if declared and fits and is_plain else compiled


def _of_triton(cubin: Cubin, kernel: Function, first_line: Place, types: list[str], files: Files) -> list[Parameter]:
    from cudaview.binary import triton_arguments

    def uses() -> list[triton_arguments.Compiled]:
        table, lines = cubin.lines(kernel), defaultdict[int, set[int]](set)
        for pc, ptx_line in cubin.ptx_lines(kernel).starts():
            lines[ptx_line].update(place.line or 0 for place in table.chain(pc)[-1:])
        return triton_arguments.compiled_uses(kernel.name, types, cubin.ptx.instructions(kernel.name), lines)

    if kernel.name.startswith("_Z"):
        return []
    texts = files.triton_irs(kernel.name, cubin.code(kernel), first_line.file)
    builds = {tuple(signatures.from_triton_ir(text, kernel.name)) for text in texts}
    cached = list(builds.pop()) if len(builds) == 1 else []
    if not 0 <= len(types) - len(cached) <= triton_arguments.MOST_SCRATCH:
        cached = []
    names: list[tuple[str, ...]] = [(each.name,) if each.name else () for each in cached]
    if not any(names) and first_line.line:
        source, scratch = files.source(first_line.file), len(types) - len(cached) if cached else None
        names = triton_arguments.candidates(source, kernel.name, first_line.line, types, uses, scratch)
    return [
        Parameter(0, 0, told.type if told else "", each[0] if each and len(each) == 1 else "", candidates=each or ())
        for each, told in zip_longest(names, cached)
    ]


def _of_cuda(
    cubin: Cubin, kernel: Function, first_line: Place, compiled: Parameters, files: Files | None
) -> list[Parameter]:
    source, count = cubin.elf.source, len(compiled.each)
    if cubin.elf.named(".debug_info") and source.size <= _LARGEST_DEBUG_BUILD:
        from cudaview.binary import dwarf

        if len(found := dwarf.parameters_of(bytes(source.read(0, source.size)), kernel.name)) == count:
            return found
    plain = re.search(r"(\w+)(<.*>)?(\(.*\))?$", short_name(demangled(kernel.name)))
    if not (files and plain and first_line.line):
        return []
    written = signatures.from_cuda(files.source(first_line.file), plain[1], first_line.line)
    if written and written[-1].is_pack:
        written[-1:] = [Declared()] * (count - len(written) + 1)
    if len(written) != count or any(each.is_pack for each in written):
        return []
    named = [
        Parameter(0, each.size, each.type or told.type, told.name)
        for each, told in zip(compiled.each, written, strict=True)
    ]
    if all(size_of(each.type) for each in named):
        return named
    from cudaview.binary import structs

    headers = structs.Headers([first_line.file, *filter(posixpath.isabs, cubin.lines(kernel).stamps)], files.source)
    loads = cubin.ptx.parameter_loads(kernel.name)
    return [
        each
        if size_of(each.type)
        else each._replace(fields=structs.fields_of(each.type, each.size, loads[position], headers))
        for position, each in enumerate(named)
    ]
