"""Which cuda-gdb to run, and in what environment."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine

_HOMES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX")
_TOOLKITS = (
    "/usr/local/cuda/bin/cuda-gdb",
    "/usr/local/cuda-*/bin/cuda-gdb",
    "/opt/cuda/bin/cuda-gdb",
    "/opt/nvidia/hpc_sdk/*/*/compilers/bin/cuda-gdb",
)


@dataclass(frozen=True)
class Debugger:
    argv: tuple[str, ...]
    name: str = "cuda-gdb"
    env: Mapping[str, str] = field(default_factory=dict)

    def environment(self, machine: Machine) -> dict[str, str]:
        folders = [machine.environ.get("PATH", "/usr/bin:/bin"), posixpath.dirname(self.argv[0]), *machine.tool_folders]
        # cuda-gdb starts the program through $SHELL, with arguments that are quoted for sh.
        return {"PATH": ":".join(filter(None, folders)), "SHELL": "/bin/sh", **self.env}


def installed(machine: Machine, named: str = "") -> list[str]:
    """Every cuda-gdb on the machine, the one that the user would expect first."""
    if named:
        found = [named] if "/" in named else machine.which(named)[:1]
        info = machine.stat(found[0]) if found else None
        if info is None or info.kind != "file" or not info.executable:
            raise CudaviewError(
                f"--gdb {named} is not a program. Give the file itself: --gdb /usr/local/cuda/bin/cuda-gdb"
            )
        return [machine.absolute(found[0])]
    homes = [f"{machine.environ[name]}/bin" for name in _HOMES if machine.environ.get(name)]
    homes.append(f"{machine.environ.get('HOME', '')}/cuda-gdb/bin")  # where the catalogue says to install it
    toolkits = [path for pattern in _TOOLKITS for path in sorted(machine.glob(pattern), key=_numbers, reverse=True)]
    folders = [*homes, *map(posixpath.dirname, toolkits)]
    # NVIDIA's cuda-gdb is a script that may pick a build with Python. The minimal build needs less.
    return machine.which("cuda-gdb", folders) + machine.which("cuda-gdb-minimal", folders)


def banner_version(banner: str) -> tuple[int, ...]:
    match = re.search(r"cuda-gdb (\d+\.\d+)|(\d+\.\d+) release", banner)
    return tuple(map(int, (match[1] or match[2]).split("."))) if match else ()


def _numbers(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]
