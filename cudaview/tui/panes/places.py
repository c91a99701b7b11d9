from __future__ import annotations

from cudaview.model.census import Group
from cudaview.text import counted
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane, Row

_RARE = 0.05  # of all threads


class PlacesPane(Pane):
    """Every resident thread, grouped by its state and its stack."""

    label = "Places"

    def _groups(self) -> tuple[Group, ...]:
        return self.snapshot.groups or ()

    def build(self) -> list[Row]:
        total = sum(group.threads for group in self._groups())
        rows = []
        for group in self._groups():
            glyph, roles = glyphs.LANES[group.state]
            rare, callers = group.threads < _RARE * total, "".join(f" < {at}" for at in group.callers or ())
            rows.append(
                [
                    (f" {group.threads:>{len(f'{total:,}')},} ", "warning bold" if rare else ""),
                    (f"{glyph} {group.state.value:<9} ", roles),
                    (str(group.place), "bold"),
                    (callers, ""),
                    (" ◂ rare" * rare, "warning"),
                    (f"  {group.who}", "muted"),
                ]
            )
        return rows

    def action_activate(self) -> None:
        """To a warp of the group, or from one of its warps to the next."""
        if self._groups():
            cohorts, at = self._groups()[self.cursor].cohorts, self.snapshot.focus
            here = (n for n, one in enumerate(cohorts) if at and one[:3] == at.warp_seat and one.mask >> at.lane & 1)
            cohort = cohorts[(next(here, -1) + 1) % len(cohorts)]
            self.ask("focus_hardware", *cohort[:3], cohort.lane)

    def subtitle(self) -> Row:
        total = sum(group.threads for group in self._groups())
        return [(counted(total, "thread"), "muted")] if total else []

    def hint(self) -> Row:
        return [("Enter goes to a thread of the group, and again to its next warp.", "muted")] if self.rows else []

    def why_empty(self) -> str:
        return "Counting the threads…" if self.snapshot.sms and self.snapshot.groups is None else self.why_no_gpu()
