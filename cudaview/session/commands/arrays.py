"""Arrays in NumPy, read a page at a time."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import numpy as np

from cudaview.analysis.values.elements import Values, widened
from cudaview.errors import CommandError
from cudaview.machine.local import private
from cudaview.model.arrays import ELEMENTS, Array, Extremes
from cudaview.session.commands.memory import Copy
from cudaview.session.session import Session

PAGE = 1 << 20  # elements
_WIDEST_GAP = 1 << 12  # bytes between two elements that are read together


async def values(session: Session, array: Array, first: int, count: int) -> Values:
    """Gives elements by their places in row-major order."""
    return await _gathered(array, first, count, lambda offset, size: session.memory.read(array, offset, size))


async def values_in(copy: Copy, first: int, count: int) -> Values:
    async def read(offset: int, size: int) -> bytes:
        return copy.data[offset : offset + size]

    return await _gathered(copy.array, first, count, read)


async def _gathered(array: Array, first: int, count: int, read: Callable[[int, int], Awaitable[bytes]]) -> Values:
    count, size, dtype = min(count, array.count - first), array.item_size, ELEMENTS[array.element].dtype
    if not array.strides:
        return widened(np.frombuffer(await read(first * size, count * size), dtype), array.element)
    indices = np.unravel_index(np.arange(first, first + count), array.shape)
    offsets, order = np.unique(sum(map(np.multiply, indices, array.strides)), return_inverse=True)
    runs = []
    for run in np.split(offsets, np.flatnonzero(np.diff(offsets) * size > _WIDEST_GAP) + 1):
        start, end = int(run[0]), int(run[-1]) + 1
        runs.append(np.frombuffer(await read(start * size, (end - start) * size), dtype)[run - start])
    return widened(np.concatenate(runs)[order], array.element)


async def pages(session: Session, array: Array) -> AsyncIterator[Values]:
    """Gives all the elements. Each page is being read while the one before it is used."""
    moves, coming = session.moves, asyncio.ensure_future(values(session, array, 0, PAGE))
    try:
        for first in range(PAGE, array.count + PAGE, PAGE):
            page = await coming
            if moves != session.moves:
                raise CommandError("The program has moved, so the reading has ended.")
            if first < array.count:
                coming = asyncio.ensure_future(values(session, array, first, PAGE))
                await asyncio.sleep(0)
            yield page
    finally:
        coming.cancel()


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
