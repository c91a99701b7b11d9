"""Finds what made an array bad: the launch, the block, and then the launches and copies that fed it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cudaview.analysis.values import origins
from cudaview.analysis.values.checking import against_stores
from cudaview.analysis.values.comparing import Comparer, Mask
from cudaview.analysis.values.elements import Values
from cudaview.analysis.values.naming import KINDS, number_text
from cudaview.analysis.values.origins import Lead, WrongElements, address_of
from cudaview.analysis.values.storers import Storers
from cudaview.emulator.captured import CHUNK, Captured
from cudaview.emulator.dataflow import Dataflow, Held
from cudaview.emulator.recording import overwritten_inputs
from cudaview.errors import CommandError
from cudaview.model.arrays import LAST_STOP, Array, ArrayRequest
from cudaview.model.claims import Claim, Fact, Sure, seen
from cudaview.model.facts import values as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.rewinds import Agreement, Check, LaunchName
from cudaview.report.excerpts import Excerpts
from cudaview.session.commands import arrays, references
from cudaview.session.commands.memory import Copy
from cudaview.session.rewind.rerun import AtLaunch, Crashed, Rerun
from cudaview.session.threads import Ticker, in_own_thread
from cudaview.text import plain_name

if TYPE_CHECKING:
    from cudaview.session.session import Session

MOST_LAUNCHES = 16  # that a bad value is followed back through
_KEPT_FOR_A_LOOK = 1 << 24  # bytes of the array, which a rewind can then show whole


class Culprit(NamedTuple):
    """The rewind that a finding is about, and the element that leads to it."""

    flow: Dataflow
    check: Check
    held: Held

    def moment(self, finding: Finding) -> tuple[int, int]:
        """Gives the turn and the thread that a finding is about, or else those of the element's store."""
        made, flow = finding.fact(facts.Computes), self.flow
        if made:
            return made.turn, flow.recording.captured.shape.block.position(made.thread)
        return flow.step(self.held)[2:4]


class Found(NamedTuple):
    findings: list[Finding]
    culprit: Culprit | None = None


class _BadLaunch(NamedTuple):
    captured: Captured
    before: Copy
    after: Copy
    bad: Mask
    changed: Mask
    expected: Values | None
    position: int  # of the element to follow

    def held(self, copy: Copy | None = None) -> Held:
        array, data = copy or self.after
        start = address_of(array, self.position) - array.address
        return Held.in_memory(
            0, "global", array.address + start, KINDS[array.element], data[start : start + array.item_size]
        )


class _Examination:
    """The rewinds of one launch that the GPU has run. Memory that was not read before it is taken from after it."""

    def __init__(self, run: Rerun, captured: Captured, tick: Ticker, before: Copy | None = None) -> None:
        self.storers, self.checked = Storers(captured, tick), cache(self._checked)
        self.is_in_doubt, self._run, self._loop = False, run, asyncio.get_running_loop()
        self._memory, self._fetch, self._before = captured.memory, captured.memory.fetch, before
        self._early: set[int] = set()
        self.used: Dataflow | None = None

    def launch_is_over(self) -> None:
        self._early, self._memory.fetch = set(self._memory.pieces), self._fetch_as_before

    def _fetch_as_before(self, address: int) -> tuple[int, bytes] | None:
        if not (found := self._fetch(address)) or not self._before:
            return found
        (start, data), (array, old) = found, self._before
        first, end = max(start, array.address), min(start + len(data), array.address + len(old))
        if first >= end:
            return found
        return start, data[: first - start] + old[first - array.address : end - array.address] + data[end - start :]

    def _checked(self, flow: Dataflow) -> Check:
        array, self.used = self._before and self._before.array, self.used or flow
        for start, offsets in overwritten_inputs(flow.recording).items():
            is_kept = (
                array and array.address <= start + offsets[0] and start + offsets[-1] < array.address + array.extent
            )
            if start not in self._early and not is_kept:
                self.is_in_doubt = True
                return Check()
        reads = {
            start: self._run.session.capturing.read(start, len(marks))
            for start, marks in flow.recording.written.items()
        }
        after = {start: asyncio.run_coroutine_threadsafe(read, self._loop).result() for start, read in reads.items()}
        check = against_stores(flow, {start: data for start, data in after.items() if data})
        self.is_in_doubt |= check.agreement is Agreement.DIFFERENT
        return check

    def follow(self, held: Held, name: str, shown: list[Array], is_sure: bool, others: int = 0) -> Finding | Lead:
        storers, launch = self.storers, self.storers.captured.name
        if flow := storers.storing(held.offset, is_sure):
            return origins.bad_value(storers, flow, self.checked(flow), held, name, shown, others)
        name = name or f"the memory at {held.offset:#x}"
        if not (is_sure or storers.unfinished):
            return Lead(held, name, (seen(facts.LeftAlone(launch, name)),))
        self.is_in_doubt = True
        what = facts.BadValueNotFollowed(number_text(held), name, launch)
        return origins.finding("nan-origin", what, [origins.why_not_found(storers)], storers)

    async def culprit(self, held: Held, array: Array | None = None) -> Culprit | None:
        if not self.used:
            return None
        if array and array.extent <= _KEPT_FOR_A_LOOK:
            places = [*range(array.address, array.address + array.extent, CHUNK), array.address + array.extent - 1]
            await in_own_thread(lambda: [*map(self._memory.holding, places)])
        self._memory.seal()
        return Culprit(self.used, self.checked(self.used), held._replace(turn=len(self.used.recording)))


class OriginSearch:
    def __init__(
        self, session: Session, kernel: str, request: ArrayRequest, launch: int | None, tell: Callable[[str], None]
    ) -> None:
        # With `launch`, only that one is looked at. `tell` hears how far the search has come.
        self._session, self._kernel, self._request, self._launch, self._tell = session, kernel, request, launch, tell

    async def run(self) -> Found:
        if self._request.against == LAST_STOP:
            raise CommandError("An origin needs a .npy file or an array of the host as its reference.")
        if self._launch == 0:
            raise CommandError("Launches count from 1.")
        try:
            with Ticker(lambda issued: self._tell(f"Rewinding a block: {issued:,} instructions")) as self._tick:
                found = await self._search()
        except Crashed as crash:
            return Found(list(crash.findings))
        excerpts = Excerpts(self._session.machine)
        return found._replace(
            findings=[await asyncio.to_thread(excerpts.added_to, each, None) for each in found.findings]
        )

    async def _search(self) -> Found:
        async with Rerun.of(self._session, self._kernel) as run:
            if isinstance(bad := await self._first_bad_launch(run), Finding):
                return Found([bad])
            examination = _Examination(run, bad.captured, self._tick, bad.before)
            examination.launch_is_over()
            result, culprit = await self._explained(bad, examination)
        is_race = isinstance(result, Finding) and result.id == "race" and culprit and culprit.check.count
        if examination.is_in_doubt and not is_race:
            result, culprit = await self._from_the_start(bad, examination.storers.tried)
        captured, passed = bad.captured, list[Claim]()
        for _ in range(MOST_LAUNCHES):
            if isinstance(result, Finding):
                break
            passed[:0] = result.claims
            result, earlier = await self._upstream(result, captured)
            culprit, captured = earlier or culprit, earlier.flow.recording.captured if earlier else captured
        if isinstance(result, Lead):
            result = self._lost(result, captured, facts.TooManyLaunches(MOST_LAUNCHES))
        return Found([replace(result, claims=(*result.claims, *passed))], culprit)

    # The launch after which the array is bad

    async def _first_bad_launch(self, run: Rerun) -> _BadLaunch | Finding:
        count = looked_at = 0
        self._tell(f"Running the program to {self._kernel}")
        while launch := await run.next_launch():
            count += 1
            self._tell(f"Launch {count:,} of {self._kernel}")
            if self._launch not in (None, count):
                await run.finish_launch(launch)
                continue
            if bad := await self._run_and_look(run, launch):
                return bad
            looked_at += 1
            if self._launch:
                break
        if not looked_at:
            launched = f"launched only {count:,} times" if count else "never launched"
            raise CommandError(f"{self._kernel} was {launched}. {run.stop}.")
        fine = facts.NothingIsBad(self._request.expression, self._kernel, looked_at, self._request.against)
        return Finding("nothing-bad", Severity.NOTE, fine, kernel=self._kernel)

    async def _run_and_look(self, run: Rerun, launch: AtLaunch) -> _BadLaunch | None:
        session, request = run.session, self._request
        array = await session.memory.locate_anywhere(request)
        against = await references.reference(session, array, request.against) if request.against else None
        array = references.shaped_like(array, against) if against else array
        if array.is_open_ended:
            raise references.no_length(array)
        if array.space != "global":
            raise CommandError(
                f"`{array.expression}` is in {array.space} memory. Name one that the kernel stores in global memory."
            )
        if "int" in array.element and not against:
            raise CommandError(f"`{array.expression}` holds integers, which have no NaN. Give a reference.")
        captured, before = await run.captured(launch), Copy(array, await session.memory.read(array, 0, array.extent))
        await run.finish_launch(launch)
        after = Copy(array, await session.memory.read(array, 0, array.extent))
        values, expected = await arrays.values_in(after, 0, array.count), None
        bad = ~np.isfinite(values)
        if against:
            expected, comparer = await against.read(0, array.count), Comparer(array.shape, against.tolerance)
            if not (expected.any() or references.is_file(against.name)):
                raise CommandError(
                    f"`{against.name}` is all zeros at this launch. The host may fill it later: give a .npy file."
                )
            comparer.add(values, expected)
            bad = comparer.mask
        if not bad.any():
            return None
        cell = f"u{values.itemsize}"
        changed = values.view(cell) != (await arrays.values_in(before, 0, array.count)).view(cell)
        telling = (np.isnan(values) & changed, ~np.isfinite(values) & changed, ~np.isfinite(values), bad)
        position = next(int(both.argmax()) for kind in telling if (both := bad & kind).any())
        return _BadLaunch(captured, before, after, bad, changed, expected, position)

    async def _explained(self, bad: _BadLaunch, examination: _Examination) -> tuple[Finding | Lead, Culprit | None]:
        array, position, others = bad.after.array, bad.position, int(bad.bad.sum()) - 1
        held = bad.held()

        def explain() -> Finding | Lead:
            if bad.expected is None or not np.isfinite(held.number):
                return examination.follow(held, array.name_of(position), [array], bool(bad.changed[position]), others)
            differs = facts.Differs(number_text(held), str(bad.expected[position]).removesuffix(".0"), others)
            return WrongElements(examination.storers, array, bad.bad, bad.changed).finding(examination.checked, differs)

        return await in_own_thread(explain), await examination.culprit(held, array)

    async def _from_the_start(self, bad: _BadLaunch, blocks: set[int]) -> tuple[Finding | Lead, Culprit | None]:
        """The launch overwrites what it reads, so its blocks are rewound before it runs."""
        self._tell(f"Running the program again, to {bad.captured.name}")
        async with Rerun.of(self._session, self._kernel) as run:
            while (launch := await run.next_launch()) and not _is(launch, bad.captured):
                await run.finish_launch(launch)
            if launch and (captured := await run.captured(launch)).shape[1:] == bad.captured.shape[1:]:
                examination, array = _Examination(run, captured, self._tick, bad.before), bad.after.array
                await in_own_thread(lambda: [*map(examination.storers.flow, sorted(blocks)[:MOST_LAUNCHES])])
                await run.finish_launch(launch)
                examination.launch_is_over()
                after = await run.session.memory.read(array, 0, array.extent)
                result, culprit = await self._explained(bad._replace(captured=captured), examination)
                is_same = bad.held(Copy(array, after)) == bad.held()
                if is_same or (isinstance(result, Finding) and result.id == "race"):
                    return result, culprit
        held, name = bad.held(), bad.after.array.name_of(bad.position)
        lost = self._lost(Lead(held, name, ()), bad.captured, facts.RunsDiffer())
        if np.isfinite(held.number):
            lost = replace(lost, id="wrong-value", what=facts.WrongElement(name, bad.captured.name))
        return lost, None

    # Earlier launches

    def _lost(self, lead: Lead, reader: Captured, why: Fact) -> Finding:
        what = facts.BadValueNotFollowed(number_text(lead.held), lead.name, reader.name)
        return Finding(
            "nan-origin", Severity.ERROR, what, (seen(why),), kernel=reader.kernel.name, launch=reader.number
        )

    async def _upstream(self, lead: Lead, reader: Captured) -> tuple[Finding | Lead, Culprit | None]:
        """One run finds the last launch before which the value was not there yet, and the next looks into that."""
        self._tell(f"Running the program again, to see what wrote {lead.name}")
        last_good: LaunchName | None = None
        async with Rerun.of(self._session) as run:
            while (launch := await run.next_launch()) and not _is(launch, reader):
                if not await _is_there(run, lead.held):
                    last_good = LaunchName(launch.kernel.name, launch.number)
            is_same = launch and (await run.captured(launch)).shape[1:] == reader.shape[1:]
            if not (is_same and await _is_there(run, lead.held)):
                return self._lost(lead, reader, facts.RunsDiffer()), None
        async with Rerun.of(self._session) as run:
            if last_good:
                while (launch := await run.next_launch()) and LaunchName(
                    launch.kernel.name, launch.number
                ) != last_good:
                    pass
                if not launch or await _is_there(run, lead.held):
                    return self._lost(lead, reader, facts.RunsDiffer()), None
                examination = _Examination(run, await run.captured(launch), self._tick)
                await in_own_thread(lambda: examination.storers.storing(lead.held.offset, is_sure=False))
                await run.finish_launch(launch)
                examination.launch_is_over()
                if await _is_there(run, lead.held):
                    result = await in_own_thread(lambda: examination.follow(lead.held, "", [], is_sure=True))
                    return result, await examination.culprit(lead.held)
            return await self._copy(run, lead, reader), None

    async def _copy(self, run: Rerun, lead: Lead, reader: Captured) -> Finding:
        what = facts.BadValueCopied(number_text(lead.held), lead.name)
        async for call in run.copies():
            if await _is_there(run, lead.held):
                what = facts.BadValueCopied(what.value, what.element, *call) if call else what
                break
        else:
            if run.stop.ended or not await _is_there(run, lead.held):
                return self._lost(lead, reader, facts.RunsDiffer())
        found = Finding("nan-origin", Severity.ERROR, what, sure=Sure.DERIVED)
        return replace(found, place=what.place) if what.place else found


def _is(launch: AtLaunch, captured: Captured) -> bool:
    return (plain_name(launch.kernel.name), launch.number) == (plain_name(captured.kernel.name), captured.number)


async def _is_there(run: Rerun, held: Held) -> bool:
    data = await run.session.capturing.read(held.offset, held.size)
    return data is not None and int.from_bytes(data, "little") == (held.bits >> 32 if held.kind == "F64" else held.bits)
