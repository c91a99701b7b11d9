"""A list that narrows as the user types: of commands, or of files, functions and kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from textual.geometry import Size

from cudaview.tui import glyphs
from cudaview.tui.dialogs import Dialog
from cudaview.tui.fuzzy import Query
from cudaview.tui.rows import Row, cut, length

T = TypeVar("T")

_MOST_ROWS, _LONGEST_TEXT = 16, 1000


class Item(NamedTuple):
    name: str
    detail: str = ""  # its folder, its place or its key
    kind: str = ""


class Picker(Dialog, Generic[T]):
    """Each item stands for a value. `chosen` gets the one under the cursor, if there is one, and the text."""

    def __init__(self, title: str, example: str, chosen: Callable[[T | None, str], None]) -> None:
        self.title, self._example, self._chosen = title, example, chosen
        self.search_for: Callable[[str], str] = str  # takes out of the text whatever is not to be matched
        self.no_match = "Nothing matches."
        self._items: Sequence[tuple[Item, T]] | None = None
        self._matches: Sequence[tuple[Item, T]] = ()
        self._text = ""
        self._matched: str | None = None  # what `_matches` is for. Keys that come together are matched once
        self._cursor = self._top = 0
        self._lines = 1

    def offer(self, items: Sequence[tuple[Item, T]]) -> None:
        """Fills the picker, which until then says that it is loading. Of equal matches, the first comes first."""
        self._items, self._matched = items, None

    def _match(self) -> None:
        wanted = self.search_for(self._text)
        if self._items is not None and wanted != self._matched:
            self._matches, self._matched = best_first(self._items, wanted), wanted
        self._cursor = max(0, min(self._cursor, len(self._matches) - 1))

    def take_key(self, key: str) -> None:
        moves = {"up": -1, "shift+tab": -1, "down": 1, "tab": 1, "pageup": -self._lines, "pagedown": self._lines}
        edits = {"backspace": self._text[:-1], "ctrl+u": "", "ctrl+w": self._text.rstrip().rpartition(" ")[0]}
        if key == "enter":
            self._match()
            self.close()
            self._chosen(self._value_at(self._cursor), self._text)
        elif key in moves:
            self._cursor += moves[key]
        elif key in edits:
            self._text, self._cursor = edits[key], 0
        elif len(key) == 1:
            self.paste(key)

    def paste(self, text: str) -> None:
        self._text, self._cursor = (self._text + text.strip("\r\n"))[:_LONGEST_TEXT], 0

    def _value_at(self, index: int) -> T | None:
        if index >= len(self._matches):
            return None
        _, value = self._matches[index]
        return value

    def clicked(self, row: int) -> None:
        index = self._top + row - 1
        if 1 <= row <= self._lines and index < len(self._matches):
            self._cursor = index
            self.take_key("enter")

    def rows(self, room: Size) -> list[Row]:
        self._match()
        self._lines = max(1, min(_MOST_ROWS, room.height - 1))
        self._top = max(min(self._top, self._cursor), self._cursor - self._lines + 1)
        self.note = "loading…" if self._items is None else f"{len(self._matches):,} of {len(self._items):,}"
        typed: Row = [(" > ", "accent bold"), (self._text, ""), (" ", "reverse")]
        rows = [typed if self._text else [*typed, (self._example, "muted")]]
        query = Query(self._matched or "")
        for index, (item, _) in enumerate(self._matches[self._top : self._top + self._lines], self._top):
            rows.append(_item_row(item, query, index == self._cursor, room.width))
        if self._items is not None and not self._matches:
            rows.append([(f"   {self.no_match}", "muted")])
        return rows + [[] for _ in range(self._lines + 1 - len(rows))]


def best_first(items: Sequence[tuple[Item, T]], text: str) -> Sequence[tuple[Item, T]]:
    if not text.strip():
        return items
    query = Query(text)
    ranked = sorted(
        (match, index) for index, (item, _) in enumerate(items) if (match := query.match(item.name, item.detail))
    )
    return [items[index] for _, index in ranked]


def _item_row(item: Item, query: Query, is_chosen: bool, width: int) -> Row:
    matched = query.positions(item.name)
    row: Row = [(f" {glyphs.FOCUS if is_chosen else ' '} ", "accent"), (f"{item.kind:<9}" if item.kind else "", "type")]
    row += [(letter, "accent bold" if at in matched else "") for at, letter in enumerate(item.name[:width])]
    row = cut([*row, (f"  {item.detail}", "muted")], width)
    if not is_chosen:
        return row
    return [(text, f"{roles} on-selection") for text, roles in (*row, (" " * (width - length(row)), ""))]
