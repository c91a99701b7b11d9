"""Runs the checks against a deadline, and goes on whatever becomes of one."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from scripts.gpu_checks.bench import CHECKS, DEBUG, OPTIMISED, Settings, Stage, build
from tests.rig import toolchain

_PATIENCE = {Stage.PROBES: 90, Stage.HANGS: 45, Stage.BUGS: 60, Stage.DEBUGGING: 60}  # seconds for one check
_LEAST_TIME, _GRACE = 5, 10  # seconds: to start a check at all, and for one to keep its files when its time is up
_AT_ONCE = 4  # processes that fault on one GPU
# How much of the time may be gone when a stage ends, so that a hang in one leaves time for the next.
_SHARE_OF_TIME = {Stage.PROBES: 0.3, Stage.HANGS: 0.55, Stage.BUGS: 0.85, Stage.DEBUGGING: 1.0}


def _run(name: str, settings: Settings, deadline: float) -> dict:
    began = time.monotonic()
    if deadline - began < _LEAST_TIME:
        return {"result": "not run", "detail": "There was no time left."}
    argv = [sys.executable, "-m", "scripts.gpu_checks", name, json.dumps(settings._asdict())]
    with (settings.folder / f"{name}.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(argv, cwd=toolchain.ROOT, start_new_session=True, **streams)
    try:
        process.wait(min(_PATIENCE[CHECKS[name].stage], deadline - began))
    except subprocess.TimeoutExpired:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # whatever it started, and has left behind
    written = settings.folder / f"{name}.outcome"
    outcome = json.loads(written.read_text()) if written.exists() else {"result": "failed", "detail": "It did not end."}
    return outcome | {"seconds": round(time.monotonic() - began, 1)}


def _build_ahead(builders: ThreadPoolExecutor) -> None:
    """The GPU's time is scarce and its machine has cores to spare. A check reports its own program's failure."""
    builders.submit(build, toolchain.KERNELS / "probes.cu", OPTIMISED, rig=False)
    for source in sorted((toolchain.ROOT / "examples").glob("*.cu")):
        builders.submit(build, source, DEBUG, rig=False)


def outcomes(names: Sequence[str], settings: Settings, seconds: float) -> Iterator[tuple[str, dict]]:
    """Each check's name and outcome. The last comes within `seconds`."""
    began, seconds = time.monotonic(), seconds - _GRACE
    stages = sorted({CHECKS[name].stage for name in names})
    builders = ThreadPoolExecutor()
    if not settings.rig:
        _build_ahead(builders)
    for stage in stages:
        chosen = [name for name in names if CHECKS[name].stage is stage]
        deadline = began + seconds * (1.0 if stage is stages[-1] else _SHARE_OF_TIME[stage])
        with ThreadPoolExecutor(min(_AT_ONCE, os.cpu_count() or 1) if stage.is_shared else 1) as pool:
            running = [pool.submit(_run, name, settings, deadline) for name in chosen]
            try:
                yield from zip(chosen, (future.result() for future in running), strict=True)
            finally:
                pool.shutdown(cancel_futures=True)
    builders.shutdown(wait=False, cancel_futures=True)
