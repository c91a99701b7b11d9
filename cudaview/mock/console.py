"""The console commands that the mock knows."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING

from cudaview.mock import memory, records
from cudaview.mock.gpu import MOST_BLOCKS
from cudaview.mock.values import Refused, shown

if TYPE_CHECKING:
    from cudaview.mock.server import Server

_MOTIONS = {
    "run": "run",
    "continue": "continue",
    "next": "next",
    "step": "step",
    "stepi": "step_instruction",
    "finish": "finish",
}
_SHORT = {
    "r": "run",
    "c": "continue",
    "n": "next",
    "s": "step",
    "si": "stepi",
    "p": "print",
    "b": "break",
    "bt": "backtrace",
}
_TABLES = ("devices", "kernels", "sms", "warps", "lanes")
COMMANDS = [*_MOTIONS, "advance", "print", "break", "delete", "backtrace", "frame", "up", "down", "cuda", "info locals"]
COMMANDS += [f"info cuda {table}" for table in _TABLES]


def run_console(server: Server, line: str) -> None:
    word, _, rest = re.sub(r"^(with .*? -- )+", "", line.strip()).partition(" ")
    word, rest = _SHORT.get(word, word), rest.strip()
    if word == "file":
        server.load(shlex.split(rest)[0])
    elif word in ("maint", "unset") or (word == "set" and rest.startswith(("args", "inferior-tty", "environment"))):
        name, _, value = rest.partition(" ")
        if name == "inferior-tty":
            server.terminal = value
        elif name == "args":
            server.program.blocks = max(1, min(int(value or MOST_BLOCKS), MOST_BLOCKS))
    elif word in _MOTIONS:
        getattr(server, f"mi_exec_{_MOTIONS[word]}")()
    elif word in ("advance", "until"):
        server.advance(rest)
    elif word == "info":
        _info(server, *rest.split(maxsplit=1))
    else:
        _look(server, word, rest)


def _look(server: Server, word: str, rest: str) -> None:
    program = server.program
    if word == "print":
        program.printed += 1
        server.say(f"${program.printed} = {shown(program.evaluate(rest))}")
    elif word == "whatis":
        known = {one.name: one.type for one in program.variables(program.thread, program.level)}
        server.say(f"type = {known.get(rest, 'int')}" if program.evaluate(rest) is not None else "")
    elif word == "output/x":
        server.say(memory.words(program, rest))
    elif word == "break":
        location, _, condition = rest.partition(" if ")
        server.emit("=breakpoint-created", server.mi_break_insert("-c", condition, location))
    elif word == "delete":
        for number in rest.split() or [*map(str, program.breakpoints)]:
            server.mi_break_delete(number)
            server.emit("=breakpoint-deleted", {"id": number})
    elif word == "cuda":
        server.mi_cuda_focus_switch(*rest.split())
    elif word in ("backtrace", "frame", "up", "down"):
        server.mi_stack_select_frame(str(int(rest or program.level) + {"up": 1, "down": -1}.get(word, 0)))
        for level, at in enumerate(program.frames(program.thread)):
            if word == "backtrace" or level == program.level:
                server.say(f"#{level}  {at.pc:#018x} in {at.function} ()" + f" at {at.file}:{at.line}" * bool(at.line))
    else:
        raise _unknown()


def _info(server: Server, subject: str, rest: str = "") -> None:
    program = server.program
    if subject == "line":
        at = program.frame_at(int(rest[1:], 16) if rest.startswith("*") else program.entry)
        address = f"address {at.pc:#x} <{at.function}>"
        known = f'Line {at.line} of "{at.file}" starts at {address} and ends at {at.pc + 16:#x}.'
        server.say(known if at.line else f"No line number information available for {address}")
    elif subject == "registers":  # it follows a recorded path, and computes no others
        server.say(f"pc             {shown(program.evaluate('$pc'))}")
    elif subject == "locals":
        for one in program.variables(program.thread, program.level):
            if not one.argument:
                server.say(f"{one.name} = {shown(program.evaluate(one.name))}")
    elif subject == "cuda":
        table, _, filters = rest.partition(" ")
        rows = next(iter(records.table(program, table, filters).values()))["body"]
        cells = [list(rows[0]), *([*map(str, row.values())] for row in rows)] if rows else [[f"No CUDA {table}."]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        server.say("\n".join("  ".join(map(str.rjust, row, widths)) for row in cells))
    else:
        raise _unknown()


def _unknown() -> Refused:
    return Refused(f"The demo's mock of cuda-gdb knows only: {', '.join(COMMANDS)}.")
