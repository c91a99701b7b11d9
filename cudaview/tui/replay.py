"""The screen of a timeline: one block, a step at a time, from a trace or from the session that is open."""

from __future__ import annotations

from textual.geometry import Size

from cudaview.errors import CommandError
from cudaview.model.findings import Finding
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.text import counted
from cudaview.trace.records import Step
from cudaview.trace.snapshots import Snapshots
from cudaview.trace.timeline import Timeline
from cudaview.tui import glyphs
from cudaview.tui.actions import REPLAY_KEYS
from cudaview.tui.appearance import Appearance
from cudaview.tui.layout import Part, Plan, across, down, hardware_width, is_small
from cudaview.tui.panes.divergence import DivergencePane
from cudaview.tui.panes.findings import FindingsPane
from cudaview.tui.panes.lanes import LanesPane
from cudaview.tui.panes.source import SourcePane
from cudaview.tui.panes.warps import WarpsPane
from cudaview.tui.requests import FocusGpu, Request
from cudaview.tui.rows import Row, length
from cudaview.tui.screen import PaneScreen

_WIDEST_STEP_BAR = 40  # cells, where it shares its line with the reason for the stop


class ReplayScreen(PaneScreen):
    def __init__(self, appearance: Appearance, timeline: Timeline, start: int = 0) -> None:
        super().__init__(appearance, header_height=2)
        self._timeline, self._snapshots = timeline, Snapshots(timeline)
        self._index = start
        self._slot: int | None = None  # a warp that the user chose; else each step's own
        self._lane: int | None = None  # a lane that the user chose in this step
        self._finding_index = 0
        self._source = SourcePane(appearance, self.receive)
        self._warps = WarpsPane(appearance, self.receive)
        self._lanes = LanesPane(appearance, self.receive)
        self._divergence = DivergencePane(appearance, self.receive)
        self._findings = FindingsPane(appearance, self.receive)
        numbered = [(self._warps, self._lanes), (self._divergence,), (self._source,), (self._findings,)]
        self.set_up(self._source, numbered, self._plan, REPLAY_KEYS)

    @property
    def _step(self) -> Step | None:
        return self._timeline.steps[self._index] if self._timeline.steps else None

    @property
    def _verdicts(self) -> list[Finding]:
        return self._timeline.findings.get(self._index, [])

    def _plan(self, size: Size) -> Plan:
        block, divergence = (self._warps, self._lanes), (self._divergence,)
        source, findings = (self._source,), (self._findings,)
        if not is_small(size):
            code = down(Part(divergence, cells=9), Part(source, share=0.55), Part(findings))
            return across(Part(block, cells=hardware_width(size)), Part(code))
        if self._verdicts:
            return down(Part(block, cells=2), Part(divergence, cells=7), Part(source, share=0.3), Part(findings))
        return down(Part(block, cells=5), Part(divergence, cells=5), Part(source, share=1), Part(findings, cells=2))

    # A step to the screen

    def begin(self) -> None:
        self._show_step()
        if skipped := self._timeline.skipped:
            self.tell(
                f"{counted(skipped, 'record')} of this trace could not be read, and the rest is shown.", "warning"
            )

    def _show_step(self) -> None:
        step = self._step
        if not step:
            for pane in self.workspace.panes:
                pane.empty_text = ""
            self._source.empty_text = "The program never stopped while this was recorded."
            self.show(Snapshot(Phase.STOPPED))
            return
        verdict = tuple(self._verdicts[self._finding_index : self._finding_index + 1])
        snapshot = self._snapshots.of(step, self._slot, self._lane, verdict)
        self._describe_source(snapshot.frames[0])
        self._describe_block(step)
        self._describe_verdicts()
        self.show(snapshot)

    def _describe_source(self, place: Place) -> None:
        self._source.caption = [(str(place) or "an unknown place", "type")]
        if place.file_line:
            self._source.caption.append((f"  {place.function}", "muted"))
        self._source.empty_text = "The trace holds no source for this place."

    def _describe_block(self, step: Step) -> None:
        self._warps.caption = [(f"{len(step.warps)} in this block", "muted")] if step.warps else []
        self._warps.empty_text = self._lanes.empty_text = "No GPU thread had the focus at this stop."
        self._divergence.block_size = step.block_size

    def _describe_verdicts(self) -> None:
        count = len(self._verdicts)
        self._findings.caption = [(f"verdict {self._finding_index + 1} of {count}", "muted")] if count > 1 else []
        self._findings.empty_text = "This stop has no verdict."
        for index in self._timeline.steps_with_verdicts():
            if index > self._index:
                name = self._timeline.findings[index][0].id
                self._findings.empty_text = f"There is a verdict at step {index + 1:,}: {name}"
                break

    def header_rows(self, width: int) -> list[Row]:
        title: Row = [(f" {self._timeline.header.target}", "bold")]
        step = self._step
        if not step:
            return [title]
        if warp := step.warp_in(self._slot):
            block = f"  block {Dim3(*step.block)}" if step.block else ""
            title.append((f"  {step.kernel}{block}  warp {step.warps.index(warp) + 1} of {len(step.warps)}", ""))
        position: Row = [(f" step {self._index + 1:,} of {len(self._timeline.steps):,} ", "")]
        bar = self._step_bar(min(_WIDEST_STEP_BAR, (width - length(position)) // 3))
        return [title, [*position, *bar, (f" {step.what}", "bold")]]

    def _step_bar(self, room: int) -> Row:
        """How far along the timeline this step is, and where the verdicts are."""
        total = len(self._timeline.steps)
        cells = max(1, min(total, room))
        here = self._index * cells // total
        bar: Row = [("■", "accent") if cell <= here else ("·", "muted") for cell in range(cells)]
        for index in self._timeline.steps_with_verdicts():
            bar[index * cells // total] = (glyphs.FAULT, "faulted")
        glyph, roles = bar[here]
        bar[here] = (glyph, f"{roles} reverse")
        return [("[", "muted"), *bar, ("]", "muted")]

    def hint(self) -> Row:
        return self._warps.hint()  # the others speak of keys that need a debugger

    def serve(self, request: Request) -> None:
        if isinstance(request, FocusGpu):
            self._slot, self._lane = request.warp, request.lane
            self._show_step()
            self.workspace.stop_steering()

    # Actions

    def go_to(self, index: int) -> None:
        self._index = max(0, min(index, len(self._timeline.steps) - 1))
        self._lane, self._finding_index = None, 0
        self._show_step()

    def move(self, by: int) -> None:
        self.go_to(self._index + by)

    def go_to_last(self) -> None:
        self.go_to(len(self._timeline.steps) - 1)

    def go_to_split(self) -> None:
        self._go_to_next(self._timeline.steps_that_split(self._slot), "This warp never splits.")

    def go_to_verdict(self) -> None:
        self._go_to_next(self._timeline.steps_with_verdicts(), "No stop has a verdict.")

    def _go_to_next(self, indices: list[int], why_none: str) -> None:
        # After the last of them comes the first.
        if not indices:
            raise CommandError(why_none)
        self.go_to(next((index for index in indices if index > self._index), indices[0]))

    def choose_neighbour(self, direction: int) -> None:
        """Moves between the findings of a step that has several, and otherwise between the warps of its block."""
        step = self._step
        if len(self._verdicts) > 1:
            self._finding_index = (self._finding_index + direction) % len(self._verdicts)
        elif step and (warp := step.warp_in(self._slot)):
            self._slot = step.warps[(step.warps.index(warp) + direction) % len(step.warps)].slot
            self._lane = None
        self._show_step()
