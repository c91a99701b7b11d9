"""Asks the drivers of running processes for dumps, through their pipes."""

from __future__ import annotations

import glob
import posixpath
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.processes import state_of
from cudaview.machine.ranks import Rank
from cudaview.model import dump_variables as variables

NUDGE_AFTER = 10  # seconds without a file, after which the pipes are written to again
PATIENCE = 120  # seconds until a dump's file should have appeared
_DEFAULT_PIPES = ["corepipe_%h_%p", "corepipe.cuda.%h.%p"]  # as libcuda has it, and as the manual does
_FIELD = re.compile("(%[hpt])")


class Trigger:
    """The dump pipe of one process. Making one raises CudaviewError if that process cannot be asked for a dump."""

    def __init__(self, machine: Machine, rank: Rank) -> None:
        self._machine, self.pid, self.rank = machine, rank.pid, rank.rank
        self._folder = machine.links(f"/proc/{self.pid}/cwd").get(f"/proc/{self.pid}/cwd", "")
        file_template = rank.env.get(variables.FILE, "core_%t_%h_%p.nvcudmp")
        if not self._folder:
            raise CudaviewError(f"process {self.pid} has ended, or is not yours to look at")
        if rank.env.get(variables.TRIGGERED) != "1":
            raise CudaviewError(f"process {self.pid} was not started with `cudaview catch`")
        if file_template.startswith("|"):
            raise CudaviewError(f"process {self.pid} pipes its dump to a command")
        self.ends_the_job = variables.aborts_after_dump(rank.env)
        self.is_under_catch = file_template.endswith("/core.%h.%p")
        # In a container it has another id, and another host's name.
        own_pid = re.search(r"NSpid:.*\s(\d+)", machine.text(f"/proc/{self.pid}/status"))
        self._fields = {"%h": "*", "%p": own_pid[1] if own_pid else str(self.pid), "%t": "*"}
        templates = [rank.env[variables.PIPE]] if rank.env.get(variables.PIPE) else _DEFAULT_PIPES
        self._pipe = next(filter(None, map(self._find_pipe, templates)), "")
        if not self._pipe:
            raise CudaviewError(f"process {self.pid} has no pipe for dumps, so it has not started CUDA")
        self._file_pattern = self._pattern(file_template)
        self._files_before = self._files()

    def pull(self, size: int = 1) -> None:
        """Asks for the dump, and does not wait for it."""
        self._machine.run(["sh", "-c", 'exec head -c "$1" /dev/zero >"$0"', self._pipe, str(size)], timeout=2)

    def new_file(self) -> str:
        return next((path for path, changed in self._files().items() if self._files_before.get(path) != changed), "")

    def _pattern(self, template: str) -> str:
        pattern = "".join(self._fields.get(part) or glob.escape(part) for part in _FIELD.split(template))
        return posixpath.join(glob.escape(self._folder), pattern)

    def _find_pipe(self, template: str) -> str:
        """Takes the one that the process holds open, whose name then tells its host's, or else the newest."""
        fields = {"%h": "(.*)", "%p": self._fields["%p"], "%t": r"\d+"}
        name = "".join(fields.get(part) or re.escape(part) for part in _FIELD.split(posixpath.basename(template)))
        for link, target in self._machine.links(f"/proc/{self.pid}/fd/*").items():
            held = re.fullmatch(name, posixpath.basename(target))
            if held and (info := self._machine.stat(link)) and info.kind == "other":
                self._fields["%h"] = glob.escape(held[1]) if held.groups() else self._own_host()
                return link
        self._fields["%h"] = self._own_host()
        paths = self._machine.glob(self._pattern(template))
        infos = zip(paths, self._machine.stat_all(paths), strict=True)
        pipes = {path: info.modified for path, info in infos if info and info.kind == "other"}
        return max(pipes, key=pipes.__getitem__, default="")

    def _own_host(self) -> str:
        return glob.escape(self._machine.text("/proc/sys/kernel/hostname").strip())

    def _files(self) -> dict[str, tuple[float, int]]:
        """Lists the files that could be its dump, each with what changes when it is written."""
        paths = self._machine.glob(self._file_pattern)
        if self.is_under_catch:  # which may have renamed it already
            paths += self._machine.glob(f"{self._file_pattern}.rank*")
        infos = zip(paths, self._machine.stat_all(paths), strict=True)
        return {path: (info.modified, info.size) for path, info in infos if info}


def pull_all(machine: Machine, triggers: Sequence[Trigger]) -> dict[Trigger, str]:
    """Gives the files that have appeared. All are asked at once, since the first to end takes its peers with it."""
    written: dict[Trigger, str] = {}
    waiting, began, has_nudged = list(triggers), time.monotonic(), False
    with ThreadPoolExecutor(len(triggers)) as pool:
        list(pool.map(Trigger.pull, waiting))
        while waiting and time.monotonic() - began < PATIENCE:
            alive = [trigger for trigger in waiting if state_of(machine, trigger.pid)]  # it may dump and end next
            written |= {trigger: path for trigger in waiting if (path := trigger.new_file())}
            waiting = [trigger for trigger in alive if trigger not in written]
            if not has_nudged and time.monotonic() - began > NUDGE_AFTER:  # some drivers are reported to want more
                has_nudged = True
                list(pool.map(lambda trigger: trigger.pull(1 << 20), waiting))
            time.sleep(0.05)
    return written
