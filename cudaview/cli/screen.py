"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import signal
from argparse import Namespace
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from cudaview.cli.terminal import appearance_for
from cudaview.mi.transcript import MiLog
from cudaview.session.session import Session, View

if TYPE_CHECKING:
    from cudaview.trace.timeline import Timeline

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


@contextlib.asynccontextmanager
async def started(session: Session, options: Namespace, with_timeline: bool = True) -> AsyncIterator[Timeline | None]:
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(contextlib.closing(MiLog()))
        timeline = None
        if with_timeline:
            from cudaview.trace.recorder import Recorder

            timeline = stack.enter_context(contextlib.closing(Recorder(session, options.record))).timeline
        await session.start(log, options.backend_log)
        try:
            yield timeline
        finally:
            await session.close()


def run(session: Session, options: Namespace, guidance: str = "", breakpoint: tuple[str, str] | None = None) -> int:
    async def whole() -> int:
        await session.show({View.GPU, View.SOURCE, View.VARIABLES})
        async with started(session, options) as timeline:
            if breakpoint:
                await session.breakpoints.add(*breakpoint)
            return await show(session, options, timeline, guidance)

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
