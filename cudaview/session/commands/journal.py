"""What has been done in a session, as the steps of a recipe."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

from cudaview.mi import log_points
from cudaview.mi.console import Command
from cudaview.model.arrays import ArrayRequest
from cudaview.model.gpu import Focus
from cudaview.model.program import BreakpointKind, BreakpointRequest
from cudaview.model.snapshot import Snapshot

_WATCH_COMMANDS = {
    BreakpointKind.WATCHPOINT: "watch",
    BreakpointKind.READ_WATCHPOINT: "rwatch",
    BreakpointKind.ACCESS_WATCHPOINT: "awatch",
    BreakpointKind.CATCHPOINT: "catch",
    BreakpointKind.AUTOSTEP: "autostep",
}


class Location(str):
    """A place in the code, whose file may have its whole path."""


class LocalFile(str):
    """The whole path of a file on this machine."""


LOG_FILE = LocalFile("log")  # which is named after the recipe


class Journal:
    def __init__(self, demo: str = "") -> None:
        self.demo = demo  # its name, if the target is one
        self.steps: list[Any] = []
        self._is_in_rewind = False
        self.start_again()

    def start_again(self, settings: Iterable[Command] = ()) -> None:
        """Forgets the steps, as after a rebuild, when their lines and values are no longer the program's."""
        self.left_out = dict.fromkeys(["the runs before the last build"] * bool(self.steps))
        self.steps = [{"gdb": "\n".join([command.line, *command.body])} for command in settings]
        self._resumed_at, self._resumed_step = 0.0, len(self.steps)
        # What the steps so far have set.
        self._breakpoints: list[BreakpointRequest] = []
        self._watches: set[str] = set()
        self._switches = {"break_on_launch": False, "break_on_failed_calls": False}

    def add(self, verb: str, value: Any = None) -> None:
        """Adds a step. Of several moves of the focus, only the last is kept."""
        if verb == "focus" and "frame" not in value:
            while self.steps and isinstance(self.steps[-1], dict) and "focus" in self.steps[-1]:
                self.steps.pop()
        self.steps.append(verb if value is None else {verb: value})

    def leave_out(self, what: str) -> None:
        self.left_out[what] = None

    def focused(self, focus: Focus, among_kernels: bool) -> None:
        kernel = {"kernel": focus.kernel} if among_kernels else {}
        self.add("focus", {**kernel, "block": list(focus.block), "thread": list(focus.thread)})

    def watched(self, expression: str, in_lanes: bool) -> None:
        self._watches.add(expression)
        self.add("watch", expression)
        if in_lanes:
            self.add("lanes", expression)

    def showed(self, request: ArrayRequest, saved_as: str = "") -> None:
        is_file = request.against.lower().endswith(".npy")
        against = _local(request.against) if is_file else request.against
        keys = {"expr": str(request), "against": "" if saved_as else against, "save": saved_as and _local(saved_as)}
        self.add("memory", _short({key: text for key, text in keys.items() if text}, "expr"))

    def catch_up(self, now: Snapshot, watches: Sequence[str] = (), is_typed: bool = False) -> None:
        """Adds the steps that lead to today's breakpoints and watches, however they have come about.

        A command that `is_typed` is a step already. A recipe has no disabled breakpoints, so those are deleted.
        """
        wanted = [point.as_request for point in now.breakpoints if point.as_request.enabled]
        switches = {name: getattr(now, name) for name in self._switches}
        if not is_typed:
            self._is_in_rewind = bool(now.rewind)
            self._set_breakpoints(wanted)
            for name in (name for name, on in switches.items() if on != self._switches[name]):
                self.add(name, switches[name])
        for expression in (expression for expression in watches if expression not in self._watches):
            self.watched(expression, in_lanes=False)
        self._breakpoints, self._switches = wanted, switches

    def _set_breakpoints(self, wanted: Sequence[BreakpointRequest]) -> None:
        # cuda-gdb itself ends a temporary one or a local's watchpoint, and counts down what it ignores.
        before, now = {each.identity for each in self._breakpoints}, {each.identity for each in wanted}
        gone = [each for each in self._breakpoints if each.identity not in now and not each.temporary]
        emptied = dict.fromkeys(each.location for each in gone if each.kind not in _WATCH_COMMANDS)
        self.steps += [{"delete": Location(place)} for place in emptied if not place.startswith("*")]
        for request in wanted:
            if request.identity not in before or request.location in emptied:
                self._add_breakpoint(request)

    def _add_breakpoint(self, request: BreakpointRequest) -> None:
        keys = {"at": Location(request.location), "if": request.condition, "launch": request.launch}
        keys = {key: value for key, value in keys.items() if value}
        if request.ignore or request.commands or request.temporary or request.thread:
            self.leave_out("what a breakpoint skips or runs, and that it is for one hit or one host thread")
        if request.location.startswith("*") and request.kind not in _WATCH_COMMANDS:
            self.leave_out("the breakpoints at addresses")
        elif request.kind is BreakpointKind.WATCHPOINT and self._is_in_rewind:
            self.add("watchpoint", _short({key: value for key, value in keys.items() if key != "launch"}, "at"))
        elif command := _WATCH_COMMANDS.get(request.kind):
            self.add("gdb", f"{command} {request.location}" + f" if {request.condition}" * bool(request.condition))
        elif request.kind is BreakpointKind.LOG_POINT:
            if log_points.printf_parts(request.message):
                self.leave_out("the values in a log point's printf")
            self.add("trace", keys | {"print": list(log_points.expressions_in(request.message)), "save": LOG_FILE})
        else:
            self.add("break", _short(keys, "at"))

    def resumed(self, verb: str, location: str) -> None:
        self._resumed_at, self._resumed_step = time.monotonic(), len(self.steps)
        self.add(verb, Location(location) or None)

    def interrupted(self) -> None:
        if self._resumed_step < len(self.steps):
            self.steps[self._resumed_step] = {"interrupt": {"after": f"{time.monotonic() - self._resumed_at:.1f}s"}}


def _short(keys: dict[str, Any], main: str) -> Any:
    return keys[main] if len(keys) == 1 else keys


def _local(path: str) -> LocalFile:
    return LocalFile(os.path.abspath(os.path.expanduser(path)))
