"""Reads the GPU of a running rank, by attaching cuda-gdb to it and letting it go again."""

from __future__ import annotations

import asyncio
import contextlib
import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from async_timeout import timeout

from cudaview.capture.sampling import GAP
from cudaview.catalogue import known
from cudaview.errors import CudaviewError
from cudaview.guard import preflight
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.ranks import Rank
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Diagnosis, Finding, errors
from cudaview.model.program import Place
from cudaview.session.session import Motion, Session

PATIENCE = 120  # seconds for one rank
_AT_ONCE, _AT_ONCE_FAR = 16, 4  # an ssh connection has room for ten sessions


class Seen(NamedTuple):
    diagnosis: Diagnosis | None = None  # None for a rank with no CUDA
    stacks: tuple[tuple[Place, ...], ...] = ()  # of its main thread, at each stop
    failure: Finding | None = None


def look_at(
    machine: Machine, ranks: Sequence[Rank], debugger: str, source_map: Sequence[tuple[str, str]]
) -> list[Seen]:
    async def all_ranks() -> list[Seen]:
        room = asyncio.Semaphore(_AT_ONCE_FAR if machine.name else _AT_ONCE)

        async def in_turn(number: int, rank: Rank) -> Seen:
            async with room:
                return await _look(machine, rank, number, debugger, source_map)

        return await asyncio.gather(*(in_turn(number, rank) for number, rank in enumerate(ranks)))

    return asyncio.run(all_ranks())


async def _look(
    machine: Machine, rank: Rank, number: int, debugger: str, source_map: Sequence[tuple[str, str]]
) -> Seen:
    try:
        target = await asyncio.to_thread(running, machine, rank.pid)
        plan = await asyncio.to_thread(preflight.check, machine, target, debugger, source_map)
        if errors(plan.findings) or not plan.debugger:
            return Seen(failure=errors(plan.findings)[0])
        session = Session(machine, plan.debugger, target, source_map, process=number)
        await session.start()
        try:
            async with timeout(PATIENCE):
                return await _two_stops(session, machine, rank)
        finally:
            await session.close()
    except CudaviewError as error:
        return Seen(failure=known("attach-failed", seen(Quoted(str(error)))))
    except asyncio.TimeoutError:
        return Seen(failure=known("attach-failed"))


async def _two_stops(session: Session, machine: Machine, rank: Rank) -> Seen:
    if failure := (await session.loaded()).failure:
        return Seen(failure=failure)
    last = await _one_stop(session, rank)
    is_deaf = await asyncio.to_thread(_blocks_interrupts, machine, rank.pid)
    # At the attach's own stop, cuda-gdb may list no kernel though one is running.
    seems_idle = bool(last.diagnosis and not last.diagnosis.groups)
    with contextlib.suppress(CudaviewError):  # it has ended meanwhile
        for seconds in (0.1, GAP) if seems_idle else (GAP,):
            if session.latest.fault or is_deaf:
                break
            await session.resume(Motion.CONTINUE)
            await asyncio.sleep(seconds)
            await session.interrupt()
            await session.next_stop()
            later = await _one_stop(session, rank)
            last = later._replace(stacks=(last.stacks[-1], *later.stacks))
    return last


async def _one_stop(session: Session, rank: Rank) -> Seen:
    diagnosis = await session.diagnose() if rank.has_cuda else None
    return Seen(diagnosis, (await session.focus.main_threads_frames(),))


def _blocks_interrupts(machine: Machine, pid: int) -> bool:
    """Such a process could be stopped again only in a way that it would notice."""
    blocked = re.search(r"SigBlk:\s*(\w+)", machine.text(f"/proc/{pid}/status"))
    return not blocked or bool(int(blocked[1], 16) >> (signal.SIGINT - 1) & 1)
