"""The commands of `session.kept`: what the screen wants back the next time that this program is debugged."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MOST_HISTORY = 500  # lines for each prompt


class Kept:
    """It can be asked as soon as the session exists. With --fresh it starts empty, and nothing is saved."""

    def __init__(self) -> None:
        self._layout: dict[str, Any] = {}
        self._history: dict[str, list[str]] = {}

    @property
    def layout(self) -> dict[str, Any]:
        """What `keep_layout` was last given. It comes from a file, so the screen must check it."""
        return dict(self._layout)

    def keep_layout(self, layout: Mapping[str, Any]) -> None:
        """Takes anything that JSON can hold. It is cheap enough to call at every change."""
        self._layout = dict(layout)

    def history(self, prompt: str) -> list[str]:
        """The lines that were typed at a prompt, oldest first."""
        return list(self._history.get(prompt, ()))

    def remember(self, prompt: str, line: str) -> None:
        earlier = [typed for typed in self.history(prompt) if typed != line]
        self._history[prompt] = [*earlier, line][-MOST_HISTORY:]
