"""Finds the elements of an array that stand apart from the rest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST = 8  # elements, below which none can be called unusual
_FAR = 100  # times the spread of the rest


def outliers(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks NaN and Inf, and the rare values that lie far outside the range of all the others."""
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = values.astype(np.float64)
        apart = ~np.isfinite(numbers)
        ordered = np.sort(numbers[~apart])
        if len(ordered) >= _FEWEST:
            rare = max(1, len(ordered) // 100)
            low, high = ordered[rare], ordered[-rare - 1]
            reach = _FAR * ((high - low) or abs(high) or np.inf)
            apart |= (numbers < low - reach) | (numbers > high + reach)
    return apart
