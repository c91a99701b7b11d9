from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import PurePosixPath

from cudaview.analysis.groups import threads_on_lines
from cudaview.model.program import Instruction, Place, SourceFile
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.session import View
from cudaview.tui import glyphs
from cudaview.tui.pane import Look, Pane, Row, length

Entry = int | Instruction | Place  # a line of this file, an instruction, or a line of another file


class SourcePane(Pane):
    """A source file, or with SASS the function's instructions in address order under their lines."""

    label = "Source"

    def __init__(self, look: Look) -> None:
        super().__init__(look)
        self.file: SourceFile | None = None
        self._entries: Sequence[Entry] = ()
        self._colored: dict[SourceFile, list[Row]] = {}
        self._rows_of_file: list[Row] = []
        self._goal: Place | None = None
        self._followed: object = None
        self._counts: dict[int, int] = {}
        self.sass = False

    @property
    def views(self) -> frozenset[View]:  # type: ignore[override]
        return frozenset({View.SOURCE, View.INSTRUCTIONS} if self.sass else {View.SOURCE})

    def show(self, snapshot: Snapshot) -> None:
        place = snapshot.place
        # The cursor stays where the user put it until the program, the focus or the view moves.
        moment = (place, snapshot.stop, snapshot.focus, self.sass, bool(snapshot.instructions), snapshot.source)
        if place and moment != self._followed:
            self._followed, self._goal = moment, place
            self._set_file(snapshot.source)
        super().show(snapshot)
        self._goal = None

    def follow_again(self) -> None:
        self._followed = None

    def open(self, file: SourceFile, line: int) -> None:
        self._set_file(file)
        self.sass, self._goal = False, Place(file=file.path, line=line)
        self.rows = self.build()
        self.put_cursor(self.current() or 0, centre=True)
        self._goal = None

    def _set_file(self, file: SourceFile | None) -> None:
        if file is not self.file:
            self.file, self.left = file, 0
            self._rows_of_file = self._colored.get(file, []) if file else []
            if file and file.lines and not self._rows_of_file:
                self.run_worker(self._color(file), exclusive=True)

    async def _color(self, file: SourceFile) -> None:
        def work() -> list[Row]:
            from cudaview.tui.highlight import highlighted  # Pygments is slow to import

            return highlighted(file.path, file.lines)

        await self.screen.wait_for_refresh()  # plain text first
        self._rows_of_file = await asyncio.to_thread(work)
        self._colored = {**dict(list(self._colored.items())[-15:]), file: self._rows_of_file}
        self.refresh()

    def build(self) -> list[Row]:
        lines, groups = self.file.lines if self.file else (), self.snapshot.groups
        # Until this stop is counted, the column keeps its width, so that the text does not jump at each step.
        if groups is not None or not self.snapshot.sms:
            self._counts = threads_on_lines(groups or (), self.file.path) if self.file else {}
        elif self._counts:
            self._counts = {0: max(self._counts.values())}
        listing = self.snapshot.instructions if self.sass or not lines else ()
        if not listing:
            self._entries = range(1, len(lines) + 1)
            return []
        entries: list[Entry] = []
        previous = ""
        for instruction in listing:
            at = instruction.place
            if at.line and at.file_line != previous:
                ours = self.file and at.is_in(self.file.path) and at.line <= len(lines)
                entries.append(at.line if ours else at)
            entries.append(instruction)
            previous = at.file_line
        self._entries = entries
        return []

    def count(self) -> int:
        return len(self._entries)

    def current(self) -> int | None:
        if not (goal := self._goal):
            return None
        if isinstance(self._entries, range):
            return (goal.line or 1) - 1
        return next(
            (n for n, one in enumerate(self._entries) if isinstance(one, Instruction) and one.place.pc == goal.pc), 0
        )

    def row(self, index: int) -> Row:
        """With the number of threads on the line, where they have been counted."""
        row, entry = self._marked(index), self._entries[index]
        if not self._counts:
            return row
        count = self._counts.get(entry, 0) if isinstance(entry, int) else 0
        width = len(f"{max(self._counts.values()):,}")
        return [(f"{count:>{width},}" if count else " " * width, "waiting"), *row]

    def _marked(self, index: int) -> Row:
        entry, digits = self._entries[index], len(str(len(self.file.lines))) if self.file else 1
        if isinstance(entry, Place):
            return [(f"   {entry.file_line}", "muted")]
        if isinstance(entry, Instruction):
            pc = entry.place.pc
            body = [(f" {(pc or 0) & 0xFFFFFF:06x}  ", "muted"), (entry.text, "")]
            stops = [one for one in self.snapshot.breakpoints if any(at.pc == pc for at in one.locations)]
            fault, here = (bool(at and at.pc == pc) for at in (self.snapshot.error_place, self.snapshot.frame))
        else:
            assert self.file
            path, with_sass = self.file.path, not isinstance(self._entries, range)
            text = self._rows_of_file[entry - 1] if self._rows_of_file else [(self.file.lines[entry - 1], "")]
            body = [(f"{entry:>{digits}} ", "muted"), *text]
            stops = [one for one in self.snapshot.breakpoints if one.place.line == entry and one.place.is_in(path)]
            fault, here = (
                bool(at and at.line == entry and at.is_in(path) and not with_sass)
                for at in (self.snapshot.error_place, self.snapshot.frame)
            )
        gutter = [
            glyphs.BREAKPOINTS[stops[0].state] if stops else (" ", ""),
            (glyphs.FAULT if fault else " ", "faulted"),
            (glyphs.HERE if here else " ", "accent"),
        ]
        row = gutter + [(text, f"{roles} bold" if fault or here else roles) for text, roles in body]
        if fault:
            return [*row, ("  ◂ fault", "faulted")]
        if here and self.snapshot.error_place and self.snapshot.frame_index == 0:
            return [*row, ("  ◂ warp halted here", "accent")]
        if stops and stops[0].condition and length(row) < self.columns:
            return [*row, (f"  if {stops[0].condition}", "breakpoint")]
        return row

    def location(self) -> str:
        """The place under the cursor, as cuda-gdb names one."""
        entry = self._entries[self.cursor] if self._entries else ""
        if isinstance(entry, Instruction):
            return f"*{entry.place.pc:#x}"
        if isinstance(entry, Place):
            return f"{entry.file}:{entry.line}"
        return f"{self.file.path}:{entry}" if self.file and entry else ""

    def find(self, text: str) -> bool:
        """Go to a line number, or to the next row that holds some text."""
        if text.isdecimal() and self.file and self.file.lines:
            self.open(self.file, int(text))
            return True
        for step in range(1, self.count() + 1):
            entry = self._entries[index := (self.cursor + step) % self.count()]
            line = self.file.lines[entry - 1] if isinstance(entry, int) and self.file else getattr(entry, "text", "")
            if text in (line.lower() if text.islower() else line):
                self.put_cursor(index, centre=True)
                return True
        return False

    def clicked(self, column: int) -> None:
        if column < 3 + len(f"{max(self._counts.values()):,}" if self._counts else ""):
            self.ask("toggle_breakpoint")

    def subtitle(self) -> Row:
        file, frame = self.file, self.snapshot.frame
        if not file:
            return [(self._why_no_lines(), "warning")] if self.count() else []
        row: Row = [(PurePosixPath(file.path).name, "")]
        if file.problem:
            row.append(
                (" is missing: see --source-map" if "missing" in file.problem else " cannot be shown", "warning")
            )
        elif file.stale:
            row.append(
                (f" changed since the {'dump' if self.snapshot.is_dump else 'build'}: lines may be off", "warning")
            )
        elif self.sass and (problem := self.snapshot.problems.get("instructions")):
            row.append((f" {problem}", "warning"))
        elif frame and self.snapshot.error_place and frame.file_line != str(self.snapshot.place):
            row.append((f" (halted at {frame})", "muted"))
        return row

    def _why_no_lines(self) -> str:
        return f"no lines: built without {'-G or -lineinfo' if self.snapshot.focus else '-g'}"

    def hint(self) -> Row:
        return [(self.file.problem or self.file.path, "muted")] if self.file else []

    def why_empty(self) -> str:
        snapshot = self.snapshot
        if self.file:
            return f"{self.file.problem or 'The file is empty.'} {snapshot.problems.get('instructions', '')}"
        if snapshot.phase is Phase.IDLE and not snapshot.stop:
            return "main has no source lines: build with nvcc -g -G. You can still run (r), or set a breakpoint (B)."
        if snapshot.frame:
            return f"There are {self._why_no_lines()}. {snapshot.problems.get('instructions', 'Disassembling…')}"
        return self.why_no_thread() or snapshot.problems.get("frames", "")
