"""A demo under the debugger: main, its kernel, the focus and the breakpoints."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from cudaview.binary.sass.barriers import lane_mask
from cudaview.binary.sass.operands import parse
from cudaview.mock import variables
from cudaview.mock.gpu import ALL_LANES, INSTRUCTION_SIZE, MOST_BLOCKS, Grid, Recording
from cudaview.mock.values import Pointer, Refused, evaluate
from cudaview.mock.variables import THREADS, Thread, Variable

HOST_CODE = 0x5555_5555_5000  # each line of main is one made-up instruction from here on


class Frame(NamedTuple):
    pc: int
    function: str
    file: str
    line: int


@dataclass
class Breakpoint:
    number: int
    request: str
    at: Frame | None  # None while it is pending
    condition: str = ""
    enabled: bool = True
    hits: int = 0
    temporary: bool = False
    commands: tuple[str, ...] = ()  # kept, and never run


class Reason(Enum):
    BREAKPOINT = auto()
    LAUNCHED = auto()
    STEPPED = auto()
    RETURNED = auto()
    REACHED = auto()
    INTERRUPTED = auto()
    FAULTED = auto()
    EXITED = auto()
    KILLED = auto()


class Stop(NamedTuple):
    """Why the program stopped. A motion gives None in its place if the program runs for ever."""

    reason: Reason
    breakpoint: Breakpoint | None = None
    returned: float | None = None


Arrived = Callable[[Frame, int], bool]  # whether a step ends at this frame, with a stack of this depth


def _host_pc(line: int) -> int:
    return HOST_CODE + INSTRUCTION_SIZE * line


class Program:
    def __init__(self, source: Path, write: Callable[[str], None], on_launch: Callable[[], None]) -> None:
        self.source = source
        self.kernel = source.stem
        self.recording = Recording(source)
        self.text = dict(enumerate(source.read_text().split("\n"), 1))
        opening = self._line_with("int main") + 1
        self.entry = _host_pc(opening)
        self.statements = [n for n, text in self.text.items() if n > opening and re.search(r"[(=]|return", text)]
        self.blocks = MOST_BLOCKS
        self.break_on_launch = False
        self.values_printed = 0
        self.assigned: dict[tuple[int | None, str], Any] = {}  # by thread and name
        self.breakpoints: dict[int, Breakpoint] = {}
        self._write, self._on_launch = write, on_launch
        self.end()

    def end(self) -> None:
        self.line: int | None = None  # of main; None while there is no process
        self.grid: Grid | None = None
        self.thread: int | None = None  # in focus; None for the host
        self.level = 0  # of the selected frame
        self.launched = False

    def focus_on(self, thread: int | None) -> None:
        self.thread, self.level = thread, 0

    def _line_with(self, text: str) -> int:
        return next(number for number, line in self.text.items() if text in line)

    # Looking

    def frame_at(self, pc: int) -> Frame:
        if pc not in self.recording.code:
            return Frame(pc, "main", str(self.source), (pc - HOST_CODE) // INSTRUCTION_SIZE)
        code = self.recording.code[pc]
        if code.file == self.source.name:
            return Frame(pc, code.function, str(self.source), code.line)
        return Frame(pc, code.function, f"/usr/local/cuda/include/{code.file}" if code.file else "", code.line)

    def frames(self, thread: int | None) -> list[Frame]:
        """Gives a thread's stack, from the innermost frame outwards."""
        if self.line is None:
            raise Refused("No stack.")
        if thread is None or not self.grid:
            return [self.frame_at(_host_pc(self.line))]
        moment = self.grid.moment(thread)
        return [self.frame_at(pc) for pc in (moment.pc, *moment.returns)]

    def variables(self, thread: int | None, level: int) -> list[Variable]:
        frame = self.frames(thread)[level]
        if thread is None or not self.grid:
            found = variables.in_main(self.kernel, self.blocks, lambda text: frame.line > self._line_with(text))
        else:
            found = variables.on_device(frame.function, Thread(self.blocks, thread, frame.line, self.grid.passed))
        return [known._replace(value=self.assigned.get((thread, known.name), known.value)) for known in found]

    def evaluate(self, expression: str) -> Any:
        if assignment := re.fullmatch(r"\((?P<name>.+)\) = (?P<value>.+)", expression):
            old = self.evaluate(assignment["name"])
            if not assignment["name"].isidentifier() or not isinstance(old, int | float):
                raise Refused("The demo can change only a plain number, and its recorded path stays the same.")
            expression = assignment["name"]
            self.assigned[self.thread, expression] = type(old)(self.evaluate(assignment["value"]))
        return evaluate(expression, self._scope(self.thread, self.level, expression))

    def _scope(self, thread: int | None, level: int, expression: str) -> dict[str, Any]:
        """Gives the names that an expression may use. Only the variables that it mentions are worked out."""
        if self.line is None:
            return {}
        mentioned = [variable for variable in self.variables(thread, level) if variable.name in expression]
        scope = {variable.name: variable.read() for variable in mentioned}
        scope["$pc"] = Pointer(self.frames(thread)[level].pc)
        if thread is not None and self.grid:
            scope |= self._built_ins(self.grid, thread)
        return scope

    def _built_ins(self, grid: Grid, thread: int) -> dict[str, Any]:
        """Gives CUDA's own variables, and the few registers that cudaview asks for."""
        pc = self.frames(thread)[0].pc
        names: dict[str, Any] = {
            "threadIdx": {"x": thread % THREADS, "y": 0, "z": 0},
            "blockIdx": {"x": thread // THREADS, "y": 0, "z": 0},
            "blockDim": {"x": THREADS, "y": 1, "z": 1},
            "gridDim": {"x": self.blocks, "y": 1, "z": 1},
            "$errorpc": "<unavailable>",
        }
        mask = lane_mask(parse(self.recording.code[pc].text))
        if isinstance(mask, str):  # it is in a register
            names[f"${mask}"] = ALL_LANES  # as in ballot.cu
        if grid.is_in_loop(thread // 32):
            registers = self.recording.registers[self.recording.role_of(thread // 32)]
            names |= {f"${name}": value for name, value in registers.items()}
        if grid.is_faulted(thread // 32):
            names |= {f"${name}": lanes[thread % 32] for name, lanes in self.recording.at_fault.items()}
            names["$errorpc"] = Pointer(pc - INSTRUCTION_SIZE)
        return names

    def resolve(self, location: str) -> Frame | None:
        """Finds the first statement of a function, or the first on or after a line."""
        pcs = [*filter(self.recording.starts_line, self.recording.code), *map(_host_pc, self.statements)]
        starts = [frame for frame in map(self.frame_at, pcs) if frame.file == str(self.source)]
        starts.sort(key=lambda frame: frame.line)
        place = re.fullmatch(r"(?:(?P<file>.+):)?(?P<line>\d+)", location)
        if not place:
            return next((frame for frame in starts if frame.function == location), None)
        if place["file"] and not f"/{self.source}".endswith(f"/{place['file']}"):
            return None
        return next((frame for frame in starts if frame.line >= int(place["line"])), None)

    # Moving

    def start(self) -> Stop | None:
        self.end()
        self.assigned.clear()
        self.line = self.statements[0]
        return self._stop_at_breakpoint(None) or self.resume()

    def resume(self, until_next_line: bool = False) -> Stop | None:
        if self.grid and self.grid.faulted:
            self.end()
            return Stop(Reason.KILLED)
        if self.grid:
            pcs = {point.at.pc for point in self.breakpoints.values() if point.at and point.enabled}
            for warp in [warp for warp in self.grid.positions if self.grid.warp_moment(warp).pc in pcs]:
                self.grid.issue(warp)  # every warp at a breakpoint passes it, as on the mock driver
        while self.line is not None:
            statement = self.text[self.line]
            if "cudaDeviceSynchronize" in statement:
                stop = self._run_kernel()
                if self.grid:  # the kernel has not finished
                    return stop
            self._run_printf(statement)
            self.line = next((line for line in self.statements if line > self.line), None)
            self.focus_on(None)
            if self.line and (stop := self._stop_at_breakpoint(None)):
                return stop
            if self.line and until_next_line:
                return Stop(Reason.STEPPED)
        self.end()
        return Stop(Reason.EXITED)

    def _run_printf(self, statement: str) -> None:
        if call := re.search(r'printf\("(?P<format>.*)\\n", (?P<argument>\w+)', statement):
            value = self.blocks * THREADS if call["argument"] == "n" else 0
            self._write(call["format"] % value + "\n")

    def _run_kernel(self) -> Stop | None:
        """Launches the kernel if need be, and runs it. If it finishes, there is no grid afterwards."""
        if not self.grid:
            self.grid, self.launched = Grid(self.recording, self.blocks), True
            self._on_launch()
            if self.break_on_launch and (entry := self.resolve(self.kernel)):
                self.thread = self.grid.run({entry.pc}, lambda thread: True)
                return Stop(Reason.LAUNCHED)
        pcs = {breakpoint.at.pc for breakpoint in self.breakpoints.values() if breakpoint.at and breakpoint.enabled}
        thread = self.grid.run(pcs, lambda thread: self._breakpoint_for(thread) is not None)
        if thread is not None:
            return self._stop_at_breakpoint(thread)
        if self.grid.faulted:
            return self._stop_at_fault(self.grid)
        if not self.grid.positions:
            self.grid = None
        return None

    def step(self, arrived: Arrived, reason: Reason = Reason.STEPPED) -> Stop | None:
        """Moves the warp in focus until its lane has arrived. On the host, every step is one line."""
        grid, thread = self.grid, self.thread
        if thread is None or not grid or grid.faulted:
            return self.resume(until_next_line=True)
        self.level = 0
        for _ in range(2 * grid.length):  # after that, it is going round its loop
            grid.issue(thread // 32)
            if grid.faulted:
                return self._stop_at_fault(grid)
            if thread // 32 not in grid.positions:
                self.thread = 32 * min(grid.positions) if grid.positions else None
                return Stop(Reason.STEPPED)
            if not grid.is_active(thread):
                continue
            if stop := self._stop_at_breakpoint(thread):
                return stop
            frames = self.frames(thread)
            if arrived(frames[0], len(frames)):
                return Stop(reason, returned=variables.returned(thread) if reason is Reason.RETURNED else None)
        return None

    def interrupt(self) -> Stop:
        self.focus_on(self.thread or 0)
        return Stop(Reason.INTERRUPTED)

    def _stop_at_fault(self, grid: Grid) -> Stop:
        self.focus_on(32 * grid.wild_warp)
        return Stop(Reason.FAULTED)

    def _stop_at_breakpoint(self, thread: int | None) -> Stop | None:
        breakpoint = self._breakpoint_for(thread)
        if not breakpoint:
            return None
        breakpoint.hits += 1
        self.focus_on(thread)
        return Stop(Reason.BREAKPOINT, breakpoint)

    def _breakpoints_at(self, thread: int | None) -> list[Breakpoint]:
        """Lists the enabled breakpoints where a thread stands, whatever their conditions."""
        pc = self.frames(thread)[0].pc
        return [point for point in self.breakpoints.values() if point.enabled and point.at and point.at.pc == pc]

    def _breakpoint_for(self, thread: int | None) -> Breakpoint | None:
        """Finds the breakpoint that stops a thread where it stands."""
        return next((point for point in self._breakpoints_at(thread) if self._holds(point.condition, thread)), None)

    def _holds(self, condition: str, thread: int | None) -> bool:
        if not condition:
            return True
        try:
            return bool(evaluate(condition, self._scope(thread, 0, condition)))
        except Refused:
            return False
