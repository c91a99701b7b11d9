"""A demo under the debugger: main, its kernel, the focus and the breakpoints."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cudaview.binary.sass import lane_mask
from cudaview.mock import variables
from cudaview.mock.gpu import MOST_BLOCKS, Grid, Recording
from cudaview.mock.values import Pointer, Refused, evaluate
from cudaview.mock.variables import THREADS, Thread, Var

HOST_CODE = 0x5555_5555_5000
Outcome = tuple[str, Any] | None  # why it stopped, with a detail; None if it runs for ever


class Frame(NamedTuple):
    pc: int
    function: str
    file: str
    line: int


@dataclass
class Break:
    number: int
    request: str
    at: Frame | None
    condition: str = ""
    enabled: bool = True
    hits: int = 0


class Program:
    def __init__(self, source: Path, write: Callable[[str], None], on_launch: Callable[[], None]) -> None:
        self.source, self.kernel, self.recording = source, source.stem, Recording(source)
        self.text = dict(enumerate(source.read_text().split("\n"), 1))
        main = self._line_with("int main") + 1
        self.entry = HOST_CODE + 16 * main
        self.statements = [n for n, text in self.text.items() if n > main and re.search(r"[(=]|return", text)]
        self.blocks, self.break_on_launch, self.printed = MOST_BLOCKS, False, 0
        self.breakpoints: dict[int, Break] = {}
        self._write, self._on_launch = write, on_launch
        self.end()

    def end(self) -> None:
        self.line: int | None = None  # of main; None while there is no process
        self.grid: Grid | None = None
        self.thread: int | None = None  # in focus; None for the host
        self.level = 0
        self.launched = False

    def _line_with(self, text: str) -> int:
        return next(number for number, line in self.text.items() if text in line)

    # Looking

    def frame_at(self, pc: int) -> Frame:
        if pc not in self.recording.code:
            return Frame(pc, "main", str(self.source), (pc - HOST_CODE) // 16)
        function, file, line, _ = self.recording.code[pc]
        path = str(self.source) if file == self.source.name else file and f"/usr/local/cuda/include/{file}"
        return Frame(pc, function, path, line)

    def frames(self, thread: int | None) -> list[Frame]:
        if self.line is None:
            raise Refused("No stack.")
        if thread is None or not self.grid:
            return [self.frame_at(HOST_CODE + 16 * self.line)]
        moment = self.grid.moment(thread)
        return [self.frame_at(pc) for pc in (moment.pc, *moment.returns)]

    def variables(self, thread: int | None, level: int) -> list[Var]:
        frame = self.frames(thread)[level]
        if thread is None or not self.grid:
            return variables.in_main(self.kernel, self.blocks, lambda text: frame.line > self._line_with(text))
        return variables.on_device(frame.function, Thread(self.blocks, thread, frame.line, self.grid.passed))

    def scope(self, thread: int | None, level: int, mentioned: str) -> dict[str, Any]:
        if self.line is None:
            return {}
        named = (one for one in self.variables(thread, level) if one.name in mentioned)
        scope = {one.name: one.value() if callable(one.value) else one.value for one in named}
        scope["$pc"] = Pointer(self.frames(thread)[level].pc)
        if thread is not None and self.grid:
            sizes = {"threadIdx": (thread % THREADS, 0), "blockIdx": (thread // THREADS, 0)}
            sizes |= {"blockDim": (THREADS, 1), "gridDim": (self.blocks, 1)}
            scope |= {name: {"x": x, "y": rest, "z": rest} for name, (x, rest) in sizes.items()}
            if isinstance(mask := lane_mask(self.recording.code[self.frames(thread)[0].pc].text), str):
                scope[f"${mask}"] = 0xFFFFFFFF  # as in ballot.cu
            faulted = self.grid.is_faulted(thread // 32)
            if faulted:  # the operands of its load
                address = variables.loaded_from(thread)
                scope |= {"$R4": address & 0xFFFFFFFF, "$R5": address >> 32}
            scope["$errorpc"] = Pointer(self.frames(thread)[0].pc - 16) if faulted else "<unavailable>"
        return scope

    def evaluate(self, expression: str) -> Any:
        return evaluate(expression, self.scope(self.thread, self.level, expression))

    def resolve(self, location: str) -> Frame | None:
        """The first statement of a function, or the first on or after a line."""
        pcs = [*filter(self.recording.starts_line, self.recording.code), *(HOST_CODE + 16 * n for n in self.statements)]
        starts = sorted((at for at in map(self.frame_at, pcs) if at.file == str(self.source)), key=lambda at: at.line)
        if asked := re.fullmatch(r"(?:(.+):)?(\d+)", location):
            ours = f"/{self.source}".endswith(f"/{asked[1] or self.source}")
            return next((at for at in starts if ours and at.line >= int(asked[2])), None)
        return next((at for at in starts if at.function == location), None)

    # Moving

    def start(self) -> Outcome:
        self.end()
        self.line = self.statements[0]
        return self._hit(None) or self.resume()

    def resume(self, until_next_line: bool = False) -> Outcome:
        if self.grid and self.thread is not None and not self.grid.faulted and self._breaks_at(self.thread):
            self.grid.issue(self.thread // 32)
        elif self.grid and self.grid.faulted:
            self.end()
            return "killed", None
        while self.line is not None:
            text = self.text[self.line]
            if "cudaDeviceSynchronize" in text and (outcome := self._run_kernel()) != ("finished", None):
                return outcome
            if printed := re.search(r'printf\("(.*)\\n", (\w+)', text):
                self._write(printed[1] % (self.blocks * THREADS if printed[2] == "n" else 0) + "\n")
            self.line = next((line for line in self.statements if line > self.line), None)
            self.thread, self.level = None, 0
            if self.line and (outcome := self._hit(None) or (("stepped", None) if until_next_line else None)):
                return outcome
        self.end()
        return "exited", None

    def _run_kernel(self) -> Outcome:
        if not self.grid:
            self.grid, self.launched = Grid(self.recording, self.blocks), True
            self._on_launch()
            if self.break_on_launch and (entry := self.resolve(self.kernel)):
                self.thread = self.grid.run({entry.pc}, lambda thread: True)
                return "launched", None
        pcs = {one.at.pc for one in self.breakpoints.values() if one.at and one.enabled}
        thread = self.grid.run(pcs, lambda thread: bool(self._breaks_at(thread, test=True)))
        if thread is not None:
            return self._hit(thread)
        if self.grid.faulted:
            return self._faulted()
        if self.grid.positions:
            return None
        self.grid = None
        return "finished", None

    def step(self, arrived: Callable[[Frame, int], bool], reason: str = "stepped") -> Outcome:
        """Move the warp in focus until its lane is at a frame and stack depth that will do."""
        grid, thread = self.grid, self.thread
        if thread is None or not grid or grid.faulted:
            return self.resume(until_next_line=True)
        self.level = 0
        for _ in range(2 * len(grid.path)):
            grid.issue(thread // 32)
            if grid.faulted:
                return self._faulted()
            if thread // 32 not in grid.positions:
                self.thread = 32 * min(grid.positions) if grid.positions else None
                return "stepped", None
            if grid.path[grid.positions[thread // 32]].active >> thread % 32 & 1:
                frames = self.frames(thread)
                if outcome := self._hit(thread):
                    return outcome
                if arrived(frames[0], len(frames)):
                    return reason, variables.returned(thread) if reason == "returned" else None
        return None

    def interrupt(self) -> None:
        self.thread, self.level = self.thread or 0, 0

    def _faulted(self) -> Outcome:
        assert self.grid
        self.thread, self.level = 32 * self.grid.wild_warp, 0
        return "faulted", None

    def _breaks_at(self, thread: int | None, test: bool = False) -> Break | None:
        pc = self.frames(thread)[0].pc
        there = (one for one in self.breakpoints.values() if one.enabled and one.at and one.at.pc == pc)
        return next((one for one in there if not (test and one.condition) or self._holds(one.condition, thread)), None)

    def _holds(self, condition: str, thread: int | None) -> bool:
        try:
            return bool(evaluate(condition, self.scope(thread, 0, condition)))
        except Refused:
            return False

    def _hit(self, thread: int | None) -> Outcome:
        if not (hit := self._breaks_at(thread, test=True)):
            return None
        hit.hits += 1
        self.thread, self.level = thread, 0
        return "breakpoint", hit
