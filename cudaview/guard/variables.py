"""Checks of the variables that ask for dumps. It is the driver that reads them, not the toolkit."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterator, Mapping

from cudaview.catalogue import known
from cudaview.machine.base import Machine
from cudaview.model.findings import Finding
from cudaview.text import dotted

ON_EXCEPTION = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"
TRIGGERED = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP"
LIGHTWEIGHT = "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP"
CPU_TOO = "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION"
FILE, PIPE = "CUDA_COREDUMP_FILE", "CUDA_COREDUMP_PIPE"
FLAGS, PROGRESS = "CUDA_COREDUMP_GENERATION_FLAGS", "CUDA_COREDUMP_SHOW_PROGRESS"
_SWITCHES = (ON_EXCEPTION, TRIGGERED, LIGHTWEIGHT, CPU_TOO, PROGRESS)
_NAMES = (*_SWITCHES, FILE, PIPE, FLAGS)

FIRST_WITH_FLAG = {
    **dict.fromkeys(("skip_nonrelocated_elf_images", "skip_abort"), (12, 3)),
    **dict.fromkeys(("skip_global_memory", "skip_shared_memory", "skip_local_memory"), (12, 3)),
    "skip_constbank_memory": (12, 6),
    "gzip_compress": (13, 1),
    **dict.fromkeys(("faulted_contexts_only", "log_only", "no_errbar_at_exit"), (13, 3)),
}


def flags_in(env: Mapping[str, str]) -> list[str]:
    return [flag.strip() for flag in env.get(FLAGS, "").split(",") if flag.strip()]


def findings(machine: Machine, env: Mapping[str, str], cuda: tuple[int, ...], launching: bool) -> Iterator[Finding]:
    """`cuda` is the driver's release, if that is known."""
    yield from _misspelt(env, cuda)
    enabled = [name for name in (ON_EXCEPTION, TRIGGERED) if env.get(name) == "1"]
    for name in _SWITCHES:
        if env.get(name, "0") not in ("0", "1", ""):
            yield known("coredump-variables-conflict", f"{name} is `{env[name]}`, not 1.", fix=f"export {name}=1")
    for name, switch in ((FILE, ON_EXCEPTION), (FLAGS, ON_EXCEPTION), (PIPE, TRIGGERED)):
        if env.get(name) and not (env.get(switch) or (name != PIPE and enabled)):
            yield known("coredump-variables-conflict", f"{name} is set, but {switch} is not.", fix=f"export {switch}=1")
            break
    if ON_EXCEPTION in enabled and env.get(waits := "CUDA_DEVICE_WAITS_ON_EXCEPTION") == "1":
        yield known("coredump-variables-conflict", f"{waits} makes it wait for a debugger.", fix=f"unset {waits}")
    if enabled and launching:
        yield known("coredump-under-debugger", f"{enabled[0]} is set.")
    elif enabled:
        yield from _doubtful(machine, env)


def _misspelt(env: Mapping[str, str], cuda: tuple[int, ...]) -> Iterator[Finding]:
    for name in env:
        if name not in _NAMES and re.fullmatch(r"(?i)cuda_\w*core_?du?m?p\w*", name):
            meant = difflib.get_close_matches(name.upper(), _NAMES, 1, 0)[0]
            yield known("coredump-variable-unknown", f"{name} is set.", fix=f'export {meant}="${name}"')
    if env.get(LIGHTWEIGHT) == "1" and cuda >= (13, 0):
        fix = f"export {FLAGS}=skip_global_memory,skip_nonrelocated_elf_images"
        yield known("coredump-variable-unknown", f"{LIGHTWEIGHT} was removed in 13.0.", fix=fix)
    for flag in flags_in(env):
        if flag not in FIRST_WITH_FLAG and not flag[0].isdigit():
            meant = difflib.get_close_matches(flag, FIRST_WITH_FLAG, 1, 0)[0]
            yield known("coredump-flag-unknown", f"{FLAGS} has `{flag}`.", fix=f"Did you mean {meant}?")
        elif cuda and cuda < FIRST_WITH_FLAG.get(flag, ()):
            newer = f"{flag} needs a driver for CUDA {dotted(FIRST_WITH_FLAG[flag])}, and this is for {dotted(cuda)}."
            yield known("coredump-flag-unknown", newer)


def _doubtful(machine: Machine, env: Mapping[str, str]) -> Iterator[Finding]:
    if "skip_abort" in flags_in(env) or env.get(CPU_TOO) == "0":
        yield known("coredump-skip-abort")
    if "skip_constbank_memory" in flags_in(env):
        yield known("coredump-too-thin", f"{FLAGS} has skip_constbank_memory.")
    if not (path := env.get(FILE, "")) or path.startswith("|"):
        return
    folder = posixpath.dirname(path) or "."
    if "%" not in folder and not ((info := machine.stat(folder)) and info.kind == "folder" and info.writable):
        yield known("coredump-path", f"{folder} is not a folder that can be written to.")
    elif stray := re.search(r"%[^hpt%]", path):
        yield known("coredump-path", f"The driver fills in %h, %p and %t, but not {stray[0]}.")
    elif "%p" not in path:
        yield known("coredump-path", f"{FILE} has no %p, so the processes of a job overwrite each other's dumps.")
