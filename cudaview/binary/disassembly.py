"""nvdisasm is slow however small its work, so it runs in the background, and once for each module in use."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from cudaview.binary.cubin import Cubin, Function
from cudaview.binary.tools import bundled_tools

SMALL_CUBIN = 1 << 17  # up to here, the whole of one costs no more than a function
PATIENCE = 300  # seconds
_LINE = re.compile(r"(?m)^(?:\.text\.(\S+):|(\S+):$|[ \t]*/\*([0-9a-f]{4,})\*/\s+([^;\n]*);)")
_LABEL = re.compile(r"`\((\.L\w+)\)")
_workers = ThreadPoolExecutor(os.cpu_count() or 2)


class Disassembly(NamedTuple):
    functions: dict[str, list[tuple[int, str]]]  # each instruction's offset or address, and its text
    problem: str = ""


# By the image's bytes: the ranks of a job have the same modules.
_started: dict[tuple[bytes, str], Future[Disassembly]] = {}


def start(cubin: Cubin, wanted: set[Function]) -> dict[Function, Future[Disassembly]]:
    def key(function: Function) -> tuple[bytes, str]:
        return cubin.digest, function.name

    if new := sorted(function for function in wanted if key(function) not in _started):
        whole = len(cubin.image) <= SMALL_CUBIN
        work = _workers.submit(_run, cubin, [] if whole else new)
        _started.update(dict.fromkeys(map(key, cubin.functions if whole else new), work))
    return {function: _started[key(function)] for function in wanted}


def _run(cubin: Cubin, only: list[Function]) -> Disassembly:
    if not (program := shutil.which("nvdisasm", path=os.pathsep.join([*bundled_tools(), os.environ.get("PATH", "")]))):
        return Disassembly({}, "nvdisasm is not on PATH.")
    chosen = ["-fun", ",".join(str(function.number) for function in only)] if only else []
    try:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin.image)
            file.flush()
            argv = [program, "-c", "-ndf", *chosen, file.name]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    except (subprocess.TimeoutExpired, OSError) as error:
        return Disassembly({}, f"nvdisasm could not be run: {error}")
    complaint = done.stderr.decode(errors="replace").strip()[-300:] or "nvdisasm crashed."
    return Disassembly(_functions(done.stdout.decode(errors="replace")), complaint if done.returncode else "")


def _functions(listing: str) -> dict[str, list[tuple[int, str]]]:
    """A branch's label becomes a number, as it is in cuda-gdb."""
    functions: dict[str, list[tuple[int, str]]] = {}
    rows: list[tuple[int, str]] = []
    targets, unplaced = dict[str, str](), list[str]()
    for name, label, offset, text in _LINE.findall(listing):
        if name:
            rows = functions[name] = []
        elif label:
            unplaced.append(label)
        else:
            rows.append((int(offset, 16), " ".join(text.split())))
            targets.update(dict.fromkeys(unplaced, hex(rows[-1][0])))
            unplaced.clear()
    return {
        name: [(at, _LABEL.sub(lambda label: targets.get(label[1], label[0]), text)) for at, text in rows]
        for name, rows in functions.items()
    }
