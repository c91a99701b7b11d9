"""Reads the figures that allocators print when GPU memory runs out."""

from __future__ import annotations

import re

from cudaview.model.logs.programs import MemoryFigures, MemoryUser, Size

_SIZE = r"(\d[\d,]{0,26}(?:\.\d{1,9})? ?(?:[KMGTE]i?B|bytes|B)\b)"
_UNITS = "BKMGTPE"
_OTHERS = {
    "XLA": rf"(?:of memory while trying to allocate|RESOURCE_EXHAUSTED: Failed to allocate request for) {_SIZE}",
    "TensorFlow": rf"Allocator \(GPU_\w{{1,20}}\) ran out of memory trying to allocate {_SIZE}"
    r"|OOM when allocating tensor with shape.{1,300}GPU",
    "CuPy": rf"[Oo]ut of memory (?:allocating|to allocate) {_SIZE} \((?:allocated so far|total)",
    "ggml": rf"allocating {_SIZE} on device \d{{1,3}}: cudaMalloc failed: out of memory",
    "NCCL": rf"Failed to CUDA [mc]alloc (?:async )?{_SIZE}",
}
_ALLOCATORS = [(name, re.compile(pattern)) for name, pattern in _OTHERS.items()]
_VLLM_AT_START = re.compile(
    r"Free memory on device (?:\S{1,20} )?\((\d{1,9}\.?\d{0,9})/(\d{1,9}\.?\d{0,9}) GiB\) on startup is less than "
    rf"desired GPU memory utilization \([\d.]{{1,9}}, {_SIZE}"
)


def memory_figures(text: str) -> MemoryFigures | None:
    if "CUDA out of memory. Tried to allocate" in text or "OutOfMemoryError: Allocation on device" in text:
        return _of_pytorch(text)
    if start := _VLLM_AT_START.search(text):
        return MemoryFigures("vLLM", _size(start[3]), total=_size(f"{start[2]} GiB"), free=_size(f"{start[1]} GiB"))
    for allocator, pattern in _ALLOCATORS:
        if match := pattern.search(text):
            asked = _size(match[1]) if match[1] else None
            return MemoryFigures(allocator, asked, allocated=_find(rf"allocated so far: {_SIZE}", text))
    return None


def _of_pytorch(text: str) -> MemoryFigures:
    # Release 2.1 reworded the message, and misspelt `capacity`.
    allocated = _find(rf"{_SIZE} (?:is allocated by PyTorch|already allocated)", text)
    unallocated = _find(rf"{_SIZE} (?:is reserved by PyTorch but unallocated|cached\))", text)
    reserved = _find(rf"{_SIZE} reserved in total", text)
    reserved_bytes = reserved.bytes if reserved else None
    if allocated and unallocated:
        reserved_bytes = allocated.bytes + unallocated.bytes
    processes = re.findall(rf"Process (\d{{1,9}}) has {_SIZE} memory in use", text)
    return MemoryFigures(
        "PyTorch",
        asked=_find(rf"Tried to allocate {_SIZE}", text),
        total=_find(rf"total capaci?ty of {_SIZE}", text) or _find(rf"{_SIZE} total capacity", text),
        free=_find(rf"{_SIZE} (?:is )?free", text),
        allowed=_find(rf"{_SIZE} allowed", text),
        own=_find(rf"this process has {_SIZE}", text),
        allocated=allocated,
        reserved=reserved_bytes,
        processes=tuple(MemoryUser(int(pid), _size(size)) for pid, size in processes[:64]),
    )


def _find(pattern: str, text: str) -> Size | None:
    match = re.search(pattern, text)
    return _size(match[1]) if match else None


def _size(printed: str) -> Size:
    digits = printed.rstrip("KMGTEiBbytes ")
    unit = printed[len(digits) :].strip()[0].upper()
    # A comma with only two digits behind it is a decimal point, as some locales print it.
    number = float(re.sub(r"^(\d+),(\d{1,2})$", r"\1.\2", digits).replace(",", ""))
    return Size(int(number * 1024 ** _UNITS.index(unit)), printed)
