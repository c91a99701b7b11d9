"""One warp, a step at a time: from a trace, or from the timeline of the session that is open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from cudaview.analysis.patterns import pattern
from cudaview.model.gpu import LaneState, bits
from cudaview.model.program import Variable
from cudaview.text import counted, numbered
from cudaview.trace.records import LETTERS, Spot, Step, Strip
from cudaview.trace.timeline import Timeline
from cudaview.tui import glyphs
from cudaview.tui.pane import Look, Row
from cudaview.tui.panes.findings import finding_rows
from cudaview.tui.sheet import Sheet


def _named(spot: Spot) -> str:
    return f"{PurePosixPath(spot.file).name}:{spot.line}" if spot.line else spot.function or "an unknown place"


def _lanes(label: str, cells: list[tuple[str, str]], note: str = "") -> Row:
    spaced = [piece for n, cell in enumerate(cells[:32]) for piece in [(" ", "")] * (n % 8 == 0) + [cell]]
    return [(f" {label[:9]:<9}", "muted"), *spaced, (f"  {note}", "muted")]


def _mask(label: str, mask: int, wrong: int = 0) -> Row:
    cells = [
        ("■" if mask >> n & 1 else "·", "faulted" if wrong >> n & 1 else "active" if mask >> n & 1 else "exited")
        for n in range(32)
    ]
    return _lanes(label, cells, f"{mask & 0xFFFFFFFF:#010x}")


def _is_split(strip: Strip | None) -> bool:
    return bool(strip and len(strip.spots) > 1)


class Replay(Sheet):
    KEYS = {
        **dict.fromkeys(("h", "left"), ("move", -1)),
        **dict.fromkeys(("l", "right"), ("move", 1)),
        **dict.fromkeys(("g", "home"), ("move", -(10**9))),
        **dict.fromkeys(("G", "end"), ("move", 10**9)),
        "pageup": ("move", -100),
        "pagedown": ("move", 100),
        "d": ("to_split",),
        "v": ("to_verdict",),
        "n": ("other", 1),
        "N": ("other", -1),
    }
    FOOTER = (
        ("h/l", "step"),
        ("g/G", "ends"),
        ("d", "split"),
        ("v", "verdict"),
        ("n/N", "warp or finding"),
        ("q", "close"),
    )

    def __init__(self, look: Look, timeline: Timeline, at: int) -> None:
        super().__init__(look)
        self._timeline, self._at = timeline, at
        self._slot: int | None = None  # a warp that the user chose; else each step's own
        self._finding = 0
        if timeline.skipped:
            self.message = (
                f"{counted(timeline.skipped, 'record')} of this trace could not be read, and the rest is shown."
            )

    def _strip(self, step: Step) -> Strip | None:
        by_slot = {strip.slot: strip for strip in step.warps}
        return by_slot.get(step.warp if self._slot is None else self._slot) or by_slot.get(step.warp)

    # Keys

    def move(self, by: int) -> None:
        self._at, self._finding = max(0, min(self._at + by, len(self._timeline.steps) - 1)), 0

    def _to_next(self, places: list[int], absent: str) -> None:
        if places:
            self.move(next((at for at in places if at > self._at), places[0]) - self._at)
        else:
            self.message = absent

    def to_split(self) -> None:
        split = [_is_split(self._strip(step)) for step in self._timeline.steps]
        self._to_next([n for n, now in enumerate(split) if now and not (n and split[n - 1])], "This warp never splits.")

    def to_verdict(self) -> None:
        self._to_next(sorted(at for at, found in self._timeline.findings.items() if found), "No stop has a verdict.")

    def other(self, direction: int) -> None:
        """Between the findings of a step that has several, and otherwise between the warps of its block."""
        if len(found := self._timeline.findings.get(self._at, [])) > 1:
            self._finding = (self._finding + direction) % len(found)
        elif self._timeline.steps and (strip := self._strip(step := self._timeline.steps[self._at])):
            self._slot = step.warps[(step.warps.index(strip) + direction) % len(step.warps)].slot

    # Drawing

    def title_row(self) -> Row:
        row: Row = [(f" {self._timeline.header.target}", "bold")]
        if self._timeline.steps and (strip := self._strip(step := self._timeline.steps[self._at])):
            block = ",".join(map(str, step.block or ()))
            row.append(
                (f"  {step.kernel}  block ({block})  warp {step.warps.index(strip) + 1} of {len(step.warps)}", "")
            )
        return row

    def body(self, width: int, height: int) -> list[Row]:
        if not self._timeline.steps:
            return [[], [(" The program never stopped while this was recorded.", "muted")]]
        step = self._timeline.steps[self._at]
        strip, here = self._strip(step), step.here
        rows = [self._step_bar(width), [(f" {step.what}", "bold")], []]
        if strip:
            rows += [*self._warp_rows(step, strip), []]
            spots = [step.places[number] for _, number in strip.spots if 0 <= number < len(step.places)]
            here = here if strip.slot == step.warp else next(iter(spots), here)
        verdict = list(self._verdict_rows(width))
        return [*rows, *self._source_rows(here, 3 if height - len(rows) - len(verdict) > 8 else 0), [], *verdict]

    def _step_bar(self, width: int) -> Row:
        total, label = len(self._timeline.steps), f" step {self._at + 1:,} of {len(self._timeline.steps):,} "
        cells = max(1, min(total, width - len(label) - 4))
        ours, judged = (
            self._at * cells // total,
            {at * cells // total for at, found in self._timeline.findings.items() if found},
        )
        bar = [
            (
                glyphs.FAULT if n in judged else "■" if n <= ours else "·",
                ("faulted" if n in judged else "accent" if n <= ours else "muted") + " reverse" * (n == ours),
            )
            for n in range(cells)
        ]
        return [(label, ""), ("[", "muted"), *bar, ("]", "muted")]

    def _warp_rows(self, step: Step, strip: Strip) -> Iterator[Row]:
        states = [LETTERS.get(letter, LaneState.UNUSED) for letter in strip.states]
        yield [(" " * 11 + "".join(f"{first:<9}" for first in range(0, 32, 8)), "muted")]
        legend = "  ".join(
            f"{glyphs.LANES[state][0]} {state.value}"
            for state in LaneState
            if state in states[:32] and state is not LaneState.UNUSED
        )
        yield _lanes("lanes", [glyphs.LANES[state] for state in states], legend)
        if strip.slot == step.warp:
            there = next((mask for mask, _ in strip.spots if mask >> step.lane % 32 & 1), 0)
            if step.mask is not None:
                yield from (_mask("mask", step.mask, step.mask & ~there), _mask("active", there))
            for expression, texts in step.watches.items():
                seen = pattern({lane: Variable(expression, text) for lane, text in texts.items()})
                cells = [(seen.sparkline.get(n, " "), "faulted" if n in seen.marks else "occupancy") for n in range(32)]
                odd = [f"lane {lane} = {texts[lane]}" for lane in list(seen.marks)[:1]]
                yield _lanes(expression, cells, "; ".join([seen.words, *odd]))
        spots = dict(enumerate(step.places))
        for mask, number in strip.spots[:4] if _is_split(strip) else ():
            yield [
                (f" {'':<10}{numbered('lane', bits(mask & 0xFFFFFFFF))} at ", "muted"),
                (_named(spots.get(number, Spot())), ""),
            ]
        waiting: Counter[int] = Counter()
        for one in step.warps:
            for mask, number in one.spots:
                waiting[number] += sum(one.states[lane : lane + 1] == "w" for lane in bits(mask & 0xFFFFFFFF))
        for number, count in (+waiting).most_common(2):
            yield [
                (f" {'arrived':<10}", "muted"),
                (f"{count} of {step.block_size} threads wait at {_named(spots.get(number, Spot()))}", "waiting"),
            ]

    def _source_rows(self, here: Spot, around: int) -> Iterator[Row]:
        lines = self._timeline.sources.get(here.file, {})
        yield [(f" {_named(here)}", "type"), (f"  {here.function}" * bool(here.line), "muted")]
        for line in range(here.line - around, here.line + around + 1):
            if line in lines:
                marker, roles = (glyphs.HERE, "bold") if line == here.line else (" ", "muted")
                yield [(f" {marker}", "accent"), (f"{line:>4}  ", "muted"), (lines[line], roles)]

    def _verdict_rows(self, width: int) -> Iterator[Row]:
        findings = self._timeline.findings
        if found := findings.get(self._at):
            yield [(" verdict" + f" {self._finding + 1} of {len(found)}" * (len(found) > 1), "muted")]
            yield from finding_rows(found[self._finding % len(found)], width)
        elif later := min((at for at, found in findings.items() if found and at > self._at), default=None):
            yield [(f" verdict at step {later + 1}: ", "muted"), (findings[later][0].id, "warning")]
