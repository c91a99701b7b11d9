"""An array held against a reference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Number = int | float


class Tolerance(NamedTuple):
    """An element is close if |value - reference| <= atol + rtol * |reference|."""

    rtol: float = 0
    atol: float = 0


# Those of torch.testing.assert_close. Any other type must be equal.
USUAL_TOLERANCES = {
    "half": Tolerance(1e-3, 1e-5),
    "bfloat16": Tolerance(1.6e-2, 1e-5),
    "float": Tolerance(1.3e-6, 1e-5),
    "double": Tolerance(1e-7, 1e-7),
}


class Mismatch(NamedTuple):
    position: int  # in row-major order
    value: Number
    reference: Number | None = None


class Error(NamedTuple):
    size: Number
    position: int


@dataclass(frozen=True)
class Along:
    """The indices of one axis that have a mismatch, where not all have."""

    axis: int
    indices: tuple[int, ...] | range
    count: int  # `indices` has only the first of very many
    tiles: tuple[int, ...] = ()  # the sizes of tile for which they are just the last one


@dataclass(frozen=True)
class Region:
    """Where some elements of an array lie."""

    count: int
    along: tuple[Along, ...] = ()
    is_full: bool = False  # every element that has those indices is among them
    triangle: Literal["", "above", "below"] = ""  # they all lie on that side of the diagonal


@dataclass(frozen=True)
class Comparison:
    tolerance: Tolerance
    region: Region
    first: tuple[Mismatch, ...] = ()
    absolute: Error | None = None  # the largest, among the elements that are finite in both
    relative: Error | None = None
    not_finite: int = 0  # mismatches that are NaN or Inf
    shared_nans: int = 0  # elements that are NaN in both, and count as equal
    constant: Number | None = None  # the one value of every mismatch
    factor: float | None = None  # that takes the reference to every mismatch
    rounding: str = ""  # the finest type within whose rounding every mismatch lies
