"""Who waits for whom in each block."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from cudaview.model.gpu import LaneState
from cudaview.model.snapshot import Snapshot
from cudaview.model.waits import Role
from cudaview.report.waits import HEADINGS, RoleRow, role_row
from cudaview.text import counted
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import GoToRole, Send, UpdateHint
from cudaview.tui.rows import Row, length, wrapped

_INDENT = "     "


class WaitsPane(Pane):
    """A row for each role, under the blocks that have it. Where a table is too wide, each takes several lines."""

    label = "Waits"

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self._first_rows: list[int] = []  # of each role
        self._chosen = 0

    def _roles(self) -> Sequence[Role]:
        return self.snapshot.waits or ()

    def show(self, snapshot: Snapshot) -> None:
        if snapshot.waits != self.snapshot.waits:
            self._chosen = self.top = 0
        super().show(snapshot)

    def build(self) -> list[Row]:
        cells = [role_row(role) for role in self._roles()]
        widths = RoleRow(*(max(column, key=len) for column in zip(HEADINGS, *cells, strict=True)))
        is_table = length(_aligned(widths, widths, None)) <= self.columns
        rows = [_aligned(HEADINGS, widths, None)] if cells and is_table else []
        self._first_rows = []
        for heading, members in groupby(zip(self._roles(), cells, strict=True), lambda pair: self._heading(*pair)):
            rows += wrapped(heading, self.columns, "muted", " ")
            for role, words in members:
                self._first_rows.append(len(rows))
                rows += [_aligned(words, widths, role)] if is_table else _stacked(words, role, self.columns)
        return rows

    def _heading(self, role: Role, words: RoleRow) -> str:
        return f"{self.appearance.name(role.kernel.name)}, {words.blocks}"

    def current(self) -> int | None:
        return self._first_rows[self._chosen] if self._first_rows else None

    def move(self, by: int) -> None:
        """Moves from role to role. Past the first or the last, it scrolls to the rest of the text."""
        if not self._first_rows:
            return
        chosen = max(0, min(self._chosen + by, len(self._first_rows) - 1))
        if chosen == self._chosen:
            self.scroll_rows(by)
            return
        self._chosen = chosen
        self.put_cursor(self._first_rows[chosen])
        self.send(UpdateHint())

    def clicked(self, column: int) -> None:
        self._chosen = max((number for number, row in enumerate(self._first_rows) if row <= self.cursor), default=0)
        self.put_cursor(self._first_rows[self._chosen])
        self.activate()

    def activate(self) -> None:
        if self._roles():
            self.send(GoToRole(self._roles()[self._chosen]))

    def subtitle(self) -> Row:
        stuck = sum(role.stuck for role in self._roles())
        return [(f"{counted(stuck, 'role')} stuck", "faulted")] if stuck else []

    def hint(self) -> Row:
        if not self._roles():
            return []
        role = self._roles()[self._chosen]
        stack = "".join(f" < {caller}" for caller in role.callers)
        return [(f"Enter goes to {role.place}{stack}", "muted")]

    def why_empty(self) -> str:
        if not self.snapshot.sms:
            return self.why_no_gpu()
        return "Counting the threads…" if self.snapshot.waits is None else "No thread waits at this stop."


def _mark(role: Role) -> tuple[str, str]:
    if role.stuck:
        return f" {glyphs.FAULT} ", "faulted"
    glyph, roles = glyphs.LANES[LaneState.WAITING if role.wait else LaneState.ACTIVE]
    return f" {glyph} ", roles


def _aligned(words: RoleRow, widest: RoleRow, role: Role | None) -> Row:
    """A line of the table. With no role, it is the headings."""
    plain, strong = ("", "bold") if role else ("muted bold", "muted bold")
    return [
        _mark(role) if role else ("   ", ""),
        (words.warps.ljust(len(widest.warps) + 2), plain),
        (words.waits_on.ljust(len(widest.waits_on) + 2), plain),
        (words.line.ljust(len(widest.line) + 2), strong),
        (words.released_by, plain),
    ]


def _stacked(words: RoleRow, role: Role, width: int) -> list[Row]:
    first: Row = [_mark(role), (f"{words.warps} at ", ""), (words.line, "bold")]
    waits_on = f"on {words.waits_on}" if role.wait else "at work"
    if length(first) + len(waits_on) + 2 <= width:
        rows = [[*first, (f", {waits_on}", "")]]
    else:
        rows = [first, *wrapped(waits_on, width, "", _INDENT)]
    if words.released_by:
        rows += wrapped(f"released by {words.released_by}", width, "muted", _INDENT)
    return rows
