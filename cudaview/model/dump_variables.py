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
    return [flag.strip() for flag in env.get(FLAGS, "").split(",") if flag.strip()]
