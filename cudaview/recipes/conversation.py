"""A job that stays open, and takes a recipe's steps one at a time. Python, editors and agents all start from it."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from cudaview.api import starting
from cudaview.api.opening import ChecksFailed, SessionOptions
from cudaview.api.options import machine_for
from cudaview.errors import CommandError, CudaviewError
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.recipes import verbs
from cudaview.recipes.loading import read_keys
from cudaview.recipes.player import Player
from cudaview.recipes.results import Result
from cudaview.recipes.targets import job_for
from cudaview.recipes.values import Flag, Text
from cudaview.recipes.verbs import VERBS, Keys
from cudaview.report.report import Report
from cudaview.report.words import Face, worded
from cudaview.session.job.job import Job
from cudaview.yamlfile import DEEPEST, suggestion

K = TypeVar("K", bound=Keys)
STEPS = {name: verb for name, verb in VERBS.items() if hasattr(Player, f"do_{name}")}  # the others need a runner
_INSISTING = 2  # seconds, after which an interrupt is sent again


def _as_typed(value: object, depth: int = 0) -> object:
    """Turns a value of Python's or JSON's into the texts that a recipe would have."""
    if depth > DEEPEST:
        raise CommandError(f"A value is nested more than {DEEPEST} deep.")
    if isinstance(value, Mapping):
        return {str(key): _as_typed(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_typed(part, depth + 1) for part in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def keys_of(kind: type[K], owner: str, given: Mapping[str, Any]) -> K:
    """Validates keys as a recipe's are. One that is None is left out."""
    texts = {key: _as_typed(value) for key, value in given.items() if value is not None}
    return read_keys(
        kind, owner, texts, lambda key, message: CommandError(f"{message.rstrip('.')}.".replace("?.", "?"))
    )


class Opening(verbs.Target):
    """The keys of a recipe's target, with those that are options of `cudaview run`."""

    gdb: Text | None = None
    force: Flag | None = None


class Conversation:
    def __init__(self, job: Job, stack: contextlib.AsyncExitStack) -> None:
        self.job, self.player, self._stack = job, Player(job, Path.cwd()), stack

    @classmethod
    async def open(cls, target: verbs.Target, how: SessionOptions) -> Conversation:
        """Returns once the target is loaded. Paths start from the working folder."""
        async with contextlib.AsyncExitStack() as stack:
            machine = await asyncio.to_thread(machine_for, target.ssh or "", target.via or "")
            stack.callback(machine.close)
            try:
                job = await asyncio.to_thread(job_for, machine, target, Path.cwd(), how)
            except ChecksFailed as failed:
                raise _refusal(errors(failed.findings)[0]) from None
            await stack.enter_async_context(starting.started(job))
            if (failure := (await job.loaded()).failure) and not job.session.latest.stop:
                raise _refusal(failure)
            return cls(job, stack.pop_all())

    async def close(self) -> None:
        """Ends a program that it has launched, and lets go of one that it has attached to."""
        await self._stack.aclose()

    @property
    def report(self) -> Report:
        """What is found at this stop, and what holds for the whole run."""
        job, snapshot = self.job, self.job.snapshot
        found = {each.key: each for each in (*job.harm, *job.conclusions, *snapshot.findings)}
        return Report(worst_first(found.values()), snapshot.groups or (), snapshot.waits or (), face=Face.RECIPE)

    async def do(self, verb: str, given: Mapping[str, Any], patience: float | None = None) -> Result:
        """Carries out one step. A program that runs for longer than `patience` is interrupted, which is its stop."""
        if verb not in STEPS:
            raise CommandError(f"There is no verb `{verb}`. {suggestion(verb, STEPS)}")
        keys, result = keys_of(STEPS[verb].kind, f"`{verb}`", given), Result(verb, verb, 0)
        timer = None if patience is None else asyncio.ensure_future(self._interrupt_after(patience, result))
        try:
            async with self.job.mirroring():
                await getattr(self.player, f"do_{verb}")(result, keys)
        finally:
            if timer:
                timer.cancel()
            self.player.save_tables(result)
        return result

    async def _interrupt_after(self, seconds: float, result: Result) -> None:
        await asyncio.sleep(seconds)
        result.log += [f"It was still running after {seconds:g} s, so it was interrupted."] * self.job.any_runs
        await self.stop()

    async def stop(self) -> None:
        """Interrupts the program, until it has stopped. The second time stops one that blocks SIGINT."""
        with contextlib.suppress(CommandError):
            while self.job.any_runs:
                await self.job.interrupt()
                stops = [asyncio.ensure_future(session.answered()) for session in self.job.sessions.values()]
                for late in (await asyncio.wait(stops, timeout=_INSISTING))[1]:
                    late.cancel()


def _refusal(finding: Finding) -> CudaviewError:
    words = worded(finding, Face.REPORT)
    return CudaviewError(" ".join([f"{words.summary}.", *words.body, words.fix]).strip())
