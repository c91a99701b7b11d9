"""What a real GPU and its driver may do either way. The product must be right with each choice."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass

from cudaview.emulator.machine import Timing

_VARIABLE = "MOCK_CUDA_HABITS"


@dataclass(frozen=True)
class Habits(Timing):
    lingers: bool = False  # after a barrier opens, a warp's PC stays on it until the warp has its turn
    driver: int = 580  # 570 tells nothing of waits, 580 each lane's state, and 590 the barrier's scope too
    stale_mbarriers: bool = False  # a dump has each mbarrier's word as it was when it was initialised
    # The rest are only the mock driver's.
    refuses: int = 0  # the CUDBGResult with which the back end refuses to start
    no_active_lane: bool = False  # the second warp of each block is valid, and all its lanes are divergent
    spoils: str = ""  # an opcode whose results are wrong, so that a rewind differs from this GPU
    waves: int = 1  # the warps of a grid start in so many groups, some instructions apart
    reports_again: bool = False  # a warp stays at a breakpoint until cuda-gdb steps it, and so stops the GPU again
    lists_kernels_late: bool = False  # an attach ends before cuda-gdb has read the warps of the modules that it got
    dumps_after_detach: bool = False  # detaching brings back the dumps that attaching switched off

    def as_environment(self) -> dict[str, str]:
        """The variable that gives these habits to the mock driver."""
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> Habits:
        return cls(**json.loads(os.environ.get(_VARIABLE, "{}")))
