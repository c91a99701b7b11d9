"""Tells dumps, host cores, cubins, programs and traces apart, by the first bytes of a file."""

from __future__ import annotations

import re
import zlib

GZIP, ELF = b"\x1f\x8b", b"\x7fELF"
TRACE_FORMAT = "cudaview-trace"
_NAME_WITHIN = 40  # bytes from the start of a trace
_CORE, _EM_CUDA = 4, 190
_DUMP_START = ELF + b"\2\1\1\x33"


def _is_core(head: bytes) -> bool:
    return len(head) >= 20 and head.startswith(ELF) and int.from_bytes(head[16:18], "little") == _CORE


def is_for_gpu(head: bytes) -> bool:
    """Whether an ELF file is a cubin or a GPU dump."""
    return int.from_bytes(head[18:20], "little") == _EM_CUDA


def is_host_core(head: bytes) -> bool:
    return _is_core(head) and not is_for_gpu(head)


def is_dump(head: bytes) -> bool:
    """From a file's first 4 KiB. One that is cut, gzipped or of the host counts, so that the checks explain it."""
    if head.startswith(GZIP):
        try:
            head = zlib.decompressobj(31).decompress(head, 64)
        except zlib.error:
            return False
    if len(head) < 20:
        return _DUMP_START.startswith(head[:8])
    return not any(head[:64]) or _is_core(head)


def is_trace(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a trace, even one that an editor or a JSON tool has saved."""
    name = TRACE_FORMAT.encode()
    starts_with_format = re.match(rb'\W{0,8}format": ?"' + name, head)
    return bool(starts_with_format) or b'"' + name + b'"' in head[:_NAME_WITHIN]
