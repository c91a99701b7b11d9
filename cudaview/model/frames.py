"""Tells the user's own code from that of libraries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from cudaview.model.program import Place

_LIBRARY = re.compile(
    r"^/usr/(include|lib|src)/|^\.\.?/(sysdeps|nptl|stdlib|assert|signal|time|posix|misc)/|/sysdeps/|/include/c\+\+/"
    r"|/targets/[\w-]+/include/|/cuda[\w.-]*/(bin/\.\./)?include/|/include/(cub|thrust|cute|cutlass|cuda|cccl|ATen|c10)/"
    r"|^(sm_\d+_\w+|device_\w*functions|cuda_(fp|bf)\d+)\.h(pp)?$"  # the sanitizer leaves their folders out
    r"|/tmpxft_|/(site|dist)-packages/(triton|nvidia|torch/include)/|/triton/language/"
    r"|/c?[Pp]ython-?3[\w.-]*/(\./)?(Objects|Python|Modules|Include)/[\w/]+\.[ch]$"  # CPython's own
    # The same by a relative path, though users have folders of the last two names too.
    r"|^(\.\.?/)?((Objects|Python)/[\w/]+|Modules/(main|\w+module|_[\w/]+|clinic/[\w.]+)"
    r"|Include/(object|refcount|(internal|cpython)/\w+))\.[ch]$"
)


def is_library(path: str) -> bool:
    return bool(_LIBRARY.search(path))


def is_triton(kernel: str, file: str) -> bool:
    """Whether a kernel is Triton's. Others that are written in Python have a C++ name, or CuTe's prefix."""
    return file.endswith(".py") and kernel.isidentifier() and not kernel.startswith(("_Z", "kernel_cutlass"))


def own_frame(frames: Sequence[Place]) -> int:
    """The innermost frame in the user's own source, or 0 if there is none."""
    # MPI's own libraries are often built with lines.
    outside_mpi = max(
        (level + 1 for level, frame in enumerate(frames) if frame.function.startswith("PMPI_")), default=0
    )
    own = (level for level, frame in enumerate(frames) if frame.line and not is_library(frame.file))
    return next((level for level in own if level >= outside_mpi), 0)


def own_line(chain: Sequence[Place]) -> Place:
    """Where a thread is said to be: the innermost line of an inline chain that is not a library's."""
    return replace(chain[own_frame(chain)], pc=chain[0].pc)
