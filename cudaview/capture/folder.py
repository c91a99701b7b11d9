"""The folder of one run, in which the driver puts pipes and dumps, and what is learnt from each as it appears."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import re
import resource
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.capture.settings import recorder_pipes
from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.processes import environment_of, rank_in
from cudaview.model import dump_variables as variables
from cudaview.model.launchers import is_python

if TYPE_CHECKING:
    from cudaview.model.hosts import HostProcess

DEFAULT_PARENT = "cudaview-dumps"


def make(parent: Path) -> Path:
    """Makes the job's folder. Only its owner can read it, since dumps and stacks hold the job's data."""
    if "%" in str(parent):
        raise CudaviewError(f"the driver would take the % in {parent} for a field")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
    except OSError as error:
        raise CudaviewError(f"{parent} cannot be written: {error.strerror}") from error


def tidy(folder: Path) -> None:
    """Removes the pipes of processes that have ended, and then the folders, unless there is something in them."""
    with contextlib.suppress(OSError):
        for pipe in glob.glob(f"{glob.escape(recorder_pipes(folder))}*.pipe"):  # PyTorch leaves them
            os.unlink(pipe)
    with contextlib.suppress(OSError):
        for pipe_of_driver in folder.glob("pipe.*"):
            if not os.path.exists(f"/proc/{local_pid(pipe_of_driver.name)}/fd/0"):
                pipe_of_driver.unlink(missing_ok=True)
        folder.rmdir()
        if folder.parent.name == DEFAULT_PARENT:
            folder.parent.rmdir()


def local_pid(name: str) -> int | None:
    """Reads the process id from the name of a dump or a pipe, if that comes from this machine."""
    match = re.fullmatch(r"(?:core|pipe)\.([^.]*).*\.(\d+)", name)
    this_host, _, _ = socket.gethostname().partition(".")
    return int(match[2]) if match and match[1] == this_host else None


class Watcher:
    """A process's rank and stack can be read only while it lives, and it ends once its dump is written."""

    def __init__(self, machine: Machine, folder: Path) -> None:
        self._machine, self._folder = machine, folder
        self._seen: set[str] = set()
        self._readers: list[threading.Thread] = []
        self._stacks: list[HostProcess] = []
        self.ranks: dict[int, int] = {}  # by process id

    def listen(self) -> None:
        """Asks for SIGIO whenever a file is made in the folder. That signal must be blocked or ignored."""
        with contextlib.suppress(OSError):
            fcntl.fcntl(os.open(self._folder, os.O_RDONLY), fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MULTISHOT)

    def look(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the folder has gone, or no thread can start
            for name in set(os.listdir(self._folder)) - self._seen:
                self._seen.add(name)
                if pid := local_pid(name):
                    self._note(pid, is_dumping=name.startswith("core."))

    def stacks(self) -> list[HostProcess]:
        for reader in self._readers:
            reader.join()
        return self._stacks

    def _note(self, pid: int, is_dumping: bool) -> None:
        env = environment_of(self._machine, pid)
        rank = rank_in(env)
        if rank is not None:
            self.ranks[pid] = rank
        # A process of that id may be another job's, if the dump came from a container.
        if not is_dumping or not env.get(variables.FILE, "").startswith(f"{self._folder}/"):
            return
        with contextlib.suppress(OSError):  # the abort that follows is our doing, and its core could fill the disk
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        if is_python(os.path.realpath(f"/proc/{pid}/exe")):
            reader = threading.Thread(target=self._read_stack, args=[pid, rank, env.get("CUDA_LAUNCH_BLOCKING") == "1"])
            reader.start()
            self._readers.append(reader)

    def _read_stack(self, pid: int, rank: int | None, blocking: bool) -> None:
        # A small dump is written sooner than py-spy starts, so the process is held meanwhile.
        with contextlib.suppress(OSError), _held(pid):
            from cudaview.machine import stacks  # a healthy job does not wait for these
            from cudaview.model.hosts import HostProcess

            process = HostProcess(socket.gethostname(), pid, rank, blocking=blocking)
            self._stacks.append(stacks.read(self._machine, process, pausing=False))


@contextlib.contextmanager
def _held(pid: int) -> Iterator[None]:
    """Stops a process for a while. A shell lets it go when its input closes, and so also if we are killed."""
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read _; kill -s CONT "$0"', str(pid)],
        stdin=subprocess.PIPE,
        stdout=nowhere,
        stderr=nowhere,
        start_new_session=True,
    ):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
        yield
