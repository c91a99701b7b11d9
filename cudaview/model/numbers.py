"""The numbers in what cuda-gdb prints."""

from __future__ import annotations

import math
import re

_NUMBER = re.compile(
    r"""(?:\([^()]*(?:\([^()]*\)[^()]*)*\)\s)?  # a cast, or a mark such as (cached)
    (?:(?P<hex>[-+]?0x[0-9a-f]+)|(?P<whole>[-+]?\d{1,40})|(?P<real>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\.?inf))
    |(?P<nan>-?\.?nan(?:\(\w*\))?)|(?P<truth>true|false))
    (?:\s['"<].*)?  # the character, string or symbol that it stands for""",
    re.VERBOSE | re.IGNORECASE,
)


def number_in(text: str) -> int | float | None:
    match = _NUMBER.fullmatch(text.strip()) if len(text) < 1000 else None
    if not match:
        return None
    if match["real"]:
        return float(match["real"].lower().replace(".inf", "inf"))
    if match["hex"] or match["whole"]:
        return int(match["hex"], 16) if match["hex"] else int(match["whole"])
    return math.nan if match["nan"] else int(match["truth"].lower() == "true")


def elements_in(text: str) -> list[str]:
    """Splits a flat array or struct into its elements. Any other value is its own one element."""
    if not (inner := re.fullmatch(r"\{([^{}]*)\}", text.strip())):
        return [text]
    parts = (re.fullmatch(r"(?:\w+ = )?(.*?)(?: <repeats (\d+) times>)?", part.strip()) for part in inner[1].split(","))
    return [part[1] for part in parts if part for _ in range(int(part[2] or 1))]
