"""Checks of a job's environment variables. Those that ask for dumps are read by the driver, not the toolkit."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.model.claims import Advice, seen
from cudaview.model.dump_variables import (
    CPU_TOO,
    FILE,
    FLAGS,
    LIGHTWEIGHT,
    ON_EXCEPTION,
    PIPE,
    PROGRESS,
    TRIGGERED,
    WAITS,
    aborts_after_dump,
    flags_in,
)
from cudaview.model.facts import environment as facts
from cudaview.model.facts.environment import BadVariable, SetVariable, VariableProblem, VariableSet
from cudaview.model.facts.system import FolderProblem, UnusableFolder
from cudaview.model.findings import Finding
from cudaview.model.target import Attach, Target

_SWITCHES = (ON_EXCEPTION, TRIGGERED, LIGHTWEIGHT, CPU_TOO, PROGRESS)
_NAMES = (*_SWITCHES, FILE, PIPE, FLAGS)

# Each dump flag, with the CUDA release whose driver first knew it.
FIRST_WITH_FLAG = {
    "skip_nonrelocated_elf_images": (12, 3),
    "skip_abort": (12, 3),
    "skip_global_memory": (12, 3),
    "skip_shared_memory": (12, 3),
    "skip_local_memory": (12, 3),
    "skip_constbank_memory": (12, 6),
    "gzip_compress": (13, 1),
    "faulted_contexts_only": (13, 3),
    "log_only": (13, 3),
    "no_errbar_at_exit": (13, 3),
}


def findings(
    machine: Machine, env: Mapping[str, str], cuda: tuple[int, ...], target: Target | None = None
) -> Iterator[Finding]:
    """Checks the dump variables. `cuda` is the driver's release, if that is known. A `target` gets a debugger."""
    yield from _unknown_names(env, cuda)
    yield from _unknown_flags(env, cuda)
    enabled = [name for name in (ON_EXCEPTION, TRIGGERED) if env.get(name) == "1"]
    yield from _conflicts(env, enabled)
    if enabled and isinstance(target, Attach):
        yield known("attach-stops-dumps", seen(VariableSet(enabled[0])))
    elif enabled and target:
        yield known("coredump-under-debugger", seen(VariableSet(enabled[0])))
    elif enabled:
        yield from _risky_flags(env)
        yield from _risky_path(machine, env.get(FILE, ""))


def job_findings(env: Mapping[str, str]) -> Iterator[Finding]:
    """Checks the other variables that make a job hard to debug."""
    ranks = env.get("WORLD_SIZE", "")
    if ranks.isdecimal() and int(ranks) > 1:
        yield known("peers-time-out", seen(VariableSet("WORLD_SIZE", ranks)))
    if env.get("CUDA_MODULE_LOADING") == "EAGER":
        yield known("eager-loading")


def _closest(word: str, among: Iterable[str]) -> str:
    return difflib.get_close_matches(word, among, n=1, cutoff=0)[0]


def _unknown_names(env: Mapping[str, str], cuda: tuple[int, ...]) -> Iterator[Finding]:
    for name in env:
        if name not in _NAMES and re.fullmatch(r"(?i)cuda_\w*core_?du?m?p\w*", name):
            rename = facts.RenameVariable(name, _closest(name.upper(), _NAMES))
            yield known("coredump-variable-unknown", seen(VariableSet(name)), advice=rename, subject=name)
    if env.get(LIGHTWEIGHT) == "1" and cuda >= (13, 0):
        removed = BadVariable(LIGHTWEIGHT, VariableProblem.REMOVED, "13.0")
        instead = SetVariable(FLAGS, "skip_global_memory,skip_nonrelocated_elf_images")
        yield known("coredump-variable-unknown", seen(removed), advice=instead, subject=LIGHTWEIGHT)


def _unknown_flags(env: Mapping[str, str], cuda: tuple[int, ...]) -> Iterator[Finding]:
    for flag in flags_in(env):
        if flag in FIRST_WITH_FLAG:
            if cuda and cuda < FIRST_WITH_FLAG[flag]:
                too_new = facts.FlagTooNew(flag, FIRST_WITH_FLAG[flag], cuda)
                yield known("coredump-flag-unknown", seen(too_new), subject=flag)
        else:  # the driver takes no number, no capitals, and no space after a comma
            unknown = BadVariable(FLAGS, VariableProblem.HAS_FLAG, flag if flag == flag.strip() else repr(flag))
            respell = None if flag.strip()[:1].isdigit() else facts.RespellFlag(_closest(flag.lower(), FIRST_WITH_FLAG))
            yield known("coredump-flag-unknown", seen(unknown), advice=respell, subject=flag)


def _conflicts(env: Mapping[str, str], enabled: list[str]) -> Iterator[Finding]:
    def conflict(variable: BadVariable, advice: Advice) -> Finding:
        return known("coredump-variables-conflict", seen(variable), advice=advice, subject=variable.name)

    for name in _SWITCHES:
        if env.get(name, "0") not in ("0", "1", ""):
            yield conflict(BadVariable(name, VariableProblem.NOT_ONE, env[name]), SetVariable(name, "1"))
    for name, switch in ((FILE, ON_EXCEPTION), (FLAGS, ON_EXCEPTION), (PIPE, TRIGGERED)):
        serves_other_dumps = name != PIPE and bool(enabled)  # the file and the flags serve both kinds of dump
        if env.get(name) and not env.get(switch) and not serves_other_dumps:
            yield conflict(BadVariable(name, VariableProblem.SWITCH_NOT_SET, switch), SetVariable(switch, "1"))
            break
    if ON_EXCEPTION in enabled and env.get(WAITS) == "1":
        yield conflict(BadVariable(WAITS, VariableProblem.WAITS_FOR_DEBUGGER), facts.UnsetVariable(WAITS))


def _risky_flags(env: Mapping[str, str]) -> Iterator[Finding]:
    flags = flags_in(env)
    if not aborts_after_dump(env):
        yield known("coredump-skip-abort")
    if "skip_constbank_memory" in flags:
        yield known("coredump-too-thin", seen(BadVariable(FLAGS, VariableProblem.HAS_FLAG, "skip_constbank_memory")))


def _risky_path(machine: Machine, path: str) -> Iterator[Finding]:
    if not path or path.startswith("|"):  # the default is safe, and a command may do anything with the dump
        return
    folder = posixpath.dirname(path) or "."
    if "%" not in folder and (problem := _folder_problem(machine, folder)):
        yield known("coredump-path", seen(UnusableFolder(folder, problem)))
    elif field := re.search(r"%[^hpt%]", path):
        yield known("coredump-path", seen(BadVariable(FILE, VariableProblem.UNKNOWN_FIELD, field[0])))
    elif "%p" not in path:
        yield known("coredump-path", seen(BadVariable(FILE, VariableProblem.NO_PID_FIELD)))


def _folder_problem(machine: Machine, folder: str) -> FolderProblem | None:
    info = machine.stat(folder)
    if not info or info.kind != "folder":
        return FolderProblem.NOT_A_FOLDER
    return None if info.writable else FolderProblem.NOT_WRITABLE
