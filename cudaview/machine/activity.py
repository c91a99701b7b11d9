"""What the kernel counts of each thread. Reading it needs no right to trace, and costs the thread nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cudaview.machine.base import Machine

_TICKS = 100  # in a second, in /proc on every architecture that CUDA runs on
_LINE = re.compile(r"(?m)^/proc/(\d+)/(?:task/(\d+)/)?(stat|status|io):(.*)$")
_PATIENCE = 5  # seconds


class ThreadCounts(NamedTuple):
    state: str = ""
    cpu: float = 0.0  # seconds
    wakes: int = 0


class Activity(NamedTuple):
    threads: dict[int, ThreadCounts]
    transferred: int  # bytes


def activity_of(machine: Machine, pids: Iterable[int]) -> dict[int, Activity]:
    """Leaves out a process that has ended."""
    files = "/proc/$p/task/*/stat /proc/$p/task/*/status /proc/$p/io"
    script = rf"for p; do grep -sHE '^(voluntary|[rw]char|[0-9]+ \()' {files}; done"
    threads: defaultdict[int, dict[int, ThreadCounts]] = defaultdict(dict)
    transferred: defaultdict[int, int] = defaultdict(int)
    for process, thread, file, text in _LINE.findall(
        machine.run(["sh", "-c", script, "sh", *map(str, pids)], timeout=_PATIENCE).output
    ):
        pid, fields = int(process), text.rpartition(") ")[2].split()
        if file == "io":
            transferred[pid] += int(fields[-1])
        elif file == "stat":
            threads[pid][int(thread)] = ThreadCounts(fields[0], (int(fields[11]) + int(fields[12])) / _TICKS)
        elif counts := threads[pid].get(int(thread)):
            threads[pid][int(thread)] = counts._replace(wakes=int(fields[-1]))
    return {
        pid: Activity(own, transferred[pid])
        for pid, own in threads.items()
        if any(each.state not in "ZX" for each in own.values())
    }
