"""Fills in a recipe's `${name}`. `$${name}` stands for itself, less one `$`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from cudaview.yamlfile import Document, Trail, suggestion

LONGEST_VALUE = 1 << 20  # characters that variables may add to one value
_VARIABLE = re.compile(r"\$(?P<escaped>\$?)\{(?P<name>[^{}]*)\}")


class Variables:
    """The variables that one part of a recipe can see. Each is text, a list, or None if it must be given a value."""

    def __init__(self, document: Document, values: Mapping[str, Any], used: set[str] | None = None) -> None:
        self._document, self._values = document, values
        self.used = set[str]() if used is None else used  # shared with every loop inside

    def in_loop(self, counters: Mapping[str, str]) -> Variables:
        return Variables(self._document, {**self._values, **counters}, self.used)

    def fill(self, value: Any, trail: Trail) -> Any:
        """Fills in a value of the recipe, and all that is inside it."""
        if isinstance(value, dict):
            return {key: self.fill(part, (*trail, key)) for key, part in value.items()}
        if isinstance(value, list):
            return [self.fill(part, (*trail, index)) for index, part in enumerate(value)]
        if value is None or "${" not in value:
            return value
        whole = _VARIABLE.fullmatch(value)
        if whole and not whole["escaped"]:  # only then may it be a list
            return self._look_up(whole["name"], trail)
        return self._fill_text(value, trail)

    def _fill_text(self, text: str, trail: Trail) -> str:
        room = LONGEST_VALUE

        def replacement(match: re.Match[str]) -> str:
            nonlocal room
            piece = match[0].removeprefix("$") if match["escaped"] else self._look_up(match["name"], trail)
            if not isinstance(piece, str):
                raise self._document.error(trail, f"`{match['name']}` is a list, so it must be the whole value")
            room -= len(piece)
            if room < 0:
                raise self._document.error(trail, f"this grows past {LONGEST_VALUE:,} characters, which is the limit")
            return piece

        return _VARIABLE.sub(replacement, text)

    def _look_up(self, name: str, trail: Trail) -> Any:
        self.used.add(name)
        if name not in self._values:
            advice = suggestion(name, self._values) if self._values else "Declare it under `vars`."
            raise self._document.error(trail, f"unknown variable `{name}`. {advice}")
        if self._values[name] is None:
            raise self._document.error(trail, f"`{name}` has no value. Give it one: --set {name}=VALUE")
        return self._values[name]
