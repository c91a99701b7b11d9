"""The variables, watches and registers of the frame in focus."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import LANES
from cudaview.model.program import Variable
from cudaview.model.snapshot import View
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import sparkline_cell
from cudaview.tui.requests import (
    Expand,
    Unwatch,
)
from cudaview.tui.rows import Row, wrapped

_DROPPED_ON_DEVICE = (
    "<optimized out>: no register holds it here. Build with nvcc -G. Even then a variable ends at its last use, "
    "so stop on an earlier line."
)
_DROPPED_ON_HOST = (
    "<optimized out>: the compiler kept no copy here. Build this file with -O0 -g, or look in the caller."
)
_WIDEST_NAME = 14


class _Entry(NamedTuple):
    variable: Variable | None  # None for a row of advice
    row: Row


class LocalsPane(Pane):
    label = "Locals"
    views = frozenset({View.VARIABLES})
    _listed: Sequence[Variable | None] = ()  # row by row

    def build(self) -> list[Row]:
        snapshot = self.snapshot
        entries = [*self._entries(snapshot.watches, are_watches=True), *self._entries(snapshot.variables)]
        advice = self._why_no_variables() if snapshot.watches and not snapshot.variables else ""
        if any(variable and "<optimized out>" in variable.value for variable, _ in entries):
            advice = _DROPPED_ON_DEVICE if snapshot.focus else _DROPPED_ON_HOST
        entries += [_Entry(None, row) for row in wrapped(advice, self.columns - 1, "muted", " ")]
        self._listed = [entry.variable for entry in entries]
        return [entry.row for entry in entries]

    def _entries(self, variables: Sequence[Variable], indent: str = "", are_watches: bool = False) -> Iterator[_Entry]:
        names = [self.appearance.name(variable.name) if indent else variable.name for variable in variables]
        width = min(_WIDEST_NAME, max(map(len, names), default=0))
        for variable, name in zip(variables, names, strict=True):
            row = [(indent + _fold_mark(variable), "muted"), (name.ljust(width), "accent" if are_watches else "type")]
            row += self._value_and_type(variable)
            if are_watches:
                row.append(("  watch", "muted"))
            yield _Entry(variable, row)
            if are_watches and (lanes := self.snapshot.lane_watches.get(variable.name)):
                in_lanes = pattern(lanes)
                bars = [sparkline_cell(in_lanes, lane) for lane in range(LANES)]
                yield _Entry(variable, [(" ", ""), *bars, (f" {in_lanes.words}", "muted")])
            yield from self._entries(variable.children or (), indent + "  ")
            if variable.omitted:
                count = f"{variable.omitted:,} more" if variable.omitted > 0 else "more"
                yield _Entry(None, [(f"{indent}   … {count}: watch a slice, as in a[256]@256", "muted")])

    def _value_and_type(self, variable: Variable) -> Row:
        value = variable.value if self.appearance.full_names or variable.children is None else ""
        if variable.changed:
            row = [("*", "changed"), (value, "changed")]
        else:
            is_absent = variable.error or variable.value.startswith("<")
            row = [(" ", ""), (value, "muted" if is_absent else "")]
        if self.columns >= 60:
            row.append((f"  {self.appearance.name(variable.type)}", "muted"))
        return row

    def _selected(self) -> Variable | None:
        return self._listed[self.cursor] if self._listed else None

    def activate(self) -> None:
        if (variable := self._selected()) and variable.path:
            self.send(Expand(variable, variable.children is None))

    def delete_row(self) -> None:
        if (variable := self._selected()) and any(variable is watch for watch in self.snapshot.watches):
            self.send(Unwatch(variable.name))

    def hint(self) -> Row:
        variable = self._selected()
        return [(f"{variable.type} {variable.name} = ".lstrip(), "muted"), (variable.value, "")] if variable else []

    def why_empty(self) -> str:
        return self.why_no_thread() or self._why_no_variables()

    def _why_no_variables(self) -> str:
        snapshot = self.snapshot
        if problem := snapshot.problems.get("variables"):
            return problem
        if snapshot.focus:
            return "No variables. Device code has them only if it is built with nvcc -G; -lineinfo is not enough."
        if snapshot.frame and snapshot.frame.line:
            return "This function has no variables."
        return "No variables: this code was built without -g. Choose another frame in Stack."


def _fold_mark(variable: Variable) -> str:
    if not variable.path:
        return " "
    return "▸" if variable.children is None else "▾"


class RegistersPane(Pane):
    label, short_label = "Registers", "Regs"
    views = frozenset({View.REGISTERS})

    def build(self) -> list[Row]:
        registers = self.snapshot.registers
        rows = [_register_row(register) for register in registers]
        if any(register.name == "R254" for register in registers) and registers[0].name == "R0":
            warning = "This cuda-gdb shows 0 in registers that the warp does not have."
            return [*wrapped(warning, self.columns, "muted"), *rows]
        return rows

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("registers", "Loading…")


def _register_row(register: Variable) -> Row:
    return [
        (f" {register.name:<7}", "type"),
        ("*" if register.changed else " ", "changed"),
        (f"{register.value:<11}", "changed" if register.changed else ""),
        (f" {register.type}" if register.type != register.value else "", "muted"),
    ]
