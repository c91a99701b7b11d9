"""Carries out each verb that is no loop. A method is named after its verb."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, TypeVar

from cudaview.binary.kinds import BUNDLE_SUFFIX
from cudaview.errors import CommandError
from cudaview.mi import console, printed
from cudaview.model.arrays import LAST_STOP, ArrayRequest, Extremes, indices_of, subscripts
from cudaview.model.gpu import LANES, Focus
from cudaview.model.numbers import number_in
from cudaview.model.program import Breakpoint
from cudaview.model.snapshot import Phase, Scope
from cudaview.model.stops import Reason, Stop
from cudaview.recipes import expectations, verbs
from cudaview.recipes.results import Result
from cudaview.report.comparisons import comparison_lines
from cudaview.report.keys import known, of_place
from cudaview.report.threads import group_lines
from cudaview.report.waits import role_lines
from cudaview.report.words import summary, worded
from cudaview.session.debugger.hits import Hit
from cudaview.session.job.job import Job
from cudaview.session.session import Motion, Session
from cudaview.session.state.log import write_csv
from cudaview.text import counted, numbered, short_name
from cudaview.trace.follow import trace_warp

K = TypeVar("K")
_SHOWN_VALUES = 64
_ALL_LANES = 0xFFFFFFFF
_LAST = (Reason.EXIT, Reason.KILLED, Reason.EXCEPTION, Reason.EDGE, Reason.INTERRUPT)  # of several moves


def _who(focus: Focus | None) -> str:
    return f"block {focus.block} thread {focus.thread}" if focus else "the host"


def _numbers(texts: Mapping[K, str]) -> dict[K, Any]:
    """Gives None for a value that could not be read."""
    return {key: None if text.startswith("<") else printed.value_of(text) for key, text in texts.items()}


class Player:
    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder = job, folder
        self.expected: set[str] = set()  # the keys of the findings that an `expect` has been about
        self._tracepoints: dict[Hashable, verbs.Trace] = {}
        self._tables: dict[str, set[Hashable]] = {}  # the log points of each file
        self._rows_saved: dict[str, int] = {}

    @property
    def session(self) -> Session:
        """That of the rank in focus."""
        return self._job.session

    def _tracepoint(self, breakpoint: Breakpoint) -> verbs.Trace | None:
        # In a job, one that is set in the rank in focus is set in all.
        return self._tracepoints.get(breakpoint.as_request.identity)

    def stops(self, breakpoint: Breakpoint) -> bool:
        """Whether it is a breakpoint proper, and not a tracepoint or a log point."""
        return not (self._tracepoint(breakpoint) or breakpoint.logs)

    def ranks_at_breakpoints(self) -> Iterator[Session]:
        """Moves the focus to each rank that has stopped at one, from the rank that has it, and then back."""
        job, first = self._job, self._job.focus
        for rank, session in sorted(job.sessions.items(), key=lambda pair: pair[0] != first):
            if session.latest.stop and session.latest.stop.reason is Reason.BREAKPOINT:
                job.choose(rank)
                yield session
        job.choose(first)

    # Running

    @property
    def onward(self) -> Motion:
        return Motion.RUN if self.session.latest.phase is Phase.IDLE else Motion.CONTINUE

    async def move(self, result: Result, motion: Motion, location: str = "", visits_all: bool = False) -> Stop:
        """Goes to the next stop, and logs how many more warps are at a breakpoint, unless the caller `visits_all`."""
        await self._job.resume(motion, location)
        stop = await self._arrive(result)
        if stop.reason is Reason.BREAKPOINT and stop.focus and not visits_all:
            standing = {hit.warp.seat for hit in await self.session.breakpoints.hits(self.stops, False) if hit.warp}
            if others := len(standing - {stop.focus.warp_seat}):
                result.log.append(f"{counted(others, 'more warp')} at a breakpoint. `for_each: hit` visits each.")
        return stop

    async def _trace(self, result: Result) -> bool:
        # Logs every hit of a tracepoint, in every rank. Says whether the program has stopped only for those.
        stopping = []
        for session in self.ranks_at_breakpoints():
            stop, hits = session.latest.stop, await session.breakpoints.hits(self._tracepoint)
            assert stop
            await session.breakpoints.deal_with(hits)
            session.values.will_visit([hit.warp for hit in hits if hit.warp])
            for hit in hits:
                await self._log_hit(result, hit, stop)
            is_traced = any(
                point.number == stop.breakpoint and not self.stops(point) for point in session.latest.breakpoints
            )
            others = await session.breakpoints.hits(self.stops) if is_traced else []
            if others:
                await session.breakpoints.show(others[0])
            if others or not is_traced:
                stopping.append(self._job.focus)
        if stopping:
            self._job.choose(stopping[0])
        return not stopping

    async def _log_hit(self, result: Result, hit: Hit, stop: Stop) -> None:
        trace, focus = self._tracepoint(hit.breakpoint), hit.focus()
        assert trace
        scope = Scope(focus) if focus else None
        pc = hit.warp.pc if hit.warp else stop.place.pc
        place = next((location for location in hit.breakpoint.locations if location.pc == pc), stop.place)
        rank, more = f"rank {self._job.focus}, " if self._job.has_ranks else "", len(hit.lanes) - 1
        result.log.append(f"trace {place}, {rank}{_who(focus)}{f' and {more} more of its warp' if more > 0 else ''}")
        await self._log_values(result, trace.print or (), scope=scope)
        await self._log_lanes(result, trace.lanes or (), hit.warp.active if hit.warp else _ALL_LANES, scope)

    async def _arrive(self, result: Result, interrupting: asyncio.Event | None = None) -> Stop:
        """Waits for a stop that is no tracepoint."""
        stop = await self._job.next_stop()
        while self._tracepoints and stop.reason is Reason.BREAKPOINT:
            if not await self._trace(result) or (interrupting and interrupting.is_set()):
                stop = self.session.latest.stop or stop
                break
            await self._job.resume(Motion.CONTINUE)
            stop = await self._job.next_stop()
        if self._job.has_ranks:
            result.log.append(f"rank {self._job.focus}:")
        result.log.append(f"{stop}, {_who(stop.focus)}" if stop.focus else str(stop))
        await self._log_values(result, () if stop.ended else tuple(self.session.values.watches))
        at = known(block=stop.focus.block, thread=stop.focus.thread) if stop.focus else {}
        place = stop.fault.place if stop.fault else stop.place
        exception = stop.fault and stop.fault.name
        result.value = known(
            stop=stop.reason.value,
            exception=exception,
            exit_code=stop.exit_code,
            rank=self._job.focus if self._job.has_ranks else None,
            launch=stop.focus and self.session.latest.launches.get(stop.focus.kernel),
            **of_place(place),
            **at,
        )
        return stop

    async def _moves(self, result: Result, motion: Motion, times: int | None) -> None:
        for _ in range(1 if times is None else times):
            if (await self.move(result, motion)).reason in _LAST:
                break

    async def do_run(self, result: Result, keys: verbs.Bare) -> None:
        await self.move(result, Motion.RUN)

    async def do_continue(self, result: Result, keys: verbs.Times) -> None:
        await self._moves(result, Motion.CONTINUE, keys.times)

    async def do_next(self, result: Result, keys: verbs.Times) -> None:
        await self._moves(result, Motion.NEXT, keys.times)

    async def do_step(self, result: Result, keys: verbs.Times) -> None:
        await self._moves(result, Motion.STEP, keys.times)

    async def do_stepi(self, result: Result, keys: verbs.Times) -> None:
        await self._moves(result, Motion.INSTRUCTION, keys.times)

    async def do_finish(self, result: Result, keys: verbs.Bare) -> None:
        await self.move(result, Motion.FINISH)

    async def do_until(self, result: Result, keys: verbs.At) -> None:
        await self.move(result, Motion.UNTIL, keys.at)

    async def do_interrupt(self, result: Result, keys: verbs.Interrupt) -> None:
        async def insist() -> None:
            await asyncio.sleep(keys.after)
            due.set()
            with contextlib.suppress(CommandError):
                while True:  # the second time stops a program that blocks SIGINT
                    if self._job.any_runs:
                        await self._job.interrupt()
                    await asyncio.sleep(2)

        due = asyncio.Event()
        await self._job.resume(self.onward)
        timer = asyncio.create_task(insist())
        try:
            await self._arrive(result, due)
        finally:
            timer.cancel()

    # Rewinds

    async def do_rewind(self, result: Result, keys: verbs.Rewind) -> None:
        rewinding = self._job.rewinding
        if keys.on == 0:
            return await rewinding.leave()
        if not self.session.latest.rewind or rewinding.session:
            await rewinding.enter(keys.block.dim3 if keys.block else None, may_run_again=True)
        for words in map(worded, await rewinding.current.tried_orders()):
            result.log += [f"{words.summary}.", *words.body]
        await self._arrive(result)
        result.value |= {"check": rewinding.current.rewound.check.agreement.value}
        return None

    async def do_back(self, result: Result, keys: verbs.Back) -> None:
        motion = Motion.INSTRUCTION if keys.by == "stepi" else Motion[(keys.by or "next").upper()]
        for _ in range(1 if keys.times is None else keys.times):
            await self._job.rewinding.current.resume(motion, backwards=True)
            if (await self._arrive(result)).reason is Reason.EDGE:
                break

    async def do_origin(self, result: Result, keys: verbs.Origin) -> None:
        if keys.kernel and keys.array:
            request = ArrayRequest.parse(keys.array)
            request = replace(request, against=keys.against or request.against)
            findings, _ = await self._job.rewinding.origin(keys.kernel, request, keys.launch)
            result.log += map(summary, findings)
            result.value = [finding.id for finding in findings]
            return
        rewind = self._job.rewinding.current
        rows = await rewind.tree(await rewind.origin_of(keys.of or ""))
        result.log += [
            f"{'  ' * depth}{node.text} = {node.how}{node.place.phrase}, thread {node.thread}" for depth, node in rows
        ]
        result.value = [
            known(depth=depth, value=node.text, how=node.how, thread=node.thread, **of_place(node.place))
            for depth, node in rows
        ]

    # Breakpoints and focus

    async def do_watchpoint(self, result: Result, keys: verbs.Watchpoint) -> None:
        result.value = (await self.session.breakpoints.add_watchpoint(keys.at, condition=keys.condition or "")).number

    async def do_break(self, result: Result, keys: verbs.Break) -> None:
        result.value = (await self.session.breakpoints.add(keys.at, keys.condition or "", launch=keys.launch)).number

    async def do_trace(self, result: Result, keys: verbs.Trace) -> None:
        if keys.save or self.session.latest.rewind:
            message = " ".join(f"{{{each}}}" for each in (*(keys.print or ()), *(keys.lanes or ()))) or "passed"
            point = await self.session.breakpoints.add_log_point(keys.at, message, keys.condition or "", keys.launch)
            result.value = point.number
            if keys.save:
                self._tables.setdefault(keys.save, set()).add(point.as_request.identity)
                self._rows_saved.pop(keys.save, None)
                self.save_tables(result)
                return
            rows = self.session.log.of({point.as_request.identity})  # a rewind has them all at once
            for row in rows[:_SHOWN_VALUES]:
                result.log.append(", ".join([_who(row.focus), *(" = ".join(pair) for pair in row.values.items())]))
            result.log += [f"… of {counted(len(rows), 'row')}. `save` keeps them all."] * (len(rows) > _SHOWN_VALUES)
            return
        await self.do_break(result, keys)
        added = next(at for at in self.session.latest.breakpoints if at.number == result.value)
        self._tracepoints[added.as_request.identity] = keys

    def save_tables(self, result: Result) -> None:
        """Writes each file of a tracepoint that has new rows."""
        job = self._job
        sessions = {rank if job.has_ranks else None: session for rank, session in job.sessions.items()}
        for name, points in self._tables.items():
            ranks = {rank: session.log.of(points) for rank, session in sessions.items()}
            if job.rewinding.session and not any(ranks.values()):
                ranks = {None: job.rewinding.session.log.of(points)}
            count = sum(map(len, ranks.values()))
            if name not in self._rows_saved or count not in (0, self._rows_saved[name]):
                write_csv(self._folder / name, ranks)
                self._rows_saved[name] = count
                result.log += [f"{name} has {counted(count, 'row')}."] * bool(count)

    async def do_break_on_launch(self, result: Result, keys: verbs.Switch) -> None:
        await self.session.breakpoints.stop_at_launches(keys.on != 0)

    async def do_break_on_failed_calls(self, result: Result, keys: verbs.Switch) -> None:
        await self.session.breakpoints.stop_at_failed_calls(keys.on != 0)

    async def do_delete(self, result: Result, keys: verbs.At) -> None:
        there = [breakpoint for breakpoint in self.session.latest.breakpoints if keys.at in ("all", breakpoint.request)]
        if not there and keys.at != "all":
            raise CommandError(f"There is no breakpoint at {keys.at}. Write it as it was set.")
        for breakpoint in there:
            await self.session.breakpoints.delete(breakpoint.number)

    async def do_focus(self, result: Result, keys: verbs.Focus) -> None:
        if keys.rank is not None:
            self._job.require_ranks()
            self._job.choose(keys.rank)
        session = self.session
        if keys.on == "fault":
            await session.focus.to_fault()
        elif keys.on == "host" or keys.host_thread is not None:
            await session.focus.to_host(keys.host_thread)
        elif keys.given("kernel", "block", "thread"):
            block, thread = (None if numbers is None else numbers.dim3 for numbers in (keys.block, keys.thread))
            await session.focus.to_thread(block, thread, keys.kernel)
        elif keys.given("on", "device", "sm", "warp", "lane"):
            await session.focus.to_hardware(keys.device, keys.sm, keys.warp, keys.lane)
        if keys.frame is not None:
            await session.focus.to_frame(keys.frame)
            if session.latest.frame_index != keys.frame:
                raise CommandError(f"There is no frame {keys.frame}.")
        result.log.append(_who(session.latest.focus))

    # Looking

    async def _log_values(
        self, result: Result, expressions: tuple[str, ...], strict: bool = False, scope: Scope | None = None
    ) -> dict[str, str]:
        values = {}
        for expression in expressions:
            try:
                values[expression] = await self.session.values.evaluate(expression, scope)
            except CommandError as error:
                if strict or self.session.latest.failure:
                    raise
                values[expression] = f"<{error}>"
            result.log.append(f"{expression} = {values[expression]}")
        return values

    async def _log_lanes(
        self, result: Result, expressions: tuple[str, ...], mask: int = _ALL_LANES, scope: Scope | None = None
    ) -> dict[str, dict[int, str]]:
        found = {}
        for expression in expressions:
            every = await self.session.values.in_lanes(expression, scope)
            values = {lane: held for lane, held in every.items() if mask >> lane & 1}
            found[expression] = {lane: f"<{held.value}>" if held.error else held.value for lane, held in values.items()}
            for value, run in groupby(found[expression].items(), lambda pair: pair[1]):
                result.log.append(f"{numbered('lane', dict(run))}: {expression} = {value}")
            if all(held.error for held in values.values()):
                raise CommandError(f"`{expression}` has a value in no lane.")
        return found

    async def do_print(self, result: Result, keys: verbs.Expressions) -> None:
        result.value = await self._log_values(result, keys.expr, strict=True)
        result.numbers = _numbers(result.value)

    async def do_locals(self, result: Result, keys: verbs.Bare) -> None:
        variables, why = await self.session.inspect.locals()
        result.value = {each.name: f"<{each.value}>" if each.error else each.value for each in reversed(variables)}
        result.log += [*(f"{each.name} = {result.value[each.name]}" for each in variables), *filter(None, [why])]
        result.numbers = _numbers(result.value)

    async def do_lanes(self, result: Result, keys: verbs.Expressions) -> None:
        result.value = await self._log_lanes(result, keys.expr)
        result.numbers = {name: [*map(_numbers(own).get, range(LANES))] for name, own in result.value.items()}

    async def do_accesses(self, result: Result, keys: verbs.Bare) -> None:
        found = await self.session.accesses()
        result.value = [
            {
                "access": each.title,
                "lanes": {lane: f"{each.place(lane)} {each.value(lane)}".strip() for lane in sorted(each.lanes)},
            }
            for each in found
        ]
        result.numbers = [
            {
                "array": each.array,
                "elements": [touched and touched.first for touched in map(each.lanes.get, range(LANES))],
                "values": [
                    touched and touched.values and [*touched.values] for touched in map(each.lanes.get, range(LANES))
                ],
            }
            for each in found
        ]
        for each in result.value:
            runs = groupby(each["lanes"], each["lanes"].get)
            result.log += [each["access"], *(f"  {numbered('lane', lanes)}: {text}" for text, lanes in runs)]
        result.log += ["This line has no load or store, or its kernel has variables."] * (not found)

    async def do_threads(self, result: Result, keys: verbs.Expressions) -> None:
        result.value = {}
        for expression in keys.expr:
            found = result.value[expression] = dict[str, str]()
            async for _, values, _, threads in self.session.values.in_threads(expression):
                found |= {
                    str(threads[n]): f"<{held.value}>" if held.error else held.value for n, held in values.items()
                }
            for value, run in groupby(found, found.get):
                first, *rest = run
                result.log.append(f"thread {first}{f' to {rest[-1]}' if rest else ''}: {expression} = {value}")
        result.numbers = {expression: _numbers(found) for expression, found in result.value.items()}

    async def do_find(self, result: Result, keys: verbs.Expressions) -> None:
        result.value = {}
        for condition in keys.expr:
            found, failures = [], []
            async for warp, values, _, threads in self.session.values.in_threads(condition, is_search=True):
                found += [(warp.block, threads[lane]) for lane, held in values.items() if number_in(held.value) == 1]
                failures += [held.value for held in values.values() if held.error]
            result.value[condition] = [known(block=block, thread=thread) for block, thread in found]
            unknown = f", and has no value in {len(failures):,}: {failures[0]}" if failures else ""
            result.log.append(f"{condition} holds in {counted(len(found), 'thread')}{unknown}")
            result.log += [f"block {block} thread {thread}" for block, thread in found[:_SHOWN_VALUES]]

    async def do_watch(self, result: Result, keys: verbs.Expressions) -> None:
        for expression in keys.expr:
            await self.session.values.watch(expression)
        if self.session.latest.phase is Phase.STOPPED:
            result.value = await self._log_values(result, keys.expr)
            result.numbers = _numbers(result.value)

    async def do_backtrace(self, result: Result, keys: verbs.Bare) -> None:
        frames = await self.session.values.frames()
        result.log += [f"#{n} {short_name(at.function)} {at.file_line}".rstrip() for n, at in enumerate(frames)]
        result.value = [of_place(frame) for frame in frames]

    async def do_memory(self, result: Result, keys: verbs.Memory) -> None:
        from cudaview.session.commands import arrays, references  # NumPy is slow to import

        request = keys.request
        array, extremes, compared = await self.session.memory.show(request), Extremes(), []
        if request.against == LAST_STOP and array.expression not in self.session.memory.at_last_stop:
            compared = [f"It is kept for the next stop, but was not open at the {LAST_STOP}."]
        elif request.against:
            against = await references.reference(self.session, array, request.against)
            array = references.shaped_like(array, against)
            compared = comparison_lines(
                array, against.name, (await references.compare(self.session, array, against))[0]
            )
        first = await arrays.values(self.session, array, 0, _SHOWN_VALUES)
        shown, result.numbers = [*map(str, first)], first.tolist()
        async for page in arrays.pages(self.session, array):
            arrays.include(extremes, page)
        starts = [at for at in range(len(shown)) if at % array.shape[-1] % 8 == 0]
        rows = [
            f"{subscripts(indices_of(at, array.shape))} {' '.join(shown[at:end])}"
            for at, end in pairwise([*starts, len(shown)])
        ]
        result.log += [str(array), str(extremes), *compared, *rows]
        if array.count > len(shown):
            result.log.append("…")
        result.value = known(
            min=extremes.low, max=extremes.high, nan=extremes.nans, inf=extremes.infinities, first=shown
        )
        if keys.save:
            await arrays.save(self.session, array, self._folder / keys.save)

    async def do_verdict(self, result: Result, keys: verbs.Bare) -> None:
        await self._job.diagnose()
        snapshot = self.session.snapshot
        result.log += group_lines(snapshot.groups or ())
        if snapshot.waits:
            result.log += role_lines(snapshot.waits)
        result.log += map(summary, self._job.conclusions)
        result.value = [finding.id for finding in self._job.conclusions]

    async def do_trace_warp(self, result: Result, keys: verbs.Times) -> None:
        result.log.append(await trace_warp(self.session, 200 if keys.times is None else keys.times))

    async def do_dump(self, result: Result, keys: verbs.Dump) -> None:
        if keys.file.endswith(BUNDLE_SUFFIX):
            packing, result.value = await self.session.bundle.plan(bool(keys.memory)), str(self._folder / keys.file)
            await self.session.bundle.save(self._folder / keys.file, packing)
            result.log += [f"Saved {result.value}, which holds:", *packing.contents]
            return
        path = keys.file if self.session.machine.name else str(self._folder / keys.file)
        result.value = await self.session.save_dump(path, bool(keys.memory))
        result.log.append(f"Saved {result.value}")

    async def do_input(self, result: Result, keys: verbs.Line) -> None:
        self.session.send_input(keys.text.removesuffix("\n") + "\n", ahead=True)

    async def do_echo(self, result: Result, keys: verbs.Line) -> None:
        result.value = keys.text
        if "\n" in keys.text.strip():  # one line is in the title already
            result.log += keys.text.splitlines()

    async def do_gdb(self, result: Result, keys: verbs.Line) -> None:
        lines: list[str] = []
        for line in keys.text.strip().splitlines():
            lines.append(line)
            if console.is_complete(lines):
                stop = self.session.latest.stop
                result.log += (await self._job.execute(lines[0], lines[1:])).splitlines()
                state, lines = self.session.latest, []
                if state.phase is Phase.RUNNING or (state.stop and state.stop is not stop):
                    await self._arrive(result)
        if lines:
            raise CommandError(f"`{lines[0]}` opens a block, which needs its lines and `end`.")

    async def do_expect(self, result: Result, keys: verbs.Expect) -> None:
        if (await self.session.settled()).phase is Phase.STOPPED and keys.finding:
            await self._job.diagnose()
        findings = [
            *self._job.conclusions,
            *(
                found
                for found in self.session.latest.findings
                if found.id in ("cuda-call-failed", "host-uses-device-pointer")
            ),
        ]
        result.checks = [check async for check in expectations.checks(self.session, keys, findings)]
        if keys.is_about_the_stop:
            self.expected |= {found.key for found in self._job.conclusions}
        self.expected |= {found.key for found in findings if found.id == keys.finding}
