"""What the benchmarks share."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pexpect

from cudaview.binary.tools import bundled_tools
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.session.session import Session, View
from tests.conftest import GDBS
from tests.terminal import Terminal

GDB = GDBS[0]
CUDAVIEW = (sys.executable, "-m", "cudaview")
ENV = os.environ | {"PATH": os.pathsep.join([os.environ["PATH"], *bundled_tools()])}
RUNS = 5


def report(what: str, value: float, unit: str, limit: float | None = None, at_least: bool = False) -> None:
    met = limit is None or (value >= limit if at_least else value <= limit)
    target = "" if limit is None else f"{'at least' if at_least else 'at most'} {limit:g}: {'met' if met else 'MISSED'}"
    print(f"  {what:58} {value:9.3f} {unit:6} {target}", flush=True)


def medians(*measurements, runs: int = RUNS) -> list[float]:
    """Each is run in turn, so that a slow spell of the machine falls on all alike."""
    rounds = [[measure() for measure in measurements] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def percentile_95(values: list[float]) -> float:
    return statistics.quantiles(values, n=20)[-1]


def seconds(*argv: object) -> float:
    began = time.perf_counter()
    subprocess.run([str(word) for word in argv], env=ENV, capture_output=True)
    return time.perf_counter() - began


def cost(*argv: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process. A fresh parent keeps ours out of that figure."""
    script = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    elapsed, megabytes = subprocess.check_output([sys.executable, "-c", script, *map(str, argv)], env=ENV).split()
    return float(elapsed), float(megabytes)


async def timed(work) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


@contextlib.asynccontextmanager
async def session_on(target, machine=None, views=(View.GPU, View.SOURCE, View.VARIABLES)):
    """Unless told otherwise, with the views that the wide screen shows."""
    with contextlib.closing(machine or LocalMachine()) as machine:
        session = Session(machine, Debugger((GDB,)), target)
        await session.show(views)
        await session.start()
        await session.loaded()
        yield session
        await session.close()


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def bare_gdb(*args: str):
    """Gives a function that sends commands, and waits for the line that starts with some text."""
    argv = [GDB, "-q", "-nx", "--interpreter=mi3", *args]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=ENV, text=True, start_new_session=True, **pipes) as process:

        def ask(commands: str, until: str = "^") -> float:
            began = time.perf_counter()
            print(commands, file=process.stdin, flush=True)
            next(line for line in process.stdout if line.startswith(until))
            return time.perf_counter() - began

        yield ask
        process.communicate("-gdb-exit\n")


def seconds_until(args, *screens: tuple[str, ...], least: float = 0) -> list[float]:
    """From the start until each set of patterns shows. The bytes are timed as they come, and emulated afterwards."""
    began, chunks, times = time.perf_counter(), [], []
    with Terminal(*args) as terminal:
        with contextlib.suppress(pexpect.TIMEOUT):
            while True:
                data = terminal.child.read_nonblocking(1 << 16, max(1, began + least - time.perf_counter()))
                chunks.append((time.perf_counter() - began, data))
        for at, data in chunks:
            terminal.feed(data)
            while len(times) < len(screens) and terminal.shows(*screens[len(times)]):
                times.append(at)
    assert len(times) == len(screens), terminal.text
    return times


def after_key(terminal, keys: str, quiet: float = 0.3) -> tuple[float, float]:
    """Milliseconds until the first and the last byte that a key causes. The bytes are not emulated meanwhile."""
    began, times = time.perf_counter(), []
    terminal.send(keys)
    with contextlib.suppress(pexpect.TIMEOUT):
        while True:
            terminal.child.read_nonblocking(1 << 16, quiet if times else 5)
            times.append(1000 * (time.perf_counter() - began))
    return times[0], times[-1]
