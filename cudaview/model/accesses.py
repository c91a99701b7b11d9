"""A bad access to memory, in the terms of the kernel's arguments."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct


class AccessCause(Enum):
    INDEX_OVERFLOW = "index-overflow"
    INDEX_LOADED = "index-loaded"
    INDEX_COMPUTED = "index-computed"
    NULL_POINTER = "null-pointer"
    BAD_POINTER = "bad-pointer"
    MISALIGNED = "misaligned"


class Access(Struct, frozen=True, kw_only=True):
    """What one lane read or wrote. Whatever is not known is None, or empty."""

    argument: int | None = None  # its position; for a field of a struct, the struct's
    name: str = ""
    offset: int | None = None  # signed bytes from the pointer
    element: int | None = None  # the same in the pointer's own type, rounded down
    size: int
    writes: bool


class IndexFrom(Struct, frozen=True, kw_only=True):
    """The load that gave a bad index, or a bad pointer."""

    argument: int
    name: str = ""
    element: int | None = None
