"""The control-flow graph of some functions: which instruction can follow which."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cudaview.binary.sass.control import Control, control_of, written_target
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.opcodes import Trait, Transfer
from cudaview.binary.sass.operands import Instruction, parse
from cudaview.model.program import SASS_BYTES, ListedInstruction, Listing

_MNEMONIC = re.compile(r"\s*(?:@\S+\s+)?(\S*)")


class Successor(NamedTuple):
    pc: int | None  # None where the thread ends, returns, or goes where the listing does not show
    jumps: bool | None = None  # whether the instruction's conditions then hold; None if they do not decide it


def text_at(listing: Sequence[ListedInstruction], pc: int) -> str:
    """Gives the instruction at a PC, in a function's listing. Empty if it is not there."""
    position = (pc - (listing[0].place.pc or 0)) // SASS_BYTES if listing else -1
    return listing[position].text if 0 <= position < len(listing) and listing[position].place.pc == pc else ""


class _Outline:
    """A function's mnemonics and branches, by their offsets, so that they hold for every rank's copy."""

    def __init__(self, text: dict[int, str], entry: int) -> None:
        grouped = defaultdict(list)
        for pc, line in text.items():
            grouped[mnemonic[1] if (mnemonic := _MNEMONIC.match(line)) else ""].append(pc - entry)
        self.offsets = [(parse(mnemonic), offsets) for mnemonic, offsets in grouped.items()]
        branches = sorted(at for head, offsets in self.offsets if head.row.transfer for at in offsets)
        self.control = {at: control_of(parse(text[entry + at]), entry + at, entry, text) for at in branches}


_OUTLINES: WeakKeyDictionary[object, _Outline] = WeakKeyDictionary()


class Cfg:
    def __init__(self, *listings: Sequence[ListedInstruction]) -> None:
        self.text: dict[int, str] = {}
        self._outlines: dict[int, _Outline] = {}  # by where each listing starts
        for listing in filter(None, listings):
            start = listing[0].place.pc or 0
            if isinstance(listing, Listing):
                text = dict(zip(listing.pcs, listing.texts, strict=True))
                self._outlines[start] = _OUTLINES[listing.original] = _OUTLINES.get(listing.original) or _Outline(
                    text, start
                )
            else:
                text = {at.place.pc or 0: at.text for at in listing}
                self._outlines[start] = _Outline(text, start)
            self.text |= text
        self.entry = min(self._outlines, default=0)
        self._selected: dict[object, frozenset[int]] = {}
        self._after: dict[int, list[int] | None] = {}
        self._reached: dict[tuple[int, frozenset[int]], frozenset[int] | None] = {}

    # Instructions

    def __getitem__(self, pc: int) -> Instruction:
        return parse(self.text.get(pc, ""))

    def where(self, test: Callable[[Instruction], object], key: object = None) -> frozenset[int]:
        """Picks instructions by their opcode and modifiers, which are all that `test` is shown."""
        if (key or test) not in self._selected:
            groups = ((start, *group) for start, outline in self._outlines.items() for group in outline.offsets)
            pcs = (start + at for start, head, offsets in groups if test(head) for at in offsets)
            self._selected[key or test] = frozenset(pcs)
        return self._selected[key or test]

    def named(self, *mnemonics: str) -> frozenset[int]:
        """Picks instructions by their opcode, which may have its first modifiers."""
        starts = tuple(f"{mnemonic}." for mnemonic in mnemonics)
        return self.where(lambda head: f"{head.mnemonic}.".startswith(starts), mnemonics)

    def having(self, traits: Trait) -> frozenset[int]:
        """Picks the instructions that have any of some traits."""
        return self.where(lambda head: head.has(traits), traits)

    @cached_property
    def control(self) -> dict[int, Control]:
        return {start + at: found for start, outline in self._outlines.items() for at, found in outline.control.items()}

    def target(self, pc: int) -> int | None:
        """Gives where a direct jump or call goes."""
        control = self.control[pc]
        if control.is_absolute_call:
            return written if (written := written_target(self[pc])) and written in self._outlines else None
        return None if control.distance is None else pc + control.distance

    # Functions. Optimised code keeps those that a kernel calls inside the kernel's own listing.

    @cached_property
    def callees(self) -> dict[int, int | None]:
        return {pc: self.target(pc) for pc, control in self.control.items() if control.transfer is Transfer.CALL}

    @cached_property
    def routines(self) -> list[int]:
        return sorted({*self._outlines, *(entry for entry in self.callees.values() if entry is not None)})

    def routine(self, pc: int) -> int | None:
        """Gives the entry of the function that holds a PC."""
        return self.routines[bisect_right(self.routines, pc) - 1] if pc in self.text else None

    def body(self, routine: int) -> Iterator[int]:
        pc = routine
        while self.routine(pc) == routine:
            yield pc
            pc += SASS_BYTES

    def calls_to(self, routine: int | None) -> list[int]:
        return [pc for pc, callee in self.callees.items() if callee == routine]

    # Edges

    @cached_property
    def jumps_to(self) -> dict[int, list[int]]:
        """The direct jumps to each instruction that is a target."""
        found = defaultdict(list)
        for pc, control in self.control.items():
            if control.transfer is Transfer.JUMP and control.distance is not None:
                found[pc + control.distance].append(pc)
        return dict(found)

    @cached_property
    def leaders(self) -> list[int]:
        """Where each basic block starts."""
        return sorted({*self.routines, *self.jumps_to, *(pc + SASS_BYTES for pc in self.control)} & self.text.keys())

    @cached_property
    def orphans(self) -> list[int]:
        """The code that no direct edge leads to: a case of a switch, or a function that is called through a pointer."""
        ends = (pc for pc, control in self.control.items() if not control.conditions and pc not in self.callees)
        return sorted({pc + SASS_BYTES for pc in ends} & self.text.keys() - {*self.jumps_to, *self.routines})

    def successors(self, pc: int, into: int | None = None) -> list[Successor]:
        """Gives an instruction's edges, a branch's target first. A call is stepped over, unless it is followed `into`.

        An indirect jump's table is not at hand, so it is taken to lead to any orphan of its function.
        """
        control, onward = self.control.get(pc), pc + SASS_BYTES if pc + SASS_BYTES in self.text else None
        if not control or (control.transfer is Transfer.CALL and into is None):
            return [Successor(onward)]
        if control.transfer is Transfer.INDIRECT_JUMP:
            cases = [case for case in self.orphans if self.routine(case) == self.routine(pc)]
            return [*map(Successor, [*cases, onward] if control.conditions else cases)]
        target = self.target(pc) if control.transfer is Transfer.JUMP else into
        if control.is_undecided:
            return [Successor(target), Successor(onward)]
        return [Successor(target, True), Successor(onward, False)] if control.conditions else [Successor(target)]

    def is_indirect(self, pc: int) -> bool:
        """Whether an instruction is a jump whose target is not known for sure."""
        control = self.control.get(pc)
        return bool(
            control and control.transfer in (Transfer.JUMP, Transfer.INDIRECT_JUMP) and control.distance is None
        )

    def after(self, pc: int) -> list[int] | None:
        """Gives the instructions that can run just after one, a branch's target first. None for an indirect jump."""
        if pc not in self._after:
            following = (successor.pc for successor in self.successors(pc))
            self._after[pc] = None if self.is_indirect(pc) else [at for at in following if at is not None]
        return self._after[pc]

    def after_if_taken(self, pc: int) -> list[int]:
        """As `after`, for a jump or an end whose guard holds. It may have another condition."""
        control, following = self.control[pc], self.after(pc) or []
        if control.is_undecided or len(control.conditions) > 1:
            return following
        return following[:1] if control.transfer is Transfer.JUMP else []

    def before(self, pc: int) -> list[int]:
        """Gives the instructions that can run just before one. An indirect jump to it is not among them."""
        previous = pc - SASS_BYTES
        falls_into = previous in self.text and pc in (self.after(previous) or ())
        return sorted({*self.jumps_to.get(pc, ()), *([previous] if falls_into else ())})

    # Paths

    def straight_from(self, start: int) -> list[int]:
        """Gives the instructions up to the next branch, and that one too."""
        run = [start]
        while self.after(run[-1]) == [run[-1] + SASS_BYTES]:
            run.append(run[-1] + SASS_BYTES)
        return run

    @cached_property
    def _ends(self) -> frozenset[int]:
        """Where a thread can do other than go straight on."""
        return frozenset({*self.control, *(self.text.keys() - {pc - SASS_BYTES for pc in self.text})})

    def reached(self, start: int, stops: frozenset[int] = frozenset()) -> frozenset[int] | None:
        """Gives all that can run from `start` on, up to any of `stops`. None if an indirect jump is among it."""
        if start in self.text and (start, stops) not in self._reached:
            ends = sorted(self._ends | stops)

            def end(first: int) -> int:
                return ends[bisect_left(ends, first)]

            firsts = postorder([start], lambda first: () if end(first) in stops else self.after(end(first)) or ())
            runs = (range(first, end(first) + SASS_BYTES, SASS_BYTES) for first in firsts)
            is_lost = any(self.is_indirect(last) and last not in stops for last in map(end, firsts))
            self._reached[start, stops] = None if is_lost else frozenset(chain.from_iterable(runs))
        return self._reached.get((start, stops))

    def _leading_to(self, end: int, among: frozenset[int]) -> frozenset[int]:
        def earlier(pc: int) -> frozenset[int]:
            return among.intersection(self.before(pc))

        return frozenset(postorder(earlier(end), earlier))

    def between(self, start: int, end: int) -> frozenset[int] | None:
        """Gives what may have run after `start`, before a thread first came to `end`. None if that cannot be told."""
        reached = self.reached(start, frozenset({end})) or frozenset()
        return self._leading_to(end, reached - {end}) - {start} if end in reached else None

    def cycle(self, pc: int, among: frozenset[int]) -> frozenset[int]:
        """Gives the instructions on any path from `pc` back to itself that stays among some."""
        ahead = postorder(among & {pc}, lambda at: among.intersection(self.after(at) or ()))
        return frozenset() if any(map(self.is_indirect, ahead)) else self._leading_to(pc, frozenset(ahead))
