"""The user's breakpoints, and where each can stop."""

from __future__ import annotations

from cudaview.model.program import Breakpoint, BreakpointState
from cudaview.text import counted
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    DeleteBreakpoint,
    EnableBreakpoint,
    Request,
    ShowPlace,
    ToggleBreakOnFailedCalls,
    ToggleBreakOnLaunch,
)
from cudaview.tui.rows import Row

_NOTES = {
    BreakpointState.PENDING: "waiting for its code to load",
    BreakpointState.DISABLED: "disabled",
    BreakpointState.BAD_CONDITION: "off: its condition is not valid there",
}


class BreakpointsPane(Pane):
    label = "Breakpoints"
    is_kept = True

    def build(self) -> list[Row]:
        rows = [self._describe(breakpoint) for breakpoint in self.snapshot.breakpoints]
        return [*rows, *([glyphs.BREAKPOINTS[BreakpointState.SET], (f" {name}", "")] for name, _ in self._switches())]

    def _switches(self) -> list[tuple[str, Request]]:
        """Those that are on, each with the request that switches it off."""
        switches: list[tuple[str, Request]] = []
        if self.snapshot.break_on_launch:
            switches.append(("every kernel launch", ToggleBreakOnLaunch()))
        if self.snapshot.break_on_failed_calls:
            switches.append(("every failed CUDA call", ToggleBreakOnFailedCalls()))
        return switches

    def _describe(self, breakpoint: Breakpoint) -> Row:
        asked = self.appearance.name(breakpoint.short_place)
        notes = [
            note for note in (breakpoint.kind.value, _NOTES.get(breakpoint.state)) if note and note != "breakpoint"
        ]
        if breakpoint.locations and all(place.file_line != asked for place in breakpoint.locations):
            notes.append(f"now at {breakpoint.locations[0]}")
        if breakpoint.temporary:
            notes.append("once")
        if breakpoint.ignore:
            notes.append(f"skips {breakpoint.ignore:,}")
        if breakpoint.commands:
            notes.append(counted(len(breakpoint.commands), "command"))
        if breakpoint.hits:
            notes.append(counted(breakpoint.hits, "hit"))
        row = [glyphs.of_breakpoint(breakpoint), (f"{breakpoint.number} ", "muted"), (asked, "")]
        if breakpoint.message:
            row.append((f" {breakpoint.message}", "string"))
        if breakpoint.launch:
            row.append((f" launch {breakpoint.launch}", "keyword"))
        if breakpoint.condition:
            row.append((f" if {breakpoint.condition}", "keyword"))
        return [*row, (f"  {', '.join(notes)}", "muted")]

    def _selected(self) -> Breakpoint | None:
        return self.snapshot.breakpoints[self.cursor] if self.cursor < len(self.snapshot.breakpoints) else None

    def activate(self) -> None:
        if selected := self._selected():
            self.send(ShowPlace(selected.locations[0] if selected.locations else selected.place))

    def delete_row(self) -> None:
        if selected := self._selected():
            self.send(DeleteBreakpoint(selected.number))
        elif self.rows:
            _, switch_off = self._switches()[self.cursor - len(self.snapshot.breakpoints)]
            self.send(switch_off)

    def toggle_row(self) -> None:
        if selected := self._selected():
            self.send(EnableBreakpoint(selected.number, selected.state is BreakpointState.DISABLED))

    def hint(self) -> Row:
        return [("Enter shows it. Space enables or disables it. Delete removes it.", "muted")] if self.rows else []

    def why_empty(self) -> str:
        if self.snapshot.is_dump:
            return "A dump cannot run."
        key = self.appearance.key
        return f"None. Press {key('toggle-breakpoint')} on a line, or {key('add-breakpoint')} to name a place."
