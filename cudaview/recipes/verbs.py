"""What a recipe may say. These classes validate it, and make its JSON Schema and its page of the docs."""

from __future__ import annotations

import re
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from cudaview.model.arrays import ELEMENTS, SPACES, element_named
from cudaview.model.exceptions import KINDS, slug
from cudaview.model.stops import Reason
from cudaview.recipes.values import Amount, Flag, Numbers, Seconds, Table, Text, Texts, Whole
from cudaview.yamlfile import suggestion


class Keys(Struct, forbid_unknown_fields=True, kw_only=True):
    SHORT: ClassVar[str] = ""  # the key that a bare value stands for

    def given(self, *names: str) -> list[str]:
        return [name for name in names or self.__struct_fields__ if getattr(self, name) is not None]


def _one_of(key: str, value: str | None, known: list[str]) -> None:
    if value is not None and value not in known:
        raise ValueError(f"`{value}` is no {key}. {suggestion(value, known)}")


class Target(Keys):
    program: Text | None = None
    core: Text | None = None
    attach: Whole | None = None
    demo: Text | None = None
    args: Texts | None = None
    env: Table | None = None
    cwd: Text | None = None
    host_core: Text | None = None
    source_map: Table | None = None
    ssh: Text | None = None
    via: Text | None = None

    def __post_init__(self) -> None:
        kinds = self.given("program", "core", "attach", "demo")
        if len(kinds) != 1 and not (kinds == ["program", "core"] and self.host_core):
            raise ValueError("needs one of program, core, attach and demo")
        if (for_launch := self.given("args", "env", "cwd")) and self.given("core", "attach"):
            raise ValueError(f"takes `{for_launch[0]}` only with a program to launch")
        if any(not re.fullmatch(r"[A-Za-z_]\w*", name) or "\n" in text for name, text in (self.env or {}).items()):
            raise ValueError("takes in `env` only names of letters, digits and _, with values of one line")


class Top(Keys):
    target: dict[str, Any]
    steps: list[Any]
    version: Literal["1"] = "1"
    name: Text | None = None
    vars: dict[str, Any] | None = None
    timeout: Seconds | None = None
    step_timeout: Seconds | None = None
    on_exception: list[Any] | None = None


class Beside(Keys):
    """The keys that any step may have beside its verb."""

    name: Text | None = None
    timeout: Seconds | None = None


class Bare(Keys):
    pass


class Times(Keys):
    SHORT = "times"
    times: Whole | None = None


class At(Keys):
    SHORT = "at"
    at: Text


class Break(At):
    condition: Text | None = field(name="if", default=None)


class Trace(Break):
    print: Texts | None = None
    lanes: Texts | None = None


class Switch(Keys):
    SHORT = "on"
    on: Flag | None = None


class Interrupt(Keys):
    SHORT = "after"
    after: Seconds


class Focus(Keys):
    SHORT = "on"
    on: Text | None = None
    kernel: Whole | None = None
    block: Numbers | None = None
    thread: Numbers | None = None
    device: Whole | None = None
    sm: Whole | None = None
    warp: Whole | None = None
    lane: Whole | None = None
    host_thread: Whole | None = None
    frame: Whole | None = None

    def __post_init__(self) -> None:
        _one_of("focus", self.on, ["host", "device", "fault"])
        ways = (("on",), ("host_thread",), ("kernel", "block", "thread"), ("device", "sm", "warp", "lane"))
        if sum(bool(self.given(*way)) for way in ways) > 1 or not self.given():
            raise ValueError("takes block and thread, or sm, warp and lane, or host_thread, or a frame")


class Expressions(Keys):
    SHORT = "expr"
    expr: Texts


class Line(Keys):
    SHORT = "text"
    text: Text


class Memory(Keys):
    SHORT = "expr"
    expr: Text
    type: Text | None = None
    shape: Numbers | None = None
    space: Text | None = None
    save: Text | None = None

    def __post_init__(self) -> None:
        _one_of("type", self.type and (element_named(self.type) or self.type), list(ELEMENTS))
        _one_of("space", self.space, list(SPACES))
        if self.shape and (len(self.shape) > 2 or not all(self.shape)):
            raise ValueError("takes as `shape` a count, or [rows, columns]")


class Dump(Keys):
    SHORT = "file"
    file: Text
    memory: Flag | None = None


class Repeat(Keys):
    times: Whole
    steps: list[Any]


class ForEach(Keys):
    of: Text
    steps: list[Any]
    limit: Whole | None = None

    def __post_init__(self) -> None:
        _one_of("thing to go through", self.of, ["warp", "lane", "hit"])


class Expect(Keys):
    SHORT = "that"
    that: Text | None = None
    expr: Text | None = None
    equals: Texts | None = None
    tolerance: Amount | None = None
    all_lanes: Text | None = None
    any_lane: Text | None = None
    stop: Text | None = None
    exception: Text | None = None
    line: Text | None = None
    exit_code: Whole | None = None
    output: Text | None = None
    finding: Text | None = None

    def __post_init__(self) -> None:
        if not self.given():
            raise ValueError("needs something to check")
        if (self.expr is None) != (self.equals is None) or (self.tolerance is not None and self.expr is None):
            raise ValueError("takes `expr` and `equals` together, and `tolerance` only with them")
        if self.line is not None and not re.fullmatch(r"(.+:)?\d+", self.line):
            raise ValueError(f"takes as `line` a number or FILE:LINE, not `{self.line}`")
        _one_of("reason to stop", self.stop, [reason.value for reason in Reason])
        _one_of("exception", self.exception and slug(self.exception), ["none", *(kind.id for kind in KINDS)])


VERBS: dict[str, tuple[type[Keys], str]] = {
    "run": (Bare, "Start the program, and wait until it stops."),
    "continue": (Times, "Go on to the next stop."),
    "next": (Times, "Step over a line."),
    "step": (Times, "Step into a call."),
    "stepi": (Times, "Step one instruction."),
    "finish": (Bare, "Run to the end of the function."),
    "until": (At, "Run to a place."),
    "interrupt": (Interrupt, "Run or continue, and interrupt after a time unless it stops sooner."),
    "break": (Break, "Set a breakpoint."),
    "break_on_launch": (Switch, "Stop at every kernel launch."),
    "trace": (Trace, "Set a tracepoint: each hit logs its expressions, and the program goes on."),
    "delete": (At, "Delete the breakpoints and tracepoints at a place, or `all`."),
    "focus": (Focus, "Choose a thread and a frame. `on` is host, device or fault."),
    "backtrace": (Bare, "Log the stack."),
    "print": (Expressions, "Log values."),
    "lanes": (Expressions, "Log values in every lane of the warp in focus."),
    "watch": (Expressions, "Log values at every later stop."),
    "memory": (Memory, "Log memory as an array, or save it as .npy."),
    "verdict": (Bare, "Count the threads by place, and look for a divergent barrier, a wrong mask or a spin."),
    "trace_warp": (Times, "Step the warp in focus until it ends or cannot go on, at most so many times."),
    "dump": (Dump, "Save a GPU dump, with global memory if `memory` is true."),
    "input": (Line, "Type a line to the program."),
    "echo": (Line, "Log some text."),
    "gdb": (Line, "Run a cuda-gdb command, and log what it prints."),
    "expect": (Expect, "Check something. A failure is reported, and the recipe goes on."),
    "repeat": (Repeat, "Run steps several times. `${i}` counts from 0."),
    "for_each": (ForEach, "Run steps in each `warp` of the GPU, `lane` of this warp, or `hit` of a breakpoint."),
    "interactive": (Bare, "Hand the session to the screen. The recipe goes on when you quit that."),
}
