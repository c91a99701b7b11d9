"""The frames of the thread in focus."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePosixPath

from cudaview.mi.code import DEEPEST_STACK
from cudaview.model.facts.hosts import NoStackAtDump
from cudaview.model.frames import is_library
from cudaview.model.program import Place
from cudaview.model.python_frames import telling_frames
from cudaview.report.wording import sentence
from cudaview.text import printable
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


def _in_full(level: int, frame: Place) -> str:
    start = f"#{level} {frame.function or hex(frame.pc or 0)}"
    if frame.line:
        return printable(f"{start} at {frame.file}:{frame.line}")
    return printable(f"{start} in {frame.library}" if frame.library else start)


class StackPane(Pane):
    label = "Stack"
    is_kept = True

    def build(self) -> list[Row]:
        rows = []
        for level, frame in enumerate(self._native):
            marker = glyphs.FOCUS if level == self.snapshot.frame_index else " "
            rows.append(place_row(self.appearance, [(marker, "accent"), (f"{level} ", "muted")], frame, self.columns))
        if len(rows) >= DEEPEST_STACK:
            rows.append(
                [(f" … only {DEEPEST_STACK} frames are listed. In Console, bt -20 shows the outermost", "warning")]
            )
        if self.snapshot.python_frames:
            rows.append([(" Python, on the host's main thread" if self.snapshot.focus else " Python", "muted")])
            rows += [self._python_row(frame) for frame in self.snapshot.python_frames]
        elif self.snapshot.python_unread:
            rows.append([(f" {sentence(NoStackAtDump(self.snapshot.python_unread))}", "muted")])
        return rows

    @property
    def _native(self) -> Sequence[Place]:
        # The interpreter's own frames give way to the Python that they run, unless one of them is selected.
        frames = self.snapshot.frames
        first = next((level for level, frame in enumerate(frames) if "PyEval_EvalFrame" in frame.function), len(frames))
        return frames[:first] if self.snapshot.python_frames and self.snapshot.frame_index < first else frames

    def _python_row(self, frame: Place) -> Row:
        is_users = bool(telling_frames([frame])) and "-packages/" not in frame.file
        row = place_row(self.appearance, [("   ", "")], frame, self.columns)
        return row if is_users else [(text, "muted") for text, _ in row]

    def _python_frame_at_cursor(self) -> Place | None:
        level = self.cursor - len(self._native) - 1
        return self.snapshot.python_frames[level] if 0 <= level < len(self.snapshot.python_frames) else None

    def text_at_cursor(self) -> str:
        return self.whole_text()

    def whole_text(self) -> str:
        """Gives the stack with whole names and paths."""
        lines = [_in_full(level, frame) for level, frame in enumerate(self._native)]
        return "\n".join([*lines, *map(self.text_of, range(len(lines), self.count()))])

    def _frame_at_cursor(self) -> Place | None:
        return self.snapshot.frames[self.cursor] if self.cursor < len(self._native) else None

    def current(self) -> int:
        return self.snapshot.frame_index

    def moved(self) -> None:
        if self._frame_at_cursor():
            self.steer(FocusFrame(self.cursor))

    def activate(self) -> None:
        if frame := self._python_frame_at_cursor():
            self.send(ShowPlace(frame))
        elif self.rows and self.cursor == self.snapshot.frame_index:
            self.send(ShowPlace(self.snapshot.frames[self.cursor]))  # which may not be where the fault is
        else:
            self.moved()

    def hint(self) -> Row:
        return [(frame.function, "muted")] if (frame := self._frame_at_cursor()) else []

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("frames", "No frames.")
