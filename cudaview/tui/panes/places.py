"""Where all the threads on the GPU are."""

from __future__ import annotations

from cudaview.model.census import Cohort, Group
from cudaview.model.facts.hosts import StackTree
from cudaview.model.gpu import Focus, bits
from cudaview.report.threads import group_lines, members
from cudaview.report.wording import TextBlock, block
from cudaview.text import counted, printable
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    FocusGpu,
)
from cudaview.tui.rows import Row

_RARE = 0.05  # of all threads


class PlacesPane(Pane):
    """Every resident thread, grouped by its state and its stack."""

    label = "Places"

    def _groups(self) -> tuple[Group, ...]:
        return self.snapshot.groups or ()

    def build(self) -> list[Row]:
        total = sum(group.threads for group in self._groups())
        return [*(_group_row(group, total) for group in self._groups()), *self._of_all_ranks()]

    def _of_all_ranks(self) -> list[Row]:
        job = self.snapshot.job
        exhibits = (exhibit for finding in self.snapshot.findings for exhibit in finding.exhibits)
        blocks = [block(exhibit) for exhibit in exhibits if isinstance(exhibit, StackTree)]
        if job and job.groups:
            blocks.append(TextBlock("GPU threads of all ranks", tuple(group_lines(job.groups))))
        rows: list[Row] = []
        for title, lines in blocks:
            rows += [[(f" {title}", "bold")], *([(f" {printable(line)}", "")] for line in lines)]
        return rows

    def activate(self) -> None:
        """Goes to a warp of the group, or from one of its warps to the next."""
        if self.cursor >= len(self._groups()):
            return
        cohorts, focus = self._groups()[self.cursor].cohorts, self.snapshot.focus
        here = next((index for index, cohort in enumerate(cohorts) if focus and _holds(cohort, focus)), -1)
        following = cohorts[(here + 1) % len(cohorts)].first_lane
        self.send(FocusGpu(following.device, following.sm, following.warp, following.lane))

    def subtitle(self) -> Row:
        total = sum(group.threads for group in self._groups())
        return [(counted(total, "thread"), "muted")] if total else []

    def hint(self) -> Row:
        return [("Enter goes to a thread of the group, and again to its next warp.", "muted")] if self.rows else []

    def why_empty(self) -> str:
        return "Counting the threads…" if self.snapshot.sms and self.snapshot.groups is None else self.why_no_gpu()


def _group_row(group: Group, total: int) -> Row:
    glyph, roles = glyphs.LANES[group.state]
    is_rare, digits = group.threads < _RARE * total, len(f"{total:,}")
    row = [
        (f" {group.threads:>{digits},} ", "warning bold" if is_rare else ""),
        (f"{glyph} {group.state.value:<9} ", roles),
        (str(group.place), "bold"),
        ("".join(f" < {caller}" for caller in group.callers or ()), ""),
    ]
    if is_rare:
        row.append((" ◂ rare", "warning"))
    return [*row, (f"  {members(group)}", "muted")]


def _holds(cohort: Cohort, focus: Focus) -> bool:
    return cohort.seat == focus.warp_seat and focus.lane in bits(cohort.mask)
