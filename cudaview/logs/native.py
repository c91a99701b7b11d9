"""What a compiler, a check on the host or C++'s runtime prints as it gives up."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudaview.logs.error_lines import macro_place
from cudaview.model.logs.programs import FailureKind
from cudaview.model.program import Place

_SOURCE = r"(?<![^\s'\"])(?P<file>[^\s'\":(]{1,500}\.(?:cuh?|cpp|cc|cxx|c|hpp|h|inl|py(?=:)))"
_OF_COMPILER = re.compile(
    rf"{_SOURCE}(?:\((?P<line>\d{{1,7}})\)|:(?P<line2>\d{{1,7}}):\d{{1,5}}): "
    r"(?:fatal |catastrophic )?error(?: #?[A-Z\d-]{1,9})?: (?P<text>.+)"
)
_OF_BUILD = re.compile(
    r"\b(?:nvcc|ptxas|nvlink) (?:fatal|error) {1,9}: .+|undefined reference to `.+|\bld: cannot find -l.+"
    r"|CMake Error\b.+"
)
_CHECK = re.compile(
    r"(?<!\] )Assertion `[^`]{1,2000}' failed|GGML_ASSERT(?:\(.{1,2000}\) failed|: .+)|\bCheck failed: .+"
    r"|\bAssertion failed: .+|\bpanicked at .+"
)
_OF_DEBUGGER = re.compile(r"internal-error|internal-warning")
_WHAT = re.compile(r"\bwhat\(\): {1,9}(\S.*)")


class Failure(NamedTuple):
    kind: FailureKind
    text: str
    place: Place | None


def build_error(text: str) -> Failure | None:
    if "error" in text and (match := _OF_COMPILER.search(text)):
        place = Place(file=match["file"], line=int(match["line"] or match["line2"]))
        return Failure(FailureKind.BUILD, match["text"], place)
    match = _OF_BUILD.search(text)
    return Failure(FailureKind.BUILD, match[0], None) if match else None


def gave_up(text: str) -> Failure | None:
    if what := _WHAT.search(text):
        return Failure(FailureKind.UNCAUGHT, what[1], macro_place(what[1]))
    check = _CHECK.search(text)
    return Failure(FailureKind.CHECK, check[0], macro_place(text)) if check and not _OF_DEBUGGER.search(text) else None
