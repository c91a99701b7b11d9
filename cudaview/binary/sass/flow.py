"""Where a thread can go from an instruction, within its function."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

from cudaview.binary import sass
from cudaview.binary.sass.control import MNEMONICS, Control, Transfer, control_of
from cudaview.model.program import SASS_BYTES, Instruction, Listing

_MNEMONIC = re.compile(r"\s*(?:@\S+\s+)?(\S*)")


def text_at(listing: Sequence[Instruction], pc: int) -> str:
    """The instruction at a PC, in a function's listing. Empty if it is not there."""
    position = (pc - (listing[0].place.pc or 0)) // SASS_BYTES if listing else -1
    return listing[position].text if 0 <= position < len(listing) and listing[position].place.pc == pc else ""


class _Outline:
    """What has been worked out about a function, in offsets from its start, so that it holds for every rank's copy."""

    def __init__(self) -> None:
        self.by_mnemonic: dict[str, list[int]] | None = None
        self.branches: dict[int, list[int] | None] | None = None  # where a thread can do other than go straight on
        self.runs: dict[int, list[range] | None] = {}  # what can be reached from each start


_OUTLINES: WeakKeyDictionary[object, _Outline] = WeakKeyDictionary()


class Flow:
    def __init__(self, listing: Sequence[Instruction]) -> None:
        if isinstance(listing, Listing):
            self.text = dict(zip(listing.pcs, listing.texts, strict=True))
            self._outline = _OUTLINES.setdefault(listing.original, _Outline())
        else:
            self.text = {at.place.pc: at.text for at in listing if at.place.pc is not None}
            self._outline = _Outline()
        self.entry = min(self.text, default=0)
        self._reached: dict[int, frozenset[int] | None] = {}
        self._successors: dict[int, list[int] | None] = {}

    def name(self, pc: int) -> str:
        return sass.decoded(self.text.get(pc, "")).name

    def matching(self, mnemonics: str) -> frozenset[int]:
        """The instructions whose opcode, with its modifiers, starts as a pattern does."""
        if self._outline.by_mnemonic is None:
            grouped = defaultdict(list)
            for pc, text in self.text.items():
                grouped[mnemonic[1] if (mnemonic := _MNEMONIC.match(text)) else ""].append(pc - self.entry)
            self._outline.by_mnemonic = grouped
        pattern = re.compile(mnemonics)
        groups = (offsets for mnemonic, offsets in self._outline.by_mnemonic.items() if pattern.match(mnemonic))
        return frozenset(self.entry + offset for offsets in groups for offset in offsets)

    @property
    def _branches(self) -> dict[int, list[int] | None]:
        if self._outline.branches is None:
            last = {pc for pc in self.text if pc + SASS_BYTES not in self.text}
            branches = {}
            for pc in sorted(self.matching(MNEMONICS) | last):
                following = self.after(pc)
                branches[pc - self.entry] = following and [onward - self.entry for onward in following]
            self._outline.branches = branches
        return self._outline.branches

    def after(self, pc: int) -> list[int] | None:
        """The instructions that can run just after one, a branch's target first. None for an indirect jump."""
        if pc not in self._successors:
            self._successors[pc] = self._after(pc)
        return self._successors[pc]

    def after_if_taken(self, pc: int) -> list[int]:
        """As `after`, for a BRA or an EXIT whose guard holds. It may have another condition."""
        control, following = self._control(pc), self.after(pc) or []
        if not control or control.is_undecided or len(control.conditions) > 1:
            return following
        return following[:1] if control.transfer is Transfer.JUMP else []

    @cached_property
    def jumps_to(self) -> dict[int, list[int]]:
        """The branches to each instruction that is a target."""
        found = defaultdict(list)
        for pc in sorted(self.matching("BRA")):
            if following := self._branches[pc - self.entry]:
                found[self.entry + following[0]].append(pc)
        return dict(found)

    def straight_from(self, start: int) -> list[int]:
        """The instructions up to the next branch, and that one too."""
        run = [start]
        while self.after(run[-1]) == [run[-1] + SASS_BYTES]:
            run.append(run[-1] + SASS_BYTES)
        return run

    def _after(self, pc: int) -> list[int] | None:
        onward = [pc + SASS_BYTES] if pc + SASS_BYTES in self.text else []
        control = self._control(pc)
        if not control or control.transfer is Transfer.CALL:
            return onward
        untaken = onward if control.may_fall_through else []
        if control.transfer in (Transfer.END, Transfer.RETURN):
            return untaken
        target = control.target(self.entry, self.text) if control.transfer is Transfer.JUMP else None
        return None if target is None else [target, *untaken]

    def _control(self, pc: int) -> Control | None:
        control = control_of(self.text[pc])
        return control and control.at(pc, self.entry)

    def writers(self, pc: int, register: str) -> tuple[list[int], bool]:
        """Gives the instructions whose result a register can hold at a PC, and whether it may have none.

        A call counts as one, since the callee may have written any register.
        """
        writers, passed, waiting, is_unset = [], set[int](), [pc], False
        while waiting:
            earlier = self.before(waiting.pop())
            is_unset |= not earlier
            for at in set(earlier) - passed:
                passed.add(at)
                control, text = self._control(at), self.text[at]
                writes = (control and control.transfer is Transfer.CALL) or register in sass.written(text)
                if writes:
                    writers.append(at)
                if not writes or sass.decoded(text).guard:
                    waiting.append(at)
        return writers, is_unset

    def before(self, pc: int) -> Sequence[int]:
        """The instructions that can run just before one. An indirect jump to it is not among them."""
        return self._predecessors.get(pc, ())

    @cached_property
    def _predecessors(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for pc in self.text:
            for following in self._after(pc) or ():
                found[following].append(pc)
        return found

    def reached(self, start: int, stops: Callable[[int], bool] | None = None) -> frozenset[int] | None:
        """Every instruction that can come next, `start` too. None if a jump's target is not known."""
        if start not in self.text:
            return None
        if stops is None:
            if start not in self._reached:
                self._reached[start] = self._all_reached(start - self.entry)
            return self._reached[start]
        found, waiting = {start}, [start]
        while waiting:
            pc = waiting.pop()
            following = [] if stops(pc) else self.after(pc)
            if following is None:
                return None
            waiting += set(following) - found
            found.update(following)
        return frozenset(found)

    def _all_reached(self, start: int) -> frozenset[int] | None:
        if start not in self._outline.runs:
            self._outline.runs[start] = self._runs_from(start)
        runs, entry = self._outline.runs[start], self.entry
        if runs is None:
            return None
        return frozenset(chain.from_iterable(range(entry + run.start, entry + run.stop, SASS_BYTES) for run in runs))

    def _runs_from(self, start: int) -> list[range] | None:
        """It goes from branch to branch, and joins the runs that touch."""
        branches, ends, runs, waiting = self._branches, list(self._branches), dict[int, int](), [start]
        while waiting:
            first = waiting.pop()
            last = ends[bisect_left(ends, first)]
            if last not in runs:
                if (following := branches[last]) is None:
                    return None
                waiting += following
            runs[last] = min(first, runs.get(last, first))
        joined: list[range] = []
        for last, first in sorted(runs.items()):
            touches = joined and joined[-1].stop == first
            joined.append(range(joined.pop().start if touches else first, last + SASS_BYTES))
        return joined

    def _leading_to(self, end: int, among: frozenset[int]) -> set[int]:
        before = defaultdict(list)
        for pc in among:
            for following in self._after(pc) or ():
                before[following].append(pc)
        found: set[int] = set()
        waiting = [end]
        while waiting:
            new = set(before[waiting.pop()]) - found
            found |= new
            waiting += new
        return found

    def between(self, start: int, end: int) -> set[int] | None:
        """What may have run after `start`, before a thread first came to `end`. None if that cannot be told."""
        if start == end:
            return set()
        reached = self.reached(start, lambda pc: pc == end)
        if not reached or end not in reached:
            return None
        return self._leading_to(end, reached - {end}) - {start}

    def cycle(self, pc: int, among: frozenset[int]) -> frozenset[int]:
        """The instructions on any path from `pc` back to itself that stays among some."""
        reached = self.reached(pc, lambda at: at not in among) or frozenset()
        return frozenset(self._leading_to(pc, reached & among))

    def is_barrier(self, pc: int) -> bool:
        return sass.is_block_barrier(self.text.get(pc, ""))
