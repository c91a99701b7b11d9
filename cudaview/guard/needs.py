"""What decides which cuda-gdb can be used."""

from __future__ import annotations

from typing import NamedTuple


class Needs(NamedTuple):
    """What the target and the machine ask of a debugger."""

    cubin_abi: int = 0
    exception: int = 0
    warp_exited: bool = False
    driver_cuda: tuple[int, ...] = ()
    oldest_gpu: tuple[int, ...] = ()  # a compute capability
