"""What can be told of NVIDIA's driver from the machine's files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cudaview.machine.base import Machine

# Each driver branch with the CUDA release that it came with.
_BRANCHES = {450: (11, 0), 470: (11, 4), 510: (11, 6), 520: (11, 8), 525: (12, 0), 530: (12, 1), 535: (12, 2)}
_BRANCHES |= {545: (12, 3), 550: (12, 4), 555: (12, 5), 560: (12, 6), 565: (12, 7), 570: (12, 8), 575: (12, 9)}
_BRANCHES |= {580: (13, 0), 590: (13, 1), 595: (13, 2)}
_LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib")


class Driver(NamedTuple):
    present: bool
    branch: int = 0  # 0 where it cannot be read, as on WSL and Jetson

    @property
    def cuda(self) -> tuple[int, ...]:
        """The CUDA release that it came with. It is empty for a branch that is not known, or is too new."""
        if self.branch > max(_BRANCHES):
            return ()
        return max((cuda for branch, cuda in _BRANCHES.items() if branch <= self.branch), default=())


class Library(NamedTuple):
    path: str = ""  # empty if the loader would find none
    release: str = ""  # empty if its name does not tell


def driver(machine: Machine) -> Driver:
    if branch := re.search(r"\s(\d{3})\.\d+", machine.text("/proc/driver/nvidia/version")):
        return Driver(True, int(branch[1]))
    return Driver(any(machine.stat_all(["/dev/nvidiactl", "/dev/dxg", "/etc/nv_tegra_release"])))


def driver_in_use(machine: Machine, env: Mapping[str, str]) -> Driver:
    """The libcuda that a job would load, which reads the dump variables. Under cuda-compat it is not the kernel's."""
    loaded = driver(machine)
    release = library(machine, "libcuda", library_folders(machine, env)).release
    return loaded._replace(branch=int(release.partition(".")[0])) if release else loaded


def library_folders(machine: Machine, env: Mapping[str, str]) -> list[str]:
    cached = re.findall(r"=> (\S+)/libcuda(?:debugger)?\.so\.1", machine.run(["/sbin/ldconfig", "-p"]).output)
    return [*filter(None, env.get("LD_LIBRARY_PATH", "").split(":")), *cached, *_LIBRARY_FOLDERS]


def library(machine: Machine, name: str, folders: Sequence[str]) -> Library:
    paths = [f"{folder}/{name}.so.1" for folder in folders]
    for path, info in zip(paths, machine.stat_all(paths), strict=True):
        if info:
            release = re.search(r"\.so\.(\d{3}[\d.]+)$", machine.links(path).get(path, ""))
            return Library(path, release[1] if release else "")
    return Library()


def mps_pipe(machine: Machine, env: Mapping[str, str]) -> str:
    """The control pipe of the Multi-Process Service. It is empty if that does not run."""
    control = f"{env.get('CUDA_MPS_PIPE_DIRECTORY') or '/tmp/nvidia-mps'}/control"
    return control if machine.stat(control) else ""
