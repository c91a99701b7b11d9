"""Tells dumps, cubins, programs, records, reports, traces, archives and text apart, by the first bytes of a file."""

from __future__ import annotations

import re

ELF = b"\x7fELF"
HEAD = 4096  # bytes that tell a file's kind
_PICKLE = b"\x80"
TRACE_FORMAT = "cudaview-trace"
BUNDLE_CONTENTS, BUNDLE_SUFFIX = "cudaview-bundle.json", ".cudaview"
_NAME_WITHIN = 40  # bytes from the start of a trace
_CORE, _EM_CUDA = 4, 190
_DUMP_START = ELF + b"\2\1\1\x33"
_CONTROLS = bytes({*range(32), 127} - {*b"\a\b\t\n\f\r\x1b"})
REPORT_START = rb'\{\s*"(?:schema|findings|groups|waits|unread|time|processes|recipe|passed|steps|output)":'
_OF_A_REPORT = rb'"schema":\s*\d|"findings":\s*\[|"(?:threads|sampled|verb|why)":'


def _is_core(head: bytes) -> bool:
    return len(head) >= 20 and head.startswith(ELF) and int.from_bytes(head[16:18], "little") == _CORE


def is_for_gpu(head: bytes) -> bool:
    """Whether an ELF file is a cubin or a GPU dump."""
    return int.from_bytes(head[18:20], "little") == _EM_CUDA


def is_host_core(head: bytes) -> bool:
    return _is_core(head) and not is_for_gpu(head)


def is_dump(head: bytes) -> bool:
    """Whether it may be a dump. One that is cut or of the host counts, so that the checks explain it."""
    if len(head) < 20:
        return _DUMP_START.startswith(head[:8])
    return is_blank(head) or _is_core(head)


def is_blank(head: bytes) -> bool:
    """A dump that was never written is empty or all zeros, and so are many other files."""
    return not any(head[:64])


def is_flight_record(head: bytes) -> bool:
    """Recognises PyTorch's flight record, as pickle or JSON. The order of its keys depends on what wrote it."""
    if head.startswith(_PICKLE):
        return bool(re.match(rb"(?s).{2,24}(version|entries|pg_config|pg_status)", head)) and any(
            key in head for key in (b"pg_config", b"pg_status", b"record_id", b"process_group")
        )
    first = re.match(rb'\W{0,8}\{\s*"(version|entries|pg_config|pg_status|\w+_version|nccl_comm_state)"', _narrow(head))
    return bool(first and re.search(rb'"(pg_config|pg_status|collective_seq_id|nccl_comm_state)"', _narrow(head)))


def is_report(head: bytes) -> bool:
    """Whether it starts as one of our own JSON reports does, with its keys in any order."""
    text = _narrow(head)
    return bool(re.match(rb"\W{0,8}" + REPORT_START, text) and re.search(_OF_A_REPORT, text))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6"))


def is_bundle(head: bytes) -> bool:
    """Whether it is a zip whose first member is a bundle's own."""
    return is_zip(head) and head[30:].startswith(BUNDLE_CONTENTS.encode())


def is_packed_otherwise(head: bytes) -> bool:
    """Whether it is lz4, lzip, lzop, compress, 7z or RAR, none of which is read."""
    return head.startswith((b'\4"M\x18', b"LZIP\1", b"\x89LZO", b"\x1f\x9d\x90", b"7z\xbc\xaf", b"Rar!\x1a"))


def is_text(sample: bytes) -> bool:
    """Whether it could be a log. NULs do not count, since a crash or a rotation leaves runs of them in one."""
    rest = sample.replace(b"\0", b"")
    return bool(rest) and len(rest.translate(None, _CONTROLS)) > 0.97 * len(rest)


def _narrow(head: bytes) -> bytes:
    # PowerShell saves as UTF-16.
    return head.replace(b"\0", b"")


def is_trace(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a trace, even one that an editor or a JSON tool has saved."""
    name = TRACE_FORMAT.encode()
    starts_with_format = re.match(rb'\W{0,8}format": ?"' + name, head)
    return bool(starts_with_format) or b'"' + name + b'"' in head[:_NAME_WITHIN]
