"""A whole screen of rows, for the views that have no debugger behind them."""

from __future__ import annotations

from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from cudaview.tui.pane import Look, Row


class _Rows(Widget):
    DEFAULT_CSS = "_Rows { height: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, look: Look) -> None:
        super().__init__()
        self.look = look
        self.rows: list[tuple[Row, str]] = []

    def render_line(self, y: int) -> Strip:
        row, background = self.rows[y] if y < len(self.rows) else ([], "background")
        return self.look.strip(row, self.size.width, f"text on-{background}")


class Sheet(Screen[Any]):
    """A subclass gives a title, a body and its keys, each of which names a method."""

    KEYS: dict[str, tuple[Any, ...]] = {}
    FOOTER: tuple[tuple[str, str], ...] = ()

    def __init__(self, look: Look) -> None:
        super().__init__()
        self.look, self._rows = look, _Rows(look)
        self.message = ""  # until the next key

    def title_row(self) -> Row:
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Row]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._rows

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        width, height = self.app.size
        body = (self.body(width, height - 2) + [[]] * height)[: max(0, height - 2)]
        keys = [piece for key, label in self.FOOTER for piece in ((f" {key}", "accent bold"), (f" {label} ", ""))]
        footer = [(f" {self.message}", "warning")] if self.message else keys
        rows = [(self.title_row(), "bar"), *((row, "background") for row in body), (footer, "bar")]
        before, self._rows.rows = self._rows.rows, rows
        for y, row in enumerate(rows):
            if y >= len(before) or before[y] != row:
                self._rows.refresh(Region(0, y, width, 1))

    def on_key(self, event: events.Key) -> None:
        key, self.message = event.character if event.is_printable and event.character else event.key, ""
        event.stop()
        if key in ("q", "escape"):
            self.dismiss(None)
            return
        if key in self.KEYS:
            getattr(self, self.KEYS[key][0])(*self.KEYS[key][1:])
        self.redraw()
