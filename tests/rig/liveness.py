"""The registers that each instruction reads and writes, according to `nvdisasm -plr`. It judges our own decoding."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.rig import libraries

PREFIXES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}


class Use(NamedTuple):
    function: str
    text: str
    read: frozenset[str]
    written: frozenset[str]


def uses(cubin: Path) -> Iterator[Use]:
    # Triton's nvdisasm is the judge because it is pinned, unlike the one installed with cudaview.
    argv = [libraries.OLDER_TOOLS / "nvdisasm", "-c", "-plr", "-lrm", "narrow", cubin]
    listing = libraries.kept("liveness.txt", [cubin], lambda out: out.write_bytes(subprocess.check_output(argv)))
    function, heading, columns = "", [], {}
    for line in listing.read_text().splitlines():
        code, _, chart = line.partition("// |")
        if "GPR" in chart:
            heading = [chart]
        elif heading and chart:
            heading.append(chart)
            if "#" in chart:
                columns, heading = _columns(heading), []
        elif name := re.match(r"\.text\.(\S+):", code):
            function = name[1]
        elif instruction := re.match(r"\s*/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", code):
            read = frozenset(columns[mark.start()] for mark in re.finditer("[vx]", chart))
            written = frozenset(columns[mark.start()] for mark in re.finditer("[x^]", chart))
            yield Use(function, " ".join(instruction[1].split()), read, written)


def _columns(heading: list[str]) -> dict[int, str]:
    """A register's number is written downwards, under the name of its kind."""
    kinds = [kind.strip() for kind in heading[0].split("|")]
    columns = {}
    for digit in re.finditer(r"\d", heading[-1]):
        at = digit.start()
        number = int("".join(row[at] for row in heading[1:]))
        columns[at] = f"{PREFIXES[kinds[heading[-1].count('|', 0, at)]]}{number}"
    return columns
