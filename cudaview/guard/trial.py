"""Tries an attach on a throwaway process, before the real one.

If the driver's back end refuses to start, cuda-gdb kills the process, even one that it has only attached to. The driver
need only be loaded for that, so the throwaway takes nothing of a GPU.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import Future
from importlib.resources import files
from weakref import WeakKeyDictionary

from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.system import TrialFailed, TrialOutcome
from cudaview.model.findings import Finding
from cudaview.model.secrets import secrets_in

PATIENCE = 120  # seconds
_TICK = 0.02  # of trial.sh
# The throwaway must not make the job's dump pipe again, and its variables are on a command line for a moment.
_LEFT_OUT = re.compile(r"CUDA_\w*COREDUMP\w*|.*\W.*")
_TELLING = re.compile(r"(?m)^(?:fatal: |.*internal-error: |ERROR: ld\.so).*")

_tried: WeakKeyDictionary[Machine, dict[Hashable, Future[Finding | None]]] = WeakKeyDictionary()
_lock = threading.Lock()


def findings(machine: Machine, pid: int, env: Mapping[str, str], debugger: Debugger) -> Iterator[Finding]:
    """Foresees that attaching would kill a process. Ranks that have the same driver and GPUs share one trial."""
    mapped = machine.run(["grep", "-m1", r"/libcuda\.so", f"/proc/{pid}/maps"]).output
    if not (library := re.search(r" (/.*libcuda\.so.*)", mapped)):
        return
    if library[1].endswith(" (deleted)"):
        yield known("attach-would-kill", seen(TrialFailed(TrialOutcome.REPLACED)))
        return
    ours: Future[Finding | None] = Future()
    with _lock:
        key = (library[1], env.get("CUDA_VISIBLE_DEVICES"), debugger.argv)
        trial = _tried.setdefault(machine, {}).setdefault(key, ours)
    if trial is ours:
        try:
            trial.set_result(_try(machine, _as_seen_here(machine, pid, library[1]), env, debugger))
        except BaseException as error:
            trial.set_exception(error)
    if finding := trial.result():
        yield finding


def _as_seen_here(machine: Machine, pid: int, path: str) -> str:
    # The process may be in a container.
    here, there = machine.stat_all([path, f"/proc/{pid}/root{path}"])
    return path if here and (not there or here == there) else f"/proc/{pid}/root{path}"


def _try(machine: Machine, library: str, env: Mapping[str, str], debugger: Debugger) -> Finding | None:
    kept = {name: text for name, text in env.items() if not (_LEFT_OUT.fullmatch(name) or secrets_in((), {name: text}))}
    # LD_PRELOAD takes no path with a space, so the loader is left to find it.
    folder, _, name = library.rpartition("/")
    kept["LD_LIBRARY_PATH"] = ":".join(filter(None, [folder, env.get("LD_LIBRARY_PATH")]))
    kept["LD_PRELOAD"] = " ".join(filter(None, [env.get("LD_PRELOAD"), name]))
    script, ticks = (files("cudaview.machine") / "trial.sh").read_text(), str(int(PATIENCE / _TICK))
    argv = ["sh", "-c", script, "trial", debugger.argv[0], ticks, *(f"{name}={text}" for name, text in kept.items())]
    said, _, word = machine.run(argv, debugger.environment(machine)).output.strip().rpartition("\n")
    if word == "survived":
        return None
    outcome = TrialOutcome.__members__.get(word.upper(), TrialOutcome.UNSTARTED)
    quoted = [seen(Quoted(line[:300])) for line in _TELLING.findall(said)[:1]]
    return known("attach-would-kill", seen(TrialFailed(outcome)), *quoted)
