"""What all panes share: a title with tabs, a cursor, scrolling, and drawing only the rows on screen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.tui.appearance import ON_BACKGROUND, ON_SELECTION, Appearance
from cudaview.tui.requests import Request, Send, ShowPane, UpdateHint
from cudaview.tui.rows import Row, length, wrapped

ALL_THE_WAY = 10**9  # rows
_SIDEWAYS_STEP, _WHEEL_STEP = 8, 3
_MANY_TABS = 8


class _Line(NamedTuple):
    """One line of a pane, before it gets the theme's colours."""

    edge: Row
    text: Row
    base: str = ON_BACKGROUND
    scrolled: int = 0  # columns


class Pane(Widget, can_focus=True):
    """Shows part of a snapshot as rows."""

    DEFAULT_CSS = "Pane { position: absolute; }"
    ALLOW_SELECT = False

    label = ""
    short_label = ""
    views: frozenset[View] = frozenset()  # the parts of a snapshot that it needs
    has_cursor = True

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__()
        self.auto_links = False  # there are none, and Textual would look for them at each repaint
        self.appearance, self.send = appearance, send
        self.snapshot = Snapshot()
        self.rows: Sequence[Row] = ()
        self.cursor = self.top = self.left = 0
        self.steering = False  # the user has moved the cursor, and the debugger has yet to follow
        self.unseen = False  # it has news, which its tab marks

        # A screen that knows more than the snapshot says can replace the pane's own words.
        self.caption: Row | None = None  # for `subtitle`
        self.empty_text: str | None = None  # for `why_empty`

        # The workspace sets these.
        self.tabs: Sequence[Pane] = [self]
        self.number = 0  # the key that leads to its group
        self.ruled = False  # with a line down its left edge
        self.columns = self.lines = 1  # the room for rows

        self._tab_ends: list[int] = []
        self._drawn: dict[int, _Line] = {}

    # What it shows: for each pane to fill in

    def build(self) -> Sequence[Row]:
        """Makes the rows for `self.snapshot`. A pane with many gives none here, and has its own `row` and `count`."""
        return ()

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
        """The line above the footer, while this pane is the active one."""
        return []

    def why_empty(self) -> str:
        return ""

    # What keys and clicks do: for each pane to fill in

    def moved(self) -> None:
        """The user has moved the cursor."""

    def activate(self) -> None:
        """Enter was pressed."""
        self.moved()

    def toggle_row(self) -> None:
        """Space was pressed."""

    def delete_row(self) -> None:
        """Delete was pressed."""

    def clicked(self, column: int) -> None:
        """A row was clicked, and the cursor is on it."""
        self.activate()

    # Moving

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot, self.unseen = snapshot, False
        self.rows = self.build()
        current = None if self.steering else self.current()
        if current is None:
            self.put_cursor(self.cursor)
        else:
            self.put_cursor(current, centre=True)

    def steer(self, request: Request) -> None:
        """Asks for a move of the focus, and keeps the cursor where it is until that is done."""
        self.steering = True
        self.send(request)

    def take_key(self, key: str) -> bool:
        """Acts on a key, and says whether it is one that panes have."""
        match key:
            case "up" | "k":
                self.move(-1)
            case "down" | "j":
                self.move(1)
            case "pageup":
                self.turn_page(-1)
            case "pagedown":
                self.turn_page(1)
            case "home":
                self.move(-ALL_THE_WAY)
            case "end":
                self.move(ALL_THE_WAY)
            case "left":
                self.move_sideways(-1)
            case "right":
                self.move_sideways(1)
            case "enter":
                self.activate()
            case " ":
                self.toggle_row()
            case "delete" | "backspace":
                self.delete_row()
            case _:
                return False
        return True

    def move(self, by: int) -> None:
        if not self.has_cursor:
            self.scroll_rows(by)
        elif self.count():
            self.put_cursor(self.cursor + by)
            self.moved()
            self.send(UpdateHint())

    def turn_page(self, direction: int) -> None:
        self.move(direction * max(1, self.lines - 1))

    def move_sideways(self, direction: int) -> None:
        self.left = max(0, self.left + direction * _SIDEWAYS_STEP)
        self.refresh()

    def put_cursor(self, index: int, centre: bool = False) -> None:
        """Scrolls as little as it can. With `centre`, a row that is far off screen comes to the middle."""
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
        changed = [y for y in range(self._lines_in_use() + 1) if self._drawn.get(y) != self._line(y)]
        if changed:
            self.refresh(*(Region(0, y, self._width, 1) for y in changed))

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_WHEEL_STEP)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_WHEEL_STEP)

    def on_click(self, event: events.Click) -> None:
        index = self.top + event.y - 1
        if event.y == 0:
            tabs = (tab for tab, end in zip(self.tabs, self._tab_ends, strict=False) if event.x < end)
            self.send(ShowPane(next(tabs, self)))
        elif self.has_cursor and index < self.count():
            self.cursor = index
            self.clicked(event.x - self._edge_width + self.left)
            self.refresh()
            self.send(UpdateHint())

    # Reasons for being empty that many panes share

    def why_no_thread(self) -> str:
        match self.snapshot.phase:
            case Phase.IDLE if self.snapshot.stop:
                return "The program has ended. Press r to run it again."
            case Phase.IDLE:
                return "Not started. Press r to run."
            case Phase.LOADING:
                return "Loading…"
            case Phase.RUNNING:
                return "Running. Ctrl-C interrupts."
            case Phase.FAILED:
                return "cuda-gdb has failed. See Findings."
        return ""

    def why_no_gpu(self) -> str:
        problems = self.snapshot.problems
        if reason := self.why_no_thread() or problems.get("sms") or problems.get("warps"):
            return reason
        if self.snapshot.is_dump:
            return "This dump holds no thread."
        return "No kernel is on the GPU. Set a breakpoint in one, or press L to stop at each launch."

    # Drawing

    @property
    def _edge_width(self) -> int:
        return 1 if self.ruled else 0

    @property
    def _width(self) -> int:
        return self.columns + self._edge_width

    @property
    def _is_stale(self) -> bool:
        return self.snapshot.phase is Phase.FAILED and bool(self.views)

    def _lines_in_use(self) -> int:
        """How many lines under the title have text, or had it when they were last drawn."""
        needed = self.count() - self.top or len(self._reason_rows())
        drawn = max((y for y, line in self._drawn.items() if line.text), default=0)
        return min(self.lines, max(needed, drawn))

    def _reason_rows(self) -> list[Row]:
        return _wrapped_reason(self.why_empty() if self.empty_text is None else self.empty_text, self.columns)

    def render_line(self, y: int) -> Strip:
        line = self._drawn[y] = self._line(y)
        body = self.appearance.strip(line.text, self._width - len(line.edge), line.base, line.scrolled)
        return Strip.join([self.appearance.strip(line.edge, 1), body]) if line.edge else body

    def _line(self, y: int) -> _Line:
        if y == 0:
            return _Line([], self._title())
        edge: Row = [("│", "border")] if self.ruled else []
        count, index = self.count(), self.top + y - 1
        if not count:
            lines = self._reason_rows()
            return _Line(edge, lines[y - 1] if y <= len(lines) else [])
        row = self.row(index) if index < count else []
        if self._is_stale:
            row = [(text, "muted") for text, _ in row]
        selected = self.has_cursor and index == self.cursor and self.has_focus
        return _Line(edge, row, ON_SELECTION if selected else ON_BACKGROUND, self.left)

    def _title(self) -> Row:
        row: Row = []
        if self.ruled:
            row.append(("┬" if self.styles.offset.y.value == 0 else "│", "border"))
        row.append((str(self.number or "─"), "accent" if self.has_focus else "muted"))
        crowded = sum(len(tab.label) + 2 for tab in self.tabs) + 4 > self._width
        self._tab_ends = []
        for tab in self.tabs:
            row += self._tab(tab, crowded)
            self._tab_ends.append(length(row))

        subtitle = self.subtitle() if self.caption is None else self.caption
        if self._is_stale:
            subtitle = [("stale", "warning")]
        if subtitle and length(row) + 6 < self._width:
            row += [("─ ", "border"), *subtitle, (" ", "")]

        more = "↑" if self.top > 0 else ""
        if self.top + self.lines < self.count():
            more += "↓"
        fill = self._width - length(row) - len(more) - 1
        return [*row, ("─" * max(fill, 1), "border"), (more, "muted"), ("─", "border")]

    def _tab(self, tab: Pane, crowded: bool) -> Row:
        label = tab.short_label if crowded and tab.short_label else tab.label
        roles, gap = "muted", " "
        if tab is self:
            roles = "accent bold reverse" if self.has_focus else "bold"
        elif crowded:
            gap = ""
            if len(self.tabs) > _MANY_TABS:
                label = label[:3]
        if tab.unseen:
            return [(f" {label}", roles), ("•", "warning")]
        return [(f" {label}{gap}", roles)]


@lru_cache(maxsize=32)  # it is asked for once for each line
def _wrapped_reason(reason: str, columns: int) -> list[Row]:
    return wrapped(reason, columns - 1, "muted", " ")
