"""What may differ from one GPU, driver or run to the next. The product must be right whichever way each falls."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Literal

from cudaview.emulator.memory import FaultedLoad

REPORTED_GAPS = (1, 1, 1, 2, 3, 4, 7, 35, 49, 117, 153, 197)  # from public reports of real faults
LONGEST_GAP = 200
AS_CATCH_DOES = ("skip_nonrelocated_elf_images", "skip_global_memory")
KEPT = {  # the flags of a dump, by what it keeps
    "everything": (),
    "no global memory": AS_CATCH_DOES,
    "no memory": (*AS_CATCH_DOES, "skip_shared_memory", "skip_local_memory"),
    "no arguments": (*AS_CATCH_DOES, "skip_constbank_memory"),
}


@dataclass(frozen=True)
class Variation:
    seed: int = 0  # for the order of warps, the addresses of buffers, and what registers start with
    gap: int = 1  # instructions from the fault to the halt, unless the warp must wait or exit first; 0 is on the fault
    faulted_load: FaultedLoad = FaultedLoad.NOTHING
    most_faults: int = 1  # how many warps may fault before the GPU stops
    warp_exits: bool = False  # a faulted warp that reaches its end leaves only its SM's record
    other_path_active: bool = False  # if the warp has diverged at the halt
    exception_on: Literal["all lanes", "active lanes", "the SM"] = "all lanes"
    trap_pc: Literal["past", "on"] = "past"
    assert_pc: Literal["at the call", "in the driver"] = "at the call"
    kept: str = "no global memory"  # a key of KEPT
    pooled: bool = False  # the buffers share an allocation, and so a section
    banked: bool = False  # the arguments are in constant bank 0, and have no section of their own
    driver: int = 580

    @classmethod
    def drawn(cls, seed: int) -> Variation:
        chance = random.Random(seed)
        return cls(
            seed,
            gap=chance.choice([chance.choice(REPORTED_GAPS), chance.randint(0, 20), chance.randint(0, LONGEST_GAP)]),
            faulted_load=chance.choice(list(FaultedLoad)),
            most_faults=chance.choice([1, 1, 2, 5, 64]),
            warp_exits=chance.random() < 0.05,
            other_path_active=chance.random() < 0.5,
            exception_on=chance.choices(["all lanes", "active lanes", "the SM"], [6, 3, 1])[0],
            trap_pc=chance.choice(["past", "on"]),
            assert_pc=chance.choice(["at the call", "in the driver"]),
            kept=chance.choices(list(KEPT), [3, 5, 1, 1])[0],
            pooled=chance.random() < 0.5,
            banked=chance.random() < 0.25,
            driver=chance.choice([570, 580, 590]),
        )
