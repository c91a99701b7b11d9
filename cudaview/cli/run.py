"""`cudaview run`: plays a recipe, and reports on it."""

from __future__ import annotations

import asyncio
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from cudaview.api.opening import ChecksFailed, SessionOptions
from cudaview.api.options import machine_for
from cudaview.cli import screen, terminal
from cudaview.cli.arguments import debugger_for
from cudaview.errors import CudaviewError
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.model.secrets import remember
from cudaview.recipes.loading import Recipe
from cudaview.recipes.results import Result, junit
from cudaview.recipes.runner import Runner
from cudaview.recipes.targets import job_for
from cudaview.report import keys, plain
from cudaview.report.report import Report
from cudaview.report.words import Face, worded
from cudaview.session.session import View
from cudaview.text import counted, printable

if TYPE_CHECKING:
    from cudaview.session.job.job import Job


def main(options: Namespace) -> int:
    if options.schema:
        from cudaview.recipes import schema

        print(schema.render())
        return 0
    recipe = _validated(options)
    if options.check:
        print(f"{printable(options.recipe)} is valid.")
        return 0
    options.ssh, options.via = options.ssh or recipe.target.ssh or "", options.via or recipe.target.via or ""
    with closing(machine_for(options.ssh, options.via)) as machine:
        try:
            how = SessionOptions(debugger_for(options), options.source_map, options.force)
            job = job_for(machine, recipe.target, recipe.path.parent, how)
        except ChecksFailed as failed:
            stopped = Result("target", "check the target", 1, error=worded(errors(failed.findings)[0]).summary)
            return _finish(recipe, options, [stopped], failed.findings, [], False)
        return asyncio.run(_play(recipe, job, options))


def _validated(options: Namespace) -> Recipe:
    if not options.recipe:
        raise CudaviewError("name a recipe: cudaview run recipe.yaml")
    for setting in options.set:
        if "=" not in setting:
            raise CudaviewError(f"--set {setting}: write NAME=VALUE")
    remember(options.set, {})
    recipe = Recipe(Path(options.recipe), dict(setting.split("=", 1) for setting in options.set))
    if options.junit and (Path(options.junit).is_dir() or not os.access(Path(options.junit).parent, os.W_OK)):
        raise CudaviewError(f"--junit {options.junit}: that file cannot be written")
    if not options.check and any(step.verb == "interactive" for step in recipe.all_steps()):
        terminal.require_terminal()
    return recipe


async def _play(recipe: Recipe, job: Job, options: Namespace) -> int:
    def report(result: Result) -> None:
        if not options.json:
            plain.write_lines(result.lines(recipe.path.name), sys.stdout)

    def cancel_on_signals() -> None:
        for number in screen.ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, cancel)

    async def show_screen() -> None:
        status = await screen.show(job, options, timeline)
        cancel_on_signals()  # the screen had taken them over
        if status - 128 in screen.ENDING_SIGNALS:
            raise asyncio.CancelledError

    task = asyncio.current_task()
    assert task
    cancel = task.cancel
    cancel_on_signals()
    runner = Runner(recipe, job, report, show_screen)
    if options.record and not job.has_ranks:
        await job.session.show({View.GPU, View.SOURCE})
    with_timeline = bool(options.record) or any(one.verb == "interactive" for one in recipe.all_steps())
    async with screen.started(job, options, with_timeline) as timeline:
        try:
            await runner.run()
            await job.session.catch_up_output()
        except asyncio.CancelledError:  # CI has given up on it, and wants to know how far it came
            runner.results.append(Result("signal", "finish the recipe", 1, error="It was ended by a signal."))
            report(runner.results[-1])
    harm, output = job.harm, job.session.output.lines
    return _finish(recipe, options, runner.results, [*runner.findings, *harm], output, runner.passed and not harm)


def _finish(
    recipe: Recipe,
    options: Namespace,
    results: Sequence[Result],
    findings: Sequence[Finding],
    output: Sequence[str],
    passed: bool,
) -> int:
    report, bad = Report(worst_first(findings), face=Face.RECIPE), sum(result.status != "passed" for result in results)
    if not passed and not bad:
        results = [
            *results,
            Result("finding", "meet no unexpected error", 1, error=worded(worst_first(findings[::-1])[0]).summary),
        ]
    if options.json:
        steps = [result.keys() for result in results]
        print(keys.render(report, recipe=recipe.name, passed=passed, steps=steps, output=list(output)))
    else:
        if output:
            plain.write_lines(["", "The program's output:", *(f"  {line}" for line in output[-40:])], sys.stdout)
        print()
        plain.write(report, sys.stdout)
        why = f"{counted(bad, 'step')} of {len(results):,}" if bad else "an error that no `expect` followed"
        summary = f"passed, {counted(len(results), 'step')}" if passed else f"FAILED: {why}"
        if findings:
            print()
        plain.write_lines([f"{recipe.name}: {summary}"], sys.stdout)
    if options.junit:
        Path(options.junit).write_bytes(junit(recipe.name, str(recipe.path), results, output))
    return int(not passed)
