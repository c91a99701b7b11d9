"""Switches on the log of the driver's debugger back end, and tells the user what a slow start is busy with."""

from __future__ import annotations

import asyncio
import contextlib
import time
from dataclasses import replace

from cudaview.analysis.logs.backend import backend_findings
from cudaview.errors import CommandError
from cudaview.logs.nvlog import CONFIG, Nvlog
from cudaview.machine.base import Machine
from cudaview.session.state.tracker import Tracker

EVERY = 2.0  # seconds


def switch_on(machine: Machine) -> tuple[dict[str, str], str]:
    """Gives the environment that makes the back end write a log, and the path of that log."""
    path = machine.absolute(time.strftime("cudaview-backend-%Y%m%d-%H%M%S.log"))
    config = f"{machine.scratch()}/nvlog.config"
    machine.write(config, CONFIG.format(path=path))
    return {"NVLOG_CONFIG_FILE": config}, path


async def follow(machine: Machine, path: str, tracker: Tracker) -> None:
    log, offset, shown = Nvlog(), 0, set[str]()
    while True:
        await asyncio.sleep(EVERY)
        with contextlib.suppress(OSError, CommandError):  # it appears when CUDA starts
            data = await asyncio.to_thread(machine.read, path, 4 << 20, offset)
            if whole_lines := data[: data.rfind(b"\n") + 1]:
                offset += len(whole_lines)
                await asyncio.to_thread(log.take, whole_lines.decode(errors="replace"))
                tracker.keep_findings(lambda finding: finding.id not in shown)
                for finding in backend_findings(log.summary()) if log.records else ():
                    shown.add(finding.id)
                    tracker.note(replace(finding, inputs=(path,)))
