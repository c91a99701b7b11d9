"""What opens over the panes: help, and questions with a key for each answer.

A dialog is no Textual screen. It opens and closes between two keys, so keys that come together cannot answer it twice.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from cudaview.model.gpu import LaneState
from cudaview.tui import glyphs
from cudaview.tui.appearance import ON_BAR, Appearance
from cudaview.tui.pane import ALL_THE_WAY
from cudaview.tui.rows import Row, cut, length, wrapped

_WIDEST = 92
_FRAME = 2  # columns, and lines


class Dialog:
    """A box over the panes. A subclass makes the rows, and takes the keys and clicks."""

    title = note = ""
    is_open = True

    def rows(self, room: Size) -> list[Row]:
        raise NotImplementedError

    def take_key(self, key: str) -> None:
        """Takes any key but Escape, which closes the dialog."""

    def paste(self, text: str) -> None:
        pass

    def clicked(self, row: int) -> None:
        pass

    def close(self) -> None:
        self.is_open = False


class Overlay(Widget):
    """Draws a screen's dialog, in a frame in the middle. There is at most one."""

    DEFAULT_CSS = "Overlay { position: absolute; layer: above; display: none; }"
    ALLOW_SELECT = False

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self.auto_links = False
        self._appearance = appearance
        self.dialog: Dialog | None = None
        self._area = Region()
        self._rows: list[Row] = []

    def open(self, dialog: Dialog) -> None:
        self.close()
        self.dialog = dialog
        self.redraw()

    def close(self) -> None:
        if self.dialog:
            self.dialog.close()
            self.redraw()

    def take_key(self, key: str) -> None:
        if key == "escape":
            self.close()
        elif self.dialog:
            self.dialog.take_key(key)
            self.redraw()

    def paste(self, text: str) -> None:
        if self.dialog:
            self.dialog.paste(text)
            self.redraw()

    def click(self, x: int, y: int) -> None:
        if not self._area.contains(x, y):
            self.close()
        elif self.dialog:
            self.dialog.clicked(y - self._area.y - 1)
            self.redraw()

    def redraw(self) -> None:
        if self.dialog and not self.dialog.is_open:
            self.dialog = None
        self.display = self.dialog is not None
        if not self.dialog:
            return
        screen = self.app.size
        width = min(screen.width, _WIDEST)
        room = Size(max(1, width - _FRAME), max(1, screen.height - _FRAME))
        rows = self.dialog.rows(room)[: room.height]
        self._rows = list(_framed(self.dialog, rows, room.width))
        height = len(self._rows)
        self._area = Region((screen.width - width) // 2, max(0, screen.height - height) // 2, width, height)
        self.styles.offset = self._area.offset
        self.styles.width, self.styles.height = self._area.size
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return self._appearance.strip(self._rows[y] if y < len(self._rows) else [], self._area.width, ON_BAR)


def _framed(dialog: Dialog, rows: list[Row], width: int) -> Iterator[Row]:
    def between(left: str, row: Row, fill: str, right: str) -> Row:
        row = cut(row, width)
        return [(left, "border"), *row, (fill * (width - length(row)) + right, "border")]

    yield between("┌", [(f" {dialog.title} ", "accent bold"), ("─ ", "border"), (f"{dialog.note} ", "muted")], "─", "┐")
    for row in rows:
        yield between("│", row, " ", "│")
    yield between("└", [], "─", "┘")


class Help(Dialog):
    """Lists the keys of the screen that opened it, and the marks."""

    title = "Help"

    def __init__(self, keys: Mapping[str, Mapping[str, str]]) -> None:
        self._rows = [*_key_rows(keys), *_mark_rows()]
        self._top, self._page = 0, 1

    def rows(self, room: Size) -> list[Row]:
        self._page = room.height
        self._top = max(0, min(self._top, len(self._rows) - room.height))
        below = max(0, len(self._rows) - self._top - room.height)
        self.note = f"{below} more below. Arrows scroll, Esc closes" if below else "Esc closes"
        return self._rows[self._top :]

    def take_key(self, key: str) -> None:
        if key in ("q", "?"):
            self.close()
        up = {"up": 1, "k": 1, "pageup": self._page, "home": ALL_THE_WAY}
        down = {"down": 1, "j": 1, "pagedown": self._page, " ": self._page, "end": ALL_THE_WAY}
        self._top += down.get(key, 0) - up.get(key, 0)


def _key_rows(keys: Mapping[str, Mapping[str, str]]) -> Iterator[Row]:
    for section, entries in keys.items():
        yield [(f" {section}", "bold")]
        for key, title in entries.items():
            yield _help_row(key, "accent bold", title)


def _mark_rows() -> Iterator[Row]:
    yield [(" Marks", "bold")]
    for lane, (glyph, roles) in glyphs.LANES.items():
        if lane is not LaneState.UNUSED:
            yield _help_row(glyph, roles, f"{lane.value} lane")
    for state, (glyph, roles) in glyphs.BREAKPOINTS.items():
        yield _help_row(glyph, roles, f"breakpoint: {state.value}")
    yield _help_row(glyphs.LOG_POINT, "breakpoint", "a log point")
    yield _help_row(glyphs.FAULT, "faulted", "the faulting instruction")
    yield _help_row(glyphs.HERE, "accent", "where the frame is")
    yield _help_row("*", "changed", "changed since the last stop")
    yield _help_row("…", "muted", "there is more: Left and Right scroll, and z makes room")


def _help_row(sign: str, roles: str, meaning: str) -> Row:
    return [(f" {sign:>10}  ", roles), (meaning, "")]


class Choice(Dialog):
    """A question. Its `answer` is the key that was chosen, or nothing."""

    note = "Esc cancels"

    def __init__(
        self, title: str, text: str, answers: Mapping[str, str], chosen: Callable[[str], object] = str
    ) -> None:
        # `chosen` hears of the answer before the next key is taken.
        self.title, self._text, self._answers, self._chosen = title, text, answers, chosen
        self.answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._key_on_row: dict[int, str] = {}

    def rows(self, room: Size) -> list[Row]:
        rows: list[Row] = [
            [],
            *(row for line in self._text.split("\n") for row in wrapped(line, room.width - 2, "", "  ")),
            [],
        ]
        self._key_on_row = dict(enumerate(self._answers, len(rows)))
        rows += [[(f"  {key}  ", "accent bold"), (label, "")] for key, label in self._answers.items()]
        return [*rows, []]

    def take_key(self, key: str) -> None:
        if key in self._answers:
            self._end(key)

    def clicked(self, row: int) -> None:
        self.take_key(self._key_on_row.get(row, ""))

    def close(self) -> None:
        self._end("")

    def _end(self, answer: str) -> None:
        self.is_open = False
        if not self.answer.done():
            self.answer.set_result(answer)
            self._chosen(answer)
