"""`cudaview mcp`: serves a coding agent on standard input and output."""

from __future__ import annotations

import asyncio
import importlib.resources
import importlib.util
import signal
from argparse import Namespace
from functools import partial

from cudaview.cli.main import end_by
from cudaview.errors import CudaviewError


def main(options: Namespace) -> int:
    skill = importlib.resources.files("cudaview.agent").joinpath("SKILL.md").read_text("utf-8")
    if options.skill:
        print(skill, end="")
        return 0
    if not importlib.util.find_spec("mcp"):
        raise CudaviewError("this needs Python 3.11 and the SDK of MCP. In cudaview's checkout: pip install '.[mcp]'")
    from cudaview.agent import server
    from cudaview.agent.tools import Tools
    from cudaview.cli.screen import ENDING_SIGNALS
    from cudaview.cli.serving import options_for

    async def serve() -> None:
        tools, loop, ending = Tools(partial(options_for, options)), asyncio.get_running_loop(), set[object]()

        async def end(number: signal.Signals) -> None:
            await tools.close()
            end_by(number, None)  # the SDK's thread would wait for the end of its input

        for number in ENDING_SIGNALS:
            loop.add_signal_handler(number, lambda number: ending.add(loop.create_task(end(number))), number)
        await server.serve(tools, skill.rpartition("---\n\n")[2])

    asyncio.run(serve())
    return 0
