"""The console commands that the mock knows."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING

from cudaview.mock import memory, records
from cudaview.mock.gpu import INSTRUCTION_SIZE, MOST_BLOCKS
from cudaview.mock.program import Program
from cudaview.mock.values import Refused, shown

if TYPE_CHECKING:
    from cudaview.mock.server import Server

_ABBREVIATIONS = {
    "r": "run",
    "c": "continue",
    "n": "next",
    "s": "step",
    "si": "stepi",
    "p": "print",
    "b": "break",
    "bt": "backtrace",
}
COMMANDS = [
    *("run", "continue", "next", "step", "stepi", "finish", "advance"),
    *("print", "break", "delete", "backtrace", "frame", "up", "down", "cuda", "info locals"),
    *(f"info cuda {table}" for table in records.TABLES),
]


def run_console(server: Server, line: str) -> None:
    word, _, rest = re.sub(r"^(with .*? -- )+", "", line.strip()).partition(" ")
    word, rest = _ABBREVIATIONS.get(word, word), rest.strip()
    match word:
        case "file":
            server.load(shlex.split(rest)[0])
        case "maint" | "unset":
            pass
        case "set":
            _set(server, rest)
        case "run":
            server.mi_exec_run()
        case "continue":
            server.mi_exec_continue()
        case "next":
            server.mi_exec_next()
        case "step":
            server.mi_exec_step()
        case "stepi":
            server.mi_exec_step_instruction()
        case "finish":
            server.mi_exec_finish()
        case "advance" | "until":
            server.advance(rest)
        case "break":
            location, _, condition = rest.partition(" if ")
            server.emit("=breakpoint-created", server.mi_break_insert("-c", condition, "--", location))
        case "delete":
            for number in rest.split() or list(map(str, server.program.breakpoints)):
                server.mi_break_delete(number)
                server.emit("=breakpoint-deleted", {"id": number})
        case "cuda":
            server.mi_cuda_focus_switch(*rest.split())
        case "backtrace" | "frame" | "up" | "down":
            _show_frames(server, word, rest)
        case "print":
            server.program.values_printed += 1
            server.say(f"${server.program.values_printed} = {shown(server.program.evaluate(rest))}")
        case "whatis" | "ptype/rmt":
            server.say(f"type = {_type_of(server.program, rest)}")
        case "output/x":
            server.say(memory.words(server.program, rest))
        case "info":
            _info(server, *rest.split(maxsplit=1))
        case _:
            raise _unknown_command()


def _set(server: Server, setting: str) -> None:
    name, _, value = setting.partition(" ")
    if name == "inferior-tty":
        server.terminal = value
    elif name == "args":  # a demo's one argument is its number of blocks
        server.program.blocks = max(1, min(int(value or MOST_BLOCKS), MOST_BLOCKS))
    elif name != "environment":
        raise _unknown_command()


def _show_frames(server: Server, word: str, rest: str) -> None:
    program = server.program
    shift = {"up": 1, "down": -1}.get(word, 0)
    server.mi_stack_select_frame(str(int(rest or program.level) + shift))
    for level, frame in enumerate(program.frames(program.thread)):
        if word == "backtrace" or level == program.level:
            source = f" at {frame.file}:{frame.line}" if frame.line else ""
            server.say(f"#{level}  {frame.pc:#018x} in {frame.function} (){source}")


def _type_of(program: Program, expression: str) -> str:
    """Knows the types of variables, and calls every other valid expression a float or an int."""
    types = {variable.name: variable.type for variable in program.variables(program.thread, program.level)}
    value = program.evaluate(expression)
    return types.get(expression, "float" if isinstance(value, float) else "int")


def _info(server: Server, subject: str, rest: str = "") -> None:
    program = server.program
    if subject == "line":
        server.say(_line_info(program, int(rest.removeprefix("*"), 16) if rest.startswith("*") else program.entry))
    elif subject == "symbol" and (cubin := program.source.with_suffix(".cubin")).exists():
        function = program.frame_at(pc := int(rest, 16)).function
        server.say(f"{function} in section .text" + f".{function} of {cubin}" * (pc in program.recording.code))
    elif subject == "registers":  # it follows a recorded path, and computes no others
        server.say(f"pc             {shown(program.evaluate('$pc'))}")
    elif subject == "locals":
        for variable in program.variables(program.thread, program.level):
            if not variable.is_argument:
                server.say(f"{variable.name} = {shown(variable.read())}")
    elif subject == "cuda":
        table, _, filters = rest.partition(" ")
        rows = records.rows(program, table, filters)
        server.say(_in_columns(rows) if rows else f"No CUDA {table}.")
    else:
        raise _unknown_command()


def _line_info(program: Program, pc: int) -> str:
    frame = program.frame_at(pc)
    address = f"address {pc:#x} <{records.SIGNATURES.get(frame.function, frame.function)}>"
    if not frame.line:
        return f"No line number information available for {address}"
    return f'Line {frame.line} of "{frame.file}" starts at {address} and ends at {pc + INSTRUCTION_SIZE:#x}.'


def _in_columns(rows: list[records.Fields]) -> str:
    headings = list(rows[0])
    lines = [headings, *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _unknown_command() -> Refused:
    return Refused(f"The demo's mock of cuda-gdb knows only: {', '.join(COMMANDS)}.")
