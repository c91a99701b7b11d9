"""Finds the values that a loop steps evenly, so that any one of them gives the others, and gives earlier turns too."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from cudaview.analysis.provenance.history import History
from cudaview.analysis.provenance.routes import Point
from cudaview.analysis.provenance.trees import as_sum, walk
from cudaview.analysis.provenance.unfolding import Unfolding
from cudaview.binary.semantics.expressions import Expression, Variable, add, extend, high, low, multiply, pair


class Loops:
    def __init__(self, history: History) -> None:
        self._history = history
        self.turns: dict[Point, Variable] = {}  # by a loop's header, how many whole turns a lane has made
        self.steps: dict[tuple[Variable, ...], Expression] = {}  # by the one word or the two that are stepped
        self._bodies: dict[Point, set[Point]] = {}
        self._paired: set[Variable] = set()

    def follow(self, roots: Iterable[Expression]) -> None:
        """As `History.follow`, and it defines each stepped value as its start plus the turns times its step."""
        history = self._history
        history.follow(roots)
        while history.unresolved_loops:
            word = history.unresolved_loops.pop()
            if word not in self._paired:
                self._resolve(word)

    def changes_in(self, header: Point, value: Expression) -> bool:
        """Whether a value is made anew on each turn of a loop."""
        if header not in self._bodies:
            self._bodies[header] = self._history.routes.loop(header)
        if not isinstance(value, Variable):
            return False
        if value == self.turns.get(header):
            return True
        made_at = self._history.made_at.get(value)
        return made_at is not None and self._history.routes.block_of(made_at) in self._bodies[header]

    def _resolve(self, word: Variable) -> None:
        history, merge = self._history, self._history.merges[word]
        if len(merge.again) != 1 or word.bits != 32:
            return
        if self._define((word,)):
            return
        # The upper word of a pointer takes a carry from its lower word.
        for other in walk([Unfolding(history, partial(self._stays, merge.block))(merge.again[0])]):
            if isinstance(other, Variable) and other != word and other.bits == 32 and other in history.merges:
                lower = history.merges[other]
                if lower.block == merge.block and len(lower.again) == 1 and self._define((other, word)):
                    self._paired.add(other)
                    return

    def _stays(self, header: Point, value: Variable) -> bool:
        is_carried = value in self._history.merges and bool(self._history.merges[value].again)
        return is_carried or not self.changes_in(header, value)

    def _define(self, words: tuple[Variable, ...]) -> bool:
        history = self._history
        merges = [history.merges[word] for word in words]
        header, whole, wide = merges[0].block, words[0], {}
        if len(words) == 2:
            whole = Variable("the pair", 64)
            wide[whole] = words[0], words[1]
        unfolded = Unfolding(history, partial(self._stays, header), wide=wide)
        next_turn = as_sum(unfolded(joined(merge.again[0] for merge in merges)))
        step = next_turn.without(whole).expression()
        is_even = not any(part == whole or self.changes_in(header, part) for part in walk([step]))
        if next_turn.factors.get(whole) != 1 or not is_even:
            return False
        turns = self.turns.setdefault(header, Variable(f"turns {header}"))
        value = add(joined(merge.first[0] for merge in merges), multiply(extend(turns, whole.bits), step))
        self.steps[words] = step
        history.definitions |= zip(words, (low(value), high(value)) if len(words) == 2 else (value,), strict=True)
        return True


def joined(words: Iterable[Expression]) -> Expression:
    """The value of one word, or of two."""
    lower, *upper = words
    return pair(lower, upper[0]) if upper else lower
