"""The driver's variables for a small dump that is still of use, and the room that it needs."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cudaview.catalogue import known
from cudaview.guard import variables
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding, Severity
from cudaview.text import dotted, size_in_words

SMALL_DUMP, LEAST_ROOM = 1 << 30, 32 << 20


def dump_environment(base: Mapping[str, str], folder: str, cuda: tuple[int, ...], memory: bool) -> dict[str, str]:
    """`cuda` is the driver's release. One that is not known is taken to be recent."""
    contrary = (variables.LIGHTWEIGHT, variables.CPU_TOO, variables.FLAGS, "CUDA_DEVICE_WAITS_ON_EXCEPTION")
    env = {name: value for name, value in base.items() if name not in contrary}
    env |= dict.fromkeys((variables.ON_EXCEPTION, variables.TRIGGERED, variables.PROGRESS), "1")
    env |= {variables.FILE: f"{folder}/core.%h.%p", variables.PIPE: f"{folder}/pipe.%h.%p"}
    if not cuda or cuda >= (12, 3):
        env[variables.FLAGS] = "skip_nonrelocated_elf_images" + ",skip_global_memory" * (not memory)
    elif not memory:
        env[variables.LIGHTWEIGHT] = "1"
    return env


def setup_findings(machine: Machine, folder: str, cuda: tuple[int, ...], memory: bool) -> list[Finding]:
    findings, wanted = [], SMALL_DUMP
    if () < cuda < (12, 6) and not memory:
        why = f"A driver for CUDA {dotted(cuda)} drops them along with global memory."
        findings.append(known("coredump-too-thin", why, fix="To keep both: cudaview catch --memory COMMAND"))
    if memory:
        sizes = machine.run(["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"], timeout=20)
        wanted = max(wanted, sum(map(int, re.findall(r"(?m)^\d+$", sizes.output))) << 20)
    if (free := machine.free_space(folder)) is not None and free < wanted:
        room = f"{folder} has {size_in_words(free)} free, and the dumps may take {size_in_words(wanted)}."
        severity = Severity.ERROR if free < LEAST_ROOM else None
        findings.append(known("coredump-path", room, fix="Name a larger disk: --dir FOLDER", severity=severity))
    return findings
