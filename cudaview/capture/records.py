"""Asks PyTorch's flight recorder in a running rank to write its record. The rank goes on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from cudaview.machine.base import FileInfo, Machine

if TYPE_CHECKING:
    from cudaview.model.hosts import FlightRecord

SIZES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")  # the newer name first
FILES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
PIPE = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"
ON_TIME_OUT = "TORCH_NCCL_DUMP_ON_TIMEOUT"
Reader = Callable[[Machine, str, FileInfo], "FlightRecord"]


def ask(machine: Machine, pid: int, rank: int, env: Mapping[str, str]) -> bool:
    """Tells whether the rank has a pipe for the purpose. PyTorch looks at it about once a second."""
    if PIPE not in env:
        return False
    # Opening it for reading too never waits, even if the rank has gone.
    write = '[ -p "$0" ] && echo 1 1<>"$0"'
    return machine.run(["sh", "-c", write, _as_seen_by(pid, f"{env[PIPE]}{rank}.pipe")], timeout=5).status == 0


def paths(pid: int, rank: int, env: Mapping[str, str]) -> list[str]:
    """Where its record may appear. The default depends on PyTorch's release."""
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME', '')}/.cache"
    defaults = [f"{cache}/torch/comm_lib_trace_rank_", f"{env.get('TMPDIR') or '/tmp'}/nccl_trace_rank_"]
    prefixes = [*(env[name] for name in FILES if name in env), *defaults, "/tmp/nccl_trace_rank_"]
    return [_as_seen_by(pid, f"{prefix}{rank}") for prefix in dict.fromkeys(prefixes)]


def _as_seen_by(pid: int, path: str) -> str:
    # The process may be in a container, or in another folder.
    return f"/proc/{pid}/root{path}" if path.startswith("/") else f"/proc/{pid}/cwd/{path}"
