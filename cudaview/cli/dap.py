"""`cudaview dap`: serves an editor on standard input and output."""

from __future__ import annotations

import asyncio
import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path

from cudaview.cli.screen import ENDING_SIGNALS
from cudaview.cli.serving import options_for
from cudaview.dap import vsix
from cudaview.dap.server import Server
from cudaview.dap.wire import Wire


def main(options: Namespace) -> int:
    if options.vsix:
        vsix.build(Path(options.vsix))
        print(f"To install it: code --install-extension {shlex.quote(options.vsix)}")
        return 0

    async def serve() -> None:
        server = Server(Wire.of_this_process(), partial(options_for, options))
        for number in ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, server.ended.set)
        await server.serve()

    asyncio.run(serve())
    return 0
