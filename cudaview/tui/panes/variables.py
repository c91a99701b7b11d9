"""The variables, watches and registers of the frame in focus."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import LANES
from cudaview.model.program import Variable
from cudaview.model.snapshot import View
from cudaview.text import printable
from cudaview.tui.pane import Pane
from cudaview.tui.panes.cells import sparkline_cell
from cudaview.tui.requests import (
    Expand,
    Unwatch,
)
from cudaview.tui.rows import Row, wrapped

# Device code has variables only with -G, so that is never the advice for one that has no value.
_DROPPED_ON_DEVICE = "<optimized out>: no register holds it here. Stop after it is set, and before its last use."
_DROPPED_ON_HOST = (
    "<optimized out>: the compiler kept no copy here. Build this file with -O0 -g, or look in the caller."
)
_WIDEST_NAME = 14


class _Entry(NamedTuple):
    variable: Variable | None  # None for a row of advice
    row: Row


class VariablesPane(Pane):
    """A pane whose rows are values that can be copied, changed, and shown in another format."""

    is_kept = True
    _listed: Sequence[Variable | None] = ()  # row by row

    def selected(self) -> Variable | None:
        return self._listed[self.cursor] if self.cursor < len(self._listed) else None

    def text_at_cursor(self) -> str:
        variable = self.selected()
        return printable(variable.value) if variable else ""

    def hint(self) -> Row:
        variable = self.selected()
        if not variable:
            return []
        keys = f"   {self.appearance.key('next-format')} format"
        if self.snapshot.rewind:
            keys += f"  {self.appearance.key('origin')} origin"
        elif not self.snapshot.is_dump:
            keys += f"  {self.appearance.key('set-value')} change"
        row = [(f"{self._declared(variable)} = ", "muted"), (variable.value, "")]
        return [*row, (f"{keys}  {self.appearance.key('copy')} copy", "muted")]

    def _declared(self, variable: Variable) -> str:
        return variable.name


class LocalsPane(VariablesPane):
    label = "Locals"
    views = frozenset({View.VARIABLES})

    def build(self) -> list[Row]:
        snapshot = self.snapshot
        entries = [*self._entries(snapshot.watches, are_watches=True), *self._entries(snapshot.variables)]
        entries += self._entries(snapshot.arguments)
        advice = self._why_no_variables() if entries and not snapshot.variables else ""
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
            if are_watches:
                yield from (_Entry(variable, row) for row in self._across_lanes(variable))
            yield from self._entries(variable.children or (), indent + "  ")
            if variable.omitted:
                count = f"{variable.omitted:,} more" if variable.omitted > 0 else "more"
                yield _Entry(None, [(f"{indent}   … {count}: watch a slice, as in a[256]@256", "muted")])

    def _across_lanes(self, watch: Variable) -> list[Row]:
        lanes = self.snapshot.lane_watches.get(watch.name, {})
        if all(value.error for value in lanes.values()):
            return []
        in_lanes = pattern(lanes)
        bars = [(" ", ""), *(sparkline_cell(in_lanes, lane) for lane in range(LANES))]
        if len(bars) + 1 + len(in_lanes.words) <= self.columns:
            return [[*bars, (f" {in_lanes.words}", "muted")]]
        return [bars, *wrapped(in_lanes.words, self.columns, "muted", " ")]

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

    def activate(self) -> None:
        if (variable := self.selected()) and variable.path:
            self.send(Expand(variable, variable.children is None))

    def delete_row(self) -> None:
        if (variable := self.selected()) and any(variable is watch for watch in self.snapshot.watches):
            self.send(Unwatch(variable.name))

    def _declared(self, variable: Variable) -> str:
        return f"{self.appearance.name(variable.type)} {variable.name}".lstrip()

    def why_empty(self) -> str:
        return self.why_no_thread() or self._why_no_variables()

    def _why_no_variables(self) -> str:
        snapshot = self.snapshot
        if snapshot.arguments:
            return f"These are the kernel's arguments, as it was launched. {snapshot.why_no_locals}"
        if problem := snapshot.problems.get("variables"):
            return problem
        if snapshot.why_no_locals:
            return f"No variables. {snapshot.why_no_locals} Registers has each thread's values."
        if snapshot.frame and snapshot.frame.line:
            return "This function has no variables."
        return "No variables: this code was built without -g. Choose another frame in Stack."


def _fold_mark(variable: Variable) -> str:
    if not variable.path:
        return " "
    return "▸" if variable.children is None else "▾"


class RegistersPane(VariablesPane):
    label = "Registers"
    views = frozenset({View.REGISTERS})

    def build(self) -> list[Row]:
        registers = self.snapshot.registers
        notes: list[Row] = []
        if any(register.name == "R254" for register in registers) and registers[0].name == "R0":
            notes = wrapped("This cuda-gdb shows 0 in registers that the warp does not have.", self.columns, "muted")
        self._listed = [*(None for _ in notes), *registers]
        return [*notes, *map(_register_row, registers)]

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("registers", "Loading…")


def _register_row(register: Variable) -> Row:
    return [
        (f" {register.name:<7}", "type"),
        ("*" if register.changed else " ", "changed"),
        (f"{register.value:<11}", "changed" if register.changed else ""),
        (f" {register.type}" if register.type != register.value else "", "muted"),
    ]
