"""What a recipe may say. These classes validate it, and make its JSON Schema and its page of the docs."""

from __future__ import annotations

import re
from dataclasses import replace
from enum import Enum, auto
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct, field

from cudaview.model.arrays import ELEMENTS, SPACES, ArrayRequest, element_named
from cudaview.model.exceptions import KINDS, slug
from cudaview.model.stops import Reason
from cudaview.recipes.values import Amount, Flag, Numbers, Seconds, Sizes, Table, Text, Texts, Whole
from cudaview.yamlfile import suggestion


class Keys(Struct, forbid_unknown_fields=True, kw_only=True):
    """A mapping in a recipe. Each field is a key, and `__post_init__` checks the keys against each other."""

    SHORT: ClassVar[str] = ""  # the key that a bare value stands for

    @classmethod
    def key_names(cls) -> tuple[str, ...]:
        """Lists the keys as a recipe spells them, which for `if` is not the field's name."""
        return cls.__struct_encode_fields__

    def given(self, *names: str) -> list[str]:
        """Lists the fields that have a value, among those named or else among all."""
        return [name for name in names or self.__struct_fields__ if getattr(self, name) is not None]


def _require_one_of(noun: str, value: str | None, allowed: list[str]) -> None:
    if value is not None and value not in allowed:
        raise ValueError(f"`{value}` is no {noun}. {suggestion(value, allowed)}")


class Target(Keys):
    program: Text | None = None
    core: Text | None = None
    attach: Whole | None = None
    demo: Text | None = None
    args: Texts | None = None
    env: Table | None = None
    cwd: Text | None = None
    stdin: Text | None = None
    launch: Text | None = None
    ranks: Texts | None = None
    host_core: Text | None = None
    source_map: Table | None = None
    ssh: Text | None = None
    via: Text | None = None

    def __post_init__(self) -> None:
        kinds = self.given("program", "core", "attach", "demo")
        is_host_cores_program = kinds == ["program", "core"] and self.host_core
        if len(kinds) != 1 and not is_host_cores_program:
            raise ValueError("needs one of program, core, attach and demo")
        for_launch = self.given("args", "env", "cwd", "stdin", "launch")
        if self.ranks is not None and not self.launch:
            raise ValueError("takes `ranks` only with `launch`")
        if for_launch and self.given("core", "attach"):
            raise ValueError(f"takes `{for_launch[0]}` only with a program to launch")
        if any(not re.fullmatch(r"[A-Za-z_]\w*", name) or "\n" in text for name, text in (self.env or {}).items()):
            raise ValueError("takes in `env` only names of letters, digits and _, with values of one line")


class Top(Keys):
    """The keys of the recipe itself."""

    target: dict[str, Any]
    steps: list[Any]
    version: Literal["1"] = "1"
    name: Text | None = None
    vars: dict[str, Any] | None = None
    timeout: Seconds | None = None
    step_timeout: Seconds | None = None
    strict: Flag | None = None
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
    launch: Whole | None = None

    def __post_init__(self) -> None:
        if self.launch == 0:
            raise ValueError("counts launches from 1")


class Trace(Break):
    print: Texts | None = None
    lanes: Texts | None = None
    save: Text | None = None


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
    rank: Whole | None = None

    def __post_init__(self) -> None:
        _require_one_of("focus", self.on, ["host", "device", "fault"])
        ways = (("on",), ("host_thread",), ("kernel", "block", "thread"), ("device", "sm", "warp", "lane"))
        ways_used = [way for way in ways if self.given(*way)]
        if len(ways_used) > 1 or not self.given():
            raise ValueError("takes block and thread, or sm, warp and lane, or host_thread, or a frame, or a rank")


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
    shape: Sizes | None = None
    strides: Sizes | None = None
    space: Text | None = None
    against: Text | None = None
    save: Text | None = None

    def __post_init__(self) -> None:
        if self.type is not None:
            _require_one_of("type", element_named(self.type) or self.type, list(ELEMENTS))
        _require_one_of("space", self.space, list(SPACES))
        if self.shape and "0" in self.shape.split(","):
            raise ValueError("takes as `shape` no size of 0")

    @property
    def request(self) -> ArrayRequest:
        given = {"element": element_named(self.type or ""), "shape": self.shape, "space": self.space}
        given |= {"strides": self.strides, "against": self.against}
        return replace(ArrayRequest.parse(self.expr), **{key: str(text) for key, text in given.items() if text})


class Dump(Keys):
    SHORT = "file"
    file: Text
    memory: Flag | None = None


class Watchpoint(At):
    condition: Text | None = field(name="if", default=None)


class Rewind(Switch):
    block: Numbers | None = None


class Back(Times):
    by: Text | None = None

    def __post_init__(self) -> None:
        _require_one_of("way to go back", self.by, ["next", "step", "stepi", "finish", "continue"])


class Origin(Keys):
    SHORT = "of"
    of: Text | None = None
    kernel: Text | None = None
    array: Text | None = None
    against: Text | None = None
    launch: Whole | None = None

    def __post_init__(self) -> None:
        if self.given() != ["of"] and not (self.kernel and self.array and self.of is None):
            raise ValueError("takes `kernel` and `array`, or in a rewind only `of`")


class Repeat(Keys):
    times: Whole
    steps: list[Any]


class ForEach(Keys):
    of: Text
    steps: list[Any]
    limit: Whole | None = None

    def __post_init__(self) -> None:
        _require_one_of("thing to go through", self.of, ["warp", "lane", "hit", "rank"])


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
    array: Text | None = None
    finite: Flag | None = None
    close_to: Text | None = None
    rtol: Amount | None = None
    atol: Amount | None = None

    @property
    def is_about_the_stop(self) -> bool:
        return bool(self.given("stop", "exception", "line", "finding"))

    def __post_init__(self) -> None:
        if not self.given():
            raise ValueError("needs something to check")
        comparison = self.given("expr", "equals", "tolerance")
        if comparison and (self.expr is None or self.equals is None):
            raise ValueError("takes `expr` and `equals` together, and `tolerance` only with them")
        if bool(self.array) != bool(self.given("finite", "close_to")) or (
            self.given("rtol", "atol") and not self.close_to
        ):
            raise ValueError("takes `array` with `finite` or `close_to`, and `rtol` and `atol` only with `close_to`")
        if self.line is not None and not re.fullmatch(r"(.+:)?\d+", self.line):
            raise ValueError(f"takes as `line` a number or FILE:LINE, not `{self.line}`")
        _require_one_of("reason to stop", self.stop, [reason.value for reason in Reason])
        if self.exception is not None:
            _require_one_of("exception", slug(self.exception), ["none", *(kind.id for kind in KINDS)])


class Effect(Enum):
    READS = auto()
    SETS = auto()  # a breakpoint, the focus, a file, or a variable by an expression
    RUNS = auto()  # it may start the program, or end it


class Verb(NamedTuple):
    kind: type[Keys]  # the class of its keys
    description: str
    effect: Effect = Effect.SETS


VERBS = {
    "run": Verb(Bare, "Start the program, and wait until it stops.", Effect.RUNS),
    "continue": Verb(Times, "Go on to the next stop.", Effect.RUNS),
    "next": Verb(Times, "Step over a line.", Effect.RUNS),
    "step": Verb(Times, "Step into a call.", Effect.RUNS),
    "stepi": Verb(Times, "Step one instruction.", Effect.RUNS),
    "finish": Verb(Bare, "Run to the end of the function.", Effect.RUNS),
    "until": Verb(At, "Run to a place.", Effect.RUNS),
    "interrupt": Verb(Interrupt, "Run or continue, and interrupt after a time unless it stops sooner.", Effect.RUNS),
    "break": Verb(Break, "Set a breakpoint. With `launch`, it waits for that launch of its kernel."),
    "break_on_launch": Verb(Switch, "Stop at every kernel launch."),
    "break_on_failed_calls": Verb(Switch, "Stop at every CUDA call that fails."),
    "trace": Verb(
        Trace,
        "Log values at each hit, and go on. With `save`, every thread gives a row of a CSV file.",
    ),
    "watchpoint": Verb(Watchpoint, "Stop when the host changes a value, or in a rewind when the block stores one."),
    "delete": Verb(At, "Delete the breakpoints and tracepoints at a place, or `all`."),
    "focus": Verb(Focus, "Choose a rank, a thread and a frame. `on` is host, device or fault."),
    "backtrace": Verb(Bare, "Log the stack.", Effect.READS),
    "locals": Verb(
        Bare, "Log the variables of the frame in focus, or the arguments of an optimised kernel.", Effect.READS
    ),
    "print": Verb(Expressions, "Log values."),
    "lanes": Verb(Expressions, "Log values in every lane of the warp in focus.", Effect.READS),
    "accesses": Verb(
        Bare, "Log each lane's element and value, in the loads and stores on this line of optimised code.", Effect.READS
    ),
    "threads": Verb(Expressions, "Log values in every thread of the block in focus.", Effect.READS),
    "find": Verb(Expressions, "Log the threads of the kernel in focus in which a condition holds.", Effect.READS),
    "watch": Verb(Expressions, "Log values at every later stop."),
    "memory": Verb(Memory, "Log memory as an array, compare it, or save it as .npy."),
    "verdict": Verb(
        Bare, "Count the threads by place, log who waits for whom, and say why the kernel may hang.", Effect.READS
    ),
    "trace_warp": Verb(
        Times, "Step the warp in focus until it ends or cannot go on, at most so many times.", Effect.RUNS
    ),
    "rewind": Verb(
        Rewind, "Run a block of this launch on the CPU, where later steps then move. `false` leaves it.", Effect.RUNS
    ),
    "back": Verb(Back, "Go back in a rewind, `by` next, step, stepi, finish or continue."),
    "origin": Verb(
        Origin,
        "Run the program again, to find what made an array bad. In a rewind, log what made the value `of`.",
        Effect.RUNS,
    ),
    "dump": Verb(Dump, "Save a GPU dump, or as FILE.cudaview a bundle. `memory` adds global memory."),
    "input": Verb(Line, "Type a line to the program."),
    "echo": Verb(Line, "Log some text."),
    "gdb": Verb(Line, "Run a cuda-gdb command, and log what it prints.", Effect.RUNS),
    "expect": Verb(Expect, "Check something. A failure is reported, and the recipe goes on."),
    "repeat": Verb(Repeat, "Run steps several times. `${i}` counts from 0."),
    "for_each": Verb(
        ForEach, "Run steps in each `warp` of the GPU, `lane` of this warp, `hit` of a breakpoint or `rank`."
    ),
    "interactive": Verb(Bare, "Hand the session to the screen. The recipe goes on when you quit that."),
}
