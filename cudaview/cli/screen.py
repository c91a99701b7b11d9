"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import signal
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cudaview.cli.terminal import appearance_for
from cudaview.errors import CommandError
from cudaview.mi.console import Command
from cudaview.mi.transcript import MiLog
from cudaview.model.secrets import secrets_in
from cudaview.model.target import Program, Target
from cudaview.session.session import Session, View

if TYPE_CHECKING:
    from cudaview.trace.timeline import Timeline

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Opening(NamedTuple):
    """What is done before the user's first key."""

    init: Sequence[Command] = ()
    script: Sequence[Command] = ()
    breakpoint: tuple[str, str] | None = None  # its place and its condition


@contextlib.asynccontextmanager
async def started(
    session: Session, options: Namespace, with_timeline: bool = True, init: Sequence[Command] = ()
) -> AsyncIterator[Timeline | None]:
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(contextlib.closing(MiLog(_secrets_of(session.target))))
        timeline = None
        if with_timeline:
            from cudaview.trace.recorder import Recorder

            timeline = stack.enter_context(contextlib.closing(Recorder(session, options.record))).timeline
        await session.start(log, options.backend_log, init)
        try:
            yield timeline
        finally:
            await session.close()


def _secrets_of(target: Target) -> list[str]:
    return list(secrets_in(target.args, target.env)) if isinstance(target, Program) else []


async def _open(session: Session, options: Namespace, opening: Opening) -> None:
    with contextlib.suppress(CommandError):  # a cuda-gdb that has failed is shown as such
        await session.loaded()
        if options.break_on_failed_calls:
            await session.breakpoints.stop_at_failed_calls(True)
        await session.typed.play(opening.script)


def run(session: Session, options: Namespace, guidance: str = "", opening: Opening = Opening()) -> int:  # noqa: B008
    async def whole() -> int:
        await session.show({View.GPU, View.SOURCE, View.VARIABLES})
        async with started(session, options, init=opening.init) as timeline:
            if opening.breakpoint:
                await session.breakpoints.add(*opening.breakpoint)
            first_commands = asyncio.create_task(_open(session, options, opening))
            try:
                return await show(session, options, timeline, guidance)
            finally:
                first_commands.cancel()

    return asyncio.run(whole())


async def show(session: Session, options: Namespace, timeline: Timeline | None, guidance: str = "") -> int:
    appearance = appearance_for(options)
    from cudaview.tui.app import CudaviewApp  # only now, while cuda-gdb is already at work
    from cudaview.tui.debugger import DebuggerScreen

    app = CudaviewApp(DebuggerScreen(appearance, session, timeline, guidance, in_recipe=options.command == "run"))
    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async()
    return app.return_code or 0
