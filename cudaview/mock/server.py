"""Reads MI commands and answers them. Each `mi_` method is the command of that name."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from cudaview.mock import memory, records
from cudaview.mock.console import COMMANDS, run_console
from cudaview.mock.gpu import seat_of
from cudaview.mock.program import Arrived, Breakpoint, Program, Reason, Stop
from cudaview.mock.records import Fields, Named, written, written_fields
from cudaview.mock.values import Refused, compiled, shown
from cudaview.mock.variables import THREADS


def _words(line: str) -> list[str]:
    tokens = re.findall(r'"(?:[^"\\]|\\.)*"|\S+', line)
    return [_unquoted(token) if token.startswith('"') else token for token in tokens]


def _unquoted(string: str) -> str:
    """Reads an MI string, which is a JSON string but for its octal escapes."""

    def as_json(escape: re.Match[str]) -> str:
        return f"\\u{int(escape['octal'], 8):04x}" if escape["octal"] else escape[0]

    return str(json.loads(re.sub(r"\\(?P<octal>[0-7]{3})|\\.", as_json, string)))


def _option(args: tuple[str, ...], name: str) -> str:
    return args[args.index(name) + 1] if name in args else ""


class Server:
    program: Program  # once `file` has loaded one

    def __init__(self) -> None:
        self.terminal = os.devnull
        self.alive = False  # there is a process
        self.running = False
        self._token = ""  # of the command that is being carried out
        self._answered = False
        self._breakpoint_numbers = itertools.count(1)

    def serve(self) -> None:
        for line in sys.stdin:
            command = line.lstrip("0123456789")
            self._token, self._answered = line.removesuffix(command), False
            try:
                self._answer("done", self._carry_out(*_words(command)))
            except Refused as refused:
                self._answer("error", {"msg": str(refused)})
            except (ValueError, TypeError, LookupError):
                self._answer("error", {"msg": "The demo does not understand these arguments."})
            print("(gdb) ", flush=True)

    def _carry_out(self, name: str, *args: str) -> Fields | None:
        if name.startswith("-cuda-info-"):
            return self.mi_cuda_info(name.removeprefix("-cuda-info-"), *args)
        handler: Callable[..., Fields | None] | None = getattr(self, "mi" + name.replace("-", "_"), None)
        if not handler:
            raise Refused(f"Undefined MI command: {name[1:]}")
        return handler(*args)

    def emit(self, head: str, fields: Fields | None = None) -> None:
        print(f"{head},{written_fields(fields)}" if fields else head)

    def say(self, text: str) -> None:
        """Prints a line on the console."""
        print("~" + written(f"{text}\n"))

    def _answer(self, kind: str, fields: Fields | None = None) -> None:
        """Gives the command's one result. A motion answers before it starts, and later answers are dropped."""
        if not self._answered:
            self._answered = True
            self.emit(f"{self._token}^{kind}", fields)

    def load(self, source: str) -> None:
        self.program = Program(Path(source), self._print, self._modules_changed)

    def _print(self, text: str) -> None:
        with open(os.open(self.terminal, os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
            terminal.write(text)

    def _modules_changed(self) -> None:
        for breakpoint in self.program.breakpoints.values():
            self._breakpoint_changed(breakpoint)

    def _breakpoint_changed(self, breakpoint: Breakpoint) -> None:
        self.emit("=breakpoint-modified", {"bkpt": records.breakpoint(self.program, breakpoint)})

    # Settings

    def mi_gdb_set(self, *words: str) -> None:
        if words[:2] == ("cuda", "break_on_launch"):
            self.program.break_on_launch = words[2] != "none"

    def mi_gdb_show(self, *words: str) -> Fields:
        return {"value": "application" if self.program.break_on_launch else "none"}

    def mi_gdb_version(self) -> None:
        self.say("cudaview's mock of cuda-gdb")

    def mi_interpreter_exec(self, _: str, command: str) -> None:
        run_console(self, command)

    # Running

    def _move(self, motion: Callable[[], Stop | None]) -> None:
        if not self.alive:
            raise Refused("The program is not being run.")
        if self.running:
            raise Refused("Cannot execute this command while it runs.")
        self._answer("running")
        self.emit("*running", {"thread-id": "all"})
        sys.stdout.flush()
        self._report(motion())

    def _report(self, stop: Stop | None) -> None:
        self.running = stop is None
        if stop is None:
            return
        if stop.breakpoint:
            self._breakpoint_changed(stop.breakpoint)
        if self.program.line is None:
            self.alive = False
            self._modules_changed()
            self.emit("=thread-group-exited", {"id": "i1"})
        self.emit("*stopped", records.stopped(self.program, stop))
        if stop.breakpoint and stop.breakpoint.temporary:
            self.mi_break_delete(str(stop.breakpoint.number))
            self.emit("=breakpoint-deleted", {"id": stop.breakpoint.number})

    def _step(self, arrived: Arrived, reason: Reason = Reason.STEPPED) -> None:
        self._move(lambda: self.program.step(arrived, reason))

    def _depth(self) -> int:
        return len(self.program.frames(self.program.thread)) if self.alive else 0

    def mi_exec_run(self) -> None:
        self.alive, self.running = True, False
        self.emit("=thread-group-started", {"id": "i1", "pid": os.getpid()})
        self._move(self.program.start)

    def mi_exec_continue(self) -> None:
        self._move(self.program.resume)

    def mi_exec_next(self) -> None:
        start = self._depth()
        self._step(lambda at, depth: depth <= start and self.program.recording.starts_line(at.pc))

    def mi_exec_step(self) -> None:
        self._step(lambda at, depth: self.program.recording.starts_line(at.pc))

    def mi_exec_step_instruction(self) -> None:
        self._step(lambda at, depth: True)

    def mi_exec_finish(self) -> None:
        caller = self._depth() - self.program.level - 1
        if self.alive and caller == 0:
            raise Refused('"finish" not meaningful in the outermost frame.')
        self._step(lambda at, depth: depth <= caller, Reason.RETURNED)

    def advance(self, location: str) -> None:
        goal = self.program.resolve(re.sub(r'-source "(.*)" -line ', r"\1:", location))
        if not goal:
            raise Refused(f"No code at {location}.")
        if self.program.thread is not None and goal.function != "main":
            self._step(lambda at, depth: at.pc == goal.pc, Reason.REACHED)
            return
        self.program.breakpoints[0] = temporary = Breakpoint(0, location, goal)

        def run_to_it() -> Stop | None:
            stop = self.program.resume()
            return Stop(Reason.REACHED) if stop and stop.breakpoint is temporary else stop

        try:
            self._move(run_to_it)
        finally:
            del self.program.breakpoints[0]

    def mi_exec_interrupt(self) -> None:
        if self.running:
            self._answer("done")
            self._report(self.program.interrupt())

    # Breakpoints

    def mi_break_insert(self, *args: str) -> Fields:
        operands = args[args.index("--") + 1 :]
        if "--source" in args:
            operands = (f"{_option(args, '--source')}:{_option(args, '--line')}", *operands)
        (request,) = operands
        if condition := _option(args, "-c"):
            compiled(condition)  # refuses one that is not C
        number = next(self._breakpoint_numbers)
        breakpoint = Breakpoint(number, request, self.program.resolve(request), condition, enabled="-d" not in args)
        breakpoint.temporary = "-t" in args
        self.program.breakpoints[number] = breakpoint
        return {"bkpt": records.breakpoint(self.program, breakpoint)}

    def mi_break_commands(self, number: str, *commands: str) -> None:
        self.program.breakpoints[int(number)].commands = commands

    def mi_break_watch(self, *_: str) -> None:
        raise Refused("The demo follows a recorded path, so it has no watchpoints.")

    def mi_break_condition(self, *args: str) -> None:
        number, condition = args[-2:]
        compiled(condition)
        self.program.breakpoints[int(number)].condition = condition

    def mi_break_delete(self, number: str) -> None:
        del self.program.breakpoints[int(number)]

    def mi_break_enable(self, number: str) -> None:
        self.program.breakpoints[int(number)].enabled = True

    def mi_break_disable(self, number: str) -> None:
        self.program.breakpoints[int(number)].enabled = False

    def mi_break_info(self, number: str) -> Fields:
        row = records.breakpoint(self.program, self.program.breakpoints[int(number)])
        return {"BreakpointTable": {"body": Named("bkpt", [row])}}

    # Focus and stack

    def mi_cuda_info(self, subject: str, *filters: str) -> Fields:
        self.program.level = 0  # as cuda-gdb does
        return records.table(self.program, subject, " ".join(filters))

    def mi_cuda_focus_query(self, *_: str) -> Fields:
        return records.focus(self.program.thread)

    def mi_cuda_focus_switch(self, *words: str) -> Fields:
        thread = self._thread_named(words)
        program = self.program
        if thread is None or not program.grid or thread // 32 not in program.grid.positions:
            raise Refused("Invalid coordinates requested. CUDA focus unchanged.")
        if thread == program.thread:
            return records.focus(thread)
        program.focus_on(thread)
        return records.focus(thread) | {"frame": records.frame(program.frames(thread)[0])}

    def _thread_named(self, words: tuple[str, ...]) -> int | None:
        """Reads coordinates such as `block (1,0,0) thread 5`. Those that are left out stay as they are."""
        wanted, has_other_dimensions = {}, False
        for name, text in zip(words[::2], words[1::2], strict=True):
            wanted[name], *y_and_z = map(int, text.strip("()").split(","))
            has_other_dimensions |= any(y_and_z)
        if has_other_dimensions or wanted.get("device") or wanted.get("kernel"):  # the demos have only number 0
            return None
        now = self.program.thread or 0
        if "block" in wanted or "thread" in wanted:
            block, in_block = wanted.get("block", now // THREADS), wanted.get("thread", now % THREADS)
            return block * THREADS + in_block if in_block < THREADS else None
        seat, lane = seat_of(now // 32), wanted.get("lane", now % 32)
        warps = records.warps_at(self.program, wanted.get("sm", seat.sm), wanted.get("warp", seat.slot))
        return 32 * warps[0] + lane if warps and lane < 32 else None

    def mi_thread_select(self, _: str) -> None:
        self.program.focus_on(None)

    def mi_thread_list_ids(self) -> Fields:
        return {"current-thread-id": 1} if self.alive else {}

    def mi_thread_info(self) -> Fields:
        main = {"id": 1, "target-id": "Thread 1", "name": self.program.kernel}
        return {"threads": [main | {"frame": records.frame(self.program.frames(None)[0])}] if self.alive else []}

    def mi_stack_list_frames(self, *_: str) -> Fields:
        frames = enumerate(self.program.frames(self.program.thread))
        return {"stack": Named("frame", (records.frame(at, level) for level, at in frames))}

    def mi_stack_select_frame(self, level: str) -> None:
        self.program.level = max(0, min(int(level), len(self.program.frames(self.program.thread)) - 1))

    def mi_stack_info_frame(self) -> Fields:
        return {"frame": self.mi_stack_list_frames()["stack"][self.program.level]}

    # Data

    def mi_stack_list_variables(self, detail: str) -> Fields:
        only_simple = detail == "--simple-values"
        listed = []
        for variable in self.program.variables(self.program.thread, self.program.level):
            value = variable.read()
            is_withheld = only_simple and isinstance(value, list | dict)
            listed.append(
                {
                    "name": variable.name,
                    "arg": 1 if variable.is_argument else None,
                    "type": variable.type if only_simple else None,
                    "value": None if is_withheld else shown(value),
                }
            )
        return {"variables": listed}

    def mi_data_evaluate_expression(self, expression: str) -> Fields:
        address = memory.address(self.program, expression)
        return {"value": shown(self.program.evaluate(expression) if address is None else address)}

    def mi_data_disassemble(self, option: str, address: str, *rest: str) -> Fields:
        """Takes `-a ADDRESS` for a function or `-s ADDRESS` for one instruction. The last word is the mode."""
        code, start = self.program.recording.code, int(address, 16)
        if start not in code:
            raise Refused("The demo has no machine code for the host.")

        def instruction(pc: int) -> Fields:
            return {"address": f"{pc:#018x}", "func-name": code[pc].function, "inst": code[pc].text}

        pcs = [pc for pc in code if code[pc].function == code[start].function] if option == "-a" else [start]
        with_source = rest[-1:] != ("0",) and code[start].line
        if not with_source:
            return {"asm_insns": [instruction(pc) for pc in pcs]}
        by_line = itertools.groupby(map(self.program.frame_at, pcs), lambda frame: (frame.file, frame.line))
        groups = (
            {"line": line, "fullname": file, "line_asm_insn": [instruction(frame.pc) for frame in frames]}
            for (file, line), frames in by_line
        )
        return {"asm_insns": Named("src_and_asm_line", groups)}

    def mi_file_list_exec_source_files(self) -> Fields:
        return {"files": [{"file": self.program.source, "fullname": self.program.source}]}

    def mi_symbol_info_functions(self, *args: str) -> Fields:
        return records.functions(self.program, only_stubs="--name" in args)

    def mi_complete(self, text: str) -> Fields:
        return {"matches": [command for command in COMMANDS if command.startswith(text)]}
