"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator

from cudaview.errors import CudaviewError
from cudaview.guard.milog import MiLog
from cudaview.session.session import Session, View


@contextlib.asynccontextmanager
async def started(session: Session) -> AsyncIterator[None]:
    with contextlib.closing(MiLog()) as log:
        session.transcript, session.log_path = log.write, log.path
        await session.start()
        try:
            yield
        finally:
            await session.close()


def run(session: Session, options: Namespace, guidance: str = "") -> int:
    async def whole() -> int:
        await session.show({View.GPU, View.SOURCE, View.VARIABLES})
        async with started(session):
            return await show(session, options, guidance)

    return asyncio.run(whole())


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise CudaviewError("the screen needs a terminal. Ask for one: ssh -t, docker run -it, or srun --pty")


async def show(session: Session, options: Namespace, guidance: str = "") -> int:
    # Imported only now, while cuda-gdb is already at work.
    from cudaview.tui import theme

    colors = theme.load(options.theme, plain=bool(os.environ.get("NO_COLOR")))
    require_terminal()
    from cudaview.tui.app import CudaviewApp

    app = CudaviewApp(session, colors, options.ascii or "utf" not in sys.stdout.encoding.lower(), guidance)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    listeners = list(session.tracker.listeners)
    await app.run_async()
    session.tracker.listeners = listeners  # a recipe may go on without the screen
    return app.return_code or 0
