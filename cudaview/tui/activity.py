"""Keeps count of how long the user has been waiting, so that slow work shows that it is working."""

from __future__ import annotations

import time
from typing import NamedTuple

_UNNOTICED = 0.4  # seconds
_SPINNER, _TURNS_A_SECOND = "◐◓◑◒", 4


class Sign(NamedTuple):
    """What the header says of the work that is under way."""

    doing: str = ""
    spinner: str = ""
    seconds: int = 0


class Activity:
    def __init__(self) -> None:
        self.sign = Sign()
        self._since: float | None = None

    def note(self, doing: str) -> bool:
        """Takes what is being done now, if anything, and says whether the sign has changed."""
        now, before = time.monotonic(), self.sign
        if not doing:
            self._since = None
        elif self._since is None:
            self._since = now
        elapsed = 0 if self._since is None else now - self._since
        spinner = _SPINNER[int(elapsed * _TURNS_A_SECOND) % len(_SPINNER)]
        self.sign = Sign(doing, spinner, int(elapsed)) if elapsed >= _UNNOTICED else Sign()
        return self.sign != before

    def start_again(self) -> None:
        self.sign, self._since = Sign(), None
