"""The processes that use CUDA."""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cudaview.machine.base import Machine

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")
_WORLD_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


class Process(NamedTuple):
    pid: int
    rank: int | None
    command: str


def environment_of(machine: Machine, pid: int) -> dict[str, str]:
    """Gives a process's variables. Callers take the few that they need, and show no others."""
    return variables_in(machine, pid, machine.text(f"/proc/{pid}/environ"))


def variables_in(machine: Machine, pid: int, environ: str) -> dict[str, str]:
    """Reads the text of /proc/PID/environ. A process that has set its title has padded that over it."""
    entries = environ.split("\0")
    if environ.endswith(("\0\0", " \0", " ")) and not all("=" in entry for entry in entries[:-1] or entries):
        from cudaview.machine.environ import in_memory

        entries = in_memory(machine, pid)
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def state_of(machine: Machine, pid: int) -> str:
    """The kernel's letter for a process, as in ps. It is empty for one that has ended."""
    _, _, fields = machine.text(f"/proc/{pid}/stat").rpartition(") ")
    return fields[:1].strip("ZX")


def rank_in(env: Mapping[str, str]) -> int | None:
    return next((int(env[name]) for name in RANK_VARIABLES if env.get(name, "").isdecimal()), None)


def world_in(env: Mapping[str, str]) -> int | None:
    return next((int(env[name]) for name in _WORLD_VARIABLES if env.get(name, "").isdecimal()), None)


def host_name(machine: Machine) -> str:
    """Gives the name that a scheduler knows a node by."""
    return machine.environ.get("SLURMD_NODENAME") or machine.text("/proc/sys/kernel/hostname").strip()


def using_cuda(machine: Machine) -> list[Process]:
    """Lists the processes that have loaded CUDA, of those that this user may look at."""

    def described(pid: int) -> Process:
        command = machine.text(f"/proc/{pid}/cmdline").replace("\0", " ").strip()
        return Process(pid, rank_in(environment_of(machine, pid)), command)

    maps = machine.run(["sh", "-c", r"grep -ls '/libcuda\.so' /proc/[0-9]*/maps"]).output
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(described, sorted(map(int, re.findall(r"/proc/(\d+)/maps", maps)))))


def may_read(machine: Machine, pid: int, address: int) -> bool:
    """Whether a process could read an address itself. If its map does not list it, that is taken to be so."""
    for start, end in re.findall(r"^([0-9a-f]+)-([0-9a-f]+) -", machine.text(f"/proc/{pid}/maps"), re.MULTILINE):
        if int(start, 16) <= address < int(end, 16):
            return False
    return True
