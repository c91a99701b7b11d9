"""The driver's Xid numbers, from xids.tsv. Their classes follow the actions in NVIDIA's Xid catalogue."""

from __future__ import annotations

import csv
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple


class XidClass(Enum):
    KERNEL = "kernel"  # restart the program, and look for a bug in it
    ENGINE = "engine"  # restart the program, which may be blameless
    HARDWARE = "hardware"
    DRIVER = "driver"  # reset the GPU
    NOTE = "note"  # nothing needs doing
    UNKNOWN = "unknown"


class Xid(NamedTuple):
    kind: XidClass
    meaning: str


@cache
def _table() -> dict[int, Xid]:
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return {int(code): Xid(XidClass(row["class"]), row["meaning"]) for row in rows for code in row["numbers"].split()}


def xid(code: int) -> Xid:
    return _table().get(code, Xid(XidClass.UNKNOWN, "an error"))
