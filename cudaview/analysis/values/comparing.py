"""Compares an array with a reference a page at a time, and finds what its mismatches have in common."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from cudaview.analysis.values.elements import Values
from cudaview.model.comparisons import Along, Comparison, Error, Mismatch, Number, Region, Tolerance

Mask = NDArray[np.bool_]

MOST_NAMED = 5
_MOST_INDICES = 4096
_FEWEST_FOR_A_PATTERN = 4
_TILES = (8, 16, 32, 64, 128, 256)
_AT_ONCE = 1 << 16  # elements, so that what is worked out of them stays in the cache
# One unit in the last place, at most, as a share of the number.
_ROUNDINGS = {"float": 2.0**-23, "half or TF32": 2.0**-10, "bfloat16": 2.0**-7}


class Comparer:
    def __init__(self, shape: tuple[int, ...], tolerance: Tolerance) -> None:
        self.mask: Mask = np.zeros(math.prod(shape), bool)  # the mismatches so far
        self.done = 0
        self._shape, self._tolerance = shape, tolerance
        self._first: list[Mismatch] = []
        self._absolute: Error | None = None
        self._relative: Error | None = None
        self._not_finite = self._shared_nans = 0
        self._values: set[Number] = set()  # the extremes of the mismatches
        self._ratios: set[float] = set()  # and those of their ratios to the reference

    def add(self, values: Values, reference: Values) -> None:
        """Takes the next elements in row-major order."""
        with np.errstate(all="ignore"):
            for first in range(0, len(values), _AT_ONCE):
                ours, theirs = values[first : first + _AT_ONCE], reference[first : first + _AT_ONCE]
                if (unequal := ours != theirs).any():
                    self._add_unequal(ours, theirs, unequal)
                self.done += len(ours)

    def _add_unequal(self, values: Values, reference: Values, unequal: Mask) -> None:
        if values.dtype.kind == "f":
            kind = np.result_type(values, np.float32)
            ours, theirs = values.astype(kind, copy=False), reference.astype(kind, copy=False)
            error, size = np.abs(ours - theirs), np.abs(theirs)
        else:  # in floating point, large integers would seem equal
            error = np.maximum(values, reference).astype(np.uint64) - np.minimum(values, reference).astype(np.uint64)
            size = np.abs(reference.astype(np.float64))
        wrong = error > self._tolerance.atol + self._tolerance.rtol * size
        if (odd := ~np.isfinite(error)).any():
            are_nans = np.isnan(values) & np.isnan(reference)
            self._shared_nans += int(are_nans.sum())
            wrong, error = np.where(odd, unequal & ~are_nans, wrong), np.where(odd, 0, error)
        self._absolute = self._larger(self._absolute, error)
        self._relative = self._larger(self._relative, np.divide(error, size, np.zeros_like(size), where=size > 0))
        if wrong.any():
            self.mask[self.done : self.done + len(wrong)] = wrong
            self._add_wrong(values[wrong], reference[wrong], np.flatnonzero(wrong))

    def _larger(self, before: Error | None, errors: Values) -> Error | None:
        at = int(errors.argmax())
        return Error(errors[at].item(), self.done + at) if errors[at] > (before.size if before else 0) else before

    def _add_wrong(self, values: Values, reference: Values, positions: NDArray[np.intp]) -> None:
        for number, at in enumerate(positions[: MOST_NAMED - len(self._first)].tolist()):
            self._first.append(Mismatch(self.done + at, values[number].item(), reference[number].item()))
        self._not_finite += int((~np.isfinite(values)).sum())
        ratios = values.astype(np.float64) / reference
        self._values |= {values.min().item(), values.max().item()}
        self._ratios |= {ratios.min().item(), ratios.max().item()}

    def result(self) -> Comparison:
        where, ratios = region(self.mask, self._shape), sorted(self._ratios)
        are_many, are_finite = where.count >= _FEWEST_FOR_A_PATTERN, ratios and all(map(math.isfinite, ratios))
        worst = max(abs(ratio - 1) for ratio in ratios) if are_finite else math.inf
        is_real = bool(self._first) and isinstance(self._first[0].value, float)
        rounding = next((name for name, unit in _ROUNDINGS.items() if worst <= unit and is_real), "")
        constant = next(iter(self._values)) if are_many and len(self._values) == 1 and not self._not_finite else None
        is_scaled = are_many and are_finite and math.isclose(ratios[0], ratios[-1], rel_tol=1e-3 * min(worst, 1))
        return Comparison(
            self._tolerance,
            where,
            tuple(self._first),
            self._absolute,
            self._relative,
            self._not_finite,
            self._shared_nans,
            constant,
            ratios[0] if is_scaled and constant is None and not rounding else None,
            rounding,
        )


def region(mask: Mask, shape: tuple[int, ...]) -> Region:
    """Describes where a mask, which is in row-major order, is true."""
    count, cube = int(np.count_nonzero(mask)), mask.reshape(shape)
    if count in (0, mask.size):
        return Region(count, is_full=bool(count))
    axes = range(len(shape))
    used = [np.flatnonzero(cube.any(tuple(other for other in axes if other != axis))) for axis in axes]
    is_full = math.prod(map(len, used)) == count
    if not is_full and len(shape) > 1 and count >= _FEWEST_FOR_A_PATTERN:
        plane = cube.any(tuple(axes)[:-2])
        for side, inside in (("above", np.triu(plane, 1)), ("below", np.tril(plane, -1))):
            # A few that lie there by chance are no triangle.
            if np.array_equal(inside, plane) and 4 * np.count_nonzero(plane) >= min(plane.shape) ** 2:
                return Region(count, triangle="above" if side == "above" else "below")
    along = (_along(axis, indices, shape[axis]) for axis, indices in enumerate(used) if len(indices) < shape[axis])
    return Region(count, tuple(along), is_full)


def _along(axis: int, indices: NDArray[np.intp], size: int) -> Along:
    first, last, steps = int(indices[0]), int(indices[-1]), np.diff(indices)
    step = int(steps[0]) if len(steps) else 1
    if (steps != step).any():
        return Along(axis, tuple(indices[:_MOST_INDICES].tolist()), len(indices))
    is_tail = step == 1 and last == size - 1 and first
    tiles = [tile for tile in _TILES if is_tail and first % tile == 0 and size - first <= tile]
    return Along(axis, range(first, last + 1, step), len(indices), tuple(tiles))


def shrunk(mask: Mask, row_length: int, rows: int, columns: int) -> list[list[int]]:
    """Maps a mask with a cell for so many rows and columns: 0 if none of them is true, 2 if all are, or else 1."""
    spare = -len(mask) % row_length

    def reduced(how: np.ufunc, padding: bool) -> Mask:
        plane = (np.append(mask, [padding] * spare) if spare else mask).reshape(-1, row_length)
        bands = np.array([how.reduce(plane[first : first + rows]) for first in range(0, len(plane), rows)])
        return np.asarray(how.reduceat(bands, np.arange(0, row_length, columns), axis=1))

    cells: list[list[int]] = (reduced(np.logical_or, False) * (1 + reduced(np.logical_and, True))).tolist()
    return cells
