"""What all panes share: a title with tabs, a cursor, scrolling, and drawing only the rows on screen."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cudaview.analysis.filters import Filter
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.session import View
from cudaview.text import printable, short_name
from cudaview.tui.theme import Theme

Row = list[tuple[str, str]]  # pieces of text, each with its roles in the theme


@dataclass
class Look:
    """Shared by all that draws."""

    theme: Theme
    ask: Callable[..., None]  # for a method of Commands, by name
    full_names: bool = False
    filter: Filter = field(default_factory=Filter)

    def name(self, text: str) -> str:
        return text if self.full_names else short_name(text)

    def strip(self, row: Row, width: int, base: str = "text on-background", left: int = 0) -> Strip:
        """The one way onto the screen: no markup is read, and no control character gets through."""
        segments = [Segment(printable(text), self.theme.style(f"{base} {roles}")) for text, roles in row]
        return Strip(segments).crop_extend(left, left + max(width, 0), self.theme.style(base))


def length(row: Row) -> int:
    return sum(cell_len(printable(text)) for text, _ in row)


def wrapped(text: str, width: int, roles: str = "", indent: str = "") -> list[Row]:
    lines = textwrap.wrap(text, max(width, 12), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return [[(line, roles)] for line in lines]


class Pane(Widget, can_focus=True):
    DEFAULT_CSS = "Pane { position: absolute; }"
    ALLOW_SELECT = False
    KEYS: dict[str, tuple[Any, ...]] = {
        **dict.fromkeys(("up", "k"), ("move", -1)),
        **dict.fromkeys(("down", "j"), ("move", 1)),
        **dict.fromkeys(("delete", "backspace"), ("remove",)),
        "pageup": ("page", -1),
        "pagedown": ("page", 1),
        "home": ("move", -(10**9)),
        "end": ("move", 10**9),
        "left": ("sideways", -1),
        "right": ("sideways", 1),
        "enter": ("activate",),
        " ": ("switch",),
    }

    label = ""
    short_label = ""
    views: frozenset[View] = frozenset()
    has_cursor = True

    def __init__(self, look: Look) -> None:
        super().__init__(id=self.label.lower())
        self.look, self.snapshot = look, Snapshot()
        self.rows: Sequence[Row] = ()
        self.cursor = self.top = self.left = 0
        self.steering = False  # the user has moved the cursor, and the debugger has yet to follow
        self.unseen = False
        self.tabs: Sequence[Pane] = [self]
        self.number = 0
        self.ruled = False  # with a line down its left edge
        self.columns = self.lines = 1  # for the rows
        self._tab_ends: list[int] = []
        self._drawn: dict[int, object] = {}

    # For each pane to fill in

    def build(self) -> Sequence[Row]:
        raise NotImplementedError

    def row(self, index: int) -> Row:
        return self.rows[index]

    def count(self) -> int:
        return len(self.rows)

    def current(self) -> int | None:
        """The row of the debugger's focus, which the cursor follows."""
        return None

    def subtitle(self) -> Row:
        return []

    def hint(self) -> Row:
        return []

    def why_empty(self) -> str:
        return ""

    def moved(self) -> None:
        pass

    def clicked(self, column: int) -> None:
        self.action_activate()

    def action_activate(self) -> None:
        self.moved()

    # Shared

    def ask(self, name: str, *args: Any) -> None:
        self.look.ask(name, *args)

    def take_key(self, key: str) -> bool:
        name, *args = self.KEYS.get(key, ("",))
        if action := getattr(self, f"action_{name}", None):
            action(*args)
        return bool(action)

    def steer(self, name: str, *args: Any) -> None:
        self.steering = True
        self.ask(name, *args)

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot, self.unseen = snapshot, False
        self.rows = self.build()
        current = None if self.steering else self.current()
        self.put_cursor(self.cursor if current is None else current, centre=current is not None)

    def put_cursor(self, index: int, centre: bool = False) -> None:
        self.cursor = max(0, min(index, self.count() - 1))
        margin = min(2, (self.lines - 1) // 3)
        if centre and not self.top - 1 <= self.cursor <= self.top + self.lines:
            self.top = self.cursor - self.lines // 2
        elif self.has_cursor:
            self.top = max(min(self.top, self.cursor - margin), self.cursor - self.lines + 1 + margin)
        self.scroll_rows(0)

    def scroll_rows(self, by: int) -> None:
        self.top = max(0, min(self.top + by, self.count() - self.lines))
        # Painting is most of the cost of a step, so only the lines that differ are painted.
        for y in range(self.lines + 1):
            if self._drawn.get(y) != (self._line(y), self.look.theme.name):
                self.refresh(Region(0, y, self.size.width, 1))

    def action_move(self, by: int) -> None:
        if not self.has_cursor:
            self.scroll_rows(by)
        elif self.count():
            self.put_cursor(self.cursor + by)
            self.moved()
            self.ask("cursor_moved")

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.lines - 1))

    def action_sideways(self, direction: int) -> None:
        self.left = max(0, self.left + direction * 8)
        self.refresh()

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(3)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-3)

    def on_click(self, event: events.Click) -> None:
        if event.y == 0:
            tabs = (tab for tab, end in zip(self.tabs, self._tab_ends, strict=False) if event.x < end)
            self.ask("show_pane", next(tabs, self).id)
        elif self.has_cursor and (index := self.top + event.y - 1) < self.count():
            self.cursor = index
            self.clicked(event.x - self.ruled + self.left)
            self.refresh()
            self.ask("cursor_moved")

    def why_no_thread(self) -> str:
        snapshot = self.snapshot
        if snapshot.phase is Phase.IDLE:
            return (
                "The program has ended. Press r to run it again." if snapshot.stop else "Not started. Press r to run."
            )
        return {
            Phase.LOADING: "Loading…",
            Phase.RUNNING: "Running. Ctrl-C interrupts.",
            Phase.FAILED: "cuda-gdb has failed. See Findings.",
        }.get(snapshot.phase, "")

    def why_no_gpu(self) -> str:
        problem = self.snapshot.problems.get("sms") or self.snapshot.problems.get("warps")
        idle = "No kernel is on the GPU. Set a breakpoint in one, or press L to stop at each launch."
        return self.why_no_thread() or problem or ("This dump holds no thread." if self.snapshot.is_dump else idle)

    def render_line(self, y: int) -> Strip:
        edge, row, base, left = line = self._line(y)
        self._drawn[y] = (line, self.look.theme.name)
        body = self.look.strip(row, self.size.width - len(edge), base, left)
        return Strip.join([self.look.strip(edge, len(edge)), body]) if edge else body

    def _line(self, y: int) -> tuple[Row, Row, str, int]:
        """The left edge, the text, its background, and how far it is scrolled sideways."""
        edge: Row = [("┬" if y == 0 and self.region.y <= 2 else "│", "border")] if self.ruled else []
        index, base = self.top + y - 1, "text on-background"
        if y == 0:
            return [], self._title(edge), base, 0
        if not self.count():
            lines = wrapped(self.why_empty(), self.columns - 1, "muted", " ")
            return edge, lines[y - 1] if y <= len(lines) else [], base, 0
        row = self.row(index) if index < self.count() else []
        if self.has_cursor and index == self.cursor and self.has_focus:
            base = "text on-selection"
        if self.snapshot.phase is Phase.FAILED and self.views:
            row = [(text, "muted") for text, _ in row]
        return edge, row, base, self.left

    def _title(self, edge: Row) -> Row:
        width, focused = self.size.width, self.has_focus
        crowded = sum(len(tab.label) + 2 for tab in self.tabs) + 4 > width
        row: Row = [*edge, (str(self.number or "─"), "accent" if focused else "muted")]
        self._tab_ends = []
        for tab in self.tabs:
            label = (tab.short_label or tab.label) if crowded else tab.label
            if crowded and len(self.tabs) > 8 and tab is not self:
                label = label[:3]
            roles = ("accent bold reverse" if focused else "bold") if tab is self else "muted"
            pad = "" if crowded and tab is not self else " "
            row += [(f" {label}{pad}" if not tab.unseen else f" {label}", roles)] + [("•", "warning")] * tab.unseen
            self._tab_ends.append(length(row))
        subtitle = [("stale", "warning")] if self.snapshot.phase is Phase.FAILED and self.views else self.subtitle()
        if subtitle and length(row) + 6 < width:
            row += [("─ ", "border"), *subtitle, (" ", "")]
        hidden = "↑" * (self.top > 0) + "↓" * (self.top + self.lines < self.count())
        fill = width - length(row) - len(hidden) - 1
        return [*row, ("─" * max(fill, 1), "border"), (hidden, "muted"), ("─", "border")]
