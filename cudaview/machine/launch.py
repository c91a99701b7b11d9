"""Runs the user's own launcher, with a wrapper that holds each rank under a cuda-gdb of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from shlex import join, quote

from async_timeout import timeout

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine, Terminal
from cudaview.machine.debugger import Debugger
from cudaview.model.target import Held, Program

_QUIET = 5.0  # seconds without a new rank, after which the rest are taken to be on other machines
_RELAY = 'exec 2>/dev/null; cat "$0/out" & exec cat >"$0/in"'
_REFUSALS = {
    "twice": "two processes have the same rank. The launcher must set RANK, or a variable of MPI's or Slurm's",
    "crowded": "the launcher leaves too few descriptors for sh to name. Install bash on that machine",
}


class Launch:
    """One run of the launcher."""

    def __init__(self, machine: Machine, on_end: Callable[[], None]) -> None:
        self._machine, self._on_end = machine, on_end
        self._folder = f"{machine.scratch()}/job-{os.urandom(4).hex()}"
        self._process: asyncio.subprocess.Process | None = None
        self._listening: asyncio.Task[None] | None = None
        self._shell = "/bin/sh"
        self.held: dict[int, Held] = {}
        self.free: set[int] = set()  # ranks that run here untouched
        self.size = 0  # of the whole job, if the launcher tells
        self.status: int | None = None  # the launcher's

    async def start(
        self, launcher: Sequence[str], program: Program, debugger: Debugger, chosen: Collection[int], terminal: Terminal
    ) -> None:
        """Returns when every rank of this machine has come. With no ranks `chosen`, all are held."""
        command = await asyncio.to_thread(self._prepare, launcher, program, debugger, chosen)
        streams = terminal.redirection or f"<{quote(terminal.path)} >{quote(terminal.path)} 2>&1"
        if program.stdin:
            streams += f" <{quote(program.stdin)}"
        start = join(["sh", f"{self._folder}/launch.sh", self._folder, streams, *command])
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        self._process = await asyncio.create_subprocess_exec(
            *self._machine.new_shell(), stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(os.fsencode(f"echo; cd {quote(program.cwd or '.')} && exec {start}\n"))
        await self._gather(self._process.stdout)
        await asyncio.to_thread(self._machine.write, f"{self._folder}/closed", "")
        self._listening = asyncio.create_task(self._listen(self._process.stdout))

    def _prepare(
        self, launcher: Sequence[str], program: Program, debugger: Debugger, chosen: Collection[int]
    ) -> list[str]:
        machine, scripts = self._machine, Path(__file__).parent
        machine.run(["sh", "-c", 'mkdir -m 700 "$0" && mkfifo "$0/news"', self._folder])
        machine.write(f"{self._folder}/launch.sh", (scripts / "launch.sh").read_text())
        self._shell = next(iter(machine.which("bash")), self._shell)
        host = machine.run(["uname", "-n"]).output.strip()
        ranks = f",{','.join(map(str, chosen))}," if chosen else ""
        tools = ":".join([posixpath.dirname(debugger.argv[0]), *machine.tool_folders])
        # The wrapper is given as text, since a rank on another machine could not open a file of ours.
        wrapper = [self._shell, "-c", (scripts / "rank.sh").read_text(), "cudaview-rank"]
        wrapper += [self._folder, host, ranks, tools, debugger.argv[0]]
        is_torchrun = "torchrun" in map(posixpath.basename, launcher) or "torch.distributed.run" in launcher
        no_python = ["--no-python"] if is_torchrun and not {"--no-python", "--no_python"} & {*launcher} else []
        variables = {"PATH": machine.environ.get("PATH", ""), **debugger.env, **program.env}
        env = ["env", *(f"{name}={value}" for name, value in variables.items())]
        return [*env, *launcher, *no_python, *wrapper, program.path, *program.args]

    async def _gather(self, news: asyncio.StreamReader) -> None:
        expected = 0
        while self.status is None and (not expected or len(self.held) + len(self.free) < expected):
            try:
                async with timeout(_QUIET if self.held or self.free else None):
                    line = await news.readline()
            except asyncio.TimeoutError:
                return
            expected = self._hear(line) or expected

    def _hear(self, line: bytes) -> int:
        """Gives the number of ranks on this machine, if the line tells."""
        kind, *words = line.decode(errors="replace").split() or [""]
        if not line:
            kind, words = "ended", ["255"]
        if kind in _REFUSALS:
            raise CudaviewError(_REFUSALS[kind])
        if kind not in ("ended", "free", "held") or not all(map(str.isdecimal, words)):
            return 0
        numbers = [*map(int, words)]
        if kind == "ended":
            self.status = numbers[0]
            return 0
        rank, self.size, here, *wrapper = numbers
        if kind == "free":
            self.free.add(rank)
        else:
            pid, saved_input, saved_output = wrapper
            streams = f"<&{saved_input} >&{saved_output} {saved_input}<&- {saved_output}>&-"
            self.held[rank] = Held(f"{self._folder}/rank-{rank}", pid, self._shell, streams)
        return here

    async def _listen(self, news: asyncio.StreamReader) -> None:
        while self.status is None:
            with contextlib.suppress(CudaviewError):
                self._hear(await news.readline())
        self._on_end()

    async def ended(self) -> None:
        if self._listening:
            await asyncio.shield(self._listening)

    async def close(self) -> None:
        """Ends the launcher and every rank."""
        if self._listening:
            self._listening.cancel()
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(0 if self._machine.lost else 5):
                    await self._process.wait()


def debugger_of(held: Held) -> Debugger:
    """Gives the command that joins us to the FIFOs of a rank's cuda-gdb, which its wrapper has started."""
    return Debugger(("/bin/sh", "-c", _RELAY, held.folder))
