"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.api import starting
from cudaview.cli.terminal import appearance_for, require_terminal
from cudaview.errors import CommandError
from cudaview.mi.console import Command
from cudaview.report import plain
from cudaview.report.report import Report
from cudaview.session.session import Session, View

if TYPE_CHECKING:
    from cudaview.session.job.job import Job
    from cudaview.session.saving.saved_file import SavedFile
    from cudaview.trace.timeline import Timeline

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Opening(NamedTuple):
    """What is done before the user's first key."""

    init: Sequence[Command] = ()
    script: Sequence[Command] = ()
    breakpoint: tuple[str, str] | None = None  # its place and its condition
    saved_file: Callable[[], SavedFile | None] | None = None  # None for a recipe or a demo


@contextlib.asynccontextmanager
async def started(
    job: Job,
    options: Namespace,
    with_timeline: bool = True,
    opening: Opening = Opening(),  # noqa: B008 - frozen
) -> AsyncIterator[Timeline | None]:
    """Starts a job, and gives the timeline of its first rank."""
    timelines = []

    def prepare(session: Session) -> None:
        if with_timeline and session is job.session:
            from cudaview.trace.recorder import Recorder

            timelines.append(stack.enter_context(contextlib.closing(Recorder(session, options.record))).timeline)
        if opening.saved_file:
            session.saved.use(opening.saved_file())

    with contextlib.ExitStack() as stack:
        async with starting.started(job, opening.init, options.backend_log, prepare):
            yield next(iter(timelines), None)


async def _open(session: Session, options: Namespace, opening: Opening) -> None:
    with contextlib.suppress(CommandError):  # a cuda-gdb that has failed is shown as such
        await session.loaded()
        if opening.breakpoint:
            await session.breakpoints.add(*opening.breakpoint)
        if options.break_on_failed_calls:
            await session.breakpoints.stop_at_failed_calls(True)
        await session.typed.play(opening.script)


def run(job: Job, options: Namespace, guidance: str = "", opening: Opening = Opening()) -> int:  # noqa: B008 - frozen
    async def whole() -> int:
        if not job.has_ranks:
            await job.session.show({View.GPU, View.SOURCE, View.VARIABLES})
        elif options.launch:
            require_terminal()
            print("cudaview: waiting for the launcher to start its ranks...", file=sys.stderr)
        async with started(job, options, opening=opening) as timeline:
            first_commands = [
                asyncio.create_task(_open(session, options, opening)) for session in job.sessions.values()
            ]
            try:
                return await show(job, options, timeline, guidance)
            finally:
                for task in first_commands:
                    task.cancel()

    status = asyncio.run(whole())
    if job.harm:
        plain.write(Report(job.harm), sys.stderr)
    return status or int(bool(job.harm))


async def show(job: Job, options: Namespace, timeline: Timeline | None, guidance: str = "") -> int:
    appearance = appearance_for(options)
    from cudaview.tui.app import CudaviewApp  # only now, while cuda-gdb is already at work
    from cudaview.tui.debugger import DebuggerScreen

    app = CudaviewApp(DebuggerScreen(appearance, job, timeline, guidance, in_recipe=options.command == "run"))
    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async()
    return app.return_code or 0


async def show_for_a_script(job: Job, options: Namespace) -> None:
    """Shows the screen, and gives the caller's signals back afterwards."""
    handlers = {number: signal.getsignal(number) for number in ENDING_SIGNALS}
    try:
        status = await show(job, options, None)
    finally:
        for number, handler in handlers.items():
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, handler)
    if status - 128 in ENDING_SIGNALS:
        signal.raise_signal(status - 128)
