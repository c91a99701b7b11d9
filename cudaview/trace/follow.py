"""Steps the warp in focus, line by line. The recorder sees each stop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from async_timeout import timeout

from cudaview.errors import CommandError
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason
from cudaview.session.session import Motion, Session

LEAST_PATIENCE = 2.0  # seconds for a step. It grows with the slowest step that did finish.


async def trace_warp(session: Session, most: int, progress: Callable[[int], None] = lambda steps: None) -> str:
    """Takes up to `most` steps, and says why it ended. A step that does not finish is interrupted."""
    start, patience = await session.settled(), LEAST_PATIENCE
    focus = start.focus
    if not focus:
        raise CommandError("Tracing needs the focus on a GPU thread.")
    if start.cannot_resume:
        raise CommandError("A faulted program cannot be stepped.")
    for steps in range(1, most + 1):
        began = time.monotonic()
        await session.resume(Motion.STEP)
        try:
            async with timeout(patience):
                await session.answered()
        except asyncio.TimeoutError:
            if session.latest.phase is Phase.RUNNING:
                await session.interrupt()
        stop = await session.next_stop()
        progress(steps)
        if stop.reason is Reason.INTERRUPT:
            await session.diagnose()
            return f"Step {steps} did not finish in {time.monotonic() - began:.0f} s, and was interrupted."
        if stop.reason not in (Reason.STEP, Reason.BREAKPOINT):
            return f"{stop}."
        if not stop.focus or (stop.focus.block, stop.focus.warp) != (focus.block, focus.warp):
            return f"Another thread has the focus after {steps} steps: the warp has ended, or a breakpoint was hit."
        patience = max(patience, 10 * (time.monotonic() - began))
    return f"It has taken all {most:,} steps."
