"""Gathers what a ticket needs to say of a job: its command, its host, versions and times."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Sequence

import cudaview
from cudaview.machine.base import Machine
from cudaview.machine.processes import host_name
from cudaview.model.hosts import HostProcess, JobFacts
from cudaview.model.secrets import masked
from cudaview.model.times import Stamp


def job_facts(
    machine: Machine, command: str, processes: Sequence[HostProcess], began: float, torch: str = ""
) -> JobFacts:
    mapped = machine.text(f"/proc/{processes[0].pid}/maps") if processes else ""
    packages = re.findall(r"(?m) (/.*)/torch/lib/libtorch\.so$", mapped)
    installed = machine.glob(f"{packages[0]}/torch-*.dist-info") if packages else []
    driver = re.search(r"\s(\d{3}\.[\d.]+)", machine.text("/proc/driver/nvidia/version"))
    python = re.search(r"python(3\.\d+)", mapped)
    versions = {
        "cudaview": cudaview.__version__,
        "driver": driver[1] if driver else "",
        "python": python[1] if python else "",
        "torch": posixpath.basename(installed[0]).removeprefix("torch-").removesuffix(".dist-info")
        if installed
        else torch,
    }
    times = (str(Stamp(seconds, has_zone=True)) if seconds else "" for seconds in (began, time.time()))
    return JobFacts(
        masked(command), (host_name(machine),), {name: text for name, text in versions.items() if text}, *times
    )
