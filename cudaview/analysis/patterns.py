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


def outliers(numbers: Mapping[int, float], least_spread: float = 0) -> list[int]:
    """A few that lie far from all the rest. Where the rest are equal, any other value is far."""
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
    words: str
    marks: Mapping[int, str]  # outlier, NaN or Inf
    sparkline: Mapping[int, str]


def pattern(values: Mapping[int, Variable]) -> Pattern:
    texts = {key: one.value for key, one in values.items() if not one.error and not one.value.startswith("<")}
    numbers = {key: number for key, text in texts.items() if (number := number_in(text)) is not None}
    marks = dict.fromkeys(outliers(numbers), "outlier")
    marks |= {
        key: "NaN" if math.isnan(number) else "Inf" for key, number in numbers.items() if not math.isfinite(number)
    }
    usual = {key: number for key, number in numbers.items() if key not in marks}
    words = _described({key: text for key, text in texts.items() if key not in marks}, usual)
    odd = [
        counted(count, mark) if mark == "outlier" else f"{count} {mark}"
        for mark, count in Counter(marks.values()).items()
    ]
    low, high = min(usual.values(), default=0), max(usual.values(), default=0)
    bars = {
        key: _BARS[round(7 * (number / 2 - low / 2) / (high / 2 - low / 2)) if high / 2 > low / 2 else 3]
        for key, number in usual.items()
    }
    return Pattern(", ".join(filter(None, [words, *odd])) or "no values", marks, bars | dict.fromkeys(marks, "!"))


def _described(texts: Mapping[int, str], numbers: Mapping[int, float]) -> str:
    distinct = Counter(texts.values())
    if len(distinct) <= 1:
        return "".join(f"uniform {text[:24]}" if len(texts) > 1 else text[:24] for text in distinct)
    if len(numbers) == len(texts) > 2:
        slopes = [(numbers[b] - numbers[a]) / (b - a) for a, b in pairwise(sorted(numbers))]
        rounding = 0 if all(isinstance(number, int) for number in numbers.values()) else 1e-4
        if all(math.isclose(slope, slopes[0], rel_tol=rounding) for slope in slopes):
            return f"stride {slopes[0]:+.6g}"
    if len(distinct) <= 4 or len(numbers) < len(texts):
        return f"{len(distinct)} values"
    show = (
        hex
        if all(text.startswith(("0x", "(")) and isinstance(numbers[key], int) for key, text in texts.items())
        else "{:.6g}".format
    )
    return f"{show(min(numbers.values()))} to {show(max(numbers.values()))}"  # type: ignore[arg-type]
