"""Tells dumps, host cores, cubins, programs, records, reports and traces apart, by the first bytes of a file."""

from __future__ import annotations

import re
import zlib

GZIP, ELF = b"\x1f\x8b", b"\x7fELF"
_PICKLE = b"\x80"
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
    return is_blank(head) or _is_core(head)


def is_blank(head: bytes) -> bool:
    """A dump that was never written is empty or all zeros, and so are many other files."""
    return not any(head[:64])


def is_flight_record(head: bytes) -> bool:
    """PyTorch's, as pickle or JSON. The order of its keys depends on what wrote it."""
    if head.startswith(_PICKLE):
        return bool(re.match(rb"(?s).{2,24}(version|entries|pg_config|pg_status)", head)) and any(
            key in head for key in (b"pg_config", b"pg_status", b"record_id", b"process_group")
        )
    first = re.match(rb'\W{0,8}\{\s*"(version|entries|pg_config|pg_status|\w+_version|nccl_comm_state)"', _narrow(head))
    return bool(first and re.search(rb'"(pg_config|pg_status|collective_seq_id|nccl_comm_state)"', _narrow(head)))


def is_report(head: bytes) -> bool:
    """One of our own JSON reports, even with its keys sorted."""
    return bool(
        re.match(
            rb'\W{0,8}\{\s*("schema":\s*\d+,\s*"(findings|recipe)"|"findings":\s*\[\s*(\]|\{\s*"(access|address|block|claims|count|id)"))',
            _narrow(head),
        )
    )


def _narrow(head: bytes) -> bytes:
    """PowerShell saves as UTF-16."""
    return head.replace(b"\0", b"")


def is_trace(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a trace, even one that an editor or a JSON tool has saved."""
    name = TRACE_FORMAT.encode()
    starts_with_format = re.match(rb'\W{0,8}format": ?"' + name, head)
    return bool(starts_with_format) or b'"' + name + b'"' in head[:_NAME_WITHIN]
