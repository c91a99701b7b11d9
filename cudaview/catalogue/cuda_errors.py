"""The errors of CUDA, cuBLAS, cuDNN and NCCL, from cuda_errors.tsv. A test holds that table against the headers."""

from __future__ import annotations

import csv
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple


class ErrorClass(Enum):
    """What an error is a matter of. The advice follows from it."""

    FAULT = "fault"  # a kernel has crashed, and every later call in its process returns this
    MEMORY = "memory"
    BUILD = "build"
    SETUP = "setup"
    LAUNCH = "launch"
    HARDWARE = "hardware"
    CAPTURE = "capture"  # of a CUDA graph
    CALL = "call"  # the call that returned it was itself wrong
    NETWORK = "network"
    UNCLEAR = "unclear"  # it often only passes on an earlier failure


class CudaError(NamedTuple):
    name: str  # the runtime's, where it has one
    kind: ErrorClass
    number: int | None
    number_before_10_1: int | None  # that release renumbered the runtime's errors, to match the driver's
    driver_name: str
    text: str
    other_texts: tuple[str, ...]  # as older releases and frameworks word it

    @property
    def library(self) -> str:
        """The library that returns this error, or CUDA for the runtime and the driver."""
        return next(
            (name for name in ("cuBLAS", "cuDNN", "NCCL") if self.name.upper().startswith(name.upper())), "CUDA"
        )


@cache
def all_errors() -> tuple[CudaError, ...]:
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        return tuple(map(_from_row, csv.DictReader(file, delimiter="\t", restval="")))


def _from_row(row: dict[str, str]) -> CudaError:
    number, old = (int(row[column]) if row[column] else None for column in ("number", "number_before_10_1"))
    other_texts = tuple(filter(None, row["other_texts"].split("|")))
    return CudaError(row["name"], ErrorClass(row["class"]), number, old, row["driver_name"], row["text"], other_texts)


@cache
def _by_name() -> dict[str, CudaError]:
    return {name: error for error in all_errors() for name in (error.name, error.driver_name) if name}


def error_named(name: str) -> CudaError | None:
    """Looks up either spelling. cuDNN 9 adds details to a status, so those are taken off until the rest is known."""
    while name not in _by_name() and name.startswith("CUDNN_STATUS_"):
        name = name.rpartition("_")[0]
    return _by_name().get(name)


def error_numbered(number: int, library: str = "CUDA") -> CudaError | None:
    return next((error for error in all_errors() if error.number == number and error.library == library), None)


def error_numbered_before_10_1(number: int) -> CudaError | None:
    return next((error for error in all_errors() if error.number_before_10_1 == number), None)
