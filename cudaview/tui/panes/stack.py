"""The frames of the thread in focus."""

from __future__ import annotations

from pathlib import PurePosixPath

from cudaview.model.frames import is_library
from cudaview.model.program import Place
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    FocusFrame,
    ShowPlace,
)
from cudaview.tui.rows import Row, length


def place_row(appearance: Appearance, start: Row, place: Place, width: int) -> Row:
    """A function and where it is. A shortened name gives way to the line, which matters more."""
    where = place.file_line or PurePosixPath(place.library).name
    name = appearance.name(place.function) or (f"{place.pc:#x}" if place.pc is not None else "")
    room = max(12, width - length(start) - len(where) - 2)
    if len(name) > room and not appearance.full_names:
        name = "…" + name[-room + 1 :]
    is_users = place.line and not is_library(place.file)
    return [*start, (name, "" if is_users else "muted"), (f"  {where}", "type" if is_users else "muted")]


class StackPane(Pane):
    label = "Stack"

    def build(self) -> list[Row]:
        rows = []
        for level, frame in enumerate(self.snapshot.frames):
            marker = glyphs.FOCUS if level == self.snapshot.frame_index else " "
            rows.append(place_row(self.appearance, [(marker, "accent"), (f"{level} ", "muted")], frame, self.columns))
        return rows

    def current(self) -> int:
        return self.snapshot.frame_index

    def moved(self) -> None:
        if self.rows:
            self.steer(FocusFrame(self.cursor))

    def activate(self) -> None:
        if self.rows and self.cursor == self.snapshot.frame_index:
            self.send(ShowPlace(self.snapshot.frames[self.cursor]))  # which may not be where the fault is
        else:
            self.moved()

    def hint(self) -> Row:
        return [(self.snapshot.frames[self.cursor].function, "muted")] if self.rows else []

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("frames", "No frames.")
