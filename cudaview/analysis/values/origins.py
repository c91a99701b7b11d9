"""What one launch did to make an element bad. It draws a conclusion only from a rewind that the GPU bears out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cudaview.analysis.values import nans, parting
from cudaview.analysis.values.comparing import Mask
from cudaview.analysis.values.naming import KINDS, Naming, number_text
from cudaview.analysis.values.parting import Event, Parting, Slice
from cudaview.analysis.values.races import race_in
from cudaview.analysis.values.storers import Storers
from cudaview.emulator.dataflow import BANK, Dataflow, Held, How
from cudaview.model.arrays import Array, indices_of
from cudaview.model.claims import Claim, Fact, Sure, derived, likely, seen
from cudaview.model.facts import values as facts
from cudaview.model.facts.values import Split
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Place
from cudaview.model.rewinds import Check, Ending

_SAMPLES = (4, 6)  # of wrong elements and of right ones
_ALL_STEPS = 150_000  # after which no more samples are taken than two of each


def address_of(array: Array, position: int) -> int:
    strided = sum(map(int.__mul__, indices_of(position, array.shape), array.strides))
    return array.address + array.item_size * (strided if array.strides else position)


def final(flow: Dataflow, address: int, kind: str, size: int) -> Held:
    """Gives an element as a block leaves it."""
    recording = flow.recording
    data = recording.global_bytes(recording.moment(len(recording)), address, size)
    return Held.in_memory(len(recording), "global", address, kind, data or bytes(size))


def ended(flow: Dataflow) -> facts.RewindEnded:
    recording = flow.recording
    if not len(recording):
        return facts.RewindEnded(recording.ending, Place())
    last = len(recording) - 1
    thread = recording.turn(last).issued.bit_length() - 1
    return facts.RewindEnded(
        recording.ending, flow.history.place(last, thread), recording.fault.message if recording.fault else ""
    )


def finding(id: str, what: Fact, claims: Sequence[Claim], storers: Storers, sure: Sure = Sure.SEEN) -> Finding:
    captured = storers.captured
    return Finding(
        id, Severity.ERROR, what, tuple(claims), sure=sure, kernel=captured.kernel.name, launch=captured.number
    )


def why_not_found(storers: Storers) -> Claim:
    return seen(ended(storers.unfinished) if storers.unfinished else facts.StorerNotFound(len(storers.tried)))


class Lead(NamedTuple):
    """A bad value that a launch found in memory, and did not make."""

    held: Held
    name: str
    claims: tuple[Claim, ...]


def bad_value(
    storers: Storers, flow: Dataflow, check: Check, held: Held, name: str, arrays: Sequence[Array], others: int = 0
) -> Finding | Lead:
    """Follows a NaN or an Inf that the GPU left in an element, which this block stores."""
    naming, launch, value = Naming(flow, arrays), storers.captured.name, number_text(held)
    checked = seen(facts.RewindChecked(check, launch))
    own = final(flow, held.offset - 4 * (held.kind == "F64"), held.kind, 8 if held.kind == "F64" else held.size)
    name = name or naming.name(own)
    origin = nans.origin_of(naming, own) if check.holds and number_text(own) == value else None
    if not origin or origin.step.how is How.UNWRITTEN:
        claims = [checked] + [seen(ended(flow))] * (flow.recording.ending is not Ending.FINISHED)
        return race_in(flow, arrays) or finding(
            "nan-origin", facts.BadValueNotFollowed(value, name, launch), claims, storers
        )
    step, place, source = origin.step, naming.place(origin.step), origin.step.held
    if source.home == "global":
        return Lead(
            source, naming.name(source), (derived(facts.PassedOn(launch, naming.name(source), place, name)), checked)
        )
    stored = derived(facts.Reaches(name, naming.place(flow.step(own)), others))
    what: Fact = facts.BadValuePassed(value, naming.name(source), launch)
    claims = [stored, checked]
    if not (source.home.startswith((BANK, "parameter")) and naming.name(source)):
        what = facts.BadValueMade(number_text(source) if nans.is_bad(source) else value, place, launch)
        fused = [likely(facts.FusedProduct())] * nans.is_fused(naming, step)
        claims = [derived(nans.computes(naming, origin)), *fused, *map(derived, nans.reasons(naming, origin)), *claims]
    found = finding("nan-origin", what, claims, storers, Sure.DERIVED)
    advice = (facts.LookInRewind(naming.block),)
    return replace(found, place=place, block=naming.block, thread=naming.thread(step.thread), advice=advice)


class WrongElements:
    """An array that differs from its reference after a launch."""

    def __init__(self, storers: Storers, array: Array, wrong: Mask, changed: Mask) -> None:
        self._storers, self._array, self._wrong = storers, array, wrong
        self.position = int(wrong.argmax())
        self.address, self._changed = address_of(array, self.position), changed

    def finding(self, checked: Callable[[Dataflow], Check], differs: facts.Differs) -> Finding:
        storers, name = self._storers, self._array.name_of(self.position)
        flow = storers.storing(self.address, is_sure=bool(self._changed[self.position]))
        what, claims = facts.WrongElement(name, storers.captured.name), [seen(differs)]
        if not flow and (storers.unfinished or self._changed[self.position]):
            return finding("wrong-value", what, [*claims, why_not_found(storers)], storers)
        own = flow or storers.flow(storers.likeliest(self.address)[0])
        if race := race_in(own, [self._array]):
            return race
        check, naming, split = checked(own), Naming(own, [self._array]), None
        if check.holds and flow:
            store = flow.step(self._held(flow, self.position))
            claims.append(derived(facts.StoredBy(naming.block, naming.thread(store.thread), naming.place(store))))
            split = self._beside_right_ones(checked, claims)
        elif check.holds or not own.recording.written:
            split = self._never_stored(claims)
        if split:
            claims += [(derived if flow else likely)(fact) for fact in split[:2] if fact]
        what = facts.WrongElement(name, what.launch, split.place if split else None, is_stored=bool(flow))
        claims.append(seen(facts.RewindChecked(check)))
        found = finding("wrong-value", what, claims, storers, Sure.LIKELY if split else Sure.SEEN)
        return replace(
            found,
            place=split.place if split else Place(),
            block=naming.block,
            advice=(facts.LookInRewind(naming.block),),
        )

    def _held(self, flow: Dataflow, position: int) -> Held:
        array = self._array
        return final(flow, address_of(array, position), KINDS[array.element], array.item_size)

    def _sliced(self, position: int, checked: Callable[[Dataflow], Check]) -> Slice | None:
        flow = self._storers.storing(address_of(self._array, position), is_sure=False)
        if not flow or not checked(flow).holds:
            return None
        return parting.slice_of(Naming(flow, [self._array]), self._held(flow, position))

    def _samples(self, among: Mask, count: int) -> list[int]:
        """Gives the nearest few, since their threads are most alike, and then some that are spread out."""
        positions = np.flatnonzero(among)
        nearest = positions[np.argsort(abs(positions - self.position), kind="stable")[: 64 * count]]
        spread = nearest[np.linspace(0, len(nearest) - 1, count - 1).astype(int)] if len(nearest) else nearest
        return list(dict.fromkeys([*nearest[:2].tolist(), *spread[::-1].tolist()]))

    def _beside_right_ones(self, checked: Callable[[Dataflow], Check], claims: list[Claim]) -> Parting | None:
        sides: tuple[list[Slice], list[Slice]] = ([], [])
        right = ~self._wrong & self._changed if (~self._wrong & self._changed).any() else ~self._wrong
        if not right.any():
            claims.append(seen(facts.NoneIsRight()))
            return None
        if right[1:-1].any():  # the ends of an array often have a mask of their own
            right[[0, -1]] = False
        for side, among, count in zip(sides, (self._wrong, right), _SAMPLES, strict=True):
            for position in self._samples(among, count):
                if len(side) < 2 or sum(each.size for each in (*sides[0], *sides[1])) < _ALL_STEPS:
                    side += filter(None, [self._sliced(position, checked)])
                if not sides[0]:
                    claims.append(seen(facts.TooLargeToCompare()))
                    return None
        split = parting.parting(*sides) if sides[1] else None
        if sides[1] and not split and sides[0][0].counts == sides[1][0].counts:
            claims.append(derived(parting.same_path(sides[0][0], sides[1][0])))
        return split

    def _stored_by(self, position: int) -> tuple[Naming, Event] | None:
        """Gives the store of an element, if that is right."""
        if not 0 <= position < self._array.count or self._wrong[position]:
            return None
        flow = self._storers.storing(address_of(self._array, position), is_sure=False)
        return (Naming(flow, [self._array]), Event(*flow.step(self._held(flow, position))[2:4])) if flow else None

    def _masked_store(self, *blocks: int) -> tuple[Naming, Event] | None:
        """A tile that overhangs its row reaches into the next one. Such a mask also covers elements that are right."""
        array, width = self._array, self._array.shape[-1]
        rows = [at for at in (self.position - width, self.position + width) if 0 <= at < array.count]
        right = [address_of(array, at) for at in rows if not self._wrong[at]]
        for index in blocks or self._storers.likeliest(self.address):
            naming = Naming(self._storers.flow(index), [array])
            harmless = {parting.decisive(naming, each) for at in right for each in parting.masked_stores(naming, at)}
            for event in parting.masked_stores(naming, self.address):
                if parting.decisive(naming, event) not in harmless:
                    return naming, event
        return None

    def _never_stored(self, claims: list[Claim]) -> Parting | None:
        """Finds the store that was masked, or else goes by the threads of two right elements in line with it."""
        array, shape, is_past = self._array, self._storers.captured.shape, False
        threads, masked = shape.grid.volume * shape.block.volume, self._masked_store()
        for distance in (way * far for far in (1, 2, 4, 8, array.shape[-1], threads) for way in (-1, 1)):
            near, far = (self._stored_by(self.position + n * distance) for n in (1, 2))
            if not near or not far:
                continue
            right = array.name_of(self.position + distance)
            if masked:
                return _left_out(Split.EXIT, *masked, right)
            first, second = (own.flow.recording.index * shape.block.volume + by.thread for own, by in (near, far))
            if not 0 <= (expected := 2 * first - second) < threads:
                is_past |= len(near[0].flow.history.runs_of(*near[1])) == 1 and not parting.loop_exit(*near)
            elif first != second:
                index, thread = divmod(expected, shape.block.volume)
                own = Naming(self._storers.flow(index), [array])
                if masked := self._masked_store(index):
                    return _left_out(Split.EXIT, *masked, right)
                if events := parting.last_difference(*near, own, thread):
                    return _left_out(Split.EXIT, own, events[1], right)
            elif near[1].turn > far[1].turn and (event := parting.loop_exit(*near)):
                return _left_out(Split.END_OF_LOOP, near[0], event, right)
        claims += [likely(facts.PastTheLaunch(self._storers.captured.kernel.launch))] * is_past
        return None


def _left_out(split: Split, naming: Naming, event: Event, right: str) -> Parting:
    return Parting(facts.Parts(split, naming.flow.history.place(*event), right), parting.decisive(naming, event))
