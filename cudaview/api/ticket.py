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
    files = {frame.file for process in processes for thread in process.threads for frame in thread.frames}
    packages = sorted({file.partition("/torch/")[0] for file in files if "-packages/torch/" in file})
    installed = machine.glob(f"{packages[0]}/torch-*.dist-info") if packages else []
    driver = re.search(r"\s(\d{3}\.[\d.]+)", machine.text("/proc/driver/nvidia/version"))
    python = next(filter(None, (re.search(r"/python(3\.\d+)", file) for file in sorted(files))), None)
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
