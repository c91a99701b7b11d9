"""What the methods of a session give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, field

from cudaview.api.results import Place
from cudaview.errors import CommandError
from cudaview.model.arrays import ELEMENTS, element_named, plain_type

Masked = np.ma.MaskedArray[Any, np.dtype[Any]]
Triple = tuple[int, int, int]


class Stop(Place, frozen=True, kw_only=True):
    """Where the program has stopped. What does not apply is None, or empty."""

    reason: str = field(name="stop")
    block: Triple | None = None
    thread: Triple | None = None
    launch: int | None = None
    rank: int | None = None
    exception: str = ""
    exit_code: int | None = None
    check: str = ""  # of a rewind that has just begun


class Value(Place, frozen=True, kw_only=True):
    """One row of the tree of what made a value."""

    depth: int
    value: float
    how: str
    thread: Triple


class Access(Struct, frozen=True):
    """One load or store of a line, with a row for each lane."""

    array: str
    elements: Masked
    values: Masked


def as_value(value: Any) -> Any:
    """Makes an array of each list of numbers."""
    if isinstance(value, dict):
        return {name: as_value(part) for name, part in value.items()}
    if not isinstance(value, list):
        return value
    parts = [*map(as_value, value)]
    return np.array(parts) if all(isinstance(part, int | float | np.ndarray) for part in parts) else parts


def masked(values: Sequence[Any], declared: str = "") -> Masked:
    """Gives a row for each value, masked where that is None. `declared` is their type in C, if that is known."""
    known = [as_value(value) for value in values if value is not None]
    if not all(isinstance(value, int | float | np.ndarray) for value in known):
        raise CommandError("That is no number. Name one of its members or elements.")
    element = "" if declared.endswith("*") else element_named(plain_type(declared))
    is_small_float = element in ("bfloat16", "fp8_e4m3", "fp8_e5m2")
    rows = np.array(known, "f4" if is_small_float else ELEMENTS[element].dtype if element else None)
    whole: Masked = np.ma.MaskedArray(np.zeros((len(values), *rows.shape[1:]), rows.dtype), True)
    whole[np.array([value is not None for value in values], bool)] = rows
    return whole
