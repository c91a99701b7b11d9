"""The source, with marks for the frame, the fault and the breakpoints."""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from cudaview.analysis.groups import threads_on_lines
from cudaview.errors import CommandError
from cudaview.model.program import Breakpoint, ListedInstruction, Place, SourceFile
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.text import counted, printable
from cudaview.trace.snapshots import Excerpt
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    Send,
    ToggleBreakpoint,
)
from cudaview.tui.rows import Row, cut, length

Entry = int | ListedInstruction | Place  # the number of a line of this file, an instruction, or a line of another file
_GUTTER = 3  # columns, for a breakpoint, the fault and the frame
_FILES_KEPT = 16  # with their colours


class SourcePane(Pane):
    """A source file, or with SASS the function's instructions in address order under their lines."""

    label = "Source"
    views = frozenset({View.SOURCE})
    fault_note = "  ◂ fault"

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self.file: SourceFile | None = None
        self.sass = False  # whether the user has asked for it
        self._numbers: Sequence[int] = ()  # of the file's lines
        self._colored: list[Row] = []  # the file's lines; empty until they are ready
        self._colored_files: dict[SourceFile, list[Row]] = {}
        self._entries: Sequence[Entry] = ()
        self._lists_instructions = False
        self._goal: Place | None = None  # where the cursor is about to go
        self._followed: object = None
        self._threads_on_line: Mapping[int, int] = {}

    # Which file, and where in it

    def show(self, snapshot: Snapshot) -> None:
        place = snapshot.place
        # The cursor stays where the user put it until the program, the focus or the view moves.
        moment = (place, snapshot.stop, snapshot.focus, self.sass, bool(snapshot.instructions), snapshot.source)
        if place and moment != self._followed:
            self._followed, self._goal = moment, place
            self._set_file(snapshot.source)
        super().show(snapshot)
        self._goal = None

    def show_sass(self, on: bool) -> None:
        self.sass = on
        self.views = frozenset({View.SOURCE, View.INSTRUCTIONS} if on else {View.SOURCE})

    def follow_again(self) -> None:
        """Makes the next snapshot bring the cursor back to its place."""
        self._followed = None

    def renew(self, file: SourceFile) -> None:
        if self.file and self.file.path == file.path:
            self._set_file(file)
            self.show(self.snapshot)

    def open(self, file: SourceFile, line: int) -> None:
        self._set_file(file)
        self.show_sass(False)
        self.build()
        self.put_cursor(self._row_of(Place(file=file.path, line=line)), centre=True)

    def current(self) -> int | None:
        return self._row_of(self._goal) if self._goal else None

    def _row_of(self, place: Place) -> int:
        if not self._lists_instructions:
            return bisect_left(self._numbers, place.line or 1)
        for index, entry in enumerate(self._entries):
            if isinstance(entry, ListedInstruction) and entry.place.pc == place.pc:
                return index
        return 0

    def _set_file(self, file: SourceFile | None) -> None:
        if file is self.file:
            return
        self.file, self.left = file, 0
        self._numbers, self._colored = (), []
        if file and file.lines:
            self._numbers = file.numbers if isinstance(file, Excerpt) else range(1, len(file.lines) + 1)
            self._colored = self._colored_files.get(file, [])
            if not self._colored:
                self.run_worker(self._color(file), exclusive=True)

    async def _color(self, file: SourceFile) -> None:
        def work() -> list[Row]:
            from cudaview.tui.highlight import highlighted  # Pygments is slow to import

            return highlighted(file.path, file.lines)

        await self.screen.wait_for_refresh()  # plain text first
        rows = await asyncio.to_thread(work)
        if len(self._colored_files) >= _FILES_KEPT:
            del self._colored_files[next(iter(self._colored_files))]
        self._colored_files[file] = rows
        if file is self.file:
            self._colored = rows
            self.refresh()

    # Rows

    def build(self) -> list[Row]:
        groups = self.snapshot.groups
        self._threads_on_line = threads_on_lines(groups, self.file.path) if groups and self.file else {}
        listing = self.snapshot.instructions if self.sass or not self._numbers else ()
        self._lists_instructions = bool(listing)
        self._entries = self._under_their_lines(listing) if listing else self._numbers
        self.frozen = _GUTTER if listing or not self._numbers else _GUTTER + len(f"{self._numbers[-1]} ")
        return []

    def _under_their_lines(self, listing: Sequence[ListedInstruction]) -> list[Entry]:
        entries: list[Entry] = []
        previous = ""
        for instruction in listing:
            place = instruction.place
            if place.line and place.file_line != previous:
                in_this_file = self.file and place.is_in(self.file.path) and place.line in self._numbers
                entries.append(place.line if in_this_file else place)
            entries.append(instruction)
            previous = place.file_line
        return entries

    def count(self) -> int:
        return len(self._entries)

    def row(self, index: int) -> Row:
        entry = self._entries[index]
        if isinstance(entry, Place):
            return [(f"   {entry.file_line}", "muted")]
        return self._instruction_row(entry) if isinstance(entry, ListedInstruction) else self._line_row(entry)

    def fitted(self, row: Row, index: int) -> Row:
        """Puts the count of a line's threads at the right edge, so that the code stays put when it comes."""
        entry = self._entries[index]
        threads = self._threads_on_line.get(entry) if isinstance(entry, int) else None
        if not threads:
            return row
        count = f" {counted(threads, 'thread')}"
        if length(row) + len(count) > self.columns:
            count = f" {threads:,}"
        row = cut(row, self.columns - len(count))
        return [*row, (count.rjust(self.columns - length(row)), "waiting")]

    def _instruction_row(self, instruction: ListedInstruction) -> Row:
        def is_here(place: Place | None) -> bool:
            return place is not None and place.pc == instruction.place.pc

        body = [(f" {(instruction.place.pc or 0) & 0xFFFFFF:06x}  ", "muted"), (instruction.text, "")]
        breakpoints = (each for each in self.snapshot.breakpoints if any(map(is_here, each.locations)))
        return self._marked(
            body, next(breakpoints, None), is_here(self.snapshot.error_place), is_here(self.snapshot.frame)
        )

    def _line_row(self, number: int) -> Row:
        def is_here(place: Place | None) -> bool:
            return bool(place and self.file and place.line == number and place.is_in(self.file.path))

        text = self._colored[bisect_left(self._numbers, number)] if self._colored else [(self._text_of(number), "")]
        body = [(f"{number:>{len(str(self._numbers[-1]))}} ", "muted"), *text]
        breakpoint = next((each for each in self.snapshot.breakpoints if is_here(each.place)), None)
        if self._lists_instructions:  # the instructions have those marks
            return self._marked(body, breakpoint, is_fault=False, is_frame=False)
        frame = self.snapshot.python_place or self.snapshot.frame
        return self._marked(body, breakpoint, is_here(self.snapshot.error_place), is_here(frame))

    def _marked(self, body: Row, breakpoint: Breakpoint | None, is_fault: bool, is_frame: bool) -> Row:
        if is_fault or is_frame:
            body = [(text, f"{roles} bold") for text, roles in body]
        row = [
            glyphs.of_breakpoint(breakpoint) if breakpoint else (" ", ""),
            (glyphs.FAULT, "faulted") if is_fault else (" ", ""),
            (glyphs.HERE, "accent") if is_frame else (" ", ""),
            *body,
        ]
        if is_fault:
            row.append((self.fault_note, "faulted"))
        elif is_frame and self.snapshot.error_place and self.snapshot.frame_index == 0:
            row.append(("  ◂ warp halted here", "accent"))
        elif breakpoint and breakpoint.details and length(row) < self.columns:
            row.append((f"  {breakpoint.details}", "breakpoint"))
        return row

    def _text_of(self, entry: Entry) -> str:
        if isinstance(entry, ListedInstruction):
            return entry.text
        if isinstance(entry, int) and self.file:
            return self.file.lines[bisect_left(self._numbers, entry)]
        return ""

    def text_of(self, index: int) -> str:
        entry = self._entries[index]
        if self._lists_instructions and not isinstance(entry, int):
            return super().text_of(index)
        return printable(self._text_of(entry))

    # For commands

    def line_at_cursor(self) -> Place:
        entry = self._entries[self.cursor] if self._entries else None
        if isinstance(entry, int) and self.file:
            return Place(file=self.file.path, line=entry)
        place = entry.place if isinstance(entry, ListedInstruction) else entry
        if isinstance(place, Place) and place.line:
            return place
        raise CommandError("There is no line of source under the cursor.")

    def location(self) -> str:
        """The place under the cursor, as cuda-gdb names one."""
        entry = self._entries[self.cursor] if self._entries else None
        if isinstance(entry, ListedInstruction):
            return f"*{entry.place.pc:#x}"
        if isinstance(entry, Place):
            return f"{entry.file}:{entry.line}"
        if entry and self.file:
            return f"{self.file.path}:{entry}"
        key = self.appearance.key("add-breakpoint")
        raise CommandError(f"There is no line under the cursor. Press {key} to name a place.")

    def find(self, text: str) -> bool:
        """Goes to a line number, or to the next row that holds some text. Lower case matches either case."""
        if text.isdecimal() and self.file and self.file.lines:
            self.open(self.file, int(text))
            return True
        for distance in range(1, self.count() + 1):
            index = (self.cursor + distance) % self.count()
            line = self._text_of(self._entries[index])
            if text in (line.lower() if text.islower() else line):
                self.put_cursor(index, centre=True)
                return True
        return False

    def clicked(self, column: int) -> None:
        if column < _GUTTER:
            self.send(ToggleBreakpoint())

    # Words

    def subtitle(self) -> Row:
        file, frame = self.file, self.snapshot.frame
        if not file:
            return [(self._why_no_lines(), "warning")] if self.count() else []
        row: Row = [(PurePosixPath(file.path).name, "")]
        if file.problem:
            trouble = " is missing: see --source-map" if file.missing else " cannot be shown"
            row.append((trouble, "warning"))
        elif file.stale:
            since = "dump" if self.snapshot.is_dump else "build"
            row.append((f" changed since the {since}: lines may be off", "warning"))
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
            run, add = self.appearance.key("run"), self.appearance.key("add-breakpoint")
            return f"main has no source lines: build with nvcc -g -G. You can still run ({run}), or break ({add})."
        if snapshot.frame:
            return f"There are {self._why_no_lines()}. {snapshot.problems.get('instructions', 'Disassembling…')}"
        return self.why_no_thread() or snapshot.problems.get("frames", "")
