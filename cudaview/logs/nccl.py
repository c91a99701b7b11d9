"""NCCL's own warnings, which it prints with NCCL_DEBUG set, and which PyTorch quotes after `Last error:`."""

from __future__ import annotations

import re

from msgspec.structs import replace

from cudaview.logs.error_lines import reported_error
from cudaview.model.logs.programs import NcclTrouble, NcclWarning, ReportedError

WARN = "NCCL WARN "
_HOST = re.compile(r"(?<!\S)([^\s:]{1,100}):\d{1,9}:\d{1,9} \[(\d{1,3})\] ")
_PATTERNS = {
    NcclTrouble.SHARED_MEMORY: r"/dev/shm|shared memory segment|posix_fallocate",
    NcclTrouble.DUPLICATE_GPU: r"Duplicate GPU detected",
    NcclTrouble.LOCKED_MEMORY: r"ibv_(?:reg_mr|create_cq|create_qp)\w{0,9} failed(?: with error Cannot allocate|$)",
    NcclTrouble.INFINIBAND: r"Got (?:completion|CQE)|async fatal event|ibv_\w{1,30} failed(?!.{0,300}retrying)",
    NcclTrouble.NO_INTERFACE: r"no (?:socket |usable )?interface found",
    NcclTrouble.SIZES_DIFFER: r"[Mm]essage truncated|collective mismatch",
    NcclTrouble.NVLS: r"NVLink SHARP|NVLS",
    NcclTrouble.PEER_ACCESS: r"(?:peer|P2P) .{0,60}fail|failed to (?:peer|open CUDA IPC)",
    NcclTrouble.PEER_GONE: r"Connection (?:closed|reset) by|Broken pipe",
    NcclTrouble.CANNOT_CONNECT: r"[Cc]onnect(?: to \S{1,100})? (?:failed|returned)"
    r"|No route to host|Connection (?:refused|timed out)",
    NcclTrouble.ECHO: r"\[(?:Service thread|Proxy \w{1,20}(?: \d{1,9})?)\]|Proxy Call to rank",
}
_TROUBLES = [(trouble, re.compile(pattern)) for trouble, pattern in _PATTERNS.items()]
_CUDA_FAILURE = re.compile(r"(?:\S{1,200} (?:\(\w{1,100}\) )?)?(?:Cuda failure|CUDA failure|Failed to CUDA [mc]alloc)")


def nccl_warning(text: str) -> NcclWarning | ReportedError | None:
    """Reads a whole line with `NCCL WARN` in it, or the bare text of one."""
    lead, _, said = text.rpartition(WARN)
    said, who = said.strip()[:300], _HOST.search(lead[-300:])
    if _CUDA_FAILURE.match(said) and (error := reported_error(said)):
        return replace(error, place=None, device=int(who[2]) if who else None, is_in_nccl=True)
    trouble = next((trouble for trouble, pattern in _TROUBLES if pattern.search(said)), NcclTrouble.OTHER)
    return NcclWarning(trouble, said, who[1] if who else "") if said else None
