from __future__ import annotations

from cudaview.model.program import Breakpoint, BreakpointState
from cudaview.text import counted
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row

_NOTES = {
    BreakpointState.PENDING: "waiting for its code to load",
    BreakpointState.DISABLED: "disabled",
    BreakpointState.BAD_CONDITION: "off: its condition is not valid there",
}


class BreakpointsPane(Pane):
    label, short_label = "Breakpoints", "Breaks"

    def build(self) -> list[Row]:
        launch: list[Row] = [[glyphs.BREAKPOINTS[BreakpointState.SET], (" every kernel launch", "")]]
        return [*map(self._row, self.snapshot.breakpoints), *launch * self.snapshot.break_on_launch]

    def _row(self, one: Breakpoint) -> Row:
        asked = one.place.file_line if one.request.endswith(f":{one.place.line}") else self.look.name(one.request)
        notes = [note for note in (one.kind, _NOTES.get(one.state)) if note and note != "breakpoint"]
        if one.locations and all(at.file_line != asked for at in one.locations):
            notes.append(f"now at {one.locations[0]}")
        notes += [counted(one.hits, "hit")] * bool(one.hits)
        return [
            glyphs.BREAKPOINTS[one.state],
            (f"{one.number} ", "muted"),
            (asked, ""),
            (f" if {one.condition}" * bool(one.condition), "keyword"),
            (f"  {', '.join(notes)}", "muted"),
        ]

    def _selected(self) -> Breakpoint | None:
        return self.snapshot.breakpoints[self.cursor] if self.cursor < len(self.snapshot.breakpoints) else None

    def action_activate(self) -> None:
        if one := self._selected():
            self.ask("show_place", one.locations[0] if one.locations else one.place)

    def action_remove(self) -> None:
        if one := self._selected():
            self.ask("delete_breakpoint", one.number)
        elif self.rows:
            self.ask("toggle_launch")

    def action_switch(self) -> None:
        if one := self._selected():
            self.ask("enable_breakpoint", one.number, one.state is BreakpointState.DISABLED)

    def hint(self) -> Row:
        return [("Enter shows it. Space enables or disables it. Delete removes it.", "muted")] if self.rows else []

    def why_empty(self) -> str:
        return "A dump cannot run." if self.snapshot.is_dump else "None. Press b on a line, or B to name a place."
