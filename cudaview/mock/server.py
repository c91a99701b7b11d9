"""Reads MI commands and answers them. Each `mi_` method is the command of that name."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cudaview.mock import memory, records
from cudaview.mock.console import COMMANDS, run_console
from cudaview.mock.gpu import Grid
from cudaview.mock.program import Break, Frame, Outcome, Program
from cudaview.mock.records import Fields, Named, written
from cudaview.mock.values import Pointer, Refused, compiled, element, shown
from cudaview.mock.variables import THREADS


def _words(line: str) -> list[str]:
    """An MI string is a JSON string, but for its octal escapes."""
    tokens = re.findall(r'"(?:[^"\\]|\\.)*"|\S+', line)
    unicode = (re.sub(r"\\([0-7]{3})|\\.", lambda m: f"\\u{int(m[1], 8):04x}" if m[1] else m[0], t) for t in tokens)
    return [json.loads(token) if token.startswith('"') else token for token in unicode]


def _option(args: tuple[str, ...], name: str) -> str:
    return args[args.index(name) + 1] if name in args else ""


class Server:
    program: Program

    def __init__(self) -> None:
        self.terminal, self.running, self.alive = os.devnull, False, False
        self._token = ""
        self._answered = False
        self._numbers = itertools.count(1)
        self._varobjs: dict[str, Any] = {}

    def serve(self) -> None:
        for line in sys.stdin:
            command = line.lstrip("0123456789")
            self._token, self._answered = line.removesuffix(command), False
            try:
                name, *args = _words(command)
                if name.startswith("-cuda-info-"):
                    name, args = "-cuda-info", [name.removeprefix("-cuda-info-"), *args]
                handler = getattr(self, "mi" + name.replace("-", "_"), None)
                if not handler:
                    raise Refused(f"Undefined MI command: {name[1:]}")
                self._answer("done", handler(*args))
            except Refused as refused:
                self._answer("error", {"msg": refused.args[0]})
            except (ValueError, TypeError, LookupError):
                self._answer("error", {"msg": "The demo does not understand these arguments."})
            print("(gdb) ", flush=True)

    def emit(self, head: str, fields: Fields | None = None) -> None:
        print(f"{head},{written(fields)[1:-1]}" if fields else head)

    def say(self, text: str) -> None:
        print(f"~{written(text + chr(10))}")

    def _answer(self, kind: str, fields: Fields | None = None) -> None:
        if not self._answered:
            self._answered = True
            self.emit(f"{self._token}^{kind}", fields)

    def load(self, source: str) -> None:
        self.program = Program(Path(source), self._print, self._modules_changed)

    def _print(self, text: str) -> None:
        with open(os.open(self.terminal, os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
            terminal.write(text)

    def _modules_changed(self) -> None:
        for one in self.program.breakpoints.values():
            self.emit("=breakpoint-modified", records.breakpoint(self.program, one))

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

    def _move(self, motion: Callable[[], Outcome]) -> None:
        if not self.alive or self.running:
            raise Refused(
                "Cannot execute this command while it runs." if self.alive else "The program is not being run."
            )
        self._answer("running")
        self.emit("*running", {"thread-id": "all"})
        sys.stdout.flush()
        self._report(motion())

    def _report(self, outcome: Outcome) -> None:
        self.running = outcome is None
        if outcome is None:
            return
        if outcome[0] == "breakpoint":
            self.emit("=breakpoint-modified", records.breakpoint(self.program, outcome[1]))
        if self.program.line is None:
            self.alive = False
            self._modules_changed()
            self.emit("=thread-group-exited", {"id": "i1"})
        self.emit("*stopped", records.stop(self.program, outcome))

    def _step(self, arrived: Callable[[Frame, int], bool], reason: str = "stepped") -> None:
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
        self._step(lambda at, depth: depth <= caller, "returned")

    def advance(self, location: str) -> None:
        goal = self.program.resolve(re.sub(r'-source "(.*)" -line ', r"\1:", location))
        if not goal:
            raise Refused(f"No code at {location}.")
        if self.program.thread is not None and goal.function != "main":
            self._step(lambda at, depth: at.pc == goal.pc, "reached")
            return
        self.program.breakpoints[0] = temporary = Break(0, location, goal)

        def run_to_it() -> Outcome:
            outcome = self.program.resume()
            return ("reached", None) if outcome == ("breakpoint", temporary) else outcome

        try:
            self._move(run_to_it)
        finally:
            del self.program.breakpoints[0]

    def mi_exec_interrupt(self) -> None:
        if self.running:
            self._answer("done")
            self.program.interrupt()
            self._report(("interrupted", None))

    # Breakpoints

    def mi_break_insert(self, *args: str) -> Fields:
        request = f"{_option(args, '--source')}:{args[-1]}" if "--source" in args else args[-1]
        if condition := _option(args, "-c"):
            compiled(condition)
        one = Break(next(self._numbers), request, self.program.resolve(request), condition, "-d" not in args)
        self.program.breakpoints[one.number] = one
        return records.breakpoint(self.program, one)

    def mi_break_delete(self, number: str) -> None:
        del self.program.breakpoints[int(number)]

    def mi_break_enable(self, number: str) -> None:
        self.program.breakpoints[int(number)].enabled = True

    def mi_break_disable(self, number: str) -> None:
        self.program.breakpoints[int(number)].enabled = False

    def mi_break_info(self, number: str) -> Fields:
        row = records.breakpoint(self.program, self.program.breakpoints[int(number)])["bkpt"]
        return {"BreakpointTable": {"body": Named("bkpt", [row])}}

    # Focus and stack

    def mi_cuda_info(self, subject: str, *filters: str) -> Fields:
        self.program.level = 0  # as cuda-gdb does
        return records.table(self.program, subject, " ".join(filters))

    def mi_cuda_focus_query(self, *_: str) -> Fields:
        return records.focus(self.program.thread)

    def mi_cuda_focus_switch(self, *words: str) -> Fields:
        program, asked = self.program, dict(zip(words[::2], words[1::2], strict=True))
        sizes = {name: [int(n) for n in text.strip("()").split(",")] for name, text in asked.items()}
        now = program.thread or 0
        seat = dict(zip(("sm", "warp"), map(str, Grid.seat(now // 32)), strict=True))
        if "block" in asked or "thread" in asked:
            within = sizes.get("thread", [now % THREADS])[0]
            thread = sizes.get("block", [now // THREADS])[0] * THREADS + within if within < THREADS else -1
        else:
            lane = sizes.get("lane", [now % 32])[0]
            thread = next((32 * warp + lane for warp in records.selected_warps(program, seat | asked) if lane < 32), -1)
        strays = any(any(value[name not in ("device", "kernel") :]) for name, value in sizes.items())
        if strays or not program.grid or thread // 32 not in program.grid.positions:
            raise Refused("Invalid coordinates requested. CUDA focus unchanged.")
        if thread == program.thread:
            return records.focus(thread)
        program.thread, program.level = thread, 0
        return records.focus(thread) | {"frame": records.frame(program.frames(thread)[0])}

    def mi_thread_select(self, _: str) -> None:
        self.program.thread, self.program.level = None, 0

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
        listed = []
        for one in self.program.variables(self.program.thread, self.program.level):
            value = self.program.evaluate(one.name)
            simple = detail == "--simple-values"
            hidden = simple and isinstance(value, list | dict)
            fields = {"name": one.name, "arg": 1 if one.argument else None, "type": one.type if simple else None}
            listed.append(fields | {"value": None if hidden else shown(value)})
        return {"variables": listed}

    def mi_data_evaluate_expression(self, expression: str) -> Fields:
        address = memory.address(self.program, expression)
        return {"value": shown(self.program.evaluate(expression) if address is None else address)}

    def mi_var_create(self, name: str, _: str, expression: str) -> None:
        self._varobjs[name] = expression, self.program.evaluate(expression)

    def mi_var_delete(self, name: str) -> None:
        del self._varobjs[name]

    def mi_var_list_children(self, _: str, name: str, first: str, end: str) -> Fields:
        expression, value = self._varobjs[name]
        parts: dict[Any, Any]
        if isinstance(value, Pointer):
            parts = {f"*{expression}": element(value, 0)}
        else:
            parts = value if isinstance(value, dict) else dict(enumerate(value))
        children = (
            {"name": f"{name}.{key}", "exp": key, "numchild": 0, "value": shown(part), "type": type(part).__name__}
            for key, part in parts.items()
        )
        return {
            "children": Named("child", itertools.islice(children, int(end))),
            "has_more": int(len(parts) > int(end)),
        }

    def mi_data_disassemble(self, *args: str) -> Fields:
        code, start = self.program.recording.code, int(args[1], 16)
        if start not in code:
            raise Refused("The demo has no machine code for the host.")
        pcs = [pc for pc in code if code[pc].function == code[start].function] if args[0] == "-a" else [start]
        rows = {pc: {"address": f"{pc:#018x}", "func-name": code[pc].function, "inst": code[pc].text} for pc in pcs}
        if args[-1] == "0" or not code[start].line:
            return {"asm_insns": list(rows.values())}
        lines = itertools.groupby(map(self.program.frame_at, pcs), lambda at: (at.file, at.line))
        groups = ({"line": n, "fullname": file, "line_asm_insn": [rows[at.pc] for at in g]} for (file, n), g in lines)
        return {"asm_insns": Named("src_and_asm_line", groups)}

    def mi_file_list_exec_source_files(self) -> Fields:
        return {"files": [{"file": self.program.source, "fullname": self.program.source}]}

    def mi_complete(self, text: str) -> Fields:
        return {"matches": [command for command in COMMANDS if command.startswith(text)]}
