"""What a check works with: programs, sessions, dumps, and a folder for all that it keeps."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from cudaview.capture.settings import dump_environment
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.target import Program
from cudaview.session.session import Motion, Session, View
from scripts.gpu_checks import archive
from tests.rig import toolchain

RIG_ARCH = "sm_90"
SETTLING = 1  # seconds; nothing tells the host that a kernel has reached its loop
DEBUG, OPTIMISED = ("-g", "-G"), ("-O3", "-lineinfo")


class Stage(IntEnum):
    """The order of the checks. What only a GPU can tell comes first, in case time runs out."""

    PROBES = 1
    HANGS = 2  # each of these has the GPU to itself
    BUGS = 3
    DEBUGGING = 4  # and each of these

    @property
    def is_shared(self) -> bool:
        return self in (Stage.PROBES, Stage.BUGS)


class Check(NamedTuple):
    run: Callable
    stage: Stage
    on_rig: bool  # whether the mock driver can run it


CHECKS: dict[str, Check] = {}


def check(stage: Stage, on_rig: bool = True, name: str = ""):
    def register(function):
        CHECKS[name or function.__name__] = Check(function, stage, on_rig)
        return function

    return register


def expect(actual, wanted) -> None:
    if actual != wanted:
        raise AssertionError(f"wanted {wanted!r}, got {actual!r}")


class Settings(NamedTuple):
    gdb: str
    work: str  # the folder whose files go into the archive
    rig: bool

    @property
    def folder(self) -> Path:
        return Path(self.work)


def build(source: Path, flags: tuple[str, ...], rig: bool) -> str:
    if rig:
        return str(toolchain.cuda_program(source, flags, RIG_ARCH))

    def compile_to(out: Path) -> None:
        toolchain.run("nvcc", "-arch=native", *flags, "-o", out, source)

    return str(toolchain.cached(source.stem, [source, flags, "native"], compile_to))


class Bench:
    def __init__(self, settings: Settings, name: str, stack: contextlib.AsyncExitStack) -> None:
        self.gdb, self.rig, self.name, self._stack = settings.gdb, settings.rig, name, stack
        self._folder, self._dumps = settings.folder, 0
        self.scratch = settings.folder / "scratch" / name
        self.scratch.mkdir(parents=True, exist_ok=True)

    def kept(self, suffix: str) -> Path:
        """A file of this check that goes into the archive."""
        return self._folder / f"{self.name}{suffix}"

    def example(self, name: str) -> str:
        return build(toolchain.ROOT / f"examples/{name}.cu", DEBUG, self.rig)

    def probe(self, kernel: str) -> list[str]:
        """The command that runs one kernel of probes.cu."""
        return [build(toolchain.KERNELS / "probes.cu", OPTIMISED, self.rig), kernel]

    async def open(self, target) -> Session:
        machine = self._stack.enter_context(contextlib.closing(LocalMachine()))
        log = self._stack.enter_context(self.kept(".mi").open("a", buffering=1))
        session = Session(machine, Debugger((self.gdb,)), target)
        await session.show(View)
        await session.start(SimpleNamespace(path=log.name, write=lambda line: print(line, file=log)))
        self._stack.push_async_callback(session.close)
        await session.settled()
        return session

    async def launch(self, example: str, breakpoint: str = "", condition: str = "") -> Session:
        session = await self.open(Program(self.example(example)))
        if breakpoint:
            added = await session.breakpoints.add(breakpoint, condition)
            expect((await session.move(Motion.RUN)).breakpoint, added.number)
            await session.breakpoints.delete(added.number)
        return session

    async def start(self, *argv: str, **env: str) -> asyncio.subprocess.Process:
        """The program's errors go to the check's log. It is ended when the check ends."""
        process = await asyncio.create_subprocess_exec(*argv, env=os.environ | env, stdout=subprocess.PIPE)

        async def end() -> None:
            if process.returncode is None:
                process.kill()
            with contextlib.suppress(asyncio.TimeoutError):  # a child of its own may hold its output open
                await asyncio.wait_for(process.wait(), 2)

        self._stack.push_async_callback(end)
        return process

    async def start_hanging(self, *argv: str, **env: str) -> asyncio.subprocess.Process:
        """Waits until the program's kernel has begun to hang. The program prints a line as it launches it."""
        process = await self.start(*argv, **env)
        await process.stdout.readline()
        await asyncio.sleep(SETTLING)
        return process

    def dump_settings(self, *flags: str, memory: bool = False) -> dict[str, str]:
        """The variables that `cudaview catch` sets, and more flags, for a new dump that is kept when the check ends."""
        self._dumps += 1
        name = self.name if self._dumps == 1 else f"{self.name}.{self._dumps}"
        env = dump_environment({}, str(self.scratch), (), memory)
        env["CUDA_COREDUMP_FILE"] = str(self.scratch / f"{name}.core")
        env["CUDA_COREDUMP_PIPE"] = str(self.scratch / f"{name}.pipe")
        env["CUDA_COREDUMP_GENERATION_FLAGS"] = ",".join([env["CUDA_COREDUMP_GENERATION_FLAGS"], *flags])
        self._stack.callback(archive.keep_dump, Path(env["CUDA_COREDUMP_FILE"]), self._folder)
        return env

    async def crash(self, argv: list[str], *flags: str, memory: bool = False, **env: str) -> Path:
        """Runs a program that faults, and gives its dump."""
        env |= self.dump_settings(*flags, memory=memory)
        process = await self.start(*argv, **env)
        print((await process.communicate())[0].decode(errors="replace"), flush=True)
        return _written(env, process)

    async def snapshot(self, argv: list[str]) -> Path:
        """Runs a program that hangs, and has the driver dump it."""
        env = self.dump_settings()
        process = await self.start_hanging(*argv, **env)
        write_to_pipe(env["CUDA_COREDUMP_PIPE"], 1 << 16)
        await process.wait()
        return _written(env, process)

    async def findings(self, command: str, *words: object) -> list[dict]:
        process = await self.start(sys.executable, "-m", "cudaview", command, "--json", *map(str, words))
        report, _ = await process.communicate()
        self.kept(".json").write_bytes(report)
        return json.loads(report)["findings"]


def write_to_pipe(path: str, size: int) -> None:
    """As many of `size` bytes as the pipe takes without a wait."""
    pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    try:
        os.write(pipe, b"1" * size)
    finally:
        os.close(pipe)


def _written(env: dict[str, str], process: asyncio.subprocess.Process) -> Path:
    path = Path(env["CUDA_COREDUMP_FILE"])
    if not path.exists():
        raise AssertionError(f"the driver wrote no dump, and the program ended with status {process.returncode}")
    return path
