"""The records of other tools that have looked at a job: stacks, and NCCL's RAS."""

from __future__ import annotations

from cudaview.model.hosts import HostProcess, SampledThread
from cudaview.model.logs import Record


class LoggedStacks(Record, frozen=True):
    """One process's threads, from faulthandler or py-spy."""

    threads: tuple[SampledThread, ...]
    crashed: SampledThread | None = None  # the one that got a fatal signal


class RasReport(Record, frozen=True):
    processes: tuple[HostProcess, ...]  # those that it names
    size: int  # GPUs in the job
