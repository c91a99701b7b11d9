"""Sets the making of wrong elements beside that of right ones, and finds where their threads part."""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.values.naming import Naming
from cudaview.binary.sass import registers
from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.operands import Predicate
from cudaview.binary.sass.semantics.expressions import Expression, Number, Operation, Operator, Variable
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.emulator.dataflow import Held, How
from cudaview.emulator.products import MULTIPLIES
from cudaview.emulator.recording import of_thread
from cudaview.emulator.state import numbers_in
from cudaview.model.facts.values import Decides, Parts, SamePath, Split
from cudaview.model.program import Place

MOST_STEPS = 100_000  # that go into one element
_MASKED, _LOADED, _TAKEN, _LEFT = "masked", "loaded", "taken", "left"
_COMPARES = re.compile(r"(?<![<>-])[<>](?![<>])|[=!]=")
Feature = tuple[str, int | None, str]  # a file, a line, and an opcode or one of those


class Event(NamedTuple):
    turn: int
    thread: int


class Slice(NamedTuple):
    """All that went into one stored element."""

    naming: Naming
    name: str
    storer: Event
    counts: Counter[Feature]
    last: dict[Feature, Event]
    loads: list[Held]  # from global memory, the earliest first
    size: int


class Parting(NamedTuple):
    parts: Parts
    decides: Decides | None
    branch: Place | None = None  # that ends a loop

    @property
    def place(self) -> Place:
        return self.decides.place if self.decides else self.branch or self.parts.place


def slice_of(naming: Naming, held: Held) -> Slice | None:
    """Gives None for an element that takes too many steps. Of a product of matrices, it takes the outer terms."""
    flow, store = naming.flow, naming.flow.step(held)
    found = Slice(naming, naming.name(held), Event(store.turn, store.thread), Counter(), {}, [], 0)
    left, seen = [(-held.turn, held)], set[object]()

    def note(turn: int, thread: int, what: str, identity: object) -> bool:
        if (turn, thread, what, identity) in seen:
            return False
        seen.add((turn, thread, what, identity))
        place = flow.history.place(turn, thread)
        found.counts[feature := (place.file, place.line, what)] += 1
        found.last.setdefault(feature, Event(turn, thread))
        return True

    for size in range(MOST_STEPS):
        if not left:
            return found._replace(loads=found.loads[::-1], size=size)
        step = flow.step(heapq.heappop(left)[1])  # the latest first, so that each stretch is replayed once
        where = step.held[2:4]
        for turn, holds in step.choices:
            is_load = "LD" in flow.recording.instruction(turn).opcode
            if not (is_load and holds):
                note(turn, step.thread, _MASKED if is_load else _TAKEN if holds else _LEFT, where)
        inputs = [each for each in step.inputs if "P" not in each.home]
        if step.how is How.GIVEN and step.held.home == "global" and note(step.turn, step.thread, _LOADED, where):
            found.loads.append(step.held)
        elif step.how is How.COMPUTED:
            opcode = flow.recording.instruction(step.turn).opcode
            if not note(step.turn, step.thread, opcode, where):
                continue
            inputs = inputs[:2] + inputs[-2 - len(inputs) % 2 :] if opcode in MULTIPLIES else inputs
        for each in inputs:
            heapq.heappush(left, (-each.turn, each))
    return None


def parting(wrong: Sequence[Slice], right: Sequence[Slice]) -> Parting | None:
    """Only what sets every wrong one apart from every right one counts."""
    telling = {}
    for feature in {feature for each in (*wrong, *right) for feature in each.counts}:
        own, other = ({each.counts[feature] for each in side} for side in (wrong, right))
        if own.isdisjoint(other) and (len(other) == 1 or own == {0}):
            more = max(wrong[0], right[0], key=lambda each: each.counts[feature])
            telling[feature] = more, more.naming.flow.recording.turn(more.last[feature].turn).pc
    ordered = sorted(telling, key=lambda feature: telling[feature][1])
    for feature in ordered:
        (more, _), opposite = telling[feature], (*feature[:2], _TAKEN if feature[2] == _LEFT else _LEFT)
        is_choice = feature[2] in (_TAKEN, _LEFT) and opposite in telling and telling[opposite][0] is not more
        if feature[2] == _MASKED or is_choice:
            counts, event = (wrong[0].counts[feature], right[0].counts[feature]), more.last[feature]
            place = more.naming.flow.history.place(*event)
            parts = Parts(Split.CHOICE if is_choice else Split.MASK, place, right[0].name, counts)
            return Parting(parts, decisive(more.naming, event, is_of_right=more is right[0]))
    return next(filter(None, (_by_branch(wrong[0], right[0], feature) for feature in ordered)), None)


def _by_branch(wrong: Slice, right: Slice, feature: Feature) -> Parting | None:
    counts = wrong.counts[feature], right.counts[feature]
    more, fewer = (wrong, right) if counts[0] > counts[1] else (right, wrong)
    event = more.last[feature]
    twin = fewer.storer.thread if event.thread == more.storer.thread else event.thread
    if not (events := last_difference(more.naming, event, fewer.naming, twin)):
        return None
    own = events[more is right]
    if all(counts):
        parts = Parts(Split.LOOP, more.naming.flow.history.place(*event), right.name, counts)
    else:
        parts = Parts(Split.BRANCH, wrong.naming.flow.history.place(*own), right.name)
    return Parting(parts, decisive(wrong.naming, own), wrong.naming.flow.history.place(*own))


def last_difference(one: Naming, before: Event, other: Naming, thread: int) -> tuple[Event, Event] | None:
    """Finds the last branch before a turn at which two threads first went different ways, in each of them."""

    def decisions(naming: Naming, thread: int) -> dict[int, list[tuple[int, int]]]:
        by_pc = defaultdict(list)
        for number in naming.flow.history.decisions(thread).tolist():
            turn = naming.flow.recording.turn(number)
            by_pc[turn.pc].append((number, turn.ran >> thread & 1))
        return by_pc

    theirs = decisions(other, thread)
    differing = (
        next(((a[0], b[0]) for a, b in zip(own, theirs[pc], strict=False) if a[1] != b[1]), None)
        for pc, own in decisions(one, before.thread).items()
    )
    last = max((pair for pair in differing if pair and pair[0] < before.turn), default=None)
    return last and (Event(last[0], before.thread), Event(last[1], thread))


def decisive(naming: Naming, event: Event, is_of_right: bool = False) -> Decides | None:
    """Finds the comparison that settled the predicate of an instruction."""
    flow, (turn, thread) = naming.flow, event
    instruction, used_at = flow.recording.instruction(turn), flow.history.place(turn, thread)
    tests = [each for each in (*instruction.operands[::-1], instruction.guard) if isinstance(each, Predicate)]
    name = next((each.name for each in tests if not each.is_constant and each.name in registers.read(instruction)), "")
    while name:
        step = flow.made(flow.register(turn, thread, name))
        if step.how is not How.COMPUTED:
            return None
        (turn, thread), instruction, place = step[2:4], flow.recording.instruction(step.turn), naming.place(step)
        # ptxas may give a comparison the line of its neighbour.
        if _COMPARES.search(naming.text(used_at)) or not _COMPARES.search(naming.text(place)):
            place = used_at
        if step.signs:
            is_plain = instruction.operands[-1] == Predicate("PT") and instruction.modifiers[-1] == "AND"
            is_first = instruction.operands[0] == Predicate(step.held.home) and instruction.opcode.endswith("SETP")
            found = Decides(place, naming.formula(step), bool(step.held.bits), is_of_right)
            return found if is_plain and is_first else None
        effects = lift(instruction)
        test = _settling(naming, effects.value_of(step.held.home) if effects else None, Event(turn, thread))
        if isinstance(test, Operation) and test.operands[0].bits > 1 and instruction.opcode.endswith("SETP"):
            text, is_flag = naming.compared(test, turn, thread), test.operands[1] == Number(0)
            if "(" in text or not (is_flag and test.operator in (Operator.EQUAL, Operator.NOT_EQUAL)):
                return Decides(place, text, bool(flow.value(test, turn, thread)), is_of_right)
            return _chosen_by(naming, test.operands[0], Event(turn, thread), is_of_right)
        name = test.name if isinstance(test, Variable) else ""
    return None


def _chosen_by(naming: Naming, flag: Expression, event: Event, is_of_right: bool) -> Decides | None:
    """A register that is held against 0 may only keep the result of a test, as the size of a masked copy does."""
    path = naming.flow.path(naming.flow.leaf(flag, *event)) if isinstance(flag, Variable) else ()
    choices = [Event(turn, step.thread) for step in path for turn, _ in step.choices]
    return decisive(naming, choices[-1], is_of_right) if choices else None


def _settling(naming: Naming, test: Expression | None, event: Event) -> Expression | None:
    """Of the parts of an AND it takes one that is false, and of an OR one that is true."""
    while isinstance(test, Operation) and test.operator in (Operator.AND, Operator.OR, Operator.NOT):
        parts, settles = [each for each in test.operands if not isinstance(each, Number)], test.operator is Operator.OR
        test = next((each for each in parts if naming.flow.value(each, *event) == settles), parts[0])
    return test


def masked_stores(naming: Naming, address: int) -> Iterator[Event]:
    """Gives the stores that would have written an address, but for their guards."""
    recording = naming.flow.recording
    turns = naming.flow.history.where(lambda turn, each: turn.issued != turn.ran and each.opcode in ("ST", "STG"))
    for number in turns.tolist():
        if access := access_of(recording.instruction(number)):
            turn, before = recording.turn(number), recording.frame(number).before
            for thread in numbers_in(turn.issued & ~turn.ran).tolist():
                start = access.address({name: of_thread(before[name], thread) for name in access.registers})
                if 0 <= address - start < access.size:
                    yield Event(number, thread)


def loop_exit(naming: Naming, store: Event) -> Event | None:
    """Finds the test that ends a loop, if a thread meets one after the last of some stores."""
    history = naming.flow.history
    later = [turn for turn in history.decisions(store.thread).tolist() if turn > store.turn]
    if not later or history.runs_of(*store)[-1] > store.turn:
        return None
    is_loop = re.search(r"\b(for|while)\b", naming.text(history.place(later[0], store.thread)))
    return Event(later[0], store.thread) if is_loop else None


def same_path(wrong: Slice, right: Slice) -> SamePath:
    def first_loads(each: Slice) -> Iterator[tuple[int, Held]]:
        pcs = {each.naming.flow.recording.turn(held.turn).pc: held for held in reversed(each.loads)}
        return iter(sorted(pcs.items()))

    theirs = dict(first_loads(right))
    pairs = ((own, theirs[pc]) for pc, own in first_loads(wrong) if pc in theirs and own.offset != theirs[pc].offset)
    named = [(wrong.naming.name(own), right.naming.name(other)) for own, other in list(pairs)[:3]]
    return SamePath(right.name, tuple(named))
