"""Holds an array against a reference: a .npy file, another array, or itself at the last stop."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cudaview.analysis.values.comparing import MOST_NAMED, Comparer, Mask, region
from cudaview.analysis.values.elements import Values, widened
from cudaview.errors import CommandError
from cudaview.model.arrays import ELEMENTS, LAST_STOP, MOST_BYTES, Array, ArrayRequest, subscripts
from cudaview.model.comparisons import USUAL_TOLERANCES, Comparison, Mismatch, Region, Tolerance
from cudaview.session.commands import arrays
from cudaview.session.commands.memory import KEPT_AT_MOST
from cudaview.session.session import Session
from cudaview.text import size_in_words


class Reference(NamedTuple):
    name: str
    shape: tuple[int, ...]
    read: Callable[[int, int], Awaitable[Values]]  # from a place in row-major order, so many elements
    tolerance: Tolerance


class Compared(NamedTuple):
    comparison: Comparison
    mask: Mask  # the mismatches, in row-major order


def is_file(text: str) -> bool:
    return text.lower().endswith((".npy", ".npz", ".pt"))  # the last two only to be refused by name


async def reference(session: Session, array: Array, text: str) -> Reference:
    """Finds what a user has named. A file is on this machine. An array that has no length takes the file's shape."""
    usual = Tolerance() if text == LAST_STOP else USUAL_TOLERANCES.get(array.element, Tolerance())
    bundled = session.memory.references.get((array.expression, text))
    if text == LAST_STOP and not bundled:
        copy = session.memory.at_last_stop.get(array.expression)
        if not copy or (copy.array.element, copy.array.shape) != (array.element, array.shape):
            kept = f"It is kept from now on, up to {size_in_words(KEPT_AT_MOST)}."
            raise CommandError(f"`{array.expression}` was not open at the last stop. {kept}")
        return Reference(text, array.shape, lambda first, count: arrays.values_in(copy, first, count), usual)
    if bundled or is_file(text):
        stored = _loaded(bundled or session.memory.folder / Path(text).expanduser())
        own = widened(np.zeros(0, ELEMENTS[array.element].dtype), array.element).dtype
        dtype = np.dtype(np.uint8) if stored.dtype == bool else stored.dtype.newbyteorder("<")
        if dtype != own or not (array.is_open_ended or _squeezed(stored.shape) == _squeezed(array.shape)):
            raise _unlike(array, text, f"{stored.dtype.name}{subscripts(stored.shape)}", f" ({own.name} in NumPy)")
        flat = stored.reshape(-1) if stored.flags.c_contiguous else stored.flat

        async def read(first: int, count: int) -> Values:
            return np.asarray(flat[first : first + count], own)

        return Reference(text, stored.shape or (1,) if array.is_open_ended else array.shape, read, usual)
    other = await session.memory.locate_anywhere(ArrayRequest.parse(text))
    shape = other.shape if array.is_open_ended else array.shape
    # A pointer has no shape, and a vector has only a length.
    fits = other.is_open_ended or other.shape in (shape, (replace(array, shape=shape).count,))
    if other.element != array.element or not fits:
        raise _unlike(array, text, other.type)
    if other.is_open_ended and array.is_open_ended:
        raise no_length(array)
    other = other if other.strides else replace(other, shape=shape)
    return Reference(text, shape, lambda first, count: arrays.values(session, other, first, count), usual)


def no_length(array: Array) -> CommandError:
    return CommandError(f"Nothing tells how long `{array.expression}` is. Add a shape, as in: {array.expression} 16x20")


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _unlike(array: Array, name: str, other: str, in_numpy: str = "") -> CommandError:
    own = f"{array.element}[]" if array.is_open_ended else array.type
    return CommandError(f"`{array.expression}` is {own}{in_numpy}, but {name} is {other}.")


def _loaded(path: Path) -> Values:
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, EOFError, OverflowError) as error:
        raise CommandError(
            f"{path} is not a whole .npy file of plain numbers, as numpy.save writes: {error}"
        ) from error
    if stored.nbytes > MOST_BYTES or not stored.size:
        raise CommandError(f"{path} is empty, or more than {size_in_words(MOST_BYTES)}, which is the limit.")
    return np.asarray(stored)


def shaped_like(array: Array, against: Reference) -> Array:
    return replace(array, shape=against.shape, is_open_ended=False)


async def compare(
    session: Session, array: Array, against: Reference, progress: Callable[[float], None] = lambda share: None
) -> Compared:
    comparer = Comparer(array.shape, against.tolerance)
    async for page in arrays.pages(session, array):
        comparer.add(page, await against.read(comparer.done, len(page)))
        progress(comparer.done / array.count)
    return Compared(comparer.result(), comparer.mask)


async def not_finite(session: Session, array: Array) -> tuple[Region, list[Mismatch]]:
    """Finds where an array is NaN or Inf, and the first such elements."""
    if array.is_open_ended:
        raise no_length(array)
    mask, first, done = np.zeros(array.count, bool), list[Mismatch](), 0
    async for page in arrays.pages(session, array):
        bad = mask[done : done + len(page)] = ~np.isfinite(page)
        first += [
            Mismatch(done + at, page[at].item()) for at in np.flatnonzero(bad)[: MOST_NAMED - len(first)].tolist()
        ]
        done += len(page)
    return region(mask, array.shape), first
