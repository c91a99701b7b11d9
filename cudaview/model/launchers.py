"""Tells the programs that only start, or interpret, the one that a user wants to debug."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

_SHELL = re.compile(r"(ba|da|z|k|mk|c|tc)?sh")
_WRAPPERS = ("timeout", "time", "uv", "pixi", "make", "env", "nohup", "nice", "taskset", "numactl", "stdbuf")
_PYTHON = re.compile(r"python[\d.]*t?")
_OF_RANKS = ("torchrun", "mpirun", "mpiexec", "mpiexec.hydra", "orterun", "prterun", "srun", "deepspeed", "accelerate")
_MODULES = re.compile(r"torch\.distributed\.(run|launch)|vllm(\.entrypoints\..*)?|sglang\.launch_server")


def is_shell(path: str) -> bool:
    return bool(_SHELL.fullmatch(posixpath.basename(path)))


def is_python(path: str) -> bool:
    return bool(_PYTHON.fullmatch(posixpath.basename(path)))


def starts_a_program(path: str) -> bool:
    """Whether its children are followed, until one of them loads CUDA."""
    return is_shell(path) or posixpath.basename(path) in _WRAPPERS


def starts_workers(argv: Sequence[str]) -> str:
    """Names the launcher of several processes that a command runs, if it runs one."""
    words = argv[:3] if argv and is_python(argv[0]) else argv[:1]  # followed by a script, or by -m and a module
    names = map(posixpath.basename, words)
    return next((name for name in names if name in _OF_RANKS or _MODULES.fullmatch(name)), "")


def has_no_source(path: str) -> bool:
    """Whether the user's source is none of this program's, so that its age and its `main` say nothing."""
    return is_python(path) or starts_a_program(path) or bool(starts_workers([path]))
