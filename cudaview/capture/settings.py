"""The variables for a small dump that is still of use and for PyTorch's flight recorder, and the room they need."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from cudaview.capture import records
from cudaview.machine.base import Machine
from cudaview.model import dump_variables as variables

SMALL_DUMP = 1 << 30  # bytes that a job's dumps may take without global memory
_OVERRULED = ("log_only", "skip_global_memory")  # the first writes no dump, and --memory decides the second
_RECORDED = "2000"  # operations
_NEW_TORCH = (2, 13)  # it warns of the old name for the size, without which 2.10 makes no pipe


def dump_environment(base: Mapping[str, str], folder: str, cuda: tuple[int, ...], memory: bool) -> dict[str, str]:
    """Switches dumps on in an environment. `cuda` is libcuda's release; one that is not known counts as recent."""
    contrary = (variables.LIGHTWEIGHT, variables.CPU_TOO, variables.FLAGS, variables.WAITS)
    env = {name: value for name, value in base.items() if name not in contrary}
    env |= dict.fromkeys((variables.ON_EXCEPTION, variables.TRIGGERED, variables.PROGRESS), "1")
    env |= {variables.FILE: f"{folder}/core.%h.%p", variables.PIPE: f"{folder}/pipe.%h.%p"}
    if not cuda or cuda >= (12, 3):
        meant = (flag.strip().lower() for flag in variables.flags_in(base))
        users = [flag for flag in meant if flag[:1].isalpha() and flag not in _OVERRULED]
        ours = ["skip_nonrelocated_elf_images"] if memory else ["skip_nonrelocated_elf_images", "skip_global_memory"]
        env[variables.FLAGS] = ",".join(dict.fromkeys([*ours, *users]))
    elif not memory:
        env[variables.LIGHTWEIGHT] = "1"
    return env


def recorder_environment(base: Mapping[str, str], folder: str, program: str) -> dict[str, str]:
    """Switches PyTorch's flight recorder and Python's faulthandler on. Whatever the user has set stays as it is."""
    settings = {records.ON_TIME_OUT: "1", "PYTHONFAULTHANDLER": "1"}
    if not any(name in base for name in records.FILES):
        settings[records.FILES[-1] if _torch(base, program) < (2, 8) else records.FILES[0]] = f"{folder}/flight.rank"
    if not any(name in base for name in records.SIZES):
        settings[records.SIZES[0]] = _RECORDED
        if _torch(base, program) < _NEW_TORCH:
            settings[records.SIZES[-1]] = _RECORDED
    # PyTorch ends the job if it cannot make the pipe, and our folder may not be there on other nodes.
    if os.access("/tmp", os.W_OK):
        settings[records.PIPE] = recorder_pipes(folder)
    return {**settings, **base}


def recorder_pipes(folder: str | Path) -> str:
    """How the paths of a run's pipes begin."""
    return f"/tmp/cudaview-{os.path.basename(folder)}-"


def _torch(env: Mapping[str, str], program: str) -> tuple[int, ...]:
    """If no PyTorch is found, it counts as new."""
    return tuple(map(int, re.findall(r"\d+", torch_version(env, program))[:2])) or _NEW_TORCH


def torch_version(env: Mapping[str, str], program: str) -> str:
    """Gives the release of PyTorch that is installed with a program, or else with `python`."""
    for name in (program, "python", "python3"):
        prefix = Path(shutil.which(name, path=env.get("PATH")) or "/").parent.parent
        for layout in ("lib/python3*/site-packages", "local/lib/python3*/dist-packages", "lib/python3*/dist-packages"):
            for found in prefix.glob(f"{layout}/torch-*.dist-info"):
                return found.stem.removeprefix("torch-")
    return ""


def room_wanted(machine: Machine, memory: bool) -> int:
    """Gives the bytes that the dumps of one job may need."""
    return max(SMALL_DUMP, _gpu_memory(machine)) if memory else SMALL_DUMP


def _gpu_memory(machine: Machine) -> int:
    """Adds up the memory of every GPU, in bytes."""
    listing = machine.run(["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"], timeout=20)
    mebibytes = sum(int(size) for size in re.findall(r"(?m)^\d+$", listing.output))
    return mebibytes << 20
