"""Takes a recipe's steps in order, through its loops, time limits and steps for an exception."""

from __future__ import annotations

import asyncio
import functools
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence

import async_timeout

from cudaview.errors import CommandError, CudaviewError
from cudaview.model.facts.sessions import BeStrict, ErrorNotExpected, WarpsLeftOut
from cudaview.model.findings import HANGS, Finding, Severity
from cudaview.model.stops import Reason, Stop
from cudaview.recipes import verbs
from cudaview.recipes.loading import Recipe, Step
from cudaview.recipes.loops import Counters, Loops
from cudaview.recipes.player import Player
from cudaview.recipes.results import Result
from cudaview.report.words import Face, error_text, summary
from cudaview.session.job.job import Job
from cudaview.session.job.losses import Loss
from cudaview.session.session import Session
from cudaview.text import counted

MOST_RESULTS = 100_000
_DOUBTS = (
    "error-not-expected",
    "breakpoint-never-resolved",
    "cuda-call-failed",
    "child-failed",
    "child-crashed",
    "launcher-let-go",
    "warps-left-out",
    "breakpoint-condition",
    "launches-not-counted",
    "log-full",
)


class _Ended(Exception):
    """A step could not be carried out, so the later ones would mean nothing."""


async def as_written(loss: Loss) -> bool:
    """Accepts a loss, since a step that resumes a crash or ends a run is its author's own choice."""
    return True


class Runner:
    def __init__(
        self,
        recipe: Recipe,
        job: Job,
        report: Callable[[Result], None],
        show_screen: Callable[[], Awaitable[object]],
    ) -> None:
        self.recipe, self._report, self._show_screen = recipe, report, show_screen
        self._job, job.accepts = job, as_written
        self.player = Player(job, recipe.path.absolute().parent)
        self.results: list[Result] = []
        self.findings: list[Finding] = []
        self._unexpected: list[Finding] = []  # errors that no expectation has looked at
        self._met: list[Finding] = []  # every error that a step has led to
        self._loops = Loops(job, self.player)
        self._handled: Stop | None = None
        self._deadlines: list[tuple[float, str, float]] = []  # when, whose, and how long it was
        if recipe.timeout:
            self._deadlines.append((time.monotonic() + recipe.timeout, "The recipe", recipe.timeout))

    @property
    def session(self) -> Session:
        return self.player.session

    @property
    def passed(self) -> bool:
        return not self._unexpected and all(result.status == "passed" for result in self.results)

    async def run(self) -> None:
        try:
            await self._attempt(Result("target", "open the target", 1), self._opened, None, silent=True)
            await self._on_exception()
            await self._steps(self.recipe.steps, {}, 0)
        except _Ended:
            pass
        self.findings += [found for found in self.session.snapshot.findings if found not in self.findings]
        self._weigh_doubts()

    def _weigh_doubts(self) -> None:
        """Finds what makes a pass doubtful. It is a warning, unless the recipe is strict."""
        missed = self.session.missed_breakpoints() if self.session.moves else None
        if missed and all(found.id != missed.id for found in self.findings):
            self.findings.append(missed)
        if self._loops.left_out:
            self.findings.append(Finding("warps-left-out", Severity.WARNING, WarpsLeftOut(self._loops.left_out)))
        advice = () if self.recipe.is_strict else (BeStrict(),)
        for found in self._met:
            if found.key not in self.player.expected and found not in self._unexpected:
                self.findings.append(
                    Finding("error-not-expected", Severity.WARNING, ErrorNotExpected(found.what), advice=advice)
                )
        doubts = [found for found in self.findings if found.id in _DOUBTS and found.key not in self.player.expected]
        if doubts and self.recipe.is_strict:
            self._record(Result("strict", "meet no doubt", 1, error=f"{summary(doubts[0])}."))

    async def _opened(self, result: Result) -> None:
        for session in self._job.sessions.values():
            session.memory.folder = self.recipe.path.absolute().parent
        snapshot = await self._job.loaded()
        if snapshot.failure:
            raise CommandError(f"{summary(snapshot.failure)}.")
        self.findings += self._job.history()  # a dump's fault is no news

    async def _steps(self, steps: Sequence[Step], counters: Counters, depth: int) -> None:
        for written in steps:
            step = self.recipe.in_loop(written, counters)
            result = Result(step.verb, step.title, step.line, depth)
            if isinstance(step.keys, verbs.Repeat | verbs.ForEach):
                await self._loop(step, counters, depth)
            elif step.verb == "interactive":
                began = time.monotonic()
                await self._show_screen()
                self._deadlines = [(at + time.monotonic() - began, who, limit) for at, who, limit in self._deadlines]
                self._record(result)
            else:
                await self._attempt(result, functools.partial(self._carry_out, step), step.timeout)
                await self._on_exception()

    async def _carry_out(self, step: Step, result: Result) -> None:
        async with self._job.mirroring():
            await getattr(self.player, f"do_{step.verb}")(result, step.keys)

    async def _attempt(
        self, result: Result, work: Callable[[Result], Awaitable[object]], timeout: float | None, silent: bool = False
    ) -> None:
        began, timeout = time.monotonic(), timeout or (None if silent else self.recipe.step_timeout)
        limit = min([*self._deadlines, *([(began + timeout, "The step", timeout)] if timeout else [])], default=None)
        try:
            if len(self.results) >= MOST_RESULTS:
                raise CommandError(f"The recipe has taken {counted(MOST_RESULTS, 'step')}, which is the limit.")
            async with async_timeout.timeout(limit[0] - began if limit else None):
                await asyncio.sleep(0)  # a step whose time is already up must not begin
                await work(result)
        except asyncio.TimeoutError:
            assert limit
            result.error = f"{limit[1]} timed out after {limit[2]:g} s."
        except CudaviewError as error:
            result.error = error_text(error, Face.RECIPE)
        try:
            self.player.save_tables(result)  # after a time-out too
        except CudaviewError as error:
            result.error = result.error or error_text(error, Face.RECIPE)
        result.seconds = time.monotonic() - began
        history, known = self._job.history(), {found.key for found in self.findings if found.id in HANGS}
        new = [found for found in history if found not in self.findings]
        self.findings = [found for found in self.findings if found.id not in HANGS or found in history] + new
        # A spin is only a warning, since the host may yet end it. But a recipe that meets one has not passed.
        bad = [
            found
            for found in new
            if (found.severity is Severity.ERROR or found.id == "spin") and found.key not in known
        ]
        self._met += bad
        self._unexpected = [] if result.checks else self._unexpected + bad
        if result.error or not silent:
            self._record(result)
        if result.error:
            raise _Ended

    def _record(self, result: Result) -> None:
        self.results.append(result)
        self._report(result)

    async def _on_exception(self) -> None:
        stop = self.session.latest.stop
        if stop and stop.reason in (Reason.EXCEPTION, Reason.SIGNAL) and stop is not self._handled:
            self._handled = stop
            await self._steps(self.recipe.on_exception, {}, 1)

    async def _loop(self, step: Step, counters: Counters, depth: int) -> None:
        keys = step.keys
        iterations = self._loops.over(getattr(keys, "of", ""), getattr(keys, "limit", None))
        limit = keys.times if isinstance(keys, verbs.Repeat) else None if keys.of == "hit" else keys.limit
        own = [(time.monotonic() + step.timeout, "The loop", step.timeout)] if step.timeout else []
        self._deadlines += own
        before = self.session.latest
        for number in itertools.count() if limit is None else range(limit):
            result = Result(step.verb, f"{step.title}: turn {number + 1}", step.line, depth)
            iteration: list[Counters] = []

            async def begin(result: Result, iteration: list[Counters] = iteration) -> None:
                self._loops.result = result
                if (following := await anext(iterations, None)) is not None:
                    iteration.append(following)

            await self._attempt(result, begin, self.recipe.step_timeout, silent=True)
            if iteration or result.log:
                result.title = result.title if iteration else f"{step.title}: ended"
                self._record(result)
            await self._on_exception()
            if not iteration:
                break
            await self._steps(step.body, counters | {"i": str(number)} | iteration[0], depth + 1)
        del self._deadlines[len(self._deadlines) - len(own) :]
        if self.session.latest.stop is before.stop and getattr(keys, "of", "") in ("warp", "lane"):
            back = Result(step.verb, "go back to the focus", step.line, depth)
            await self._attempt(back, lambda result: self._loops.go_back(before), None, silent=True)
