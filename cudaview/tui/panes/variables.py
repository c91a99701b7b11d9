from __future__ import annotations

from collections.abc import Iterable, Iterator

from cudaview.analysis.patterns import pattern
from cudaview.model.program import Variable
from cudaview.session.session import View
from cudaview.tui.pane import Pane, Row, wrapped

_DROPPED = {
    True: "<optimized out>: no register holds it here. Build with nvcc -G. Even then a variable ends at its last use, "
    "so stop on an earlier line.",
    False: "<optimized out>: the compiler kept no copy here. Build this file with -O0 -g, or look in the caller.",
}


class LocalsPane(Pane):
    label = "Locals"
    views = frozenset({View.VARIABLES})
    _listed: list[Variable | None] = []  # row by row

    def build(self) -> list[Row]:
        snapshot = self.snapshot
        entries = [*self._entries(snapshot.watches, "", "accent"), *self._entries(snapshot.variables, "", "")]
        advice = self._why_no_variables() if snapshot.watches and not snapshot.variables else ""
        if any(variable and "<optimized out>" in variable.value for variable, _ in entries):
            advice = _DROPPED[bool(snapshot.focus)]
        entries += [(None, row) for row in wrapped(advice, self.columns - 1, "muted", " ")]
        self._listed = [variable for variable, _ in entries]
        return [row for _, row in entries]

    def _entries(self, variables: Iterable[Variable], indent: str, roles: str) -> Iterator[tuple[Variable | None, Row]]:
        variables = list(variables)
        names = [self.look.name(variable.name) if indent else variable.name for variable in variables]
        width = min(14, max(map(len, names), default=0))
        for variable, name in zip(variables, names, strict=True):
            fold = " " if not variable.path else "▸" if variable.children is None else "▾"
            absent = variable.error or variable.value.startswith("<")
            value = variable.value if self.look.full_names or variable.children is None else ""
            yield (
                variable,
                [
                    (f"{indent}{fold}", "muted"),
                    (name.ljust(width), roles or "type"),
                    ("*" if variable.changed else " ", "changed"),
                    (value, "changed" if variable.changed else "muted" if absent else ""),
                    (f"  {self.look.name(variable.type)}" if self.columns >= 60 else "", "muted"),
                    ("  watch" if roles else "", "muted"),
                ],
            )
            if roles and (lanes := self.snapshot.lane_watches.get(variable.name)):
                seen = pattern(lanes)
                bars = [(seen.sparkline.get(n, " "), "faulted" if n in seen.marks else "occupancy") for n in range(32)]
                yield variable, [(" ", ""), *bars, (f" {seen.words}", "muted")]
            yield from self._entries(variable.children or (), indent + "  ", "")
            if variable.omitted:
                count = f"{variable.omitted:,} more" if variable.omitted > 0 else "more"
                yield None, [(f"{indent}   … {count}: watch a slice, as in a[256]@256", "muted")]

    def _selected(self) -> Variable | None:
        return self._listed[self.cursor] if self._listed else None

    def action_activate(self) -> None:
        if (variable := self._selected()) and variable.path:
            self.ask("expand", variable, variable.children is None)

    def action_remove(self) -> None:
        if (variable := self._selected()) and any(variable is watch for watch in self.snapshot.watches):
            self.ask("unwatch", variable.name)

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


class RegistersPane(Pane):
    label, short_label = "Registers", "Regs"
    views = frozenset({View.REGISTERS})

    def build(self) -> list[Row]:
        registers = self.snapshot.registers
        rows = [
            [
                (f" {one.name:<7}", "type"),
                ("*" if one.changed else " ", "changed"),
                (f"{one.value:<11}", "changed" if one.changed else ""),
                (f" {one.type}" if one.type != one.value else "", "muted"),
            ]
            for one in registers
        ]
        if any(one.name == "R254" for one in registers) and registers[0].name == "R0":
            rows[:0] = wrapped("This cuda-gdb shows 0 in registers that the warp does not have.", self.columns, "muted")
        return rows

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("registers", "Loading…")
