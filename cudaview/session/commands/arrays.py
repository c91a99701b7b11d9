"""Arrays in NumPy, read a page at a time."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudaview.errors import CommandError
from cudaview.machine.local import private
from cudaview.model.arrays import ELEMENTS, Array, Extremes
from cudaview.session.session import Session

PAGE = 1024  # elements
Values = NDArray[Any]


async def values(session: Session, array: Array, first: int, count: int) -> Values:
    raw = np.frombuffer(
        await session.values.read_array(array, first, min(count, array.count - first)), ELEMENTS[array.element].dtype
    )
    return widened(raw, array.element)


def widened(raw: Values, element: str) -> Values:
    """Turns the floating-point types that NumPy lacks into float32. Any other stays as it is."""
    if element == "bfloat16":  # the top half of a float
        return np.asarray(raw.astype("<u4") << 16).view("<f4")
    if element == "fp8_e5m2":  # the top half of a half
        return np.asarray(raw.astype("<u2") << 8).view("<f2").astype("<f4")
    if element != "fp8_e4m3":
        return raw
    # With its bits moved to their places in a half, the number is too small by the difference of the two biases.
    sign, magnitude = raw.astype("<u2") & 0x80, raw.astype("<u2") & 0x7F
    numbers = (sign << 8 | magnitude << 7).astype("<u2").view("<f2").astype("<f4") * 2 ** (15 - 7)
    return np.where(magnitude == 0x7F, np.float32("nan"), numbers)


async def pages(session: Session, array: Array) -> AsyncIterator[Values]:
    for first in range(0, array.count, 8 * PAGE):
        yield await values(session, array, first, 8 * PAGE)


def include(extremes: Extremes, page: Values) -> None:
    finite = page[np.isfinite(page)]
    nans = int(np.isnan(page).sum())
    extremes.seen, extremes.nans = extremes.seen + len(page), extremes.nans + nans
    extremes.infinities += len(page) - len(finite) - nans
    if len(finite):
        low, high = finite.min().item(), finite.max().item()
        extremes.low = low if extremes.low is None else min(low, extremes.low)
        extremes.high = high if extremes.high is None else max(high, extremes.high)


async def save(session: Session, array: Array, path: Path, progress: Callable[[int], None] = lambda done: None) -> None:
    """As .npy, on this machine. The file appears only once it is whole."""
    partial, done = path.with_name(f"{path.name}.{os.getpid()}.part"), 0
    try:
        with open(partial, "wb", opener=private) as file:
            async for page in pages(session, array):
                if not done:
                    header = {"descr": page.dtype.str, "fortran_order": False, "shape": array.shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(page.tobytes())
                progress(done := done + len(page))
        partial.replace(path)
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()
