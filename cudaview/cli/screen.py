"""Runs the TUI on a session, and ends both however it ends."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from argparse import Namespace

from cudaview.errors import CudaviewError
from cudaview.session.session import Session, View


def run(session: Session, options: Namespace, guidance: str = "") -> int:
    async def whole() -> int:
        await session.show({View.GPU, View.SOURCE, View.VARIABLES})
        await session.start()
        try:
            return await show(session, options, guidance)
        finally:
            await session.close()

    return asyncio.run(whole())


async def show(session: Session, options: Namespace, guidance: str = "") -> int:
    # Imported only now, while cuda-gdb is already at work.
    from cudaview.tui import theme

    colors = theme.load(options.theme, plain=bool(os.environ.get("NO_COLOR")))
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise CudaviewError("the screen needs a terminal. Ask for one: ssh -t, docker run -it, or srun --pty")
    from cudaview.tui.app import CudaviewApp

    app = CudaviewApp(session, colors, options.ascii or "utf" not in sys.stdout.encoding.lower(), guidance)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async()
    return app.return_code or 0
