"""Switches on the log of the driver's debugger back end, and tells the user what a slow start is busy with."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from cudaview.errors import CommandError
from cudaview.logs.nvlog import CONFIG, Nvlog
from cudaview.session.session import Session

EVERY = 2.0  # seconds


def switched_on(session: Session) -> Coroutine[Any, Any, None]:
    """Before the session starts, since the program inherits it from cuda-gdb. Gives the work of following the log."""
    machine = session.machine
    path, config = (
        machine.absolute(time.strftime("cudaview-backend-%Y%m%d-%H%M%S.log")),
        f"{machine.scratch()}/nvlog.config",
    )
    machine.write(config, CONFIG.format(path=path))
    session.debugger = replace(session.debugger, env={**session.debugger.env, "NVLOG_CONFIG_FILE": config})
    return _follow(session, path)


async def _follow(session: Session, path: str) -> None:
    log, offset, shown = Nvlog(), 0, set[str]()
    while True:
        await asyncio.sleep(EVERY)
        with contextlib.suppress(OSError, CommandError):  # it appears when CUDA starts
            data = await asyncio.to_thread(session.machine.read, path, 4 << 20, offset)
            if whole_lines := data[: data.rfind(b"\n") + 1]:
                offset += len(whole_lines)
                await asyncio.to_thread(log.take, whole_lines.decode(errors="replace"))
                session.tracker.keep_findings(lambda finding: finding.id not in shown)
                for finding in log.findings():
                    shown.add(finding.id)
                    session.tracker.note(replace(finding, inputs=(path,)))
