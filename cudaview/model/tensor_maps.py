"""The 128 bytes that describe a tensor to TMA.

NVIDIA calls them opaque. The places of the fields are those that ptxas's code for `tensormap.replace` writes to.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

TENSOR_MAP_BYTES = 128
_MOST_DIMENSIONS = 5
_ELEMENTS = (  # by the number that PTX gives each; later ones are packed, and depend on the chip
    *(("u8", 1), ("u16", 2), ("u32", 4), ("s32", 4), ("u64", 8), ("s64", 8)),
    *(("f16", 2), ("f32", 4), ("f32.ftz", 4), ("f64", 8), ("bf16", 2)),
)


class TensorMap(NamedTuple):
    """A TMA descriptor. Each tuple has the innermost dimension first."""

    address: int
    element: str  # empty if its number is not known
    element_size: int | None
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, of each dimension but the first
    box: tuple[int, ...]  # the elements that one copy moves
    swizzle: int  # in bytes, or 0
    is_plain: bool  # it is not interleaved, and takes every element of its box

    @property
    def box_bytes(self) -> int | None:
        return self.element_size and self.element_size * math.prod(self.box)


def tensor_map(data: bytes) -> TensorMap | None:
    """Decodes a tensor map. None if the bytes cannot be a tensor map."""
    address, flags, *low_strides, high_strides = struct.unpack_from("<QI4II", data)
    rank = (flags >> 4 & 7) + 1
    if rank > _MOST_DIMENSIONS or not any(data):
        return None
    number, swizzle = flags >> 7 & 15, flags >> 13 & 3
    element, element_size = _ELEMENTS[number] if number < len(_ELEMENTS) else ("", None)
    strides = [(low | (high_strides >> 4 * n & 15) << 32) * 16 for n, low in enumerate(low_strides)]
    return TensorMap(
        address,
        element,
        element_size,
        sizes=tuple(size + 1 for size in struct.unpack_from(f"<{rank}I", data, 32)),
        strides=tuple(strides[: rank - 1]),
        box=tuple(side + 1 for side in struct.unpack_from(f"<{rank}B", data, 55)),
        swizzle=16 << swizzle if swizzle else 0,
        is_plain=not (flags >> 11 & 3 or struct.unpack_from("<H", data, 52)[0] & 0x7FFF),
    )
