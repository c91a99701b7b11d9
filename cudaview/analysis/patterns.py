"""What the values of many lanes have in common, and which stand apart."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from cudaview.model.numbers import number_in
from cudaview.model.program import Variable
from cudaview.text import counted

_FAR = 64  # times the spread of the middle half
_BARS = "▁▂▃▄▅▆▇█"
_LEVEL_BAR = "▄"  # for values that are all equal
_FEW = 4  # distinct values, which are counted and not given as a range
_LONGEST_VALUE = 24


def outliers(numbers: Mapping[int, float], least_spread: float = 0) -> list[int]:
    """The keys of the few numbers that lie far from the rest. Where the rest are equal, any other value is far."""
    ordered = sorted(number for number in numbers.values() if math.isfinite(number))
    if len(ordered) < 4:
        return []
    low, high = ordered[len(ordered) // 4], ordered[-1 - len(ordered) // 4]
    reach = _FAR * max(high - low, least_spread)
    apart = [
        key for key, number in numbers.items() if math.isfinite(number) and not low - reach <= number <= high + reach
    ]
    return apart if len(apart) <= max(1, len(ordered) // 8) else []


class Pattern(NamedTuple):
    """A summary of many values. Its mappings have the keys that the values had, which are mostly lanes."""

    words: str
    marks: Mapping[int, str]  # outlier, NaN or Inf
    sparkline: Mapping[int, str]


def pattern(values: Mapping[int, Variable]) -> Pattern:
    """Sums up the values that could be read."""
    texts = {key: value.value for key, value in values.items() if not value.error and not value.value.startswith("<")}
    numbers = {key: number for key, text in texts.items() if (number := number_in(text)) is not None}
    marks = _marks(numbers)
    usual_texts = {key: text for key, text in texts.items() if key not in marks}
    usual_numbers = {key: number for key, number in numbers.items() if key not in marks}
    phrases = [_describe(usual_texts, usual_numbers)] if usual_texts else []
    for mark, count in Counter(marks.values()).items():
        phrases.append(counted(count, mark) if mark == "outlier" else f"{count} {mark}")
    words = ", ".join(filter(None, phrases)) or "no values"
    return Pattern(words, marks, _sparkline(usual_numbers) | dict.fromkeys(marks, "!"))


def _marks(numbers: Mapping[int, float]) -> dict[int, str]:
    marks = dict.fromkeys(outliers(numbers), "outlier")
    for key, number in numbers.items():
        if not math.isfinite(number):
            marks[key] = "NaN" if math.isnan(number) else "Inf"
    return marks


def _sparkline(numbers: Mapping[int, float]) -> dict[int, str]:
    # Everything is halved, since the distance between two floats can overflow.
    low, high = min(numbers.values(), default=0) / 2, max(numbers.values(), default=0) / 2
    if high == low:
        return dict.fromkeys(numbers, _LEVEL_BAR)
    tallest = len(_BARS) - 1
    return {key: _BARS[round((number / 2 - low) / (high - low) * tallest)] for key, number in numbers.items()}


def _describe(texts: Mapping[int, str], numbers: Mapping[int, float]) -> str:
    distinct = set(texts.values())
    if len(distinct) == 1:
        text = distinct.pop()[:_LONGEST_VALUE]
        return f"uniform {text}" if len(texts) > 1 else text
    if len(numbers) < len(texts):
        return f"{len(distinct)} values"
    whole = all(isinstance(number, int) for number in numbers.values())
    stride = _stride(numbers, tolerance=0 if whole else 1e-4)
    if stride is not None:
        return f"stride {stride:+.6g}"
    if len(distinct) <= _FEW:
        return f"{len(distinct)} values"
    low, high = min(numbers.values()), max(numbers.values())
    if whole and all(text.startswith(("0x", "(")) for text in distinct):  # pointers
        return f"{int(low):#x} to {int(high):#x}"
    return f"{low:.6g} to {high:.6g}"


def _stride(numbers: Mapping[int, float], tolerance: float) -> float | None:
    """The step from each lane to the next, if three or more lanes agree on it."""
    slopes = [(numbers[after] - numbers[before]) / (after - before) for before, after in pairwise(sorted(numbers))]
    if len(slopes) >= 2 and all(math.isclose(slope, slopes[0], rel_tol=tolerance) for slope in slopes):
        return slopes[0]
    return None
