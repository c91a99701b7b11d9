"""The ranks of a job, with equal ones in one row."""

from __future__ import annotations

from collections import defaultdict

from cudaview.analysis.patterns import pattern
from cudaview.model.ranks import RankNow, RankState
from cudaview.text import ranges
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.requests import FocusRank, Send
from cudaview.tui.rows import Row

_LOOKS = {
    RankState.LOADING: ("…", "muted"),
    RankState.READY: ("■", "muted"),
    RankState.RUNNING: (glyphs.HERE, "accent"),
    RankState.STOPPED: ("■", ""),
    RankState.CRASHED: (glyphs.FAULT, "faulted"),
    RankState.EXITED: ("·", "exited"),
    RankState.LOST: ("!", "warning"),
}


def alike(ranks: tuple[RankNow, ...]) -> list[list[RankNow]]:
    rows = defaultdict(list)
    for rank in ranks:
        rows[rank.state, rank.device is None, str(rank.place), rank.value and rank.value.value].append(rank)
    return list(rows.values())


class RanksPane(Pane):
    label = "Ranks"

    def __init__(self, appearance: Appearance, send: Send) -> None:
        super().__init__(appearance, send)
        self._alike: list[list[RankNow]] = []
        self._pattern = pattern({})  # of the newest watch

    def build(self) -> list[Row]:
        ranks = self.snapshot.job.ranks if self.snapshot.job else ()
        self._alike = alike(ranks)
        self._pattern = pattern({rank.rank: rank.value for rank in ranks if rank.value})
        names = [ranges([rank.rank for rank in same]) for same in self._alike]
        width = max(map(len, names), default=0)
        return [self._row(index, name.ljust(width)) for index, name in enumerate(names)]

    def _row(self, index: int, name: str) -> Row:
        same = self._alike[index]
        first, (glyph, roles) = same[0], _LOOKS[same[0].state]
        row: Row = [(glyphs.FOCUS if index == self.current() else " ", "accent"), (f"{name} ", "bold"), (glyph, roles)]
        is_plain = first.state is RankState.STOPPED and self.columns < 54
        row.append(("" if is_plain else f" {first.state.value}", roles))
        if str(first.place):
            devices = sorted({rank.device for rank in same if rank.device is not None})
            row += [(f" GPU {ranges(devices)} " if devices else " host ", "muted"), (str(first.place), "")]
        if first.value and not first.value.error:
            mark = self._pattern.marks.get(first.rank)
            row.append((f"  {first.value.value} ◂ {mark}", "faulted") if mark else (f"  {first.value.value}", "bold"))
        return row

    def current(self) -> int | None:
        focus = self.snapshot.job.focus if self.snapshot.job else None
        return next((index for index, same in enumerate(self._alike) if any(at.rank == focus for at in same)), None)

    def moved(self) -> None:
        if self._alike and self.cursor != self.current():
            self.steer(FocusRank(self._alike[self.cursor][0].rank))

    def activate(self) -> None:
        """Goes to a rank of the row, or from one of its ranks to the next."""
        if self.snapshot.job and self._alike:
            numbers, focus = [rank.rank for rank in self._alike[self.cursor]], self.snapshot.job.focus
            self.send(FocusRank(next((number for number in numbers if number > focus), numbers[0])))

    def subtitle(self) -> Row:
        watched = next((same[0].value for same in self._alike if same[0].value), None)
        return [(watched.name, "bold"), (f": {self._pattern.words}", "muted")] if watched else []

    def hint(self) -> Row:
        return [
            (f"Enter goes to the row's next rank. {self.appearance.key('toggle-scope')} moves all, or one.", "muted")
        ]
