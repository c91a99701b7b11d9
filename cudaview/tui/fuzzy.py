"""Finds names by some of their letters, the best match first."""

from __future__ import annotations

import re
from typing import NamedTuple

_WHOLE, _START, _WORD, _INSIDE, _DETAIL, _SCATTERED = range(6)


class Match(NamedTuple):
    """How well a name fits what was typed. The lower one is the better."""

    tier: int
    spread: int  # characters from the first that matched to the last


class Query:
    """Words that must all match, in any order and in either case."""

    def __init__(self, text: str) -> None:
        self._words = [(word, _in_order(word)) for word in text.lower().split()]

    def match(self, name: str, detail: str = "") -> Match | None:
        """Matches typed words. Their letters may be scattered in the name, but must be together in the detail."""
        name, worst, spread = name.lower(), _WHOLE, 0
        for word, in_order in self._words:
            if word in name:
                tier, width = _tier(word, name), len(word)
            elif word in f"{detail.lower()}/{name}":
                tier, width = _DETAIL, len(word)
            elif letters := in_order.match(name):
                tier, width = _SCATTERED, letters.end() - letters.start(1)
            else:
                return None
            worst, spread = max(worst, tier), spread + width
        return Match(worst, spread)

    def positions(self, name: str) -> set[int]:
        """The characters of a name that matched."""
        name, found = name.lower(), set[int]()
        for word, in_order in self._words:
            if (start := name.find(word)) >= 0:
                found.update(range(start, start + len(word)))
            elif letters := in_order.match(name):
                found.update(letters.start(group) for group in range(1, len(word) + 1))
        return found


def _in_order(word: str) -> re.Pattern[str]:
    # Each step skips only what cannot match, so no name makes it slow.
    return re.compile("".join(f"[^{letter}]*({letter})" for letter in map(re.escape, word)))


def _tier(word: str, name: str) -> int:
    if name.startswith(word):
        return _WHOLE if word == name.partition("(")[0] else _START
    return _INSIDE if name[name.index(word) - 1].isalnum() else _WORD
