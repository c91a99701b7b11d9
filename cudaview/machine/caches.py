"""Where Triton and PyTorch's Inductor keep what they generated on this machine."""

from __future__ import annotations

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

_MOST_BUILDS = 512  # of one kernel; autotuning makes a few dozen
_GENERATED = re.compile(r"[a-z2-7]{2}/c[a-z2-7]{51}\.py")  # Inductor names a source after the hash of its text


def _inductor_folders() -> list[Path]:
    chosen = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    vllm = Path(os.environ.get("VLLM_CACHE_ROOT") or os.path.expanduser("~/.cache/vllm")) / "torch_compile_cache"
    usual = [*Path(tempfile.gettempdir()).glob("torchinductor_*"), *vllm.glob("*/*/inductor_cache")]
    return [Path(chosen), *usual] if chosen else usual


def generated_source(path: str) -> str:
    """Finds this machine's copy of a source that Inductor wrote, perhaps for another user. Empty if there is none."""
    tail = "/".join(PurePosixPath(path).parts[-2:])
    if not _GENERATED.fullmatch(tail):
        return ""
    return next((str(folder / tail) for folder in _inductor_folders() if os.path.isfile(folder / tail)), "")


def triton_irs(kernel: str, code: bytes, source: str) -> Iterator[str]:
    """The text of the .ttgir file of each cached build of a kernel that has this very code."""
    home = os.environ.get("TRITON_HOME") or os.path.expanduser("~")
    folders = [Path(os.environ.get("TRITON_CACHE_DIR") or f"{home}/.triton/cache")]
    for inductor in dict.fromkeys([*_inductor_folders(), Path(source).parent.parent]):
        folders += [*inductor.glob("triton/[0-9]*"), inductor.parent / "triton_cache"]
    builds = (cubin for folder in folders for cubin in folder.glob(f"*/{glob.escape(kernel)}.cubin"))
    for cubin in islice(builds, _MOST_BUILDS):
        with suppress(OSError):
            if code in cubin.read_bytes():
                yield cubin.with_suffix(".ttgir").read_text(errors="replace")
