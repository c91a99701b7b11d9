"""What all panes share: a title with tabs, a cursor, scrolling, and drawing only the rows on screen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.tui.appearance import ON_BACKGROUND, ON_SELECTION, Appearance
from cudaview.tui.requests import ReportBug, Request, Send, ShowPane, UpdateHint
from cudaview.tui.rows import Row, characters_in, cut, length, part, plain, scrolled, wrapped
from cudaview.tui.selection import Point, Selection
from cudaview.tui.tabs import Tab, tabs_that_fit

ALL_THE_WAY = 10**9  # rows
_SIDEWAYS_STEP = 8
_ROOM_FOR_SUBTITLE = 40  # columns that other tabs give up for it
_BROKEN: Row = [(" A bug in cudaview keeps this from being shown.", "warning")]


class _Line(NamedTuple):
    """One line of a pane, before it gets the theme's colours."""

    edge: Row
    text: Row
    base: str = ON_BACKGROUND


class Pane(Widget, can_focus=True):
    """Shows part of a snapshot as rows."""

    DEFAULT_CSS = "Pane { position: absolute; }"
    ALLOW_SELECT = False

    label = ""
    views: frozenset[View] = frozenset()  # the parts of a snapshot that it needs
    has_cursor = True
    is_kept = False  # whether it is in front again in the next session, if it was in this one
    frozen = 0  # characters at the start of each row that do not scroll sideways, and are not copied

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__()
        self.auto_links = False  # there are none, and Textual would look for them at each repaint
        self.appearance, self.send = appearance, send
        self.snapshot = Snapshot()
        self.rows: Sequence[Row] = ()
        self.headings: Sequence[Row] = ()  # these stay above the rows, which scroll
        self.cursor = self.top = self.left = 0
        self.steering = False  # the user has moved the cursor, and the debugger has yet to follow
        self.unseen = False  # it has news, which its tab marks
        self.selection: Selection | None = None

        # A screen that knows more than the snapshot says can replace the pane's own words.
        self.caption: Row | None = None  # for `subtitle`
        self.empty_text: str | None = None  # for `why_empty`

        # The workspace sets these.
        self.tabs: Sequence[Pane] = [self]
        self.number = 0  # the key that leads to it
        self.area = Region()  # in the workspace, with the title
        self.columns = 1  # the room for a row

        self._is_broken = False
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

    def text_of(self, index: int) -> str:
        """A row as it is copied."""
        return plain(self.row(index))[self.frozen :].rstrip()

    def text_at_cursor(self) -> str:
        """What is copied when nothing is selected."""
        return self.text_of(self.cursor).strip() if self.has_cursor and self.count() else self.whole_text()

    def whole_text(self) -> str:
        return "\n".join(map(self.text_of, range(self.count())))

    def break_after(self, index: int) -> str:
        """What comes between a row and the next, in a copy."""
        return "\n"

    # What keys and clicks do: for each pane to fill in

    def moved(self) -> None:
        """Reacts to a move of the cursor."""

    def activate(self) -> None:
        """Reacts to Enter."""
        self.moved()

    def toggle_row(self) -> None:
        """Reacts to Space."""

    def delete_row(self) -> None:
        """Reacts to Delete."""

    def clicked(self, column: int) -> None:
        """A row was clicked, and the cursor is on it."""
        self.activate()

    def clicked_heading(self, column: int) -> None:
        """Reacts to a click above the rows."""

    # Moving

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot, self.unseen = snapshot, False
        self.rows = self.build()
        current = None if self.steering else self.current()
        if current is None:
            self.put_cursor(self.cursor)
        else:
            self.put_cursor(current, centre=True)

    def show_or_say_why_not(self, snapshot: Snapshot) -> None:
        """Shows a snapshot, or the bug that keeps this pane from it. It tries again with the next."""
        try:
            self._is_broken = False
            self.show(snapshot)
        except Exception as error:
            self._is_broken = True
            self.refresh()
            self.send(ReportBug(error))

    def put_in(self, area: Region, tabs: Sequence[Pane]) -> None:
        self.area, self.tabs = area, tabs
        self.columns = max(1, area.width - self._edge_width)
        self.styles.offset = area.offset
        self.styles.width, self.styles.height = area.size

    @property
    def lines(self) -> int:
        """The room for rows."""
        return max(1, self.area.height - self._first_line)

    @property
    def _first_line(self) -> int:
        return 1 + min(len(self.headings), max(0, self.area.height - 2))

    def steer(self, request: Request) -> None:
        """Asks for a move of the focus, and keeps the cursor where it is until that is done."""
        self.steering = True
        self.send(request)

    def take_key(self, key: str) -> bool:
        """Acts on a key, and says whether it is one that panes have."""
        self.select(None)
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
        """Goes no further than the end of the longest row on show."""
        on_show = range(self.top, min(self.top + self.lines, self.count()))
        is_cut = any(length(self.row(index)) - self.left > self.columns for index in on_show)
        if direction < 0 or is_cut:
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
        changed = [y for y in range(self._lines_in_use() + self._first_line) if self._drawn.get(y) != self._line(y)]
        if changed:
            self.refresh(*(Region(0, y, self._width, 1) for y in changed))

    # The mouse, whose places are counted from the corner of the workspace

    def click(self, at: Offset) -> None:
        x, y = at - self.area.offset
        if y == 0:
            end = self._edge_width
            for tab in self._tabs():
                end += length(tab.row)
                if x < end:
                    self.send(ShowPane(tab.pane))
                    return
        elif y < self._first_line:
            self.clicked_heading(self._column_at(at))
        elif self.has_cursor and self.top + y - self._first_line < self.count():
            self.cursor = self.top + y - self._first_line
            self.clicked(self._column_at(at))
            self.refresh()
            self.send(UpdateHint())

    def _column_at(self, at: Offset) -> int:
        column = max(0, at.x - self.area.x - self._edge_width)
        return column if column < self.frozen else column + self.left

    def point_at(self, at: Offset) -> Point:
        """The character under the pointer, or the nearest one."""
        line = max(0, min(at.y - self.area.y - self._first_line, self.lines - 1))
        index = max(0, min(self.top + line, self.count() - 1))
        text = plain(self.row(index)) if self.count() else ""
        return Point(index, max(0, characters_in(text, self._column_at(at)) - self.frozen))

    def scroll_towards(self, y: int) -> None:
        """Follows a drag that has left the pane."""
        if y <= self.area.y:
            self.scroll_rows(-1)
        elif y >= self.area.bottom:
            self.scroll_rows(1)

    # Selecting

    def select(self, selection: Selection | None) -> None:
        if selection != self.selection:
            self.selection = selection
            self.refresh()

    def select_further(self, direction: int) -> None:
        """Selects whole rows, from the cursor, or else from the edge of the pane that the selection moves away from."""
        if not self.count():
            return
        if self.selection:
            anchor, end = self.selection.anchor.row, self.selection.end.row + direction
        elif self.has_cursor:
            anchor, end = self.cursor, self.cursor + direction
        else:
            anchor = end = self.top if direction > 0 else min(self.top + self.lines, self.count()) - 1
        end = max(0, min(end, self.count() - 1))
        self.select(Selection(Point(anchor, 0), Point(end, 0), whole_rows=True))
        self.scroll_rows(min(0, end - self.top) + max(0, end - self.top - self.lines + 1))

    def selected_text(self) -> str:
        pieces = []
        for index in self.selection.rows if self.selection else ():
            if self.selection and index < self.count():
                characters = self.selection.characters(index)
                pieces += [self.text_of(index)[characters.start : characters.stop], self.break_after(index)]
        return "".join(pieces[:-1])

    def _with_selection(self, row: Row, index: int) -> Row:
        if not self.selection or index not in self.selection.rows:
            return row
        characters = self.selection.characters(index)
        start, end = self.frozen + characters.start, self.frozen + min(characters.stop, len(self.text_of(index)))
        selected = [(text, f"{roles} reverse") for text, roles in part(row, start, end)]
        return [*part(row, 0, start), *selected, *part(row, max(start, end))]

    # Reasons for being empty that many panes share

    def why_no_thread(self) -> str:
        key = self.appearance.key
        match self.snapshot.phase:
            case Phase.IDLE if self.snapshot.stop:
                return f"The program has ended. Press {key('run')} to run it again."
            case Phase.IDLE:
                return f"Not started. Press {key('run')} to run."
            case Phase.LOADING:
                return "Loading…"
            case Phase.RUNNING:
                return f"Running. {key('interrupt')} interrupts."
            case Phase.FAILED:
                return "cuda-gdb has failed. See Findings."
        return ""

    def why_no_gpu(self) -> str:
        problems = self.snapshot.problems
        if reason := self.why_no_thread() or problems.get("sms") or problems.get("warps"):
            return reason
        if self.snapshot.is_dump:
            return "This dump holds no thread."
        key = self.appearance.key("break-on-launch")
        return f"No kernel is on the GPU. Set a breakpoint in one, or press {key} to stop at each launch."

    # Drawing

    @property
    def _edge_width(self) -> int:
        """A pane that has another to its left draws a line down that edge."""
        return 1 if self.area.x > 0 else 0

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
        try:
            line = self._drawn[y] = self._line(y)
            body = self.appearance.strip(line.text, self._width - len(line.edge), line.base)
        except Exception as error:
            self.send(ReportBug(error))
            return self.appearance.strip(_BROKEN, self._width)
        return Strip.join([self.appearance.strip(line.edge, 1), body]) if line.edge else body

    def _line(self, y: int) -> _Line:
        if y == 0:
            return _Line([], self._title())
        edge: Row = [("│", "border")] if self._edge_width else []
        if self._is_broken:
            return _Line(edge, _BROKEN if y == 1 else [])
        if y < self._first_line:
            return _Line(edge, scrolled(self.headings[y - 1], self.left, self.frozen))
        y -= self._first_line - 1
        count, index = self.count(), self.top + y - 1
        if not count:
            lines = self._reason_rows()
            row = lines[y - 1] if y <= len(lines) else []
            return _Line(edge, [*row, ("…", "muted")] if y == self.lines < len(lines) else row)
        if index >= count:
            return _Line(edge, [])
        row = self.fitted(scrolled(self._with_selection(self.row(index), index), self.left, self.frozen), index)
        if self._is_stale:
            row = [(text, "muted") for text, _ in row]
        is_cursor = self.has_cursor and index == self.cursor and self.has_focus
        return _Line(edge, row, ON_SELECTION if is_cursor else ON_BACKGROUND)

    def fitted(self, row: Row, index: int) -> Row:
        """Lets a pane add to a row whatever must stay in view when that is scrolled or cut."""
        return row

    def _subtitle(self) -> Row:
        if self._is_broken:
            return []
        if self._is_stale:
            return [("stale", "warning")]
        return self.subtitle() if self.caption is None else self.caption

    def _tabs(self) -> list[Tab]:
        wanted = length(subtitle) + 3 if (subtitle := self._subtitle()) else 0
        room = self.columns - 2 - min(wanted, _ROOM_FOR_SUBTITLE, self.columns // (3 if self.columns >= 80 else 4))
        return tabs_that_fit(self.tabs, self, room)

    def _title(self) -> Row:
        row: Row = []
        if self._edge_width:
            row.append(("┬" if self.area.y == 0 else "│", "border"))
        row += [piece for tab in self._tabs() for piece in tab.row]

        more = "←" if self.left else ""
        if self.top > 0:
            more += "↑"
        if not self._is_broken and self.top + self.lines < self.count():
            more += "↓"
        room = self._width - len(more)
        if (subtitle := self._subtitle()) and length(row) + 4 < room:
            row += [("─ ", "border"), *cut(subtitle, room - length(row) - 3), (" ", "")]
        return [*row, ("─" * (room - length(row)), "border"), (more, "muted")]


@lru_cache(maxsize=32)  # it is asked for once for each line
def _wrapped_reason(reason: str, columns: int) -> list[Row]:
    return wrapped(reason, columns - 1, "muted", " ")
