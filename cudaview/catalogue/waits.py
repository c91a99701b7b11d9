"""The calls in which a host's thread waits, from waits.tsv. Of two rows that match, the earlier counts."""

from __future__ import annotations

import csv
import re
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple


class WaitsFor(Enum):
    PEERS = "peers"
    WORKER = "worker"  # a process of its own
    GPU = "gpu"  # which may be in a collective
    BACKWARD = "backward"  # it computes there too
    IDLE = "idle"  # work, or another thread


class WaitRow(NamedTuple):
    kind: WaitsFor
    source: str  # `python` is matched with FILE:FUNCTION, `native` with a function or a library, and `line` with code
    pattern: re.Pattern[str]
    name: str  # empty if it goes by the function's own


@cache
def wait_rows() -> list[WaitRow]:
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    return [WaitRow(WaitsFor(kind), source, re.compile(pattern), name) for kind, source, pattern, name in rows]


def waiting_call_in(code: str) -> str:
    """Gives the part of a line of Python that may wait."""
    matches = (row.pattern.search(code.partition("#")[0]) for row in wait_rows() if row.source == "line")
    return next((match[0] for match in matches if match), "")
