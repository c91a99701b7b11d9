"""The driver's variables for a small dump that is still of use, and the room that it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cudaview.catalogue import known
from cudaview.guard import variables
from cudaview.machine.base import Machine
from cudaview.model.claims import seen
from cudaview.model.facts.capture import CaptureAgain, DriverDropsArguments, LittleRoom, NextTry
from cudaview.model.findings import Finding, Severity

SMALL_DUMP = 1 << 30  # bytes that a job's dumps may take without global memory
LEAST_ROOM = 32 << 20  # with less, the job is not started


def dump_environment(base: Mapping[str, str], folder: str, cuda: tuple[int, ...], memory: bool) -> dict[str, str]:
    """Switches dumps on in an environment. `cuda` is the driver's release; one that is not known counts as recent."""
    contrary = (variables.LIGHTWEIGHT, variables.CPU_TOO, variables.FLAGS, variables.WAITS)
    env = {name: value for name, value in base.items() if name not in contrary}
    env |= dict.fromkeys((variables.ON_EXCEPTION, variables.TRIGGERED, variables.PROGRESS), "1")
    env |= {variables.FILE: f"{folder}/core.%h.%p", variables.PIPE: f"{folder}/pipe.%h.%p"}
    if not cuda or cuda >= (12, 3):
        flags = ["skip_nonrelocated_elf_images"]
        if not memory:
            flags.append("skip_global_memory")
        env[variables.FLAGS] = ",".join(flags)
    elif not memory:
        env[variables.LIGHTWEIGHT] = "1"
    return env


def setup_findings(machine: Machine, folder: str, cuda: tuple[int, ...], memory: bool) -> Iterator[Finding]:
    """Says, before the job starts, what its dumps would lack and whether they would fit."""
    if cuda and cuda < (12, 6) and not memory:
        yield known("coredump-too-thin", seen(DriverDropsArguments(cuda)), advice=CaptureAgain(NextTry.KEEP_MEMORY))
    wanted = max(SMALL_DUMP, _gpu_memory(machine)) if memory else SMALL_DUMP
    free = machine.free_space(folder)
    if free is not None and free < wanted:
        yield known(
            "coredump-path",
            seen(LittleRoom(folder, free, wanted)),
            advice=CaptureAgain(NextTry.LARGER_DISK),
            severity=Severity.ERROR if free < LEAST_ROOM else None,
        )


def _gpu_memory(machine: Machine) -> int:
    """Adds up the memory of every GPU, in bytes."""
    listing = machine.run(["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"], timeout=20)
    mebibytes = sum(int(size) for size in re.findall(r"(?m)^\d+$", listing.output))
    return mebibytes << 20
