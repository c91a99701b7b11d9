"""The host's threads."""

from __future__ import annotations

from cudaview.model.snapshot import View
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.panes.stack import place_row
from cudaview.tui.requests import (
    FocusHostThread,
)
from cudaview.tui.rows import Row


class ThreadsPane(Pane):
    label = "Threads"
    is_kept = True
    views = frozenset({View.THREADS})

    def build(self) -> list[Row]:
        rows = []
        for index, thread in enumerate(self.snapshot.threads):
            marker = glyphs.FOCUS if index == self.current() else " "
            start = [(marker, "accent"), (f"{thread.id:>2} ", "muted"), (f"{thread.name[:16]}  ", "bold")]
            rows.append(place_row(self.appearance, start, thread.place, self.columns))
        return rows

    def current(self) -> int | None:
        ids = [thread.id for thread in self.snapshot.threads]
        return ids.index(self.snapshot.thread) if self.snapshot.thread in ids and not self.snapshot.focus else None

    def moved(self) -> None:
        if self.rows:
            self.steer(FocusHostThread(self.snapshot.threads[self.cursor].id))

    def why_empty(self) -> str:
        alone = "A GPU dump holds no host threads. Open it with --host-core CORE to see them."
        return self.why_no_thread() or self.snapshot.problems.get("threads", alone)
