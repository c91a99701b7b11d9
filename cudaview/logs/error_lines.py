"""Finds an error of the table in a line, by its name, its text or its number, whichever program printed it."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cudaview.catalogue.cuda_errors import (
    CudaError,
    ErrorClass,
    all_errors,
    error_named,
    error_numbered,
    error_numbered_before_10_1,
)
from cudaview.logs.memory import memory_figures
from cudaview.model.logs import Record
from cudaview.model.logs.programs import BuiltFor, ReportedError, UnsupportedGpu
from cudaview.model.program import Place

OUT_OF_MEMORY = "cudaErrorMemoryAllocation"
_NAME = re.compile(
    r"\b(?:cudaError[A-Z]\w{1,60}|CUDA_ERROR_[A-Z_0-9]{1,60}|nccl[A-Z]\w{1,30}Error|ncclInvalid(?:Usage|Argument)"
    r"|ncclTimeout\b"
    r"|CU(?:BLAS|DNN|SOLVER|SPARSE|RAND)_STATUS_(?!SUCCESS)[A-Z_]{1,60}|CUFFT_[A-Z]{1,20}_(?:ERROR|FAILED))"
)
_IN_SOURCE = re.compile(r"(?:[=!]= |case |return )$")
_NUMBER = re.compile(
    r"(?:\[(?=\d{1,3}\] Call to cu[A-Z])|cu[A-Z]\w{1,60}: UNKNOWN ERROR \()(\d{1,3})"
    r"|(?i:cuda(?: runtime| driver| api)? ?(?:error|failure)(?:_t)?(?: ?code| no\.| number)?)[ :=#(\[]{1,4}"
    r"(\d{1,3})(?![\w.%/-]\w|\d)"
    r"|\bcu(?:da)?[A-Z]\w{1,60}(?:\([^()]{0,100}\))? (?:failed|returned)(?: with)?(?: error)?"
    r"(?: code| status)?[ :=(]{1,3}(\d{1,3})(?![\w.%/-]\w|\d)"
)
_UNKNOWN = re.compile(r"\bCUDA error(?:: {1,9}(\S.{0,200})|\s*$)")
_ABOUT_CUDA = re.compile(r"(?i:cuda|gpu|cublas|nccl|thrust)|\.cuh?\b|\bcu[A-Z]")
_OTHER_VENDOR = re.compile(r"\b(?:HIP|ROCm|CANN|MUSA|XPU|NPU|MPS backend) (?:error|out of)|\bhipError|\[HIP\]")
# A short text is also plain English. It counts only where a message would stand, and not within a sentence.
_LEADS_IN = re.compile(r"(?:[:'\"(\[=,>-]|[)\]\d] |[:,>=-] |\b(?i:cuda|error|with|failure|gpuassert) ) {0,3}$")
_GOES_ON = re.compile(
    r" (?:errors?|issues?|problems?|when (?!calling)|if|then|and|or|you)\b|, (?:you|try|please|consider)"
)
_CALL = re.compile(
    r"\b(?!cudaError|cudaSuccess|cuBLAS|cuDNN|nccl\w{1,30}Error|ncclInvalid|ncclTimeout)(?:cu|cuda|cublas|cudnn|nccl)[A-Z]\w{2,60}"
)
_FILE = r"(?<![^\s'\"(\[=`])(?P<file>[^\s'\"(\[=`]{1,500}\.(?:cuh?|cpp|cc|cxx|c|hpp|h|inl|rs|f90|F90))"
_PLACES = [
    re.compile(rf"{_FILE}'?(?:[:(]|,? {{1,3}}|,? (?:at |in |on )?[lL]ine[ =:]{{1,3}})(?P<line>\d{{1,7}})\b"),
    re.compile(rf"\bline (?P<line>\d{{1,7}}) (?:in|of) (?:file )?'?{_FILE}\b"),
]
_DEVICE = re.compile(r"(?:\bGPU[ :_]|\bon device (?:ordinal )?)(\d{1,3})(?!\d)")
_LAUNCHING = re.compile(r"(?:[Ff]ailed to launch CUDA|launching) kernel:? (\w{1,200})")
_TRITON_RESOURCES = re.compile(r"out of resource: ([\w ]{1,30}, Required: \d{1,12}, Hardware limit: \d{1,12})")
_NCCL_TEXT = re.compile(r"NCCL [eE]rror|NCCL failure")
_UNSUPPORTED = re.compile(r"with CUDA capability (sm_\d{2,3}) is not compatible")
_BUILT_FOR = re.compile(r"install supports CUDA capabilities((?: (?:sm|compute)_\d{2,3}[a-z]?){1,40})")
_UNNAMED = "UNKNOWN ERROR ("  # TensorFlow, where it has no driver to name a number
_SHORT, _TELLING = 21, 10  # characters
_PLAIN_CLASSES = (ErrorClass.CALL, ErrorClass.UNCLEAR)


class _Found(NamedTuple):
    error: str
    said: str = ""


class _Texts(NamedTuple):
    pattern: re.Pattern[str]
    errors: dict[str, CudaError]


@cache
def _texts(of_nccl: bool) -> _Texts:
    errors: dict[str, CudaError] = {}
    for error in all_errors():
        if (error.library == "NCCL") == of_nccl:
            for text in filter(None, (error.text, *error.other_texts)):
                errors.setdefault(text.lower(), error)
    return _Texts(re.compile("|".join(map(re.escape, sorted(errors, key=len, reverse=True)))), errors)


def reported_error(text: str) -> ReportedError | None:
    if _OTHER_VENDOR.search(text):
        return None
    memory = memory_figures(text)
    found = _Found(OUT_OF_MEMORY) if memory else _by_name(text) or _by_text(text) or _by_number(text) or _unlisted(text)
    if not found:
        return None
    call, device, launching = _CALL.search(text), _DEVICE.search(text), _LAUNCHING.search(text)
    return ReportedError(
        found.error,
        found.said,
        call=call[0] if call else "",
        place=macro_place(text),
        device=int(device[1]) if device else None,
        launching=launching[1] if launching else "",
        memory=memory,
    )


def macro_place(text: str) -> Place | None:
    match = next(filter(None, (pattern.search(text) for pattern in _PLACES)), None)
    return Place(file=match["file"], line=int(match["line"])) if match else None


def _by_name(text: str) -> _Found | None:
    match = _NAME.search(text)
    if not match or _IN_SOURCE.search(text, max(0, match.start() - 9), match.start()):
        return None
    if not (error := error_named(match[0])):
        return _Found("", match[0])
    return _Found(error.name, "" if match[0] in (error.name, error.driver_name) else match[0])


def _by_text(text: str) -> _Found | None:
    if resources := _TRITON_RESOURCES.search(text):
        return _Found("cudaErrorLaunchOutOfResources", resources[1])
    if _UNNAMED in text:
        return None
    texts, lower = _texts(of_nccl=bool(_NCCL_TEXT.search(text))), text.lower()
    for match in texts.pattern.finditer(lower):
        error = texts.errors[match[0]]
        is_plain_english = len(match[0]) < _SHORT or error.kind in _PLAIN_CLASSES or error.library == "cuBLAS"
        if not is_plain_english or _stands_as_message(text, match):
            return _Found(error.name, text[match.start() : match.end()] if match[0] != error.text.lower() else "")
    return None


def _stands_as_message(text: str, match: re.Match[str]) -> bool:
    before = text[max(0, match.start() - 16) : match.start()]
    starts = not before.strip() or _LEADS_IN.search(before)
    return bool(starts and not _GOES_ON.match(text, match.end()) and _ABOUT_CUDA.search(text))


def _by_number(text: str) -> _Found | None:
    if not (match := _NUMBER.search(text)):
        return None
    number = int(match[1] or match[2] or match[3])
    error = error_numbered(number) or error_numbered_before_10_1(number)
    return _Found(error.name) if error else None


def _unlisted(text: str) -> _Found | None:
    match = _UNKNOWN.search(text)
    if not match or (match[1] or "").startswith(("no error", "0", "%s", "{")):
        return None
    said = (match[1] or "").strip()
    start = said.rstrip(".").lower()  # a summary line or a paste may cut a text short
    begun = {error.name for text, error in _texts(of_nccl=False).errors.items() if text.startswith(start)}
    if len(begun) == 1 and len(start) >= _TELLING:
        return _Found(begun.pop())
    return _Found("", "" if begun or said.endswith("...") else said)


def architectures(text: str) -> list[Record]:
    """Reads PyTorch's warning about a GPU that it was not built for."""
    unsupported: list[Record] = [UnsupportedGpu(name) for name in _UNSUPPORTED.findall(text)]
    return unsupported + [BuiltFor(tuple(names.split())) for names in _BUILT_FOR.findall(text)]
