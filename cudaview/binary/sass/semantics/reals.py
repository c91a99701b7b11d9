"""Floating-point formats, as arrays of bits and as doubles, which hold every narrower number exactly."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cudaview.binary.sass.semantics.evaluation import Lanes, as_floats
from cudaview.model.reals import SMALL_FLOATS

Reals = NDArray[np.float64]

_FP8 = {"E4M3": "fp8_e4m3", "E5M2": "fp8_e5m2"}
_TOWARDS = {"RM": -np.inf, "RP": np.inf, "RZ": 0.0}
LEAST_NORMAL = 2.0**-126  # of a float
_BELOW_A_FLOAT = np.uint64((1 << 28) - 1)  # of a double's bits


@cache
def _fp8_values(kind: str) -> Reals:
    return np.array([SMALL_FLOATS[_FP8[kind]].value(bits) for bits in range(256)])


def bytes_of(kind: str) -> int:
    return 1 if kind in _FP8 else int(kind.lstrip("BFTSU")) // 8


def decode(bits: Lanes, kind: str) -> Reals:
    """Reads the low bits. `kind` is as SASS has it: F16, BF16, TF32, F32, F64, E4M3, E5M2, or an integer's, as S32."""
    if kind == "F32":
        return as_floats(bits).astype(np.float64)
    if kind in ("BF16", "TF32"):
        return as_floats(bits << np.uint64(16) if kind == "BF16" else bits & np.uint64(0xFFFFE000)).astype(np.float64)
    if kind in _FP8:
        return _fp8_values(kind)[bits.astype(np.uint8)]
    size = int(kind[1:]) // 8
    return bits.astype(f"u{size}").view({"F": "f", "S": "i", "U": "u"}[kind[0]] + str(size)).astype(np.float64)


def encode(values: Reals, kind: str, modifiers: Collection[str] = ()) -> Lanes:
    """Rounds to the nearest, unless a modifier gives a direction. Eight bits saturate."""
    if kind in _FP8:
        return _to_fp8(values, kind)
    if kind in ("BF16", "TF32"):
        spare = 16 if kind == "BF16" else 13
        bits = _rounded_to_odd(values)
        if "RZ" not in modifiers:
            bits = np.where(np.isnan(values), np.uint64(0x7FFF0000), bits) + (1 << spare - 1) - 1 + (bits >> spare & 1)
        return bits >> np.uint64(spare) << np.uint64(0 if kind == "BF16" else spare)
    size = int(kind[1:]) // 8
    rounded = values.astype(f"f{size}")
    for towards in (_TOWARDS[modifier] for modifier in modifiers if modifier in _TOWARDS):
        overshot = (rounded != values) & ((rounded < values) == (values < towards))
        rounded = np.where(overshot, np.nextafter(rounded, rounded.dtype.type(towards)), rounded)
    bits = rounded.view(f"u{size}").astype(np.uint64)
    if size < 8 and (are_nans := rounded != rounded).any():  # a GPU has one NaN of each of these sizes
        bits[are_nans] = (1 << 8 * size - 1) - 1
    return bits


def _rounded_to_odd(values: Reals) -> Lanes:
    """Gives a float whose last bit says whether anything was lost, so that it can be rounded again without error."""
    bits = encode(values, "F32", ("RZ",))
    return np.asarray(bits | ((as_floats(bits) != values) & np.isfinite(values)).astype(np.uint64))


def _to_fp8(values: Reals, kind: str) -> Lanes:
    table, size = _fp8_values(kind)[:128], np.abs(values)
    finite = table[np.isfinite(table)]
    middles = (finite[1:] + finite[:-1]) / 2
    below, above = np.searchsorted(middles, size, "left"), np.searchsorted(middles, size, "right")
    codes = np.where(np.isnan(values), 0x7F, np.where(below % 2, above, below) | np.signbit(values) << 7)
    return codes.astype(np.uint64)


def flushed(values: Reals) -> Reals:
    """Turns the numbers that are too small for a normal float into zeros."""
    return np.where(np.abs(values) < LEAST_NORMAL, values * 0, values)


def sum_to_odd(left: Reals, right: Reals) -> Reals:
    """Adds so that a second rounding, to a narrower type or in any direction, gives what one rounding would."""
    total = left + right
    if (total.view(np.uint64) & _BELOW_A_FLOAT).all():  # so none is a narrower number, or halfway between two
        return total
    part = total - left
    lost = (left - (total - part)) + (right - part)
    if not lost.any():
        return total
    is_even = (total.view(np.uint64) & np.uint64(1) == 0) & (np.abs(lost) > 0)
    return np.where(is_even, np.nextafter(total, lost * np.inf), total)


def fused(left: Reals, right: Reals, addend: Reals) -> Reals:
    """Multiplies and adds doubles with next to no rounding between, by keeping the product in two parts."""

    def halves(value: Reals) -> tuple[Reals, Reals]:
        scaled = value * (2.0**27 + 1)
        upper = scaled - (scaled - value)
        return upper, value - upper

    (a, b), (c, d), product = halves(left), halves(right), left * right
    total = product + addend
    part = total - product
    lost = (product - (total - part)) + (addend - part) + (((a * c - product) + a * d + b * c) + b * d)
    return np.where(np.isfinite(lost) & (lost != 0), total + lost, total)
