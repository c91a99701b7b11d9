"""The elements of an array, as NumPy can hold them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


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
