"""The variables by which the driver is asked for dumps."""

from __future__ import annotations

from collections.abc import Mapping

ON_EXCEPTION = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"
TRIGGERED = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP"
LIGHTWEIGHT = "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP"
CPU_TOO = "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION"
FILE = "CUDA_COREDUMP_FILE"
PIPE = "CUDA_COREDUMP_PIPE"
FLAGS = "CUDA_COREDUMP_GENERATION_FLAGS"
PROGRESS = "CUDA_COREDUMP_SHOW_PROGRESS"
WAITS = "CUDA_DEVICE_WAITS_ON_EXCEPTION"


def flags_in(env: Mapping[str, str]) -> list[str]:
    """As the driver reads them: it drops one that has a space beside it."""
    return [flag for flag in env.get(FLAGS, "").split(",") if flag]


def aborts_after_dump(env: Mapping[str, str]) -> bool:
    return "skip_abort" not in flags_in(env) and env.get(CPU_TOO) != "0"
